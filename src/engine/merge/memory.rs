//! What one namespace may cost the server, in bytes of memory. Time follows memory, since whatever is
//! read is counted whether or not it is kept.
//!
//! A namespace has one budget in each MergeTarget of an admin namespace, and one more that all its own
//! MergeTargets share. So nothing that it does for itself can crowd its fragments out of aws-auth, and
//! nothing that it does at all takes from another namespace. Admin namespaces have no limit.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::model::{MergeTarget, Settings, Snapshot};
use crate::finding::{Code, Finding};

const PER_NAMESPACE: usize = 40 << 20;

pub fn refusal(namespace: &str) -> Finding {
    let message = format!(
        "the namespace {namespace} has used up the {} MiB of memory that merging may take for it; delete or shrink some of its fragments or MergeTargets",
        PER_NAMESPACE >> 20
    );
    Finding::error(Code::NamespaceBudget, message)
}

/// What each namespace has spent in one merge.
#[derive(Default)]
pub struct MemoryBudget {
    settings: Arc<Settings>,
    spent: HashMap<Arc<str>, usize>,
    /// What the other MergeTargets in a tenant's namespace have spent.
    elsewhere: usize,
    /// Something was refused for want of memory.
    pub ran_out: bool,
}

impl MemoryBudget {
    pub fn new(snapshot: &Snapshot, target: &MergeTarget) -> Self {
        Self { settings: snapshot.settings.clone(), elsewhere: spent_beside(snapshot, target), ..Self::default() }
    }

    pub fn has_room(&self, namespace: &str, cost: usize) -> bool {
        self.settings.is_admin(namespace) || self.elsewhere + self.spent(namespace) + cost <= PER_NAMESPACE
    }

    pub fn spent(&self, namespace: &str) -> usize {
        self.spent.get(namespace).copied().unwrap_or_default()
    }

    pub fn spend(&mut self, namespace: &Arc<str>, cost: usize) {
        *self.spent.entry(namespace.clone()).or_default() += cost;
    }

    /// Whether there is room for a request's `growth`, given what other MergeTargets have spent since this merge.
    pub fn admits(&self, snapshot: &Snapshot, target: &MergeTarget, namespace: &str, growth: usize) -> bool {
        snapshot.settings.is_admin(namespace)
            || spent_beside(snapshot, target) + self.spent(namespace) + growth <= PER_NAMESPACE
    }
}

/// What the other MergeTargets in a tenant's namespace have spent. A review can compile their schemas
/// before they are ever merged.
fn spent_beside(snapshot: &Snapshot, target: &MergeTarget) -> usize {
    if snapshot.settings.is_admin(&target.name.namespace) {
        return 0;
    }
    let others = snapshot.targets.within(&target.name.namespace).iter().filter(|other| other.name != target.name);
    others
        .map(|other| other.rules.schemas.bytes().max(snapshot.spent.get(&other.name).copied().unwrap_or_default()))
        .sum()
}
