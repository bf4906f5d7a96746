//! Lets tests shorten the long timers, which they would otherwise have to wait out.

use std::sync::LazyLock;
use std::time::Duration;

/// A release build never looks at the variable, so no user can set it by mistake.
static ARE_SHORT: LazyLock<bool> =
    LazyLock::new(|| cfg!(debug_assertions) && std::env::var_os("MERGEGATE_TEST_SHORT_TIMERS").is_some());

/// `duration`, or a fifth of it in a test that has asked for short timers.
pub fn timer(duration: Duration) -> Duration {
    if *ARE_SHORT { duration / 5 } else { duration }
}
