//! Upgrading from the first release. The fixture is a dump of what its server stored, and must never be edited.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

/// The first release has merged `a/x` and `b/x` into aws-auth, and `c/x` into a `Text` key, and has stopped.
fn left_by_the_first_release() -> Cluster {
    let cluster = Cluster::installed("deploy");
    cluster.remove_webhooks();
    let mut dump = include_str!("../fixtures/first-release.json").to_owned();
    // The API server chooses UIDs, and records are named after them.
    for saved in
        serde_json::from_str::<Vec<Value>>(&dump).unwrap().iter().filter(|saved| saved["kind"] == "MergeTarget")
    {
        let created = cluster.api.create(&with(saved.clone(), json!({"metadata": {"uid": null}}))).unwrap();
        dump = dump.replace(saved["metadata"]["uid"].as_str().unwrap(), created["metadata"]["uid"].as_str().unwrap());
    }
    for saved in serde_json::from_str::<Vec<Value>>(&dump).unwrap() {
        if saved["kind"] != "MergeTarget" {
            cluster.api.create(&with(saved.clone(), json!({"metadata": {"uid": null}}))).unwrap();
        }
        if !saved["status"].is_null() {
            cluster.api.call("PATCH", &(path(&saved) + "/status"), &json!({"status": saved["status"]})).unwrap();
        }
    }
    cluster
}

#[test]
fn a_fragment_that_is_deleted_during_the_upgrade_is_revoked_and_no_other() {
    let mut cluster = left_by_the_first_release();
    cluster.delete_app();
    cluster.start(&[]);
    eventually(|| cluster.roles(), NODE.to_owned() + &role("b", "b"));
    eventually_holds(|| cluster.api.get("/api/v1/namespaces/default/configmaps/out").to_string(), "mergegate.io/owned");
    assert_eq!(cluster.text("default/out", "k"), "first\nc\n");
}

/// The first release stops writing when the record under its MergeTarget's UID has another version
/// than 1. Without such a record it would start afresh, and it deletes those that have its annotation.
#[test]
fn the_record_is_migrated_in_place_and_in_a_form_that_stops_the_first_release() {
    let mut cluster = left_by_the_first_release();
    let names =
        |cluster: &Cluster| Vec::from_iter(cluster.records().iter().map(|record| record["metadata"]["name"].clone()));
    let before = names(&cluster);
    cluster.start(&[]);
    let form = |record: &Value| {
        let packed = BASE64_STANDARD.decode(record["data"]["record.json.gz"].as_str().unwrap()).unwrap();
        let mut text = String::new();
        flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
        json!([
            serde_json::from_str::<Value>(&text).unwrap()["version"],
            record["metadata"]["annotations"]["mergegate.io/merge-target"]
        ])
    };
    eventually(|| Vec::from_iter(cluster.records().iter().map(form)), [json!([2, null]), json!([2, null])]);
    assert_eq!(names(&cluster), before);
}

fn remove_from_crd(cluster: &Cluster, field: &str) {
    let path = format!("/spec/versions/0/schema/openAPIV3Schema/properties/{field}");
    let removal = json!([{"op": "remove", "path": path}]);
    cluster
        .kubectl("patch crd mergetargets.config.cmmc.k8s.cash.app --type=json --patch-file=/dev/stdin", removal)
        .ok();
}

fn with_app_and_short_timers() -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    cluster.start_with(with_short_timers);
    cluster.merge_aws_auth(json!({}));
    cluster.merge_app();
    cluster
}

#[test]
fn an_old_crd_is_reported_and_the_status_catches_up_with_the_new_one() {
    let cluster = with_app_and_short_timers();
    remove_from_crd(&cluster, "status/properties/observedGeneration");
    remove_from_crd(&cluster, "spec/properties/policy/properties/mode");
    eventually_holds(|| cluster.condition(MAIN, "OutdatedCRDs"), "MergeTarget spec.policy.mode");
    assert_eq!(cluster.gauge("mergegate_crds_outdated"), 1.);
    cluster.apply(&target(json!({"labels": {"a": "b"}}))).warned("the installed CRDs are older than the server");
    assert!(cluster.has_found("outdated-crds"));
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
    assert!(cluster.api.get(MAIN)["status"]["observedGeneration"].is_null());

    cluster.kubectl("apply -f crds", "").ok();
    eventually(|| cluster.api.get(MAIN)["status"]["observedGeneration"].clone(), 2);
    eventually(|| cluster.condition(MAIN, "OutdatedCRDs"), "");
}

#[test]
fn a_crd_that_was_not_upgraded_causes_no_stream_of_writes() {
    let cluster = with_app_and_short_timers();
    remove_from_crd(&cluster, "status/properties/observedGeneration");
    eventually_holds(|| cluster.condition(MAIN, "OutdatedCRDs"), "True");
    eventually(|| cluster.api.get(MAIN)["status"]["observedGeneration"].is_null(), true);
    let status_writes = || -> f64 {
        let metrics = cluster.kubectl("get --raw /metrics", "").out;
        let is_counter =
            |line: &&str| line.starts_with("apiserver_request_total") && line.contains(r#"resource="mergetargets""#);
        let counters = metrics.lines().filter(is_counter).filter(|line| line.contains(r#"subresource="status""#));
        counters.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    // Each change makes the server go over every status again, and none changes the MergeTarget's.
    let change = |n: usize| {
        cluster.apply(&fragment("b/x", &role(&format!("r{n}"), "b"))).ok();
        eventually_holds(
            || cluster.api.get(&path(&source("mapRoles")))["status"]["output"].to_string(),
            &format!("role/r{n}"),
        );
    };
    change(0);
    let before = status_writes();
    (1..6).for_each(change);
    assert!(status_writes() - before <= 1.);
}
