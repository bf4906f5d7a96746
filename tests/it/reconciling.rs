//! Ownership on the real API server, across restarts and beside other writers.

use serde_json::json;

use crate::harness::*;

const WATCHED_BY: &str = "config.cmmc.k8s.cash.app/watched-by-merge-source";

fn later() -> String {
    NODE.replace("role/node", "role/later")
}

fn meaning(text: String) -> serde_json::Value {
    serde_yaml::from_str(&text).unwrap()
}

fn set_roles(cluster: &Cluster, roles: &str) {
    cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": roles}})).unwrap();
}

/// Three teams' entries beside a node role that came after the first, and the text of all four.
fn with_three_teams() -> (Cluster, String) {
    let cluster = Cluster::merging(json!({}));
    let later = later();
    cluster.apply(&fragment("a/x", &role("a", "a"))).ok();
    eventually(|| cluster.roles(), NODE.to_owned() + &role("a", "a"));
    // EKS adds one node role and removes the one that was there at the takeover.
    set_roles(&cluster, &(role("a", "a") + &later));
    cluster.apply(&list([fragment("b/x", &role("b", "b")), fragment("c/x", &role("c", "c"))])).ok();
    let all = [later.clone(), role("a", "a"), role("b", "b"), role("c", "c")].concat();
    eventually(|| cluster.roles(), &*all);
    (cluster, all)
}

#[test]
fn other_writers_entries_survive_and_ours_are_restored() {
    let (cluster, all) = with_three_teams();
    assert_eq!(cluster.api.get(MAIN)["status"]["data"]["mapRoles"], json!({"init": NODE}));

    set_roles(&cluster, &all.replace(&role("b", "b"), ""));
    eventually(|| cluster.roles(), &*all);
    eventually_holds(|| cluster.events("b"), "x EntryRestored");
}

#[test]
fn what_happened_while_the_server_was_down_is_acted_on() {
    let (mut cluster, all) = with_three_teams();
    let later = later();
    // While the server is down: a revocation, a bad fragment past the webhook, and a replaced object.
    cluster.server = None;
    cluster.remove_webhooks();
    cluster.kubectl("label -n a configmap x cmmc.k8s.cash.app/merge-", "").ok();
    cluster.apply(&fragment("b/x", &role("b", "system:masters"))).ok();
    cluster.api.delete(AWS_AUTH).unwrap();
    cluster.api.create(&aws_auth(&serde_yaml::from_str::<serde_json::Value>(&all).unwrap().to_string())).unwrap();
    cluster.start(&[]);

    eventually(|| meaning(cluster.roles()), meaning([later.clone(), role("b", "b"), role("c", "c")].concat()));
    eventually(
        || cluster.api.get(&path(&fragment("a/x", "")))["metadata"]["annotations"].get(WATCHED_BY).cloned(),
        None,
    );
    eventually_holds(|| cluster.events("b"), "x FragmentRejected: b/x mapRoles line 4");
    eventually_holds(|| cluster.condition(MAIN, "Ready"), "Unknown partialUpdate");
    assert!(cluster.condition(MAIN, "cmmc/Validation").starts_with("False validationErrors"));
    let rejected = &cluster.api.get(MAIN)["status"]["rejected"][0];
    assert_eq!((&rejected["object"], &rejected["code"]), (&json!("b/x"), &json!("reserved-name")));
}

#[test]
fn a_namespace_that_loses_its_label_loses_its_entries() {
    let (cluster, _) = with_three_teams();
    let later = later();
    cluster.kubectl("label namespace b c access=aws", "").ok();
    cluster.apply(&with(source("mapRoles"), json!({"spec": {"namespaceSelector": {"access": "aws"}}}))).ok();
    cluster.kubectl("label namespace c access-", "").ok();
    eventually(|| meaning(cluster.roles()), meaning(later.clone() + &role("b", "b")));
    eventually(
        || cluster.api.get(&path(&fragment("c/x", "")))["metadata"]["annotations"].get(WATCHED_BY).cloned(),
        None,
    );
}

#[test]
fn a_resource_that_the_webhook_would_have_refused_harms_only_itself() {
    let (cluster, _) = with_three_teams();
    let later = later();
    cluster.remove_webhooks();
    let second = custom("MergeTarget", "kube-system/second", json!({"target": "aws-auth"}));
    let invalid = with(source("invalid"), json!({"spec": {"selector": {"not a label": "x"}}}));
    cluster.apply(&list([second.clone(), invalid.clone()])).ok();
    eventually_holds(|| cluster.condition(&path(&second), "Ready"), "False invalidTarget");
    eventually_holds(|| cluster.condition(&path(&invalid), "Ready"), "not a valid label");
    cluster.kubectl("delete -f -", list([second, invalid, target(json!({}))])).ok();
    assert_eq!(meaning(cluster.roles()), meaning(later));
    assert!(cluster.api.get(AWS_AUTH)["metadata"]["annotations"].is_null());
}

#[test]
fn whole_keys_merge_suspend_and_are_given_back() {
    let cluster = Cluster::running();
    let spec = |more| {
        custom(
            "MergeTarget",
            "default/main",
            with(
                json!({"target": "out", "labels": {"seen": "yes"}, "data": {"text": {}, "yaml": {"init": "a: 1", "jsonSchema": "type: object"}}}),
                more,
            ),
        )
    };
    let own_selector =
        with(source("text"), json!({"spec": {"selector": {"cmmc.k8s.cash.app/merge": null, "part": "of"}}}));
    let part = labelled(config_map("b/x", json!({"text": "b\n"})), json!({"part": "of"}));
    // In the worst order: fragments, then sources, then the target.
    cluster
        .apply(&list([
            config_map("default/out", json!({"text": "first\n"})),
            fragment_of("a/x", "yaml", "b: [2]"),
            part.clone(),
            source("yaml"),
            own_selector.clone(),
            spec(json!({})),
        ]))
        .ok();
    let data = || cluster.api.get("/api/v1/namespaces/default/configmaps/out")["data"].clone();
    eventually(data, json!({"text": "first\nb\n", "yaml": "a: 1\nb:\n- 2\n"}));
    eventually(|| cluster.api.get(&path(&part))["metadata"]["annotations"][WATCHED_BY].clone(), "default/text");
    assert_eq!(cluster.kubectl("get configmaps -l seen=yes -o name", "").out, "configmap/out\n");

    cluster.apply(&spec(json!({"suspend": true}))).ok();
    eventually_holds(|| cluster.condition(MAIN, "Ready"), "suspended");
    cluster.kubectl("delete -f -", own_selector).ok();
    eventually(|| cluster.api.get(&path(&part))["metadata"]["annotations"].get(WATCHED_BY).cloned(), None);
    assert_eq!(data()["text"], "first\nb\n");
    cluster.apply(&spec(json!({}))).ok();
    eventually(|| data()["text"].clone(), "first\n");
    cluster.kubectl("delete mergetarget main", "").ok();
    assert_eq!(data(), json!({"text": "first\n"}));
}
