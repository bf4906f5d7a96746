//! What one namespace may cost, and that real use stays well inside it.

use serde_json::{Value, json};

use super::*;

/// A tenant's own merge of the key `name`, in namespace `a`.
fn own_merge(sim: &mut Sim, name: &str, settings: Value) {
    let source =
        json!({"selector": {"cmmc.k8s.cash.app/merge": name}, "source": {"data": name}, "target": {"name": name}});
    sim.put(custom("MergeTarget", &format!("a/{name}"), json!({"target": name, "data": {name: settings}})));
    sim.put(custom("MergeSource", &format!("a/{name}"), source));
}

/// A short text that takes about 15 MiB of the allowance.
fn aliased() -> String {
    format!("a: &a [{}]\nb: [{}]\n", "1,".repeat(700), "*a,".repeat(340))
}

fn with_budget_used_up() -> Sim {
    let mut sim = with_node_and_app();
    own_merge(&mut sim, "first", json!({"format": "HelmValues"}));
    own_merge(&mut sim, "second", json!({"format": "HelmValues"}));
    for n in 0..3 {
        sim.slip(fragment_of(&format!("a/f{n}"), "first", &aliased()));
    }
    sim
}

#[test]
fn a_values_file_of_one_megabyte_is_merged() {
    let mut sim = Sim::empty();
    own_merge(&mut sim, "values", json!({"format": "HelmValues"}));
    let service = |n| format!("s{n}:\n  image:\n    tag: v{n}\n  ports:\n  - 80\n  - 443\n  enabled: true\n");
    let text: String = (0..14_000).map(service).collect();
    assert!(text.len() > 990_000, "{}", text.len());
    sim.apply(fragment_of("a/x", "values", &text));
    assert!(sim.text("a/values", "values") == Some(&text));
}

#[test]
fn five_thousand_small_fragments_of_one_namespace_are_merged_and_leave_room_for_more() {
    for format in ["HelmValues", "Yaml", "Text"] {
        let mut sim = Sim::empty();
        own_merge(&mut sim, "values", json!({"format": format}));
        let team = |n| fragment_of(&format!("a/f{n}"), "values", &format!("teams:\n  t{n}:\n    replicas: {n}\n"));
        (0..5000).for_each(|n| sim.put(team(n)));
        assert_clean(&sim.apply(team(5000)));
        assert_eq!(sim.text("a/values", "values").unwrap().matches("replicas").count(), 5001, "{format}");
    }
}

#[test]
fn a_namespaces_own_merge_targets_share_one_budget() {
    let verdict = with_budget_used_up().admit(fragment_of("a/more", "second", "a: 1"));
    assert_denied(&verdict, Code::NamespaceBudget, "the namespace a has used up");
}

#[test]
fn what_a_namespace_spends_on_itself_does_not_crowd_it_out_of_aws_auth() {
    let mut sim = with_budget_used_up();
    sim.apply(fragment("a/x", &role("app", "edited")));
    assert_eq!(sim.roles(), NODE.to_owned() + &role("app", "edited"));
}

#[test]
fn deleting_fragments_gives_the_budget_back() {
    let mut sim = with_budget_used_up();
    sim.remove("ConfigMap", "a/f1");
    sim.remove("ConfigMap", "a/f2");
    sim.settle();
    assert_clean(&sim.apply(fragment_of("a/more", "second", "a: 1")));
}

/// Faulty fragments that use up the namespace `a`'s allowance in aws-auth.
fn crowd_aws_auth(sim: &mut Sim) {
    (0..3).for_each(|n| sim.put(fragment(&format!("a/f{n}"), &aliased())));
}

#[test]
fn a_namespace_over_its_budget_takes_nothing_from_another() {
    let mut sim = with_node_and_app();
    crowd_aws_auth(&mut sim);
    assert_denied(&sim.admit(fragment("a/y", &role("more", "a"))), Code::NamespaceBudget, "used up");
    assert_clean(&sim.admit(fragment("b/y", &role("more", "b"))));
}

#[test]
fn a_fragment_over_the_budget_is_still_revoked_by_deletion_and_by_denied_arns() {
    let mut sim = with_node_and_app();
    sim.apply(fragment("a/y", &role("other", "a")));
    for name in ["a/x", "a/y"] {
        sim.patch("ConfigMap", name, json!({"data": {"mapRoles": aliased() + &"#".repeat(1_000_000)}}));
    }
    crowd_aws_auth(&mut sim);
    sim.settle();
    assert!(sim.rejected().iter().any(|(_, code)| *code == Code::NamespaceBudget), "{:?}", sim.rejected());
    assert_eq!(sim.roles().matches("rolearn").count(), 3);

    sim.remove("ConfigMap", "a/y");
    sim.slip(target(json!({"policy": {"deniedArns": [arn("app")]}})));
    assert_eq!(sim.roles(), NODE);
}

#[test]
fn the_items_of_an_azure_class_share_the_limit_on_nodes() {
    let item = format!("  - |\n    {}\n", aliased().replace('\n', "\n    "));
    let parameters =
        json!({"keyvaultName": "vault", "tenantID": "t", "objects": format!("array:\n{}", item.repeat(3))});
    let class = json!({
        "apiVersion": "secrets-store.csi.x-k8s.io/v1", "kind": "SecretProviderClass",
        "metadata": {"namespace": "a", "name": "x"}, "spec": {"provider": "azure", "parameters": parameters},
    });
    let findings = Sim::empty().admit(class).findings;
    assert!(findings.iter().any(|finding| finding.code == Code::YamlLimit), "{findings:?}");
}
