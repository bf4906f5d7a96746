//! Taking over from cmmc.

use super::*;

fn left_by_cmmc(init: &str, joined: &str, annotated: bool) -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.patch(
        "MergeTarget",
        "default/main",
        json!({"status": {"newlyCreated": "NO", "data": {"mapRoles": {"init": init}}}}),
    );
    sim.patch("MergeSource", "default/maproles", json!({"status": {"output": joined}}));
    let annotations = if annotated { json!({crate::api::MANAGED_BY: "default/main"}) } else { json!({}) };
    sim.put(with(aws_auth(&format!("{init}{joined}")), json!({"metadata": {"annotations": annotations}})));
    sim
}

#[test]
fn nothing_is_lost_and_later_revocations_work() {
    let texts = [
        role("plain", "a"),
        role("plain", "a"),
        role("admin", "system:masters"),
        role("typo", "c").replace("groups", "group"),
        role("broken", "d"),
    ];
    let init = NODE.to_owned() + &role("root", "system:masters");
    let mut sim = left_by_cmmc(&init, &(texts.concat() + &role("deleted-meanwhile", "x")), true);
    texts.iter().enumerate().for_each(|(team, text)| sim.put(fragment(&format!("t{team}/x"), text)));
    sim.put(fragment("t4/x", &(role("broken", "d") + "oops")));
    sim.set_roles(&(sim.roles().to_owned() + &role("added-by-eks", "system:nodes")));
    sim.settle();
    let foreign = init + &role("added-by-eks", "system:nodes");
    assert_eq!(sim.roles(), foreign.clone() + &texts[1..].concat());
    assert_eq!(
        sim.rejected(),
        [("t2/x".into(), Code::ReservedName), ("t3/x".into(), Code::UnknownField), ("t4/x".into(), Code::Syntax)]
    );
    (0..5).for_each(|team| sim.remove("ConfigMap", &format!("t{team}/x")));
    sim.settle();
    assert_eq!(sim.roles(), foreign);
}

#[test]
fn the_mapping_that_counted_under_cmmc_still_counts() {
    let mut sim = left_by_cmmc(
        &role("over", "init"),
        &[role("app", "older"), role("app", "last"), role("over", "fragment")].concat(),
        true,
    );
    sim.put(fragment("a/x", &role("app", "older")));
    sim.put(fragment("b/x", &(role("app", "last") + &role("over", "fragment"))));
    sim.settle();
    assert_eq!(sim.roles(), [role("over", "init"), role("over", "fragment"), role("app", "last")].concat());
}

#[test]
fn a_forged_status_takes_nothing() {
    let mut unannotated = left_by_cmmc("", &role("victim", "v"), false);
    let mut ours = left_by_cmmc("", &role("victim", "v"), true);
    ours.patch("MergeTarget", "default/main", json!({"status": {"record": "lost"}}));
    for sim in [&mut unannotated, &mut ours] {
        sim.settle();
        sim.patch("MergeTarget", "default/main", json!({"status": {"record": null, "newlyCreated": "YES"}}));
        sim.begin_deleting("MergeTarget", "default/main");
        sim.settle();
        assert_eq!(sim.roles(), role("victim", "v"));
    }
}

#[test]
fn a_source_that_cmmc_never_merged_draws_a_warning() {
    let sim = left_by_cmmc(NODE, "", true);
    assert_warned(&sim.admit(source("mapUsers")), Code::DormantSource, "without target.data");
    assert_clean(&sim.admit(with(source("mapUsers"), json!({"spec": {"target": {"data": "mapUsers"}}}))));
}
