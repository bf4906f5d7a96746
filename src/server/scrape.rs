//! Answers a scrape. Gauges are read off the store each time, so a deleted resource leaves no series behind.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::cluster::Store;
use crate::engine::effective::{Access, AccessTable, AdminNames};
use crate::engine::limits::TARGET_BYTES;
use crate::engine::status::{Synced, assess, remaining_access};
use crate::engine::{ClusterState, Fragment, MappingStore, MergeResult, Phase, Snapshot};
use crate::k8s::{MERGE_SOURCES, MERGE_TARGETS, Name, ObjectRef};
use crate::metrics::{MetricLabels, Metrics, named};

/// Anyone who can write a status could invent more types, and so more series.
const OUR_CONDITIONS: [&str; 4] = ["Ready", "cmmc/Validation", "Synced", "Stalled"];

pub fn encode(metrics: &Metrics, store: &Store, is_leader: bool) -> Result<String, std::fmt::Error> {
    let state = store.state();
    let snapshot = &state.snapshot;
    let mut registry = Registry::default();
    metrics.register(&mut registry);
    register_merge_counts(&mut registry, store, snapshot);
    register_targets(&mut registry, store, &state, is_leader);
    register_policy(&mut registry, &state);
    register_principals(&mut registry, &state);
    register_conditions(&mut registry, snapshot);

    let leader = Gauges::new(&mut registry, "mergegate_leader", "Whether this replica writes");
    leader.set(Vec::new(), is_leader.into());
    let failing = Gauges::new(&mut registry, "mergegate_watches_failing", "Watches that are not known to be alive");
    failing.set(Vec::new(), snapshot.failures.len());
    let outdated = Gauges::new(&mut registry, "mergegate_crds_outdated", "Whether the CRDs are older than the server");
    outdated.set(Vec::new(), snapshot.outdated_crds().is_some().into());
    let unmanaged = Gauges::new(
        &mut registry,
        "mergegate_unmanaged_entries",
        "Entries of ours in aws-auth while no MergeTarget has it",
    );
    unmanaged.set(Vec::new(), snapshot.unmanaged_entries());

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}

struct Gauges(Family<MetricLabels, Gauge>);

impl Gauges {
    fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self(family)
    }

    fn set(&self, labels: MetricLabels, value: usize) {
        self.0.get_or_create(&labels).set(value as i64);
    }
}

fn register_merge_counts(registry: &mut Registry, store: &Store, snapshot: &Snapshot) {
    let merges = Family::<MetricLabels, Counter>::default();
    let merge_time = Family::<MetricLabels, Counter<f64, AtomicU64>>::default();
    for name in snapshot.targets.keys() {
        let progress = *store.progress(name).borrow();
        merges.get_or_create(&named(name, [])).inc_by(progress.merges);
        merge_time.get_or_create(&named(name, [])).inc_by(progress.merge_time.as_secs_f64());
    }
    registry.register("mergegate_merges", "Merges by MergeTarget", merges);
    registry.register("mergegate_merge_seconds", "Time spent merging by MergeTarget", merge_time);
}

fn register_targets(registry: &mut Registry, store: &Store, state: &ClusterState, is_leader: bool) {
    let synced = Gauges::new(
        registry,
        "mergegate_target_synced",
        "Whether a target is known to hold what its accepted fragments say",
    );
    let orphans = Gauges::new(
        registry,
        "mergegate_orphaned_entries",
        "Entries of ours that stay although no selected fragment gives them",
    );
    let remaining =
        Gauges::new(registry, "mergegate_remaining_access", "Principals whose access was ended and is still in effect");
    for target in state.snapshot.targets.values() {
        let merge = state.merge(target);
        let assessed = assess(target, &merge, &store.health(&target.name));
        // Another replica sees the leader's calls to EKS only minutes later, and would take them for held up.
        let still_let_in = remaining_access(&merge, if is_leader { &assessed } else { &Synced::Soon });
        let principals: HashSet<_> = still_let_in.iter().map(|remaining| &remaining.identity).collect();
        // What a tenant does in a target of its own must not raise the alert.
        let is_admins = state.snapshot.settings.is_admin(&target.name.namespace);
        remaining.set(named(&target.name, []), if is_admins { principals.len() } else { 0 });

        let is_synced = match assessed {
            Synced::Yes => true,
            Synced::Soon => !matches!(merge.phase, Phase::Waiting(_)),
            Synced::No(..) => false,
        };
        synced.set(named(&target.name, []), is_synced.into());
        orphans.set(named(&target.name, []), merge.orphans.count);
    }

    let rejected = Gauges::new(registry, "mergegate_rejected_fragments", "Fragments that are not merged in full");
    let by_namespace = Gauges::new(
        registry,
        "mergegate_namespace_rejected_fragments",
        "Fragments that are not merged in full, by their own namespace",
    );
    let size = Gauges::new(registry, "mergegate_target_size_bytes", "The size of a target's data");
    let limit = Gauges::new(registry, "mergegate_target_size_limit_bytes", "The most that a target can hold");
    for (name, merge) in &state.merges {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for fragment in merge.fragments.iter().filter(|fragment| fragment.outcome().is_rejected()) {
            *counts.entry(fragment.origin.namespace()).or_default() += 1;
        }
        rejected.set(named(name, []), counts.values().sum());
        for (namespace, count) in counts {
            by_namespace.set(named(name, [("fragment_namespace", namespace)]), count);
        }
        size.set(named(name, []), merge.object.as_ref().map_or(0, |object| object.size()));
        limit.set(named(name, []), TARGET_BYTES);
    }
}

fn register_policy(registry: &mut Registry, state: &ClusterState) {
    let objected =
        Gauges::new(registry, "mergegate_objected_fragments", "Fragments that are merged although the policy objects");
    let expiring = Gauges::new(registry, "mergegate_expiring_fragments", "Merged fragments that have an end");
    let expired = Gauges::new(registry, "mergegate_expired_fragments", "Fragments whose end has passed");
    let next = Gauges::new(registry, "mergegate_next_expiry_timestamp_seconds", "When the next fragment ends");
    for (name, merge) in &state.merges {
        let ends: Vec<_> = merge.fragments.iter().filter_map(Fragment::expires).collect();
        objected.set(named(name, []), merge.fragments.iter().filter(|fragment| fragment.has_objections()).count());
        expiring.set(named(name, []), ends.len());
        expired.set(named(name, []), merge.fragments.iter().filter(|fragment| fragment.outcome().is_expired()).count());
        if let Some(first) = ends.iter().min() {
            next.set(named(name, []), usize::try_from(first.as_second()).unwrap_or_default());
        }
    }
}

fn register_principals(registry: &mut Registry, state: &ClusterState) {
    let principals = Gauges::new(registry, "mergegate_principals", "Principals that can log in, by origin and store");
    let admins = Gauges::new(registry, "mergegate_admins", "Principals that are admins in effect");
    let is_active = |merge: &&Arc<MergeResult>| matches!(merge.phase, Phase::Active);
    let Some(merge) = state.merge_of(&ObjectRef::aws_auth()).filter(is_active) else { return };
    let all = AccessTable::new(&merge.before, state.eks_facts()).all();
    let is_ours = |access: &Access<'_>| match access.in_aws_auth() {
        Some(entry) => merge.givers(entry).next().is_some(),
        None => access.access_entry().is_some_and(|held| held.is_ours),
    };
    for store in [MappingStore::AwsAuth, MappingStore::AccessEntries] {
        let held: Vec<_> =
            all.iter().filter(|access| access.in_aws_auth().is_some() == (store == MappingStore::AwsAuth)).collect();
        let ours = held.iter().filter(|access| is_ours(access)).count();
        for (origin, count) in [("fragment", ours), ("foreign", held.len() - ours)] {
            principals.set(vec![("origin", origin.into()), ("store", store.name().into())], count);
        }
    }
    // A count from half of the bindings would look like new admins a moment later.
    if !merge.target.rules.checks_bindings() || !state.snapshot.awaits_rbac() {
        let names = AdminNames::of(&state.snapshot);
        admins.set(Vec::new(), all.iter().filter(|access| names.include(access.grant)).count());
    }
}

/// The gauges that cmmc has.
fn register_conditions(registry: &mut Registry, snapshot: &Snapshot) {
    let sources = Gauges::new(
        registry,
        "cmmc_resource_sources",
        "Objects that a MergeSource selects, or MergeSources that feed a MergeTarget",
    );
    let conditions =
        Gauges::new(registry, "cmmc_resource_condition", "The conditions of MergeTargets and MergeSources");
    let add = |kind: &str, name: &Name, known: &[Condition], count: usize| {
        sources.set(named(name, [("kind", kind)]), count);
        for condition in known.iter().filter(|condition| OUR_CONDITIONS.contains(&condition.type_.as_str())) {
            for status in ["True", "False", "Unknown"] {
                let labels = named(name, [("kind", kind), ("type", &condition.type_), ("status", status)]);
                conditions.set(labels, (condition.status == status).into());
            }
        }
    };
    for target in snapshot.targets.values() {
        add(MERGE_TARGETS.kind, &target.name, &target.status.conditions, snapshot.sources_of(&target.name).count());
    }
    for source in snapshot.sources.values() {
        let selected = if snapshot.source_works(source) { snapshot.selected(source).count() } else { 0 };
        add(MERGE_SOURCES.kind, &source.name, &source.status.conditions, selected);
    }
}
