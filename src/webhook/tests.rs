//! Requests to the router.

use std::sync::Arc;

use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::configuration::Configuration;
use super::routes::{Webhook, router};
use crate::cluster::{Cluster, Store};
use crate::engine::WatchId;
use crate::engine::tests::*;

pub fn webhook() -> Webhook {
    let sim = Sim::new(json!({}));
    let store = Store::new((*sim.snapshot.settings).clone());
    store.listed(&WatchId::MergeTargets, vec![sim.resource(&target(json!({})))], &store.on_relist());
    store.listed(&WatchId::MergeSources, vec![sim.resource(&source("mapRoles"))], &store.on_relist());
    // A port of our own that answers nothing, so that an access review fails.
    let closed = format!("http://127.0.0.1:{}", xtask::process::free_port().unwrap());
    Webhook::new(
        Cluster::new(kube::Config::new(closed.parse().unwrap())).unwrap(),
        Arc::default(),
        store,
        Arc::new(crate::metrics::Metrics::new(Default::default())),
    )
}

async fn post(path: &str, body: Vec<u8>) -> (StatusCode, Vec<u8>) {
    let response = router(webhook()).oneshot(http::Request::post(path).body(Body::from(body)).unwrap()).await.unwrap();
    (response.status(), response.into_body().collect().await.unwrap().to_bytes().to_vec())
}

async fn review(path: &str, old: Value, new: Value) -> Value {
    let request = json!({"uid": "u-1", "kind": {"version": "v1", "kind": new["kind"]}, "userInfo": {"username": "dev"}, "object": new, "oldObject": old});
    let (status, body) = post(path, json!({"request": request}).to_string().into()).await;
    let answer: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(
        (status, &answer["apiVersion"], &answer["response"]["uid"]),
        (StatusCode::OK, &json!("admission.k8s.io/v1"), &json!("u-1"))
    );
    answer["response"].clone()
}

async fn mutated(old: Value, mut new: Value) -> Value {
    if let Some(patch) = review("/mutate", old, new.clone()).await["patch"].as_str() {
        json_patch::patch(
            &mut new,
            &serde_json::from_slice::<json_patch::Patch>(&BASE64_STANDARD.decode(patch).unwrap()).unwrap(),
        )
        .unwrap();
    }
    new
}

#[tokio::test]
async fn a_denial_lists_twenty_findings_and_counts_the_rest() {
    let response = review("/validate", Value::Null, fragment("a/x", &"- username: x\n".repeat(25))).await;
    let lines: Vec<_> = response["status"]["message"].as_str().unwrap().lines().collect();
    assert_eq!((&response["allowed"], lines.len(), lines[21]), (&json!(false), 22, "and 5 more"));
    assert!(lines[20].starts_with("a/x mapRoles line 20: "));
}

#[tokio::test]
async fn warnings_fit_what_the_api_server_passes_on() {
    let text: String =
        (0..50).map(|n| format!("- rolearn: {}\n", arn(&format!("{}/r{n}", "path".repeat(40))))).collect();
    let response = review("/validate", Value::Null, fragment("a/x", &text)).await;
    let warnings: Vec<String> = serde_json::from_value(response["warnings"].clone()).unwrap();
    assert!(
        response["allowed"] == true
            && warnings.concat().len() < 4096
            && warnings.last().unwrap().ends_with("more warnings")
    );
}

#[tokio::test]
async fn bad_requests_get_a_clear_answer() {
    assert_eq!(post("/validate", b"{}".to_vec()).await.0, StatusCode::BAD_REQUEST);
    assert_eq!(post("/mutate", vec![b'['; 100_000]).await.0, StatusCode::BAD_REQUEST);
    assert_eq!(
        post("/validate", vec![b' '; (16 << 20) + 1]).await,
        (StatusCode::PAYLOAD_TOO_LARGE, b"the review is larger than 16 MiB\n".to_vec())
    );
    let odd = with(fragment("a/x", ""), json!({"data": 3}));
    assert!(
        review("/validate", Value::Null, odd.clone()).await["status"]["message"].as_str().unwrap().contains("types")
    );
    assert_eq!(review("/validate", Value::Null, with(odd, json!({"kind": "Pod"}))).await["allowed"], true);
    let large = with(fragment("a/x", "[]"), json!({"data": {"padding": "x".repeat(3 << 20)}}));
    assert_eq!(review("/validate", large.clone(), large).await["allowed"], true);
}

#[tokio::test]
async fn a_failed_access_review_denies() {
    let response = review("/validate", Value::Null, source("other")).await;
    assert!(
        response["status"]["message"].as_str().unwrap().contains("could not check whether dev may update mergetargets"),
        "{response}"
    );
}

#[tokio::test]
async fn mutation_names_the_true_author_and_is_idempotent() {
    let blame = |object: &Value, user: &str| {
        with(object.clone(), json!({"metadata": {"annotations": {"mergegate.io/changed-by": user}}}))
    };
    let created = mutated(Value::Null, fragment("a/x", "[]")).await;
    assert_eq!(
        created,
        with(
            blame(&fragment("a/x", "[]"), "dev"),
            json!({"metadata": {"annotations": {crate::api::WATCHED_BY: "default/maproles"}}})
        )
    );
    let by_other = blame(&created, "other");
    assert!(review("/mutate", by_other.clone(), by_other.clone()).await["patch"].is_null());
    assert_eq!(mutated(by_other.clone(), blame(&created, "scapegoat")).await, by_other);
    assert_eq!(
        mutated(by_other.clone(), with(by_other, json!({"data": {"mapRoles": "# new"}}))).await["metadata"]["annotations"]
            ["mergegate.io/changed-by"],
        "dev"
    );
    let finalized = mutated(Value::Null, source("k")).await;
    assert_eq!(finalized["metadata"]["finalizers"], json!([crate::api::SOURCE_FINALIZER]));
    assert_eq!(mutated(Value::Null, finalized.clone()).await, finalized);
}

#[test]
fn the_exclusions_that_aks_adds_cause_no_write() {
    let snapshot = Sim::new(json!({})).snapshot;
    let installed = json!({"webhooks": [{"name": "fragments.mergegate.io", "namespaceSelector": {}}]});
    let updated =
        |json| serde_json::from_value::<Configuration>(json).unwrap().updated(false, Some(&snapshot), Some("CA"));
    let mut written = json!(updated(installed).unwrap());
    for webhook in written["webhooks"].as_array_mut().unwrap() {
        let expressions = &mut webhook["namespaceSelector"]["matchExpressions"];
        let added = [("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")]
            .map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}));
        *expressions = crate::k8s::items(expressions).iter().cloned().chain(added).collect();
    }
    assert!(written["webhooks"].as_array().unwrap().len() > 1);
    assert_eq!(updated(written), None);
}

#[test]
fn an_object_with_too_many_fields_is_not_read() {
    let object = with(source("k"), json!({"spec": {"list": vec![json!({"a": 1}); 200_000]}}));
    let kind = json!({"group": crate::api::GROUP, "version": "v1beta1", "kind": "MergeSource"});
    let body = json!({"request": {"uid": "u", "kind": kind, "object": object}}).to_string();
    let review = super::review::Review::read_with_care(body.as_bytes(), &Default::default()).unwrap();
    assert_eq!(review.unread.map(|finding| finding.code), Some(crate::finding::Code::ObjectLimit));
}
