//! What RBAC gives a tenant's names.

use super::*;
use crate::engine::decide::unread_bindings;
use crate::engine::model::WatchId;

fn denying(more: Value) -> Sim {
    Sim::new(by_namespace(with(json!({"bindings": "Deny"}), more)))
}

fn granting(group: &str) -> Value {
    fragment("a/x", &entry("app", "a:app", group))
}

#[test]
fn a_namespace_named_like_an_admin_group_cannot_grant_it() {
    let mut sim = denying(json!({}));
    sim.put(binding("secret-name", "Group", "platform-ops", "cluster-admin"));
    let verdict = sim.admit(fragment("platform-ops/x", &entry("app", "platform-ops:app", "platform-ops")));
    assert_denied(&verdict, Code::AdminName, "an admin in effect");
    assert!(!format!("{:?}", verdict.findings).contains("secret-name"));
}

#[test]
fn an_own_name_is_refused_only_for_a_strong_right_in_a_privileged_place() {
    for (name, role, is_allowed) in [
        ("all", "view", true),
        ("all", "missing", true),
        ("a/own", "cluster-admin", true),
        ("b/theirs", "cluster-admin", true),
        ("all", "edit", false),
        ("kube-system/ops", "edit", false),
        ("default/ops", "admin", false),
    ] {
        let mut sim = denying(json!({}));
        sim.put(binding(name, "Group", "a:dev", role));
        assert_eq!(sim.admit(granting("a:dev")).allowed(), is_allowed, "{name} to {role}");
    }
}

#[test]
fn any_other_name_is_refused_if_it_is_bound_outside_the_team() {
    let teams = json!([{"name": "t", "namespaces": ["a", "a-*"]}]);
    for (name, is_allowed) in [("a/own", true), ("a-staging/own", true), ("b/theirs", false), ("all", false)] {
        let mut sim = denying(json!({"allowedGroups": ["*"], "teams": teams}));
        sim.put(binding(name, "Group", "readers", "view"));
        let expected = if is_allowed { vec![] } else { vec![Code::BoundName] };
        assert_eq!(codes(&sim.admit(granting("readers")).findings, true), expected, "{name}");
    }
}

#[test]
fn a_name_that_the_policy_lists_in_full_passes() {
    for more in
        [json!({"allowedGroups": ["ops"]}), json!({"teams": [{"name": "t", "namespaces": ["a"], "groups": ["ops"]}]})]
    {
        let mut sim = denying(more);
        sim.put(binding("all", "Group", "ops", "cluster-admin"));
        assert_clean(&sim.admit(granting("ops")));
    }
}

#[test]
fn a_session_name_cannot_pick_an_admins_username() {
    let mut sim = denying(json!({}));
    sim.put(binding("all", "User", "a:root", "cluster-admin"));
    assert_denied(&sim.admit(fragment("a/x", &entry("app", "a:{{SessionName}}", "a"))), Code::AdminName, "can expand");
    assert_clean(&sim.admit(fragment("a/x", &entry("app", "a:dev-{{SessionName}}", "a"))));
}

#[test]
fn the_default_only_warns_and_ignore_says_nothing() {
    let verdict = |more: Value| {
        let mut sim = Sim::new(by_namespace(more));
        sim.put(binding("all", "Group", "a", "cluster-admin"));
        sim.apply(granting("a"))
    };
    assert_warned(&verdict(json!({})), Code::AdminName, "line 1");
    assert_clean(&verdict(json!({"bindings": "Ignore"})));
}

#[test]
fn past_the_webhook_only_the_new_name_is_held_back_until_its_binding_goes() {
    let mut sim = denying(json!({}));
    sim.put(binding("all", "Group", "a:ops", "cluster-admin"));
    sim.apply(granting("a"));
    let edit = json!([
        {"rolearn": arn("app"), "username": "a:app", "groups": ["a", "a:ops"]},
        {"rolearn": arn("more"), "username": "a:more", "groups": ["a"]},
    ]);
    sim.slip(fragment("a/x", &edit.to_string()));
    assert_eq!(["role/app", "role/more", "a:ops"].map(|part| sim.roles().contains(part)), [true, true, false]);
    sim.remove("ClusterRoleBinding", "/all");
    sim.settle();
    assert!(sim.roles().contains("a:ops"));
}

/// Another tenant has bound a group that `a` has live until the 60th second.
fn bound_afterwards() -> Sim {
    let mut sim = denying(json!({"allowedGroups": ["*"], "mode": "Revoke"}));
    sim.apply(expiring(granting("devs"), 60));
    sim.slip(binding("b/hostile", "Group", "devs", "view"));
    sim
}

#[test]
fn a_live_name_is_reported_and_never_revoked() {
    let sim = bound_afterwards();
    assert!(sim.roles().contains("devs") && sim.rejected().is_empty() && sim.merge().fragments[0].has_objections());
}

#[test]
fn another_tenants_binding_stops_neither_a_renewal_nor_a_rename() {
    let mut sim = bound_afterwards();
    sim.apply(expiring(granting("devs"), 120));
    sim.wait_until(100);
    sim.apply(fragment("a/y", &entry("app", "a:renamed", "devs")));
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert!(sim.roles().contains("a:renamed"));
}

#[test]
fn while_bindings_are_being_listed_nothing_is_granted_and_revocations_go_on() {
    let mut sim = denying(json!({}));
    sim.apply(granting("a"));
    sim.snapshot.synced = Some(sim.snapshot.watch_ids().into_iter().filter(|id| !id.endpoint().is_rbac()).collect());
    sim.slip(fragment("a/x", &entry("other", "a:other", "a")));
    assert_eq!(["role/app", "role/other"].map(|part| sim.roles().contains(part)), [false, false]);
}

#[test]
fn without_the_right_to_read_bindings_merging_goes_on_and_says_so() {
    let mut sim = denying(json!({}));
    sim.snapshot.synced = Some(sim.snapshot.watch_ids().into_iter().filter(|id| !id.endpoint().is_rbac()).collect());
    sim.snapshot.failures.extend(WatchId::rbac().map(|id| (id, crate::k8s::RBAC_FORBIDDEN.to_owned())));
    assert_warned(&sim.apply(granting("a")), Code::BindingsUnread, "not checked");
    assert!(sim.roles().contains("role/app"));
    assert!(unread_bindings(&sim.snapshot, &sim.merge().target.rules).unwrap().message.contains("forbidden"));
}

#[test]
fn a_tenants_flood_of_bindings_is_not_held_and_is_reported() {
    let mut sim = denying(json!({}));
    let subjects: Vec<_> = (0..8000).map(|n| json!({"kind": "User", "name": format!("u{n}")})).collect();
    let kept = [0, 1, 2].map(|n| {
        let large = sim.resource(&with(binding(&format!("b/x{n}"), "", "", "view"), json!({"subjects": subjects})));
        let cached = sim.snapshot.to_cache(&WatchId::Rbac(large.endpoint()), large);
        sim.snapshot.put(cached.clone());
        !cached.is_stub()
    });
    assert_eq!(kept, [true, true, false]);
    assert!(unread_bindings(&sim.snapshot, &sim.merge().target.rules).unwrap().message.contains("the namespace b"));
}

#[test]
fn while_a_watch_on_bindings_is_dead_nothing_is_granted() {
    let mut sim = denying(json!({}));
    sim.snapshot.failures.extend(WatchId::rbac().take(1).map(|id| (id, "timed out".to_owned())));
    sim.slip(granting("a"));
    assert_eq!((sim.roles(), sim.merge().watch_failure.as_deref()), ("", Some("timed out")));
}

#[test]
fn audit_admits_no_new_admin() {
    let mut sim = denying(json!({"mode": "Audit"}));
    sim.put(binding("all", "Group", "ops", "cluster-admin"));
    assert_denied(&sim.admit(granting("ops")), Code::AdminName, "an admin in effect");
    sim.slip(granting("ops"));
    assert_eq!(sim.roles(), "");
}

#[test]
fn audit_admits_a_name_that_is_only_bound_elsewhere() {
    let mut sim = denying(json!({"mode": "Audit"}));
    sim.put(binding("b/readers", "Group", "readers", "view"));
    assert_warned(&sim.apply(granting("readers")), Code::BoundName, "Audit");
}

#[test]
fn a_name_that_the_lists_refuse_is_not_also_blamed_on_a_binding() {
    let mut sim = denying(json!({}));
    sim.put(binding("all", "User", "founder", "cluster-admin"));
    let verdict = sim.admit(fragment("a/x", &entry("app", "{{SessionName}}", "a")));
    assert_eq!(codes(&verdict.findings, true), [Code::UsernameNotAllowed]);
}

#[test]
fn the_rights_that_kubernetes_1_36_adds_make_an_admin() {
    for (group, resource, verb, makes_admin) in [
        ("admissionregistration.k8s.io", "mutatingadmissionpolicies", "create", true),
        ("admissionregistration.k8s.io", "mutatingadmissionpolicybindings", "patch", true),
        ("admissionregistration.k8s.io", "mutatingadmissionpolicies", "list", false),
        ("authentication.k8s.io", "users", "impersonate:user-info", true),
        ("authentication.k8s.io", "groups", "impersonate:user-info", true),
        ("authentication.k8s.io", "serviceaccounts", "impersonate:serviceaccount", true),
        ("", "pods", "impersonate-on:user-info:list", false),
    ] {
        let mut sim = denying(json!({}));
        let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]);
        sim.put(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "new"}, "rules": rules}));
        sim.put(binding("all", "Group", "a", "new"));
        assert_eq!(sim.admit(granting("a")).allowed(), !makes_admin, "{verb} {resource}");
    }
}

#[test]
fn a_principal_that_is_held_back_cannot_carry_a_namespace_past_its_limit() {
    let mut sim = denying(json!({"maxBytesPerNamespace": 500}));
    sim.put(binding("all", "Group", "a:ops", "cluster-admin"));
    let large =
        |role: &str| json!({"rolearn": arn(role), "username": format!("a:{}", "x".repeat(300)), "groups": ["a"]});
    sim.apply(fragment("a/x", &json!([large("first")]).to_string()));
    let refused = json!({"rolearn": arn("first"), "username": "a:x", "groups": ["a:ops"]});
    sim.slip(fragment("a/x", &json!([refused, large("second")]).to_string()));
    assert_eq!(["role/first", "role/second"].map(|role| sim.roles().contains(role)), [true, false]);
}
