//! Keeps statuses and finalizers right.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::Reconciler;
use crate::api;
use crate::cluster::ApiError;
use crate::engine::status::Synced;
use crate::engine::{ClusterState, MergeSource, MergeTarget, Phase, Snapshot, WatchId, status};
use crate::format::Fingerprint;
use crate::k8s::{Meta, Name};
use crate::runtime::timer;

/// Lets a write settle before it is described, and a burst share one description.
const PAUSE: Duration = Duration::from_millis(150);
const RETRY: Duration = Duration::from_secs(2);
/// Bad news must not wait on a dead connection.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

const BETWEEN_RESENDS: Duration = Duration::from_secs(10);

/// A CRD that has not been upgraded drops new fields, and we would otherwise send them at every round.
pub struct SentStatus {
    digest: Fingerprint,
    /// The resourceVersion that it led to.
    version: String,
    at: Instant,
    /// Whether it has been called for again, which shows that the API server dropped some of it.
    was_cut: bool,
}

impl Reconciler {
    /// Runs `round` a moment after each change, as leader, and again later if it returns false.
    pub(super) async fn on_changes<F: Future<Output = bool>>(&self, round: impl Fn() -> F) -> anyhow::Result<()> {
        let mut changes = self.store.on_any();
        loop {
            tokio::time::sleep(PAUSE).await;
            self.leadership.held().await;
            changes.mark_unchanged();
            if !round().await {
                let _ = tokio::time::timeout(RETRY, changes.changed()).await;
            } else {
                changes.changed().await?;
            }
        }
    }
}

/// Whether the watches that everything rests on have been listed.
pub fn has_basics(snapshot: &Snapshot) -> bool {
    WatchId::BASIC.iter().all(|watch_id| snapshot.is_synced(watch_id))
}

/// Whether a chore is done. An object that has changed or gone needs no word in the log.
pub fn done(result: Result<(), ApiError>, chore: &str) -> bool {
    match result {
        Err(error) if error.code() != Some(404) => {
            if !error.is_stale() {
                tracing::warn!(%error, "cannot {chore}");
            }
            false
        }
        _ => true,
    }
}

/// Tenants' resources are tended apart, since a round over hundreds of them takes long.
pub async fn run(reconciler: &Reconciler) -> anyhow::Result<()> {
    tokio::try_join!(tend(reconciler, true), tend(reconciler, false)).map(drop)
}

async fn tend(reconciler: &Reconciler, admins: bool) -> anyhow::Result<()> {
    let round = || async {
        let state = reconciler.store.state();
        let snapshot = &state.snapshot;
        let is_ours = |name: &Name| snapshot.settings.is_admin(&name.namespace) == admins;
        let mut all_done = true;
        // A MergeTarget's status is kept even while a watch is not listed, since that is what it has to say.
        for target in snapshot.targets.values().filter(|target| is_ours(&target.name)) {
            tokio::task::yield_now().await;
            all_done &= done(tend_target(reconciler, &state, target).await, "update a MergeTarget");
            // Nothing changes while a MergeTarget is stuck, so only looking again can notice.
            all_done &= reconciler.store.health(&target.name).lag.is_none();
        }
        if has_basics(snapshot) {
            for source in snapshot.sources.values().filter(|source| is_ours(&source.name)) {
                tokio::task::yield_now().await;
                all_done &= done(tend_source(reconciler, &state, source).await, "update a MergeSource");
            }
        }
        let targets = snapshot.targets.values().map(|target| &target.meta.uid);
        let uids: HashSet<_> = targets.chain(snapshot.sources.values().map(|source| &source.meta.uid)).collect();
        reconciler.statuses.lock().retain(|uid, _| uids.contains(uid));
        // A new CRD comes into force a moment after it is stored, and no event says when.
        let is_cut = reconciler.statuses.lock().values().any(|sent| sent.was_cut);
        all_done &= !is_cut || !snapshot.missing_from_crds.is_empty();
        reconciler.busy_since.lock().retain(|uid, _| uids.contains(uid));
        all_done
    };
    reconciler.on_changes(round).await
}

async fn tend_target(reconciler: &Reconciler, state: &ClusterState, target: &Arc<MergeTarget>) -> Result<(), ApiError> {
    let merge = state.merge(target);
    let mut health = reconciler.store.health(&target.name);
    health.busy_for = reconciler.busy_for(target, status::assess(target, &merge, &health) == Synced::Soon);
    let status = status::of_target(&state.snapshot, target, &merge, &health, Timestamp::now());
    drop(merge);
    if let Some(status) = status.filter(|status| *status != target.status) {
        reconciler.set_status(&WatchId::MergeTargets, &target.meta, json!(status)).await?;
    }
    reconciler.set_finalizer(&WatchId::MergeTargets, &target.name, &target.meta.uid, api::TARGET_FINALIZER, true).await
}

async fn tend_source(reconciler: &Reconciler, state: &ClusterState, source: &MergeSource) -> Result<(), ApiError> {
    let deleting = source.meta.deleting();
    if deleting && !is_released(state, source) {
        return Ok(());
    }
    if let Some(status) = status::of_source(&state.snapshot, source, Timestamp::now())
        .filter(|status| !deleting && *status != source.status)
    {
        reconciler.set_status(&WatchId::MergeSources, &source.meta, json!(status)).await?;
    }
    reconciler
        .set_finalizer(&WatchId::MergeSources, &source.name, &source.meta.uid, api::SOURCE_FINALIZER, !deleting)
        .await
}

impl Reconciler {
    /// For how long a MergeTarget has been busy each time that it was looked at.
    fn busy_for(&self, target: &MergeTarget, is_busy: bool) -> Duration {
        let Meta { uid, generation, .. } = &target.meta;
        let mut busy_since = self.busy_since.lock();
        let earlier = busy_since.remove(uid).filter(|(own, _)| own == generation);
        if !is_busy {
            return Duration::ZERO;
        }
        let since = earlier.map_or_else(Instant::now, |(_, since)| since);
        busy_since.insert(uid.clone(), (*generation, since));
        since.elapsed()
    }

    async fn set_status(&self, watch_id: &WatchId, meta: &Meta, status: Value) -> Result<(), ApiError> {
        let digest = Fingerprint::of([status.to_string().as_str()]);
        if let Some(sent) = self.statuses.lock().get_mut(&meta.uid) {
            let is_same = sent.digest == digest && sent.version == meta.resource_version;
            let is_in_vain = !self.store.state().snapshot.missing_from_crds.is_empty();
            if is_same && (is_in_vain || sent.at.elapsed() < timer(BETWEEN_RESENDS)) {
                sent.was_cut = true;
                return Ok(());
            }
        }
        let name = meta.name();
        let writing = self.cluster.set_status(watch_id.endpoint(), &name, &meta.resource_version, status);
        let late = |_| ApiError::Unknown(format!("the API server did not answer within {LONGEST_WAIT:?}"));
        let written = tokio::time::timeout(LONGEST_WAIT, writing).await.map_err(late)?;
        // A dead watch will never bring the version that our write has missed.
        if written.as_ref().is_err_and(ApiError::is_stale)
            && self.store.state().snapshot.failures.contains_key(watch_id)
        {
            let live = self.cluster.get(watch_id.endpoint(), &name).await?;
            live.into_iter().for_each(|live| self.remember(watch_id, live));
        }
        let written = written?;
        let version = written["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let sent = SentStatus { digest, version, at: Instant::now(), was_cut: false };
        self.statuses.lock().insert(meta.uid.clone(), sent);
        self.remember(watch_id, written);
        Ok(())
    }
}

/// Whether a deleted source's MergeTarget has acted on the deletion, or has noted all it needs to
/// act on it later.
fn is_released(state: &ClusterState, source: &MergeSource) -> bool {
    let snapshot = &state.snapshot;
    let Some(target) = source.merge_target.as_ref().and_then(|name| snapshot.targets.get(name)) else { return true };
    let merge = state.merge(target);
    match merge.phase {
        Phase::Waiting(None) => false,
        Phase::Waiting(Some(_)) | Phase::Invalid(_) => true,
        Phase::Active => merge.leaving.contains(&source.name) && merge.plan.is_empty(),
    }
}
