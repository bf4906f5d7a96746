//! Ownership outlives the MergeTarget, its sources and its record.

use serde_json::{Value, json};

use crate::harness::*;

const POLICY: &str = "examples/aws-auth/production/policy.yaml";
const TEAMS: &str = "examples/aws-auth/teams.yaml";
const PRODUCTION: &str =
    "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/kube-system/mergetargets/kube-system-aws-auth";

fn production() -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    cluster.start_with(with_short_timers);
    cluster.api.put(&aws_auth(NODE)).unwrap();
    cluster.kubectl(&format!("apply -f {POLICY} -f {TEAMS}"), "").ok();
    eventually_holds(|| cluster.roles(), "team-a.developer");
    eventually_holds(|| cluster.roles(), "team-b.deployer");
    cluster
}

/// Applies the policy again, and sees a team edit its entry and another lose its own.
fn revert(cluster: &Cluster) {
    cluster.kubectl(&format!("apply -f {POLICY}"), "").ok();
    eventually_holds(|| cluster.condition(PRODUCTION, "cmmc/Validation"), "2 MergeSources");
    let edited =
        std::fs::read_to_string(xtask::root().join(TEAMS)).unwrap().replace("team-b:deployers", "team-b:viewers");
    assert_eq!(cluster.kubectl("apply -f -", edited).ok().err, "");
    cluster.kubectl("delete -n team-a configmap roles", "").ok();
    eventually(
        || cluster.roles(),
        NODE.to_owned() + &role("team-b.deployer", "team-b:viewers").replace("name: team-b.", "name: team-b:"),
    );
    eventually(|| cluster.records().len(), 1);
}

#[test]
fn the_production_policy_is_pruned_and_applied_again() {
    let cluster = production();
    let before = cluster.roles();
    cluster.kubectl(&format!("delete -f {POLICY}"), "").ok();
    eventually(|| cluster.gauge("mergegate_unmanaged_entries"), 2.);
    assert_eq!(cluster.roles(), before);
    revert(&cluster);
}

#[test]
fn one_merge_source_is_pruned_and_applied_again() {
    let cluster = production();
    cluster.kubectl("delete -n kube-system mergesource aws-auth-map-roles", "").ok();
    eventually(|| cluster.gauge("mergegate_orphaned_entries"), 2.);
    revert(&cluster);
    assert_eq!(cluster.gauge("mergegate_orphaned_entries"), 0.);
}

#[test]
fn an_orphan_is_named_in_the_status_and_falls_to_denied_arns() {
    let cluster = production();
    cluster.kubectl(&format!("delete -f {POLICY}"), "").ok();
    cluster.kubectl("delete -n team-a configmap roles", "").ok();
    cluster.kubectl(&format!("apply -f {POLICY}"), "").ok();
    eventually_holds(
        || cluster.api.get(PRODUCTION)["status"]["notes"].to_string(),
        "team-a.developer\\\" from team-a/roles",
    );
    cluster
        .api
        .call("PATCH", PRODUCTION, &json!({"spec": {"policy": {"deniedArns": [arn("team-a.developer")]}}}))
        .unwrap();
    eventually(|| cluster.roles().contains("team-a"), false);
}

#[test]
fn the_record_is_deleted_while_the_server_runs() {
    let cluster = Cluster::with_app();
    cluster.api.delete(RECORDS).unwrap();
    cluster.delete_app();
    eventually(|| (cluster.roles(), cluster.records().len()), (NODE.to_owned(), 1));
}

#[test]
fn the_servers_namespace_is_deleted_and_installed_again() {
    let mut cluster = Cluster::with_app();
    cluster.plane.keep().start_controllers().unwrap();
    cluster.kubectl("delete namespace mergegate-system", "").ok();
    eventually(|| cluster.gauge("mergegate_target_synced"), 0.);
    cluster.server = None;
    cluster.plane.install("deploy", cluster.port).unwrap();
    cluster.start(&[]);
    eventually(|| cluster.records().len(), 1);
    cluster.delete_app();
    eventually(|| cluster.roles(), NODE);
}

/// An object as a backup tool creates it again.
fn as_restored(object: &Value) -> Value {
    let server_side = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
    with(object.clone(), json!({"metadata": server_side, "status": null}))
}

#[test]
fn a_backup_is_restored_into_another_cluster() {
    let old = Cluster::with_app();
    let text = custom("MergeTarget", "default/text", json!({"target": "out", "data": {"k": {}}}));
    let text_source = with(source("k"), json!({"spec": {"target": {"name": "text"}}}));
    let (out, part) = (config_map("default/out", json!({"k": "first\n"})), fragment_of("b/x", "k", "b\n"));
    old.apply(&list([out.clone(), part.clone(), text_source.clone(), text.clone()])).ok();
    eventually(|| old.text("default/out", "k"), "first\nb\n");
    let saved =
        |objects: &[&Value]| Vec::from_iter(objects.iter().map(|object| as_restored(&old.api.get(&path(object)))));
    let targets = saved(&[&aws_auth(""), &out]);
    let resources = saved(&[&target(json!({})), &text, &source("mapRoles"), &text_source]);
    let fragments = saved(&[&fragment("a/x", ""), &part]);
    let records = old
        .records()
        .into_iter()
        .map(|record| as_restored(&with(record, json!({"apiVersion": "v1", "kind": "Secret"}))));
    let records: Vec<_> = records.collect();
    drop(old);

    let new = Cluster::running();
    records.iter().chain(&targets).chain(&resources).for_each(|object| _ = new.api.create(object).unwrap());
    eventually(|| new.gauge("mergegate_orphaned_entries"), 2.);
    fragments.iter().for_each(|object| _ = new.api.create(object).unwrap());
    eventually(|| (new.gauge("mergegate_orphaned_entries"), new.records().len()), (0., 2));
    assert_eq!((new.roles(), new.text("default/out", "k")), (NODE.to_owned() + &role("app", "a"), "first\nb\n".into()));
    fragments.iter().for_each(|object| _ = new.api.delete(&path(object)).unwrap());
    eventually(|| (new.roles(), new.text("default/out", "k")), (NODE.to_owned(), "first\n".to_owned()));
}
