//! cmmc's way of managing aws-auth, step by step, from an empty cluster to the clean-up.

use serde_json::json;

use crate::harness::*;

const ROLES: &str = "aws-auth-map-roles";

fn entry(service: &str) -> String {
    format!(
        "- rolearn: arn:aws:iam::111122223333:role/external-user-{service}\n  username: {service}-external\n  groups:\n  - {service}\n"
    )
}

fn columns(cluster: &Cluster, kind: &str) -> Vec<Vec<String>> {
    let table = cluster.kubectl(&format!("get {kind}"), "").out;
    table
        .lines()
        .map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(str::to_owned).collect())
        .collect()
}

#[test]
fn the_walkthrough_works_and_cleans_up() {
    let mut cluster = Cluster::running();
    cluster.plane.keep().start_controllers().unwrap();
    cluster
        .apply(&custom(
            "MergeTarget",
            "kube-system-aws-auth",
            json!({"target": "kube-system/aws-auth", "data": {"mapRoles": {}, "mapUsers": {}}}),
        ))
        .ok();
    let selector = json!({"cmmc.k8s.cash.app/merge": ROLES});
    cluster.apply(&custom("MergeSource", ROLES, json!({"selector": selector, "source": {"data": "mapRoles"}, "target": {"name": "kube-system-aws-auth", "data": "mapRoles"}}))).ok();
    let team = |name: &str| {
        [
            object("v1", "Namespace", name, json!({})),
            labelled(
                config_map(&format!("{name}/aws-roles-mapping"), json!({"mapRoles": entry(name)})),
                selector.clone(),
            ),
        ]
    };
    assert_eq!(cluster.apply(&list([team("service-b"), team("service-a")].concat())).ok().err, "");

    eventually(
        || cluster.api.get(AWS_AUTH)["data"].clone(),
        json!({"mapRoles": entry("service-a") + &entry("service-b")}),
    );
    assert_eq!(
        cluster.api.get(AWS_AUTH)["metadata"]["annotations"]["config.cmmc.k8s.cash.app/managed-by-merge-target"],
        "default/kube-system-aws-auth"
    );
    let shown = [
        "kube-system-aws-auth",
        "kube-system/aws-auth",
        "True",
        "Target ConfigMap up to date.",
        "1 MergeSources reporting valid data.",
        "True",
    ];
    eventually(
        || columns(&cluster, "mergetarget"),
        [["NAME", "TARGET", "READY", "STATUS", "VALIDATION", "SYNCED"], shown],
    );
    eventually(
        || columns(&cluster, "mergesource"),
        [["NAME", "READY", "STATUS"], [ROLES, "True", "Data from 2 ConfigMap(s) accumulated."]],
    );
    let [target, source] = ["mergetarget kube-system-aws-auth", "mergesource aws-auth-map-roles"]
        .map(|name| cluster.kubectl(&format!("get {name} -o json"), "").json());
    assert_eq!(
        (&target["status"]["newlyCreated"], &target["status"]["data"]["mapRoles"]),
        (&json!("YES"), &json!({"newlyCreated": "YES"}))
    );
    assert_eq!(target["metadata"]["finalizers"], json!(["config.cmmc.k8s.cash.app/merge-target-finalizer"]));
    assert_eq!(source["metadata"]["finalizers"], json!(["config.cmmc.k8s.cash.app/merge-source-finalizer"]));
    assert_eq!(source["status"]["output"], entry("service-a") + &entry("service-b"));

    cluster.kubectl("delete ns service-a", "").ok();
    eventually(|| cluster.roles(), entry("service-b"));
    for what in ["ns service-b", "mergesource aws-auth-map-roles", "mergetarget kube-system-aws-auth"] {
        cluster.kubectl(&format!("delete {what}"), "").ok();
    }
    assert!(cluster.api.get(AWS_AUTH).is_null());
    assert_eq!(cluster.kubectl("get secrets -n mergegate-system -o name", "").out, "secret/mergegate-tls\n");
}

#[test]
fn the_examples_apply_and_merge_as_render_says() {
    let cluster = Cluster::running();
    let examples = ["examples/aws-auth/teams.yaml", "examples/aws-auth/production"];
    for example in ["examples/aws-auth", examples[1]] {
        cluster.kubectl(&format!("apply -f {example}"), "").ok();
    }
    let rendered = mergegate(&["render", "-o", "json", examples[0], examples[1]], "").ok();
    assert_eq!(rendered.err, "");
    let merged = rendered.json()["items"][0]["data"].clone();
    eventually(|| cluster.api.get(AWS_AUTH)["data"].clone(), merged.clone());
    // A prune of the policy, and then of the fragments, revokes nobody.
    cluster.kubectl("delete -n kube-system mergesources --all", "").ok();
    cluster.kubectl("delete --ignore-not-found -f examples/aws-auth/production", "").ok();
    assert_eq!(cluster.api.get(AWS_AUTH)["data"], merged);
}

#[test]
fn a_row_stays_short_and_counts_only_the_sources_with_errors() {
    let cluster = Cluster::running();
    cluster.kubectl("apply -f examples/aws-auth", "").ok();
    cluster.remove_webhooks();
    for name in ["team-a/one", "team-a/two"] {
        cluster.apply(&labelled(fragment(name, "- oops"), json!({"cmmc.k8s.cash.app/merge": ROLES}))).ok();
    }
    let row = || cluster.kubectl("get -n kube-system mergetargets --no-headers", "").out;
    eventually(
        row,
        "kube-system-aws-auth   kube-system/aws-auth   Unknown   Target partially updated.   1 MergeSources reporting validation errors   True\n",
    );
}

#[test]
fn a_row_names_the_cause_when_the_target_is_not_synced() {
    let cluster = Cluster::with_app();
    cluster.remove_webhooks();
    cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": "- ["}})).unwrap();
    let cells = || columns(&cluster, "mergetarget")[1][3..].to_vec();
    eventually(cells, ["Not synced: blocked.", "MergeTarget reporting validation errors", "False"]);
}
