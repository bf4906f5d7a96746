//! What the reconciler is to do, as values: record the intent, write the target, settle the record.

pub mod audit;
mod text_store;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::merge::Scope;
use super::model::{MergeTarget, Snapshot};
use super::record::{FragmentId, Intent, KeyMark, KeyRecord, Mark, Record};
use crate::api::{self, DeletionPolicy};
use crate::k8s::Object;
pub use audit::{Cause, Change};
pub use text_store::Ranked;

#[derive(Default)]
pub struct Plan {
    /// The resourceVersion of the target that the plan was made from; `None` if it was absent.
    pub base: Option<String>,
    /// To be stored before the write.
    pub intent: Option<Arc<Record>>,
    pub write: Option<Write>,
    /// The keys that the write sets or removes.
    pub texts: Vec<(Arc<str>, Option<Arc<str>>)>,
    /// To be done once the write has succeeded, or at once if there is none.
    pub record: RecordChange,
    /// The UIDs of abandoned records that are to be deleted then, since the new one says all that they do.
    pub superseded: Vec<String>,
    /// Why there is no write although the target's data should change.
    pub withheld: Option<Withheld>,
    /// The target has no room for all of its mark.
    pub mark_is_incomplete: bool,
    /// The MergeTarget is being deleted, and after this plan nothing is left to do.
    pub finalizes: bool,
    pub changes: Vec<Change>,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    Suspended,
    Immutable,
}

#[derive(Debug)]
pub enum Write {
    Create(Value),
    /// A JSON merge patch that carries its resourceVersion precondition.
    Patch(Value),
    Delete,
}

#[derive(Default)]
pub enum RecordChange {
    #[default]
    Keep,
    Set(Arc<Record>),
    Delete,
}

/// A warning Event, on a fragment or else on the MergeTarget.
pub struct Notice {
    pub fragment: Option<FragmentId>,
    pub reason: &'static str,
    pub message: String,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.write.is_none()
            && matches!(self.record, RecordChange::Keep)
            && self.superseded.is_empty()
            && !self.finalizes
    }
}

/// What is to become of one key.
pub struct KeyPlan {
    pub name: Arc<str>,
    /// The new text, or `Some(None)` to remove the key.
    pub text: Option<Option<Arc<str>>>,
    pub intent: Option<KeyRecord>,
    /// Absent once the key is no longer ours.
    pub settled: Option<KeyRecord>,
    pub mark: Option<KeyMark>,
}

impl KeyPlan {
    /// The key's text does not change, so what the record and the mark say of it stays true.
    pub fn untouched(name: &Arc<str>, record: Option<&KeyRecord>, mark: Option<&Mark>) -> Self {
        let mark = record.and_then(|record| record.mark.as_ref().or(mark.and_then(|mark| mark.keys.get(name))));
        Self { name: name.clone(), text: None, intent: record.cloned(), settled: record.cloned(), mark: mark.cloned() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Merge,
    /// Take our content out, because the MergeTarget is deleted or names another object.
    Revoke,
    /// Let go of the target and change no data. What is ours in it waits for the next MergeTarget.
    Orphan,
}

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub target: &'a MergeTarget,
    pub object: Option<&'a Object>,
    pub old: &'a Record,
    /// The mark that the target has now.
    pub mark: Option<&'a Mark>,
    pub action: Action,
    pub scope: Scope,
}

impl Planner<'_> {
    /// The intent is a record that is true whether or not the write lands, so it is stored first.
    /// The settled record assumes that the write has landed, so it is stored last.
    pub fn plan(&self, keys: Vec<KeyPlan>) -> Plan {
        let base = self.object.map(|object| object.meta.resource_version.clone());
        let texts: Vec<_> = keys.iter().filter_map(|key| Some((key.name.clone(), key.text.clone()?))).collect();
        let mut settled = self.old.successor();
        settled.created = self.created();
        settled.labels = self.target.rules.spec.labels.keys().cloned().collect();
        let mark = self.next_mark(&keys);
        let write = self.write(&keys, mark.as_ref(), settled.created.is_some());
        if self.action == Action::Merge && self.target.rules.spec.suspend {
            return self.without_write(base, (!texts.is_empty()).then_some(Withheld::Suspended));
        }
        let is_immutable = self.object.is_some_and(|object| object.immutable);
        if is_immutable && !texts.is_empty() && !matches!(write, Some(Write::Delete)) {
            return self.without_write(base, Some(Withheld::Immutable));
        }

        settled.serial += u64::from(write.is_some());
        let mut intent = Record { labels: &settled.labels | &self.old.labels, ..settled.clone() };
        for key in keys {
            intent.keys.extend(key.intent.map(|record| (key.name.clone(), record)));
            settled.keys.extend(key.settled.map(|record| (key.name, record)));
        }
        self.note_policies(&mut intent);
        self.note_policies(&mut settled);
        if self.scope == Scope::Revocations {
            settled.labels = intent.labels.clone();
        }
        let in_flight = self.old.intent.clone().filter(|earlier| earlier.base == base.as_deref().unwrap_or_default());
        if write.is_none() && in_flight.is_some() {
            settled = Record { intent: in_flight, ..intent.clone() };
        }
        intent.intent = Some(Intent {
            base: base.clone().unwrap_or_default(),
            attempt: self.old.intent.as_ref().map_or(0, |earlier| earlier.attempt + 1),
        });
        let intent = (write.is_some() && self.action != Action::Orphan).then(|| Arc::new(intent));
        let has_secret = intent.is_some() || self.snapshot.records.contains_key(&self.target.meta.uid);
        let record = match self.action {
            Action::Merge if intent.is_none() && self.is_saved(&settled) => RecordChange::Keep,
            Action::Merge => RecordChange::Set(Arc::new(settled)),
            // The record waits for the next MergeTarget. One that moves on to another object needs the
            // Secret for that, and leaves only the mark.
            Action::Orphan if self.target.meta.deleting() => RecordChange::Keep,
            _ if has_secret => RecordChange::Delete,
            _ => RecordChange::Keep,
        };
        Plan {
            base,
            intent,
            write,
            texts,
            record,
            superseded: self.superseded(),
            mark_is_incomplete: self.action == Action::Merge && !mark.is_some_and(|mark| mark.is_complete()),
            finalizes: self.target.meta.deleting(),
            ..Plan::default()
        }
    }

    /// The plan for a target that may not be written: the record only keeps up with the sources' policies.
    fn without_write(&self, base: Option<String>, withheld: Option<Withheld>) -> Plan {
        let mut same = self.old.clone();
        self.note_policies(&mut same);
        let is_outdated = self.snapshot.record(self.target).is_some() && !self.is_saved(&same);
        let record = if is_outdated { RecordChange::Set(Arc::new(same)) } else { RecordChange::Keep };
        Plan { base, record, withheld, ..Plan::default() }
    }

    fn is_saved(&self, record: &Record) -> bool {
        let stored = self.snapshot.records.get(&self.target.meta.uid);
        stored.is_some_and(|stored| stored.saved && stored.record.as_deref() == Ok(record))
    }

    fn created(&self) -> Option<String> {
        let Some(object) = self.object else {
            return (self.scope == Scope::Everything).then(String::new);
        };
        let uid = self.old.created.as_ref()?;
        (uid.is_empty() || *uid == object.meta.uid).then(|| object.meta.uid.clone())
    }

    fn superseded(&self) -> Vec<String> {
        if self.action == Action::Orphan || self.scope == Scope::Revocations {
            return Vec::new();
        }
        self.snapshot.abandoned_records(&self.old.target).into_iter().map(|(uid, _)| uid.clone()).collect()
    }

    /// The mark for the target as the write leaves it.
    fn next_mark(&self, keys: &[KeyPlan]) -> Option<Mark> {
        if self.action != Action::Merge {
            return None;
        }
        let keys: BTreeMap<_, _> = keys.iter().filter_map(|key| Some((key.name.clone(), key.mark.clone()?))).collect();
        let mut mark = Mark::new(self.old, keys);
        mark.serial += 1;
        mark.fitted(self.object, |namespace| namespace.is_empty() || self.target.rules.policy.trusts(namespace))
    }

    /// Remembers which of the sources that the record names would orphan their entries.
    fn note_policies(&self, record: &mut Record) {
        let named: std::collections::BTreeSet<_> =
            record.keys.values().flat_map(|key| &*key.fragments).flat_map(|live| &*live.sources).collect();
        let orphans = |name: &&crate::k8s::Name| match self
            .snapshot
            .sources
            .get(*name)
            .filter(|source| source.merge_target.is_some())
        {
            Some(source) => {
                source.spec.deletion_policy == DeletionPolicy::Orphan
                    || (source.meta.deleting() && self.snapshot.uninstalling)
            }
            None => self.old.orphaning.contains(name),
        };
        record.orphaning = named.into_iter().filter(orphans).cloned().collect();
    }

    fn write(&self, keys: &[KeyPlan], mark: Option<&Mark>, created: bool) -> Option<Write> {
        let id = &self.old.target;
        let mut patch = Value::Null;
        for (key, text) in keys.iter().filter_map(|key| Some((key, key.text.as_ref()?))) {
            id.kind.storage().write(&mut patch, &key.name, text.as_deref());
        }
        let takes_nothing_away = patch.is_null() || self.object.is_none();
        if self.scope == Scope::Revocations && takes_nothing_away {
            return None;
        }
        for (field, value) in self.target.rules.target_spec.iter().filter(|_| self.action == Action::Merge) {
            if self.object.is_none_or(|object| object.spec[field] != *value) {
                patch["spec"][field] = json!(value);
            }
        }
        self.patch_metadata(&mut patch);
        self.patch_mark(&mut patch, mark);
        let Some(object) = self.object else {
            let endpoint = id.kind.endpoint();
            (patch["apiVersion"], patch["kind"]) = (endpoint.api_version().into(), endpoint.kind.into());
            (patch["metadata"]["namespace"], patch["metadata"]["name"]) =
                (json!(id.name.namespace), json!(id.name.name));
            return (self.action == Action::Merge).then_some(Write::Create(patch));
        };
        let removed = |name: &String| keys.iter().any(|key| *key.name == **name && key.text == Some(None));
        if self.action == Action::Revoke
            && created
            && object.binary.is_empty()
            && !id.kind.storage().has_more(object)
            && object.data.keys().all(removed)
        {
            return Some(Write::Delete);
        }
        (!patch.is_null()).then(|| {
            patch["metadata"]["resourceVersion"] = json!(object.meta.resource_version);
            Write::Patch(patch)
        })
    }

    fn patch_mark(&self, patch: &mut Value, mark: Option<&Mark>) {
        if self.action == Action::Orphan {
            return;
        }
        let has_annotation = |name| self.object.is_some_and(|object| object.meta.annotations.get(name).is_some());
        match mark {
            Some(mark) if !patch.is_null() || !self.mark.is_some_and(|present| present.says_the_same(mark)) => {
                patch["metadata"]["annotations"][api::MARK] = mark.text().into();
            }
            None if has_annotation(api::MARK) => patch["metadata"]["annotations"][api::MARK] = Value::Null,
            _ => {}
        }
        // A target can be a fragment too. Our writes skip the webhook, so whoever this annotation
        // names would be blamed for them.
        if !patch.is_null() && has_annotation(api::CHANGED_BY) {
            patch["metadata"]["annotations"][api::CHANGED_BY] = Value::Null;
        }
    }

    fn patch_metadata(&self, patch: &mut Value) {
        let (name, merging) = (self.target.name.to_string(), self.action == Action::Merge);
        let marked = self.object.and_then(|object| object.meta.annotations.get(api::MANAGED_BY)) == Some(&name);
        if marked != merging {
            patch["metadata"]["annotations"][api::MANAGED_BY] = merging.then_some(name).into();
        }
        let wanted = &self.target.rules.spec.labels;
        for label in wanted.keys().filter(|_| merging).chain(&self.old.labels).filter(|_| self.action != Action::Orphan)
        {
            let value = wanted.get(label).filter(|_| merging);
            if self.object.and_then(|object| object.meta.labels.get(label)) != value {
                patch["metadata"]["labels"][label] = json!(value);
            }
        }
    }
}
