//! Labels, annotations and keys that their writer takes to have an effect, and that have none.

use super::*;

fn app_with(metadata: Value) -> Value {
    with(fragment("a/x", &role("app", "a")), json!({"metadata": metadata}))
}

fn slips_for_the_expiry() -> Vec<Value> {
    let names = [
        "mergegate.io/expire",
        "mergegate.io/expiry",
        "mergegate.io/Expires",
        "mergegate.com/expires",
        "mergate.io/expires",
    ];
    let mut all = Vec::from(names.map(|name| json!({"annotations": {name: after(60).to_string()}})));
    all.push(json!({"labels": {"mergegate.io/expires": "2031-01-08"}}));
    all
}

#[test]
fn a_slip_for_the_expiry_is_denied() {
    for metadata in slips_for_the_expiry() {
        let verdict = Sim::new(json!({})).admit(app_with(metadata));
        assert_denied(&verdict, Code::InvalidExpiry, "mergegate.io/expires");
        assert_eq!(verdict.findings.len(), 1);
    }
}

#[test]
fn past_the_webhook_it_grants_nothing() {
    for metadata in slips_for_the_expiry() {
        let mut sim = Sim::new(json!({}));
        sim.slip(app_with(metadata));
        assert_eq!((sim.roles(), sim.rejected()), ("", vec![("a/x".to_owned(), Code::InvalidExpiry)]));
    }
}

#[test]
fn on_a_live_fragment_it_takes_nothing_away_and_is_reported() {
    let mut sim = with_node_and_app();
    sim.slip(app_with(json!({"annotations": {"mergegate.io/expiry": after(-60).to_string()}})));
    assert!(sim.roles().contains("role/app"));
    assert_eq!(sim.rejected(), [("a/x".to_owned(), Code::InvalidExpiry)]);
}

#[test]
fn other_unknown_names_cannot_hide_it() {
    let mut annotations: Value = (0..20).map(|number| (format!("mergegate.io/a{number}"), "x")).collect();
    annotations["mergegate.io/expiry"] = "soon".into();
    let verdict = Sim::new(json!({})).admit(app_with(json!({"annotations": annotations})));
    assert_denied(&verdict, Code::InvalidExpiry, "mergegate.io/expiry");
}

#[test]
fn any_other_unknown_name_under_our_prefix_draws_a_warning() {
    let sim = Sim::new(json!({}));
    let misspelt = app_with(json!({"annotations": {"mergegate.io/reasons": "x"}}));
    assert_warned(&sim.admit(misspelt), Code::NoEffect, "did you mean mergegate.io/reason?");
    assert_warned(&sim.admit(app_with(json!({"labels": {"mergegate.io/ttl": "8h"}}))), Code::NoEffect, "no label");
    assert_clean(&sim.admit(app_with(json!({"annotations": {"mergegate.io/reason": "x", "janitor/expires": "1d"}}))));
}

#[test]
fn an_expiry_on_a_custom_resource_draws_a_warning() {
    let verdict = Sim::new(json!({})).admit(expiring(source("mapRoles"), 60));
    assert_warned(&verdict, Code::NoEffect, "put it on a fragment");
}

#[test]
fn a_key_of_mappings_that_no_source_reads_draws_a_warning() {
    for key in ["mapUsers", "users.yaml"] {
        let users = json!({"data": {key: "- userarn: arn:aws:iam::111122223333:user/kim"}});
        let verdict = Sim::new(json!({})).admit(with(fragment("a/x", &role("app", "a")), users));
        assert_warned(&verdict, Code::NotMerged, &format!("reads its key {key:?}"));
    }
}
