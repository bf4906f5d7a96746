//! The audit trail, across crashes and days.

use super::*;
use crate::engine::effective::AdminNames;
use crate::engine::record::{Record, StoredTrail};
use crate::engine::trail::{Line, Observation, Trail};

fn mapped() -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(NODE));
    sim.apply(fragment("a/x", &role("app", "a")));
    sim
}

fn take(sim: &Sim, step: impl FnOnce(&Observation<'_>) -> Vec<Line>) -> Vec<String> {
    let admins = AdminNames::of(&sim.snapshot);
    let observation =
        Observation { snapshot: &sim.snapshot, merge: &sim.merge(), admins: Some(&admins), now: sim.snapshot.now };
    let brief = |line: Line| {
        let parts = [line.principal, line.cause, line.fragment].into_iter().flatten();
        let parts: String = parts.map(|part| format!(" {}", part.replace(&arn(""), ""))).collect();
        format!("{} {}{parts}", line.seq, line.action.name())
    };
    step(&observation).into_iter().map(brief).collect()
}

fn begun(sim: &Sim) -> Trail {
    let mut trail = Trail::resume(&sim.merge(), sim.snapshot.now);
    let lines = take(sim, |now| trail.observe(now));
    assert_eq!(lines, ["1 policy", "2 baseline", "3 baseline app a/x", "4 baseline node"]);
    trail
}

/// What a new leader logs first, if `stored` is in the record.
fn after_a_crash(sim: &mut Sim, stored: Option<StoredTrail>) -> Vec<String> {
    let merge = sim.merge();
    let record = sim.snapshot.record(&merge.target).unwrap();
    sim.set_record(&merge, Some(&Record { trail: stored, ..Record::clone(record) }));
    let mut trail = Trail::resume(&sim.merge(), sim.snapshot.now);
    take(sim, |now| trail.observe(now))
}

#[test]
fn a_revocation_whose_leader_died_in_mid_write_is_logged_with_its_cause_by_the_next() {
    let mut sim = mapped();
    let mut trail = begun(&sim);
    sim.remove("ConfigMap", "a/x");
    take(&sim, |now| trail.expect_write(now));
    sim.settle();
    assert_eq!(after_a_crash(&mut sim, trail.stored()), ["5 revoked app removed a/x", "6 baseline", "7 baseline node"]);
}

#[test]
fn what_another_writer_did_while_nobody_led_has_an_unknown_cause() {
    let mut sim = mapped();
    let mut trail = begun(&sim);
    sim.set_roles(&(sim.roles().to_owned() + &role("direct", "d")));
    assert_eq!(after_a_crash(&mut sim, trail.stored())[0], "5 granted direct unknown");
}

#[test]
fn the_same_change_after_our_write_was_refused_is_another_writers() {
    let mut sim = mapped();
    let mut trail = begun(&sim);
    sim.put(fragment("b/x", &role("new", "b")));
    take(&sim, |now| trail.expect_write(now));
    trail.write_did_not_land();
    sim.set_roles(&(sim.roles().to_owned() + &role("new", "b")));
    assert_eq!(take(&sim, |now| trail.observe(now)), ["5 granted new foreign"]);
}

#[test]
fn there_is_a_baseline_once_a_day_and_nothing_in_between() {
    let mut sim = mapped();
    let mut trail = begun(&sim);
    sim.wait_until(86_399);
    assert_eq!(take(&sim, |now| trail.observe(now)), [""; 0]);
    sim.wait_until(86_400);
    assert_eq!(take(&sim, |now| trail.observe(now)), ["5 baseline", "6 baseline app a/x", "7 baseline node"]);
}

#[test]
fn version_1_of_the_stored_position_opens() {
    let mut sim = mapped();
    let gone = json!({"username": "gone", "groups": ["a"], "admin": false, "from": "a/y"});
    let why = json!({"cause": "expired", "fragment": null, "user": null, "reason": null});
    let stored = json!({
        "version": 1, "id": "abc", "seq": 40, "time": 0, "spec": ["uid", 1], "base": "1",
        "mappings": {"aws-auth": {arn("a.gone"): gone}},
        "expected": {arn("a.gone"): [{"names": null, "why": why}]},
    });
    assert_eq!(after_a_crash(&mut sim, StoredTrail::new(&stored))[..2], ["41 policy", "42 revoked a.gone expired"]);
}

#[test]
fn an_admitted_edit_names_what_it_grants_anew_for_the_api_servers_log() {
    let sim = mapped();
    let both = fragment("a/x", &(role("app", "a") + &role("new", "b")));
    assert_eq!(sim.admit(both).grants, [format!("{}: username new; groups b", arn("new"))]);
    let renewed = sim.admit(expiring(fragment("a/x", &role("app", "a")), 60)).grants;
    assert_eq!(renewed, [format!("{}: username app; groups a; until {}", arn("app"), after(60))]);
}

#[test]
fn a_binding_in_a_tenants_namespace_makes_an_admin_only_beside_an_admins_service_account() {
    let mut sim = mapped();
    sim.put(binding("a/devs", "Group", "a", "cluster-admin"));
    let mut trail = begun(&sim);
    let account = json!([{"kind": "ServiceAccount", "namespace": "a", "name": "deployer"}]);
    sim.put(with(binding("deployer", "Group", "", "cluster-admin"), json!({"subjects": account})));
    assert_eq!(take(&sim, |now| trail.observe(now)), ["5 changed app rbac a/x"]);
}
