//! Slows down the annotating of a fragment from which another controller keeps taking our annotation.
//!
//! Such a controller replaces the object whenever it changes, so each of our writes brings about the next.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::Instant;

use crate::k8s::{Object, ObjectRef};

/// A person may well replace a fragment with itself a few times.
const FREE_WRITES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_DELAY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Repeats(HashMap<ObjectRef, Written>);

struct Written {
    digest: u64,
    count: u32,
    at: Instant,
}

impl Repeats {
    /// Whether the same annotation has been put on the same text so often that it has to wait. News never does.
    pub fn has_to_wait(&self, object: &Object, annotation: &str) -> bool {
        let Some(written) = self.0.get(&object.id) else { return false };
        let Some(doublings) = written.count.checked_sub(FREE_WRITES) else { return false };
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_DELAY);
        written.at.elapsed() < delay && written.digest == digest(object, annotation)
    }

    pub fn note_write(&mut self, object: &Object, annotation: &str) {
        let digest = digest(object, annotation);
        let earlier = self.0.get(&object.id).filter(|written| written.digest == digest);
        let count = earlier.map_or(1, |written| written.count + 1);
        self.0.insert(object.id.clone(), Written { digest, count, at: Instant::now() });
    }

    /// Forgets the writes that were not undone. A single one is forgotten soon, since most objects have one.
    pub fn forget_old(&mut self) {
        self.0.retain(|_, written| {
            written.at.elapsed() < if written.count == 1 { FIRST_DELAY } else { LONGEST_DELAY * 2 }
        });
    }
}

fn digest(object: &Object, annotation: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    annotation.hash(&mut hasher);
    for entry in &object.data {
        entry.hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::{Sim, fragment};

    fn object(text: &str) -> Object {
        Object::clone(Sim::empty().resource(&fragment("a/x", text)).as_object().unwrap())
    }

    /// Writes whenever it may, five times a second, for an hour.
    async fn fight(repeats: &mut Repeats, object: &Object) -> usize {
        let mut writes = 0;
        for _ in 0..5 * 3600 {
            repeats.forget_old();
            if !repeats.has_to_wait(object, "Merged") {
                repeats.note_write(object, "Merged");
                writes += 1;
            }
            tokio::time::advance(Duration::from_millis(200)).await;
        }
        writes
    }

    #[tokio::test(start_paused = true)]
    async fn an_annotation_that_keeps_being_removed_is_written_ever_less_often() {
        assert_eq!(fight(&mut Repeats::default(), &object("[]")).await, 14);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_status_or_a_new_text_does_not_wait() {
        let mut repeats = Repeats::default();
        fight(&mut repeats, &object("[]")).await;
        let waits = [("[]", "Merged"), ("[]", "Expired"), ("", "Merged")];
        assert_eq!(waits.map(|(text, status)| repeats.has_to_wait(&object(text), status)), [true, false, false]);
    }
}
