//! Teams: lists that add for their namespaces, and reserve against all others.

use super::*;

fn payments() -> Value {
    json!({
        "name": "payments",
        "namespaces": ["pay", "pay-*"],
        "accounts": ["444455556666"],
        "arns": ["arn:aws:iam::*:role/AWSReservedSSO_Payments_*"],
        "groups": ["payments-*"],
        "usernames": ["payments:*"],
    })
}

fn strict() -> Sim {
    let more = json!({"allowedAccounts": ["111122223333"], "allowedArns": ["arn:aws:iam::*:role/{namespace}.*"], "teams": [payments()]});
    Sim::new(by_namespace(more))
}

fn open(teams: Value) -> Sim {
    Sim::new(json!({"policy": {"teams": teams}}))
}

#[test]
fn a_teams_lists_add_to_the_allowed_ones_in_each_of_its_namespaces() {
    let text = entry("AWSReservedSSO_Payments_0a1b", "payments:{{SessionName}}", "payments-dev")
        .replace("111122223333", "444455556666");
    for name in ["pay/x", "pay-staging/x"] {
        assert_clean(&strict().admit(fragment(name, &text)));
    }
    assert_clean(&strict().admit(fragment("pay/x", &entry("pay.app", "pay:app", "pay"))));
}

#[test]
fn a_teams_lists_open_nothing_to_other_tenants() {
    let text = entry("b.app", "b:app", "b").replace("111122223333", "444455556666");
    assert_denied(&strict().admit(fragment("b/x", &text)), Code::AccountNotAllowed, "may use 111122223333");
}

#[test]
fn what_a_team_lists_is_reserved_even_where_the_lists_are_open() {
    let sim = open(json!([payments()]));
    for text in [
        entry("awsreservedsso_payments_ffff", "u", "g"),
        entry("aws-reserved/sso.amazonaws.com/AWSReservedSSO_Payments_ffff", "u", "g"),
        entry("app", "payments:u", "g"),
        entry("app", "u", "payments-dev"),
    ] {
        assert_denied(&sim.admit(fragment("b/x", &text)), Code::TeamName, "reserved for the team \"payments\"");
    }
}

#[test]
fn a_template_that_could_expand_to_a_reserved_name_is_refused() {
    let sim = open(json!([payments()]));
    for group in ["{{SessionName}}", "pay{{SessionName}}", "{{SessionName}}-dev", "p{{AccessKeyID}}s-{{AccountID}}"] {
        assert_denied(&sim.admit(fragment("b/x", &entry("app", "u", group))), Code::TeamName, "can expand");
    }
    assert_clean(&sim.admit(fragment("b/x", &entry("app", "u{{SessionName}}", "b-{{SessionName}}"))));
}

#[test]
fn a_reservation_beats_the_namespaces_own_pattern() {
    assert_denied(
        &strict().admit(fragment("payments-dev/x", &entry("payments-dev.a", "payments-dev:a", "payments-dev"))),
        Code::TeamName,
        "line 1",
    );
}

#[test]
fn two_teams_may_list_one_name() {
    let sim = open(json!([payments(), {"name": "b", "namespaces": ["b"], "groups": ["payments-viewers"]}]));
    assert_clean(&sim.admit(fragment("b/x", &entry("app", "u", "payments-viewers"))));
    assert_clean(&sim.admit(fragment("pay/x", &entry("app", "u", "payments-viewers"))));
}

#[test]
fn namespace_in_a_teams_pattern_reserves_it_for_each_of_the_teams_namespaces() {
    let sim = open(json!([{"name": "t", "namespaces": ["one", "two-*"], "groups": ["{namespace}:*"]}]));
    for group in ["one:x", "two-b:x"] {
        assert_denied(&sim.admit(fragment("b/x", &entry("app", "u", group))), Code::TeamName, group);
    }
    assert_clean(&sim.admit(fragment("b/x", &entry("app", "u", "b:x"))));
}

#[test]
fn no_team_lifts_the_rules_for_all_tenants() {
    let sim = open(json!([{"name": "t", "namespaces": ["a"], "groups": ["system:masters", "*"]}]));
    assert_denied(&sim.admit(fragment("a/x", &role("app", "system:masters"))), Code::ReservedName, "system:");
}

#[test]
fn a_role_moves_between_teams_with_no_gap() {
    let owned_by = |namespace: &str| {
        by_namespace(json!({"teams": [{"name": namespace, "namespaces": [namespace], "arns": [arn("app")]}]}))
    };
    let mut sim = Sim::new(owned_by("a"));
    sim.apply(fragment("a/x", &entry("app", "a:app", "a")));
    sim.apply(target(owned_by("b")));
    assert!(sim.roles().contains("a:app"));
    let writes = sim.writes;
    assert_warned(&sim.apply(fragment("b/x", &entry("app", "b:app", "b"))), Code::Outranks, "a/x");
    assert!(sim.roles().contains("b:app") && sim.writes == writes + 1);
    sim.apply(fragment("a/x", "[]"));
    assert!(sim.roles().contains("b:app") && sim.rejected().is_empty());
}

#[test]
fn a_faulty_team_is_refused_with_its_field() {
    for (fault, says) in [
        (json!({"name": null}), "teams[0].name"),
        (json!({"namespaces": ["Not/One"]}), "teams[0].namespaces"),
        (json!({"accounts": ["12"]}), "12 digits"),
        (json!({"groups": ["{{SessionName}}"]}), "write * where a template stands"),
        (json!({"maxLifetime": "8"}), "write 90m, 8h or 30d"),
        (json!({"namespaces": vec!["a-long-name"; 1000], "groups": vec!["{namespace}:*"; 100]}), "over 1 MiB"),
    ] {
        let spec = json!({"policy": {"teams": [with(payments(), fault)]}});
        assert_denied(&Sim::empty().admit(target(spec)), Code::InvalidSpec, says);
    }
}

#[test]
fn a_bare_template_is_told_what_to_write_and_not_of_another_team() {
    let teams = json!([{"name": "builds", "namespaces": ["ci"], "usernames": ["jenkins"]}]);
    let sim = Sim::new(by_namespace(json!({"teams": teams})));
    let findings = sim.admit(fragment("b/x", &entry("app", "{{SessionName}}", "b"))).findings;
    assert_eq!(codes(&findings, true), [Code::UsernameNotAllowed]);
    assert!(
        findings[0].message.starts_with("put a prefix of your own") && findings[0].message.ends_with("may use b:*")
    );
}

#[test]
fn a_namespace_in_no_team_is_told_to_ask_for_one_where_only_teams_are_allowed_anything() {
    let sim = Sim::new(json!({"policy": {"allowedGroups": [], "teams": [payments()]}}));
    assert_denied(&sim.admit(fragment("b/x", &role("app", "b"))), Code::GroupNotAllowed, "for its team");
}
