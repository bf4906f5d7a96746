//! The Prometheus metrics that are counted as things happen. The server adds its gauges at each scrape.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::cluster::{ApiError, WatchErrors};
use crate::finding::{Finding, Severity};
use crate::k8s::Name;

type Fixed<const N: usize> = [(&'static str, &'static str); N];
pub type MetricLabels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Fixed<2>, Counter>,
    findings: Family<Fixed<2>, Counter>,
    latency: Family<Fixed<1>, Histogram, fn() -> Histogram>,
    writes: Family<MetricLabels, Counter>,
    watch_errors: WatchErrors,
    pub new_admins: Counter,
    /// When the serving certificate expires, in Unix seconds.
    pub certificate_expiry: Gauge<f64, AtomicU64>,
}

impl Metrics {
    pub fn new(watch_errors: WatchErrors) -> Self {
        Self {
            watch_errors,
            requests: Family::default(),
            findings: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 2.5, 13))),
            writes: Family::default(),
            new_admins: Counter::default(),
            certificate_expiry: Gauge::default(),
        }
    }

    pub fn count_review(&self, route: &'static str, result: &'static str, took: Duration) {
        self.requests.get_or_create(&[("route", route), ("result", result)]).inc();
        self.latency.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub fn count_findings(&self, findings: &[Finding]) {
        for finding in findings {
            let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
            self.findings.get_or_create(&[("code", finding.code.name()), ("severity", severity)]).inc();
        }
    }

    pub fn count_write(&self, target: &Name, error: Option<&ApiError>) {
        let result = error.map_or("ok", |error| if error.code() == Some(409) { "conflict" } else { "error" });
        self.writes.get_or_create(&named(target, [("result", result)])).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("mergegate_watch_errors", "Failures to list or watch", self.watch_errors.clone());
        registry.register(
            "mergegate_new_admins",
            "Mappings that have become admins in effect",
            self.new_admins.clone(),
        );
        registry.register("mergegate_aws_calls", "Calls to AWS by service and result", crate::aws::CALLS.clone());
        registry.register(
            "mergegate_admission_requests",
            "Admission requests by route and result",
            self.requests.clone(),
        );
        registry.register(
            "mergegate_admission_findings",
            "Findings in admission verdicts by code",
            self.findings.clone(),
        );
        registry.register(
            "mergegate_admission_duration_seconds",
            "Time to answer an admission request",
            self.latency.clone(),
        );
        registry.register(
            "mergegate_target_writes",
            "Writes to targets by MergeTarget and result",
            self.writes.clone(),
        );
        registry.register(
            "mergegate_certificate_expiry_timestamp_seconds",
            "When the serving certificate expires",
            self.certificate_expiry.clone(),
        );
    }
}

/// The labels that name a custom resource, and then `more`.
pub fn named<const N: usize>(name: &Name, more: [(&'static str, &str); N]) -> MetricLabels {
    [("namespace", &*name.namespace), ("name", &*name.name)]
        .into_iter()
        .chain(more)
        .map(|(label, value)| (label, value.to_owned()))
        .collect()
}
