//! Which watches the present resources call for, and whether those have been listed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::snapshot::Snapshot;
use super::watch_id::WatchId;
use crate::k8s::ObjectRef;

impl Snapshot {
    pub fn is_synced(&self, watch_id: &WatchId) -> bool {
        self.synced.as_ref().is_none_or(|synced| synced.contains(watch_id))
    }

    /// Whether each of these watches is listed, or is known to fail and not needed by all.
    pub fn has_settled(&self, watch_ids: &BTreeSet<WatchId>) -> bool {
        watch_ids.iter().all(|watch_id| {
            self.is_synced(watch_id) || (self.failures.contains_key(watch_id) && !WatchId::BASIC.contains(watch_id))
        })
    }

    /// The watches that the present resources call for.
    pub fn watch_ids(&self) -> BTreeSet<WatchId> {
        self.watch_ids_of(self.targets.values(), self.sources.values())
    }

    /// Those that do not exist only for tenants.
    pub fn admin_watch_ids(&self) -> BTreeSet<WatchId> {
        self.watch_ids_of(self.targets.of_admins(), self.sources.of_admins())
    }

    fn watch_ids_of<'a>(
        &'a self,
        targets: impl Iterator<Item = &'a Arc<MergeTarget>>,
        sources: impl Iterator<Item = &'a Arc<MergeSource>>,
    ) -> BTreeSet<WatchId> {
        let targets = targets.filter_map(|target| self.written_by(target)).cloned();
        let sources = sources.filter(|source| self.source_works(source)).flat_map(|source| source.watch_ids());
        WatchId::BASIC
            .into_iter()
            .chain(targets.chain([ObjectRef::aws_auth()]).map(WatchId::Named))
            .chain(sources)
            .collect()
    }
}
