//! Tenants' share of the 3,000 access entries that a cluster can have.

use std::collections::HashMap;
use std::sync::Arc;

use crate::finding::{Code, Finding};

const PER_NAMESPACE: usize = 200;
/// Tenants get no new entry once there are so many. The rest is kept for nodes and trusted namespaces.
const OPEN_TO_TENANTS: usize = 2500;

#[derive(Default)]
pub struct AccessEntryBudget {
    total: usize,
    by_namespace: HashMap<Arc<str>, usize>,
}

impl AccessEntryBudget {
    pub fn spend(&mut self, tenant: Option<&Arc<str>>) {
        self.total += 1;
        if let Some(namespace) = tenant {
            *self.by_namespace.entry(namespace.clone()).or_default() += 1;
        }
    }

    /// Why a tenant cannot have so many `more` entries.
    pub fn check(&self, namespace: &str, more: usize) -> Option<Finding> {
        let used = self.by_namespace.get(namespace).copied().unwrap_or_default();
        let message = if used + more > PER_NAMESPACE {
            format!(
                "the namespace {namespace} would have more than its {PER_NAMESPACE} access entries; remove a mapping"
            )
        } else if self.total + more > OPEN_TO_TENANTS {
            format!(
                "the cluster would have more than {OPEN_TO_TENANTS} access entries, and the rest are kept for nodes; remove a mapping"
            )
        } else {
            return None;
        };
        Some(Finding::error(Code::AccessEntryShare, message))
    }
}
