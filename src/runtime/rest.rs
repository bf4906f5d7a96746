//! Keeps work that grows with the number of tenants' resources from filling the thread that also
//! carries watches and writes.

use std::time::Duration;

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
