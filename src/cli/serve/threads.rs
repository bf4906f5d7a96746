//! Admission has threads of its own, so no review waits behind a watch or a write.

use std::time::Duration;

use tokio::runtime::{Builder, Handle};

/// More threads than this only cost memory, and a container's limit is often not the node's.
const MOST_FOR_ADMISSION: usize = 4;
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(1);

/// Runs `serve` and whatever it spawns on this thread. It is given the runtime for admission.
pub fn run(serve: impl AsyncFnOnce(&Handle) -> anyhow::Result<()>) -> anyhow::Result<()> {
    // One core is left for the rest, because a thread that waits for a core holds up every review that it has taken.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (cores - 1).clamp(1, MOST_FOR_ADMISSION);
    let admission =
        Builder::new_multi_thread().worker_threads(threads).thread_name("admission").enable_all().build()?;
    let rest = Builder::new_current_thread().enable_all().build()?;
    let result = rest.block_on(serve(admission.handle()));
    admission.shutdown_timeout(LONGEST_SHUTDOWN);
    rest.shutdown_timeout(LONGEST_SHUTDOWN);
    result
}
