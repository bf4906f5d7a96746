//! What is known about one fragment, which is what the rules judge.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::api;
use crate::engine::fragment::{Content, FragmentOrigin, Validation};
use crate::engine::record::{LiveContent, Tag};
use crate::format::Entry;
use crate::k8s::{Name, Object};

/// Why a fragment is in a merge. All but the first are known only from the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FragmentState {
    Selected,
    /// Its source is unusable, so its live content stays as it is.
    SourceInvalid,
    /// Its source was deleted with `Orphan`, or it was recovered and has not been selected since.
    Orphaned,
    /// The starting content of a key that left the spec. It stays, and is no longer ours.
    Released,
    Revoked,
}

/// What is known about a fragment before anything is decided.
#[derive(Clone)]
pub struct FragmentInput {
    pub origin: Arc<FragmentOrigin>,
    pub object: Option<Arc<Object>>,
    pub sources: Arc<[Name]>,
    pub state: FragmentState,
    /// What it asks for, and what is wrong with that.
    pub validation: Arc<Validation>,
    /// Tells whether `validation` was reached with the same keys as would be used now.
    pub keys_version: Option<Box<str>>,
    /// What it is charged to its namespace's memory budget.
    pub memory_cost: usize,
    /// The budget had no room for that, so `validation` is empty and must not be reused.
    pub is_over_budget: bool,
    /// What the record says is in the target, even if its time is up.
    pub recorded: Option<Arc<Content>>,
    pub recorded_end: Option<Timestamp>,
    /// The identities, in their order, to whose mappings it only added.
    pub recorded_additions: Box<[Arc<str>]>,
    /// Whether the record has it as an orphan.
    pub was_orphan: bool,
    /// Whether it is, or may be, a SOPS file for a Secret, even one that cannot be read.
    pub is_encrypted: bool,
    /// The fragment from which some of `recorded` was handed on to it.
    pub keeps_values_of: Option<Box<str>>,
}

impl FragmentInput {
    pub fn new(origin: Arc<FragmentOrigin>, state: FragmentState, validation: Arc<Validation>) -> Self {
        Self {
            origin,
            object: None,
            sources: Arc::default(),
            state,
            validation,
            keys_version: None,
            memory_cost: 0,
            is_over_budget: false,
            recorded: None,
            recorded_end: None,
            recorded_additions: Box::default(),
            was_orphan: false,
            is_encrypted: false,
            keeps_values_of: None,
        }
    }

    pub fn text(&self) -> Option<&Arc<str>> {
        self.object.as_ref()?.data.get(&*self.origin.id.key)
    }

    /// The user who last changed its text, if the mutating webhook saw that.
    pub fn changed_by(&self) -> Option<&str> {
        self.object.as_ref()?.meta.annotations.get(api::CHANGED_BY)
    }

    /// Why it is there, as its author says.
    pub fn reason(&self) -> Option<&str> {
        self.object.as_ref()?.meta.annotations.get(api::REASON)
    }

    /// Whether its recorded entry for this principal added to another fragment's mapping.
    pub fn was_adding(&self, identity: &Arc<str>) -> bool {
        self.recorded_additions.binary_search(identity).is_ok()
    }

    /// The time in its annotation, if there is one that can be read.
    pub fn asked_end(&self) -> Option<Timestamp> {
        self.object.as_ref()?.meta.annotations.get(api::EXPIRES)?.trim().parse().ok()
    }

    /// What is recorded, unless its time is up.
    pub fn live_at(&self, now: Timestamp) -> Option<&Arc<Content>> {
        if self.recorded_end.is_some_and(|end| end <= now) {
            return None;
        }
        self.recorded.as_ref()
    }

    pub(super) fn has_recorded(&self, entry: &Entry) -> bool {
        let Some(recorded) = &self.recorded else { return false };
        recorded.entries.iter().any(|(own, _)| own.fingerprint == entry.fingerprint)
    }

    /// What the record keeps of it. `text` is that of `entries`, in a format that has any.
    pub fn to_record(&self, text: Arc<str>, entries: &[Arc<Entry>], end: Option<Timestamp>) -> LiveContent {
        let is_its_own = self.validation.content.as_ref().is_some_and(|asked| asked.text == text);
        LiveContent {
            keeps_values_of: self.keeps_values_of.clone().filter(|_| !is_its_own),
            id: self.origin.id.clone(),
            sources: if self.state == FragmentState::Orphaned { Arc::default() } else { self.sources.clone() },
            text,
            full_arns: entries.iter().filter_map(|entry| entry.grant.as_ref()?.full_arn.clone()).collect(),
            additions: Box::default(),
            encrypted: self.is_encrypted,
            expires: end.map(|end| end.to_string().into()),
        }
    }
}

/// The position of each fragment, by what a mark calls it.
pub fn by_tag(fragments: &[FragmentInput]) -> HashMap<(Arc<str>, Tag), usize> {
    let name = |fragment: &FragmentInput| (fragment.origin.namespace().clone(), fragment.origin.id.tag());
    fragments.iter().map(name).zip(0..).collect()
}
