//! Keeps long work from filling the thread that also carries watches and writes.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinError;

/// A place in a lane, for as long as it or a clone is held.
#[derive(Clone)]
pub struct Turn {
    _permits: Arc<[Option<OwnedSemaphorePermit>; 2]>,
}

impl Turn {
    pub(super) fn new(permits: [Option<OwnedSemaphorePermit>; 2]) -> Self {
        Self { _permits: Arc::new(permits) }
    }
}

tokio::task_local! {
    static TURN: Option<Turn>;
}

/// Work on another thread runs on when its task is aborted or its caller hangs up. Whatever `task` starts there keeps
/// the turn until it ends, so nobody gets more threads or memory by having tasks started and aborted.
pub async fn in_turn<T>(turn: Option<Turn>, task: impl Future<Output = T>) -> T {
    TURN.scope(turn, task).await
}

/// Runs work that takes long for large inputs on another thread. Fails if it panics.
#[expect(clippy::disallowed_methods, reason = "this is the one place that passes the turn on")]
pub async fn try_off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    let turn = TURN.try_with(Clone::clone);
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work).await
}

/// The same, but a panic in `work` becomes the caller's.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match try_off_thread(work).await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Shorter work is not worth a timer.
const BRIEF: Duration = Duration::from_millis(1);
const REST_PER_WORK: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// Waits so long that work which `took` this time, over and over, has a tenth of the thread.
pub async fn rest_after(took: Duration) {
    if took > BRIEF {
        tokio::time::sleep((took * REST_PER_WORK).min(LONGEST_REST)).await;
    }
}
