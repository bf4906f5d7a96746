//! Takes a plan's steps against the API server. The engine's `stores/text` says why they have their order.
//!
//! A plan that only revokes goes ahead even if the record cannot be stored. That is safe, because the
//! same patch puts a newer mark on the target, which shows the stored record to be stale.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::Reconciler;
use super::audit::announce;
use crate::api;
use crate::cluster::{ApiError, records};
use crate::engine::record::Record;
use crate::engine::trail::Trail;
use crate::engine::{MergeResult, Scope, Step, StoredRecord, WatchId, Write, WriteOutcome};

/// How long a revocation waits for the record.
const LONGEST_WAIT_FOR_RECORD: Duration = Duration::from_secs(5);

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

struct Attempt<'a> {
    reconciler: &'a Reconciler,
    merge: &'a MergeResult,
    /// The record as this attempt has left it so far.
    stored: Option<StoredRecord>,
    /// Why that is only in memory.
    unsaved: Option<String>,
    has_sent_write: bool,
}

impl Reconciler {
    pub(super) async fn carry_out(&self, merge: &MergeResult) -> Result<(), Failure> {
        if merge.plan.is_empty() {
            return Ok(());
        }
        let mut attempt =
            Attempt { reconciler: self, merge, stored: merge.stored.clone(), unsaved: None, has_sent_write: false };
        let span = tracing::debug_span!("write", merge_target = %merge.target.name, base = merge.plan.base);
        self.store.set_being_written(&merge.target.name, true);
        let result = attempt.run().instrument(span).await;
        self.store.set_being_written(&merge.target.name, false);
        result?;
        attempt.unsaved.map_or(Ok(()), |why| Err(Failure::Failed(why)))
    }
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<(), Failure> {
        let reconciler = self.reconciler;
        let merge = self.merge;
        // Nothing is granted before a deletion is sure to be seen.
        if merge.scope == Scope::Everything {
            self.set_finalizer(true).await?;
        }
        reconciler.confirm(merge).await?;

        if merge.plan.write.is_none() {
            return self.take_steps().await;
        }
        reconciler.add_to_trail(merge, |trail, observation| trail.expect_write(observation));
        let result = self.take_steps().await;
        if !self.has_sent_write {
            self.withdraw_write();
        }
        result
    }

    fn withdraw_write(&self) {
        self.reconciler.add_to_trail(self.merge, |trail, _| trail.write_did_not_land());
    }

    fn announce(&self) {
        let Self { reconciler, merge, .. } = self;
        if merge.plan.write.is_some() {
            reconciler.add_to_trail(merge, Trail::write_landed);
        }
        if merge.plan.finalizes {
            reconciler.add_to_trail(merge, Trail::end);
        }
        merge.plan.notices.iter().for_each(|notice| announce(reconciler, merge, notice));
        reconciler.store.recheck(merge.revoked().cloned());
    }

    async fn take_steps(&mut self) -> Result<(), Failure> {
        let reconciler = self.reconciler;
        let merge = self.merge;
        let mut steps = merge.steps();
        let mut write_error = None;
        while let Some(step) = steps.take_next() {
            match step {
                Step::StoreRecord(record) => self.set_record(record).await?,
                Step::WriteTarget => {
                    self.has_sent_write = true;
                    let written = self.write_target().await;
                    if written.as_ref().is_err_and(|error| error.code().is_some()) {
                        self.withdraw_write();
                    }
                    tracing::debug!(landed = written.is_ok(), "wrote the target");
                    steps.after_write(match &written {
                        Ok(uid) => WriteOutcome::Landed(uid.clone()),
                        Err(error) if error.code().is_some() => WriteOutcome::Refused,
                        Err(_) => WriteOutcome::Unanswered,
                    });
                    write_error = written.err();
                }
                Step::Announce => self.announce(),
                Step::DeleteSuperseded(uid) => {
                    let stored = reconciler.store.state().snapshot.records.get(&uid).cloned();
                    self.delete_record(&uid, stored).await?;
                }
                Step::DeleteRecord => {
                    self.delete_record(&merge.target.meta.uid, self.stored.clone()).await?;
                    self.unsaved = None;
                }
                Step::RemoveFinalizer => match self.set_finalizer(false).await {
                    Err(error) if error.code() != Some(404) => return Err(error.into()),
                    _ => {}
                },
            }
        }
        match write_error {
            Some(error) => Err(self.explain(&error).await),
            None => Ok(()),
        }
    }

    async fn set_finalizer(&self, is_present: bool) -> Result<(), ApiError> {
        let target = &self.merge.target;
        self.reconciler
            .set_finalizer(&WatchId::MergeTargets, &target.name, &target.meta.uid, api::TARGET_FINALIZER, is_present)
            .await
    }

    /// Gives the target's UID.
    async fn write_target(&self) -> Result<Option<String>, ApiError> {
        let (Some(id), Some(write)) = (&self.merge.id, &self.merge.plan.write) else { return Ok(None) };
        let cluster = &self.reconciler.cluster;
        let endpoint = id.kind.endpoint();
        let base = self.merge.plan.base.as_deref().unwrap_or_default();
        let written = match write {
            Write::Create(object) => cluster.create(endpoint, &id.name.namespace, object).await.map(Some),
            Write::Patch(patch) => cluster.patch(endpoint, &id.name, patch).await.map(Some),
            Write::Delete => cluster.delete(endpoint, &id.name, base).await.map(|()| None),
        };
        self.reconciler.metrics.count_write(&self.merge.target.name, written.as_ref().err());

        let written = written?.and_then(|object| self.reconciler.resource(endpoint, object));
        let uid = written.as_ref().map(|written| written.meta().uid.clone());
        self.reconciler.store.observe(id, written, base);
        Ok(uid)
    }

    /// What a failed write means for the next attempt.
    async fn explain(&self, error: &ApiError) -> Failure {
        let merge = self.merge;
        let Some(id) = &merge.id else { return Failure::Stale };
        if error.is_stale() && self.reconciler.refresh(id, merge).await.is_ok_and(|version| version != merge.plan.base)
        {
            return Failure::Stale;
        }
        Failure::Failed(id.kind.endpoint().explain(error.code(), &error.to_string()))
    }

    async fn set_record(&mut self, record: Arc<Record>) -> Result<(), Failure> {
        let Reconciler { store, .. } = self.reconciler;
        let uid = &self.merge.target.meta.uid;
        let record = self.reconciler.with_trail(&self.merge.target.name, record);
        if self.unsaved.is_none() {
            match self.store_record(record.clone()).await {
                Ok(stored) => {
                    store.put_record(uid, stored.clone());
                    self.stored = Some(stored);
                    return Ok(());
                }
                Err(Failure::Failed(why)) if self.merge.scope == Scope::Revocations => self.unsaved = Some(why),
                Err(failure) => return Err(failure),
            }
        }
        self.stored = Some(store.keep_record_in_memory(uid, record, self.stored.as_ref()));
        Ok(())
    }

    async fn store_record(&self, record: Arc<Record>) -> Result<StoredRecord, Failure> {
        let Reconciler { cluster, namespace, store, .. } = self.reconciler;
        let target = &self.merge.target;
        let writing = records::write(cluster, namespace, target, record, self.stored.as_ref());
        let written = match self.merge.scope {
            Scope::Everything => writing.await,
            Scope::Revocations => tokio::time::timeout(LONGEST_WAIT_FOR_RECORD, writing)
                .await
                .unwrap_or_else(|_| Err(ApiError::Unknown("the API server is slow to answer".into()))),
        };
        let replaced =
            self.stored.as_ref().map(|stored| &stored.resource_version).filter(|version| !version.is_empty());
        match (written, replaced) {
            (Ok(stored), _) => Ok(stored),
            (Err(error), Some(version)) if error.code() == Some(404) => {
                store.record_vanished(&target.meta.uid, version);
                Err(Failure::Stale)
            }
            (Err(error), _) => Err(record_failure(&error)),
        }
    }

    async fn delete_record(&self, uid: &str, stored: Option<StoredRecord>) -> Result<(), Failure> {
        let Reconciler { cluster, namespace, store, .. } = self.reconciler;
        let Some(stored) = stored else { return Ok(()) };
        records::delete(cluster, namespace, uid, &stored).await.map_err(|error| record_failure(&error))?;
        store.remove_record(uid, &stored.resource_version);
        Ok(())
    }
}

fn record_failure(error: &ApiError) -> Failure {
    if error.code() == Some(409) {
        return Failure::Stale;
    }
    Failure::Failed(format!("cannot store the record: {error}"))
}
