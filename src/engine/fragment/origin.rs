//! Where a fragment comes from, and so how it ranks and what it may grant.

use std::sync::Arc;

use crate::engine::model::MergeTarget;
use crate::engine::record::FragmentId;
use crate::k8s::Object;

/// One fragment, as a source of content for one key of the target.
#[derive(Debug)]
pub struct FragmentOrigin {
    /// The target's key.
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

    /// Sorts trusted fragments first, and then older ones. Where there is room for only some, these get it.
    pub fn seniority(&self) -> (bool, &str) {
        (!self.trusted, &self.age)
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
}
