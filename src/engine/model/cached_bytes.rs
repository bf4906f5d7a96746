//! How many bytes of one namespace's objects are held in memory.
//!
//! Watches bring whatever has the right label, however large and many. Beyond a namespace's limit an
//! object is held as a stub, without its text. A stub is still selected, so its live entries stay and its
//! deletion still revokes them, and it is read again once there is room.

use std::sync::Arc;

use serde_json::json;

use super::resource::Resource;
use super::snapshot::{Snapshot, WatchId};
use crate::api::{Kind, MERGE_LABEL};
use crate::finding::{Code, Finding};
use crate::k8s::{Object, items};

/// Small objects have a limit of their own, so that a few large ones cannot crowd out ordinary fragments.
const LARGEST_SMALL: usize = 16 << 10;
const SMALL_BYTES: usize = 16 << 20;
const LARGE_BYTES: usize = 32 << 20;

/// The bytes that are held for one namespace.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct CachedBytes {
    small: usize,
    large: usize,
}

impl CachedBytes {
    fn pool(&mut self, footprint: usize) -> (&mut usize, usize) {
        if footprint <= LARGEST_SMALL { (&mut self.small, SMALL_BYTES) } else { (&mut self.large, LARGE_BYTES) }
    }

    pub fn add(&mut self, object: &Object) {
        if !object.is_stub {
            *self.pool(object.footprint).0 += object.footprint;
        }
    }

    pub fn subtract(&mut self, object: &Object) {
        if !object.is_stub {
            *self.pool(object.footprint).0 -= object.footprint;
        }
    }

    /// What no source selects gets only half the room, which leaves the other half to fragments.
    pub fn has_room(mut self, footprint: usize, is_selected: bool) -> bool {
        let (used, limit) = self.pool(footprint);
        *used + footprint <= if is_selected { limit } else { limit / 2 }
    }
}

pub fn refusal(namespace: &str) -> Finding {
    let message = format!(
        "the namespace {namespace} has more labelled or selected objects than are held for it ({} MiB, and {} MiB of small ones); delete or unlabel some",
        LARGE_BYTES >> 20,
        SMALL_BYTES >> 20
    );
    Finding::error(Code::NamespaceBudget, message)
}

impl WatchId {
    /// Whether a tenant can have it bring any number of objects.
    pub fn is_unbounded(&self) -> bool {
        matches!(self, Self::Labelled | Self::Selected { .. })
    }

    pub fn stub_of(&self, object: &Object) -> Object {
        object.stub(|label| match self {
            Self::Selected { selector, .. } => selector.contains_key(label),
            _ => label == MERGE_LABEL,
        })
    }
}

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

    /// `resource` from a watch, as it is to be held.
    pub fn to_cache(&self, watch_id: &WatchId, resource: Resource) -> Resource {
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
