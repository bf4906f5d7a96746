//! A snapshot together with the merge of each of its MergeTargets.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Merge, Snapshot, Target};
use crate::name::Name;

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

    pub fn merge(&self, target: &Arc<Target>) -> Arc<Merge> {
        self.merges
            .get(&target.name)
            .filter(|merge| merge.target.meta.uid == target.meta.uid)
            .cloned()
            .unwrap_or_else(|| Arc::new(Merge::empty(target)))
    }
}
