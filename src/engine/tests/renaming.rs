//! A mapping that moves from one fragment to another, as when kustomize applies a new name and then prunes the old.

use super::*;

const OLD: &str = "a/roles-2456789bcd";
const NEW: &str = "a/roles-fghkmt2456";

fn prune_old(sim: &mut Sim) {
    sim.remove("ConfigMap", OLD);
    sim.carry_out(&sim.merge());
}

#[test]
fn a_different_mapping_from_the_same_namespace_waits_and_takes_over_in_one_write() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment(OLD, &role("app", "admins")));
    assert_warned(&sim.apply(fragment("a/any-name", &role("app", "viewers"))), Code::Waiting, OLD);
    assert_eq!((sim.roles(), sim.rejected()), (&*role("app", "admins"), vec![]));
    prune_old(&mut sim);
    assert_eq!(sim.roles(), role("app", "viewers"));
}

#[test]
fn an_older_claim_from_another_namespace_does_not_slip_into_the_rename() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment(OLD, &role("app", "old")));
    sim.slip(fragment("b/x", &role("app", "b")));
    sim.apply(fragment(NEW, &role("app", "new")));
    prune_old(&mut sim);
    assert_eq!(sim.roles(), role("app", "new"));
}

#[test]
fn it_is_denied_if_another_namespace_keeps_the_old_mapping_too() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment(OLD, &role("app", "old")));
    sim.apply(fragment("b/x", &role("app", "old")));
    assert_denied(&sim.admit(fragment(NEW, &role("app", "new"))), Code::Conflict, "b/x");
}

#[test]
fn a_protected_principal_can_be_changed_by_a_rename() {
    let mut sim = Sim::new(json!({"policy": {"protectedArns": [arn("app")]}}));
    sim.apply(fragment(OLD, &role("app", "old")));
    sim.apply(fragment(NEW, &role("app", "new")));
    prune_old(&mut sim);
    assert_eq!(sim.roles(), role("app", "new"));
}

#[test]
fn a_fragment_that_fills_its_namespaces_share_can_be_renamed() {
    let mut sim = Sim::new(json!({"policy": {"maxBytesPerNamespace": role("app", "old").len()}}));
    sim.apply(fragment(OLD, &role("app", "old")));
    assert_denied(&sim.admit(fragment(NEW, &role("new", "new"))), Code::NamespaceSize, "maxBytesPerNamespace");
    sim.apply(fragment(NEW, &role("app", "new")));
    assert_eq!(sim.rejected(), []);
    assert_denied(&sim.admit(fragment("a/third", &role("app", "new"))), Code::NamespaceSize, "maxBytesPerNamespace");
    prune_old(&mut sim);
    assert_eq!(sim.roles(), role("app", "new"));
}

#[test]
fn a_fragment_that_is_held_back_makes_no_room_for_another() {
    let mut sim = Sim::new(json!({"policy": {"maxBytesPerNamespace": role("app", "old").len()}}));
    sim.put(fragment("a/large", &(role("app", "old") + &role("web", "old"))));
    sim.slip(fragment("a/same", &(role("app", "old") + &role("web", "old"))));
    assert_eq!(sim.roles(), "");
}

#[test]
fn only_a_generated_yaml_fragment_may_wait_for_its_earlier_version() {
    let mut sim = Sim::empty();
    sim.put(source("k"));
    sim.put(fragment_of(OLD, "k", "role: admin"));
    sim.slip(custom("MergeTarget", "default/main", json!({"target": "out", "data": {"k": {"format": "Yaml"}}})));
    assert_denied(&sim.admit(fragment_of("a/roles-other", "k", "role: viewer")), Code::Conflict, OLD);
    assert_warned(&sim.apply(fragment_of(NEW, "k", "role: viewer")), Code::Waiting, OLD);
    prune_old(&mut sim);
    assert_eq!(sim.text("default/out", "k"), Some("role: viewer\n"));
}

#[test]
fn a_namespace_that_may_map_a_principal_outranks_one_that_no_longer_may() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment("a/x", &role("b.app", "a")));
    sim.apply(target(json!({"policy": {"allowedArns": [arn("{namespace}.*")]}})));
    assert_warned(&sim.apply(fragment("b/x", &role("b.app", "b"))), Code::Outranks, "a/x");
    assert_eq!(sim.roles(), role("b.app", "b"));
}
