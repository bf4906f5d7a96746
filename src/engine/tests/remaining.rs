//! Access that was ended and is still in effect is named, and nothing calls it gone.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use super::access_entries::{MASTERS, beside_foreign, stores, synced, with_app};
use super::access_entry_order::with_admin;
use super::eks_sim::{Stores, held};
use super::*;
use crate::engine::model::{Authentication, Call, EksView, HeldEntry};
use crate::engine::pipeline::ClusterState;
use crate::engine::status::{Health, SyncCause, Synced, annotation_for, of_target};
use crate::k8s::Name;

const NONE: [&str; 0] = [];

fn annotation(stores: &Stores, name: &str) -> Option<String> {
    let state = ClusterState::new(stores.sim.snapshot.clone());
    let synced = HashMap::from([(Name::new("default", "main"), synced(stores))]);
    let object = state.snapshot.objects.values().find(|object| object.id.name.to_string() == name).unwrap();
    annotation_for(&state, &synced, object)
}

fn expire_app(stores: &mut Stores) {
    stores.sim.put(expiring(fragment("a/x", &role("app", "a")), -1));
}

fn denying(name: &str) -> serde_json::Value {
    json!({"accessEntries": "Observe", "policy": {"deniedArns": [arn(name)]}})
}

fn with_tagged_stranger() -> Stores {
    let mut stores = stores("Observe", json!({}));
    stores.add_foreign(HeldEntry { is_ours: true, ..held("app", "app", &["a"]) });
    stores.converge();
    stores
}

#[test]
fn denying_a_foreign_mapping_is_answered_with_the_way_to_remove_it() {
    let mut stores = stores("Observe", json!({}));
    stores.sim.set_roles(&role("leaked", MASTERS));
    assert_warned(&stores.apply(target(denying("leaked"))), Code::LeftForeign, "kubectl edit -n kube-system configmap");
    assert_eq!(stores.remaining(), ["leaked aws-auth denied"]);
    assert!(matches!(synced(&stores), Synced::No(SyncCause::AccessRemains, _)));
}

#[test]
fn denying_a_foreign_access_entry_is_answered_with_the_way_to_remove_it() {
    let mut stores = beside_foreign("Observe", MASTERS, json!({}));
    let command = format!("aws eks delete-access-entry --cluster-name test --principal-arn {}", arn("app"));
    assert_warned(&stores.apply(target(denying("app"))), Code::LeftForeign, &command);
    assert_eq!(stores.remaining(), ["app accessEntries denied"]);
    assert!(matches!(synced(&stores), Synced::No(SyncCause::AccessRemains, _)));
}

#[test]
fn denying_before_eks_is_read_says_so() {
    let mut stores = with_app("Observe");
    *stores.view() = EksView::default();
    assert_warned(&stores.sim.admit(target(denying("app"))), Code::Unchecked, "has not been read");
}

#[test]
fn denying_a_role_whose_account_is_mapped_says_so() {
    let mut stores = with_app("Observe");
    stores.apply(fragment_of("kube-system/x", "mapAccounts", "- 111122223333"));
    assert_warned(&stores.apply(target(denying("app"))), Code::LeftForeign, "mapAccounts");
    assert_eq!(stores.remaining(), ["app aws-auth denied"]);
}

#[test]
fn denying_on_a_server_that_could_read_eks_and_does_not_says_so() {
    let denial = target(json!({"policy": {"deniedArns": [arn("app")]}}));
    assert_warned(&Stores::new(json!({})).sim.admit(denial), Code::Unchecked, "accessEntries is not set");
}

#[test]
fn protected_arns_does_not_accept_a_denied_principal() {
    let policy = json!({"deniedArns": [arn("app")], "protectedArns": [arn("app")]});
    assert_eq!(beside_foreign("Mirror", "a", policy).remaining(), ["app accessEntries denied"]);
}

#[test]
fn other_fragments_are_called_merged_while_denied_access_remains() {
    let mut stores = beside_foreign("Observe", "a", json!({"deniedArns": [arn("app")]}));
    stores.sim.put(fragment("b/x", &role("other", "b")));
    assert_eq!(annotation(&stores, "b/x"), None);
    stores.converge();
    assert_eq!(annotation(&stores, "b/x").unwrap(), "Merged");
}

#[test]
fn the_guard_refuses_a_denied_principal_that_is_written_back() {
    let mut stores = with_app("Observe");
    stores.apply(target(denying("app")));
    assert_denied(&stores.sim.admit(aws_auth(&role("app", "a"))), Code::DeniedArn, "deniedArns");
}

#[test]
fn the_guard_lets_a_denied_principal_be_removed_even_as_the_last_admin() {
    let mut stores = stores("Observe", json!({"deniedArns": [arn("leaked")]}));
    stores.sim.set_roles(&role("leaked", MASTERS));
    assert_clean(&stores.sim.admit(aws_auth(&(role("leaked", MASTERS) + &role("other", "g")))));
    assert_clean(&stores.sim.admit(aws_auth("[]")));
}

#[test]
fn an_entry_that_lost_our_tag_remains_after_its_fragment() {
    let mut stores = with_app("Mirror");
    stores.remove_tag(&arn("app"));
    stores.converge();
    assert_eq!(stores.remaining(), NONE);
    stores.delete("a/x");
    assert_eq!(stores.remaining(), ["app accessEntries foreign"]);
    assert_eq!(synced(&stores), Synced::Yes);
}

#[test]
fn an_entry_that_lost_our_tag_unseen_remains_after_an_edit() {
    let mut stores = with_app("Only");
    stores.remove_tag(&arn("app"));
    stores.sim.slip(fragment("a/x", &role("app", "less")));
    stores.converge();
    assert_eq!(stores.remaining(), ["app accessEntries foreign"]);
}

#[test]
fn an_entry_that_lost_our_tag_keeps_its_fragment_from_saying_expired() {
    let mut stores = with_app("Only");
    stores.remove_tag(&arn("app"));
    expire_app(&mut stores);
    stores.converge();
    let annotation = annotation(&stores, "a/x").unwrap();
    assert!(annotation.starts_with("Partial: it expired") && annotation.contains("still has access"), "{annotation}");
}

#[test]
fn what_remains_is_still_named_while_eks_cannot_be_read() {
    let mut stores = with_app("Only");
    stores.remove_tag(&arn("app"));
    stores.delete("a/x");
    *stores.view() = EksView { failure: Some("down".into()), ..EksView::default() };
    assert_eq!(stores.remaining(), ["app accessEntries foreign"]);
}

#[test]
fn what_remains_is_no_longer_named_once_it_is_removed() {
    let mut stores = with_app("Only");
    stores.remove_tag(&arn("app"));
    stores.delete("a/x");
    stores.entries.clear();
    stores.converge();
    assert_eq!(stores.remaining(), NONE);
}

#[test]
fn an_orphan_keeps_its_fragment_from_saying_expired() {
    let mut stores = with_app("Only");
    stores.sim.lose_records();
    expire_app(&mut stores);
    stores.converge();
    assert_eq!(stores.remaining(), ["app accessEntries orphan"]);
    assert!(annotation(&stores, "a/x").unwrap().starts_with("Partial: it expired"));
}

#[test]
fn a_server_without_the_flag_does_not_say_expired() {
    let mut stores = with_app("Only");
    stores.sim.snapshot.eks = None;
    std::sync::Arc::make_mut(&mut stores.sim.snapshot.settings).lacks_eks_cluster = true;
    expire_app(&mut stores);
    stores.sim.settle();
    assert_eq!(stores.remaining(), ["app accessEntries pending"]);
    assert!(annotation(&stores, "a/x").unwrap().starts_with("Partial: it expired"));
}

#[test]
fn a_spared_admin_remains_until_it_is_protected() {
    for (mode, store) in [("Observe", "aws-auth"), ("Only", "accessEntries")] {
        let mut stores = with_admin(mode);
        stores.delete("kube-system/x");
        assert_eq!(stores.remaining(), [format!("admin {store} foreign")]);
        stores.set_spec(json!({"policy": {"protectedArns": [arn("admin")]}}));
        stores.converge();
        assert_eq!(stores.remaining(), NONE);
    }
}

#[test]
fn another_writers_copy_in_aws_auth_remains() {
    for mode in ["Observe", "Only"] {
        let mut stores = with_app(mode);
        stores.sim.set_roles(&(stores.sim.roles().replace("[]", "") + &role("app", "a")));
        stores.converge();
        assert_eq!(stores.remaining(), NONE);
        stores.delete("a/x");
        assert_eq!(stores.remaining(), ["app aws-auth foreign"], "{mode}");
    }
}

#[test]
fn another_writers_copy_in_an_access_entry_remains() {
    let mut stores = with_app("Observe");
    stores.add_foreign(held("app", "app", &["a"]));
    stores.converge();
    assert_warned(&stores.apply(fragment("a/x", "[]")), Code::LeftForeign, "does not end its access");
    assert_eq!(stores.remaining(), ["app accessEntries foreign"]);
}

#[test]
fn a_tenant_cannot_make_access_remain_by_repeating_a_foreign_entry() {
    for mode in ["Observe", "Mirror", "Only"] {
        let mut stores = beside_foreign(mode, "a", json!({}));
        stores.sim.set_roles(&role("other", "a"));
        stores.apply(fragment("a/x", &(role("app", "a") + &role("other", "a"))));
        stores.delete("a/x");
        assert_eq!(stores.remaining(), NONE, "{mode}");
    }
}

#[test]
fn a_tenant_cannot_make_access_remain_by_repeating_an_entry_that_is_not_read_yet() {
    let mut stores = beside_foreign("Mirror", "a", json!({}));
    *stores.view() = EksView::default();
    stores.sim.slip(fragment("a/x", &role("app", "a")));
    stores.converge();
    stores.delete("a/x");
    assert_eq!(stores.remaining(), NONE);
}

#[test]
fn a_revocation_that_is_on_its_way_does_not_remain() {
    let mut stores = with_app("Mirror");
    stores.sim.remove("ConfigMap", "a/x");
    let merge = stores.sim.merge();
    assert!(of_target(&stores.sim.snapshot, &merge.target, &merge, &Health::default(), after(0)).is_none());
}

#[test]
fn a_blocked_revocation_is_not_synced_while_another_team_edits() {
    let mut stores = with_app("Only");
    stores.refuses = |call| *call == Call::Delete;
    stores.delete("a/x");
    stores.sim.put(fragment("b/x", &role("other", "b")));
    assert!(matches!(synced(&stores), Synced::No(SyncCause::Blocked, _)));
    assert_eq!(stores.remaining(), ["app accessEntries pending"]);
}

#[test]
fn remaining_access_reaches_the_status_while_another_team_edits() {
    let mut stores = with_admin("Only");
    stores.delete("kube-system/x");
    stores.sim.put(fragment("b/x", &role("other", "b")));
    assert_eq!(stores.remaining(), ["admin accessEntries foreign"]);
}

#[test]
fn a_target_that_is_always_busy_and_never_late_gets_its_status() {
    let mut sim = with_node_and_app();
    sim.put(fragment("b/x", &role("other", "b")));
    let merge = sim.merge();
    let health = Health { busy_for: Duration::from_secs(46), ..Health::default() };
    let status = of_target(&sim.snapshot, &merge.target, &merge, &health, after(0)).unwrap();
    assert!(status.conditions.iter().any(|own| own.type_ == "Synced" && own.status == "True"));
}

#[test]
fn a_finalizer_stays_while_reads_do_not_show_the_entry_that_we_made() {
    let mut stores = stores("Only", json!({}));
    stores.sim.slip(fragment("a/x", &role("app", "a")));
    let creation = stores.tasks().remove(0);
    stores.perform(&creation);
    stores
        .view()
        .change(&arn("app"), |principal| principal.is_unsettled = !principal.take_read_back(&arn("app"), None, false));
    stores.sim.begin_deleting("MergeTarget", "default/main");
    stores.sim.settle();
    assert!(stores.sim.get("MergeTarget", "default/main").is_some());
    stores.converge();
    assert!(stores.sim.snapshot.targets.is_empty() && stores.logins().is_empty());
}

#[test]
fn observe_never_writes_to_a_tagged_entry_that_it_did_not_make() {
    let events: [fn(&mut Stores); 4] = [
        |_| {},
        |stores| stores.sim.put(fragment("a/x", &role("app", "a"))),
        |stores| stores.set_spec(denying("app")),
        |stores| stores.sim.begin_deleting("MergeTarget", "default/main"),
    ];
    for event in events {
        let mut stores = with_tagged_stranger();
        event(&mut stores);
        stores.converge();
        assert_eq!(stores.calls, []);
    }
}

#[test]
fn observe_names_a_tagged_entry_that_it_did_not_make() {
    assert_eq!(with_tagged_stranger().remaining(), ["app accessEntries orphan"]);
}

#[test]
fn observe_names_what_it_cannot_narrow_once_aws_auth_is_no_longer_read() {
    let mut stores = with_app("Only");
    stores.authentication = Authentication::Api;
    stores.set_spec(json!({"accessEntries": "Observe"}));
    stores.sim.put(fragment("a/x", &role("app", "less")));
    stores.converge();
    assert_eq!((stores.remaining(), &stores.calls[..]), (vec!["app accessEntries pending".to_owned()], &[][..]));
    assert!(annotation(&stores, "a/x").unwrap().starts_with("Partial"));
}

#[test]
fn a_merge_target_that_waits_for_eks_to_be_deleted_still_sees_foreign_mappings() {
    let mut stores = with_app("Mirror");
    stores.sim.set_roles(&(NODE.to_owned() + &role("app", "a")));
    stores.sim.begin_deleting("MergeTarget", "default/main");
    stores.sim.settle();
    assert!(stores.sim.merge().before.get(&arn("node")).is_some());
}
