//! Taking over a cluster that cmmc ran, with cmmc's flags.

use serde_json::json;

use crate::harness::*;

#[test]
fn no_mapping_is_lost_and_later_revocations_work() {
    let mut cluster = Cluster::with_crds();
    let init = NODE.to_owned() + &role("founder", "system:masters");
    // In cmmc's cache order, with a comment, a grant that our policy forbids, and a repeat.
    let texts = [
        ("c/x", format!("# ours\n{}", role("c", "c"))),
        ("a/x", role("a-admin", "system:masters")),
        ("b/x", role("b", "b")),
        ("b/y", role("b", "b")),
    ];
    let output: String = texts.iter().map(|(_, text)| text.as_str()).collect();
    let metadata = |object, metadata| with(object, json!({"metadata": metadata}));
    for (name, text) in &texts {
        cluster
            .api
            .create(&metadata(
                fragment(name, text),
                json!({"annotations": {"config.cmmc.k8s.cash.app/watched-by-merge-source": "default/maproles"}}),
            ))
            .unwrap();
    }
    cluster
        .api
        .create(&metadata(
            aws_auth(&(init.clone() + &output)),
            json!({"annotations": {"config.cmmc.k8s.cash.app/managed-by-merge-target": "default/main"}}),
        ))
        .unwrap();
    let ready = |reason: &str| json!([{"type": "Ready", "status": "True", "reason": reason, "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z"}]);
    for (object, kind, status) in [
        (
            target(json!({"data": {"mapAccounts": null}})),
            "target",
            json!({"newlyCreated": "NO", "data": {"mapRoles": {"init": init}, "mapUsers": {"newlyCreated": "YES"}}, "conditions": ready("targetUpdated")}),
        ),
        (source("mapRoles"), "source", json!({"output": output, "conditions": ready("outputAccumulated")})),
    ] {
        cluster
            .api
            .create(&metadata(
                object.clone(),
                json!({"finalizers": [format!("config.cmmc.k8s.cash.app/merge-{kind}-finalizer")]}),
            ))
            .unwrap();
        cluster.api.call("PATCH", &(path(&object) + "/status"), &json!({"status": status})).unwrap();
    }
    let versions = cluster.versions_of_aws_auth();

    cluster.plane.install("deploy", cluster.port).unwrap();
    let flags = "--leader-elect --merge-target-max-concurrent-reconciles=2 --merge-source-max-concurrent-reconciles 4 --zap-log-level=info --zap-encoder json --zap-devel --zap-stacktrace-level=panic";
    cluster.start(&flags.split(' ').collect::<Vec<_>>());
    eventually_holds(|| cluster.condition(MAIN, "cmmc/Validation"), "a/x mapRoles line 4");
    cluster.kubectl("annotate -n kube-system configmap aws-auth taken=over", "").ok();
    for version in versions.take_while(|version| version["metadata"]["annotations"]["taken"].is_null()) {
        let roles = version["data"]["mapRoles"].as_str().unwrap();
        assert!(
            ["node", "founder", "a-admin", "b", "c"].iter().all(|name| roles.contains(&format!("role/{name}\n"))),
            "{roles}"
        );
    }

    let metrics = cluster.server().metrics().unwrap();
    for series in [
        r#"cmmc_resource_sources{namespace="default",name="maproles",kind="MergeSource"} 4"#,
        r#"cmmc_resource_condition{namespace="default",name="main",kind="MergeTarget",type="Ready",status="Unknown"} 1"#,
        r#"mergegate_rejected_fragments{namespace="default",name="main"} 1"#,
        r#"mergegate_target_writes_total{namespace="default",name="main",result="ok"} 1"#,
        r#"mergegate_admission_findings_total{code="not-merged",severity="warning"}"#,
    ] {
        assert!(metrics.contains(series), "{series} in {metrics}");
    }
    assert_eq!(cluster.server().metric("mergegate_target_size_bytes").unwrap(), cluster.roles().len() as f64);
    let rules = crate::install::kustomize("deploy/monitoring");
    let used = rules
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("mergegate_") || word.starts_with("cmmc_"))
        // This one has a series only while a fragment is rejected. The dashboard's test has one.
        .filter(|word| *word != "mergegate_namespace_rejected_fragments");
    used.for_each(|name| assert!(metrics.contains(&format!("\n{name}")), "an alert uses {name}"));

    cluster.kubectl("delete configmaps --all-namespaces -l cmmc.k8s.cash.app/merge", "").ok();
    eventually(|| cluster.roles(), init);
}
