//! Holds a snapshot to the `limits`: which custom resources count, and which objects are kept whole.

use std::sync::Arc;

use imbl::OrdSet;
use serde_json::json;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::resource::Resource;
use super::snapshot::Snapshot;
use super::watch_id::WatchId;
use crate::api::Kind;
use crate::engine::limits::memory::MemoryBudget;
use crate::engine::limits::resources::{self, MOST_PER_TENANT, MOST_SELECTOR_BYTES, MOST_SPEC_BYTES};
use crate::finding::Finding;
use crate::k8s::{MERGE_SOURCES, MERGE_TARGETS, Name, Object, ObjectRef, Place, items};

impl Snapshot {
    /// The older resources of a namespace come first, so a new one never displaces them.
    pub(super) fn apply_quota(&mut self, namespace: &str) {
        if self.settings.is_admin(namespace) {
            return;
        }
        let targets: Vec<_> = self
            .targets
            .within(namespace)
            .iter()
            .map(|target| (target.meta.age(), &target.name, target.rules.spec_bytes))
            .collect();
        let sources: Vec<_> = self
            .sources
            .within(namespace)
            .iter()
            .map(|source| (source.meta.age(), &source.name, source.selector_bytes()))
            .collect();
        let mut over: OrdSet<_> =
            self.over_quota.iter().filter(|(_, name)| &*name.namespace != namespace).cloned().collect();
        let quotas =
            [(MERGE_TARGETS.kind, targets, MOST_SPEC_BYTES), (MERGE_SOURCES.kind, sources, MOST_SELECTOR_BYTES)];
        for (kind, mut resources, most_bytes) in quotas {
            resources.sort();
            let mut count = 0;
            let mut bytes = 0;
            for (_, name, size) in resources {
                if count < MOST_PER_TENANT && bytes + size <= most_bytes {
                    count += 1;
                    bytes += size;
                } else {
                    over.insert((kind, name.clone()));
                }
            }
        }
        self.over_quota = over;
    }

    fn is_over_quota(&self, kind: &'static str, name: &Name) -> bool {
        !self.over_quota.is_empty() && self.over_quota.contains(&(kind, name.clone()))
    }

    /// How many resources of a place's kind its namespace has beyond its quota.
    pub fn excess(&self, place: &Place) -> usize {
        self.over_quota
            .iter()
            .filter(|(kind, name)| *kind == place.kind && name.namespace == place.object.namespace)
            .count()
    }

    pub fn source_works(&self, source: &MergeSource) -> bool {
        source.faults.is_empty() && !self.is_over_quota(MERGE_SOURCES.kind, &source.name)
    }

    pub fn target_works(&self, target: &MergeTarget) -> bool {
        target.rules.faults.is_empty() && !self.is_over_quota(MERGE_TARGETS.kind, &target.name)
    }

    /// `faults`, and the quota's finding if the resource at `place` is over it.
    pub fn faults(&self, place: &Place, faults: &[Finding]) -> Vec<Finding> {
        faults
            .iter()
            .cloned()
            .chain(self.is_over_quota(place.kind, &place.object).then(|| resources::exceeded(place)))
            .collect()
    }

    /// A budget for one merge of `target`.
    pub fn memory_budget(&self, target: &MergeTarget) -> MemoryBudget {
        MemoryBudget::new(&self.settings.admin_namespaces, self.memory_spent_beside(target))
    }

    /// Whether a request has room for `cost`, beside what `last_merge` and the other MergeTargets have spent.
    pub fn has_memory_for(
        &self,
        target: &MergeTarget,
        last_merge: &MemoryBudget,
        namespace: &str,
        cost: usize,
    ) -> bool {
        self.settings.is_admin(namespace)
            || last_merge.has_room_beside(self.memory_spent_beside(target), namespace, cost)
    }

    /// What the other MergeTargets in a tenant's namespace have spent. A review can compile their schemas
    /// before they are ever merged.
    fn memory_spent_beside(&self, target: &MergeTarget) -> usize {
        if self.settings.is_admin(&target.name.namespace) {
            return 0;
        }
        let mut spent = 0;
        for other in self.targets.within(&target.name.namespace).iter().filter(|other| other.name != target.name) {
            spent += other.rules.schemas.bytes().max(self.spent.get(&other.name).copied().unwrap_or_default());
        }
        spent
    }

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
