//! Asks the API server about whatever a plan rests on that no precondition will check.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::Reconciler;
use super::apply::Failure;
use crate::cluster::{ApiError, installed_crds};
use crate::engine::{MergeResult, RecordChange, Resource};
use crate::k8s::{MERGE_TARGETS, Name, ObjectRef};

/// How long revocations may wait to see whether their fragments have only moved.
const LONGEST_LOOK: Duration = Duration::from_secs(2);

fn fresh(holds: bool) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::Stale) }
}

impl Reconciler {
    pub(super) async fn confirm(&self, merge: &MergeResult) -> Result<(), Failure> {
        let target = &merge.target;
        if merge.stored.is_none() && !merge.plan.finalizes {
            let live = self.cluster.get(&MERGE_TARGETS, &target.name).await?.unwrap_or_default();
            fresh(
                live["metadata"]["uid"] == target.meta.uid
                    && live["metadata"]["generation"].as_i64() == target.meta.generation,
            )?;
        }
        self.confirm_deletions(merge).await?;
        match (&merge.id, &merge.plan.write, &merge.plan.record) {
            (Some(id), None, RecordChange::Set(_) | RecordChange::Delete) => {
                fresh(self.refresh(id, merge).await? == merge.plan.base)
            }
            _ => Ok(()),
        }
    }

    /// Deleting a CRD deletes its objects too, and must revoke nothing.
    pub(super) async fn confirm_deletions(&self, merge: &MergeResult) -> Result<(), Failure> {
        let state = self.store.state();
        let leaving = |name: &Name| state.snapshot.sources.get(name).is_none_or(|source| source.meta.deleting());
        if merge.target.meta.deleting() || merge.fragments.iter().flat_map(|fragment| &*fragment.sources).any(leaving) {
            let uninstalling = self.is_uninstalling().await?;
            if uninstalling != merge.uninstalling {
                self.store.set_uninstalling(uninstalling);
                return Err(Failure::Stale);
            }
        }
        Ok(())
    }

    /// Whether a fragment that the plan revokes was only relabelled, and has left one watch a moment
    /// before it reaches another. This only avoids a gap in access, so in doubt the answer is no.
    pub(super) async fn has_moving_fragment(&self, merge: &MergeResult) -> bool {
        let state = self.store.state();
        let snapshot = &state.snapshot;
        let name = &merge.target.name;
        let watch_ids: BTreeSet<_> = snapshot.sources_of(name).map(|source| source.watch_id()).collect();
        if watch_ids.len() < 2 || merge.target.meta.deleting() {
            return false;
        }
        let gone: Vec<_> = merge.revoked().filter(|id| !snapshot.objects.contains_key(*id)).cloned().collect();
        let is_unselected = |id: ObjectRef| async move {
            let Ok(Some(Resource::Object(object))) = self.read(&id).await else { return Ok(()) };
            fresh(snapshot.selecting(&object).all(|source| source.merge_target.as_ref() != Some(name)))
        };
        let all_unselected = stream::iter(gone).map(is_unselected).buffer_unordered(8).try_collect::<()>();
        matches!(tokio::time::timeout(LONGEST_LOOK, all_unselected).await, Ok(Err(_)))
    }

    async fn is_uninstalling(&self) -> Result<bool, ApiError> {
        let crds = installed_crds(&self.cluster).await?;
        Ok(crds.len() < 2 || crds.iter().any(|crd| !crd["metadata"]["deletionTimestamp"].is_null()))
    }

    pub(super) async fn read(&self, id: &ObjectRef) -> Result<Option<Resource>, ApiError> {
        let endpoint = id.kind.endpoint();
        Ok(self.cluster.get(endpoint, &id.name).await?.and_then(|object| self.resource(endpoint, object)))
    }

    /// Reads the target into the store, and gives its resourceVersion.
    pub(super) async fn refresh(&self, id: &ObjectRef, merge: &MergeResult) -> Result<Option<String>, ApiError> {
        let live = self.read(id).await?;
        let version = live.as_ref().map(|live| live.meta().resource_version.clone());
        self.store.observe(id, live, merge.plan.base.as_deref().unwrap_or_default());
        Ok(version)
    }
}
