//! Finds the record that a merge begins from.

use std::sync::Arc;

use super::inputs::RecordOrigin;
use super::takeover;
use crate::api;
use crate::engine::model::{MergeTarget, Snapshot};
use crate::engine::record::{EksRecord, Evidence, Mark, Record};
use crate::k8s::{Object, ObjectRef};

pub struct FoundRecord {
    pub record: Arc<Record>,
    pub mark: Option<Mark>,
    pub origin: RecordOrigin,
}

impl FoundRecord {
    pub fn find(snapshot: &Snapshot, target: &MergeTarget, id: &ObjectRef, object: Option<&Object>) -> Self {
        let mark = object.and_then(Mark::read);
        let blank = Record::new(&target.meta.uid, id.clone());
        let known = snapshot
            .evidence(snapshot.record(target), id, mark.as_ref())
            .record(blank.clone())
            .or_else(|| takeover::seed(snapshot, target, object?).map(Arc::new));
        if let Some(record) = known {
            return Self { record, mark, origin: RecordOrigin::Known };
        }
        let was_managed = object.is_some_and(|object| object.meta.annotations.get(api::MANAGED_BY).is_some());
        let origin = if target.has_cmmc_status() {
            RecordOrigin::AwaitingTakeover
        } else if was_managed && !target.meta.uid.is_empty() {
            RecordOrigin::Lost
        } else {
            RecordOrigin::New
        };
        Self { record: Arc::new(blank), mark, origin }
    }
}

impl Snapshot {
    fn evidence<'a>(&'a self, own: Option<&'a Arc<Record>>, id: &ObjectRef, mark: Option<&'a Mark>) -> Evidence<'a> {
        let abandoned = self.abandoned_records(id).into_iter().map(|(_, record)| record).collect();
        Evidence { own, abandoned, mark }
    }

    /// How many entries of ours aws-auth and EKS hold while no MergeTarget has them, so that nothing revokes them.
    pub fn unmanaged_entries(&self) -> usize {
        let id = ObjectRef::aws_auth();
        if self.owner_of(&id).is_some() {
            return 0;
        }
        let Some(object) = self.objects.get(&id) else { return 0 };
        let mark = Mark::read(object);
        let record = self.evidence(None, &id, mark.as_ref()).record(Record::new("", id.clone()));
        let keys = record.iter().flat_map(|record| &record.keys);
        let in_text: usize = keys.map(|(name, key)| key.entries_in(name, object.text(name).unwrap_or_default())).sum();
        let eks_record = record.as_deref().map_or_else(EksRecord::new, EksRecord::of);
        in_text + eks_record.orphans.len() + eks_record.owned.values().filter(|owned| owned.only_in_eks).count()
    }
}
