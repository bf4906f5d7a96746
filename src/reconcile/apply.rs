//! Carries out one plan: record the intent, write the target, settle the record.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::Reconciler;
use super::audit::Auditor;
use crate::api;
use crate::cluster::{ApiError, records};
use crate::engine::record::Record;
use crate::engine::{Feed, MERGE_SOURCES, MERGE_TARGETS, Merge, RecordChange, Resource, Stored, Write};
use crate::kind::Endpoint;
use crate::name::Name;
use crate::object::ObjectRef;

const CRDS: Endpoint = Endpoint {
    group: "apiextensions.k8s.io",
    version: "v1",
    plural: "customresourcedefinitions",
    kind: "CustomResourceDefinition",
};

pub enum Failure {
    /// The plan rests on something that has changed since.
    Stale,
    Failed(String),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.code() == Some(409) { Self::Stale } else { Self::Failed(error.to_string()) }
    }
}

fn fresh(holds: bool) -> Result<(), Failure> {
    holds.then_some(()).ok_or(Failure::Stale)
}

impl Reconciler {
    pub(super) async fn carry_out(&self, merge: &Merge, auditor: &mut Auditor) -> Result<(), Failure> {
        let (plan, target) = (&merge.plan, &merge.target);
        if plan.is_empty() {
            return Ok(());
        }
        self.confirm(merge).await?;
        let mut stored = merge.stored.clone();
        if let Some(intent) = &plan.intent {
            stored = self.set_record(merge, Some(intent.clone()), stored).await?;
        }
        let mut created = None;
        if let (Some(write), Some(id)) = (&plan.write, &merge.id) {
            let written = self.write(id, write, plan.base.as_deref().unwrap_or_default()).await;
            self.metrics.count_write(&target.name, written.as_ref().err());
            match written {
                Ok(uid) => created = uid.filter(|_| matches!(write, Write::Create(_))),
                Err(error) => return Err(self.give_up(merge, id, stored, error).await),
            }
        }
        auditor.carried_out(self, merge);
        self.store.recheck(merge.revoked().cloned());
        match &plan.record {
            RecordChange::Keep => {}
            RecordChange::Delete => drop(self.set_record(merge, None, stored).await?),
            RecordChange::Set(record) => {
                let mut record = record.clone();
                if created.is_some() {
                    Arc::make_mut(&mut record).created = created;
                }
                self.set_record(merge, Some(record), stored).await?;
            }
        }
        if plan.finalizes {
            match self
                .set_finalizer(&Feed::MergeTargets, &target.name, &target.meta.uid, api::TARGET_FINALIZER, false)
                .await
            {
                Err(error) if error.code() != Some(404) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Asks the API server about whatever the plan rests on that no precondition will check.
    async fn confirm(&self, merge: &Merge) -> Result<(), Failure> {
        let (target, world) = (&merge.target, self.store.world());
        self.set_finalizer(&Feed::MergeTargets, &target.name, &target.meta.uid, api::TARGET_FINALIZER, true).await?;
        if merge.stored.is_none() && !merge.plan.finalizes {
            let live = self.cluster.get(&MERGE_TARGETS, &target.name).await?.unwrap_or_default();
            fresh(
                live["metadata"]["uid"] == target.meta.uid
                    && live["metadata"]["generation"].as_i64() == target.meta.generation,
            )?;
        }
        let leaving = |name: &Name| world.snapshot.sources.get(name).is_none_or(|source| source.meta.deleting());
        if target.meta.deleting() || merge.fragments.iter().flat_map(|fragment| &*fragment.sources).any(leaving) {
            let uninstalling = self.is_uninstalling().await?;
            if uninstalling != merge.uninstalling {
                self.store.set_uninstalling(uninstalling);
                return Err(Failure::Stale);
            }
        }
        // A relabelled fragment can leave one watch a moment before it reaches another.
        if world.snapshot.sources_of(&target.name).map(|source| source.feed()).collect::<BTreeSet<_>>().len() > 1
            && !target.meta.deleting()
        {
            let gone: Vec<_> =
                merge.revoked().filter(|id| !world.snapshot.objects.contains_key(*id)).cloned().collect();
            let snapshot = &world.snapshot;
            let still_selected = |id: ObjectRef| async move {
                let Some(Resource::Object(object)) = self.read(&id).await? else { return Ok(()) };
                fresh(snapshot.selecting(&object).all(|source| source.merge_target.as_ref() != Some(&target.name)))
            };
            stream::iter(gone).map(still_selected).buffer_unordered(8).try_collect::<()>().await?;
        }
        match (&merge.id, &merge.plan.write, &merge.plan.record) {
            (Some(id), None, RecordChange::Set(_) | RecordChange::Delete) => {
                fresh(self.refresh(id, merge).await? == merge.plan.base)
            }
            _ => Ok(()),
        }
    }

    async fn is_uninstalling(&self) -> Result<bool, ApiError> {
        for endpoint in [&MERGE_TARGETS, &MERGE_SOURCES] {
            let crd =
                self.cluster.get(&CRDS, &Name::new("", &format!("{}.{}", endpoint.plural, endpoint.group))).await?;
            if crd.is_none_or(|crd| !crd["metadata"]["deletionTimestamp"].is_null()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn read(&self, id: &ObjectRef) -> Result<Option<Resource>, ApiError> {
        let endpoint = id.kind.endpoint();
        Ok(self.cluster.get(endpoint, &id.name).await?.and_then(|object| self.resource(endpoint, object)))
    }

    /// Reads the target into the store, and gives its resourceVersion.
    async fn refresh(&self, id: &ObjectRef, merge: &Merge) -> Result<Option<String>, ApiError> {
        let live = self.read(id).await?;
        let version = live.as_ref().map(|live| live.meta().resource_version.clone());
        self.store.observe(id, live, merge.plan.base.as_deref().unwrap_or_default());
        Ok(version)
    }

    /// Gives the target's UID.
    async fn write(&self, id: &ObjectRef, write: &Write, base: &str) -> Result<Option<String>, ApiError> {
        let endpoint = id.kind.endpoint();
        let written = match write {
            Write::Create(object) => Some(self.cluster.create(endpoint, &id.name.namespace, object).await?),
            Write::Patch(patch) => Some(self.cluster.patch(endpoint, &id.name, patch).await?),
            Write::Delete => self.cluster.delete(endpoint, &id.name, base).await.map(|()| None)?,
        };
        let written = written.and_then(|object| self.resource(endpoint, object));
        let uid = written.as_ref().map(|written| written.meta().uid.clone());
        self.store.observe(id, written, base);
        Ok(uid)
    }

    /// After a write that surely did not land, takes the intent back. Otherwise the same entry
    /// from another writer, which may be the very cause of the conflict, would pass for ours.
    async fn give_up(&self, merge: &Merge, id: &ObjectRef, stored: Option<Stored>, error: ApiError) -> Failure {
        if error.code().is_some() && merge.plan.intent.is_some() {
            let earlier = merge.stored.as_ref().and_then(|stored| stored.record.clone().ok());
            if let Err(failure) = self.set_record(merge, earlier, stored).await {
                return failure;
            }
        }
        if error.is_stale() && self.refresh(id, merge).await.is_ok_and(|version| version != merge.plan.base) {
            return Failure::Stale;
        }
        Failure::Failed(id.kind.endpoint().explain(error.code(), &error.to_string()))
    }

    /// Replaces the record `over`, or deletes it.
    async fn set_record(
        &self,
        merge: &Merge,
        record: Option<Arc<Record>>,
        over: Option<Stored>,
    ) -> Result<Option<Stored>, Failure> {
        let uid = &merge.target.meta.uid;
        let failure = |error: ApiError| {
            if error.code() == Some(409) {
                Failure::Stale
            } else {
                Failure::Failed(format!("cannot store the record: {error}"))
            }
        };
        match (record, over) {
            (Some(record), over) => {
                let stored = records::write(&self.cluster, &self.namespace, &merge.target, record, over.as_ref())
                    .await
                    .map_err(failure)?;
                self.store.put_record(uid, stored.clone());
                Ok(Some(stored))
            }
            (None, Some(over)) => {
                records::delete(&self.cluster, &self.namespace, uid, &over).await.map_err(failure)?;
                self.store.remove_record(uid, &over.resource_version);
                Ok(None)
            }
            (None, None) => Ok(None),
        }
    }
}
