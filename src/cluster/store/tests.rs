//! The store, given what watches would bring.

use serde_json::json;

use super::*;
use crate::engine::WatchId;
use crate::engine::tests::{Sim, binding, fragment, source, target, with};

fn version(text: &str, version: u32) -> Resource {
    let metadata = json!({"metadata": {"resourceVersion": version.to_string()}});
    Sim::empty().resource(&with(fragment("a/x", text), metadata))
}

fn name() -> Name {
    Name::new("a", "x")
}

fn named() -> WatchId {
    WatchId::Named(ObjectRef { name: name(), ..ObjectRef::default() })
}

/// A store in which the labelled ConfigMaps have been listed, with `a/x` among them at version 5.
fn store() -> Arc<Store> {
    let store = Store::new((*Sim::empty().snapshot.settings).clone());
    store.listed(&WatchId::Labelled, vec![version("five", 5)], &store.on_relist());
    store
}

fn text(store: &Store) -> Option<String> {
    Some(store.state().snapshot.objects.values().next()?.text("mapRoles")?.to_owned())
}

#[test]
fn an_older_version_never_replaces_a_newer() {
    let store = store();
    store.put(&WatchId::Labelled, version("four", 4));
    assert_eq!(text(&store).unwrap(), "five");
}

#[test]
fn a_list_is_believed_even_if_its_versions_are_older() {
    let store = store();
    store.listed(&WatchId::Labelled, vec![version("four", 4)], &store.on_relist());
    assert_eq!(text(&store).unwrap(), "four");
}

#[test]
fn a_late_deletion_spares_the_object_that_was_created_again() {
    let store = store();
    store.remove(&WatchId::Labelled, &name(), "4");
    assert_eq!(text(&store).unwrap(), "five");
}

#[test]
fn an_object_stays_until_its_last_watch_drops_it() {
    let store = store();
    store.listed(&named(), vec![version("five", 5)], &store.on_relist());
    store.remove(&WatchId::Labelled, &name(), "6");
    assert_eq!(text(&store).unwrap(), "five");
    store.close(&named());
    assert_eq!(text(&store), None);
}

#[test]
fn a_list_that_began_before_a_relist_does_not_count_as_synced() {
    let store = store();
    let began = store.on_relist();
    store.relist();
    store.listed(&WatchId::Labelled, Vec::new(), &began);
    assert!(!store.state().snapshot.is_synced(&WatchId::Labelled));
}

#[test]
fn a_reader_sees_the_old_state_while_a_change_holds_the_lock() {
    let store = store();
    store.change(|inner| {
        inner.snapshot().put(version("six", 6));
        assert_eq!(text(&store).unwrap(), "five");
        false
    });
    assert_eq!(text(&store).unwrap(), "six");
}

#[test]
fn a_merge_is_woken_only_once_readers_see_the_change() {
    let store = store();
    store.listed(&WatchId::MergeTargets, vec![Sim::empty().resource(&target(json!({})))], &store.on_relist());
    store.listed(&WatchId::MergeSources, vec![Sim::empty().resource(&source("mapRoles"))], &store.on_relist());
    let progress = store.progress(&Name::new("default", "main"));
    let before = progress.borrow().inputs;
    store.change(|inner| {
        inner.replace(Some(version("five", 5)), Some(version("six", 6)));
        assert_eq!(progress.borrow().inputs, before);
        false
    });
    assert_eq!(progress.borrow().inputs, before + 1);
}

/// How many merges of aws-auth the change to RBAC causes, while `a/x` maps the group `a:dev` and the users `a:*`.
fn merges_after(rbac: serde_json::Value) -> u64 {
    let mut sim = Sim::new(json!({}));
    let text = "- rolearn: arn:aws:iam::111122223333:role/app\n  username: a:{{SessionName}}\n  groups: [a:dev]\n";
    sim.apply(fragment("a/x", text));
    let merge = sim.merge();
    let name = merge.target.name.clone();
    let store = Store::new((*sim.snapshot.settings).clone());
    store.change(|inner| {
        *inner.snapshot() = sim.snapshot.clone();
        false
    });
    let progress = store.progress(&name);
    store.publish(1, Arc::new(merge), Duration::ZERO);
    store.change(|inner| inner.replace(None, Some(sim.resource(&rbac))));
    if progress.borrow().has_changed_bindings {
        store.check_changed_bindings(&name);
    }
    progress.borrow().inputs - 1
}

fn secret_reader(namespace: &str) -> serde_json::Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"namespace": namespace, "name": "r"},
        "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}],
    })
}

#[test]
fn a_binding_of_nobody_who_is_mapped_causes_no_merge() {
    assert_eq!(merges_after(binding("b/other", "Group", "a:other", "view")), 0);
    assert_eq!(merges_after(binding("b/other", "User", "b:kim", "view")), 0);
}

#[test]
fn a_binding_of_a_mapped_group_causes_a_merge() {
    assert_eq!(merges_after(binding("b/dev", "Group", "a:dev", "view")), 1);
}

#[test]
fn a_binding_of_a_name_that_a_template_can_give_causes_a_merge() {
    assert_eq!(merges_after(binding("/kim", "User", "a:kim", "cluster-admin")), 1);
}

#[test]
fn a_role_causes_a_merge_only_where_it_can_make_an_admin() {
    assert_eq!(merges_after(secret_reader("kube-system")), 1);
    assert_eq!(merges_after(secret_reader("b")), 0);
}

#[test]
fn readiness_waits_for_aws_auth_and_for_no_other_target() {
    let (sim, store) = (Sim::empty(), store());
    let other = crate::engine::tests::custom("MergeTarget", "default/other", json!({"target": "out"}));
    let targets = vec![sim.resource(&target(json!({}))), sim.resource(&other)];
    store.listed(&WatchId::MergeTargets, targets, &store.on_relist());
    for watch_id in store.state().snapshot.aws_auth_watch_ids().iter().filter(|own| **own != WatchId::MergeTargets) {
        store.listed(watch_id, Vec::new(), &store.on_relist());
    }
    assert!(!store.is_ready());
    let snapshot = store.snapshot_now();
    let merge = MergeResult::new(&snapshot, &snapshot.targets[&Name::new("default", "main")], None);
    store.publish(1, Arc::new(merge), Duration::ZERO);
    assert!(store.is_ready());
}
