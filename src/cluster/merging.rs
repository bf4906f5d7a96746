//! Keeps each MergeTarget's merge up to date. Each has its own task, so a costly one delays no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use tokio::task::JoinError;

use super::store::{Progress, Store};
use crate::aws::Kms;
use crate::engine::{MergeResult, MergeTarget, Phase, Snapshot};
use crate::k8s::Name;
use crate::runtime::{Lanes, Tasks, in_turn, reusing_memory, try_off_thread};

/// A merge that takes longer than this rests as long again, which leaves the CPU to admission.
const QUICK: Duration = Duration::from_millis(10);
/// How long such a merge waits for a write to end. It would otherwise be repeated after each of the write's steps.
const LONGEST_WAIT_FOR_WRITE: Duration = Duration::from_millis(500);
const BETWEEN_LOOKS_AT_THE_CLOCK: Duration = Duration::from_secs(2);
/// How soon fragments that KMS did not unlock are tried again.
const FIRST_RETRY: Duration = Duration::from_secs(3);
const LAST_RETRY: Duration = Duration::from_secs(30);

pub async fn merge_continuously(store: Arc<Store>, kms: Arc<Kms>) -> anyhow::Result<()> {
    // A tenant's MergeTargets are merged one at a time, each within what the others have left of its memory budget.
    let tenants = Arc::new(Lanes::new(1, 2));
    let wanted = || store.state().snapshot.targets.keys().cloned().collect();
    Tasks::supervise(store.on_structure(), wanted, |name| {
        keep_merged(store.clone(), kms.clone(), tenants.clone(), name)
    })
    .await
}

async fn keep_merged(store: Arc<Store>, kms: Arc<Kms>, tenants: Arc<Lanes>, name: Name) {
    let is_admin = store.state().snapshot.settings.is_admin(&name.namespace);
    let take_turn = async || if is_admin { None } else { Some(tenants.turn(&name.namespace).await) };
    let mut progress = store.progress(&name);
    let mut done = 0;
    let mut retry = None;
    let mut next_change = None;
    let mut took = Duration::ZERO;
    loop {
        let has_news = |progress: &Progress| progress.inputs > done || progress.has_changed_bindings;
        let changed = async { progress.wait_for(has_news).await.map(|progress| progress.seen()) };
        let seen = tokio::select! {
            seen = changed => match seen {
                Ok(seen) => seen,
                Err(_) => return,
            },
            () = until_due(retry, next_change) => {
                store.retry(&name);
                continue;
            }
        };
        if seen.inputs == done {
            let (store, name) = (store.clone(), name.clone());
            let _ = try_off_thread(move || store.check_changed_bindings(&name)).await;
            continue;
        }
        if took > QUICK {
            let written = progress.wait_for(|progress| !progress.is_being_written);
            let _ = tokio::time::timeout(LONGEST_WAIT_FOR_WRITE, written).await;
        }
        let mut turn = take_turn().await;
        let seen = progress.borrow().seen();
        done = seen.inputs;
        let snapshot = store.snapshot_now();
        let Some(target) = snapshot.targets.get(&name) else { return };
        let earlier = store.state().merges.get(&name).cloned();
        let started = Instant::now();
        let mut merged = in_turn(turn.clone(), merge(snapshot.clone(), target, earlier)).await;
        took = started.elapsed();
        if let Some(locked) = merged.as_ref().ok().filter(|merge| !merge.kms_requests().is_empty()) {
            drop(turn);
            let answered = kms.answered(&snapshot, locked.kms_requests()).await;
            turn = take_turn().await;
            merged = in_turn(turn.clone(), merge(answered, target, Some(locked.clone()))).await;
        }
        drop(snapshot);
        next_change = None;
        match merged {
            Ok(merge) => {
                next_change = merge.next_change();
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

/// Waits for `retry` to pass or for `moment` to come, or for ever if there is neither.
async fn until_due(retry: Option<Duration>, moment: Option<Timestamp>) {
    let by_the_clock = async {
        let Some(moment) = moment else { return std::future::pending().await };
        // A timer does not follow the clock when that is set, or while the machine sleeps.
        while let Ok(left) = Duration::try_from(Timestamp::now().duration_until(moment)) {
            tokio::time::sleep(left.min(BETWEEN_LOOKS_AT_THE_CLOCK)).await;
        }
    };
    let _ = tokio::time::timeout(retry.unwrap_or(Duration::MAX), by_the_clock).await;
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
    try_off_thread(|| reusing_memory(work)).await
}
