//! One MergeTarget's loop: take the newest merge, carry out its plan, try again if that fails.

use std::sync::Arc;
use std::time::Duration;

use super::Reconciler;
use super::apply::Failure;
use super::audit::Auditor;
use super::pace::Pace;
use crate::engine::State;
use crate::name::Name;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_secs(5);

pub async fn run(reconciler: Arc<Reconciler>, name: Name) {
    let store = &reconciler.store;
    let mut progress = store.progress(&name);
    let (mut pace, mut auditor, mut retry) = (Pace::default(), Auditor::default(), FIRST_RETRY);
    reconciler.failures.lock().remove(&name);
    loop {
        if !reconciler.leadership.is_held() {
            auditor = Auditor::default();
            reconciler.leadership.held().await;
        }
        let seen = progress.borrow().inputs;
        let Some(mut merge) = store.fresh_merge(&name).await else { return };
        if !merge.plan.is_empty() {
            pace.wait(|| progress.borrow().inputs).await;
            let Some(newer) = store.fresh_merge(&name).await else { return };
            merge = newer;
        }
        if !reconciler.leadership.is_held() {
            continue;
        }
        if !matches!(merge.state, State::Waiting(_)) {
            auditor.observe(&reconciler, &merge);
        }
        let result = reconciler.carry_out(&merge, &mut auditor).await;
        drop(merge);
        match result {
            Ok(()) => {
                retry = FIRST_RETRY;
                if reconciler.failures.lock().remove(&name).is_some() {
                    store.wake();
                }
                if progress.wait_for(|progress| progress.inputs > seen).await.is_err() {
                    return;
                }
                continue;
            }
            Err(Failure::Stale) => tracing::debug!(merge_target = %name, "planned from an old view; planning again"),
            Err(Failure::Failed(error)) => {
                if reconciler.failures.lock().insert(name.clone(), error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(merge_target = %name, error, "cannot update the target; retrying");
                    store.wake();
                }
                retry = retry.max(LAST_RETRY / 16);
            }
        }
        tokio::time::sleep(retry).await;
        retry = (retry * 2).min(LAST_RETRY);
    }
}
