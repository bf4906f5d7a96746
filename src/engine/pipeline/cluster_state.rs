//! A snapshot together with the merge of each of its MergeTargets.

use std::sync::Arc;

use imbl::OrdMap;

use super::result::{MergeResult, Phase};
use crate::engine::effective::{AccessTable, EksFacts};
use crate::engine::model::{MergeTarget, Snapshot};
use crate::format::Table;
use crate::k8s::{Data, Name, ObjectRef};

#[derive(Clone, Default)]
pub struct ClusterState {
    pub snapshot: Snapshot,
    /// In a running server a merge can lag its snapshot by a moment, or be missing.
    pub merges: OrdMap<Name, Arc<MergeResult>>,
}

impl ClusterState {
    pub fn new(snapshot: Snapshot) -> Self {
        let mut state = Self { snapshot, merges: OrdMap::new() };
        for target in state.snapshot.targets.values().cloned().collect::<Vec<_>>() {
            state.publish(Arc::new(MergeResult::new(&state.snapshot, &target, None)));
        }
        state
    }

    /// Takes a merge in, and gives back the one that it replaces.
    pub fn publish(&mut self, merge: Arc<MergeResult>) -> Option<Arc<MergeResult>> {
        let name = merge.target.name.clone();
        if !self.snapshot.settings.is_admin(&name.namespace) {
            self.snapshot.spent.insert(name.clone(), merge.memory.spent(&name.namespace));
        }
        self.merges.insert(name, merge)
    }

    pub fn merge_of(&self, id: &ObjectRef) -> Option<&Arc<MergeResult>> {
        self.merges.values().find(|merge| merge.id.as_ref() == Some(id))
    }

    /// Whether a MergeTarget has a merge that saw all of its fragments, or that says why it could not.
    pub fn is_merged(&self, target: &Name) -> bool {
        self.merges.get(target).is_some_and(|merge| !matches!(merge.phase, Phase::Waiting(None)))
    }

    /// What is known of EKS, for a table of the access in effect.
    pub fn eks_facts(&self) -> EksFacts<'_> {
        eks_facts(&self.snapshot, self.merge_of(&ObjectRef::aws_auth()).map(|merge| &**merge))
    }

    /// Who will have what once aws-auth says `text` and the calls to EKS are made.
    pub fn planned_access<'a>(&'a self, text: &'a Table) -> AccessTable<'a> {
        let merge = self.merge_of(&ObjectRef::aws_auth());
        AccessTable::planned(text, self.eks_facts(), merge.and_then(|merge| merge.access_entries.outlook.as_ref()))
    }

    /// An object's keys once any plan for it is carried out.
    pub fn result(&self, id: &ObjectRef) -> Option<Data> {
        let plan = self.merge_of(id).map(|merge| &merge.plan).filter(|plan| plan.write.is_some());
        let mut data = self.snapshot.objects.get(id).map(|object| object.data.clone()).or(plan.map(|_| Data::new()))?;
        for (key, text) in plan.iter().flat_map(|plan| &plan.texts) {
            match text {
                Some(text) => data.insert(key.to_string(), text.clone()),
                None => data.remove(&**key),
            };
        }
        Some(data)
    }

    pub fn merge(&self, target: &Arc<MergeTarget>) -> Arc<MergeResult> {
        self.merges
            .get(&target.name)
            .filter(|merge| merge.target.meta.uid == target.meta.uid)
            .cloned()
            .unwrap_or_else(|| Arc::new(MergeResult::empty(target)))
    }
}

/// `merge` is that of aws-auth. A server has a view even while it does not call EKS, and a command reads EKS even
/// for a MergeTarget without `accessEntries`.
pub fn eks_facts<'a>(snapshot: &'a Snapshot, merge: Option<&MergeResult>) -> EksFacts<'a> {
    let is_asked_for = merge.is_some_and(|merge| merge.target.rules.policy.access_entries.is_some());
    let view = snapshot.eks.as_ref().filter(|view| is_asked_for || view.is_listed);
    EksFacts::new(view, merge.and_then(|merge| merge.access_entries.eks_record.as_ref()))
}
