//! `forceInit` changes what a key without entries begins with.

use super::one_key::*;
use super::*;

fn forced(format: &str) -> Value {
    spec(json!({"format": format, "init": "new: 1\n", "forceInit": true}))
}

fn with_old(format: &str) -> Sim {
    let mut sim = merging(json!({"format": format}), Some("old: 1\n"));
    sim.apply(part("a/x", "a: 1\n"));
    sim
}

#[test]
fn it_replaces_the_first_content_in_one_write() {
    for format in ["Text", "Yaml", "HelmValues"] {
        let mut sim = with_old(format);
        let writes = sim.writes;
        assert_clean(&sim.apply(forced(format)));
        assert_eq!(out(&sim), Some("new: 1\na: 1\n"));
        assert_eq!(sim.writes, writes + 1);
    }
}

#[test]
fn the_old_content_never_comes_back() {
    for format in ["Text", "Yaml"] {
        let mut sim = with_old(format);
        sim.apply(forced(format));
        sim.apply(spec(json!({"format": format})));
        sim.lose_records();
        sim.settle();
        sim.begin_deleting("MergeTarget", "default/main");
        sim.settle();
        assert_eq!(out(&sim), Some("new: 1\n"));
    }
}

#[test]
fn it_holds_when_the_record_is_lost_at_the_same_time() {
    for format in ["Text", "Yaml"] {
        let mut sim = with_old(format);
        sim.lose_records();
        sim.slip(forced(format));
        assert_eq!(out(&sim), Some("new: 1\na: 1\n"));
    }
}

#[test]
fn it_changes_nothing_while_the_merge_target_is_suspended() {
    let mut sim = with_old("Text");
    sim.apply(with(forced("Text"), json!({"spec": {"suspend": true}})));
    sim.apply(spec(json!({})));
    assert_eq!(out(&sim), Some("old: 1\na: 1\n"));
}

#[test]
fn a_direct_edit_is_told_of_it() {
    let verdict = with_old("Text").admit(config_map("default/out", json!({"k": "new: 1\na: 1\n"})));
    assert_warned(&verdict, Code::OwnedContent, "forceInit");
}
