//! How far a namespace may exceed its size limit, because several of its fragments map the same principals and only
//! one of each is written. Without this, a large fragment could never be renamed.

use std::collections::HashMap;
use std::sync::Arc;

use super::input::FragmentInput;
use crate::access::Policy;
use crate::engine::fragment::Content;
use crate::format::Fingerprint;

/// Of the entries with the same one of these, only one is written. An expiring entry may add its groups to the others,
/// so it has its fingerprint beside its identity.
type Place = (Arc<str>, Option<Fingerprint>);

/// Only what is merged may be added. A fragment that is held back must not make room for another.
pub struct Overlap<'a> {
    policy: &'a Policy,
    /// How many bytes each fragment takes for a principal, from the fewest to the most.
    sizes: HashMap<Place, Vec<usize>>,
    bytes: usize,
}

impl<'a> Overlap<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self { policy, sizes: HashMap::new(), bytes: 0 }
    }

    /// All but the largest mapping of each principal.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What `bytes` would be with one more fragment.
    pub fn bytes_with(&self, input: &FragmentInput, content: &Content) -> usize {
        let mut total = self.bytes;
        for (place, bytes) in sizes_in(self.policy, input, content) {
            total += bytes.min(self.largest(&place));
        }
        total
    }

    pub fn add(&mut self, input: &FragmentInput, content: &Content) {
        for (place, bytes) in sizes_in(self.policy, input, content) {
            self.bytes += bytes.min(self.largest(&place));
            let sizes = self.sizes.entry(place).or_default();
            sizes.insert(sizes.partition_point(|size| *size <= bytes), bytes);
        }
    }

    pub fn remove(&mut self, input: &FragmentInput, content: &Content) {
        for (place, bytes) in sizes_in(self.policy, input, content) {
            let Some(sizes) = self.sizes.get_mut(&place) else { continue };
            let Ok(position) = sizes.binary_search(&bytes) else { continue };
            sizes.remove(position);
            self.bytes -= bytes.min(self.largest(&place));
        }
    }

    fn largest(&self, place: &Place) -> usize {
        self.sizes.get(place).and_then(|sizes| sizes.last()).copied().unwrap_or_default()
    }
}

/// Every fragment's groups for a shared principal are written, so those do not overlap.
fn sizes_in(policy: &Policy, input: &FragmentInput, content: &Content) -> HashMap<Place, usize> {
    let may_add = input.asked_end().is_some() || input.recorded_end.is_some();
    let mut sizes = HashMap::new();
    for (entry, _) in content.entries.iter().filter(|(entry, _)| !policy.shares(entry)) {
        *sizes.entry((entry.identity.clone(), may_add.then_some(entry.fingerprint))).or_default() += entry.bytes();
    }
    sizes
}
