//! Access entries, one rule at a time. `two_stores` has them in any order of events.

use serde_json::{Value, json};

use super::eks_sim::{Stores, held};
use super::*;
use crate::engine::model::{Authentication, Call, EksView, EntryNames, HeldEntry, WatchId};
use crate::engine::record::{EksRecord, Record};
use crate::engine::status::{Health, SyncCause, Synced, assess};
use crate::k8s::ObjectRef;

pub const MASTERS: &str = "system:masters";
const NONE: [&str; 0] = [];

pub fn stores(mode: &str, policy: Value) -> Stores {
    let mut stores = Stores::new(json!({"accessEntries": mode, "policy": policy}));
    stores.converge();
    stores
}

pub fn with_app(mode: &str) -> Stores {
    let mut stores = stores(mode, json!({}));
    stores.apply(fragment("a/x", &role("app", "a")));
    stores.calls.clear();
    stores
}

pub fn beside_foreign(mode: &str, group: &str, policy: Value) -> Stores {
    let mut stores = stores(mode, policy);
    stores.add_foreign(held("app", "app", &[group]));
    stores.converge();
    stores
}

pub fn synced(stores: &Stores) -> Synced {
    let merge = stores.sim.merge();
    assess(&merge.target, &merge, &Health::default())
}

pub fn problems(stores: &Stores) -> Vec<Code> {
    stores.sim.merge().problems.iter().map(|problem| problem.code).collect()
}

pub fn names(username: &str, group: &str) -> EntryNames {
    EntryNames { username: username.into(), groups: [group.to_owned()].into() }
}

#[test]
fn observe_makes_no_call() {
    let mut stores = stores("Observe", json!({}));
    stores.apply(fragment("a/x", &role("app", "a")));
    assert_eq!((stores.sim.roles(), &stores.calls[..]), (&*role("app", "a"), &[][..]));
}

#[test]
fn observe_warns_of_an_entry_that_overrides_a_mapping() {
    let mut stores = beside_foreign("Observe", "other", json!({}));
    assert_warned(&stores.apply(fragment("a/x", &role("app", "a"))), Code::Overridden, "which wins");
}

#[test]
fn a_revocation_that_a_foreign_entry_makes_void_is_reported() {
    let mut stores = beside_foreign("Observe", "a", json!({}));
    stores.apply(fragment("a/x", &role("app", "a")));
    stores.sim.remove("ConfigMap", "a/x");
    assert!(stores.sim.merge().plan.notices[0].message.contains("still has access"));
}

#[test]
fn observe_is_not_synced_once_aws_auth_is_no_longer_read() {
    let mut stores = with_app("Observe");
    stores.authentication = Authentication::Api;
    stores.converge();
    assert_eq!(problems(&stores), [Code::AwsAuthUnread]);
    assert_warned(&stores.sim.admit(fragment("b/x", &role("new", "b"))), Code::NotMerged, "aws-auth-unread");
}

#[test]
fn an_edit_is_one_update_with_both_fields() {
    let mut stores = with_app("Mirror");
    stores.apply(fragment("a/x", &role("app", "b")));
    assert_eq!(stores.calls, [Call::Update(names("app", "b"))]);
}

#[test]
fn a_username_that_is_the_default_is_no_drift() {
    let mut stores = stores("Mirror", json!({}));
    let default = "arn:aws:sts::111122223333:assumed-role/app/{{SessionName}}";
    stores.apply(fragment("kube-system/x", &entry("app", default, "a")));
    assert_eq!(stores.calls, [Call::Create(names(default, "a"))]);
}

#[test]
fn a_policy_that_somebody_adds_to_our_entry_is_taken_away() {
    let mut stores = with_app("Mirror");
    stores.entries.get_mut(&arn("app")).unwrap().other_policies.push("edit".into());
    stores.converge();
    assert_eq!(stores.calls, [Call::Disassociate("edit".into())]);
}

#[test]
fn a_role_keeps_the_path_that_its_fragment_gives() {
    let mut stores = stores("Only", json!({}));
    stores.apply(fragment("a/x", &entry("ci/app", "app", "a")));
    assert_eq!(stores.summary(), ["ci/app: app [a]"]);
}

#[test]
fn a_different_foreign_entry_outranks_a_fragment() {
    let stores = beside_foreign("Mirror", "other", json!({}));
    assert_denied(&stores.sim.admit(fragment("a/x", &role("app", "a"))), Code::Conflict, "foreign access entry");
}

#[test]
fn a_restart_does_not_merge_an_outranked_fragment_before_eks_is_read() {
    let mut stores = beside_foreign("Mirror", "other", json!({}));
    stores.sim.slip(fragment("a/x", &role("app", "a")));
    *stores.view() = EksView::default();
    assert!(stores.sim.merge().plan.is_empty());
}

#[test]
fn the_same_foreign_entry_stays_foreign() {
    let mut stores = beside_foreign("Mirror", "a", json!({}));
    assert_warned(&stores.apply(fragment("a/x", &role("app", "a"))), Code::Overridden, "will outlast");
    stores.delete("a/x");
    assert_eq!(stores.calls, []);
}

#[test]
fn an_adopted_entry_is_revoked_with_its_fragment() {
    let mut stores = beside_foreign("Mirror", "a", json!({"adoptArns": [arn("app")]}));
    stores.apply(fragment("a/x", &role("app", "a")));
    stores.delete("a/x");
    assert_eq!(stores.calls, [Call::Tag, Call::Delete]);
}

#[test]
fn a_foreign_entry_with_another_mapping_is_not_adopted() {
    let mut stores = beside_foreign("Mirror", "other", json!({"adoptArns": [arn("app")]}));
    stores.sim.put(fragment("a/x", &role("app", "a")));
    stores.converge();
    assert_eq!(stores.calls, []);
}

#[test]
fn of_two_entries_of_ours_for_one_role_the_older_is_deleted() {
    let mut stores = with_app("Only");
    let newer = HeldEntry { is_ours: true, created: after(60), ..held("team/app", "app", &["a"]) };
    stores.entries.insert(newer.arn.clone(), newer);
    stores.converge();
    assert_eq!(stores.summary(), ["team/app: app [a]"]);
}

#[test]
fn a_denied_principal_with_a_foreign_entry_is_reported() {
    let stores = beside_foreign("Mirror", "a", json!({"deniedArns": [arn("app")]}));
    assert_eq!(problems(&stores), [Code::LeftForeign]);
}

#[test]
fn mirror_keeps_a_node_role_in_aws_auth_and_says_so() {
    let mut stores = stores("Mirror", json!({}));
    assert_warned(&stores.apply(fragment("kube-system/x", NODE)), Code::Inexpressible, "EC2_LINUX");
    assert_eq!((stores.sim.roles(), stores.calls.len()), (NODE, 0));
}

#[test]
fn only_denies_a_new_mapping_that_no_entry_can_express() {
    let verdict = stores("Only", json!({})).sim.admit(fragment("a/x", &entry("app", "app", "a:{{SessionName}}")));
    assert_denied(&verdict, Code::Inexpressible, "holds a template");
}

#[test]
fn only_keeps_a_live_mapping_that_no_entry_can_express() {
    let mut stores = stores("Mirror", json!({}));
    stores.apply(fragment("kube-system/x", NODE));
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.converge();
    assert_eq!(stores.sim.roles(), NODE);
}

#[test]
fn a_tenant_cannot_take_another_principals_default_username() {
    let name = "arn:aws:sts::111122223333:assumed-role/admin/x";
    let verdict = stores("Mirror", json!({})).sim.admit(fragment("a/x", &entry("app", name, "a")));
    assert_denied(&verdict, Code::Inexpressible, "tenants may not use");
}

#[test]
fn a_tenant_cannot_cost_a_shared_role_its_entry() {
    let mut stores = stores("Mirror", json!({"sharedArns": [arn("ci")]}));
    stores.apply(fragment("kube-system/x", &role("ci", "ci")));
    stores.sim.put(fragment("a/x", &json!([{"rolearn": arn("ci"), "groups": ["a:{{SessionName}}"]}]).to_string()));
    stores.converge();
    assert_eq!(stores.summary(), ["ci: ci [ci]"]);
}

#[test]
fn an_entry_is_emptied_while_aws_auth_cannot_be_written() {
    let mut stores = with_app("Mirror");
    stores.sim.patch("ConfigMap", "kube-system/aws-auth", json!({"immutable": true}));
    stores.delete("a/x");
    assert_eq!(stores.summary(), ["app:  []"]);
}

#[test]
fn a_key_that_cannot_be_parsed_revokes_only_what_was_deleted() {
    let mut stores = with_app("Only");
    stores.apply(fragment("b/x", &role("other", "b")));
    stores.sim.set_roles("- broken: [");
    stores.delete("b/x");
    assert_eq!(stores.summary(), ["app: app [a]"]);
}

#[test]
fn a_blind_server_takes_away_and_gives_nothing() {
    let mut stores = with_app("Only");
    stores.sim.snapshot.failures.insert(WatchId::Namespaces, "refused".into());
    stores.sim.put(fragment("a/x", &(role("app", "b") + &role("new", "b"))));
    stores.converge();
    assert_eq!(stores.summary(), ["app: app []"]);
}

#[test]
fn a_suspended_target_makes_no_call_and_is_not_synced() {
    let mut stores = with_app("Only");
    stores.set_spec(json!({"suspend": true}));
    stores.delete("a/x");
    assert_eq!(stores.calls, []);
    assert!(matches!(synced(&stores), Synced::No(SyncCause::Suspended, _)));
}

#[test]
fn a_broken_fragment_keeps_its_entry() {
    let mut stores = with_app("Only");
    stores.sim.put(fragment("a/x", "- rolearn: ["));
    stores.converge();
    assert_eq!(stores.calls, []);
}

#[test]
fn the_last_admin_is_left_as_a_foreign_entry() {
    let mut stores = stores("Only", json!({}));
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    stores.delete("kube-system/x");
    assert_eq!(stores.summary(), ["admin: admin [system:masters] foreign"]);
    assert_eq!(problems(&stores), [Code::LeftForeign]);
}

#[test]
fn of_two_admins_that_go_together_only_one_is_left() {
    let mut stores = stores("Only", json!({}));
    stores.apply(fragment("kube-system/x", &(role("first", MASTERS) + &role("second", MASTERS))));
    stores.delete("kube-system/x");
    assert_eq!(stores.summary(), ["first: first [system:masters] foreign"]);
}

#[test]
fn the_last_admin_falls_to_denied_arns() {
    let mut stores = stores("Only", json!({}));
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    stores.set_spec(json!({"policy": {"deniedArns": [arn("admin")]}}));
    stores.converge();
    assert_eq!(stores.summary(), NONE);
}

#[test]
fn the_last_admin_goes_only_after_its_replacement_works() {
    let mut stores = stores("Only", json!({}));
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    stores.calls.clear();
    stores.apply(fragment("kube-system/x", &role("next", MASTERS)));
    assert_eq!(stores.calls[1..], [Call::Associate, Call::Delete]);
}

#[test]
fn a_protected_entry_is_left_as_a_foreign_one() {
    let mut stores = with_app("Only");
    stores.set_spec(json!({"policy": {"protectedArns": [arn("app")]}}));
    stores.delete("a/x");
    assert_eq!(stores.summary(), ["app: app [a] foreign"]);
}

#[test]
fn a_protected_entry_does_not_go_to_another_tenant_that_waits_for_it() {
    let mut stores = with_app("Only");
    stores.set_spec(json!({"policy": {"protectedArns": [arn("app")]}}));
    stores.sim.slip(fragment("b/x", &role("app", "b")));
    stores.delete("a/x");
    assert_eq!(stores.summary(), ["app: app [a] foreign"]);
}

#[test]
fn editing_out_the_last_admin_is_told_that_its_entry_stays() {
    let mut stores = stores("Only", json!({}));
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    let verdict = stores.apply(fragment("kube-system/x", &role("app", "a")));
    assert_warned(&verdict, Code::VitalEntry, "role/admin\" is the last system:masters mapping");
    assert_eq!(stores.summary(), ["admin: admin [system:masters] foreign", "app: app [a]"]);
}

#[test]
fn editing_out_a_protected_principal_is_told_that_its_entry_stays() {
    let mut stores = with_app("Only");
    stores.set_spec(json!({"policy": {"protectedArns": [arn("app")]}}));
    assert_warned(&stores.apply(fragment("a/x", &role("next", "a"))), Code::VitalEntry, "protectedArns");
    assert_eq!(stores.summary(), ["app: app [a] foreign", "next: next [a]"]);
}

#[test]
fn editing_out_an_admin_draws_no_warning_beside_a_foreign_admin_entry() {
    let mut stores = stores("Only", json!({}));
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    assert_clean(&stores.apply(fragment("kube-system/x", &role("app", "a"))));
    assert_eq!(stores.summary(), ["app: app [a]", "creator: creator [system:masters] foreign"]);
}

#[test]
fn an_admin_whose_policy_is_refused_goes_back_to_aws_auth() {
    let mut stores = stores("Only", json!({}));
    stores.set_spec(json!({"accessEntries": "Mirror"}));
    stores.refuses = |call| *call == Call::Associate;
    stores.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    assert_eq!((stores.summary().len(), stores.sim.roles()), (0, &*role("admin", MASTERS)));
}

#[test]
fn a_refused_grant_is_reported_on_its_fragment_and_leaves_synced_alone() {
    let mut stores = stores("Only", json!({}));
    stores.refuses = |call| matches!(call, Call::Create(_));
    stores.apply(fragment("a/x", &role("app", "a")));
    assert_eq!(stores.sim.rejected(), [("a/x".into(), Code::AccessEntryRefused)]);
    assert_eq!(synced(&stores), Synced::Yes);
}

#[test]
fn an_edit_whose_grant_is_refused_still_takes_away() {
    let mut stores = with_app("Only");
    stores.refuses = |call| matches!(call, Call::Update(names) if names.groups.contains("bad"));
    stores.apply(fragment("a/x", &role("app", "bad")));
    assert_eq!(stores.summary(), ["app: app []"]);
}

#[test]
fn a_refused_revocation_is_not_synced() {
    let mut stores = with_app("Only");
    stores.refuses = |_| true;
    stores.delete("a/x");
    assert!(matches!(synced(&stores), Synced::No(SyncCause::Blocked, why) if why.contains("take access away")));
}

#[test]
fn a_role_that_was_made_again_is_reported_and_not_repaired() {
    let mut stores = with_app("Only");
    stores.make_role_again(&arn("app"));
    stores.converge();
    assert_eq!((stores.sim.rejected(), stores.calls), (vec![("a/x".into(), Code::RoleReplaced)], vec![]));
}

#[test]
fn a_namespace_gets_no_more_than_its_share() {
    let mut stores = stores("Only", json!({}));
    let many = fragment("a/x", &(0..201).map(|n| role(&format!("r{n}"), "a")).collect::<String>());
    assert_denied(&stores.sim.admit(many.clone()), Code::AccessEntryShare, "its 200 access entries");
    stores.sim.put(many);
    stores.apply(fragment("b/x", &role("other", "b")));
    assert_eq!(stores.entries.len(), 201);
    assert!(stores.entries.contains_key(&arn("other")));
}

#[test]
fn after_a_lost_record_an_entry_without_a_fragment_is_an_orphan_until_it_is_denied() {
    let mut stores = with_app("Only");
    stores.sim.lose_records();
    stores.delete("a/x");
    assert!(stores.calls.is_empty() && stores.sim.orphans()[0].contains("role/app"));
    stores.set_spec(json!({"policy": {"deniedArns": [arn("app")]}}));
    stores.converge();
    assert_eq!(stores.summary(), NONE);
}

#[test]
fn an_orphan_does_not_go_to_a_tenant_with_another_mapping() {
    let mut stores = with_app("Only");
    stores.sim.lose_records();
    stores.delete("a/x");
    assert_denied(&stores.sim.admit(fragment("b/x", &role("app", "b"))), Code::Conflict, "orphan");
}

#[test]
fn an_entry_is_owned_again_after_a_lost_record() {
    let mut stores = with_app("Only");
    stores.sim.lose_records();
    stores.converge();
    stores.delete("a/x");
    assert_eq!(stores.calls, [Call::Delete]);
}

#[test]
fn a_stale_record_does_not_revoke_what_it_never_knew() {
    let mut stores = with_app("Only");
    let backup = stores.sim.snapshot.records.clone();
    stores.apply(fragment("b/x", &role("later", "b")));
    stores.sim.snapshot.records = backup;
    stores.delete("b/x");
    assert_eq!((stores.entries.len(), stores.sim.orphans().len()), (2, 1));
}

#[test]
fn a_source_that_is_deleted_with_orphan_leaves_its_entries_through_a_change_of_mode() {
    let mut stores = with_app("Only");
    stores.sim.prune("MergeSource", "default/maproles");
    stores.converge();
    stores.set_spec(json!({"accessEntries": "Mirror"}));
    stores.converge();
    assert_eq!((stores.sim.roles(), &stores.calls[..]), (&*role("app", "a"), &[][..]));
}

#[test]
fn a_deleted_merge_target_stays_until_its_entries_are_gone() {
    let mut stores = with_app("Mirror");
    stores.sim.begin_deleting("MergeTarget", "default/main");
    stores.sim.settle();
    assert!(stores.sim.get("MergeTarget", "default/main").is_some());
    assert!(!stores.sim.roles().contains("role/app"));
    stores.converge();
    assert!(
        stores.sim.snapshot.targets.is_empty() && stores.sim.snapshot.records.is_empty() && stores.entries.is_empty()
    );
}

#[test]
fn going_back_is_denied_once_aws_auth_is_no_longer_read() {
    let mut stores = with_app("Only");
    stores.authentication = Authentication::Api;
    stores.converge();
    assert_denied(&stores.sim.admit(target(json!({"accessEntries": "Mirror"}))), Code::AwsAuthUnread, "no going back");
}

#[test]
fn going_back_past_the_webhook_deletes_no_entry_that_is_all_a_principal_has() {
    let mut stores = with_app("Only");
    stores.authentication = Authentication::Api;
    stores.set_spec(json!({"accessEntries": "Observe"}));
    stores.converge();
    assert_eq!(stores.calls, []);
}

#[test]
fn the_field_cannot_be_dropped_while_entries_are_ours() {
    let mut stores = with_app("Mirror");
    assert_denied(&stores.sim.admit(target(json!({}))), Code::AccessEntriesRemain, "Observe");
    stores.sim.slip(target(json!({})));
    assert_eq!(problems(&stores), [Code::AccessEntriesRemain]);
}

#[test]
fn a_cluster_without_access_entries_is_not_synced_and_keeps_aws_auth() {
    let mut stores = with_app("Observe");
    stores.authentication = Authentication::ConfigMap;
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.converge();
    assert_eq!((problems(&stores), stores.sim.roles()), (vec![Code::AccessEntriesUnusable], &*role("app", "a")));
}

#[test]
fn the_field_is_valid_only_for_aws_auth() {
    let other = custom("MergeTarget", "a/own", json!({"target": "out", "accessEntries": "Observe"}));
    assert_denied(&Sim::empty().admit(other), Code::InvalidSpec, "kube-system/aws-auth");
}

#[test]
fn a_record_of_access_entries_of_version_1_opens_whole() {
    let fragment = json!({"kind": "ConfigMap", "namespace": "a", "name": "x", "key": "mapRoles"});
    let reason = json!({"fragment": fragment, "cause": "expired"});
    let owned =
        json!({arn("app"): {"fragment": fragment, "reason": reason, "held": "AAAAAAAAAAAAAAAAAAAAAA", "alone": true}});
    let stored = json!({"version": 1, "owned": owned, "recovering": true, "orphans": ["o"], "left": ["l"], "outranked": ["r"], "apiOnly": true});
    let mut record = Record::new("id", ObjectRef::aws_auth());
    record.stores.insert("accessEntries".into(), stored.clone());
    assert_eq!(json!(EksRecord::of(&record)), stored);
}
