//! Prometheus metrics. Counters are kept as things happen; gauges are read off the world at each
//! scrape, so a deleted resource leaves no series behind.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::cluster::{ApiError, Store, WatchErrors};
use crate::engine::{MERGE_SOURCES, MERGE_TARGETS, Phase, TARGET_BYTES};
use crate::finding::{Finding, Severity};
use crate::k8s::Name;
use crate::reconcile::synced::{Synced, assess};

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Fixed<2>, Counter>,
    findings: Family<Fixed<2>, Counter>,
    latency: Family<Fixed<1>, Histogram, fn() -> Histogram>,
    writes: Family<Labels, Counter>,
    watch_errors: WatchErrors,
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

    pub fn encode(&self, store: &Store, leader: bool) -> Result<String, std::fmt::Error> {
        let state = store.state();
        let mut registry = Registry::default();
        registry.register("mergegate_watch_errors", "Failures to list or watch", self.watch_errors.clone());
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
        let merges = Family::<Labels, Counter>::default();
        let merge_time = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for name in state.snapshot.targets.keys() {
            let progress = *store.progress(name).borrow();
            merges.get_or_create(&named(name, [])).inc_by(progress.merges);
            merge_time.get_or_create(&named(name, [])).inc_by(progress.merge_time.as_secs_f64());
        }
        registry.register("mergegate_merges", "Merges by MergeTarget", merges);
        registry.register("mergegate_merge_seconds", "Time spent merging by MergeTarget", merge_time);
        let mut gauge = |name: &str, help: &str| {
            let family = Family::<Labels, Gauge>::default();
            registry.register(name, help, family.clone());
            move |labels: Labels, value: usize| {
                family.get_or_create(&labels).set(value as i64);
            }
        };
        gauge("mergegate_leader", "Whether this replica writes")(Vec::new(), leader.into());
        let sources = gauge(
            "cmmc_resource_sources",
            "Objects that a MergeSource selects, or MergeSources that feed a MergeTarget",
        );
        let conditions = gauge("cmmc_resource_condition", "The conditions of MergeTargets and MergeSources");
        let rejected = gauge("mergegate_rejected_fragments", "Fragments that are not merged in full");
        let size = gauge("mergegate_target_size_bytes", "The size of a target's data");
        let limit = gauge("mergegate_target_size_limit_bytes", "The most that a target can hold");
        let synced =
            gauge("mergegate_target_synced", "Whether a target is known to hold what its accepted fragments say");
        let orphans =
            gauge("mergegate_orphaned_entries", "Entries of ours that stay although no selected fragment gives them");
        let snapshot = &state.snapshot;
        gauge("mergegate_watches_failing", "Watches that are not known to be alive")(
            Vec::new(),
            snapshot.failures.len(),
        );
        gauge("mergegate_unmanaged_entries", "Entries of ours in aws-auth while no MergeTarget has it")(
            Vec::new(),
            snapshot.unmanaged_entries(),
        );
        for target in snapshot.targets.values() {
            let merge = state.merge(target);
            let is_synced = match assess(target, &merge, &store.health(&target.name)) {
                Synced::Yes => true,
                Synced::Soon => !matches!(merge.phase, Phase::Waiting(_)),
                Synced::No(..) => false,
            };
            synced(named(&target.name, []), is_synced.into());
            orphans(named(&target.name, []), merge.orphans.count);
        }
        let targets = snapshot.targets.values().map(|target| {
            (MERGE_TARGETS.kind, &target.name, &target.status.conditions, snapshot.sources_of(&target.name).count())
        });
        let selecting = snapshot.sources.values().map(|source| {
            (
                MERGE_SOURCES.kind,
                &source.name,
                &source.status.conditions,
                if snapshot.source_works(source) { snapshot.selected(source).count() } else { 0 },
            )
        });
        for (kind, name, known, count) in targets.chain(selecting) {
            sources(named(name, [("kind", kind)]), count);
            // Only our own types: anyone who can write a status could invent more.
            for condition in known.iter().filter(|condition| {
                ["Ready", "cmmc/Validation", "Synced", "Stalled"].contains(&condition.type_.as_str())
            }) {
                for status in ["True", "False", "Unknown"] {
                    conditions(
                        named(name, [("kind", kind), ("type", &condition.type_), ("status", status)]),
                        (condition.status == status).into(),
                    );
                }
            }
        }
        for (name, merge) in &state.merges {
            rejected(named(name, []), merge.fragments.iter().filter(|fragment| fragment.is_rejected()).count());
            size(named(name, []), merge.object.as_ref().map_or(0, |object| object.size()));
            limit(named(name, []), TARGET_BYTES);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

fn named<const N: usize>(name: &Name, more: [(&'static str, &str); N]) -> Labels {
    [("namespace", &*name.namespace), ("name", &*name.name)]
        .into_iter()
        .chain(more)
        .map(|(label, value)| (label, value.to_owned()))
        .collect()
}
