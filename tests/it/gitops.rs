//! What GitOps tools do and read: generated names, pruning, and health checks.

use serde_json::{Value, json};
use xtask::control_plane::documents;
use xtask::process::isolated;
use xtask::tools::Set;

use crate::harness::*;

/// What kustomize builds from a generator whose file maps `app` to `group`.
fn generated(group: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let generator = json!({"name": "roles", "namespace": "a", "files": ["mapRoles"], "options": {"labels": {"cmmc.k8s.cash.app/merge": "mapRoles"}}});
    std::fs::write(folder.path().join("kustomization.yaml"), json!({"configMapGenerator": [generator]}).to_string())
        .unwrap();
    std::fs::write(folder.path().join("mapRoles"), role("app", group)).unwrap();
    crate::install::kustomize(folder.path().to_str().unwrap())
}

#[test]
fn a_generated_fragment_is_changed_with_no_gap_in_access() {
    let cluster = Cluster::merging(json!({}));
    let apply = |group| {
        cluster.kubectl(
            "apply --prune --prune-allowlist=core/v1/ConfigMap -l cmmc.k8s.cash.app/merge -n a -f -",
            generated(group),
        )
    };
    apply("admins").ok();
    eventually_holds(|| cluster.roles(), "admins");
    let versions = cluster.versions_of_aws_auth();
    apply("viewers").warned("this one waits");
    let texts = versions.map(|version| version["data"]["mapRoles"].as_str().unwrap().to_owned());
    let changed = texts.skip_while(|text| !text.contains("admins")).find(|text| !text.contains("admins"));
    assert_eq!(changed.unwrap(), NODE.to_owned() + &role("app", "viewers"));
}

#[test]
fn files_that_hold_both_versions_are_an_error() {
    let ran = mergegate(&["check", "--output=json", "-"], generated("admins") + "---\n" + &generated("viewers"));
    assert_eq!((ran.code, &ran.json()["findings"][0]["code"]), (1, &json!("conflict")));
}

fn shipped(file: &str) -> Value {
    documents(&std::fs::read_to_string(xtask::root().join("deploy/gitops").join(file)).unwrap()).unwrap().remove(0)
}

fn as_lua(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("{{{}}}", Vec::from_iter(items.iter().map(as_lua)).join(",")),
        Value::Object(fields) => {
            format!(
                "{{{}}}",
                Vec::from_iter(fields.iter().map(|(name, value)| format!("[{name:?}]={}", as_lua(value)))).join(",")
            )
        }
        scalar => scalar.to_string(),
    }
}

fn argo_health(object: &Value) -> String {
    let script =
        shipped("argocd-cm.yaml")["data"]["resource.customizations.health.config.cmmc.k8s.cash.app_MergeTarget"]
            .clone();
    let program = format!(
        "obj = {}\nlocal function health()\n{}\nend\nio.write(health().status)",
        as_lua(object),
        script.as_str().unwrap()
    );
    Ran::of(isolated(Set::Lua.program("lua").unwrap(), "/nonexistent".as_ref()), program).ok().out
}

/// Has the API server evaluate Flux's expressions in Flux's order, and give the result as a denial.
fn install_flux_checks(cluster: &Cluster) {
    let checks = &shipped("flux.yaml")["spec"]["healthCheckExprs"][0];
    let branches = ["inProgress", "failed", "current"]
        .map(|name| format!("({}) ? 'is {name}' : ", checks[name].as_str().unwrap()));
    let verdict = format!(
        "[object.status].map(status, [object.metadata].map(metadata, {}'is waiting')[0])[0]",
        branches.concat()
    );
    let policy = json!({
        "matchConstraints": {"resourceRules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["mergetargets"], "operations": ["UPDATE"]}]},
        "matchConditions": [{"name": "dry-run", "expression": "request.dryRun"}],
        "validations": [{"expression": "false", "messageExpression": verdict}],
    });
    let version = "admissionregistration.k8s.io/v1";
    let binding = json!({"policyName": "flux", "validationActions": ["Deny"]});
    cluster.apply(&object(version, "ValidatingAdmissionPolicy", "flux", json!({"spec": policy}))).ok();
    cluster.apply(&object(version, "ValidatingAdmissionPolicyBinding", "flux", json!({"spec": binding}))).ok();
}

#[track_caller]
fn expect_health(cluster: &Cluster, flux: &str, argo: &str) {
    let dry_run = || cluster.kubectl("label mergetarget main probe=yes --dry-run=server", "").err;
    eventually_holds(dry_run, &format!("denied request: is {flux}"));
    eventually(|| argo_health(&cluster.api.get(MAIN)), argo);
}

#[test]
fn the_health_checks_follow_synced_and_ignore_a_tenants_typo() {
    let mut cluster = Cluster::with_app();
    cluster.remove_webhooks();
    install_flux_checks(&cluster);
    cluster.apply(&fragment("b/x", "- rolearn: typo")).ok();
    eventually_holds(|| cluster.condition(MAIN, "Ready"), "Unknown partialUpdate");
    expect_health(&cluster, "current", "Healthy");

    cluster.api.put(&aws_auth("- oops: [")).unwrap();
    expect_health(&cluster, "waiting", "Degraded");

    cluster.server = None;
    cluster.apply(&target(json!({"labels": {"not a label": "x"}}))).ok();
    expect_health(&cluster, "inProgress", "Progressing");
    cluster.start(&[]);
    expect_health(&cluster, "failed", "Degraded");
}

#[test]
fn while_no_replica_answers_an_unchanged_fragment_passes_a_dry_run_and_a_changed_one_does_not() {
    let mut cluster = Cluster::merging(json!({}));
    let other = json!({"selector": {"roles": "yes"}, "source": {"data": "mapRoles"}, "target": {"name": "main"}});
    cluster.apply(&custom("MergeSource", "default/other", other)).ok();
    let selected = labelled(config_map("b/x", json!({"mapRoles": role("b", "b")})), json!({"roles": "yes"}));
    eventually(|| cluster.times_sent(&selected), 1.);
    let sync = |cluster: &Cluster, flags: &str, object: &Value| {
        cluster.kubectl(&format!("apply --server-side --field-manager=kustomize-controller {flags} -f -"), object)
    };
    let fragments = [fragment("a/x", &role("app", "a")), selected];
    for (name, fragment) in ["a/x", "b/x"].iter().zip(&fragments) {
        sync(&cluster, "", fragment).ok();
        eventually(|| cluster.status(name), "Merged");
    }
    cluster.server = None;
    for fragment in fragments {
        sync(&cluster, "--dry-run=server", &fragment).ok();
        for change in [
            json!({"data": {"mapRoles": "[]"}}),
            json!({"binaryData": {"mapUsers": "AA=="}}),
            json!({"metadata": {"labels": {"more": "x"}}}),
            json!({"metadata": {"annotations": {"mergegate.io/expires": "2099-01-01T00:00:00Z"}}}),
        ] {
            sync(&cluster, "--dry-run=server", &with(fragment.clone(), change)).refused();
        }
    }
}

#[test]
fn a_controller_that_replaces_a_fragment_at_each_change_is_not_fought() {
    let cluster = Cluster::with_app();
    cluster.remove_webhooks();
    let mut replacements = 0;
    // Each edit of another fragment takes the server through a round of annotating.
    for round in 0..12 {
        if !cluster.api.get(&path(&fragment("a/x", "")))["metadata"]["annotations"].is_null() {
            cluster.api.put(&fragment("a/x", &role("app", "a"))).unwrap();
            replacements += 1;
        }
        let other = format!("b/r{round}");
        cluster.api.put(&fragment(&other, "[]")).unwrap();
        eventually(|| cluster.status(&other), "Merged");
    }
    assert!(replacements <= 8, "{replacements}");
    eventually(|| cluster.status("a/x"), "Merged");
}
