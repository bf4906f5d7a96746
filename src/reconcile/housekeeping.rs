//! Keeps statuses and finalizers right, and removes records that have lost their MergeTarget.

use std::time::Duration;

use serde_json::json;

use super::{Reconciler, status};
use crate::api;
use crate::cluster::{ApiError, records};
use crate::engine::{Feed, MERGE_SOURCES, MERGE_TARGETS, Source, State, Stored, Target, World};

/// Lets a write settle before it is described, and a burst share one description.
const PAUSE: Duration = Duration::from_millis(150);
const RETRY: Duration = Duration::from_secs(2);

impl Reconciler {
    /// Runs `round` a moment after each change, as leader, and again later if it returns false.
    pub(super) async fn on_changes<F: Future<Output = bool>>(&self, round: impl Fn() -> F) -> anyhow::Result<()> {
        let mut changes = self.store.on_any();
        loop {
            tokio::time::sleep(PAUSE).await;
            self.leadership.held().await;
            changes.mark_unchanged();
            let synced = Feed::BASIC.iter().all(|feed| self.store.world().snapshot.is_synced(feed));
            if synced && !round().await {
                let _ = tokio::time::timeout(RETRY, changes.changed()).await;
            } else {
                changes.changed().await?;
            }
        }
    }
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

pub async fn run(reconciler: &Reconciler) -> anyhow::Result<()> {
    let round = || async {
        let world = reconciler.store.world();
        let mut all_done = true;
        for target in world.snapshot.targets.values() {
            all_done &= done(tend_target(reconciler, &world, target).await, "update a MergeTarget");
        }
        for source in world.snapshot.sources.values() {
            all_done &= done(tend_source(reconciler, &world, source).await, "update a MergeSource");
        }
        let used: std::collections::HashSet<_> =
            world.snapshot.targets.values().map(|target| &target.meta.uid).collect();
        for (uid, stored) in world.snapshot.records.iter().filter(|(uid, _)| !used.contains(uid)) {
            all_done &= done(discard_record(reconciler, uid, stored).await, "remove a record");
        }
        all_done
    };
    reconciler.on_changes(round).await
}

async fn tend_target(reconciler: &Reconciler, world: &World, target: &std::sync::Arc<Target>) -> Result<(), ApiError> {
    let merge = world.merge(target);
    let failure = reconciler.failures.lock().get(&target.name).cloned();
    let status = status::of_target(&world.snapshot, target, &merge, failure.as_deref())
        .filter(|_| merge.target.meta.generation == target.meta.generation);
    if let Some(status) = status.filter(|status| *status != target.status) {
        reconciler.remember(
            &Feed::MergeTargets,
            reconciler
                .cluster
                .set_status(&MERGE_TARGETS, &target.name, &target.meta.resource_version, json!(status))
                .await?,
        );
    }
    reconciler.set_finalizer(&Feed::MergeTargets, &target.name, &target.meta.uid, api::TARGET_FINALIZER, true).await
}

async fn tend_source(reconciler: &Reconciler, world: &World, source: &Source) -> Result<(), ApiError> {
    let deleting = source.meta.deleting();
    if deleting && !is_released(world, source) {
        return Ok(());
    }
    if let Some(status) =
        status::of_source(&world.snapshot, source).filter(|status| !deleting && *status != source.status)
    {
        reconciler.remember(
            &Feed::MergeSources,
            reconciler
                .cluster
                .set_status(&MERGE_SOURCES, &source.name, &source.meta.resource_version, json!(status))
                .await?,
        );
    }
    reconciler
        .set_finalizer(&Feed::MergeSources, &source.name, &source.meta.uid, api::SOURCE_FINALIZER, !deleting)
        .await
}

/// Whether a deleted source's MergeTarget has acted on the deletion, or has noted all it needs to
/// act on it later.
fn is_released(world: &World, source: &Source) -> bool {
    let snapshot = &world.snapshot;
    let Some(target) = source.merge_target.as_ref().and_then(|name| snapshot.targets.get(name)) else { return true };
    let merge = world.merge(target);
    match merge.state {
        State::Waiting(None) => false,
        State::Waiting(Some(_)) | State::Invalid(_) => true,
        State::Active => merge.leaving.contains(&source.name) && merge.plan.is_empty(),
    }
}

/// A MergeTarget whose finalizer was removed by hand leaves its entries, as foreign ones.
async fn discard_record(reconciler: &Reconciler, uid: &str, stored: &Stored) -> Result<(), ApiError> {
    let Some(owner) = &stored.owner else { return Ok(()) };
    if reconciler.cluster.get(&MERGE_TARGETS, owner).await?.is_none_or(|live| live["metadata"]["uid"] != uid) {
        tracing::warn!(merge_target = %owner, "the MergeTarget is gone without its finalizer; its entries stay, as foreign ones");
        records::delete(&reconciler.cluster, &reconciler.namespace, uid, stored).await?;
        reconciler.store.remove_record(uid, &stored.resource_version);
    }
    Ok(())
}
