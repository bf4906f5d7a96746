//! MergeTargets and MergeSources: their own faults, their reach, and the rights that they need.

use super::*;
use crate::engine::admit::{Request, access};
use crate::engine::pipeline::{ClusterState, Phase};

fn tenant_target(name: &str, target: &str) -> Value {
    custom("MergeTarget", name, json!({"target": target, "data": {"k": {}}}))
}

fn tenant_source(name: &str, target: &str) -> Value {
    custom("MergeSource", name, json!({"source": {"data": "k"}, "target": {"name": target}}))
}

#[test]
fn a_faulty_spec_is_denied_with_its_field() {
    let sim = Sim::new(json!({}));
    let schema = |text: &str| target(json!({"data": {"mapRoles": {"jsonSchema": text}}}));
    let spec = |patch: Value| with(source("mapRoles"), json!({"spec": patch}));
    for (object, code, says) in [
        (target(json!({"target": "a/b/c"})), Code::InvalidSpec, "spec.target"),
        (target(json!({"data": {"bad key": {}}})), Code::InvalidSpec, "data key"),
        (target(json!({"labels": {"a": "b c"}})), Code::InvalidSpec, "spec.labels"),
        (target(json!({"policy": {"deniedArns": ["role/app"]}})), Code::InvalidSpec, "spec.policy.deniedArns"),
        (target(json!({"policy": {"allowedAccounts": ["123"]}})), Code::InvalidSpec, "12 digits"),
        (target(json!({"policy": {"allowedGroups": ["{team}"]}})), Code::InvalidSpec, "{namespace}"),
        (
            target(json!({"data": {"mapRoles": {"init": "- rolearn: x"}}})),
            Code::InvalidArn,
            "spec.data.mapRoles.init line 1",
        ),
        (schema("type: object\nrequired: 3"), Code::InvalidSchema, "jsonSchema line 2"),
        (schema("{"), Code::InvalidSchema, "not valid YAML"),
        (schema("$ref: http://127.0.0.1:1/s.json"), Code::InvalidSchema, "nothing is fetched"),
        (schema("$ref: file:///dev/null"), Code::InvalidSchema, "nothing is fetched"),
        (schema("$ref: other.json"), Code::InvalidSchema, "does not compile"),
        (
            custom("MergeTarget", "kube-system/other", json!({"target": "aws-auth"})),
            Code::SecondMergeTarget,
            "default/main",
        ),
        (spec(json!({"selector": {"a'b": "c"}})), Code::InvalidSpec, "spec.selector"),
        (spec(json!({"source": null})), Code::InvalidSpec, "spec.source.data"),
        (spec(json!({"target": {"name": "Main"}})), Code::InvalidSpec, "spec.target.name"),
    ] {
        assert_denied(&sim.admit(object), code, says);
    }
    assert_warned(&sim.admit(target(json!({}))), Code::OpenPolicy, "allowedGroups and allowedUsernames");
    assert_warned(
        &sim.admit(spec(json!({"target": {"data": "mapRole"}}))),
        Code::MissingReference,
        "did you mean \"mapRoles\"",
    );
    assert_warned(&sim.admit(spec(json!({"target": {"name": "later"}}))), Code::MissingReference, "does not exist yet");
}

#[test]
fn a_costly_schema_is_refused() {
    let doubling: Value = (0..40)
        .map(|n| (format!("d{n}"), json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 2]})))
        .chain([("d40".into(), json!({}))])
        .collect();
    let schema = |name: &str, schema: Value| {
        with(tenant_target(name, "t"), json!({"spec": {"data": {"k": {"jsonSchema": schema.to_string()}}}}))
    };
    let mut sim = Sim::empty();
    assert_denied(
        &sim.admit(schema("default/t", json!({"$ref": "#/$defs/d0", "$defs": doubling}))),
        Code::InvalidSchema,
        "too large",
    );
    assert_denied(&sim.admit(schema("a/t", json!({"items": {"$ref": "#"}}))), Code::InvalidSchema, "recursive");
    sim.put(tenant_source("default/s", "t"));
    sim.apply(schema("default/t", json!({"allOf": [{"$ref": "#"}], "items": {"pattern": "^(a+)+$"}})));
    assert_denied(
        &sim.admit(config_map("a/x", json!({"k": format!("[{}b]", "a".repeat(5000))}))),
        Code::Schema,
        "line 1",
    );
}

#[test]
fn a_second_merge_target_that_slipped_in_writes_nothing() {
    let mut sim = Sim::new(json!({}));
    sim.apply(fragment("a/x", &role("app", "a")));
    sim.slip(custom(
        "MergeTarget",
        "default/a-second",
        json!({"target": "kube-system/aws-auth", "data": {"mapRoles": {"format": "Text"}, "new": {"init": "x"}}}),
    ));
    let second = ClusterState::new(sim.snapshot.clone()).merges.values().next().cloned().unwrap();
    assert!(matches!(&second.phase, Phase::Invalid(findings) if codes(findings, true) == [Code::SecondMergeTarget]));
    sim.begin_deleting("MergeTarget", "default/a-second");
    sim.settle();
    assert_eq!(
        (sim.get("ConfigMap", "kube-system/aws-auth").unwrap()["data"].clone(), sim.snapshot.targets.len()),
        (json!({"mapRoles": role("app", "a")}), 1)
    );
}

#[test]
fn a_tenant_reaches_only_its_own_namespace_even_past_the_webhook() {
    let mut sim = Sim::empty();
    let pinned =
        with(tenant_source("a/s3", "t"), json!({"spec": {"namespaceSelector": {"kubernetes.io/metadata.name": "b"}}}));
    for reaching in [tenant_target("a/t2", "kube-system/aws-auth"), tenant_source("a/s2", "default/main"), pinned] {
        assert_denied(&sim.admit(reaching.clone()), Code::OutsideNamespace, "admin namespace");
        sim.slip(reaching);
    }
    sim.apply(target(json!({"data": {"k": {}}})));
    [
        config_map("a/x", json!({"k": "own\n"})),
        config_map("b/x", json!({"k": "theirs\n"})),
        tenant_source("a/s", "t"),
        tenant_target("a/t", "merged"),
    ]
    .into_iter()
    .for_each(|object| _ = sim.apply(object));
    assert_eq!((sim.text("a/merged", "k"), sim.text("kube-system/aws-auth", "k")), (Some("own\n"), None));
}

#[test]
fn a_tenant_has_a_quota_of_resources() {
    let mut sim = Sim::empty();
    (0..32).for_each(|n| sim.put(tenant_source(&format!("a/s{n}"), "t")));
    assert_denied(&sim.admit(tenant_source("a/more", "t")), Code::TooManyResources, "32 MergeSources");
    assert!(sim.admit(tenant_source("a/s1", "u")).allowed() && sim.admit(tenant_source("b/s", "t")).allowed());
    let wide: Value = (0..200).map(|n| (format!("label-{n}"), "v".repeat(40))).collect();
    assert_denied(
        &sim.admit(with(tenant_source("b/s", "t"), json!({"spec": {"selector": wide}}))),
        Code::TooManyResources,
        "bytes of selectors",
    );
    let watch_ids = sim.snapshot.watch_ids();
    sim.put(with(tenant_source("a/more", "t"), json!({"spec": {"selector": {"new": "watch"}}})));
    assert_eq!(sim.snapshot.watch_ids(), watch_ids);
}

#[test]
fn a_spec_needs_the_rights_that_it_uses() {
    let sim = Sim::empty();
    let needed = |old: Option<Value>, new: Value| {
        let old = old.map(|old| sim.resource(&old));
        access::needed(
            &sim.snapshot,
            &Request { old: old.as_ref(), new: Some(&sim.resource(&new)), user: "u", now: after(0) },
        )
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
    };
    assert_eq!(
        needed(None, tenant_target("a/t", "x")),
        ["get", "update", "create"].map(|verb| format!("{verb} configmaps \"x\" in the namespace a"))
    );
    assert_eq!(
        needed(None, source("k")),
        [
            "update mergetargets \"main\" in the namespace default",
            "list configmaps in all namespaces",
            "update configmaps in all namespaces"
        ]
    );
    assert_eq!(needed(None, tenant_source("a/s", "t"))[1], "list configmaps in the namespace a");
    assert!(
        needed(Some(target(json!({}))), target(json!({"target": "mine"})))
            .contains(&"update configmaps \"aws-auth\" in the namespace kube-system".to_owned())
    );
    assert!(
        needed(Some(target(json!({}))), with(target(json!({})), json!({"metadata": {"labels": {"a": "b"}}})))
            .is_empty()
    );
}

#[test]
fn narrowing_a_source_needs_the_rights_for_what_it_selected_before() {
    let sim = Sim::empty();
    let pinned = with(source("k"), json!({"spec": {"namespaceSelector": {"kubernetes.io/metadata.name": "default"}}}));
    let (old, new) = (sim.resource(&source("k")), sim.resource(&pinned));
    let needed = access::needed(&sim.snapshot, &Request { old: Some(&old), new: Some(&new), user: "u", now: after(0) });
    assert!(needed.iter().any(|access| access.to_string() == "update configmaps in all namespaces"));
}
