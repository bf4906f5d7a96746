//! One fragment within a merge: where it comes from, its validation, and what of it is live.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::expiry::{self, Ending};
use crate::api;
use crate::engine::fragment::{Content, FragmentOrigin, Validation, growth};
use crate::engine::model::MergeTarget;
use crate::engine::record::{FragmentId, LiveContent, Tag};
use crate::finding::{Code, Finding};
use crate::format::{Entry, Merger};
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

pub struct Fragment {
    pub origin: Arc<FragmentOrigin>,
    pub object: Option<Arc<Object>>,
    pub sources: Arc<[Name]>,
    pub state: FragmentState,
    pub validation: Arc<Validation>,
    /// Tells whether `validation` was reached with the same keys as would be used now.
    pub keys_version: Option<String>,
    /// What it is charged to its namespace's memory budget.
    pub memory_cost: usize,
    /// The budget had no room for that, so `validation` is empty and must not be reused.
    pub is_over_budget: bool,
    /// What the record says is live.
    pub previous: Option<Arc<Content>>,
    /// Whether the record has `previous` as an orphan.
    pub was_orphan: bool,
    /// Absent for the many that neither have nor had an end.
    pub ending: Option<Box<Ending>>,
    /// What is merged now.
    pub content: Option<Arc<Content>>,
    /// The findings that arise only beside other fragments.
    pub clashes: Vec<Finding>,
    /// The identities whose entries `mode: Revoke` has taken out of `content`, sorted.
    pub revoked_by_policy: Box<[Arc<str>]>,
}

impl Fragment {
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
            previous: None,
            was_orphan: false,
            ending: None,
            content: None,
            clashes: Vec::new(),
            revoked_by_policy: Box::default(),
        }
    }

    pub fn is_rejected(&self) -> bool {
        self.validation.findings.iter().chain(&self.clashes).any(Finding::is_error)
    }

    /// Whether one of its entries waits for another fragment of its namespace to go.
    pub fn is_waiting(&self) -> bool {
        self.clashes.iter().any(|finding| finding.code == Code::Waiting)
    }

    /// Whether it is merged although the lists, the teams or the bindings object, or without an access entry.
    pub fn has_objections(&self) -> bool {
        self.validation.findings.iter().chain(&self.clashes).any(is_objection)
    }

    pub fn objections(&self, target: &MergeTarget) -> Vec<Finding> {
        if !self.has_objections() {
            return Vec::new();
        }
        self.findings(target).into_iter().filter(is_objection).collect()
    }

    /// When what is merged from it ends.
    pub fn expires(&self) -> Option<Timestamp> {
        self.ending.as_ref()?.of(self.content.as_ref()?)
    }

    pub fn has_expired(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_over)
    }

    pub fn is_revoked_by_policy(&self, identity: &str) -> bool {
        self.revoked_by_policy.binary_search_by(|revoked| (**revoked).cmp(identity)).is_ok()
    }

    /// The user who last changed its text, if the mutating webhook saw that.
    pub fn changed_by(&self) -> Option<&str> {
        self.object.as_ref()?.meta.annotations.get(api::CHANGED_BY)
    }

    /// What the record says is in the target, even if its time is up.
    pub fn in_target(&self) -> Option<&Arc<Content>> {
        self.previous.as_ref().or_else(|| self.ending.as_ref()?.lapsed.as_ref())
    }

    /// The first moment after `now` at which a merge would make something else of it.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let annotated = self.ending.as_ref()?.annotated;
        let warning = self.expires().and_then(|end| end.checked_sub(expiry::NOTICE).ok());
        let short_enough =
            self.validation.timed.iter().filter_map(|timed| annotated?.checked_sub(timed.max_lifetime).ok());
        let moments = [self.expires(), annotated, warning].into_iter().flatten().chain(short_enough);
        moments.filter(|moment| *moment > now).min()
    }

    pub fn text(&self) -> Option<&Arc<str>> {
        self.object.as_ref()?.data.get(&*self.origin.id.key)
    }

    /// How many bytes it adds to the target, beyond what is live.
    pub fn growth(&self) -> usize {
        growth(self.previous.as_deref(), self.content.as_deref())
    }

    pub fn findings(&self, target: &MergeTarget) -> Vec<Finding> {
        let FragmentOrigin { id, key, .. } = &*self.origin;
        let place = match target.rules.keys.get(key) {
            Some(key) if id.is_init() => key.place("init"),
            _ => id.object.place().key(&*id.key),
        };
        let mut findings: Vec<_> = self
            .validation
            .findings
            .iter()
            .chain(&self.clashes)
            .map(|finding| self.validation.placed(finding.clone(), &place))
            .collect();
        findings.sort_by_key(|finding| finding.line);
        findings
    }

    /// What stays of its live content while its present text is not merged.
    pub fn last_good(&self, merger: &Merger) -> Option<Arc<Content>> {
        Some(self.validation.last_good(merger, self.previous.as_ref()?))
    }

    /// Whether what is merged is its present text, with no objection from the policy.
    pub fn is_merged_as_written(&self) -> bool {
        let same = self.validation.content.as_ref().zip(self.content.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        same && self.validation.forbidden.is_empty()
    }

    /// What the record keeps of it. `text` is that of `entries`, in a format that has any.
    pub fn live(&self, text: Arc<str>, entries: &[Arc<Entry>]) -> LiveContent {
        LiveContent {
            id: self.origin.id.clone(),
            sources: if self.state == FragmentState::Orphaned { Arc::default() } else { self.sources.clone() },
            text,
            full_arns: entries.iter().filter_map(|entry| entry.grant.as_ref()?.full_arn.clone()).collect(),
            expires: self.expires().map(|end| end.to_string().into()),
        }
    }
}

/// `fragments` are in a merge's order, which is by the target's key and then by ID.
pub fn position_of(fragments: &[Fragment], key: &str, id: &FragmentId) -> Option<usize> {
    fragments.binary_search_by(|fragment| (&*fragment.origin.key, &fragment.origin.id).cmp(&(key, id))).ok()
}

/// The position of each fragment, by what a mark calls it.
pub fn by_tag(fragments: &[Fragment]) -> HashMap<(Arc<str>, Tag), usize> {
    let name = |fragment: &Fragment| (fragment.origin.namespace().clone(), fragment.origin.id.tag());
    fragments.iter().map(name).zip(0..).collect()
}

fn is_objection(finding: &Finding) -> bool {
    !finding.is_error() && (finding.code.is_staged() || finding.code.is_about_access_entry())
}
