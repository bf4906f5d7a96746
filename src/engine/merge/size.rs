//! The size limits: of the target, of all tenants together, and of each tenant namespace.

use std::collections::HashMap;
use std::sync::Arc;

use crate::access::Policy;
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::model::Rules;
use crate::finding::{Code, Finding};

pub const TARGET_BYTES: usize = 1 << 20;
/// Leaves EKS room for node roles whatever tenants do.
const AWS_AUTH_TENANT_BYTES: usize = 768 << 10;
const AWS_AUTH_NAMESPACE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct SizeBudget {
    total: usize,
    tenants: usize,
    namespaces: HashMap<Arc<str>, usize>,
}

/// How far a namespace may exceed its limit, because several of its fragments map the same principals
/// and only one of each is written. Without this, a large fragment could never be renamed.
pub fn overlap<'a>(policy: &Policy, contents: impl Iterator<Item = &'a Arc<Content>>) -> usize {
    let mut largest: HashMap<&str, usize> = HashMap::new();
    let mut all = 0;
    for content in contents {
        let mut own: HashMap<&str, usize> = HashMap::new();
        for (entry, _) in content.entries.iter().filter(|(entry, _)| !policy.shares(entry)) {
            *own.entry(&entry.identity).or_default() += entry.bytes();
        }
        for (identity, bytes) in own {
            all += bytes;
            let largest = largest.entry(identity).or_default();
            *largest = bytes.max(*largest);
        }
    }
    all - largest.values().sum::<usize>()
}

pub fn namespace_limit(rules: &Rules) -> Option<usize> {
    let set = rules.spec.policy.max_bytes_per_namespace.map(|bytes| bytes as usize);
    set.or(rules.grants_access().then_some(AWS_AUTH_NAMESPACE_BYTES))
}

pub fn over_namespace_limit(namespace: &str, limit: usize) -> Finding {
    Finding::error(
        Code::NamespaceSize,
        format!(
            "the namespace {namespace} would fill more than its {limit} bytes of the target (maxBytesPerNamespace); remove something"
        ),
    )
}

impl SizeBudget {
    /// `others` is the size of all in the target that no fragment gives.
    pub fn new(others: usize) -> Self {
        Self { total: others, ..Self::default() }
    }

    /// The size of the target once every fragment is merged.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Why the target has no room for `growth` more bytes from `origin`.
    pub fn refusal(
        &self,
        rules: &Rules,
        origin: &FragmentOrigin,
        growth: usize,
        overlap: impl FnOnce() -> usize,
    ) -> Option<Finding> {
        if let Some(namespace) = origin.tenant() {
            let used = self.namespaces.get(namespace).copied().unwrap_or_default();
            if let Some(limit) = namespace_limit(rules)
                && used + growth > limit
                && used + growth > limit + overlap().min(limit)
            {
                return Some(over_namespace_limit(namespace, limit));
            }
            if rules.grants_access() && self.tenants + growth > AWS_AUTH_TENANT_BYTES {
                return Some(Finding::error(
                    Code::TenantsSize,
                    "tenants together would fill more than 768 KiB of the target, and the rest is kept for node roles; remove something",
                ));
            }
        }
        (self.total + growth > TARGET_BYTES).then(|| {
            Finding::error(
                Code::TargetSize,
                "the merged target would be larger than 1 MiB, which the API server refuses; remove something",
            )
        })
    }

    pub fn spend(&mut self, origin: &FragmentOrigin, bytes: usize) {
        self.total += bytes;
        if let Some(namespace) = origin.tenant() {
            self.tenants += bytes;
            *self.namespaces.entry(namespace.clone()).or_default() += bytes;
        }
    }
}
