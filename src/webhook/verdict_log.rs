//! Logs verdicts. A tenant can send any number of bad requests, so only so many denials are logged each second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::review::Review;
use crate::engine::admit::Verdict;
use crate::finding::{cut, printable};

const MOST_PER_SECOND: u32 = 50;

#[derive(Default)]
pub struct VerdictLog {
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    logged: u32,
    left_out: u64,
}

impl VerdictLog {
    pub fn log(&self, review: &Review, verdict: &Verdict) {
        let Some(error) = verdict.findings.iter().find(|finding| finding.is_error()) else {
            tracing::debug!(warnings = verdict.findings.len(), "admitted");
            return;
        };
        let Some(left_out) = self.window.lock().take_line(Instant::now()) else { return };
        let user = cut(&printable(&review.user.username), 300);
        let left_out = (left_out > 0).then_some(left_out);
        tracing::info!(user, code = error.code.name(), finding = %error, left_out, "denied");
    }
}

impl Window {
    /// How many denials were left out since the last line, if there is room for another.
    fn take_line(&mut self, now: Instant) -> Option<u64> {
        if self.began.is_none_or(|began| now.duration_since(began) >= Duration::from_secs(1)) {
            self.began = Some(now);
            self.logged = 0;
        }
        if self.logged == MOST_PER_SECOND {
            self.left_out += 1;
            return None;
        }
        self.logged += 1;
        Some(std::mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_on_the_next_seconds_first_line() {
        let (mut window, now) = (Window::default(), Instant::now());
        assert_eq!((0..80).filter_map(|_| window.take_line(now)).count(), 50);
        assert_eq!(window.take_line(now + Duration::from_secs(1)), Some(30));
    }
}
