//! Decides whether an object from a watch is kept whole or as a stub. `cached_bytes` has the limits.

use std::sync::Arc;

use serde_json::json;

use super::resource::Resource;
use super::snapshot::Snapshot;
use super::watch_id::WatchId;
use crate::api::Kind;
use crate::k8s::{Object, ObjectRef, items};

impl Snapshot {
    /// Whether `object` can be held whole, in place of any earlier version.
    pub fn has_room_for(&self, object: &Object) -> bool {
        let namespace = &object.id.name.namespace;
        let mut cached = self.cached.get(namespace).copied().unwrap_or_default();
        if self.settings.is_admin(namespace) || cached.has_room(object.footprint, false) {
            return true;
        }
        self.objects.get(&object.id).into_iter().for_each(|old| cached.subtract(old));
        let holds_keys = || {
            let mut sources = self.reaching(&self.sources, namespace);
            object.id.kind.is_secret() && sources.any(|source| source.key_secret() == Some(&object.id.name.name))
        };
        // Targets and keys are few, and must never be mistaken for empty.
        cached.has_room(object.footprint, self.matching(object).next().is_some())
            || self.owner_of(&object.id).is_some()
            || holds_keys()
    }

    /// An unread binding can only let others join a group that is bound in the same namespace. So only
    /// tenants have a limit, and one who exceeds it harms nobody else.
    pub fn limits_bindings_in(&self, namespace: &str) -> bool {
        let is_privileged =
            || self.owner_of(&ObjectRef::aws_auth()).is_some_and(|owner| owner.rules.policy.is_privileged(namespace));
        !namespace.is_empty() && !self.settings.is_admin(namespace) && !is_privileged()
    }

    /// `resource` from a watch, as it is to be held.
    pub fn to_cache(&self, watch_id: &WatchId, resource: Resource) -> Resource {
        if let Resource::Rbac(object) = &resource
            && self.limits_bindings_in(&object.name.namespace)
            && !self.rbac.has_room_for(object)
        {
            return Resource::Rbac(Arc::new(object.unread()));
        }
        let Resource::Object(object) = &resource else { return resource };
        if watch_id.is_unbounded() && !object.is_stub && !self.has_room_for(object) {
            return Resource::Object(Arc::new(watch_id.stub_of(object)));
        }
        // Of a class's spec a merge needs only the provider, and whether it syncs any Secret.
        if object.id.kind == Kind::SecretProviderClass {
            let syncs = &[json!({})][..items(&object.spec["secretObjects"]).len().min(1)];
            let spec = json!({"provider": object.spec["provider"], "secretObjects": syncs});
            return Resource::Object(Arc::new(object.with_spec(spec)));
        }
        resource
    }
}
