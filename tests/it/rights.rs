//! The policy and the access reviews, met by users who have only their own namespace.

use serde_json::{Value, json};

use crate::harness::*;

fn strict_policy() -> Value {
    json!({
        "allowedAccounts": ["111122223333"], "allowedArns": ["arn:aws:iam::*:role/{namespace}.*"], "allowedGroups": ["{namespace}", "{namespace}:*"],
        "allowedUsernames": ["{namespace}:*"], "maxBytesPerNamespace": 500, "sharedArns": [arn("ci"), arn("*.shared")], "deniedArns": [arn("a.leaked")], "adoptArns": [arn("a.old")],
    })
}

fn with_strict_policy() -> Cluster {
    let cluster = Cluster::merging(json!({"policy": strict_policy()}));
    ["a", "b"].into_iter().for_each(|namespace| cluster.tenant(namespace));
    cluster
}

#[test]
fn each_tenant_rule_refuses_and_the_nearest_request_passes() {
    let cluster = with_strict_policy();
    let good = entry(&arn("a.app"), "a:{{SessionName}}", "a");
    let as_a = |key: &str, text: &str| cluster.apply_as("dev-a", &fragment_of("a/x", key, text));
    for (text, says) in [
        (good.replace("[\"a\"]", "[\"system:masters\"]"), "begins with \"system:\""),
        (good.replace("a:{{SessionName}}", "{{SessionName}}:a"), "once its templates are filled in"),
        (good.replace("111122223333", "999988887777"), "allowedAccounts"),
        (good.replace("a.app", "b.app"), "allowedArns"),
        (good.replace("[\"a\"]", "[\"b\"]"), "allowedGroups"),
        (good.replace("a:{{", "a{{"), "can expand to a name that is not in allowedUsernames"),
        (good.replace("a:{{SessionName}}", ""), "allowedUsernames requires one"),
        (good.replace("a:{{", &format!("a:{}{{{{", "x".repeat(500))), "maxBytesPerNamespace"),
        (good.replace("a.app", "ci"), "sharedArns"),
        (good.replace("a.app", "a.leaked"), "deniedArns"),
        (
            json!([{"sso": {"permissionSetName": "Admin", "accountID": "111122223333"}, "username": "a:x"}])
                .to_string(),
            "use sso",
        ),
    ] {
        as_a("mapRoles", &text).denied(says);
    }
    as_a("mapUsers", "- {userarn: 'arn:aws:iam::111122223333:root', username: 'a:x'}").denied("account root");
    as_a("mapAccounts", "- 111122223333").denied("use mapAccounts");
    assert_eq!(as_a("mapRoles", &good).ok().err, "");
    eventually_holds(|| cluster.roles(), "role/a.app");
    cluster
        .apply_as("dev-a", &fragment("a/y", &good.replace("[\"a\"]", "[\"a:other\"]")))
        .warned("already has a different entry in a/x mapRoles; this one waits");
    cluster.kubectl("delete --as=dev-a -n a configmap y", "").ok();
}

#[test]
fn tenants_add_their_groups_to_a_shared_role() {
    let cluster = with_strict_policy();
    let share = |group: &str| json!([{"rolearn": arn("ci"), "groups": [group]}]).to_string();
    cluster.apply(&fragment("kube-system/ci", &role("ci", "ci"))).ok();
    cluster.apply_as("dev-a", &fragment("a/ci", &share("a"))).ok();
    cluster.apply_as("dev-b", &fragment("b/ci", &share("b"))).ok();
    eventually_holds(|| cluster.roles(), &role("ci", "a\n  - b\n  - ci"));
}

#[test]
fn a_tenant_adopts_a_listed_entry_and_can_then_revoke_it() {
    let cluster = with_strict_policy();
    let old = role("a.old", "a").replace("username: a.old", "username: a:old");
    cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": cluster.roles() + &old}})).unwrap();
    cluster.apply_as("dev-a", &fragment("a/old", &old)).ok();
    eventually_holds(|| cluster.condition(&path(&source("mapRoles")), "Ready"), "Data from 1");
    cluster.kubectl("delete --as=dev-a -n a configmap old", "").ok();
    eventually(|| cluster.roles().contains("a.old"), false);
}

#[test]
fn a_tighter_policy_keeps_live_entries_and_a_denial_does_not() {
    let cluster = with_strict_policy();
    let good = entry(&arn("a.app"), "a:{{SessionName}}", "a");
    cluster.apply_as("dev-a", &fragment("a/x", &good)).ok();
    eventually_holds(|| cluster.roles(), "role/a.app");
    let tightened = |more: Value| target(json!({"policy": with(strict_policy(), more)}));
    cluster
        .apply(&tightened(json!({"allowedUsernames": ["{namespace}:fixed"]})))
        .warned("a/x mapRoles line 1: no longer passes; its live entries stay");
    eventually_holds(|| cluster.condition(MAIN, "cmmc/Validation"), "allowedUsernames");
    assert!(cluster.roles().contains("role/a.app"));
    cluster.apply(&tightened(json!({"deniedArns": [arn("a.app")]}))).warned("loses an entry");
    eventually(|| cluster.roles().contains("a.app"), false);
}

fn merging(name: &str, target: &str) -> Value {
    custom("MergeTarget", name, json!({"target": target, "data": {"k": {}}}))
}

fn selecting(name: &str, target: &str) -> Value {
    custom("MergeSource", name, json!({"source": {"data": "k"}, "target": {"name": target}}))
}

fn pinned(source: Value, namespace: &str) -> Value {
    with(source, json!({"spec": {"namespaceSelector": {"kubernetes.io/metadata.name": namespace}}}))
}

fn private() -> Value {
    config_map("b/private", json!({"k": "theirs\n"}))
}

/// The tenant `a` merges its own ConfigMaps, whose objects it has applied in any order.
fn with_a_tenants_merge() -> Cluster {
    let cluster = Cluster::merging(json!({}));
    ["a", "default"].into_iter().for_each(|namespace| cluster.tenant(namespace));
    cluster.apply(&private()).ok();
    let own = [selecting("a/s", "t"), config_map("a/part", json!({"k": "own\n"})), merging("a/t", "out")];
    cluster.apply_as("dev-a", &list(own)).ok();
    eventually(|| cluster.text("a/out", "k"), "own\n");
    cluster
}

#[test]
fn a_tenant_reaches_nothing_outside_its_namespace() {
    let cluster = with_a_tenants_merge();
    let private = private();
    for reaching in [
        merging("a/t", "b/private"),
        merging("a/new", "kube-system/aws-auth"),
        selecting("a/s", "default/main"),
        pinned(selecting("a/s", "t"), "b"),
    ] {
        cluster.apply_as("dev-a", &reaching).denied("admin namespace");
    }
    assert_eq!(
        (
            cluster.times_sent(&with(private.clone(), json!({"metadata": {"name": "new"}}))),
            cluster.api.get(&path(&private))["metadata"]["annotations"].as_object().unwrap().len()
        ),
        (0., 1)
    );
}

#[test]
fn forged_annotations_and_statuses_give_nothing() {
    let cluster = with_a_tenants_merge();
    let forged = json!({"metadata": {"annotations": {"config.cmmc.k8s.cash.app/managed-by-merge-target": "default/main", "config.cmmc.k8s.cash.app/watched-by-merge-source": "default/maproles"}}});
    cluster.apply_as("dev-a", &with(fragment("a/x", &role("me", "system:masters")), forged.clone())).denied("system:");
    cluster.apply_as("dev-a", &with(config_map("a/x", json!({"mapRoles": role("me", "system:masters")})), forged)).ok();
    cluster
        .kubectl(
            "patch --as=dev-a -n a mergesource s --subresource=status --type=merge --patch-file=/dev/stdin",
            json!({"status": {"output": "forged\n"}}),
        )
        .ok();
    eventually(|| cluster.api.get(&path(&selecting("a/s", "")))["status"]["output"].clone(), "own\n");
    assert_eq!((cluster.text("a/out", "k"), cluster.roles()), ("own\n".into(), NODE.into()));
}

#[test]
fn in_an_admin_namespace_the_users_own_rights_decide() {
    let cluster = with_a_tenants_merge();
    let as_default = |object: &Value| cluster.apply_as("dev-default", object);
    as_default(&merging("default/t", "b/private"))
        .denied("dev-default may not get configmaps \"private\" in the namespace b");
    as_default(&target(json!({"policy": {"trustedNamespaces": ["default"]}})))
        .denied("may not update configmaps \"aws-auth\"");
    as_default(&target(json!({"target": "mine"}))).denied("may not update configmaps \"aws-auth\"");
    assert!(cluster.has_found("missing-permission"));
    as_default(&merging("default/t", "mine")).ok();
    as_default(&selecting("default/s", "t")).denied("may not list configmaps in all namespaces");
    as_default(&pinned(selecting("default/s", "a/t"), "default"))
        .denied("may not update mergetargets \"t\" in the namespace a");
    as_default(&pinned(selecting("default/s", "t"), "default")).ok();
    let widened = pinned(selecting("default/s", "t"), "b");
    cluster.api.grant(
        "dev-default",
        Some("b"),
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]),
    );
    as_default(&widened).denied("may not update configmaps in the namespace b");
    cluster.api.grant(
        "dev-default",
        Some("b"),
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["update"]}]),
    );
    eventually(|| as_default(&widened).code, 0);
    eventually(|| cluster.text("default/mine", "k"), "theirs\n");
}

#[test]
fn a_tenants_selectors_share_one_entry_and_their_number_is_capped() {
    let cluster = with_a_tenants_merge();
    let entries = || cluster.api.get(VALIDATING)["webhooks"].as_array().unwrap().len();
    eventually(entries, 10);
    let numbered =
        |n: usize| with(selecting(&format!("a/s{n}"), "t"), json!({"spec": {"selector": {"n": n.to_string()}}}));
    cluster.apply_as("dev-a", &list((1..32).map(numbered))).ok();
    eventually_holds(|| cluster.api.get(VALIDATING).to_string(), r#"\"31\""#);
    cluster.apply_as("dev-a", &numbered(32)).denied("may have 32 MergeSources");
    assert_eq!(entries(), 10);
    assert_eq!(
        cluster.kubectl("auth can-i list secrets -n a --as=system:serviceaccount:mergegate-system:mergegate", "").out,
        "no\n"
    );
}

#[test]
fn narrowing_the_admins_source_needs_rights_over_all_that_it_selected() {
    let cluster = Cluster::with_app();
    cluster.tenant("default");
    let narrowed =
        with(source("mapRoles"), json!({"spec": {"namespaceSelector": {"kubernetes.io/metadata.name": "default"}}}));
    cluster.apply_as("dev-default", &narrowed).denied("dev-default may not update configmaps in all namespaces");
}

#[test]
fn a_fragment_that_is_also_a_target_still_names_its_true_author() {
    let cluster = Cluster::with_app();
    cluster.tenant("a");
    cluster.apply_as("dev-a", &custom("MergeTarget", "a/t", json!({"target": "x", "data": {"other": {}}}))).ok();
    eventually_holds(|| cluster.api.get(VALIDATING).to_string(), "'a/x'");
    // The two configurations are written apart, so a later source shows when the mutating one has caught up.
    cluster
        .apply(&with(source("late"), json!({"spec": {"selector": {"cmmc.k8s.cash.app/merge": null, "late": "yes"}}})))
        .ok();
    let probe = labelled(config_map("b/probe", json!({"late": ""})), json!({"late": "yes"}));
    eventually_holds(|| cluster.kubectl("create --dry-run=server -o json -f -", &probe).out, "changed-by");
    let forged = json!({"metadata": {"annotations": {"mergegate.io/changed-by": "scapegoat"}}});
    cluster.apply_as("dev-a", &with(fragment("a/x", &role("other", "a")), forged)).ok();
    eventually_holds(|| cluster.events("a"), "role/other\": groups [] to [\"a\"]; fragment a/x; by dev-a");
}
