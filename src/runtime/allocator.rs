//! When mimalloc, which the binary uses, gives freed memory back to the system.
//!
//! If it waits, as it does by default, merges that follow each other add up in resident memory. If it never
//! waits, a large merge spends a sixth of its time on page faults. So it waits only during a merge.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;

const DELAY_MILLISECONDS: c_long = 100;

pub fn release_at_once() {
    mimalloc::option_set(mi_option_purge_delay, 0);
}

/// Lets `work` reuse the memory that it frees, and gives that back afterwards. The setting holds for the
/// whole process, so where two calls overlap the later one is merely slower.
pub fn reusing_memory<T>(work: impl FnOnce() -> T) -> T {
    mimalloc::option_set(mi_option_purge_delay, DELAY_MILLISECONDS);
    let result = work();
    mimalloc::collect(true);
    release_at_once();
    result
}
