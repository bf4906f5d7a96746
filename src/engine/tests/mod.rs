//! The engine against a cluster that lives in memory.

mod access_entries;
mod access_entry_order;
mod additions;
mod audit_trail;
mod aws_auth;
mod bindings;
mod decrypting;
mod eks_sim;
mod expiry;
mod first_content;
mod guard;
mod interleavings;
mod limits;
mod lines;
mod lock_outs;
mod misplaced;
mod modes;
mod no_effect;
mod one_key;
mod ownership;
mod patterns;
mod permission_sets;
mod placeholders;
mod policy;
mod policy_properties;
mod reconciling;
mod remaining;
mod renaming;
mod resources;
mod revoking;
mod run_on;
mod secret_key;
mod sim;
mod sops_files;
mod stored;
mod takeover;
mod teams;
mod templates;
mod tenant_schema;
mod time_limits;
mod trail;
mod two_stores;
mod whole;

use serde_json::{Value, json};

use super::admit::Verdict;
use crate::finding::{Code, Finding};

pub use sim::Sim;

pub const NODE: &str = "- rolearn: arn:aws:iam::111122223333:role/node\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n  - system:bootstrappers\n  - system:nodes\n";

pub const FARGATE: &str = "- rolearn: arn:aws:iam::111122223333:role/fargate\n  username: system:node:{{SessionName}}\n  groups:\n  - system:bootstrappers\n  - system:nodes\n  - system:node-proxier\n";

pub fn arn(name: &str) -> String {
    format!("arn:aws:iam::111122223333:role/{name}")
}

/// One entry, as we write it.
pub fn role(name: &str, group: &str) -> String {
    format!("- rolearn: {}\n  username: {name}\n  groups:\n  - {group}\n", arn(name))
}

pub fn config_map(name: &str, data: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": data})
}

pub fn fragment_of(name: &str, key: &str, text: &str) -> Value {
    let mut fragment = config_map(name, json!({key: text}));
    fragment["metadata"]["labels"] = json!({"cmmc.k8s.cash.app/merge": key});
    fragment
}

pub fn fragment(name: &str, text: &str) -> Value {
    fragment_of(name, "mapRoles", text)
}

pub fn aws_auth(roles: &str) -> Value {
    config_map("kube-system/aws-auth", json!({"mapRoles": roles}))
}

pub fn custom(kind: &str, name: &str, spec: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    json!({"apiVersion": crate::api::API_VERSION, "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

/// The source for the fragments that `fragment_of` makes.
pub fn source(key: &str) -> Value {
    let spec =
        json!({"selector": {"cmmc.k8s.cash.app/merge": key}, "source": {"data": key}, "target": {"name": "main"}});
    custom("MergeSource", &format!("default/{}", key.to_lowercase()), spec)
}

/// The MergeTarget for aws-auth, with `more` merged into its spec.
pub fn target(more: Value) -> Value {
    let spec = json!({"target": "kube-system/aws-auth", "data": {"mapRoles": {}, "mapUsers": {}, "mapAccounts": {}}});
    custom("MergeTarget", "default/main", with(spec, more))
}

pub fn with(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

/// A merged aws-auth with a foreign node role, and one entry from the fragment `a/x`.
pub fn with_node_and_app() -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(NODE));
    sim.apply(fragment("a/x", &role("app", "a")));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
    sim
}

pub fn codes(findings: &[Finding], errors: bool) -> Vec<Code> {
    findings.iter().filter(|finding| finding.is_error() == errors).map(|finding| finding.code).collect()
}

#[track_caller]
pub fn assert_denied(verdict: &Verdict, code: Code, says: &str) {
    let found = verdict
        .findings
        .iter()
        .any(|finding| finding.is_error() && finding.code == code && finding.to_string().contains(says));
    assert!(found, "expected {code:?} saying {says:?}, got {:#?}", verdict.findings);
}

#[track_caller]
pub fn assert_warned(verdict: &Verdict, code: Code, says: &str) {
    let found = verdict.findings.iter().any(|finding| finding.code == code && finding.to_string().contains(says));
    assert!(verdict.allowed() && found, "expected a warning {code:?} saying {says:?}, got {:#?}", verdict.findings);
}

#[track_caller]
pub fn assert_clean(verdict: &Verdict) {
    assert_eq!(verdict.findings, []);
}

/// So many seconds after the time at which every test begins.
pub fn after(seconds: i64) -> k8s_openapi::jiff::Timestamp {
    k8s_openapi::jiff::Timestamp::from_second(1_893_456_000 + seconds).unwrap()
}

pub fn expiring(fragment: Value, seconds: i64) -> Value {
    with(fragment, json!({"metadata": {"annotations": {"mergegate.io/expires": after(seconds).to_string()}}}))
}

pub fn entry(role: &str, username: &str, group: &str) -> String {
    json!([{"rolearn": arn(role), "username": username, "groups": [group]}]).to_string()
}

/// A binding of one subject to a ClusterRole. Without a namespace in `name` it is cluster-wide.
pub fn binding(name: &str, kind: &str, subject: &str, role: &str) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" },
        "metadata": {"namespace": namespace, "name": name},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": kind, "name": subject}],
    })
}

/// A policy that keeps each tenant to names that begin with its namespace, with `more` merged into it.
pub fn by_namespace(more: Value) -> Value {
    let lists = json!({"allowedGroups": ["{namespace}", "{namespace}:*"], "allowedUsernames": ["{namespace}:*"]});
    json!({"policy": with(lists, more)})
}

/// Runs a model of random events many times, and names the run that fails.
pub fn for_each_seed(run: fn(u64)) {
    let runs = std::env::var("MERGEGATE_PROPERTY_RUNS").map_or(120, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "run {seed} broke an invariant");
    }
}
