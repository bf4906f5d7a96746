//! Writes at once when changes are few, and gathers them when they keep coming.

use std::time::Duration;

use tokio::time::Instant;

/// After this many writes in quick succession, one waits to see whether more changes follow.
const STREAK: u32 = 8;
const QUIET: Duration = Duration::from_secs(2);
const SHORTEST: Duration = Duration::from_millis(125);
const LONGEST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pace {
    last: Option<Instant>,
    streak: u32,
    delay: Duration,
}

impl Pace {
    /// Call before each write. `inputs` counts the changes so far.
    pub async fn wait(&mut self, inputs: impl Fn() -> u64) {
        if self.last.is_none_or(|last| last.elapsed() > QUIET) {
            *self = Self::default();
        }
        self.streak += 1;
        if self.streak > STREAK {
            self.delay = (self.delay * 2).clamp(SHORTEST, LONGEST);
            let before = inputs();
            tokio::time::sleep(self.delay).await;
            if inputs() == before {
                *self = Self::default();
            }
        }
        self.last = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_steady_stream_of_changes_is_written_about_once_a_second() {
        let start = Instant::now();
        let mut pace = Pace::default();
        let mut writes = 0;
        while start.elapsed() < Duration::from_secs(40) {
            pace.wait(|| start.elapsed().as_millis() as u64 / 20).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
            writes += 1;
        }
        assert!((40..=55).contains(&writes), "{writes}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_writer_that_waits_for_each_result_is_mostly_not_delayed() {
        let mut pace = Pace::default();
        let mut delayed = 0;
        for change in 0..90 {
            let start = Instant::now();
            pace.wait(|| change).await;
            delayed += u32::from(!start.elapsed().is_zero());
        }
        assert_eq!(delayed, 10);
    }
}
