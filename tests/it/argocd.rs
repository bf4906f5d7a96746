//! `examples/argocd-rbac`, with teams that have rights in their own namespaces only.

use serde_json::{Value, json};

use crate::harness::*;

const KEY: &str = "policy.teams.csv";
const TARGET: &str = "argocd/argocd-rbac-cm";
const MERGE_TARGET: &str = "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/kube-system/mergetargets/argocd-rbac";
const MERGE: &str = "examples/argocd-rbac/merge.yaml";
/// Somebody else's lines in our key, without a final newline.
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
    cluster.text(TARGET, KEY)
}

/// With the example's MergeTarget, and the lines of the teams a and b.
fn sharing() -> Cluster {
    let cluster = Cluster::running();
    let existing = config_map(TARGET, json!({KEY: ADMINS, "policy.default": "role:readonly"}));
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
        "g, \"role:readonly\", role:a:dev",
        "g,\u{a0}role:readonly, role:a:dev",
        "g, a\"devs, role:a:dev",
        "p, role:a:dev, repositories, create, a/*, allow",
        "p, role:a:dev, clusters, *, a/*, allow",
        "p, role:a:dev, exec, get, a/*, allow",
        "p, role:a:dev, applications, action/restart, a/*, allow",
        "p, role:a:dev, applications, sync, a/MyApp, allow",
        "g, a-devs , role:a:dev",
        "g, a-devs, role:admin, role:a:dev",
    ] {
        let edited = rbac("a/rbac", &format!("{}\n{line}\n", own("a")));
        cluster.apply_as("dev-a", &edited).denied("a/rbac policy.csv line 3: breaks the MergeTarget's ");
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
    let edit = json!({"data": {KEY: "g, sre, role:admin\n"}});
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
    let patch = json!({"spec": {"policy": {"allowedGroups": ["x"]}, "data": {KEY: {"init": "g, x, y"}}}});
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
    let open =
        custom("MergeTarget", "kube-system/argocd-rbac", json!({"target": TARGET, "data": {KEY: {"format": "Lines"}}}));
    let shown = mergegate(&["diff", "--from", MERGE, "-"], open.to_string());
    assert_holds(&shown.out, &["- spec.data.policy.teams.csv.tenantSchema  LOOSENED"]);
}

#[test]
fn real_subjects_actions_and_resources_pass() {
    let subjects =
        ["/team/devs", "kim+ops@example.org", "auth0|123", "CiQwOGE4=", "\"cn=devs,ou=groups\"", "Équipe Paiement"];
    let rights = [
        "applications, action/apps/Deployment/restart, a/web-*",
        "applications, action//Pod/maintenance-off, a/other-namespace/web",
        "applications, action/*, a/*",
        "applications, delete/*/Pod/*/*, a/*",
        "applications, update/apps/Deployment/a/web, a/*",
        "exec, create, a/*",
        "repositories, get, a/https://git.example.org/a/web.git",
        "repositories, get, a/https://git.example.org/My%20Project/web",
        "applications, get, a/web-[0-9]",
        "clusters, get, a/*",
        "projects, get, a",
    ];
    let lines = subjects.map(|subject| format!("g, {subject}, role:a:dev\n")).concat()
        + &rights.map(|right| format!("p, role:a:dev, {right}, allow\n")).concat();
    mergegate(&["check", "--strict", MERGE, "-"], rbac("a/rbac", &lines).to_string()).ok();
}

#[test]
fn a_comment_that_swallows_only_some_lines_is_found_in_a_file() {
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x, namespace: a, labels: {cmmc.k8s.cash.app/merge: argocd-rbac}}\ndata:\n  policy.csv: >\n    g, one, role:a:dev\n\n    # The others\n    g, two, role:a:dev\n";
    let checked = mergegate(&["check", "--strict", MERGE, "-"], manifest);
    assert!(checked.code == 1 && checked.out.contains("a comment swallows"), "{checked:?}");
}

#[test]
fn a_direct_write_is_denied_only_for_the_bad_lines_that_it_adds() {
    let cluster = sharing();
    let write = |text: &str| {
        cluster
            .kubectl("patch -n argocd configmap argocd-rbac-cm --patch-file=/dev/stdin", json!({"data": {KEY: text}}))
    };
    write(&(policy(&cluster) + "g, kim role:readonly\n"))
        .denied("policy.teams.csv line 7: breaks the MergeTarget's jsonSchema");
    write(&(policy(&cluster) + "# A comment\ng, kim, role:readonly\n")).ok();
}

#[test]
fn a_copy_with_other_spacing_is_named_as_remaining_access() {
    let cluster = sharing();
    let respaced = policy(&cluster).replace("g, a-devs, role:a:dev", "g,a-devs,role:a:dev");
    cluster.api.call("PATCH", &path(&config_map(TARGET, json!({}))), &json!({"data": {KEY: respaced}})).unwrap();
    eventually_holds(|| policy(&cluster), "g, a-devs, role:a:dev");
    cluster.kubectl("delete --as=dev-a -n a configmap rbac", "").ok();
    let remaining = || cluster.api.get(MERGE_TARGET)["status"]["remaining"].clone();
    eventually(|| remaining()[0]["principal"].clone(), "g,a-devs,role:a:dev");
    assert_holds(&remaining().to_string(), &["\"lines\"", "kubectl edit -n argocd configmap argocd-rbac-cm"]);
    assert_eq!(cluster.gauge("mergegate_remaining_access"), 1.);
}

#[test]
fn argo_cds_chart_can_be_upgraded_beside_the_teams_lines() {
    let cluster = Cluster::running();
    let chart = tempfile::tempdir().unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: argo-cd, version: 1.0.0}").unwrap();
    let template = config_map(TARGET, json!({"policy.csv": "g, {{ .Values.admins }}, role:admin\n"}));
    std::fs::write(chart.path().join("templates/rbac.yaml"), template.to_string()).unwrap();
    let upgrade = |admins: &str| {
        let mut helm = tool("helm", chart.path());
        helm.env("KUBECONFIG", cluster.plane.kubeconfig()).args(["upgrade", "--install", "argo-cd"]).arg(chart.path());
        helm.args(["-n", "argocd", "--create-namespace", "--server-side=true", "--set", &format!("admins={admins}")]);
        Ran::of(helm, "").ok();
    };
    upgrade("platform");
    cluster.kubectl(&format!("apply -f {MERGE}"), "").ok();
    cluster.apply(&rbac("a/rbac", &own("a"))).ok();
    eventually(|| policy(&cluster), own("a") + "\n");
    upgrade("sre");
    assert_eq!(
        (cluster.text(TARGET, "policy.csv"), policy(&cluster)),
        ("g, sre, role:admin\n".into(), own("a") + "\n")
    );
}
