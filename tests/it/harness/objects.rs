//! Builds the objects that tests apply.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

pub const NODE: &str = "- rolearn: arn:aws:iam::111122223333:role/node\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n  - system:bootstrappers\n  - system:nodes\n";

/// For a name that nothing else has.
pub fn unique_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn arn(name: &str) -> String {
    format!("arn:aws:iam::111122223333:role/{name}")
}

pub fn role(name: &str, group: &str) -> String {
    format!("- rolearn: {}\n  username: {name}\n  groups:\n  - {group}\n", arn(name))
}

pub fn with(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    with(
        with(
            json!({"apiVersion": api_version, "kind": kind}),
            json!({"metadata": {"namespace": namespace, "name": name}}),
        ),
        rest,
    )
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({"metadata": {"labels": labels}}))
}

pub fn fragment_of(name: &str, key: &str, text: &str) -> Value {
    labelled(config_map(name, json!({key: text})), json!({"cmmc.k8s.cash.app/merge": key}))
}

pub fn fragment(name: &str, text: &str) -> Value {
    fragment_of(name, "mapRoles", text)
}

pub fn aws_auth(roles: &str) -> Value {
    config_map("kube-system/aws-auth", json!({"mapRoles": roles}))
}

pub fn custom(kind: &str, name: &str, spec: Value) -> Value {
    object("config.cmmc.k8s.cash.app/v1beta1", kind, name, json!({"spec": spec}))
}

pub fn target(more: Value) -> Value {
    custom(
        "MergeTarget",
        "default/main",
        with(
            json!({"target": "kube-system/aws-auth", "data": {"mapRoles": {}, "mapUsers": {}, "mapAccounts": {}}}),
            more,
        ),
    )
}

pub fn source(key: &str) -> Value {
    custom(
        "MergeSource",
        &format!("default/{}", key.to_lowercase()),
        json!({"selector": {"cmmc.k8s.cash.app/merge": key}, "source": {"data": key}, "target": {"name": "main"}}),
    )
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

/// The API path of an object.
pub fn path(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    format!(
        "/{}/{version}{namespace}/{kind}{}/{}",
        if version == "v1" { "api" } else { "apis" },
        if kind.ends_with('s') { "es" } else { "s" },
        text(&object["metadata"]["name"])
    )
}

/// A binding of one group to a ClusterRole. Without a namespace in `name` it is cluster-wide.
pub fn binding(name: &str, group: &str, role: &str) -> Value {
    let kind = if name.contains('/') { "RoleBinding" } else { "ClusterRoleBinding" };
    let rest =
        json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "Group", "name": group}]});
    object("rbac.authorization.k8s.io/v1", kind, name, rest)
}

pub fn expiring(fragment: Value, seconds: i64) -> Value {
    let end = k8s_openapi::jiff::Timestamp::from_second(k8s_openapi::jiff::Timestamp::now().as_second() + seconds);
    with(fragment, json!({"metadata": {"annotations": {"mergegate.io/expires": end.unwrap().to_string()}}}))
}

pub fn entry(arn: &str, username: &str, group: &str) -> String {
    json!([{"rolearn": arn, "username": username, "groups": [group]}]).to_string()
}
