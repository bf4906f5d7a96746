//! Who is an admin in effect, and which names are bound elsewhere, against the API server's own answers.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::*;

const RBAC: &str = "rbac.authorization.k8s.io";
const GROUPS: usize = 80;

/// An API group, a resource, the verbs that are strong on it, and whether a RoleBinding can give them.
const STRONG: [(&str, &str, &[&str], bool); 17] = [
    ("", "secrets", &["get", "list", "watch", "create", "update", "patch"], true),
    ("", "pods", &["create", "update", "patch"], true),
    ("apps", "deployments", &["create", "update", "patch"], true),
    ("batch", "cronjobs", &["create", "update", "patch"], true),
    ("", "pods/exec", &["get", "create", "update", "patch"], true),
    ("", "serviceaccounts/token", &["create"], true),
    ("", "serviceaccounts", &["impersonate"], true),
    ("", "configmaps", &["create", "update", "patch"], true),
    ("", "namespaces", &["update", "patch"], true),
    (RBAC, "roles", &["escalate", "bind"], true),
    (RBAC, "clusterroles", &["escalate", "bind"], true),
    ("config.cmmc.k8s.cash.app", "mergetargets", &["create", "update", "patch"], true),
    ("", "groups", &["impersonate"], false),
    ("", "nodes/proxy", &["get", "create"], false),
    ("", "persistentvolumes", &["create"], false),
    ("certificates.k8s.io", "signers", &["approve"], false),
    (
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
        &["create", "update", "patch", "delete"],
        false,
    ),
];

/// A strong rule, or one that just misses being so.
fn rule(random: &mut Rng) -> Value {
    let (group, resource, verbs, _) = *random.choice(&STRONG).unwrap();
    let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": [random.choice(verbs)]});
    match random.u8(..12) {
        0 => rule["apiGroups"] = json!(["*"]),
        1 => rule["apiGroups"] = json!(["example.com"]),
        2 => rule["resources"] = json!(["*"]),
        3 => rule["resources"] = json!([random.choice(&["*/exec", "*/status", "pods/*", "pods/log"])]),
        4 => rule["verbs"] = json!(["*"]),
        5 | 6 => rule["verbs"] = json!([random.choice(&["get", "list", "delete", "CREATE"])]),
        7 if resource == "configmaps" => rule["resourceNames"] = json!([random.choice(&["aws-auth", "other"])]),
        _ => {}
    }
    rule
}

/// Roles and bindings for the groups `a:N`, which are the tenant's own, and `xN`, which are not.
fn generate(random: &mut Rng) -> Vec<Value> {
    let version = format!("{RBAC}/v1");
    // Each role may also get Services, which shows the oracle that a binding is there.
    let harmless = json!({"apiGroups": [""], "resources": ["services"], "verbs": ["get"]});
    let mut objects = Vec::new();
    for n in 0..GROUPS {
        let place = *random.choice(&["", "", "kube-system/", "kube-system/", "a/", "b/"]).unwrap();
        let name = format!("r{n}");
        let rules = json!({"rules": [rule(random), harmless]});
        let mut role = json!({"kind": "ClusterRole", "name": name});
        match random.u8(..8) {
            0 => role["name"] = json!(random.choice(&["view", "edit", "admin"])),
            1 => {
                let part = object(&version, "ClusterRole", &format!("{name}-part"), rules);
                let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"part-of": name}}]});
                objects.push(labelled(part, json!({"part-of": name})));
                objects.push(object(&version, "ClusterRole", &name, json!({"aggregationRule": selectors})));
            }
            2..5 if !place.is_empty() => {
                role["kind"] = json!("Role");
                objects.push(object(&version, "Role", &format!("{place}{name}"), rules));
            }
            _ => objects.push(object(&version, "ClusterRole", &name, rules)),
        }
        let subjects = [format!("a:{n}"), format!("x{n}")].map(|group| json!({"kind": "Group", "name": group}));
        objects.push(with(binding(&format!("{place}{name}"), "", ""), json!({"roleRef": role, "subjects": subjects})));
    }
    objects
}

fn may(cluster: &Cluster, group: &str, namespace: &str, (api_group, resource, verb): (&str, &str, &str)) -> bool {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let attributes = json!({"namespace": namespace, "group": api_group, "resource": resource, "subresource": subresource, "verb": verb, "name": "aws-auth"});
    let review = json!({"spec": {"user": "nobody", "groups": [group, "system:authenticated"], "resourceAttributes": attributes}});
    cluster.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).unwrap()["status"]["allowed"]
        == true
}

fn is_admin(cluster: &Cluster, group: &str) -> bool {
    STRONG.iter().any(|(api_group, resource, verbs, is_namespaced)| {
        // Asked with a namespace, the API server would credit a RoleBinding with a cluster-wide right.
        let namespace = if *is_namespaced { "kube-system" } else { "" };
        verbs.iter().any(|verb| may(cluster, group, namespace, (api_group, resource, verb)))
    })
}

fn admins_in(explained: Ran) -> BTreeSet<String> {
    let mappings = explained.ok().json()["mappings"].as_array().unwrap().clone();
    mappings.iter().map(|row| row["groups"][0].as_str().unwrap().to_owned()).collect()
}

#[test]
fn verdicts_and_explain_agree_with_access_reviews() {
    let mut cluster =
        Cluster::merging(json!({"policy": {"bindings": "Deny", "allowedGroups": ["{namespace}:*", "x*"]}}));
    cluster.aggregate_roles();
    let objects = generate(&mut Rng::with_seed(7));
    objects.iter().for_each(|object| _ = cluster.api.create(object).unwrap());
    let is_bound_in = |n: usize, namespace: &str| may(&cluster, &format!("x{n}"), namespace, ("", "services", "get"));
    eventually(|| (0..GROUPS).all(|n| ["kube-system", "a", "b"].iter().any(|place| is_bound_in(n, place))), true);

    let admins: BTreeSet<_> = (0..GROUPS).map(|n| format!("a:{n}")).filter(|group| is_admin(&cluster, group)).collect();
    assert!((15..GROUPS - 15).contains(&admins.len()), "{}", admins.len());
    let is_refused = |group: &String| {
        let mapping = fragment("a/x", &entry(&arn("app"), "app", group));
        cluster.api.call("POST", "/api/v1/namespaces/a/configmaps?dryRun=All", &mapping).is_err()
    };
    eventually(|| (0..GROUPS).map(|n| format!("a:{n}")).filter(is_refused).collect::<BTreeSet<_>>(), admins.clone());
    for n in 0..GROUPS {
        assert_eq!(is_refused(&format!("x{n}")), is_bound_in(n, "kube-system") || is_bound_in(n, "b"), "x{n}");
    }

    let roles: String = (0..GROUPS).map(|n| role(&format!("r{n}"), &format!("a:{n}"))).collect();
    cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": NODE.to_owned() + &roles}})).unwrap();
    assert_eq!(admins_in(cluster.run("explain --admins -o json", "")), admins);
    let files = list(objects.into_iter().chain([aws_auth(&roles)])).to_string();
    assert_eq!(admins_in(mergegate(&["explain", "--admins", "-o", "json", "-f", "-"], files)), admins);
}
