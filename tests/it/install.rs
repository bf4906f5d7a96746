//! The manifests, the chart, upgrading and uninstalling.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use xtask::control_plane::documents;
use xtask::process::isolated;
use xtask::tools::Set;

use crate::harness::*;

pub fn by_name(yaml: &str) -> BTreeMap<String, Value> {
    let named = |object: Value| {
        (format!("{} {}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap()), object)
    };
    documents(yaml).unwrap().into_iter().filter(|object| object["kind"] != "Namespace").map(named).collect()
}

pub fn kustomize(folder: &str) -> String {
    let mut kubectl = isolated(Set::ControlPlane.program("kubectl").unwrap(), "/nonexistent".as_ref());
    kubectl.current_dir(xtask::root()).args(["kustomize", folder]);
    Ran::of(kubectl, "").ok().out
}

fn run(name: &str, arguments: &str) -> Ran {
    let home = tempfile::tempdir().unwrap();
    let mut command = tool(name, home.path());
    command.args(arguments.split_whitespace());
    Ran::of(command, "")
}

fn chart(values: &str) -> Ran {
    let flags = "--namespace mergegate-system --include-crds --kube-version 1.34.0";
    run("helm", &format!("template any deploy/chart {flags} {values}"))
}

fn pod(values: &str) -> Value {
    by_name(&chart(values).ok().out)["Deployment mergegate"]["spec"]["template"].clone()
}

#[test]
fn the_chart_annotates_its_pods() {
    assert_eq!(pod("--set-string podAnnotations.scrape=true")["metadata"]["annotations"], json!({"scrape": "true"}));
}

#[test]
fn on_fargate_the_pods_request_all_that_they_may_use() {
    let size = json!({"cpu": "500m", "memory": "512Mi"});
    assert_eq!(
        pod("--set fargate=true")["spec"]["containers"][0]["resources"],
        json!({"requests": size, "limits": size})
    );
}

#[test]
fn the_chart_refuses_what_fargate_lacks() {
    assert_holds(&chart("--set fargate=true,hostNetwork=true").err, &["no host network"]);
    assert_holds(&chart("--set fargate=true,eks.cluster=prod").err, &["give eks.roleArn"]);
    chart("--set fargate=true,eks.cluster=prod,eks.roleArn=role").ok();
}

#[test]
fn the_pods_tolerate_the_taint_of_auto_modes_system_pool() {
    assert_eq!(pod("")["spec"]["tolerations"], json!([{"key": "CriticalAddonsOnly", "operator": "Exists"}]));
}

#[test]
fn the_chart_pins_its_image_to_a_whole_digest() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    let image = &pod(&format!("--set image.tag=next,image.digest={digest}"))["spec"]["containers"][0]["image"];
    assert_eq!(*image, format!("mergegate:next@{digest}"));
    assert_holds(&chart("--set image.digest=abab").err, &["digest", "pattern"]);
}

#[test]
fn the_chart_and_kustomize_install_the_same_thing() {
    for (folders, values) in [
        (&["deploy"][..], ""),
        (&["deploy/host-network"], "--set hostNetwork=true"),
        (&["deploy/with-secrets"], "--set withSecrets=true"),
        (
            &["deploy/access-entries"],
            "--set eks.cluster=CLUSTER,eks.region=REGION,eks.roleArn=arn:aws:iam::ACCOUNT:role/mergegate",
        ),
        (&["certs"], "--set certManager=true"),
        (&["deploy", "deploy/monitoring"], "--set monitoring=true"),
    ] {
        let (kustomized, charted) = (
            by_name(&folders.iter().map(|folder| kustomize(folder)).collect::<Vec<_>>().join("---\n")),
            by_name(&chart(values).ok().out),
        );
        assert_eq!(Vec::from_iter(kustomized.keys()), Vec::from_iter(charted.keys()));
        kustomized.iter().for_each(|(name, object)| assert_eq!(object, &charted[name], "{name} in {folders:?}"));
    }
    assert_eq!(
        by_name(&chart("--set serviceAccountAnnotations.a=b").ok().out)["ServiceAccount mergegate"]["metadata"]["annotations"],
        json!({"a": "b"})
    );
    assert!(
        chart("--set replica=3").err.contains("replica") && chart("--set ports.webhook=443").err.contains("minimum")
    );
    assert!(kustomize("deploy").contains(&format!("image: mergegate:{}\n", env!("CARGO_PKG_VERSION"))));
    run("helm", "lint --strict deploy/chart --kube-version 1.34.0").ok();
}

#[test]
fn alert_rules_pass_their_checker() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("rules.yaml"),
        by_name(&kustomize("deploy/monitoring"))["PrometheusRule mergegate"]["spec"].to_string(),
    )
    .unwrap();
    std::fs::copy(xtask::root().join("tests/fixtures/alerts.yaml"), folder.path().join("alerts.yaml")).unwrap();
    for arguments in [["check", "rules", "rules.yaml"], ["test", "rules", "alerts.yaml"]] {
        let mut promtool = isolated(xtask::tools::promtool().unwrap(), folder.path());
        promtool.current_dir(folder.path()).args(arguments);
        Ran::of(promtool, "").ok();
    }
}

#[test]
fn the_control_plane_has_the_version_that_was_chosen() {
    let version = Cluster::with_crds().api.get("/version");
    let running = format!("{}.{}.", version["major"].as_str().unwrap(), version["minor"].as_str().unwrap());
    assert!(format!("{}.", xtask::tools::kubernetes_version()).starts_with(&running), "{version}");
}

#[test]
fn a_helm_upgrade_changes_nothing_and_uninstalling_leaves_aws_auth() {
    let mut cluster = Cluster::bare();
    let port = cluster.port;
    let helm = |cluster: &Cluster, arguments: &str| {
        let mut command = cluster.plane.command(Set::Test.program("helm").unwrap());
        command.args(arguments.split_whitespace()).args(["--namespace", "mergegate-system"]);
        Ran::of(command, "").ok();
    };
    cluster.kubectl("apply -f deploy/base/namespace.yaml", "").ok();
    helm(&cluster, &format!("install mergegate deploy/chart --set ports.webhook={port}"));
    cluster
        .api
        .call(
            "PATCH",
            "/api/v1/namespaces/mergegate-system/services/mergegate",
            &json!({"spec": {"type": "ExternalName", "externalName": "localhost"}}),
        )
        .unwrap();
    cluster.start(&["--leader-elect"]);
    cluster.merge_aws_auth(json!({}));

    // The namespace enforces the restricted profile, which the pod passes and a looser one does not.
    let pod = with(
        cluster.kubectl("get -n mergegate-system deployment mergegate -o json", "").json()["spec"]["template"].clone(),
        object("v1", "Pod", "mergegate-system/probe", json!({})),
    );
    cluster.kubectl("create --dry-run=server -f -", &pod).ok();
    assert!(
        cluster
            .kubectl("create --dry-run=server -f -", with(pod, json!({"spec": {"hostNetwork": true}})))
            .err
            .contains("PodSecurity")
    );

    let own_selector = with(
        source("mapRoles"),
        json!({"metadata": {"name": "own"}, "spec": {"selector": {"cmmc.k8s.cash.app/merge": null, "own": "yes"}}}),
    );
    cluster
        .apply(&list([
            fragment("a/x", &role("app", "a")),
            own_selector,
            custom("MergeTarget", "b/t", json!({"target": "t"})),
        ]))
        .ok();
    eventually(|| cluster.api.get(VALIDATING)["webhooks"].as_array().unwrap().len(), 10);
    eventually_holds(|| cluster.roles(), "role/app");
    let (configuration, merged) = (cluster.api.get(VALIDATING), cluster.api.get(AWS_AUTH)["data"].clone());
    helm(&cluster, "upgrade mergegate deploy/chart --reuse-values --set image.tag=next");
    let after = cluster.api.get(VALIDATING);
    assert_eq!(
        (&after["webhooks"], &after["metadata"]["generation"]),
        (&configuration["webhooks"], &configuration["metadata"]["generation"])
    );

    // The documented order: the CRDs while the server runs, and then the rest.
    cluster.kubectl("delete -f crds", "").ok();
    eventually(
        || {
            cluster.api.get(&path(&fragment("a/x", "")))["metadata"]["annotations"]
                .to_string()
                .contains("watched-by-merge-source\":")
        },
        false,
    );
    helm(&cluster, "uninstall mergegate");
    assert_eq!(cluster.api.get(AWS_AUTH)["data"], merged);
    assert!(
        !cluster.api.get(AWS_AUTH)["metadata"]["annotations"].to_string().contains("managed-by")
            && cluster.api.get(VALIDATING).is_null()
    );
    assert_eq!(cluster.kubectl("get crds -o name", "").out, "");
}
