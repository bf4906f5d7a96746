//! Settings that do nothing draw a warning.

use super::one_key::*;
use super::*;

fn with_policy(policy: Value) -> Value {
    with(spec(json!({"format": "Lines"})), json!({"spec": {"policy": policy}}))
}

#[test]
fn each_field_of_the_aws_auth_policy_is_named_on_another_target() {
    let policy = json!({
        "allowedAccounts": [], "allowedGroups": [], "allowedUsernames": [], "allowedArns": [],
        "sharedArns": [arn("a")], "protectedArns": [arn("a")], "deniedArns": [arn("a")], "adoptArns": [arn("a")],
        "mode": "Revoke", "bindings": "Deny", "teams": [{"name": "a", "namespaces": ["a"]}],
    });
    for (field, value) in policy.as_object().unwrap() {
        let verdict = Sim::empty().admit(with_policy(json!({field: value})));
        assert_warned(&verdict, Code::NoEffect, &format!("spec.policy: no effect from {field}, because"));
    }
}

#[test]
fn the_fields_that_hold_for_every_target_are_not() {
    assert_clean(&Sim::empty().admit(with_policy(json!({"trustedNamespaces": ["a"], "maxBytesPerNamespace": 100}))));
}

#[test]
fn nor_is_the_policy_for_a_copy_of_aws_auth() {
    let copy = with(spec(json!({"format": "AwsAuthRoles"})), json!({"spec": by_namespace(json!({}))}));
    assert_clean(&Sim::empty().admit(copy));
}

#[test]
fn an_init_for_a_key_that_was_there_is_reported() {
    for (format, fix) in [("Text", "set forceInit"), ("Lines", "in a fragment")] {
        let key = json!({"format": format, "init": "new\n"});
        let sim = merging(key.clone(), Some("old\n"));
        assert_warned(&sim.admit(spec(key)), Code::NoEffect, fix);
        assert!(sim.merge().advice[0].to_string().contains("spec.data.k.init: it has no effect"));
    }
}

#[test]
fn an_init_that_is_used_is_not() {
    for first in [None, Some("new\n")] {
        let key = json!({"init": "new\n"});
        assert_clean(&merging(key.clone(), first).admit(spec(key)));
    }
}

#[test]
fn force_init_does_nothing_for_entries() {
    let verdict = Sim::empty().admit(spec(json!({"format": "Lines", "forceInit": true})));
    assert_warned(&verdict, Code::NoEffect, "spec.data.k.forceInit");
}

#[test]
fn a_keyword_at_the_wrong_level_of_a_tenant_schema_is_reported() {
    for (format, schema, says) in [
        (
            "Lines",
            "pattern: a",
            "pattern has no effect at the top level, because a fragment is a list; put it under items",
        ),
        ("AwsAuthRoles", "required: [groups]", "required has no effect"),
        ("Text", "items: {const: a}", "a fragment is one string"),
        ("Yaml", "maxLength: 5", "a fragment is a list or a map"),
    ] {
        let verdict = Sim::empty().admit(spec(json!({"format": format, "tenantSchema": schema})));
        assert_warned(&verdict, Code::NoEffect, says);
    }
}

#[test]
fn a_tenant_schema_that_can_meet_no_tenant_is_reported() {
    let confined = with(spec(json!({"tenantSchema": "maxLength: 5"})), json!({"metadata": {"namespace": "argocd"}}));
    assert_warned(&Sim::empty().admit(confined), Code::NoEffect, "move the MergeTarget to kube-system");
}
