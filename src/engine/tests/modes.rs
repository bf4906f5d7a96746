//! Rolling a policy out with `Audit`, `Enforce` and `Revoke`.

use super::*;
use crate::engine::Cause;

fn policy(mode: &str) -> Value {
    target(by_namespace(json!({"mode": mode})))
}

fn both() -> String {
    json!([
        {"rolearn": arn("good"), "username": "a:good", "groups": ["a"]},
        {"rolearn": arn("legacy"), "username": "a:legacy", "groups": ["ops"]},
    ])
    .to_string()
}

/// One entry that the policy allows and one that it does not, both live.
fn in_mode(mode: &str) -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment("a/x", &both()));
    sim.slip(policy(mode));
    sim
}

fn mapped(sim: &Sim) -> [bool; 2] {
    ["role/good", "role/legacy"].map(|role| sim.roles().contains(role))
}

#[test]
fn audit_merges_what_the_lists_refuse_and_says_so() {
    let mut sim = in_mode("Audit");
    assert_warned(&sim.apply(fragment("b/x", &role("new", "ops"))), Code::GroupNotAllowed, "only while mode is Audit");
    assert!(sim.roles().contains("role/new") && sim.rejected().is_empty());
    assert_eq!(sim.merge().fragments.iter().filter(|fragment| fragment.has_objections()).count(), 2);
}

#[test]
fn audit_keeps_the_rules_for_all_tenants() {
    assert_denied(
        &in_mode("Audit").admit(fragment("b/x", &role("new", "system:masters"))),
        Code::ReservedName,
        "system:",
    );
}

#[test]
fn enforce_keeps_what_is_live_and_refuses_what_is_new() {
    let sim = in_mode("Enforce");
    assert_eq!(mapped(&sim), [true, true]);
    assert_denied(&sim.admit(fragment("b/x", &role("new", "ops"))), Code::GroupNotAllowed, "ops");
}

#[test]
fn revoke_takes_away_only_the_forbidden_entry() {
    let mut sim = in_mode("Enforce");
    sim.put(policy("Revoke"));
    assert_eq!(sim.merge().plan.changes.iter().map(|change| change.cause).collect::<Vec<_>>(), [Cause::Policy]);
    sim.settle();
    assert_eq!(mapped(&sim), [true, false]);
}

#[test]
fn breaking_a_fragment_does_not_save_its_entry_from_revoke() {
    let mut sim = in_mode("Enforce");
    sim.slip(fragment("a/x", "- oops: ["));
    sim.put(policy("Revoke"));
    assert!(
        sim.rejected().len() == 1
            && sim.merge().fragments[0].decision.findings().any(|finding| finding.code == Code::Revoked)
    );
    sim.settle();
    assert_eq!(mapped(&sim), [true, false]);
}

#[test]
fn revoke_reaches_orphans() {
    let mut sim = in_mode("Enforce");
    sim.prune("MergeSource", "default/maproles");
    sim.slip(policy("Revoke"));
    assert_eq!(mapped(&sim), [true, false]);
}

#[test]
fn each_step_says_beforehand_what_it_will_do() {
    let mut open = in_mode("Audit");
    open.slip(target(json!({})));
    assert_warned(&open.admit(policy("Audit")), Code::NoLongerPasses, "is merged, but the policy objects");
    assert_warned(&in_mode("Audit").admit(policy("Enforce")), Code::NoLongerPasses, "its live entries stay");
    let loses = format!("loses an entry: \"{}\" is revoked", arn("legacy"));
    assert_warned(&in_mode("Enforce").admit(policy("Revoke")), Code::NoLongerPasses, &loses);
}

#[test]
fn a_vital_entry_is_not_called_revoked() {
    let protecting = target(by_namespace(json!({"mode": "Revoke", "protectedArns": [arn("legacy")]})));
    let verdict = in_mode("Enforce").admit(protecting);
    assert_warned(&verdict, Code::NoLongerPasses, "keeps an entry");
    assert!(!format!("{:?}", verdict.findings).contains("is revoked"));
}

#[test]
fn nothing_is_called_revoked_while_the_merge_target_is_suspended() {
    let suspended = with(policy("Revoke"), json!({"spec": {"suspend": true, "enforcement": "Warn"}}));
    let mut sim = in_mode("Enforce");
    let to_the_admin = sim.admit(suspended.clone());
    assert_warned(&to_the_admin, Code::NoLongerPasses, "is live until the MergeTarget is resumed");
    sim.slip(suspended);
    let to_the_team = sim.admit(fragment("a/x", &role("other", "ops")));
    assert_warned(&to_the_team, Code::NotMerged, "is suspended, nor after that until its faults are mended");
    assert!(!format!("{:?}", [to_the_admin.findings, to_the_team.findings]).contains("is revoked"));
}

#[test]
fn an_edit_that_is_too_large_does_not_save_an_entry_from_revoke() {
    let mut sim = in_mode("Enforce");
    sim.put(fragment("a/x", &both().replace("a:good", &format!("a:{}", "x".repeat(70_000)))));
    sim.slip(policy("Revoke"));
    assert_eq!(mapped(&sim), [true, false]);
}

#[test]
fn an_edit_that_the_bindings_refuse_does_not_save_an_entry_from_revoke() {
    let mut sim = in_mode("Enforce");
    sim.put(binding("all", "Group", "a:admin", "cluster-admin"));
    sim.put(fragment("a/x", &both().replace("ops", "a:admin")));
    sim.slip(target(by_namespace(json!({"mode": "Revoke", "bindings": "Deny"}))));
    assert_eq!(mapped(&sim), [true, false]);
}

#[test]
fn setting_audit_draws_a_warning() {
    assert_warned(&in_mode("Enforce").admit(policy("Audit")), Code::OpenPolicy, "spec.policy.mode: under Audit");
}
