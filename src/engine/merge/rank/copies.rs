//! Finds other writers' copies of our lines, which outlast them.
//!
//! A formatter that changes the spacing of our line makes a foreign one of it. We put ours back, and the formatter
//! would make another copy of that at each pass. So a line is not put back beside its second copy.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::engine::decide::Fragment;
use crate::engine::merge::ownership::Ownership;
use crate::engine::record::KeyRecord;
use crate::finding::{Code, Finding, quote};
use crate::format::lines::without_spacing;
use crate::format::{Entry, Fingerprint};

#[derive(Default)]
pub struct Copies {
    pub fingerprints: BTreeSet<Fingerprint>,
    /// The fingerprints of the fragments' lines that are not put back.
    not_restored: HashSet<Fingerprint>,
}

impl Copies {
    /// `fragments` are those of the key. A foreign line that was there before ours is no copy, or a tenant could make
    /// one of any line by imitating it. So a line with other spacing counts only if ours has gone missing.
    pub fn find(record: &KeyRecord, ownership: &Ownership, fragments: &[Fragment]) -> Self {
        let recorded = fragments.iter().flat_map(|fragment| &fragment.recorded).flat_map(|content| &content.entries);
        let was_written = |entry: &Entry| {
            record.owned.contains(&entry.fingerprint) && !record.pending.contains_key(&entry.fingerprint)
        };
        let missing = recorded.filter(|(entry, _)| !ownership.owns(entry) && was_written(entry));
        let missing: HashSet<_> = missing.map(|(entry, _)| without_spacing(&entry.identity)).collect();

        let mut copies = Self::default();
        let mut counts: HashMap<String, usize> = HashMap::new();
        for entry in ownership.foreign() {
            let is_known = ownership.owns(entry) || record.left_foreign.contains(&entry.fingerprint);
            if !is_known && missing.is_empty() {
                continue;
            }
            let text = without_spacing(&entry.identity);
            if is_known || missing.contains(&text) {
                copies.fingerprints.insert(entry.fingerprint);
                *counts.entry(text).or_default() += 1;
            }
        }

        counts.retain(|_, count| *count > 1);
        if counts.is_empty() {
            return copies;
        }
        for (entry, _) in fragments.iter().flat_map(Fragment::entries).filter(|(entry, _)| !ownership.owns(entry)) {
            if counts.contains_key(&without_spacing(&entry.identity)) {
                copies.not_restored.insert(entry.fingerprint);
            }
        }
        copies
    }

    /// Why a fragment's line is left out, if it is.
    pub fn verdict(&self, entry: &Entry) -> Option<Finding> {
        if !self.not_restored.contains(&entry.fingerprint) {
            return None;
        }
        let message = format!(
            "{} is not written again, because another writer keeps changing its spacing; the copies will outlast this fragment, so have them removed from the target",
            quote(entry.label())
        );
        Some(Finding::warning(Code::Waiting, message))
    }
}
