//! The size limits: of the target, of all tenants together, and of each tenant namespace.

use std::collections::HashMap;
use std::sync::Arc;

use crate::finding::{Code, Finding};

pub const TARGET_BYTES: usize = 1 << 20;
/// Leaves EKS room for node roles whatever tenants do.
const AWS_AUTH_TENANT_BYTES: usize = 768 << 10;
const AWS_AUTH_NAMESPACE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct SizeBudget {
    limits: SizeLimits,
    total: usize,
    tenants: usize,
    namespaces: HashMap<Arc<str>, usize>,
}

/// The limits that depend on a MergeTarget's spec.
#[derive(Clone, Copy, Default)]
pub struct SizeLimits {
    pub per_namespace: Option<usize>,
    all_tenants: Option<usize>,
}

impl SizeLimits {
    pub fn for_aws_auth(max_bytes_per_namespace: Option<u32>) -> Self {
        let per_namespace = max_bytes_per_namespace.map_or(AWS_AUTH_NAMESPACE_BYTES, |bytes| bytes as usize);
        Self { per_namespace: Some(per_namespace), all_tenants: Some(AWS_AUTH_TENANT_BYTES) }
    }

    pub fn for_other_targets(max_bytes_per_namespace: Option<u32>) -> Self {
        Self { per_namespace: max_bytes_per_namespace.map(|bytes| bytes as usize), all_tenants: None }
    }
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
    pub fn new(limits: SizeLimits, others: usize) -> Self {
        Self { limits, total: others, ..Self::default() }
    }

    /// The size of the target once every fragment is merged.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Why the target has no room for `growth` more bytes from a fragment. `tenant` is its namespace, unless that is
    /// trusted, and `overlap` is how far that namespace may exceed its limit.
    pub fn check(&self, tenant: Option<&Arc<str>>, growth: usize, overlap: impl FnOnce() -> usize) -> Option<Finding> {
        if let Some(namespace) = tenant {
            let used = self.namespaces.get(namespace).copied().unwrap_or_default();
            if let Some(limit) = self.limits.per_namespace
                && used + growth > limit
                && used + growth > limit + overlap().min(limit)
            {
                return Some(over_namespace_limit(namespace, limit));
            }
            if self.limits.all_tenants.is_some_and(|limit| self.tenants + growth > limit) {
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

    pub fn spend(&mut self, tenant: Option<&Arc<str>>, bytes: usize) {
        self.total += bytes;
        if let Some(namespace) = tenant {
            self.tenants += bytes;
            *self.namespaces.entry(namespace.clone()).or_default() += bytes;
        }
    }
}
