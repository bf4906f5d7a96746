//! Keeps resident memory near what is in use. Left alone, glibc's allocator holds on to the peak
//! of every thread that ever ran a large merge.

#![allow(unsafe_code)]

use std::time::Duration;

use tokio::sync::watch;

const PAUSE: Duration = Duration::from_millis(500);

/// Call before any thread starts. The main thread and those for admission come first, and so get an
/// arena each: two of them in one would queue for its lock in every review.
pub fn tune_allocator(admission_threads: usize) {
    // SAFETY: the calls only set numbers in the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, admission_threads as libc::c_int + 1);
        // This is the default, but unless it is set it grows, and large buffers then leave holes in the heap.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Gives free pages back to the system a moment after each change.
pub async fn release_after(mut changes: watch::Receiver<()>) -> anyhow::Result<()> {
    loop {
        changes.changed().await?;
        tokio::time::sleep(PAUSE).await;
        // SAFETY: the call takes the allocator's own locks, and touches only memory that is free.
        #[cfg(target_env = "gnu")]
        tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) }).await?;
    }
}
