//! A team with a `maxLifetime`, beside other teams, bindings and modes.

use super::*;
use crate::engine::model::WatchId;

/// One team allows `pay:*` for good, and the other lists `pay:admin`, which is bound to cluster-admin.
fn policy(on_call: Value, more: Value) -> Value {
    let lasting = json!({"name": "pay", "namespaces": ["a"], "groups": ["pay:*"], "usernames": ["pay:*"]});
    let timed = json!({"name": "on-call", "namespaces": ["a"], "groups": ["pay:admin"], "maxLifetime": "100s"});
    by_namespace(with(json!({"bindings": "Deny", "teams": [lasting, with(timed, on_call)]}), more))
}

fn bound(policy: Value) -> Sim {
    let mut sim = Sim::new(policy);
    sim.put(binding("admins", "Group", "pay:admin", "cluster-admin"));
    sim
}

fn granting(role: &str, group: &str) -> Value {
    fragment("a/x", &entry(role, "a:app", group))
}

#[test]
fn another_teams_pattern_does_not_lift_the_limit_on_an_admin_group() {
    for more in [json!({}), json!({"bindings": "Warn"}), json!({"mode": "Audit"})] {
        let sim = bound(policy(json!({}), more));
        assert_denied(&sim.admit(granting("app", "pay:admin")), Code::Lifetime, "the group \"pay:admin\" for");
        assert_clean(&sim.admit(expiring(granting("app", "pay:admin"), 100)));
    }
}

#[test]
fn a_name_that_needs_no_consent_has_no_limit_from_it() {
    assert_clean(&bound(policy(json!({}), json!({}))).admit(granting("app", "pay:dev")));
    assert_clean(&Sim::new(policy(json!({}), json!({}))).admit(granting("app", "pay:admin")));
}

#[test]
fn a_template_that_can_be_the_admins_name_has_the_limit_too() {
    let mut sim = Sim::new(policy(json!({"usernames": ["pay:root"]}), json!({})));
    sim.put(binding("root", "User", "pay:root", "cluster-admin"));
    let templated = fragment("a/x", &entry("app", "pay:{{SessionName}}", "a"));
    assert_denied(&sim.admit(templated), Code::Lifetime, "the username");
}

#[test]
fn revoke_takes_away_an_admin_group_that_was_given_for_good() {
    let mut sim = Sim::new(policy(json!({}), json!({"mode": "Revoke"})));
    sim.apply(granting("app", "pay:admin"));
    sim.slip(binding("admins", "Group", "pay:admin", "cluster-admin"));
    assert_eq!((sim.roles(), sim.rejected()), ("", vec![("a/x".to_owned(), Code::Lifetime)]));
}

#[test]
fn while_bindings_cannot_be_read_no_end_is_dropped_that_they_may_call_for() {
    let mut sim = bound(policy(json!({}), json!({"bindings": "Warn"})));
    sim.apply(expiring(granting("app", "pay:admin"), 60));
    sim.remove("ClusterRoleBinding", "/admins");
    sim.snapshot.failures.extend(WatchId::rbac().map(|id| (id, "timed out".to_owned())));
    sim.slip(granting("app", "pay:admin"));
    assert!(sim.roles().contains("role/app"));
    sim.wait_until(60);
    assert_eq!(sim.roles(), "");
}

#[test]
fn a_timed_team_that_lists_principals_has_its_names_for_those_alone() {
    let sim = bound(policy(json!({"arns": [arn("people")], "groups": ["prod-admin"]}), json!({})));
    assert_clean(&sim.admit(expiring(granting("people", "prod-admin"), 60)));
    let for_ci = sim.admit(expiring(granting("ci", "prod-admin"), 60));
    assert_denied(&for_ci, Code::TeamName, "is only for the principals of the team \"on-call\"");
}

#[test]
fn another_teams_pattern_does_not_give_its_name_to_other_principals() {
    for bindings in ["Deny", "Warn", "Ignore"] {
        let sim = Sim::new(policy(json!({"arns": [arn("people")]}), json!({"bindings": bindings})));
        assert_denied(&sim.admit(granting("ci", "pay:admin")), Code::TeamName, "is only for the principals");
    }
}

#[test]
fn a_name_that_is_also_listed_in_full_elsewhere_is_not_kept_for_its_principals() {
    let sim = bound(policy(json!({"arns": [arn("people")]}), json!({"allowedGroups": ["pay:admin"]})));
    assert_clean(&sim.admit(granting("ci", "pay:admin")));
}

/// The role ci is an admin for a minute, and then the policy takes its consent back.
fn without_consent_now(mode: &str, on_call: Value) -> Sim {
    let mut sim = bound(policy(json!({}), json!({"mode": mode})));
    sim.apply(expiring(granting("ci", "pay:admin"), 60));
    sim.slip(target(policy(on_call, json!({"mode": mode}))));
    sim
}

#[test]
fn an_admin_that_has_lost_its_consent_cannot_put_its_end_off() {
    for mode in ["Enforce", "Audit"] {
        for on_call in [json!({"groups": []}), json!({"arns": [arn("people")]})] {
            let mut sim = without_consent_now(mode, on_call);
            sim.slip(granting("ci", "pay:admin"));
            assert!(sim.roles().contains("role/ci"));
            sim.wait_until(60);
            assert_eq!(sim.roles(), "", "{mode}");
        }
    }
}

#[test]
fn an_admin_that_has_lost_its_consent_gets_no_more_time_under_another_name() {
    let sim = without_consent_now("Enforce", json!({"groups": []}));
    let renamed = fragment("a/y", &entry("ci", "a:app", "pay:admin"));
    assert_denied(&sim.admit(renamed.clone()), Code::AdminName, "keep its present end");
    assert!(sim.admit(expiring(renamed, 60)).allowed());
}

#[test]
fn a_limit_that_ignored_bindings_would_lift_draws_a_warning() {
    let verdict = Sim::empty().admit(target(policy(json!({}), json!({"bindings": "Ignore"}))));
    assert_warned(&verdict, Code::NoEffect, "teams[1].maxLifetime: with bindings: Ignore");
}
