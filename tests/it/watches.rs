//! A server that cannot see says so, and sees again by itself.

use serde_json::json;

use crate::harness::*;
use crate::proxy::Proxy;

const CLUSTER_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/mergegate";

/// Takes the server's right to list and watch ConfigMaps away, and ends the watches that it has.
fn blind(cluster: &Cluster, proxy: &Proxy) {
    let mut role = cluster.api.get(CLUSTER_ROLE);
    role["rules"][0]["verbs"] = json!(["get", "patch"]);
    cluster.api.call("PUT", CLUSTER_ROLE, &role).unwrap();
    let can_list = "auth can-i list configmaps -A --as=system:serviceaccount:mergegate-system:mergegate";
    eventually(|| cluster.kubectl(can_list, "").out, "no\n");
    proxy.lose_replies();
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "cannot list resource \"configmaps\"");
}

fn with_app_behind_a_proxy() -> (Cluster, Proxy) {
    let (cluster, proxy) = Proxy::start();
    cluster.merge_aws_auth(json!({}));
    cluster.merge_app();
    (cluster, proxy)
}

#[test]
fn a_watch_that_fails_after_its_first_list_is_reported_until_it_works_again() {
    let (cluster, proxy) = with_app_behind_a_proxy();
    blind(&cluster, &proxy);
    assert!(cluster.condition(MAIN, "Synced").starts_with("False watchFailing"));
    assert!(cluster.condition(MAIN, "Ready").starts_with("False errorUpdating"));
    assert_eq!(cluster.gauge("mergegate_target_synced"), 0.);
    assert!(cluster.gauge("mergegate_watch_errors_total{watch=\"labelled\"") > 0.);

    cluster.delete_app();
    cluster.plane.install("deploy", cluster.port).unwrap();
    eventually(|| cluster.roles(), NODE);
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
    eventually(|| (cluster.gauge("mergegate_target_synced"), cluster.gauge("mergegate_watches_failing")), (1., 0.));
}

#[test]
fn denied_arns_work_while_fragments_cannot_be_watched() {
    let (cluster, proxy) = with_app_behind_a_proxy();
    blind(&cluster, &proxy);
    cluster.apply(&target(json!({"policy": {"deniedArns": [arn("app")]}}))).ok();
    eventually(|| cluster.roles(), NODE);
}

#[test]
fn a_watch_that_goes_silent_is_given_up() {
    let (cluster, proxy) = with_app_behind_a_proxy();
    proxy.silence();
    cluster.delete_app();
    eventually_holds(|| cluster.server().daemon.log(), "the watch has gone silent");
    eventually(|| cluster.roles(), NODE);
}

/// etcd goes back to a time when the fragment `a/x` was merged, from far ahead of that.
fn after_a_restore_of_etcd() -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    cluster.start_with(with_short_timers);
    cluster.merge_aws_auth(json!({}));
    cluster.merge_app();
    cluster.plane.back_up_etcd().unwrap();
    for n in 0..200 {
        cluster.api.put(&config_map("c/busy", json!({"n": n.to_string()}))).unwrap();
    }
    cluster.apply(&fragment("a/x", &role("later", "a"))).ok();
    eventually_holds(|| cluster.roles(), "role/later");
    cluster.plane.keep().restore_etcd().unwrap();
    cluster
}

#[test]
fn a_revocation_after_a_restore_of_etcd_is_seen() {
    let mut cluster = after_a_restore_of_etcd();
    cluster.plane.keep().restart_api_server().unwrap();
    cluster.delete_app();
    eventually(|| cluster.roles(), NODE);
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
}

#[test]
fn a_restore_of_etcd_is_noticed_even_if_no_watch_breaks() {
    let cluster = after_a_restore_of_etcd();
    eventually_holds(|| cluster.server().daemon.log(), "etcd has gone back");
}

#[test]
fn a_write_whose_reply_is_lost_is_audited_as_ours() {
    let (cluster, proxy) = with_app_behind_a_proxy();
    // A webhook that fails open holds the server's write for as long as its caller is kept waiting.
    let holder = std::net::TcpListener::bind(("127.0.0.1", 0)).unwrap();
    holder.set_nonblocking(true).unwrap();
    let webhook = json!({
        "name": "slow.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}],
        "matchConditions": [{"name": "target", "expression": "request.name == 'aws-auth'"}],
        "clientConfig": {"url": format!("https://{}", holder.local_addr().unwrap())},
    });
    let kind = "ValidatingWebhookConfiguration";
    cluster.apply(&object("admissionregistration.k8s.io/v1", kind, "slow", json!({"webhooks": [webhook]}))).ok();
    let mut round = 0;
    let held = xtask::wait_for("the write", || {
        if let Ok((held, _)) = holder.accept() {
            return Ok(held);
        }
        if round == 0 || cluster.roles().contains(&format!("role/r{round}\n")) {
            round += 1;
            cluster.apply(&fragment("b/x", &role(&format!("r{round}"), "b"))).ok();
        }
        anyhow::bail!("the webhook has not been called")
    });
    proxy.lose_replies();
    drop((held.unwrap(), holder));
    eventually_holds(|| cluster.events("b"), &format!("role/r{round}\": groups [] to [\"b\"]; fragment b/x; by admin"));
    assert!(!cluster.server().daemon.log().contains(r#""cause":"foreign""#));
}
