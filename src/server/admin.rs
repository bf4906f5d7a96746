//! The plain HTTP routes: probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use tokio_util::sync::CancellationToken;

use super::scrape;
use crate::cluster::{Leadership, Store};
use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `ready` is a latch: a watch that breaks later leaves verdicts a little old, which is better
/// than every replica leaving the Service at once.
pub fn probes(ready: CancellationToken, draining: CancellationToken) -> Router {
    let readiness = move || {
        std::future::ready(match (ready.is_cancelled(), draining.is_cancelled()) {
            (_, true) => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
            (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the caches and a certificate\n"),
            _ => (StatusCode::OK, "ok\n"),
        })
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness))
}

pub fn metrics(metrics: Arc<Metrics>, store: Arc<Store>, leadership: Leadership) -> Router {
    let scrape = move || {
        let text = scrape::encode(&metrics, &store, leadership.is_held());
        std::future::ready(
            text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR),
        )
    };
    Router::new().route("/metrics", get(scrape))
}
