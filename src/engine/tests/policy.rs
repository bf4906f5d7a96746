//! The tenant policy, ranks and size limits.

use super::*;
use crate::engine::Cause;
use crate::engine::admit;
use crate::engine::pipeline::ClusterState;

fn entry(arn: &str, username: &str, group: &str) -> String {
    json!([{"rolearn": arn, "username": username, "groups": [group]}]).to_string()
}

#[test]
fn each_allow_list_refuses_in_admission_and_in_the_merge() {
    let policy = json!({"allowedAccounts": ["111122223333"], "allowedArns": ["arn:aws:iam::*:role/{namespace}.*"], "allowedGroups": ["{namespace}", "{namespace}:*"], "allowedUsernames": ["{namespace}:*"]});
    for (text, code) in [
        (entry("arn:aws:iam::999988887777:role/a.x", "a:u", "a"), Code::AccountNotAllowed),
        (entry(&arn("b.x"), "a:u", "a"), Code::ArnNotAllowed),
        (entry(&arn("a.x/admin"), "a:u", "a"), Code::ArnNotAllowed),
        (entry(&arn("a.x"), "a:u", "ab"), Code::GroupNotAllowed),
        (entry(&arn("a.x"), "a:u", "a{{SessionName}}"), Code::GroupNotAllowed),
        (entry(&arn("a.x"), "{{SessionName}}:u", "a"), Code::ReservedName),
        (entry(&arn("a.x"), "{{SessionName}}", "a"), Code::UsernameNotAllowed),
        (entry(&arn("a.x"), "", "a"), Code::UsernameNotAllowed),
    ] {
        let mut sim = Sim::new(json!({"policy": policy}));
        assert_eq!(codes(&sim.admit(fragment("a/x", &text)).findings, true), [code], "{text}");
        assert!(sim.admit(fragment("kube-system/x", &text)).allowed());
        sim.slip(fragment("a/x", &text));
        assert_eq!((sim.roles(), sim.rejected()), ("", vec![("a/x".into(), code)]));
        assert_clean(&sim.admit(fragment("a/x", &entry(&arn("A.X"), "a:{{SessionName}}", "a:dev"))));
    }
}

#[test]
fn trusted_namespaces_replace_the_default() {
    let sim = Sim::new(json!({"policy": {"trustedNamespaces": ["platform"]}}));
    assert_clean(&sim.admit(fragment("platform/x", &role("admin", "system:masters"))));
    assert_denied(
        &sim.admit(fragment("kube-system/x", &role("admin", "system:masters"))),
        Code::ReservedName,
        "system:masters",
    );
}

#[test]
fn one_principal_has_one_mapping() {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(&role("foreign", "f")));
    sim.apply(fragment("b/older", "[]"));
    sim.apply(fragment("z/x", &role("app", "z")));
    assert_denied(&sim.admit(fragment("a/x", &entry(&arn("ci/APP"), "app", "a"))), Code::Conflict, "z/x mapRoles");
    assert_denied(&sim.admit(fragment("b/older", &role("app", "b"))), Code::Conflict, "z/x mapRoles");
    assert_denied(&sim.admit(fragment("kube-system/x", &role("foreign", "k"))), Code::Conflict, "foreign entry");
    assert_warned(&sim.apply(fragment("a/x", &role("app", "z"))), Code::Repeated, "z/x");
    sim.remove("ConfigMap", "a/x");
    // The live entry beats the older fragment, also while its own fragment changes it.
    sim.slip(fragment("b/older", &(role("app", "b") + &role("own", "b"))));
    assert_clean(&sim.apply(fragment("z/x", &role("app", "z2"))));
    assert_eq!(sim.roles(), [role("foreign", "f"), role("own", "b"), role("app", "z2")].concat());
    assert_warned(&sim.apply(fragment("kube-system/x", &role("app", "k"))), Code::Outranks, "z/x");
    assert_eq!(sim.rejected(), [("b/older".into(), Code::Conflict), ("z/x".into(), Code::Conflict)]);
    sim.remove("ConfigMap", "kube-system/x");
    sim.settle();
    assert!(sim.roles().contains(&role("app", "b")));
}

#[test]
fn identity_spans_the_keys_and_ignores_a_foreign_path() {
    let mut sim = Sim::new(json!({}));
    let with_path = entry(&arn("eks/app"), "app", "a");
    sim.slip(config_map(
        "kube-system/aws-auth",
        json!({"mapRoles": with_path, "mapUsers": entry(&arn("odd"), "u", "g").replace("rolearn", "userarn")}),
    ));
    assert_denied(&sim.admit(fragment("a/x", &role("odd", "a"))), Code::Conflict, "foreign");
    assert_denied(&sim.admit(fragment("a/x", &role("app", "other"))), Code::Conflict, "foreign");
    // The foreign form never matches a caller, so the same mapping in the working form is written.
    sim.apply(fragment("a/x", &role("app", "a")));
    assert!(sim.roles().ends_with(&role("app", "a")));
}

#[test]
fn a_shared_principal_unites_its_groups() {
    let mut sim = Sim::new(
        json!({"policy": {"sharedArns": [arn("ci")], "allowedUsernames": ["{namespace}:*"], "allowedArns": []}}),
    );
    let share = |group: &str| json!([{"rolearn": arn("ci"), "groups": [group]}]).to_string();
    assert_clean(&sim.apply(fragment("kube-system/x", &role("ci", "platform"))));
    assert_clean(&sim.apply(fragment("b/x", &share("b"))));
    assert_clean(&sim.apply(fragment("a/x", &share("a"))));
    assert_eq!(sim.roles(), role("ci", "a\n  - b\n  - platform"));
    assert_denied(&sim.admit(fragment("c/x", &entry(&arn("ci"), "c:u", "c"))), Code::SharedUsername, "leave it out");
    assert_warned(
        &sim.admit(fragment("kube-system/y", &entry(&arn("ci"), "other", "c"))),
        Code::Waiting,
        "kube-system/x",
    );
    sim.slip(fragment("b/x", "broken: ["));
    sim.remove("ConfigMap", "a/x");
    let changes = sim.merge().plan.changes;
    assert_eq!(
        (changes.len(), changes[0].cause, changes[0].fragment.as_ref().unwrap().object.name.to_string()),
        (1, Cause::Removed, "a/x".into())
    );
    sim.settle();
    assert_eq!(sim.roles(), role("ci", "b\n  - platform"));
}

#[test]
fn denied_arns_go_whatever_else_holds() {
    let mut sim = Sim::new(json!({}));
    sim.slip(aws_auth(&role("foreign", "f")));
    sim.apply(fragment("kube-system/x", &(role("admin", "system:masters") + &role("fine", "k"))));
    sim.apply(fragment_of("kube-system/y", "mapAccounts", "- 999988887777"));
    sim.slip(fragment("kube-system/x", "broken: ["));
    let denied =
        json!(["arn:aws:sts::111122223333:assumed-role/ADMIN/session", arn("foreign"), "arn:aws:iam::999988887777:*"]);
    assert_warned(
        &sim.apply(target(json!({"policy": {"deniedArns": denied, "protectedArns": [arn("admin")]}}))),
        Code::NoLongerPasses,
        "loses an entry",
    );
    assert_eq!(
        (sim.roles(), sim.text("kube-system/aws-auth", "mapAccounts")),
        (&*(role("foreign", "f") + &role("fine", "k")), None)
    );
    assert!(sim.merge().problems[0].message.contains("still grants access"));
    assert_denied(&sim.admit(fragment("kube-system/z", &role("path/admin", "k"))), Code::DeniedArn, "deniedArns");
}

#[test]
fn a_waiting_tenant_does_not_inherit_a_protected_principal() {
    let mut sim = Sim::new(json!({"policy": {"protectedArns": [arn("kept")]}}));
    sim.apply(fragment("kube-system/x", &role("kept", "one")));
    sim.apply(fragment("kube-system/x", &role("kept", "two")));
    sim.slip(fragment("a/x", &role("kept", "a")));
    sim.remove("ConfigMap", "kube-system/x");
    sim.settle();
    assert_eq!(sim.roles(), role("kept", "two"));
}

#[test]
fn tightening_warns_and_keeps_entries_until_their_team_acts() {
    let schema = json!({"items": {"properties": {"groups": {"items": {"const": "a"}}}}}).to_string();
    for (tighter, code) in [
        (json!({"policy": {"allowedGroups": ["a"]}}), Code::GroupNotAllowed),
        (json!({"data": {"mapRoles": {"jsonSchema": schema}}}), Code::Schema),
    ] {
        let mut sim = Sim::new(json!({}));
        sim.apply(fragment("a/x", &(role("one", "old") + &role("two", "old"))));
        assert_warned(&sim.apply(target(tighter)), Code::NoLongerPasses, "a/x mapRoles line 4: no longer passes");
        assert_eq!(
            (sim.roles(), sim.rejected()),
            (&*(role("one", "old") + &role("two", "old")), vec![("a/x".into(), code)])
        );
        sim.slip(fragment("a/x", &(role("two", "old") + &role("three", "old"))));
        assert!(!sim.roles().contains("three"));
        sim.slip(fragment("a/x", &(role("two", "old") + &role("new", "a"))));
        assert_eq!(sim.roles(), role("two", "old") + &role("new", "a"));
    }
}

#[test]
fn each_size_limit_refuses_the_fragment_that_overflows_it() {
    let sized = |name: &str, bytes: usize| role(name, &"g".repeat(bytes - role(name, "").len()));
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment("t0/x", &sized("t0", 65_536)));
    assert_denied(&sim.admit(fragment("t0/y", &role("more", "a"))), Code::NamespaceSize, "65536");
    (1..12).for_each(|team| sim.put(fragment(&format!("t{team}/x"), &sized(&format!("t{team}"), 65_536))));
    sim.settle();
    assert_denied(&sim.admit(fragment("a/x", &role("more", "a"))), Code::TenantsSize, "768 KiB");
    sim.slip(fragment("a/x", &role("more", "a")));
    assert_eq!(sim.rejected(), [("a/x".into(), Code::TenantsSize)]);
    sim.remove("ConfigMap", "a/x");
    assert_clean(&sim.admit(fragment("kube-system/x", &sized("big", 256 << 10))));
    assert_denied(&sim.admit(fragment("kube-system/x", &sized("big", (256 << 10) + 1))), Code::TargetSize, "1 MiB");
    assert_warned(
        &sim.apply(target(json!({"policy": {"maxBytesPerNamespace": 100}}))),
        Code::NoLongerPasses,
        "maxBytesPerNamespace",
    );
    assert_eq!((sim.roles().len(), sim.rejected().len()), (768 << 10, 12));
    assert_clean(&sim.admit(fragment("t0/x", &sized("t0", 1000))));
}

#[test]
fn an_old_object_is_judged_by_a_policy_that_its_merge_has_not_seen_yet() {
    let mut sim = with_node_and_app();
    let mut state = ClusterState::new(sim.snapshot.clone());
    sim.put(target(json!({"policy": {"allowedGroups": ["other"]}})));
    state.snapshot = sim.snapshot.clone();
    let old = sim.resource(sim.get("ConfigMap", "a/x").unwrap());
    let new = sim.resource(&fragment("a/x", &(role("app", "a") + &role("more", "other"))));
    let verdict =
        admit::admit(&state, &admit::Request { old: Some(&old), new: Some(&new), user: "dev", now: after(0) });
    assert_warned(&verdict, Code::GroupNotAllowed, "allowedGroups");
}
