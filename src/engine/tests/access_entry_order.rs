//! What has to happen before what, between the two stores. Each test stops half-way, as a crash or an outage would.

use serde_json::json;

use super::access_entries::{MASTERS, names, stores, with_app};
use super::eks_sim::{Stores, held};
use super::*;
use crate::access::admin_policy;
use crate::engine::Cause;
use crate::engine::model::{Call, EksView};

pub fn with_admin(mode: &str) -> Stores {
    let mut stores = stores(mode, json!({}));
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    stores.calls.clear();
    stores
}

/// As after a restart, before EKS has answered.
fn forget_eks(stores: &mut Stores) {
    *stores.view() = EksView::default();
}

fn planned_calls(stores: &mut Stores) -> Vec<Call> {
    stores.tasks().into_iter().flat_map(|task| task.calls).collect()
}

#[test]
fn nothing_is_granted_before_the_record_names_the_principal() {
    let mut stores = stores("Only", json!({}));
    stores.sim.put(fragment("a/x", &role("app", "a")));
    assert_eq!(planned_calls(&mut stores), []);
    stores.sim.settle();
    assert_eq!(planned_calls(&mut stores), [Call::Create(names("app", "a"))]);
}

#[test]
fn a_grant_that_waits_for_the_record_counts_as_unfinished() {
    let mut stores = stores("Only", json!({}));
    stores.sim.put(fragment("a/x", &role("app", "a")));
    assert!(stores.sim.merge().access_entries.is_unfinished);
}

#[test]
fn nothing_is_granted_while_another_key_of_aws_auth_cannot_be_parsed() {
    let mut stores = stores("Mirror", json!({}));
    stores.sim.patch("ConfigMap", "kube-system/aws-auth", json!({"data": {"mapUsers": "- broken: ["}}));
    stores.sim.put(fragment("a/x", &role("app", "a")));
    stores.converge();
    assert_eq!(stores.calls, []);
}

#[test]
fn an_admin_loses_its_policy_before_it_gains_a_group() {
    let mut stores = with_admin("Only");
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.apply(fragment("kube-system/x", &role("admin", "ops")));
    assert_eq!(stores.calls, [Call::Disassociate(admin_policy(&arn("admin"))), Call::Update(names("admin", "ops"))]);
}

#[test]
fn an_entry_that_was_revoked_before_eks_answered_is_read_as_a_revocation() {
    let mut stores = with_app("Only");
    forget_eks(&mut stores);
    stores.sim.remove("ConfigMap", "a/x");
    stores.sim.settle();
    stores.list();
    stores.sim.settle();
    let tasks: Vec<_> = stores.tasks().iter().map(|task| (task.arn.clone(), task.takes_away())).collect();
    assert_eq!(tasks, [(arn("app"), true)]);
}

#[test]
fn a_record_that_is_lost_and_written_again_before_eks_answers_revokes_nothing() {
    let mut stores = with_app("Only");
    stores.sim.lose_records();
    forget_eks(&mut stores);
    stores.sim.remove("ConfigMap", "a/x");
    stores.sim.settle();
    stores.converge();
    assert_eq!((stores.calls.len(), stores.sim.orphans().len()), (0, 1));
}

#[test]
fn a_deleted_merge_target_without_its_record_stays_until_eks_answers() {
    let mut stores = with_app("Only");
    stores.sim.lose_records();
    forget_eks(&mut stores);
    stores.sim.begin_deleting("MergeTarget", "default/main");
    stores.sim.settle();
    assert!(stores.sim.get("MergeTarget", "default/main").is_some());
}

#[test]
fn an_admin_is_not_taken_for_the_last_while_an_entry_is_unread() {
    let mut stores = with_admin("Only");
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.list();
    stores.sim.remove("ConfigMap", "kube-system/x");
    stores.sim.settle();
    assert_eq!(planned_calls(&mut stores), []);
    stores.converge();
    assert_eq!(stores.calls, [Call::Delete]);
}

#[test]
fn a_mapping_stays_in_aws_auth_until_its_new_entry_is_read_back() {
    let mut stores = with_app("Observe");
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.sim.settle();
    let creation = stores.tasks().remove(0);
    stores.perform(&creation);
    stores.sim.settle();
    assert_eq!((stores.summary(), stores.sim.roles()), (vec!["app: app [a]".to_owned()], &*role("app", "a")));
}

#[test]
fn an_admin_stays_in_aws_auth_while_its_entry_lacks_the_policy() {
    let mut stores = with_admin("Observe");
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.sim.settle();
    let creation = planned_calls(&mut stores).remove(0);
    stores.call(&arn("admin"), &creation);
    stores.read_all();
    stores.sim.settle();
    assert_eq!(stores.sim.roles(), role("admin", MASTERS));
}

#[test]
fn a_mapping_that_comes_back_to_aws_auth_after_a_crash_is_still_a_move() {
    let mut stores = with_app("Only");
    stores.set_spec(json!({"accessEntries": "Mirror"}));
    let interrupted = stores.sim.merge();
    stores.sim.take_step(&interrupted, &mut interrupted.steps());
    let causes: Vec<_> = stores.sim.merge().plan.changes.iter().map(|change| change.cause).collect();
    assert_eq!(causes, [Cause::Moved]);
}
