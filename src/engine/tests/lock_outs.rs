//! Somebody stays an admin, in whichever store. `two_stores` has this in any order of events.

use serde_json::json;

use super::access_entries::{MASTERS, problems, stores, synced, with_app};
use super::access_entry_order::with_admin;
use super::eks_sim::{Stores, held};
use super::*;
use crate::engine::Cause;
use crate::engine::model::{Authentication, Call, EksView, HeldEntry};
use crate::engine::status::Synced;

fn admin_beside_creator(mode: &str) -> Stores {
    let mut stores = with_admin(mode);
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.converge();
    stores
}

fn foreign_admin_beside_creator() -> Stores {
    let mut stores = stores("Observe", json!({}));
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.sim.set_roles(&role("leaked", MASTERS));
    stores.converge();
    stores
}

/// Merges and calls, without listing or reading anything first.
fn work_from_the_old_view(stores: &mut Stores) {
    for _ in 0..3 {
        stores.sim.settle();
        stores.check_before_steps();
        stores.tasks().iter().for_each(|task| stores.perform(task));
    }
}

#[test]
fn going_back_deletes_no_entry_if_the_cluster_has_just_left_aws_auth() {
    let mut stores = with_admin("Only");
    stores.authentication = Authentication::Api;
    stores.set_spec(json!({"accessEntries": "Observe"}));
    work_from_the_old_view(&mut stores);
    assert_eq!(stores.admins(), ["admin"]);
}

#[test]
fn going_back_waits_while_the_cluster_is_updated() {
    let mut stores = with_app("Only");
    stores.reported = Some(Authentication::Both);
    stores.set_spec(json!({"accessEntries": "Observe"}));
    stores.converge();
    assert_eq!(stores.calls, []);
    stores.reported = None;
    stores.converge();
    assert_eq!(stores.calls, [Call::Delete]);
}

#[test]
fn a_revocation_does_not_wait_while_the_cluster_is_updated() {
    let mut stores = with_app("Mirror");
    stores.reported = Some(Authentication::Both);
    stores.delete("a/x");
    assert!(stores.logins().is_empty());
}

#[test]
fn api_mode_is_forgotten_once_the_right_cluster_has_answered() {
    let mut stores = with_app("Observe");
    stores.authentication = Authentication::Api;
    stores.converge();
    stores.authentication = Authentication::Both;
    *stores.view() = EksView::default();
    stores.converge();
    assert_eq!(synced(&stores), Synced::Yes);
}

#[test]
fn an_admin_stays_in_aws_auth_until_its_replacement_works() {
    let mut stores = with_admin("Observe");
    stores.refuses = |call| matches!(call, Call::Create(_));
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.apply(fragment("kube-system/x", &role("next", MASTERS)));
    assert_eq!(stores.admins(), ["admin"]);

    stores.refuses = |_| false;
    *stores.view() = EksView::default();
    stores.converge();
    assert_eq!((stores.admins(), stores.sim.roles()), (vec!["next".to_owned()], "[]\n"));
}

#[test]
fn an_admin_who_had_to_wait_is_still_audited_with_its_cause() {
    let mut stores = admin_beside_creator("Observe");
    stores.sim.slip(expiring(fragment("kube-system/x", &role("admin", MASTERS)), -1));
    stores.check_before_steps();
    let change = stores.sim.merge().plan.changes.remove(0);
    assert_eq!(
        (change.cause, change.fragment.unwrap().object.name.to_string()),
        (Cause::Expired, "kube-system/x".into())
    );
}

#[test]
fn an_admin_in_aws_auth_is_revoked_beside_one_in_an_access_entry() {
    let mut stores = admin_beside_creator("Observe");
    stores.delete("kube-system/x");
    assert_eq!(stores.admins(), ["creator"]);
}

#[test]
fn an_admin_in_a_key_that_is_not_merged_counts_too() {
    let mut sim = Sim::new(json!({"data": {"mapUsers": null}}));
    let user = "- {userarn: \"arn:aws:iam::111122223333:user/kim\", username: kim, groups: [system:masters]}";
    sim.put(config_map("kube-system/aws-auth", json!({"mapUsers": user})));
    sim.apply(fragment("kube-system/x", &role("admin", MASTERS)));
    sim.slip(fragment("kube-system/x", "[]"));
    assert_eq!(sim.roles(), "");
}

#[test]
fn an_admin_that_was_deleted_a_moment_ago_does_not_count() {
    for mode in ["Observe", "Only"] {
        let mut stores = admin_beside_creator(mode);
        stores.delete_role(&arn("creator"));
        stores.sim.remove("ConfigMap", "kube-system/x");
        work_from_the_old_view(&mut stores);
        assert_eq!(stores.admins(), ["admin"], "{mode}");
    }
}

#[test]
fn a_denied_admin_does_not_count() {
    let mut stores = admin_beside_creator("Only");
    stores.set_spec(json!({"policy": {"deniedArns": [arn("creator")]}}));
    stores.delete("kube-system/x");
    assert_eq!(stores.admins(), ["admin", "creator"]);
}

#[test]
fn a_revocation_that_leaves_only_unchecked_admins_goes_ahead_with_a_warning() {
    let mut stores = admin_beside_creator("Only");
    stores.iam_fails = true;
    stores.converge();
    assert_warned(&stores.sim.admit(fragment("kube-system/x", "[]")), Code::Unchecked, "role/creator");
    stores.sim.slip(fragment("kube-system/x", "[]"));
    stores.check_before_steps();
    let task = stores.tasks().remove(0);
    assert_eq!((task.calls, task.caution.unwrap().code), (vec![Call::Delete], Code::Unchecked));
}

#[test]
fn an_admin_whose_entry_cannot_be_checked_stays_in_aws_auth() {
    let mut stores = with_admin("Mirror");
    stores.make_role_again(&arn("admin"));
    stores.iam_fails = true;
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.converge();
    assert_eq!(stores.admins(), ["admin"]);
    assert!(stores.status().notes.iter().any(|note| note.contains("role/admin\" stays in aws-auth")));
}

#[test]
fn an_admin_whose_role_was_made_again_a_moment_ago_stays_in_aws_auth() {
    let mut stores = with_admin("Mirror");
    stores.make_role_again(&arn("admin"));
    stores.set_spec(json!({"accessEntries": "Only"}));
    work_from_the_old_view(&mut stores);
    assert_eq!(stores.admins(), ["admin"]);
}

#[test]
fn an_admin_whose_entry_was_just_made_leaves_aws_auth_without_iam() {
    let mut stores = with_admin("Observe");
    stores.iam_fails = true;
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.converge();
    assert_eq!((stores.admins(), stores.text()), (vec!["admin".to_owned()], vec![]));
}

#[test]
fn anybody_else_leaves_aws_auth_without_iam_and_the_status_names_iam() {
    let mut stores = with_app("Mirror");
    stores.iam_fails = true;
    stores.set_spec(json!({"accessEntries": "Only"}));
    stores.converge();
    assert_eq!((stores.text(), problems(&stores)), (vec![], vec![Code::Unchecked]));
}

#[test]
fn two_admins_get_their_entries_one_after_the_other() {
    let mut stores = stores("Observe", json!({}));
    stores.apply(fragment("kube-system/x", &(role("first", MASTERS) + &role("second", MASTERS))));
    stores.set_spec(json!({"accessEntries": "Mirror"}));
    stores.sim.settle();
    let [first] = &stores.tasks()[..] else { panic!("both would be cut off at once") };
    stores.begin(first);
    stores.step(first, &first.calls[0]);
    assert!(stores.tasks().iter().all(|task| task.arn == first.arn));
}

#[test]
fn the_guard_counts_an_admin_in_an_access_entry() {
    assert_clean(&foreign_admin_beside_creator().sim.admit(aws_auth("[]")));
}

#[test]
fn the_guard_does_not_count_an_admin_whose_role_is_gone() {
    let mut stores = foreign_admin_beside_creator();
    stores.delete_role(&arn("creator"));
    stores.converge();
    assert_denied(&stores.sim.admit(aws_auth("[]")), Code::VitalEntry, "last system:masters");
}

#[test]
fn the_guard_warns_if_no_other_admin_could_be_checked() {
    let mut stores = foreign_admin_beside_creator();
    stores.iam_fails = true;
    stores.converge();
    assert_warned(&stores.sim.admit(aws_auth("[]")), Code::Unchecked, "iam:GetRole");
}

#[test]
fn the_guard_does_not_count_a_mapping_that_an_access_entry_overrides() {
    let mut stores = stores("Observe", json!({}));
    stores.add_foreign(held("other", "other", &["viewers"]));
    stores.sim.set_roles(&(role("admin", MASTERS) + &role("other", MASTERS)));
    stores.converge();
    assert_denied(&stores.sim.admit(aws_auth(&role("other", MASTERS))), Code::VitalEntry, "role/admin");
}

#[test]
fn the_guard_lets_a_node_mapping_go_that_has_its_access_entry() {
    let mut stores = stores("Observe", json!({}));
    let entry = held("node", "system:node:{{EC2PrivateDNSName}}", &["system:nodes"]);
    stores.add_foreign(HeldEntry { kind: "EC2_LINUX".into(), ..entry });
    stores.sim.set_roles(NODE);
    stores.converge();
    assert_clean(&stores.sim.admit(aws_auth("[]")));
}

#[test]
fn the_guard_says_that_aws_auth_is_no_longer_read() {
    let mut stores = with_app("Only");
    stores.authentication = Authentication::Api;
    stores.converge();
    assert_warned(&stores.sim.admit(aws_auth(NODE)), Code::AwsAuthUnread, "no longer reads aws-auth");
}

#[test]
fn a_tenants_wrong_path_does_not_cost_a_shared_role_its_entry() {
    for path in ["wrong/ci", "aws-service-role/x/ci"] {
        let mut stores = stores("Only", json!({"sharedArns": [arn("ci")]}));
        let share = |role: &str| fragment("a/x", &json!([{"rolearn": arn(role), "groups": ["a"]}]).to_string());
        stores.refuses = |call| matches!(call, Call::Create(_));
        stores.apply(fragment("kube-system/x", &role("ci", "ci")));
        stores.apply(share("ci"));
        stores.sim.put(share(path));
        stores.refuses = |_| false;
        *stores.view() = EksView::default();
        stores.converge();
        assert_eq!(stores.summary(), ["ci: ci [a,ci]"], "{path}");
    }
}

#[test]
fn an_admin_whose_role_was_made_again_does_not_count() {
    let mut stores = admin_beside_creator("Observe");
    stores.sim.set_roles(&(stores.sim.roles().to_owned() + &role("creator", MASTERS)));
    stores.make_role_again(&arn("creator"));
    stores.delete("kube-system/x");
    assert_eq!(stores.admins(), ["admin", "creator"]);
}

#[test]
fn the_guard_warns_if_an_admins_mapping_goes_and_its_entry_could_not_be_checked() {
    let mut stores = stores("Observe", json!({}));
    stores.iam_fails = true;
    stores.add_foreign(held("creator", "creator", &[MASTERS]));
    stores.sim.set_roles(&role("creator", MASTERS));
    stores.converge();
    assert_warned(&stores.sim.admit(aws_auth("[]")), Code::Unchecked, "role/creator");
}

#[test]
fn no_admin_gets_its_entry_while_anothers_can_be_neither_finished_nor_deleted() {
    let mut stores = stores("Observe", json!({}));
    stores.apply(fragment("kube-system/x", &["a1", "a2", "a3"].map(|name| role(name, MASTERS)).concat()));
    stores.refuses = |call| matches!(call, Call::Associate | Call::Delete);
    stores.set_spec(json!({"accessEntries": "Mirror"}));
    stores.converge();
    assert_eq!(stores.admins(), ["a2", "a3"]);
    assert!(matches!(synced(&stores), Synced::No(_, why) if why.contains("role/a1\" is no admin until")));
}

#[test]
fn denying_the_last_admin_draws_a_warning() {
    let denial = target(json!({"accessEntries": "Only", "policy": {"deniedArns": ["arn:aws:iam::*:role/ad*"]}}));
    assert_warned(&with_admin("Only").sim.admit(denial.clone()), Code::VitalEntry, "the last admin");
    assert!(!codes(&admin_beside_creator("Only").sim.admit(denial).findings, false).contains(&Code::VitalEntry));
}

#[test]
fn the_guard_warns_of_a_copy_that_undoes_a_move() {
    assert_warned(
        &with_app("Only").sim.admit(aws_auth(&role("app", "a"))),
        Code::OwnedContent,
        "depend on aws-auth again",
    );
}
