//! `permissionSet` in a fragment, and `permissionSets` in a team.

use super::*;
use crate::engine::RoleList;

const FIRST: &str = "Payments_0123456789abcdef";
const SECOND: &str = "Payments_fedcba9876543210";

fn sso(role: &str) -> String {
    arn(&format!("AWSReservedSSO_{role}"))
}

pub fn listed(roles: &[&str]) -> RoleList {
    RoleList::new(
        roles.iter().map(|role| arn(&format!("aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_{role}"))),
    )
}

fn by_name(name: &str, set: &str, group: &str) -> Value {
    fragment(name, &format!("- permissionSet: {set}\n  username: a:dev\n  groups: [{group}]\n"))
}

fn by_arn(name: &str, role: &str, group: &str) -> Value {
    fragment(name, &format!("- rolearn: {}\n  username: a:dev\n  groups: [{group}]\n", sso(role)))
}

fn list(sim: &mut Sim, roles: &[&str]) {
    sim.snapshot.permission_sets = listed(roles);
    sim.settle();
}

fn iam_fails_after_a_restart(sim: &mut Sim) {
    sim.snapshot.permission_sets = RoleList::default().failing("no route".into());
    sim.settle();
}

fn mapped() -> Sim {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(NODE));
    list(&mut sim, &[FIRST, "Payments_Admin_0123456789abcdef"]);
    assert_clean(&sim.apply(by_name("a/x", "payments", "a")));
    assert_eq!(sim.roles(), written(FIRST, "a"));
    sim
}

fn written(role: &str, group: &str) -> String {
    format!("{NODE}- rolearn: {}\n  username: a:dev\n  groups:\n  - {group}\n", sso(role))
}

#[test]
fn a_new_suffix_is_followed_in_one_write_and_put_down_to_nobody() {
    let mut sim = mapped();
    sim.snapshot.permission_sets = listed(&[SECOND]);
    let causes: Vec<_> = sim.merge().plan.changes.iter().map(|change| change.cause.name()).collect();
    assert_eq!(causes, ["permissionSet"; 2]);
    sim.settle();
    assert_eq!(sim.roles(), written(SECOND, "a"));
}

#[test]
fn with_no_role_or_several_nothing_is_mapped_and_the_fragment_says_why() {
    for (roles, says) in [(&[][..], "has no role for it"), (&[FIRST, SECOND], "has several roles")] {
        let mut sim = mapped();
        list(&mut sim, roles);
        assert_eq!(sim.roles(), NODE);
        assert_warned(&sim.admit(by_name("a/x", "Payments", "b")), Code::UnknownRole, says);
        iam_fails_after_a_restart(&mut sim);
        assert_eq!(sim.roles(), NODE);
    }
}

#[test]
fn while_iam_fails_the_last_answer_holds_and_edits_and_revocations_go_on() {
    for loses_the_record in [false, true] {
        let mut sim = mapped();
        if loses_the_record {
            sim.lose_records();
        }
        iam_fails_after_a_restart(&mut sim);
        assert_clean(&sim.apply(by_name("a/x", "Payments", "b")));
        assert_eq!(sim.roles(), written(FIRST, "b"));
        sim.remove("ConfigMap", "a/x");
        sim.settle();
        assert_eq!(sim.roles(), NODE);
    }
}

#[test]
fn a_replicas_old_answer_yields_to_the_records() {
    let mut sim = mapped();
    list(&mut sim, &[SECOND]);
    sim.snapshot.permission_sets = listed(&[FIRST]).failing("no route".into());
    sim.settle();
    assert_eq!(sim.roles(), written(SECOND, "a"));
}

#[test]
fn a_slip_in_the_fragment_keeps_the_role_only_while_it_is_named() {
    for (text, stays) in [
        ("- permissionSet: Payments\n  group: [a]\n", true),
        ("- permisionSet: Payments\n", true),
        ("- permissionSet:Payments\n", true),
        ("- {\"permissionSet\": \"Payments\", \"oops\": 1}\n", true),
        ("- oops: [", true),
        ("- permissionSet: Other\n  group: [payments]\n", false),
    ] {
        let mut sim = mapped();
        sim.slip(fragment("a/x", text));
        iam_fails_after_a_restart(&mut sim);
        assert_eq!(sim.roles() == written(FIRST, "a"), stays, "{text}");
    }
}

#[test]
fn it_is_one_principal_with_its_role() {
    let sim = mapped();
    assert_denied(&sim.admit(by_arn("b/x", FIRST, "b")), Code::Conflict, "a/x");
    let twice = format!("- {{permissionSet: Payments, username: a}}\n- {{rolearn: {}, username: b}}", sso(FIRST));
    assert_denied(&sim.admit(fragment("a/x", &twice)), Code::Conflict, "mapped twice");
}

#[test]
fn denied_arns_reach_it() {
    let mut sim = mapped();
    sim.slip(target(json!({"policy": {"deniedArns": [sso(FIRST)]}})));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn a_teams_name_allows_and_reserves_exactly_that_permission_set_however_it_is_spelt() {
    for roles in [None, Some(&[FIRST, "Payments_Admin_0123456789abcdef"])] {
        let team = json!({"name": "pay", "namespaces": ["a"], "permissionSets": ["Payments"]});
        let mut sim =
            Sim::new(json!({"policy": {"allowedArns": [], "allowedAccounts": ["111122223333"], "teams": [team]}}));
        if let Some(roles) = roles {
            list(&mut sim, roles);
        }
        for own in [by_name("a/x", "Payments", "a"), by_arn("a/x", FIRST, "a")] {
            assert!(sim.admit(own).allowed());
        }
        for longer in [by_name("a/x", "Payments_Admin", "a"), by_arn("a/x", "Payments_Admin_0123456789abcdef", "a")] {
            assert_denied(&sim.admit(longer), Code::ArnNotAllowed, "permissionSet: Payments");
        }
        for strangers in [by_name("b/x", "PAYMENTS", "b"), by_arn("b/x", SECOND, "b")] {
            assert_denied(&sim.admit(strangers), Code::TeamName, "\"pay\"");
        }
    }
}

#[test]
fn until_its_role_is_known_it_passes_a_rule_only_if_every_suffix_would() {
    let other_team = |arn: String| json!({"teams": [{"name": "b", "namespaces": ["b"], "arns": [arn]}]});
    for (policy, refusal) in [
        (json!({"allowedArns": [sso("Pay*")]}), None),
        (json!({"allowedArns": [sso(FIRST)]}), Some(Code::ArnNotAllowed)),
        (json!({"deniedArns": [sso(FIRST)]}), Some(Code::DeniedArn)),
        (other_team(sso(FIRST)), Some(Code::TeamName)),
        (other_team(sso("Payments_Admin_*")), None),
    ] {
        let verdict = Sim::new(json!({"policy": policy})).admit(by_name("a/x", "Payments", "a"));
        assert_eq!(codes(&verdict.findings, true), Vec::from_iter(refusal), "{policy}");
    }
}

#[test]
fn a_schema_for_arns_is_no_obstacle_before_the_role_is_known() {
    let schema = r"items: {required: [rolearn], properties: {rolearn: {pattern: '^arn:aws:iam::\d{12}:role/\w+$'}}}";
    let sim = Sim::new(json!({"data": {"mapRoles": {"jsonSchema": schema}}}));
    assert_warned(&sim.admit(by_name("a/x", "Payments", "a")), Code::UnknownRole, "--eks-cluster");
}

#[test]
fn a_name_without_a_role_holds_up_nothing_else_in_its_fragment() {
    let mut sim = mapped();
    sim.apply(fragment("b/x", &format!("- {{permissionSet: Typo, username: b}}\n{}", role("app", "b"))));
    assert_eq!(sim.roles(), written(FIRST, "a") + &role("app", "b"));
}

#[test]
fn slips_in_the_name_say_what_to_write() {
    for (text, code, says) in [
        (format!("permissionSet: AWSReservedSSO_{FIRST}"), Code::InvalidPermissionSet, "write Payments"),
        (format!("permissionSet: Payments, rolearn: {}", arn("x")), Code::InvalidPermissionSet, "keep one"),
        ("permissionSet: 'Pay*'".into(), Code::InvalidPermissionSet, "as Identity Center shows it"),
        ("permissionSets: Payments".into(), Code::UnknownField, "did you mean \"permissionSet\""),
        ("rolearn: 'arn:aws:sso:::permissionSet/ssoins-1/ps-1'".into(), Code::InvalidArn, "write permissionSet: NAME"),
    ] {
        assert_denied(&mapped().admit(fragment("b/x", &format!("- {{{text}}}"))), code, says);
    }
    assert_denied(
        &mapped().admit(aws_auth(&format!("{NODE}- permissionSet: X\n"))),
        Code::UnknownField,
        "only a fragment",
    );
}

#[test]
fn a_pattern_of_the_older_shape_draws_a_warning_that_names_the_field() {
    let policy =
        |team: Value| target(by_namespace(json!({"teams": [with(json!({"name": "a", "namespaces": ["a"]}), team)]})));
    let sim = Sim::empty();
    assert_warned(&sim.admit(policy(json!({"arns": [sso("Payments_*")]}))), Code::OpenPolicy, "permissionSets");
    assert_denied(&sim.admit(policy(json!({"permissionSets": ["Pay*"]}))), Code::InvalidSpec, "exact name");
}

#[test]
fn iam_is_needed_only_while_a_fragment_names_a_permission_set() {
    let mut sim = mapped();
    assert!(sim.merge().permission_sets.are_needed);
    sim.slip(by_arn("a/x", FIRST, "a"));
    assert!(!sim.merge().permission_sets.are_needed);
}
