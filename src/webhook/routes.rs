//! `POST /validate` and `POST /mutate`: thin callers of the engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response as HttpResponse};
use axum::routing::post;
use futures::future::join_all;
use http::{StatusCode, header};
use tracing::Instrument;

use super::body::{self, Large, Refusal, Start};
use super::first_merges::{self, FirstMerges};
use super::review::{Response, Review};
use super::verdict_log::VerdictLog;
use crate::aws::Kms;
use crate::cluster::{Cluster, Store, review_access};
use crate::engine::admit::{self, Verdict, access, mutate};
use crate::engine::{ClusterState, Resource};
use crate::finding::{Code, Finding};
use crate::k8s::Name;
use crate::metrics::Metrics;
use crate::runtime::{Lanes, Turn};

const NOT_A_REVIEW: Refusal = (StatusCode::BAD_REQUEST, "the body is not an AdmissionReview with a request.uid\n");
const FAILED: Refusal = (StatusCode::INTERNAL_SERVER_ERROR, "the review could not be judged\n");
const BUSY: Refusal = (StatusCode::TOO_MANY_REQUESTS, "too many costly reviews from this namespace are waiting\n");
/// The API server has hung up by then.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Each waiting review holds a connection, and other namespaces need those too.
const LONGEST_LANE: usize = 64;
/// A preview only warns, so it must never be the reason that an incident's patch times out.
const LONGEST_PREVIEW: Duration = Duration::from_secs(2);

pub struct Webhook {
    cluster: Cluster,
    kms: Arc<Kms>,
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    verdicts: VerdictLog,
    first_merges: FirstMerges,
    /// Admin namespaces and the guard never wait for a tenant.
    admins: Queues,
    tenants: Queues,
}

struct Queues {
    /// A turn stands for the memory of one large review, until it is answered.
    bodies: Lanes,
    work: Lanes,
}

#[derive(Clone, Copy)]
enum Route {
    Validate,
    Mutate,
}

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route("/validate", post(|State(webhook), body: Body| answer(webhook, Route::Validate, body)))
        .route("/mutate", post(|State(webhook), body: Body| answer(webhook, Route::Mutate, body)))
        .with_state(Arc::new(webhook))
}

async fn answer(webhook: Arc<Webhook>, route: Route, body: Body) -> HttpResponse {
    let started = Instant::now();
    let (result, response) = match webhook.answer(route, body).await {
        Ok((result, review)) => (
            result,
            ([(header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"))], Body::from(review))
                .into_response(),
        ),
        Err(refusal) => ("error", refusal.into_response()),
    };
    webhook.metrics.count_review(
        if matches!(route, Route::Validate) { "validate" } else { "mutate" },
        result,
        started.elapsed(),
    );
    response
}

impl Webhook {
    pub fn new(cluster: Cluster, kms: Arc<Kms>, store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        let admins = Queues { bodies: Lanes::new(2, 4), work: Lanes::new(2, 8) };
        let tenants = Queues { bodies: Lanes::new(1, 4), work: Lanes::new(1, 4) };
        Self {
            cluster,
            kms,
            store,
            metrics,
            verdicts: VerdictLog::default(),
            first_merges: FirstMerges::default(),
            admins,
            tenants,
        }
    }

    fn is_admin(state: &ClusterState, namespace: &str) -> bool {
        state.snapshot.settings.is_admin(namespace) || *Name::aws_auth().namespace == *namespace
    }

    fn queues(&self, state: &ClusterState, namespace: &str) -> Result<&Queues, Refusal> {
        if Self::is_admin(state, namespace) {
            return Ok(&self.admins);
        }
        let waiting = self.tenants.bodies.length(namespace) + self.tenants.work.length(namespace);
        if waiting > LONGEST_LANE { Err(BUSY) } else { Ok(&self.tenants) }
    }

    async fn read_large(&self, body: Large) -> Result<(Review, Turn), Refusal> {
        let namespace = body.namespace();
        let queues = self.queues(&self.store.state(), &namespace)?;
        let turn = tokio::time::timeout(LONGEST_WAIT, queues.bodies.turn(&namespace)).await.map_err(|_| BUSY)?;
        let body = body.finish().await?;
        let settings = self.store.state().snapshot.settings.clone();
        let read = move || Review::read_with_care(&body, &settings).map(|review| (review, turn));
        queues.work.run(&namespace, read).await.ok_or(FAILED)?.ok_or(NOT_A_REVIEW)
    }

    /// The result for the metrics, and the AdmissionReview to send back.
    async fn answer(&self, route: Route, body: Body) -> Result<(&'static str, Vec<u8>), Refusal> {
        let (review, state, _memory) = match body::start(body).await? {
            Start::Small(body) => {
                let state = self.store.state();
                (Review::read(&body, &state.snapshot.settings).ok_or(NOT_A_REVIEW)?, state, None)
            }
            Start::Large(body) => {
                let (review, turn) = Box::pin(self.read_large(body)).await?;
                (review, self.store.state(), Some(turn))
            }
        };
        // Below the debug level a span costs nothing, so the line for a denial carries its own fields.
        let span = tracing::debug_span!("review", uid = review.uid, namespace = review.namespace);
        if let Route::Mutate = route {
            let operations = span.in_scope(|| mutate(&state.snapshot, &review.request()));
            return Ok(("allowed", Response::patch(&review.uid, operations).to_bytes()));
        }
        let review = Arc::new(review);
        let verdict = self.validate(state, &review).instrument(span).await?;

        self.metrics.count_findings(&verdict.findings);
        let result = match (verdict.allowed(), verdict.findings.is_empty()) {
            (false, _) => "denied",
            (true, false) => "warned",
            (true, true) => "allowed",
        };
        Ok((result, Response::verdict(&review.uid, &verdict).to_bytes()))
    }

    async fn validate(&self, mut state: Arc<ClusterState>, review: &Arc<Review>) -> Result<Verdict, Refusal> {
        let request = review.request();
        if !self.first_merges.are_done(&state) {
            state = Box::pin(first_merges::wait_for(&self.store, request.new)).await;
        }
        let mut resources = request.old.into_iter().chain(request.new);
        let is_light = review.unread.is_none() && resources.all(|resource| admit::is_light(&state, resource));
        let verdict = if is_light {
            admit::admit(&state, &request)
        } else {
            // In a box, so that light reviews do not carry its state around.
            Box::pin(self.validate_in_lane(state, review.clone())).await?
        };
        self.verdicts.log(review, &verdict);
        Ok(verdict)
    }

    async fn validate_in_lane(&self, mut state: Arc<ClusterState>, review: Arc<Review>) -> Result<Verdict, Refusal> {
        let request = review.request();
        let mut findings = Vec::from_iter(review.unread.clone());
        let needed = access::needed(&state.snapshot, &request);
        if !needed.is_empty() {
            let answers =
                join_all(needed.iter().map(|access| review_access(&self.cluster, &review.user, access))).await;
            findings.extend(
                needed
                    .iter()
                    .zip(answers)
                    .filter(|(_, answer)| *answer != Ok(true))
                    .map(|(access, answer)| access.missing(&request, answer.err().as_deref())),
            );
        }
        // The full verdict can quote other teams' fragments, so it is only for those with the rights.
        if !findings.is_empty() {
            findings.extend(request.new.iter().flat_map(|new| new.faults()).cloned());
            return Ok(Verdict { findings, ..Verdict::default() });
        }
        let namespace = review.namespace.clone();
        let lanes = &self.queues(&state, &namespace)?.work;
        let object = request.new.and_then(Resource::as_object);
        if let Some(object) = object.filter(|new| admit::decrypting(&state.snapshot, new).next().is_some()).cloned() {
            let snapshot = state.snapshot.clone();
            let kms_requests =
                lanes.run(&namespace, move || admit::kms_requests(&snapshot, &object)).await.ok_or(FAILED)?;
            if !kms_requests.is_empty() {
                Arc::make_mut(&mut state).snapshot = self.kms.answered(&state.snapshot, kms_requests).await;
            }
        }
        let is_spec = matches!(request.new, Some(Resource::MergeTarget(_) | Resource::MergeSource(_)));
        let decide = {
            let state = state.clone();
            let review = review.clone();
            move || admit::decide(&state, &review.request())
        };
        let mut verdict = lanes.run(&namespace, decide).await.ok_or(FAILED)?;
        if is_spec && verdict.allowed() {
            verdict.findings.extend(self.preview(state, review).await);
        }
        Ok(verdict)
    }

    async fn preview(&self, state: Arc<ClusterState>, review: Arc<Review>) -> Vec<Finding> {
        // An admin's previews have a lane of their own, so that one which is still running holds up no verdict.
        let (lanes, lane) = if Self::is_admin(&state, &review.namespace) {
            (&self.admins.work, format!("{}/previews", review.namespace))
        } else {
            (&self.tenants.work, review.namespace.clone())
        };
        let preview = lanes.run(&lane, move || admit::preview(&state, &review.request()));
        if let Ok(Some(findings)) = tokio::time::timeout(LONGEST_PREVIEW, preview).await {
            return findings;
        }
        let message = "there was no time to work out which fragments this affects; the MergeTarget's status will say";
        vec![Finding::warning(Code::NoLongerPasses, message)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::tests::target;

    #[tokio::test]
    async fn a_preview_that_does_not_finish_becomes_a_warning() {
        let webhook = crate::webhook::tests::webhook();
        let gate = Arc::new(std::sync::RwLock::new(()));
        let closed = gate.write().unwrap();
        let earlier_previews = (0..2).map(|_| {
            let gate = gate.clone();
            webhook.admins.work.run("default/previews", move || drop(gate.read()))
        });
        let state = webhook.store.state();
        let body = json!({"request": {"uid": "u", "namespace": "default", "object": target(json!({}))}}).to_string();
        let review = Review::read(body.as_bytes(), &state.snapshot.settings).unwrap();
        let preview = async {
            let findings = webhook.preview(state, Arc::new(review)).await;
            drop(closed);
            findings
        };
        let (_, findings) = tokio::join!(join_all(earlier_previews), preview);
        assert!(matches!(&findings[..], [warning] if !warning.is_error() && warning.message.contains("no time")));
    }
}
