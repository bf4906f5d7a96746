//! Admission has threads of its own, so no review waits behind a watch or a write.

use std::time::Duration;

use tokio::runtime::{Builder, Handle};

/// More threads than this only cost memory, and a container's limit is often not the node's.
const MOST_FOR_ADMISSION: usize = 4;
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(1);

/// Runs `serve` and whatever it spawns on this thread. It is given the threads for admission, of which
/// there is at least one.
pub fn run(serve: impl AsyncFnOnce(&[Handle]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // Each thread is a runtime of its own, because moving a connection between threads costs more than it saves.
    let mut admission = Vec::new();
    for _ in 0..cores.min(MOST_FOR_ADMISSION) {
        admission.push(Builder::new_multi_thread().worker_threads(1).thread_name("admission").enable_all().build()?);
    }
    let handles: Vec<_> = admission.iter().map(|runtime| runtime.handle().clone()).collect();
    let rest = Builder::new_current_thread().enable_all().build()?;
    let result = rest.block_on(serve(&handles));
    for runtime in admission {
        runtime.shutdown_timeout(LONGEST_SHUTDOWN);
    }
    rest.shutdown_timeout(LONGEST_SHUTDOWN);
    result
}
