//! Which watches the present resources call for, and whether those have been listed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::snapshot::Snapshot;
use super::watch_id::WatchId;
use crate::k8s::{ObjectRef, RBAC_FORBIDDEN};

impl Snapshot {
    pub fn is_synced(&self, watch_id: &WatchId) -> bool {
        self.synced.as_ref().is_none_or(|synced| synced.contains(watch_id))
    }

    /// Whether this is the watch of a target that cannot exist, because the CRD of its kind is not installed.
    pub fn is_kind_gone(&self, watch_id: &WatchId) -> bool {
        let WatchId::Named(id) = watch_id else { return false };
        self.failures.get(watch_id).is_some_and(|why| *why == id.kind.endpoint().not_installed())
    }

    /// Whether each of these watches is listed, or is known to fail and not needed by all.
    pub fn has_settled(&self, watch_ids: &BTreeSet<WatchId>) -> bool {
        watch_ids.iter().all(|watch_id| {
            self.is_synced(watch_id) || (self.failures.contains_key(watch_id) && !WatchId::BASIC.contains(watch_id))
        })
    }

    /// Whether roles or bindings are still being listed.
    pub fn awaits_rbac(&self) -> bool {
        !self.has_settled(&WatchId::rbac().collect())
    }

    /// Why some roles or bindings cannot be read.
    pub fn rbac_failure(&self) -> Option<&String> {
        WatchId::rbac().find_map(|watch_id| self.failures.get(&watch_id))
    }

    /// The same, unless the reason is a lack of rights.
    pub fn rbac_outage(&self) -> Option<&String> {
        WatchId::rbac().filter_map(|watch_id| self.failures.get(&watch_id)).find(|why| *why != RBAC_FORBIDDEN)
    }

    /// The watches that the present resources call for.
    pub fn watch_ids(&self) -> BTreeSet<WatchId> {
        self.watch_ids_of(self.targets.values(), self.sources.values())
    }

    /// Those that do not exist only for tenants.
    pub fn admin_watch_ids(&self) -> BTreeSet<WatchId> {
        self.watch_ids_of(self.targets.of_admins(), self.sources.of_admins())
    }

    /// Those that aws-auth needs.
    pub fn aws_auth_watch_ids(&self) -> BTreeSet<WatchId> {
        let aws_auth = ObjectRef::aws_auth();
        let owner = self.owner_of(&aws_auth);
        self.watch_ids_of(owner.into_iter(), owner.into_iter().flat_map(|owner| self.sources_of(&owner.name)))
    }

    fn watch_ids_of<'a>(
        &'a self,
        targets: impl Iterator<Item = &'a Arc<MergeTarget>>,
        sources: impl Iterator<Item = &'a Arc<MergeSource>>,
    ) -> BTreeSet<WatchId> {
        let targets = targets.filter_map(|target| self.written_by(target)).cloned();
        let sources = sources.filter(|source| self.source_works(source)).flat_map(|source| source.watch_ids());
        let named = targets.chain([ObjectRef::aws_auth()]).map(WatchId::Named);
        let mut all: BTreeSet<_> = WatchId::BASIC.into_iter().chain(named).chain(sources).collect();
        // They are read before aws-auth has a MergeTarget, so that its first fragments are checked too.
        if self.owner_of(&ObjectRef::aws_auth()).is_none_or(|owner| owner.rules.checks_bindings()) {
            all.extend(WatchId::rbac());
        }
        all
    }
}
