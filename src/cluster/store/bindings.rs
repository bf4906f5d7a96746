//! Keeps changes to RBAC from causing merges that they cannot affect. A large cluster's bindings change all the time,
//! and few of them name anybody whom a fragment maps.

use super::{Inner, Store};
use crate::access::{BoundNames, RbacBody, RbacObject};
use crate::engine::Resource;
use crate::k8s::{Name, ObjectRef};

/// With more than this many waiting, aws-auth is merged again whatever they are.
const MOST_CHANGED_NAMES: usize = 1000;

impl Store {
    /// Has aws-auth merged again if the bindings that changed concern its last merge. Call it only between merges,
    /// since one that is running may have read the old bindings for a fragment that the last one did not have.
    pub fn check_changed_bindings(&self, target: &Name) {
        let mut inner = self.inner.lock();
        if let Some(progress) = inner.progress.get(target) {
            progress.send_modify(|progress| progress.has_changed_bindings = false);
        }
        if inner.state.snapshot.owner_of(&ObjectRef::aws_auth()).is_none_or(|owner| owner.name != *target) {
            return;
        }
        let changed = std::mem::take(&mut inner.changed_bindings);
        let merge = inner.state.merges.get(target).cloned();
        drop(inner);
        if merge.is_none_or(|merge| merge.depends_on(&changed)) {
            self.retry(target);
        }
    }
}

impl Inner {
    pub(super) fn note_rbac_change(&mut self, old: Option<&Resource>, new: Option<&Resource>) {
        let (old, new) = (concerning_tenants(old), concerning_tenants(new));
        if old.map(|old| &old.body) == new.map(|new| &new.body) {
            return;
        }
        let Some(owner) = self.state.snapshot.owner_of(&ObjectRef::aws_auth()).cloned() else { return };
        for object in old.into_iter().chain(new) {
            let namespace = &object.name.namespace;
            match object.body {
                RbacBody::Binding { .. } => self.changed_bindings.add(object),
                RbacBody::Role { .. } if !namespace.is_empty() && !owner.rules.policy.is_privileged(namespace) => {}
                RbacBody::Role { .. } | RbacBody::Unread => self.touch(&owner.name),
            }
        }
        if self.changed_bindings.count() > MOST_CHANGED_NAMES {
            self.changed_bindings = BoundNames::default();
            self.touch(&owner.name);
        } else if self.changed_bindings.count() > 0
            && let Some(progress) = self.progress.get(&owner.name)
        {
            progress.send_if_modified(|progress| !std::mem::replace(&mut progress.has_changed_bindings, true));
        }
    }
}

fn concerning_tenants(resource: Option<&Resource>) -> Option<&RbacObject> {
    match resource {
        Some(Resource::Rbac(object)) if object.concerns_tenants() => Some(object),
        _ => None,
    }
}
