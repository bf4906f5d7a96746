//! `doctor`, with each failure caused.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::access_entries::Both;
use crate::harness::*;

fn fails(cluster: &Cluster, flags: &str, what: &str) {
    eventually_holds(|| cluster.run(&format!("doctor{flags}"), "").out, &format!("FAIL  {what}"));
    assert_eq!(cluster.run(&format!("doctor{flags}"), "").code, 1);
}

#[test]
fn a_sound_install_passes_and_nothing_is_changed() {
    let mut cluster = Cluster::with_app();
    cluster.start(&["--leader-elect"]);
    eventually_holds(|| cluster.run("doctor", "").out, "12 passed, 0 failed, 1 not checked");
    let objects = || cluster.kubectl("get mergetargets,mergesources,configmaps -A -o json", "").ok().json();
    let before = objects();
    cluster.run("doctor", "").ok();
    assert_eq!(objects(), before);
}

#[test]
fn a_guard_that_fails_open_is_found() {
    let mut cluster = Cluster::with_app();
    cluster.server = None;
    fails(&cluster, "", "a broken aws-auth would be admitted");
    let out = cluster.run("doctor", "").out;
    assert_holds(&out, &["FAIL  the webhook for a broken MergeTarget", "FAIL  the webhook for a broken fragment"]);
}

#[test]
fn a_deleted_configuration_is_found() {
    let cluster = Cluster::with_app();
    cluster.remove_webhooks();
    for what in ["a broken MergeTarget would be", "a broken fragment for", "the mutating webhook is not reached"] {
        fails(&cluster, "", what);
    }
}

#[test]
fn missing_crds_are_found() {
    fails(&Cluster::bare(), "", "the CRDs are not installed");
}

#[test]
fn an_old_crd_is_found() {
    let mut cluster = Cluster::with_crds();
    cluster.plane.keep();
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suspend";
    let patch = json!([{"op": "remove", "path": field}]);
    cluster.kubectl("patch crd mergetargets.config.cmmc.k8s.cash.app --type=json --patch-file=/dev/stdin", patch).ok();
    fails(&cluster, "", "the CRDs are older");
}

#[test]
fn a_certificate_that_is_not_renewed_is_found() {
    let cluster = Cluster::installed("deploy");
    let mut parameters = rcgen::CertificateParams::default();
    parameters.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let pem = parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    let data = json!({"data": {"tls.crt": BASE64_STANDARD.encode(pem)}});
    cluster.api.put(&object("v1", "Secret", "mergegate-system/mergegate-tls", data)).unwrap();
    fails(&cluster, "", "the certificate ends at 2020");
}

#[test]
fn a_lease_that_nobody_renews_is_found() {
    let cluster = Cluster::installed("deploy");
    let spec =
        json!({"holderIdentity": "gone", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"});
    let name = "mergegate-system/6952adb5.cmmc.k8s.cash.app";
    cluster.apply(&object("coordination.k8s.io/v1", "Lease", name, json!({"spec": spec}))).ok();
    fails(&cluster, "", "no replica leads");
}

#[test]
fn a_right_that_the_server_lacks_is_named() {
    let cluster = Cluster::installed("deploy");
    cluster.kubectl("delete -n mergegate-system rolebinding mergegate", "").ok();
    fails(&cluster, "", "the server may not list secrets");
}

#[test]
fn access_that_remains_is_found() {
    let cluster = Cluster::with_app();
    cluster
        .api
        .call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": cluster.roles() + &role("leaked", "g")}}))
        .unwrap();
    cluster.api.call("PATCH", MAIN, &json!({"spec": {"policy": {"deniedArns": [arn("leaked")]}}})).unwrap();
    fails(&cluster, "", &format!("access remains for {}", arn("leaked")));
    fails(&cluster, "", "default/main is not synced");
}

#[test]
fn an_auditor_is_told_what_it_could_not_check_or_do() {
    let cluster = Cluster::with_app();
    let auditor = format!(" {}", cluster.service_account("auditor"));
    cluster
        .kubectl("create clusterrolebinding audit --clusterrole=mergegate-auditor --serviceaccount=default:auditor", "")
        .ok();
    fails(&cluster, &auditor, "you could not list a principal");
    assert_holds(
        &cluster.run(&format!("doctor{auditor}"), "").out,
        &["not checked: that a broken aws-auth is refused"],
    );
}

#[test]
fn a_way_in_besides_aws_auth_is_looked_for() {
    let both = Both::with_app("Mirror");
    assert_holds(&both.run("doctor", "").out, &["in EKS is this cluster", "FAIL  no access entry has"]);
    both.cluster.apply(&fragment("kube-system/x", &role("admin", "system:masters"))).ok();
    eventually_holds(|| both.run("doctor", "").out, "role/admin is an admin by its access entry");
}

#[test]
fn another_cluster_and_a_mode_that_does_not_fit_are_found() {
    let both = Both::new("Observe");
    both.eks.state().mode = Some("API");
    assert_holds(&both.run("doctor", "").out, &["FAIL  the cluster no longer reads aws-auth"]);
    let other = Both { cluster: Cluster::with_crds(), eks: both.eks };
    assert_holds(&other.run("doctor", "").out, &["FAIL  reading access entries"]);
}

#[test]
fn a_cluster_without_the_access_entries_to_write_is_found() {
    let both = Both::new("Mirror");
    both.eks.state().mode = Some("CONFIG_MAP");
    assert_holds(&both.run("doctor", "").out, &["FAIL  the cluster has no access entries to write"]);
}

#[test]
fn a_status_about_an_earlier_spec_is_not_believed() {
    let mut cluster = Cluster::with_app();
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
    cluster.server = None;
    cluster.remove_webhooks();
    cluster.api.call("PATCH", MAIN, &json!({"spec": {"policy": {"deniedArns": [arn("app")]}}})).unwrap();
    fails(&cluster, "", "the server has not yet answered the spec");
}

#[test]
fn without_a_cluster_it_exits_2() {
    assert_eq!(mergegate(&["doctor"], "").code, 2);
}
