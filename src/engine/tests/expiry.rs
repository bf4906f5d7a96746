//! Fragments that end, and teams whose entries must.

use super::*;
use crate::engine::Cause;
use crate::engine::merge::Scope;

fn on_call(more: Value) -> Value {
    let teams = json!([
        {"name": "short", "namespaces": ["a"], "groups": ["prod-admin", "prod-view"], "maxLifetime": "100s"},
        {"name": "long", "namespaces": ["a"], "groups": ["prod-view"], "maxLifetime": "1000s"},
    ]);
    by_namespace(with(json!({"teams": teams}), more))
}

fn granting(group: &str) -> Value {
    fragment("a/x", &entry("app", "a:app", group))
}

/// With prod-admin granted for 60 seconds.
fn granted() -> Sim {
    let mut sim = Sim::new(on_call(json!({})));
    assert_clean(&sim.apply(expiring(granting("prod-admin"), 60)));
    sim
}

#[track_caller]
fn assert_ends_at(sim: &mut Sim, seconds: i64) {
    sim.wait_until(seconds - 1);
    assert!(sim.roles().contains("role/app"), "it ended early");
    assert_eq!(sim.merge().next_change(), Some(after(seconds)));
    sim.wait_until(seconds);
    assert!(!sim.roles().contains("role/app"), "it did not end");
}

#[test]
fn a_fragment_gives_nothing_from_its_time_on() {
    let mut sim = granted();
    assert_ends_at(&mut sim, 60);
    assert!(sim.rejected().is_empty() && sim.merge().next_change().is_none());
}

#[test]
fn the_audit_trail_names_the_expiry_and_the_fragment() {
    let mut sim = granted();
    sim.snapshot.now = after(60);
    let change = sim.merge().plan.changes.remove(0);
    assert_eq!((change.cause, change.fragment.unwrap().object.name.to_string()), (Cause::Expired, "a/x".into()));
}

#[test]
fn an_entry_that_needs_a_timed_team_must_end_within_its_lifetime() {
    let sim = Sim::new(on_call(json!({})));
    assert_denied(
        &sim.admit(granting("prod-admin")),
        Code::Lifetime,
        "\"short\", so the fragment must expire within 1m 40s",
    );
    assert_denied(&sim.admit(expiring(granting("prod-admin"), 101)), Code::Lifetime, "mergegate.io/expires");
    assert_clean(&sim.admit(expiring(granting("prod-admin"), 100)));
    assert_clean(&sim.admit(granting("a")));
}

#[test]
fn of_the_teams_that_would_do_the_most_lenient_counts() {
    let sim = Sim::new(on_call(json!({})));
    assert_clean(&sim.admit(expiring(granting("prod-view"), 1000)));
    assert_denied(&sim.admit(expiring(granting("prod-view"), 1001)), Code::Lifetime, "\"long\"");
}

#[test]
fn open_lists_and_templates_give_no_way_round_a_lifetime() {
    let sim = Sim::new(with(on_call(json!({})), json!({"policy": {"allowedGroups": null}})));
    for group in ["prod-admin", "prod-{{SessionName}}"] {
        assert_denied(&sim.admit(granting(group)), Code::Lifetime, "\"short\"");
    }
}

#[test]
fn a_good_fragment_can_be_renewed_without_a_gap() {
    let mut sim = granted();
    sim.wait_until(50);
    let writes = sim.writes;
    assert_clean(&sim.apply(expiring(granting("prod-admin"), 150)));
    assert_eq!(sim.writes, writes);
    assert_ends_at(&mut sim, 150);
}

#[test]
fn nothing_that_gets_past_the_webhook_prolongs_it() {
    let misspelt = json!({"metadata": {"annotations": {"mergegate.io/expires": "never"}}});
    for edit in [
        granting("prod-admin"),
        expiring(granting("prod-admin"), 100_000),
        with(granting("prod-admin"), misspelt),
        fragment("a/x", "- oops: ["),
        expiring(fragment("a/x", "- oops: ["), 90),
        expiring(granting("system:masters"), 90),
    ] {
        let mut sim = granted();
        sim.slip(edit);
        assert_ends_at(&mut sim, 60);
    }
}

#[test]
fn a_broken_fragment_can_still_be_ended_sooner() {
    let mut sim = granted();
    sim.slip(expiring(fragment("a/x", "- oops: ["), 30));
    assert_ends_at(&mut sim, 30);
}

#[test]
fn an_orphan_keeps_its_end() {
    let mut sim = granted();
    sim.prune("MergeSource", "default/maproles");
    sim.remove("ConfigMap", "a/x");
    assert_ends_at(&mut sim, 60);
}

#[test]
fn an_edit_that_cannot_prolong_it_says_so() {
    let mut sim = granted();
    sim.slip(expiring(fragment("a/x", "- oops: ["), 60));
    assert_warned(
        &sim.admit(expiring(fragment("a/x", "- oops: ["), 90)),
        Code::NotMerged,
        "it still ends at 2030-01-01T00:01:00Z",
    );
}

#[test]
fn it_ends_even_while_only_revocations_are_written() {
    let mut sim = granted();
    sim.snapshot.now = after(60);
    sim.carry_out(&sim.merge_within(Scope::Revocations));
    assert!(!sim.roles().contains("role/app"));
}

#[test]
fn revoke_takes_away_a_live_entry_that_has_no_end_and_needs_one() {
    let mut sim = Sim::new(on_call(json!({"mode": "Audit"})));
    assert_warned(&sim.apply(granting("prod-admin")), Code::Lifetime, "Audit");
    sim.slip(target(on_call(json!({}))));
    assert!(sim.roles().contains("role/app"));
    sim.slip(target(on_call(json!({"mode": "Revoke"}))));
    assert!(!sim.roles().contains("role/app"));
}

#[test]
fn an_expired_fragment_is_admitted_again_and_clashes_with_nothing() {
    let mut sim = granted();
    sim.wait_until(60);
    sim.apply(fragment("b/x", &entry("app", "b:app", "b")));
    assert_warned(&sim.admit(expiring(granting("prod-admin"), 60)), Code::Expired, "gives nothing");
}

#[test]
fn a_date_without_a_time_or_a_zone_is_shown_in_the_right_form() {
    for text in ["2031-05-06", "2031-05-06T09:00:00", "2031-05-06 noon"] {
        let annotated = with(granting("a"), json!({"metadata": {"annotations": {"mergegate.io/expires": text}}}));
        assert_denied(&granted().admit(annotated), Code::InvalidExpiry, "as in \"2031-05-06T17:00:00Z\"");
    }
}

#[test]
fn text_without_entries_expires_too() {
    let mut sim = Sim::empty();
    sim.apply(custom("MergeTarget", "default/main", json!({"target": "t", "data": {"k": {"init": "first "}}})));
    sim.apply(source("k"));
    sim.apply(expiring(fragment_of("a/x", "k", "for now"), 60));
    assert_eq!(sim.text("default/t", "k"), Some("first for now"));
    sim.wait_until(60);
    assert_eq!(sim.text("default/t", "k"), Some("first "));
}
