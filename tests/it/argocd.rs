//! `examples/argocd-rbac`, with teams that have rights in their own namespaces only.

use serde_json::{Value, json};

use crate::harness::*;

const TARGET: &str = "argocd/argocd-rbac-cm";
const MERGE_TARGET: &str = "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/kube-system/mergetargets/argocd-rbac";
const MERGE: &str = "examples/argocd-rbac/merge.yaml";
/// Without a final newline, as Argo CD's chart can leave it.
const ADMINS: &str = "# The platform team\ng, platform, role:admin";

fn rbac(name: &str, text: &str) -> Value {
    labelled(config_map(name, json!({"policy.csv": text})), json!({"cmmc.k8s.cash.app/merge": "argocd-rbac"}))
}

/// Lines that the namespace may have, without a final newline.
fn own(namespace: &str) -> String {
    format!(
        "p, role:{namespace}:dev, applications, sync, {namespace}/*, allow\ng, {namespace}-devs, role:{namespace}:dev"
    )
}

fn policy(cluster: &Cluster) -> String {
    cluster.text(TARGET, "policy.csv")
}

/// With the example's MergeTarget, and the lines of the teams a and b.
fn sharing() -> Cluster {
    let cluster = Cluster::running();
    let existing = config_map(TARGET, json!({"policy.csv": ADMINS, "policy.default": "role:readonly"}));
    cluster.apply(&list([object("v1", "Namespace", "argocd", json!({})), existing])).ok();
    assert_eq!(cluster.kubectl(&format!("apply -f {MERGE}"), "").ok().err.matches("no effect").count(), 0);
    eventually_holds(|| cluster.condition(MERGE_TARGET, "cmmc/Validation"), "1 MergeSources");
    for team in ["a", "b"] {
        cluster.tenant(team);
        let applied = cluster.apply_as(&format!("dev-{team}"), &rbac(&format!("{team}/rbac"), &own(team)));
        assert_eq!(applied.ok().err, "");
    }
    eventually(|| policy(&cluster), format!("{ADMINS}\n{}\n{}\n", own("a"), own("b")));
    cluster
}

#[test]
fn a_team_is_kept_to_its_own_project() {
    let cluster = sharing();
    for line in [
        "g, a-devs, role:admin",
        "g, a-devs, role:b:dev",
        "p, role:a:dev, applications, *, b/*, allow",
        "p, role:a:dev, applications, *, */*, allow",
        "p, role:a:dev, applications, *, a*/*, allow",
        "p, role:b:dev, applications, *, a/*, allow",
        "p, role:a:dev, projects, update, a, allow",
        "p, role:a:dev, applicationsets, create, a/*, allow",
        "p, role:a:dev, *, *, a/*, allow",
        "p, role:a:dev, applications, *, a/*, deny",
        "g, role:readonly, role:a:dev",
        "g, a\"devs, role:a:dev",
        "g, a-devs, role:admin, role:a:dev",
    ] {
        let edited = rbac("a/rbac", &format!("{}\n{line}\n", own("a")));
        cluster.apply_as("dev-a", &edited).denied("a/rbac policy.csv line 3: breaks the MergeTarget's tenantSchema");
    }
    cluster.apply_as("dev-a", &rbac("a/rbac", "g, a-devs, role:admin")).denied("or \"g, GROUP, role:a:NAME\"");
    cluster.apply_as("dev-a", &rbac("a/rbac", "# x\rg, a-devs, role:admin")).denied("U+000D");
}

#[test]
fn a_team_cannot_reach_the_target_through_a_merge_target_of_its_own() {
    let cluster = sharing();
    let spec = json!({"target": TARGET, "data": {"policy.a.csv": {"init": "g, a-devs, role:admin"}}});
    cluster.apply_as("dev-a", &custom("MergeTarget", "a/own", spec)).denied("is in another namespace");
}

#[test]
fn a_line_that_gets_past_the_webhook_is_not_merged_and_stops_no_revocation() {
    let cluster = sharing();
    cluster.remove_webhooks();
    let kept = "g, a-devs, role:a:dev";
    cluster.apply_as("dev-a", &rbac("a/rbac", &format!("{kept}\ng, a-devs, role:admin"))).ok();
    cluster.kubectl("delete --as=dev-b -n b configmap rbac", "").ok();
    eventually(|| policy(&cluster), format!("{ADMINS}\n{kept}\n"));
    eventually_holds(|| cluster.status("a/rbac"), "Partial: a/rbac policy.csv line 2");
    eventually(|| cluster.api.get(MERGE_TARGET)["status"]["rejected"][0]["object"].clone(), "a/rbac");
    eventually_holds(|| cluster.condition(MERGE_TARGET, "Synced"), "True");
}

#[test]
fn the_admins_line_can_be_replaced_and_the_teams_lines_come_back() {
    let cluster = sharing();
    let edit = json!({"data": {"policy.csv": "g, sre, role:admin\n"}});
    cluster
        .apply(&with(config_map(TARGET, json!({})), edit))
        .warned("belongs to a/rbac policy.csv: it will be restored");
    eventually(|| policy(&cluster), format!("g, sre, role:admin\n{}\n{}\n", own("a"), own("b")));
    eventually_holds(|| cluster.events("a"), "rbac EntryRestored");
    cluster.kubectl(&format!("delete -f {MERGE}"), "").ok();
    assert_eq!(policy(&cluster), "g, sre, role:admin\n");
}

#[test]
fn lines_go_when_their_fragment_was_deleted_while_the_server_was_down() {
    let mut cluster = sharing();
    cluster.server = None;
    cluster.kubectl("delete --as=dev-a -n a configmap rbac", "").ok();
    cluster.start(&[]);
    eventually(|| policy(&cluster), format!("{ADMINS}\n{}\n", own("b")));
    assert_eq!(cluster.text(TARGET, "policy.default"), "role:readonly");
}

#[test]
fn lines_go_when_their_fragment_expires() {
    let cluster = sharing();
    cluster.apply_as("dev-a", &expiring(rbac("a/rbac", &own("a")), 5)).ok();
    eventually(|| policy(&cluster), format!("{ADMINS}\n{}\n", own("b")));
    eventually_holds(|| cluster.status("a/rbac"), "Expired");
}

#[test]
fn the_status_names_a_policy_and_an_init_that_do_nothing() {
    let cluster = sharing();
    let patch = json!({"spec": {"policy": {"allowedGroups": ["x"]}, "data": {"policy.csv": {"init": "g, x, y"}}}});
    let patched =
        cluster.kubectl("patch -n kube-system mergetarget argocd-rbac --type=merge --patch-file=/dev/stdin", patch);
    for says in ["no effect from allowedGroups", "init: it has no effect"] {
        patched.warned(says);
        eventually_holds(|| cluster.api.get(MERGE_TARGET)["status"]["notes"].to_string(), says);
    }
}

#[test]
fn a_namespace_gains_nothing_by_its_name() {
    for (name, line) in
        [("admin/x", "g, me, role:admin"), ("default/x", "p, role:default:x, applications, *, default/*, allow")]
    {
        let checked = mergegate(&["check", "-o", "json", MERGE, "-"], rbac(name, line).to_string());
        assert_eq!((checked.code, &checked.json()["findings"][0]["code"]), (1, &json!("schema")), "{checked:?}");
    }
}

#[test]
fn diff_lists_each_line_that_comes_or_goes() {
    let edited = rbac(
        "team-b/argocd-rbac",
        "p, role:team-b:deployer, applications, sync, team-b/*, allow\ng, new, role:team-b:deployer",
    );
    let shown = mergegate(&["diff", "-o", "json", "--from", "examples/argocd-rbac", MERGE, "-"], edited.to_string());
    let changes = shown.json()["changes"].as_array().unwrap().clone();
    let side = |side: &str| Vec::from_iter(changes.iter().filter_map(|change| change[side].as_str()));
    assert_eq!(side("after"), ["g, new, role:team-b:deployer"]);
    assert_eq!(side("before").len(), 4);
    assert!(side("before").contains(&"g, team-b-ci, role:team-b:deployer"));
}

#[test]
fn diff_calls_dropping_the_tenant_schema_a_loosening() {
    let open = custom(
        "MergeTarget",
        "kube-system/argocd-rbac",
        json!({"target": TARGET, "data": {"policy.csv": {"format": "Lines"}}}),
    );
    let shown = mergegate(&["diff", "--from", MERGE, "-"], open.to_string());
    assert_holds(&shown.out, &["- spec.data.policy.csv.tenantSchema  LOOSENED"]);
}
