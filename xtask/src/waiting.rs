//! Waits for what happens in the background. The limit only ends a hang; nothing is timed by it.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// The last attempt begins before this and takes a moment more, so that a failed wait ends within a minute.
const USUAL_LIMIT: Duration = Duration::from_secs(55);
static CHOSEN_LIMIT: OnceLock<Duration> = OnceLock::new();

/// How long a wait, a command or a request may take.
pub fn longest_wait() -> Duration {
    CHOSEN_LIMIT.get().copied().unwrap_or(USUAL_LIMIT)
}

/// For the benchmark, whose clusters take minutes to fill. Only the first call counts.
pub fn set_longest_wait(limit: Duration) {
    let _ = CHOSEN_LIMIT.set(limit);
}

/// Tries until `attempt` succeeds. The error says what the last attempt saw.
pub fn wait_for<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    wait_up_to(longest_wait(), what, attempt)
}

fn wait_up_to<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if started.elapsed() > limit {
            bail!("gave up waiting for {what}: {error:#}");
        }
        let pause = started.elapsed() / 5;
        std::thread::sleep(pause.clamp(Duration::from_millis(25), Duration::from_millis(500)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_fails_says_what_it_saw_last() {
        let mut attempts = 0;
        let failing = || -> Result<()> {
            attempts += 1;
            bail!("attempt {attempts}")
        };
        let error = wait_up_to(Duration::from_millis(60), "rain", failing).unwrap_err();
        assert_eq!(error.to_string(), format!("gave up waiting for rain: attempt {attempts}"));
    }
}
