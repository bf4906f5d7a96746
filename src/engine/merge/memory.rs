//! What one namespace may cost the server, in bytes of memory. Time follows memory, since whatever is
//! read is counted whether or not it is kept.
//!
//! A namespace has one allowance in each MergeTarget of an admin namespace, and one more that all its own
//! MergeTargets share. So nothing that it does for itself can crowd its fragments out of aws-auth, and
//! nothing that it does at all takes from another namespace. Admin namespaces have no limit.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::fragment::{Content, Validation};
use crate::engine::model::{MergeTarget, Settings, Snapshot};
use crate::finding::{Code, Finding};
use crate::format::Entry;
use crate::yaml;

const PER_NAMESPACE: usize = 40 << 20;
const PER_FRAGMENT: usize = 1024;
const PER_BYTE_READ: usize = 4;
const PER_NODE: usize = 64;
const PER_ENTRY: usize = 512;
const PER_FINDING: usize = 200;

pub fn of_entry(entry: &Entry) -> usize {
    PER_ENTRY + entry.text.len() * PER_BYTE_READ
}

pub fn of_content(content: &Content) -> usize {
    let part = content.part.as_ref().map_or(0, |part| part.text.len() + part.nodes * PER_NODE);
    part + content.entries.iter().map(|(entry, _)| of_entry(entry)).sum::<usize>()
}

/// What it cost to reach `validation` from `text`.
pub fn of_fragment(text: &str, validation: &Validation) -> usize {
    let kept = validation.content.as_deref().map_or(0, of_content);
    // Aliases can make a short text long work, even if nothing of it is kept.
    let expanded = if text.contains('&') { yaml::count_nodes(text) * PER_NODE } else { 0 };
    let findings: usize = validation.findings.iter().map(|finding| PER_FINDING + finding.message.len()).sum();
    PER_FRAGMENT + text.len() * PER_BYTE_READ + kept.max(expanded) + findings
}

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
    /// Something was refused for want of allowance.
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
