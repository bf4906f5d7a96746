//! What a fragment contributes to its key.

use std::collections::HashMap;
use std::sync::Arc;

use crate::access::arn;
use crate::engine::limits::memory;
use crate::engine::record::LiveContent;
use crate::format::{Entry, EntryFormat, Merger, Part};
use crate::yaml::Node;

/// What a fragment contributes: entries, or a part of a whole value.
pub struct Content {
    /// What the record keeps as the last good content.
    pub text: Arc<str>,
    /// Each with its line in the fragment.
    pub entries: Vec<(Arc<Entry>, u32)>,
    pub part: Option<Part>,
}

impl Content {
    /// Whether both are the same aws-auth entries, from the same lines.
    pub fn has_the_same_mappings(&self, other: &Self) -> bool {
        if self.entries.is_empty() || self.entries.len() != other.entries.len() || self.text != other.text {
            return false;
        }
        let mut pairs = self.entries.iter().zip(&other.entries);
        pairs.all(|((own, line), (theirs, their_line))| {
            own.grant.is_some() && own.grant == theirs.grant && line == their_line
        })
    }

    pub fn of_entries(format: &dyn EntryFormat, entries: Vec<(Arc<Entry>, u32)>) -> Self {
        Self { text: format.join(&mut entries.iter().map(|(entry, _)| &**entry)).into(), entries, part: None }
    }

    pub fn of_part(part: Part) -> Self {
        Self { text: part.text.clone(), entries: Vec::new(), part: Some(part) }
    }

    /// Reads content that was accepted earlier, whatever the rules say now.
    pub fn restore(merger: &Merger, live: &LiveContent) -> Option<Self> {
        let format = match merger {
            Merger::Entries(format) => format,
            Merger::Whole(format) => return format.read(&live.text).ok().map(Self::of_part),
        };
        let full_arns: HashMap<_, _> = live.full_arns.iter().map(|full| (arn::identity(full), full)).collect();
        let mut entries = Vec::new();
        for mut entry in format.read_target(&live.text).ok()?.entries {
            if let Some(Entry { identity, grant: Some(grant), .. }) = Arc::get_mut(&mut entry) {
                grant.full_arn = full_arns.get(&**identity).map(ToString::to_string);
            }
            entries.push((entry, 0));
        }
        Some(Self { text: live.text.clone(), entries, part: None })
    }

    /// Only the entries that pass `keep`.
    pub fn filtered(self: &Arc<Self>, merger: &Merger, keep: impl Fn(&Entry) -> bool) -> Arc<Self> {
        let Merger::Entries(format) = merger else { return self.clone() };
        if self.entries.iter().all(|(entry, _)| keep(entry)) {
            return self.clone();
        }
        let kept = self.entries.iter().filter(|(entry, _)| keep(entry)).cloned().collect();
        Arc::new(Self::of_entries(&**format, kept))
    }

    /// The map or list of a part.
    pub fn node(&self) -> Option<&Node> {
        self.part.as_ref()?.node.as_ref()
    }

    pub fn memory_cost(&self) -> usize {
        let entries: usize = self.entries.iter().map(|(entry, _)| memory::cost_of_entry(entry)).sum();
        entries + self.part.as_ref().map_or(0, memory::cost_of_part)
    }

    pub fn bytes(&self) -> usize {
        self.part.as_ref().map_or_else(|| self.entries.iter().map(|(entry, _)| entry.bytes()).sum(), |part| part.bytes)
    }
}

/// How many bytes the target grows by when `after` takes the place of `before`.
pub fn growth(before: Option<&Content>, after: Option<&Content>) -> usize {
    after.map_or(0, Content::bytes).saturating_sub(before.map_or(0, Content::bytes))
}
