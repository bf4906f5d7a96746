//! A snapshot together with the merge of each of its MergeTargets.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Merge, Snapshot, Target};
use crate::name::Name;
use crate::object::{Data, ObjectRef};

#[derive(Clone, Default)]
pub struct World {
    pub snapshot: Snapshot,
    /// In a running server a merge can lag its snapshot by a moment, or be missing.
    pub merges: OrdMap<Name, Arc<Merge>>,
}

impl World {
    pub fn new(snapshot: Snapshot) -> Self {
        let merges = snapshot
            .targets
            .values()
            .map(|target| (target.name.clone(), Arc::new(Merge::new(&snapshot, target, None))))
            .collect();
        Self { snapshot, merges }
    }

    pub fn merge_of(&self, id: &ObjectRef) -> Option<&Arc<Merge>> {
        self.merges.values().find(|merge| merge.id.as_ref() == Some(id))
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

    pub fn merge(&self, target: &Arc<Target>) -> Arc<Merge> {
        self.merges
            .get(&target.name)
            .filter(|merge| merge.target.meta.uid == target.meta.uid)
            .cloned()
            .unwrap_or_else(|| Arc::new(Merge::empty(target)))
    }
}
