//! How far a namespace may exceed its size limit, because several of its fragments map the same principals and only
//! one of each is written. Without this, a large fragment could never be renamed.

use std::collections::HashMap;
use std::sync::Arc;

use crate::access::Policy;
use crate::engine::fragment::Content;

/// Only what is merged may be added. A fragment that is held back must not make room for another.
pub struct Overlap<'a> {
    policy: &'a Policy,
    /// How many bytes each fragment takes for a principal, from the fewest to the most.
    sizes: HashMap<Arc<str>, Vec<usize>>,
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
    pub fn bytes_with(&self, content: &Content) -> usize {
        let mut total = self.bytes;
        for (identity, bytes) in sizes_in(self.policy, content) {
            total += bytes.min(self.largest(identity));
        }
        total
    }

    pub fn add(&mut self, content: &Content) {
        for (identity, bytes) in sizes_in(self.policy, content) {
            self.bytes += bytes.min(self.largest(identity));
            let sizes = self.sizes.entry(identity.clone()).or_default();
            sizes.insert(sizes.partition_point(|size| *size <= bytes), bytes);
        }
    }

    pub fn remove(&mut self, content: &Content) {
        for (identity, bytes) in sizes_in(self.policy, content) {
            let Some(sizes) = self.sizes.get_mut(identity) else { continue };
            let Ok(position) = sizes.binary_search(&bytes) else { continue };
            sizes.remove(position);
            self.bytes -= bytes.min(self.largest(identity));
        }
    }

    fn largest(&self, identity: &str) -> usize {
        self.sizes.get(identity).and_then(|sizes| sizes.last()).copied().unwrap_or_default()
    }
}

/// Every fragment's groups for a shared principal are written, so those do not overlap.
fn sizes_in<'c>(policy: &Policy, content: &'c Content) -> HashMap<&'c Arc<str>, usize> {
    let mut sizes = HashMap::new();
    for (entry, _) in content.entries.iter().filter(|(entry, _)| !policy.shares(entry)) {
        *sizes.entry(&entry.identity).or_default() += entry.bytes();
    }
    sizes
}
