//! What one namespace may cost the server, in bytes of memory. Time follows memory, since whatever is
//! read is counted whether or not it is kept.
//!
//! A namespace has one budget in each MergeTarget of an admin namespace, and one more that all its own
//! MergeTargets share. So nothing that it does for itself can crowd its fragments out of aws-auth, and
//! nothing that it does at all takes from another namespace. Admin namespaces have no limit.

use std::collections::HashMap;
use std::sync::Arc;

use crate::finding::{Code, Finding};
use crate::format::{Entry, Part};
use crate::yaml;

const PER_NAMESPACE: usize = 40 << 20;

// What a fragment is charged for each thing that it has, in bytes.
const PER_FRAGMENT: usize = 1024;
const PER_BYTE_READ: usize = 4;
const PER_NODE: usize = 64;
const PER_ENTRY: usize = 512;
const PER_FINDING: usize = 200;
// Decrypting takes time and little memory, and is charged as a byte for about every ten nanoseconds.
const PER_IDENTITY: usize = 2048;
const PER_BYTE_UNWRAPPED: usize = 32;

pub fn cost_of_entry(entry: &Entry) -> usize {
    PER_ENTRY + entry.text.len() * PER_BYTE_READ
}

pub fn cost_of_part(part: &Part) -> usize {
    part.text.len() + part.nodes * PER_NODE
}

/// What it cost to find `count` age identities in a Secret of so many bytes.
pub fn cost_of_identities(count: usize, bytes: usize) -> usize {
    count * PER_IDENTITY + bytes
}

/// What it cost to try an age identity on a wrapped key, which can call for many key exchanges.
pub fn cost_of_unwrapping(armored: &str) -> usize {
    armored.len() * PER_BYTE_UNWRAPPED
}

/// What it cost to read `text`. `kept` is the cost of its entries or its part.
pub fn cost_of_fragment(text: &str, kept: usize, findings: &[Finding]) -> usize {
    // Aliases can make a short text long work, even if nothing of it is kept.
    let expanded = if text.contains('&') { yaml::count_nodes(text) * PER_NODE } else { 0 };
    let findings: usize = findings.iter().map(|finding| PER_FINDING + finding.message.len()).sum();
    PER_FRAGMENT + text.len() * PER_BYTE_READ + kept.max(expanded) + findings
}

pub fn exceeded(namespace: &str) -> Finding {
    let message = format!(
        "the namespace {namespace} has used up the {} MiB of memory that merging may take for it; delete or shrink some of its fragments or MergeTargets",
        PER_NAMESPACE >> 20
    );
    Finding::error(Code::NamespaceBudget, message)
}

/// What each namespace has spent in one merge.
#[derive(Default)]
pub struct MemoryBudget {
    admin_namespaces: Vec<String>,
    spent: HashMap<Arc<str>, usize>,
    /// What the other MergeTargets in a tenant's namespace have spent.
    elsewhere: usize,
    /// Something was refused for want of memory.
    pub ran_out: bool,
}

impl MemoryBudget {
    pub fn new(admin_namespaces: &[String], elsewhere: usize) -> Self {
        Self { admin_namespaces: admin_namespaces.to_vec(), elsewhere, ..Self::default() }
    }

    pub fn has_room(&self, namespace: &str, cost: usize) -> bool {
        self.has_room_beside(self.elsewhere, namespace, cost)
    }

    /// The same, now that the other MergeTargets in a tenant's namespace have spent `elsewhere`.
    pub fn has_room_beside(&self, elsewhere: usize, namespace: &str, cost: usize) -> bool {
        let is_admin = self.admin_namespaces.iter().any(|admin| admin == namespace);
        is_admin || elsewhere + self.spent(namespace) + cost <= PER_NAMESPACE
    }

    pub fn spent(&self, namespace: &str) -> usize {
        self.spent.get(namespace).copied().unwrap_or_default()
    }

    pub fn spend(&mut self, namespace: &Arc<str>, cost: usize) {
        *self.spent.entry(namespace.clone()).or_default() += cost;
    }
}
