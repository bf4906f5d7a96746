//! One fragment within a merge: who gives it, its verdict, and what of it is live.

use std::sync::Arc;

use super::memory;
use crate::engine::fragment::{Content, Keyring, Validation, validate};
use crate::engine::model::{KeyRules, MergeTarget, cached_bytes};
use crate::engine::record::{FragmentId, LiveContent};
use crate::finding::{Code, Finding, Place};
use crate::format::{Entry, Merger};
use crate::k8s::{Name, Object};

/// Who speaks: a fragment, for one key of the target.
#[derive(Debug)]
pub struct FragmentOrigin {
    pub key: Arc<str>,
    pub id: FragmentId,
    pub trusted: bool,
    /// When the object was created, in a form that sorts.
    pub age: Box<str>,
    /// No source selects it, but its content stays.
    pub orphan: bool,
    pub from_file: bool,
}

impl FragmentOrigin {
    pub fn new(target: &MergeTarget, key: &Arc<str>, id: FragmentId, object: Option<&Object>) -> Self {
        let trusted = id.is_init() || target.rules.policy.trusts(&id.object.name.namespace);
        let age = object.map_or("", |object| object.meta.age()).into();
        let from_file = object.is_some_and(|object| object.meta.from_file);
        Self { key: key.clone(), id, trusted, age, orphan: false, from_file }
    }

    pub fn namespace(&self) -> &Arc<str> {
        &self.id.object.name.namespace
    }

    pub fn tenant(&self) -> Option<&Arc<str>> {
        (!self.trusted).then(|| self.namespace())
    }

    pub fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.key == other.key
    }

    /// Whether it may stand beside `other` until that one is deleted, as a renamed fragment does. Files
    /// that hold both say that neither will be.
    pub fn may_succeed(&self, other: &Self) -> bool {
        self.namespace() == other.namespace() && !(self.from_file && other.from_file)
    }

    /// Whether a generator made this fragment to replace `other`.
    pub fn is_regenerated_from(&self, other: &Self) -> bool {
        self.may_succeed(other) && self.id.object.name.is_version_of(&other.id.object.name)
    }

    /// Whether its mapping replaces that of `other` outright. An orphan has nobody to edit it, so its
    /// own namespace and the trusted ones may, but no other tenant.
    pub fn takes_over_from(&self, other: &Self) -> bool {
        other.orphan && !self.orphan && (self.trusted || self.namespace() == other.namespace())
    }

    /// What a message calls it.
    pub fn label(&self) -> String {
        if self.id.is_init() {
            return "the key's starting content".to_owned();
        }
        let note = if self.orphan { " (orphan)" } else { "" };
        if self.id.is_nameless() {
            return format!("{}/? {}{note}", self.namespace(), self.id.key);
        }
        format!("{} {}{note}", self.id.object.name, self.id.key)
    }

    /// Judges the fragment in `object`.
    pub fn validate(&self, target: &MergeTarget, key: &KeyRules, object: &Object, keyring: &Keyring<'_>) -> Validation {
        if object.is_stub {
            return Validation::refused(cached_bytes::refusal(self.namespace()));
        }
        let Some(text) = object.data.get(&*self.id.key) else { return Validation::refused(Finding::not_text()) };
        let tenant = self.tenant().map(|namespace| &**namespace);
        let mut validation = keyring.open(text, |text| validate(key, &target.rules.policy, tenant, text));
        validation.cost = memory::of_fragment(text, &validation);
        validation
    }
}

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
    /// What the record says is live.
    pub previous: Option<Arc<Content>>,
    /// Whether the record has `previous` as an orphan.
    pub was_orphan: bool,
    /// When `previous` ends.
    pub expires: Option<Box<str>>,
    /// What is merged now.
    pub content: Option<Arc<Content>>,
    /// The findings that arise only beside other fragments.
    pub clashes: Vec<Finding>,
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
            previous: None,
            was_orphan: false,
            expires: None,
            content: None,
            clashes: Vec::new(),
        }
    }

    pub fn is_rejected(&self) -> bool {
        self.validation.findings.iter().chain(&self.clashes).any(Finding::is_error)
    }

    /// Whether one of its entries waits for another fragment of its namespace to go.
    pub fn is_waiting(&self) -> bool {
        self.clashes.iter().any(|finding| finding.code == Code::Waiting)
    }

    pub fn text(&self) -> Option<&Arc<str>> {
        self.object.as_ref()?.data.get(&*self.origin.id.key)
    }

    pub fn findings(&self, target: &MergeTarget) -> Vec<Finding> {
        let FragmentOrigin { id, key, .. } = &*self.origin;
        let init = target.rules.keys.get(key).filter(|_| id.is_init());
        let place: Place = init.map_or_else(|| id.object.place().key(&*id.key), |key| key.place("init"));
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
            expires: if self.is_merged_as_written() { None } else { self.expires.clone() },
        }
    }
}
