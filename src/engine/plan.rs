//! What the reconciler is to do, as values: record the intent, write the target, settle the record.

use std::sync::Arc;

use serde_json::{Value, json};

use super::record::{FragmentId, Intent, KeyRecord, Record};
use super::{Change, Snapshot, Target};
use crate::api::{self, DeletionPolicy};
use crate::object::Object;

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
    /// The MergeTarget is being deleted, and after this plan nothing is left to do.
    pub finalizes: bool,
    pub changes: Vec<Change>,
    pub notices: Vec<Notice>,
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
        self.write.is_none() && matches!(self.record, RecordChange::Keep) && !self.finalizes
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
}

impl KeyPlan {
    pub fn untouched(name: &Arc<str>, record: Option<&KeyRecord>) -> Self {
        Self { name: name.clone(), text: None, intent: record.cloned(), settled: record.cloned() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Merge,
    /// Take our content out, because the MergeTarget is deleted or names another object.
    Revoke,
    /// Let go of the target and change no data.
    Orphan,
}

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub target: &'a Target,
    pub object: Option<&'a Object>,
    pub old: &'a Record,
    pub aim: Aim,
}

impl Planner<'_> {
    pub fn plan(&self, keys: Vec<KeyPlan>) -> Plan {
        let stored = self.snapshot.record(self.target);
        let base = self.object.map(|object| object.meta.resource_version.clone());
        let mut settled = Record::new(self.old.target.clone());
        settled.created = match self.object {
            None => Some(String::new()),
            Some(object) => self
                .old
                .created
                .as_ref()
                .filter(|uid| uid.is_empty() || **uid == object.meta.uid)
                .map(|_| object.meta.uid.clone()),
        };
        settled.labels = self.target.rules.spec.labels.keys().cloned().collect();
        let write = self.write(&keys, settled.created.is_some());
        let texts = keys.iter().filter_map(|key| Some((key.name.clone(), key.text.clone()?))).collect();
        let mut intent = Record { labels: &settled.labels | &self.old.labels, ..settled.clone() };
        for key in keys {
            intent.keys.extend(key.intent.map(|record| (key.name.clone(), record)));
            settled.keys.extend(key.settled.map(|record| (key.name, record)));
        }
        self.note_policies(&mut intent);
        self.note_policies(&mut settled);
        if self.aim == Aim::Merge && self.target.rules.spec.suspend {
            let mut same = self.old.clone();
            self.note_policies(&mut same);
            let changed = stored.is_some_and(|stored| **stored != same);
            return Plan {
                base,
                record: if changed { RecordChange::Set(Arc::new(same)) } else { RecordChange::Keep },
                ..Plan::default()
            };
        }
        let in_flight = self.old.intent.clone().filter(|earlier| earlier.base == base.as_deref().unwrap_or_default());
        if write.is_none() && in_flight.is_some() {
            settled = Record { intent: in_flight, ..intent.clone() };
        }
        intent.intent = Some(Intent {
            base: base.clone().unwrap_or_default(),
            attempt: self.old.intent.as_ref().map_or(0, |earlier| earlier.attempt + 1),
        });
        let intent = (write.is_some() && self.aim != Aim::Orphan).then(|| Arc::new(intent));
        let record = match self.aim {
            Aim::Merge if intent.is_none() && stored.is_some_and(|stored| **stored == settled) => RecordChange::Keep,
            Aim::Merge => RecordChange::Set(Arc::new(settled)),
            _ if intent.is_some() || self.snapshot.records.contains_key(&self.target.meta.uid) => RecordChange::Delete,
            _ => RecordChange::Keep,
        };
        Plan { base, intent, write, texts, record, finalizes: self.target.meta.deleting(), ..Plan::default() }
    }

    /// Remembers which of the sources that the record names would orphan their entries.
    fn note_policies(&self, record: &mut Record) {
        let named: std::collections::BTreeSet<_> =
            record.keys.values().flat_map(|key| &*key.fragments).flat_map(|live| &*live.sources).collect();
        let orphans = |name: &&crate::name::Name| match self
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

    fn write(&self, keys: &[KeyPlan], created: bool) -> Option<Write> {
        let id = &self.old.target;
        let mut patch = Value::Null;
        for (key, text) in keys.iter().filter_map(|key| Some((key, key.text.as_ref()?))) {
            id.kind.storage().write(&mut patch, &key.name, text.as_deref());
        }
        for (field, value) in self.target.rules.target_spec.iter().filter(|_| self.aim == Aim::Merge) {
            if self.object.is_none_or(|object| object.spec[field] != *value) {
                patch["spec"][field] = json!(value);
            }
        }
        self.patch_metadata(&mut patch);
        let Some(object) = self.object else {
            let endpoint = id.kind.endpoint();
            (patch["apiVersion"], patch["kind"]) = (endpoint.api_version().into(), endpoint.kind.into());
            (patch["metadata"]["namespace"], patch["metadata"]["name"]) =
                (json!(id.name.namespace), json!(id.name.name));
            return (self.aim == Aim::Merge).then_some(Write::Create(patch));
        };
        let removed = |name: &String| keys.iter().any(|key| *key.name == **name && key.text == Some(None));
        if self.aim == Aim::Revoke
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

    fn patch_metadata(&self, patch: &mut Value) {
        let (name, merging) = (self.target.name.to_string(), self.aim == Aim::Merge);
        let marked = self.object.and_then(|object| object.meta.annotations.get(api::MANAGED_BY)) == Some(&name);
        if marked != merging {
            patch["metadata"]["annotations"][api::MANAGED_BY] = merging.then_some(name).into();
        }
        let wanted = &self.target.rules.spec.labels;
        for label in wanted.keys().filter(|_| merging).chain(&self.old.labels).filter(|_| self.aim != Aim::Orphan) {
            let value = wanted.get(label).filter(|_| merging);
            if self.object.and_then(|object| object.meta.labels.get(label)) != value {
                patch["metadata"]["labels"][label] = json!(value);
            }
        }
    }
}
