//! Keeps long work from filling the thread that also carries watches and writes.

use std::time::Duration;

/// Runs work that takes long for large inputs on another thread. A panic in `work` becomes the caller's.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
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
