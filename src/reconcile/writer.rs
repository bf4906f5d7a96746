//! One MergeTarget's loop: take the newest merge, carry out its plan, try again if that fails.

use std::sync::Arc;
use std::time::Duration;

use super::Reconciler;
use super::apply::Failure;
use super::audit::Auditor;
use super::pace::Pace;
use crate::engine::{MergeResult, Phase, Scope};
use crate::k8s::Name;
use crate::runtime::{in_turn, off_thread};

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// A tenant can keep fragments moving for ever, so revocations wait for them only this often in a row.
const MOST_WAITS_FOR_MOVES: u32 = 5;

pub async fn run(reconciler: Arc<Reconciler>, name: Name) {
    let store = &reconciler.store;
    let mut progress = store.progress(&name);
    let mut pace = Pace::default();
    let mut auditor = Auditor::default();
    let mut retry = FIRST_RETRY;
    let mut waits_for_moves = 0;
    loop {
        if !reconciler.leadership.is_held() {
            auditor = Auditor::default();
            reconciler.forget_trail(&name);
            store.set_write_failure(&name, None);
            reconciler.leadership.held().await;
        }
        let seen = progress.borrow().seen();
        let Some(mut merge) = store.fresh_merge(&name).await else { return };
        let mut turn = None;
        if !merge.plan.is_empty() {
            // A large merge takes megabytes, and newer ones are made during the wait.
            drop(merge);
            pace.wait(|| progress.borrow().inputs).await;
            if !store.state().snapshot.settings.is_admin(&name.namespace) {
                turn = Some(reconciler.tenant_writes.turn(&name.namespace).await);
            }
            let Some(newer) = store.fresh_merge(&name).await else { return };
            merge = newer;
        }
        if !reconciler.leadership.is_held() {
            continue;
        }
        let is_waiting = matches!(merge.phase, Phase::Waiting(_));
        if !is_waiting {
            reconciler.observe_for_trail(&merge);
            auditor.report_warnings(&reconciler, &merge);
        }
        let result = if !merge.plan.is_empty()
            && waits_for_moves < MOST_WAITS_FOR_MOVES
            && reconciler.has_moving_fragment(&merge).await
        {
            waits_for_moves += 1;
            Err(Failure::Stale)
        } else {
            in_turn(turn.clone(), reconciler.carry_out(&merge)).await
        };
        match result {
            Ok(()) => {
                let is_idle = merge.plan.is_empty() && !is_waiting;
                let idle = is_idle.then_some(merge);
                drop(turn);
                retry = FIRST_RETRY;
                waits_for_moves = 0;
                store.set_write_failure(&name, None);
                if !is_waiting {
                    store.caught_up(&name, seen);
                }
                if let Some(merge) = idle {
                    reconciler.store_trail(&merge).await;
                }
                let has_news = async { progress.wait_for(|progress| progress.inputs > seen.inputs).await.is_ok() };
                tokio::select! {
                    has_news = has_news => if !has_news { return },
                    () = reconciler.until_trail_is_due(&name) => {}
                }
                continue;
            }
            Err(Failure::Stale) => tracing::debug!(merge_target = %name, "planned from an old view; planning again"),
            Err(Failure::Failed(error)) => {
                if store.set_write_failure(&name, Some(&error)) {
                    tracing::warn!(merge_target = %name, error, "cannot update the target; retrying");
                }
                in_turn(turn.clone(), revoke_anyway(&reconciler, merge)).await;
                retry = retry.max(LAST_RETRY / 16);
            }
        }
        drop(turn);
        tokio::time::sleep(retry).await;
        retry = (retry * 2).min(LAST_RETRY);
    }
}

/// After `failed` could not be carried out in full, carries out what it takes away.
async fn revoke_anyway(reconciler: &Reconciler, failed: Arc<MergeResult>) {
    let snapshot = reconciler.store.snapshot_now();
    let Some(target) = snapshot.targets.get(&failed.target.name).cloned() else { return };
    if failed.scope == Scope::Revocations || !reconciler.leadership.is_held() {
        return;
    }
    let merging = move || {
        let _span = tracing::info_span!("merge", merge_target = %target.name, only = "revocations").entered();
        MergeResult::within(Scope::Revocations, &snapshot, &target, Some(&failed))
    };
    let merge = off_thread(merging).await;
    if let Err(Failure::Failed(error)) = reconciler.carry_out(&merge).await {
        tracing::debug!(merge_target = %merge.target.name, error, "revoking alone did not go through in full");
    }
}
