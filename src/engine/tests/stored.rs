//! The stored formats. Each fixture is what a release wrote, and must never be edited.

use std::io::Read;

use super::*;
use crate::engine::model::StoredRecord;
use crate::engine::pipeline::Phase;
use crate::engine::record::{Record, Unreadable};

const RECORD_V1: &str = include_str!("../../../tests/fixtures/record-v1.json");
const RECORD_V2: &str = include_str!("../../../tests/fixtures/record-v2.json");
const MARK_V1: &str = include_str!("../../../tests/fixtures/mark-v1.json");

fn unpack(json: &str) -> Result<Record, Unreadable> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(json.as_bytes(), Default::default()).read_to_end(&mut packed).unwrap();
    Record::unpack(&packed, "first-uid")
}

/// The cluster that the fixtures describe, after `b/x` was deleted and `a/x` was broken.
fn stored_cluster() -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.put(aws_auth(
        &[NODE, &role("app", "a"), &role("gone", "b"), &role("late", "b"), &role("orphan", "c")].concat(),
    ));
    sim.put(fragment("a/x", "broken: ["));
    sim
}

fn with_record(record: Result<Record, Unreadable>) -> Sim {
    let mut sim = with_node_and_app();
    let stored =
        StoredRecord { record: record.map(Into::into), resource_version: "99".into(), saved: true, has_parts: false };
    sim.snapshot.records.insert(sim.merge().target.meta.uid.clone(), stored);
    sim
}

#[test]
fn a_record_of_either_version_opens_whole() {
    for fixture in [RECORD_V1, RECORD_V2] {
        let expected = with(serde_json::from_str(fixture).unwrap(), json!({"id": "first-uid"}));
        assert_eq!(json!(unpack(fixture).unwrap()), expected);
    }
}

#[test]
fn a_record_of_either_version_says_what_is_ours() {
    for fixture in [RECORD_V1, RECORD_V2] {
        let mut sim = stored_cluster();
        sim.set_record(&sim.merge(), Some(&unpack(fixture).unwrap()));
        sim.settle();
        assert_eq!(sim.roles(), [NODE, &role("app", "a"), &role("orphan", "c")].concat());
    }
}

#[test]
fn a_version_1_record_is_stored_again_as_version_2() {
    let mut sim = stored_cluster();
    sim.set_record(&sim.merge(), Some(&unpack(RECORD_V1).unwrap()));
    sim.settle();
    assert_eq!(json!(sim.snapshot.record(&sim.merge().target))["version"], 2);
}

#[test]
fn an_expiry_a_full_arn_and_another_store_are_kept_with_last_good_content() {
    let mut sim = stored_cluster();
    sim.set_record(&sim.merge(), Some(&unpack(RECORD_V2).unwrap()));
    sim.settle();
    let before: Value = serde_json::from_str(RECORD_V2).unwrap();
    let after = json!(sim.snapshot.record(&sim.merge().target));
    assert_eq!(after["stores"], before["stores"]);
    assert_eq!(after["keys"]["mapRoles"]["fragments"][0], before["keys"]["mapRoles"]["fragments"][0]);
}

#[test]
fn the_record_keeps_the_path_that_a_fragment_gave() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment("a/x", &role("ci/app", "a")));
    let record = sim.snapshot.record(&sim.merge().target).unwrap().clone();
    assert_eq!(*record.keys["mapRoles"].fragments[0].full_arns, [arn("ci/app")]);
}

#[test]
fn a_version_1_mark_says_what_is_ours() {
    let mut sim = stored_cluster();
    sim.put(fragment("b/x", "[]"));
    sim.patch("ConfigMap", "kube-system/aws-auth", json!({"metadata": {"annotations": {crate::api::MARK: MARK_V1}}}));
    sim.settle();
    assert_eq!(sim.roles(), [NODE, &role("app", "a"), &role("orphan", "c")].concat());
}

#[test]
fn a_record_of_a_later_version_stops_all_writes() {
    let mut sim = with_record(unpack(r#"{"version": 3}"#));
    sim.put(fragment("b/x", &role("b", "b")));
    let merge = sim.merge();
    assert!(merge.plan.is_empty());
    assert!(matches!(&merge.phase, Phase::Invalid(findings) if codes(findings, true) == [Code::UnreadableRecord]));
}

#[test]
fn a_deletion_waits_for_the_release_that_can_read_the_record() {
    let mut sim = with_record(unpack(r#"{"version": 3}"#));
    sim.begin_deleting("MergeTarget", "default/main");
    assert!(sim.merge().plan.is_empty());
}

#[test]
fn the_mark_stands_in_for_a_damaged_record() {
    let mut sim = with_record(Record::unpack(b"junk", ""));
    sim.slip(fragment("a/x", "[]"));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn a_damaged_record_stops_all_writes_if_there_is_no_mark() {
    let mut sim = with_record(Record::unpack(b"junk", ""));
    sim.put(aws_auth(sim.roles()));
    let merge = sim.merge();
    assert!(merge.plan.is_empty());
    assert!(matches!(&merge.phase, Phase::Invalid(findings) if codes(findings, true) == [Code::UnreadableRecord]));
}

/// The record as a release that knows only version 1 would have stored it, had it never seen a mark.
fn as_version_1(sim: &Sim) -> Record {
    let record = json!(sim.snapshot.record(&sim.merge().target));
    unpack(&with(record, json!({"version": 1, "serial": null})).to_string()).unwrap()
}

/// `app` was granted before a rollback, and so is in the mark. `between` was granted by the first release.
fn after_a_rollback() -> Sim {
    let mut sim = with_node_and_app();
    let mark = sim.get("ConfigMap", "kube-system/aws-auth").unwrap()["metadata"]["annotations"].clone();
    sim.lose_records();
    sim.patch("ConfigMap", "kube-system/aws-auth", json!({"metadata": {"annotations": null}}));
    sim.slip(fragment("b/x", &role("between", "b")));
    sim.set_record(&sim.merge(), Some(&as_version_1(&sim)));
    sim.patch("ConfigMap", "kube-system/aws-auth", json!({"metadata": {"annotations": mark}}));
    sim
}

#[test]
fn what_was_granted_before_and_after_a_rollback_is_ours_after_the_next_upgrade() {
    let mut sim = after_a_rollback();
    sim.settle();
    sim.remove("ConfigMap", "a/x");
    sim.remove("ConfigMap", "b/x");
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn what_was_granted_after_a_rollback_and_deleted_during_the_next_upgrade_is_revoked() {
    let mut sim = after_a_rollback();
    sim.remove("ConfigMap", "b/x");
    sim.settle();
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "a"));
}

#[test]
fn a_version_1_record_from_a_backup_brings_no_entry_back() {
    let mut sim = with_node_and_app();
    let backup = as_version_1(&sim);
    sim.apply(fragment("a/x", "[]"));
    sim.put(fragment("a/x", "broken: ["));
    sim.set_record(&sim.merge(), Some(&backup));
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}
