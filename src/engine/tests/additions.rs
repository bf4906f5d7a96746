//! Timed additions: an expiring fragment adds groups to a mapping, and only they go at its end.

use super::eks_sim::{Stores, held};
use super::*;
use crate::api::EXPIRES;

const HOUR: i64 = 3600;

/// The team a has its role `a.dev`, and may be on call. The namespace `leads` may put that role on call too.
fn policy(more: Value) -> Value {
    let dev = [arn("a.dev")];
    let teams = json!([
        {"name": "a", "namespaces": ["a"], "arns": dev},
        {"name": "on-call", "namespaces": ["a"], "groups": ["on-call"], "maxLifetime": "8h"},
        {"name": "leads", "namespaces": ["leads"], "arns": dev, "groups": ["admin"], "maxLifetime": "2h"},
    ]);
    by_namespace(with(json!({"teams": teams}), more))
}

fn mapping() -> Value {
    fragment("a/x", &entry("a.dev", "a:dev", "a"))
}

fn addition(name: &str, group: &str, end: i64) -> Value {
    expiring(fragment(name, &json!([{"rolearn": arn("a.dev"), "groups": [group]}]).to_string()), end)
}

fn mapped(more: Value) -> Sim {
    let mut sim = Sim::new(policy(more));
    sim.slip(aws_auth(NODE));
    sim.apply(mapping());
    sim
}

fn on_call(more: Value) -> Sim {
    let mut sim = mapped(more);
    assert_clean(&sim.apply(addition("a/grant", "on-call", HOUR)));
    assert_eq!(access(&sim), "username a:dev; groups a, on-call");
    sim
}

/// What aws-auth gives the role.
fn access(sim: &Sim) -> String {
    sim.merge().before.grant(&arn("a.dev")).map(ToString::to_string).unwrap_or_default()
}

fn delete(sim: &mut Sim, name: &str) {
    sim.remove("ConfigMap", name);
    sim.settle();
}

const USUAL: &str = "username a:dev; groups a";

#[test]
fn only_the_added_groups_go_at_the_end() {
    let mut sim = on_call(json!({}));
    sim.wait_until(HOUR);
    assert_eq!((access(&sim), sim.rejected()), (USUAL.into(), vec![]));
}

#[test]
fn two_additions_overlap_and_each_ends_by_itself() {
    let mut sim = on_call(json!({}));
    sim.apply(addition("a/longer", "on-call", 2 * HOUR));
    sim.apply(addition("a/other", "a:debug", HOUR));
    sim.wait_until(HOUR);
    assert_eq!(access(&sim), "username a:dev; groups a, on-call");
    sim.wait_until(2 * HOUR);
    assert_eq!(access(&sim), USUAL);
}

#[test]
fn an_addition_may_repeat_the_username_and_is_denied_another() {
    let mut sim = mapped(json!({}));
    let named = |username| expiring(fragment("a/grant", &entry("a.dev", username, "on-call")), HOUR);
    assert_denied(&sim.admit(named("a:other")), Code::Conflict, "leave the username out");
    assert_clean(&sim.apply(named("a:dev")));
    assert_eq!(access(&sim), "username a:dev; groups a, on-call");
    delete(&mut sim, "a/x");
    assert_eq!(access(&sim), "username a:dev; groups on-call");
}

#[test]
fn an_addition_without_a_username_goes_with_the_mapping() {
    let ends: [fn(&mut Sim); 4] = [
        |sim| delete(sim, "a/x"),
        |sim| sim.slip(expiring(mapping(), -1)),
        |sim| sim.slip(target(policy(json!({"deniedArns": [arn("a.dev")]})))),
        |sim| sim.slip(target(policy(json!({"mode": "Revoke", "allowedGroups": []})))),
    ];
    for end in ends {
        let mut sim = on_call(json!({}));
        end(&mut sim);
        assert_eq!(sim.roles(), NODE);
    }
}

#[test]
fn an_addition_that_comes_first_gives_nothing_until_the_mapping_does() {
    let mut sim = Sim::new(policy(json!({})));
    assert_warned(&sim.apply(addition("a/grant", "on-call", HOUR)), Code::Waiting, "until another fragment maps it");
    assert_eq!(access(&sim), "");
    assert_clean(&sim.apply(mapping()));
    assert_eq!(access(&sim), "username a:dev; groups a, on-call");
}

#[test]
fn the_mapping_can_be_edited_and_renamed_beside_an_addition() {
    let mut sim = on_call(json!({}));
    assert_clean(&sim.apply(fragment("a/x", &entry("a.dev", "a:new", "a:edit"))));
    assert_eq!(access(&sim), "username a:new; groups a:edit, on-call");
    sim.apply(fragment("a/renamed", &entry("a.dev", "a:dev", "a")));
    delete(&mut sim, "a/x");
    assert_eq!(access(&sim), "username a:dev; groups a, on-call");
}

#[test]
fn a_live_addition_does_not_keep_the_mapping_from_changing_its_username() {
    let mut sim = mapped(json!({}));
    sim.apply(expiring(fragment("a/grant", &entry("a.dev", "a:dev", "on-call")), HOUR));
    sim.apply(fragment("a/x", &entry("a.dev", "a:new", "a")));
    assert_eq!(
        (access(&sim), sim.rejected()),
        ("username a:new; groups a".into(), vec![("a/grant".into(), Code::Conflict)])
    );
}

#[test]
fn another_namespace_adds_only_through_a_timed_team_that_lists_the_principal() {
    let mut sim = mapped(json!({}));
    assert_denied(&sim.admit(addition("a/grant", "admin", HOUR)), Code::TeamName, "reserved for the team \"leads\"");
    assert_clean(&sim.apply(addition("leads/grant", "admin", HOUR)));
    assert_eq!(access(&sim), "username a:dev; groups a, admin");

    let mut open = Sim::new(json!({}));
    open.apply(mapping());
    assert_denied(&open.admit(addition("b/grant", "b", HOUR)), Code::Conflict, "put this fragment in that namespace");
}

#[test]
fn a_trusted_addition_reaches_any_mapping() {
    let mut sim = mapped(json!({}));
    sim.slip(aws_auth(&(sim.roles().to_owned() + &role("founder", "system:monitoring"))));
    sim.apply(addition("kube-system/grant", "system:monitoring", HOUR));
    assert_eq!(access(&sim), "username a:dev; groups a, system:monitoring");
    sim.wait_until(HOUR);
    assert_eq!(access(&sim), USUAL);
}

#[test]
fn an_addition_does_not_follow_the_principal_to_a_stranger() {
    let mut sim = Sim::new(json!({}));
    sim.apply(mapping());
    sim.apply(addition("a/grant", "on-call", HOUR));
    sim.slip(fragment("b/x", &entry("a.dev", "b:dev", "b")));
    delete(&mut sim, "a/x");
    assert_eq!(access(&sim), "username b:dev; groups b");
}

#[test]
fn a_team_that_loses_its_right_keeps_a_live_addition_only_under_enforce() {
    for (mode, left) in [("Enforce", "username a:dev; groups a, leads"), ("Revoke", USUAL)] {
        let mut sim = mapped(json!({}));
        sim.apply(addition("leads/grant", "leads", HOUR));
        sim.slip(target(policy(json!({"mode": mode, "teams": []}))));
        assert_eq!(access(&sim), left);
    }
}

#[test]
fn nothing_is_added_to_a_foreign_entry() {
    let mut sim = Sim::new(policy(json!({})));
    sim.slip(aws_auth(&entry("a.dev", "a:dev", "a")));
    sim.apply(mapping());
    assert_denied(&sim.admit(addition("a/grant", "on-call", HOUR)), Code::Conflict, "never added to one");
    sim.slip(addition("a/grant", "on-call", HOUR));
    assert_eq!(access(&sim), USUAL);
}

#[test]
fn a_refusal_for_too_long_a_time_gives_one_that_passes() {
    let sim = mapped(json!({}));
    let verdict = sim.admit(addition("a/grant", "on-call", 9 * HOUR));
    assert_denied(&verdict, Code::Lifetime, &format!("\"{}\" would pass", after(8 * HOUR)));
    assert_clean(&sim.admit(addition("a/grant", "on-call", 8 * HOUR)));
}

#[test]
fn removing_the_expiry_neither_prolongs_an_addition_nor_makes_it_the_mapping() {
    let lasting = with(addition("a/grant", "on-call", 0), json!({"metadata": {"annotations": {EXPIRES: null}}}));
    let mut sim = on_call(json!({}));
    assert!(!sim.admit(lasting.clone()).allowed());
    sim.slip(lasting);
    sim.wait_until(HOUR);
    assert_eq!(access(&sim), USUAL);
}

#[test]
fn a_live_mapping_without_a_username_stays_one_when_it_gets_an_end() {
    let mut sim = Sim::new(json!({}));
    let nameless = fragment("a/x", &json!([{"rolearn": arn("a.dev"), "groups": ["a"]}]).to_string());
    sim.apply(nameless.clone());
    assert_clean(&sim.apply(expiring(nameless, HOUR)));
    assert_eq!(access(&sim), "username (none); groups a");
}

#[test]
fn an_addition_ends_although_the_record_was_lost_and_the_mapping_is_broken_or_away() {
    let troubles: [fn(&mut Sim); 3] =
        [|_| {}, |sim| sim.put(fragment("a/x", "- oops: [")), |sim| sim.remove("ConfigMap", "a/x")];
    for (trouble, is_seen_in_time) in troubles.into_iter().flat_map(|trouble| [(trouble, true), (trouble, false)]) {
        let mut sim = on_call(json!({}));
        trouble(&mut sim);
        sim.lose_records();
        if is_seen_in_time {
            sim.settle();
            assert_eq!(access(&sim), "username a:dev; groups a, on-call");
        }
        sim.wait_until(HOUR);
        assert_eq!(access(&sim), USUAL);
    }
}

#[test]
fn an_addition_does_not_take_an_orphans_place() {
    let mut sim = mapped(json!({}));
    sim.prune("MergeSource", "default/maproles");
    sim.remove("ConfigMap", "a/x");
    sim.put(addition("a/grant", "on-call", HOUR));
    sim.slip(source("mapRoles"));
    sim.wait_until(HOUR);
    assert_eq!((access(&sim), sim.orphans().len()), (USUAL.into(), 1));
}

#[test]
fn a_protected_mapping_stays_without_what_was_added_to_it() {
    for mode in ["Observe", "Mirror", "Only"] {
        let spec = with(policy(json!({"protectedArns": [arn("a.dev")]})), json!({"accessEntries": mode}));
        let mut stores = Stores::new(spec);
        stores.apply(mapping());
        stores.apply(expiring(fragment("a/grant", &entry("a.dev", "a:dev", "on-call")), HOUR));
        stores.delete("a/x");
        assert_eq!(Vec::from_iter(&stores.logins()[&arn("a.dev")]), ["a"], "{mode}");
        assert!(!stores.sim.roles().contains("on-call"));
    }
}

#[test]
fn an_addition_that_no_access_entry_can_express_is_denied() {
    let mut stores = Stores::new(with(policy(json!({})), json!({"accessEntries": "Mirror"})));
    stores.apply(mapping());
    let verdict = stores.sim.admit(addition("a/grant", "a:{{SessionName}}", HOUR));
    assert_denied(&verdict, Code::Inexpressible, "gets no access entry");
}

#[test]
fn nothing_is_added_to_a_foreign_access_entry() {
    let mut stores = Stores::new(with(policy(json!({})), json!({"accessEntries": "Mirror"})));
    stores.add_foreign(held("a.dev", "a:dev", &["a"]));
    stores.apply(mapping());
    assert_denied(&stores.sim.admit(addition("a/grant", "on-call", HOUR)), Code::Conflict, "foreign access entry");
}

#[test]
fn the_audit_trail_names_the_addition_and_its_reason() {
    let mut sim = mapped(json!({}));
    sim.put(with(
        addition("a/grant", "on-call", HOUR),
        json!({"metadata": {"annotations": {"mergegate.io/reason": "INC-7"}}}),
    ));
    let told = |sim: &Sim| {
        let change = sim.merge().plan.changes.remove(0);
        (change.cause.name(), change.fragment.unwrap().object.name.to_string(), change.reason)
    };
    assert_eq!(told(&sim), ("fragment", "a/grant".into(), Some("INC-7".into())));
    sim.settle();
    sim.snapshot.now = after(HOUR);
    assert_eq!(told(&sim), ("expired", "a/grant".into(), Some("INC-7".into())));
}

#[test]
fn a_group_whose_last_mapping_is_never_revoked_cannot_be_added() {
    let sim = mapped(json!({}));
    for group in ["system:masters", "system:nodes"] {
        assert_denied(&sim.admit(addition("kube-system/grant", group, HOUR)), Code::Conflict, "never revoked");
    }
}

#[test]
fn an_end_does_not_let_a_mapping_drop_a_username_that_the_policy_requires() {
    let mut sim = mapped(json!({}));
    sim.slip(addition("a/x", "a", HOUR));
    assert_eq!(access(&sim), "");
}

#[test]
fn an_added_group_that_an_edit_by_hand_has_kept_is_access_that_remains() {
    let mut sim = on_call(json!({}));
    let edited = json!([{"rolearn": arn("a.dev"), "username": "a:dev", "groups": ["a", "on-call", "viewers"]}]);
    sim.slip(aws_auth(&edited.to_string()));
    sim.wait_until(HOUR);
    let remaining: Vec<_> = sim.merge().remaining.iter().map(|remaining| remaining.principal.clone()).collect();
    assert_eq!(remaining, [arn("a.dev")]);
}

#[test]
fn an_addition_that_has_gone_is_not_blamed_for_a_mapping_that_remains() {
    let mut sim = on_call(json!({"protectedArns": [arn("a.dev")]}));
    sim.wait_until(HOUR);
    delete(&mut sim, "a/x");
    let merge = sim.merge();
    let findings = merge.fragments.iter().flat_map(|fragment| fragment.decision.findings());
    assert_eq!(findings.filter(|finding| finding.code == Code::LeftForeign).count(), 0);
}
