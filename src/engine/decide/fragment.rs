//! One fragment, together with what was decided about it.

use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::content::Decision;
use super::expiry;
use super::hold::{Context, Judgement};
use super::input::FragmentInput;
use crate::engine::fragment::Content;
use crate::engine::record::FragmentId;
use crate::format::Entry;

/// A fragment that has been decided. What is known about it can be read through this, and no longer changed.
pub struct Fragment {
    input: FragmentInput,
    pub decision: Decision,
}

impl Deref for Fragment {
    type Target = FragmentInput;

    fn deref(&self) -> &FragmentInput {
        &self.input
    }
}

impl Fragment {
    pub fn new(input: FragmentInput, decision: Decision) -> Self {
        Self { input, decision }
    }

    pub fn add(&mut self, context: &Context<'_>, judgement: Judgement) {
        self.decision.add(context, &self.input, judgement);
    }

    /// What is merged from it.
    pub fn content(&self) -> Option<&Arc<Content>> {
        self.decision.content()
    }

    /// The entries that are merged from it, each with its line.
    pub fn entries(&self) -> &[(Arc<Entry>, u32)] {
        self.content().map_or(&[], |content| &content.entries)
    }

    /// The entries that were merged from it until now, unless their time is up.
    pub fn live_entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.decision.live().into_iter().flat_map(|live| &live.entries).map(|(entry, _)| entry)
    }

    /// When what is merged from it ends.
    pub fn expires(&self) -> Option<Timestamp> {
        self.decision.expires()
    }

    /// The first moment after `now` at which a merge would make something else of it.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let mut moments = Vec::new();
        if let Some(end) = self.expires() {
            moments.push(end);
            moments.extend(end.checked_sub(expiry::NOTICE).ok());
        }
        if let Some(asked_end) = self.asked_end() {
            moments.push(asked_end);
            // An end that is too far off comes within a team's lifetime one day.
            for limit in self.validation.timed.iter().flat_map(|timed| &timed.limits) {
                moments.extend(asked_end.checked_sub(limit.lifetime).ok());
            }
        }
        moments.into_iter().filter(|moment| *moment > now).min()
    }
}

/// `fragments` are in a merge's order, which is by the target's key and then by ID.
pub fn position_of(fragments: &[Fragment], key: &str, id: &FragmentId) -> Option<usize> {
    fragments.binary_search_by(|fragment| (&*fragment.origin.key, &fragment.origin.id).cmp(&(key, id))).ok()
}
