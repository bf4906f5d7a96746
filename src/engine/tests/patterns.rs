//! Patterns in a policy that match nobody, or more than was meant.

use super::*;

const SESSIONS: &str = "arn:aws:sts::111122223333:assumed-role/*/kim@example.com";

fn listing(field: &str, pattern: &str) -> Value {
    target(by_namespace(json!({field: [pattern]})))
}

#[test]
fn a_new_pattern_that_misleads_is_denied_in_every_list_of_principals() {
    for (pattern, says) in [
        (SESSIONS, "stands for arn:aws:iam::111122223333:role/*"),
        ("arn:aws:sts::*:assumed-role/dev*", "a session is known only by its role"),
        ("role/dev*", "can match no principal"),
        ("arn:aws:iam:111122223333:role/dev*", "can match no principal"),
        ("arn:aws:iam::*:roles/dev", "can match no role"),
        ("arn:aws:iam::*:role/dev?", "can match no role"),
        ("*assumed-role/dev/*", "can match no role"),
        ("*/team/dev", "can match no role"),
        ("arn:aws:sts::111122223333:*", "can match no role"),
        ("arn:aws:iam::111122223333:role/ci/*", "matches nothing"),
        ("arn:aws:iam::111122223333:role/AWSReservedSSO_Admins", "suffix"),
        ("arn:aws:iam::*:role/AWSReservedSSO_Payments_Admin", "or end it in _*"),
    ] {
        for field in ["allowedArns", "sharedArns", "protectedArns", "deniedArns", "adoptArns"] {
            assert_denied(&Sim::empty().admit(listing(field, pattern)), Code::InvalidSpec, says);
        }
        let teams = json!({"teams": [{"name": "t", "namespaces": ["a"], "arns": [pattern]}]});
        assert_denied(&Sim::empty().admit(target(by_namespace(teams))), Code::InvalidSpec, says);
    }
}

#[test]
fn the_patterns_that_people_mean_pass() {
    for pattern in [
        "*",
        "*:role/dev*",
        "arn:aws:iam::111122223333:*",
        "arn:*:iam::*:role/{namespace}.*",
        "arn:aws:iam::*:user/staff/*",
        "arn:aws:sts::*:federated-user/*",
        "arn:aws:iam::*:role/AWSReservedSSO_*",
        "arn:aws:sts::111122223333:assumed-role/dev/*",
    ] {
        assert_clean(&Sim::empty().admit(listing("allowedArns", pattern)));
    }
}

#[test]
fn a_stored_pattern_keeps_its_effect_and_is_reported() {
    let mut sim = with_node_and_app();
    sim.slip(listing("deniedArns", SESSIONS));
    assert_eq!(sim.roles(), NODE);
    let edited = with(listing("deniedArns", SESSIONS), json!({"spec": {"enforcement": "Warn"}}));
    assert_warned(&sim.admit(edited), Code::InvalidSpec, "a session is known only by its role");
}

#[test]
fn adopt_arns_may_name_the_entries_of_another_format() {
    let spec = json!({"target": "t", "data": {"k": {"format": "Lines"}}, "policy": {"adoptArns": ["g, *"]}});
    assert_clean(&Sim::empty().admit(custom("MergeTarget", "default/main", spec)));
}

#[test]
fn a_pattern_that_reaches_a_longer_namespaces_names_draws_a_warning() {
    for (field, pattern) in [
        ("allowedGroups", "{namespace}-*"),
        ("allowedGroups", "*-{namespace}"),
        ("allowedUsernames", "{namespace}*"),
        ("allowedArns", "arn:aws:iam::*:role/{namespace}-ci-*"),
    ] {
        assert_warned(&Sim::empty().admit(listing(field, pattern)), Code::OpenPolicy, "team-a-b");
    }
}

#[test]
fn a_wildcard_account_in_shared_arns_reaches_only_the_allowed_accounts() {
    let admit = |shared: &str, account: &str| {
        let sim = Sim::new(json!({"policy": {"allowedAccounts": ["111122223333"], "sharedArns": [shared]}}));
        let text = json!([{"rolearn": format!("arn:aws:iam::{account}:role/ci"), "groups": ["a"]}]);
        sim.admit(fragment("a/x", &text.to_string()))
    };
    assert_denied(&admit("arn:aws:iam::*:role/ci", "999988887777"), Code::AccountNotAllowed, "allowedAccounts");
    assert!(admit("arn:aws:iam::*:role/ci", "111122223333").allowed());
    assert!(admit("arn:aws:iam::999988887777:role/ci", "999988887777").allowed());
}

#[test]
fn an_identity_center_role_without_its_suffix_is_denied() {
    let sim = Sim::new(json!({}));
    for name in ["AWSReservedSSO_Admins", "AWSReservedSSO_Payments_Admin", "AWSReservedSSO_Payments_"] {
        assert_denied(&sim.admit(fragment("a/x", &role(name, "a"))), Code::InvalidArn, "suffix");
    }
    assert_clean(&sim.admit(fragment("a/x", &role("AWSReservedSSO_Payments_Admin_0123456789abcdef", "a"))));
}
