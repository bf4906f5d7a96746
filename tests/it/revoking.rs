//! Nothing holds up a revocation, and whatever stops a write is reported.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

const PARTS: &str = "/api/v1/namespaces/mergegate-system/secrets?labelSelector=mergegate.io%2Frecord-part";

fn parts(cluster: &Cluster) -> usize {
    cluster.api.get(PARTS)["items"].as_array().unwrap().len()
}

#[test]
fn thousands_of_fragments_with_long_names_hold_up_no_revocation() {
    let mut cluster = Cluster::installed("deploy");
    cluster.remove_webhooks();
    let mut random = fastrand::Rng::with_seed(1);
    for n in 0..6250 {
        let name: String = std::iter::repeat_with(|| random.alphanumeric().to_ascii_lowercase()).take(250).collect();
        cluster.api.create(&fragment(&format!("b/{name}"), &format!("- rolearn: {}", arn(&n.to_string())))).unwrap();
    }
    cluster.api.create(&fragment("a/x", &role("app", "a"))).unwrap();
    cluster.start(&[]);
    cluster.merge_aws_auth(json!({"policy": {"maxBytesPerNamespace": 700_000}}));
    eventually(|| cluster.roles().matches("rolearn").count(), 6252);
    eventually(|| parts(&cluster) > 0, true);
    cluster.delete_app();
    eventually(|| cluster.roles().contains("role/app"), false);
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
}

#[test]
fn a_record_of_several_secrets_is_read_back_and_deleted_whole() {
    let mut cluster = Cluster::installed("deploy/with-secrets");
    cluster.start(&[]);
    let mut noise = vec![0; 950_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let secret = |name: &str, bytes: &[u8]| {
        labelled(
            object("v1", "Secret", name, json!({"data": {"k": BASE64_STANDARD.encode(bytes)}})),
            json!({"part": "of"}),
        )
    };
    let (large, small) = (secret("a/large", &noise), secret("a/small", b"small"));
    [&large, &small].into_iter().for_each(|secret| _ = cluster.api.create(secret).unwrap());
    let target = custom("MergeTarget", "a/t", json!({"kind": "Secret", "target": "out", "data": {"k": {}}}));
    let source =
        json!({"selector": {"part": "of"}, "source": {"kind": "Secret", "data": "k"}, "target": {"name": "t"}});
    cluster.apply(&list([custom("MergeSource", "a/s", source), target.clone()])).ok();
    let merged = |cluster: &Cluster| {
        BASE64_STANDARD
            .decode(cluster.api.get("/api/v1/namespaces/a/secrets/out")["data"]["k"].as_str().unwrap_or_default())
            .unwrap()
    };
    eventually(|| (merged(&cluster).len(), parts(&cluster)), (950_005, 1));

    // Only the record can tell that this fragment was deleted, and is no orphan.
    cluster.server = None;
    cluster.api.delete(&path(&small)).unwrap();
    cluster.start(&[]);
    eventually(|| merged(&cluster) == noise, true);
    cluster.kubectl("delete -f -", target).ok();
    assert_eq!((cluster.records().len(), parts(&cluster)), (0, 0));
}

#[test]
fn a_record_that_cannot_be_stored_holds_up_grants_and_no_revocation() {
    let cluster = Cluster::with_app();
    cluster.apply(&fragment("c/x", &role("second", "c"))).ok();
    eventually_holds(|| cluster.roles(), "role/second");
    let gate = cluster.refuse_server("secrets", "true");
    cluster.apply(&fragment("b/x", &role("new", "b"))).ok();
    cluster.delete_app();
    eventually(|| cluster.roles(), NODE.to_owned() + &role("second", "c"));
    cluster.api.delete(&path(&fragment("c/x", ""))).unwrap();
    eventually(|| cluster.roles(), NODE);
    eventually_holds(
        || cluster.condition(MAIN, "Synced"),
        "False writeFailed: Failed to update target ConfigMap: cannot store",
    );
    cluster.kubectl("delete -f -", gate).ok();
    eventually(|| cluster.roles(), NODE.to_owned() + &role("new", "b"));
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
}

#[test]
fn an_entry_that_another_webhook_refuses_holds_up_no_revocation() {
    let cluster = Cluster::with_app();
    cluster.refuse_server("configmaps", "object.data.mapRoles.contains('role/poison')");
    cluster.apply(&fragment("b/x", &role("poison", "b"))).ok();
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "not today");
    cluster.delete_app();
    eventually(|| cluster.roles(), NODE);
}

#[test]
fn the_gauge_tells_when_the_status_cannot() {
    let cluster = Cluster::with_app();
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
    cluster.refuse_server("mergetargets/status", "true");
    let breaking_glass = json!({"metadata": {"annotations": {"mergegate.io/break-glass": "a test"}}});
    cluster.api.put(&with(aws_auth("- oops: ["), breaking_glass)).unwrap();
    eventually(|| cluster.gauge("mergegate_target_synced"), 0.);
    assert!(cluster.condition(MAIN, "Synced").starts_with("True"));
}

#[test]
fn a_large_foreign_write_in_flow_style_holds_up_no_revocation() {
    let cluster = Cluster::with_app();
    let entry = |n: usize| json!({"rolearn": arn(&n.to_string()), "username": "u", "groups": vec!["g"; 100]});
    let foreign: Vec<Value> = (0..1878).map(entry).collect();
    let present: Vec<Value> = serde_yaml::from_str(&cluster.roles()).unwrap();
    let flow = json!([&present[..], &foreign].concat()).to_string();
    assert!((880_000..900_000).contains(&flow.len()), "{}", flow.len());
    cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": flow}})).unwrap();
    cluster.delete_app();
    let expected = json!([&present[..1], &foreign].concat()).to_string();
    eventually(|| cluster.roles() == expected, true);
}

#[test]
fn binary_data_leaves_less_room_for_fragments() {
    let cluster = Cluster::with_app();
    let blob = BASE64_STANDARD.encode(vec![0; (1 << 20) - cluster.roles().len() - 10]);
    cluster.api.call("PATCH", AWS_AUTH, &json!({"binaryData": {"blob": blob}})).unwrap();
    eventually(|| cluster.gauge("mergegate_target_size_bytes"), f64::from((1 << 20) - 10));
    cluster.apply(&fragment("b/x", &role("b", "b"))).denied("larger than 1 MiB");
}

#[test]
fn a_target_with_no_room_for_a_mark_is_still_written() {
    let cluster = Cluster::with_app();
    let full = json!({"mergegate.io/owned": null, "padding": "x".repeat((256 << 10) - 100)});
    cluster.api.call("PATCH", AWS_AUTH, &json!({"metadata": {"annotations": full}})).unwrap();
    eventually_holds(|| cluster.api.get(MAIN)["status"]["notes"].to_string(), "no room to mark");
    cluster.delete_app();
    eventually(|| cluster.roles(), NODE);
}

#[test]
fn an_immutable_target_is_reported_and_not_tried() {
    let cluster = Cluster::with_app();
    let immutable = json!({"immutable": true, "metadata": {"annotations": {"mergegate.io/break-glass": "a test"}}});
    cluster.api.call("PATCH", AWS_AUTH, &immutable).unwrap();
    eventually_holds(|| cluster.api.get(AWS_AUTH).to_string(), "\"immutable\":true");
    cluster.delete_app();
    eventually_holds(
        || cluster.condition(MAIN, "Synced"),
        "False blocked: kube-system/aws-auth: the target is immutable",
    );
    assert!(cluster.condition(MAIN, "Ready").starts_with("False"));
    assert!(!cluster.server().metrics().unwrap().contains("name=\"main\",result=\"error\""));
}

#[test]
fn a_faulty_policy_that_got_past_the_webhook_stalls_and_stops_no_revocation() {
    let cluster = Cluster::with_app();
    cluster.remove_webhooks();
    cluster.apply(&target(json!({"policy": {"deniedArns": ["role/typo", arn("app")]}}))).ok();
    eventually(|| cluster.roles(), NODE);
    eventually_holds(
        || cluster.condition(MAIN, "Stalled"),
        "True invalidSpec: default/main spec.policy.deniedArns: \"role/typo\"",
    );
}
