//! Who the audit trail holds responsible for a change to an access entry. Under `Only` it has no other line.

use serde_json::{Value, json};

use super::eks_sim::Stores;
use super::*;
use crate::engine::stores::audit::Change;

fn stores(policy: Value) -> Stores {
    let mut stores = Stores::new(json!({"accessEntries": "Only", "policy": policy}));
    stores.converge();
    stores
}

fn edited_by(user: &str, fragment: Value) -> Value {
    with(fragment, json!({"metadata": {"annotations": {"mergegate.io/changed-by": user}}}))
}

fn with_two_roles() -> Stores {
    let mut stores = stores(json!({}));
    stores.apply(edited_by("author", fragment("a/x", &(role("app", "a") + &role("legacy", "ops")))));
    stores.changes.clear();
    stores
}

fn adds_to_ci(group: &str) -> Value {
    fragment("a/x", &json!([{"rolearn": arn("ci"), "groups": [group]}]).to_string())
}

/// The platform team's `ci`, to which the tenant `a` adds a group until the 60th second.
fn with_shared_role() -> Stores {
    let mut stores = stores(json!({"sharedArns": [arn("ci")]}));
    stores.apply(edited_by("admin", fragment("kube-system/x", &role("ci", "ci"))));
    stores.apply(edited_by("author", expiring(adds_to_ci("a"), 60)));
    stores.changes.clear();
    stores
}

/// One line for each change, as "role cause fragment user".
fn trail(stores: &mut Stores) -> Vec<String> {
    stores.converge();
    let line = |change: Change| {
        let role = change.principal.split_once("role/").unwrap().1;
        let fragment = change.fragment.map_or("-".into(), |id| id.object.name.to_string());
        format!("{role} {} {fragment} {}", change.cause.name(), change.user.as_deref().unwrap_or("-"))
    };
    std::mem::take(&mut stores.changes).into_iter().map(line).collect()
}

#[test]
fn a_grant_names_its_fragment_and_the_user() {
    let mut stores = stores(json!({}));
    stores.apply(edited_by("author", fragment("a/x", &role("app", "a"))));
    assert_eq!(trail(&mut stores), ["app fragment a/x author"]);
}

#[test]
fn an_entry_that_is_edited_out_names_the_user() {
    let mut stores = with_two_roles();
    stores.apply(edited_by("editor", fragment("a/x", &role("app", "a"))));
    assert_eq!(trail(&mut stores), ["legacy fragment a/x editor"]);
}

#[test]
fn a_deleted_fragment_names_no_user() {
    let mut stores = with_two_roles();
    stores.delete("a/x");
    assert_eq!(trail(&mut stores), ["app removed a/x -", "legacy removed a/x -"]);
}

#[test]
fn an_expiry_names_no_user() {
    let mut stores = stores(json!({}));
    stores.apply(edited_by("author", expiring(fragment("a/x", &role("app", "a")), 60)));
    stores.changes.clear();
    stores.sim.wait_until(60);
    assert_eq!(trail(&mut stores), ["app expired a/x -"]);
}

#[test]
fn a_denial_names_no_user() {
    let mut stores = with_two_roles();
    stores.set_spec(json!({"policy": {"deniedArns": [arn("app")]}}));
    assert_eq!(trail(&mut stores), ["app denied a/x -"]);
}

#[test]
fn the_policy_is_named_for_the_entry_that_it_revokes() {
    let mut stores = with_two_roles();
    stores.set_spec(json!({"policy": {"mode": "Revoke", "allowedGroups": ["a"]}}));
    assert_eq!(trail(&mut stores), ["legacy policy a/x -"]);
}

#[test]
fn the_policy_is_not_named_for_another_entry_of_the_same_fragment() {
    let mut stores = with_two_roles();
    stores.set_spec(json!({"policy": {"mode": "Revoke", "allowedGroups": ["a"]}}));
    stores.sim.put(edited_by("editor", fragment("a/x", &role("legacy", "ops"))));
    assert_eq!(trail(&mut stores), ["app fragment a/x editor", "legacy policy a/x -"]);
}

#[test]
fn an_entry_that_somebody_deleted_is_restored_in_no_users_name() {
    let mut stores = with_two_roles();
    stores.entries.remove(&arn("app"));
    assert_eq!(trail(&mut stores), ["app restored a/x -"]);
}

#[test]
fn a_change_of_store_is_a_move() {
    let mut stores = Stores::new(json!({"accessEntries": "Observe"}));
    stores.apply(edited_by("author", fragment("a/x", &role("app", "a"))));
    stores.set_spec(json!({"accessEntries": "Only"}));
    assert_eq!(trail(&mut stores), ["app moved a/x -"]);
}

#[test]
fn a_group_for_a_shared_role_is_put_down_to_the_tenant_that_gives_it() {
    let mut stores = with_shared_role();
    stores.apply(edited_by("editor", adds_to_ci("a:more")));
    assert_eq!(trail(&mut stores), ["ci fragment a/x editor"]);
}

#[test]
fn a_shared_roles_lost_group_is_put_down_to_the_fragment_that_went() {
    let mut stores = with_shared_role();
    stores.delete("a/x");
    assert_eq!(trail(&mut stores), ["ci removed a/x -"]);
}

#[test]
fn a_shared_roles_lost_group_is_put_down_to_the_fragment_that_expired() {
    let mut stores = with_shared_role();
    stores.sim.wait_until(60);
    assert_eq!(trail(&mut stores), ["ci expired a/x -"]);
}

#[test]
fn a_tenant_is_not_named_for_the_next_change_to_a_shared_role() {
    let mut stores = with_shared_role();
    stores.apply(edited_by("admin", fragment("kube-system/x", &role("ci", "builders"))));
    assert_eq!(trail(&mut stores), ["ci fragment kube-system/x admin"]);
}

#[test]
fn a_refused_revocation_keeps_its_cause_although_the_fragment_has_gone_since() {
    let mut stores = stores(json!({}));
    stores.apply(edited_by("author", expiring(fragment("a/x", &role("app", "a")), 60)));
    stores.changes.clear();
    stores.refuses = |_| true;
    stores.sim.wait_until(60);
    stores.converge();
    stores.delete("a/x");
    stores.refuses = |_| false;
    stores.view().change(&arn("app"), |principal| principal.refusal = None);
    assert_eq!(trail(&mut stores), ["app expired a/x -"]);
}
