//! Keeps each MergeTarget's merge up to date. Each has its own task, so a costly one delays no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinError;

use super::store::Store;
use crate::aws::Kms;
use crate::engine::{MergeResult, MergeTarget, Phase, Snapshot};
use crate::k8s::Name;
use crate::runtime::{Lanes, Tasks, reusing_memory};

/// A merge that takes longer than this rests as long again, which leaves the CPU to admission.
const QUICK: Duration = Duration::from_millis(10);
/// How soon fragments that KMS did not unlock are tried again.
const FIRST_RETRY: Duration = Duration::from_secs(3);
const LAST_RETRY: Duration = Duration::from_secs(30);

pub async fn plan_continuously(store: Arc<Store>, kms: Arc<Kms>) -> anyhow::Result<()> {
    // A tenant's MergeTargets are merged one at a time, each within what the others have left of its memory budget.
    let tenants = Arc::new(Lanes::new(1, 2));
    let wanted = || store.state().snapshot.targets.keys().cloned().collect();
    Tasks::supervise(store.on_structure(), wanted, |name| plan(store.clone(), kms.clone(), tenants.clone(), name)).await
}

async fn plan(store: Arc<Store>, kms: Arc<Kms>, tenants: Arc<Lanes>, name: Name) {
    let is_admin = store.state().snapshot.settings.is_admin(&name.namespace);
    let take_turn = async || if is_admin { None } else { Some(tenants.turn(&name.namespace).await) };
    let mut progress = store.progress(&name);
    let mut done = 0;
    let mut retry = None;
    loop {
        let changed =
            async { progress.wait_for(|progress| progress.inputs > done).await.map(|progress| progress.seen()) };
        let seen = match tokio::time::timeout(retry.unwrap_or(Duration::MAX), changed).await {
            Ok(Ok(seen)) => seen,
            Ok(Err(_)) => return,
            Err(_) => {
                store.retry(&name);
                continue;
            }
        };
        let mut turn = take_turn().await;
        let seen = if is_admin { seen } else { progress.borrow().seen() };
        done = seen.inputs;
        let state = store.state();
        let Some(target) = state.snapshot.targets.get(&name) else { return };
        let started = Instant::now();
        let mut merged = merge(state.snapshot.clone(), target, state.merges.get(&name).cloned()).await;
        let took = started.elapsed();
        if let Some(locked) = merged.as_ref().ok().filter(|merge| !merge.kms_requests().is_empty()) {
            drop(turn);
            let answered = kms.answered(&state.snapshot, locked.kms_requests()).await;
            turn = take_turn().await;
            merged = merge(answered, target, Some(locked.clone())).await;
        }
        drop(state);
        match merged {
            Ok(merge) => {
                retry = (!merge.kms_requests().is_empty())
                    .then(|| retry.map_or(FIRST_RETRY, |last: Duration| (last * 2).min(LAST_RETRY)));
                if merge.plan.is_empty() && !matches!(merge.phase, Phase::Waiting(_)) {
                    store.caught_up(&name, seen);
                }
                store.publish(done, merge, took);
            }
            // Ending the process would let one team's object take the webhook from everybody.
            Err(error) => tracing::error!(merge_target = %name, %error, "merging failed; the target is left as it is"),
        }
        if took > QUICK {
            tokio::time::sleep(took.min(Duration::from_secs(1))).await;
        }
        drop(turn);
    }
}

async fn merge(
    snapshot: Snapshot,
    target: &Arc<MergeTarget>,
    earlier: Option<Arc<MergeResult>>,
) -> Result<Arc<MergeResult>, JoinError> {
    let target = target.clone();
    let work = move || {
        let _span = tracing::info_span!("merge", merge_target = %target.name).entered();
        let merge = MergeResult::new(&snapshot, &target, earlier.as_deref());
        tracing::debug!(fragments = merge.fragments.len(), writes = merge.plan.write.is_some(), "merged");
        Arc::new(merge)
    };
    tokio::task::spawn_blocking(|| reusing_memory(work)).await
}
