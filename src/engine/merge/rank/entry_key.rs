//! One key of entries while it is being decided.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::copies::Copies;
use crate::engine::merge::ownership::Ownership;
use crate::format::{Entry, Fingerprint};

/// One key's entries as they are, and those of ours that it should hold.
pub struct EntryKey {
    pub ownership: Ownership,
    pub desired: Vec<Arc<Entry>>,
    /// Those that are granted and are not for the text, because access entries hold them.
    pub moved: Vec<Arc<Entry>>,
    /// The foreign entries that are reported for as long as they are there.
    pub left_foreign: BTreeSet<Fingerprint>,
    pub(super) copies: Copies,
}

impl EntryKey {
    pub fn new(ownership: Ownership) -> Self {
        Self {
            ownership,
            desired: Vec::new(),
            moved: Vec::new(),
            left_foreign: BTreeSet::new(),
            copies: Copies::default(),
        }
    }

    /// Has an entry of ours stay for now, in place of what was to follow it.
    pub(super) fn keep(&mut self, entry: &Arc<Entry>) {
        if self.ownership.owns(entry) {
            self.desired.retain(|own| !own.label().eq_ignore_ascii_case(entry.label()));
            self.desired.push(entry.clone());
        }
    }
}

/// By the key's name.
pub type EntryKeys = BTreeMap<Arc<str>, EntryKey>;
