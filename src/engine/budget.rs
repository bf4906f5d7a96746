//! The size limits: of the target, of all tenants together, and of each tenant namespace.

use std::collections::HashMap;
use std::sync::Arc;

use super::fragment::{Author, Fragment};
use super::judge::Content;
use super::target::Rules;
use crate::finding::{Code, Finding};

pub const TARGET_BYTES: usize = 1 << 20;
/// Leaves EKS room for node roles whatever tenants do.
const AWS_AUTH_TENANT_BYTES: usize = 768 << 10;
const AWS_AUTH_NAMESPACE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Budget {
    total: usize,
    tenants: usize,
    namespaces: HashMap<Arc<str>, usize>,
}

pub fn bytes(content: Option<&Arc<Content>>) -> usize {
    content.map_or(0, |content| content.bytes())
}

fn namespace_limit(rules: &Rules) -> Option<usize> {
    let set = rules.spec.policy.max_bytes_per_namespace.map(|bytes| bytes as usize);
    set.or(rules.grants_access().then_some(AWS_AUTH_NAMESPACE_BYTES))
}

fn over_namespace_limit(namespace: &str, limit: usize) -> Finding {
    Finding::error(
        Code::NamespaceSize,
        format!(
            "the namespace {namespace} would fill more than its {limit} bytes of the target (maxBytesPerNamespace); remove something"
        ),
    )
}

impl Budget {
    /// Makes every fragment that would overflow a limit keep its live content. `others` is the
    /// size of all in the target that no fragment gives.
    pub fn fit(rules: &Rules, others: usize, fragments: &mut [Fragment]) -> Self {
        let mut budget = Self { total: others, ..Self::default() };
        let mut growing = Vec::new();
        for fragment in fragments.iter_mut() {
            let (before, after) = (bytes(fragment.previous.as_ref()), bytes(fragment.content.as_ref()));
            budget.spend(&fragment.author, before.min(after));
            if after > before {
                growing.push((after - before, fragment));
            }
        }
        growing.sort_by(|(_, a), (_, b)| (!a.author.trusted, &a.author.age).cmp(&(!b.author.trusted, &b.author.age)));
        for (growth, fragment) in growing {
            match budget.refusal(rules, &fragment.author, growth) {
                None => budget.spend(&fragment.author, growth),
                Some(finding) => {
                    fragment.clashes.push(finding);
                    fragment.content = fragment.previous.clone();
                }
            }
        }
        budget.report_lowered_limit(rules, fragments);
        budget
    }

    /// Why the target has no room for `growth` more bytes from `author`.
    pub fn refusal(&self, rules: &Rules, author: &Author, growth: usize) -> Option<Finding> {
        if let Some(namespace) = author.tenant() {
            let used = self.namespaces.get(namespace).copied().unwrap_or_default();
            if let Some(limit) = namespace_limit(rules).filter(|limit| used + growth > *limit) {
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

    fn spend(&mut self, author: &Author, bytes: usize) {
        self.total += bytes;
        if let Some(namespace) = author.tenant() {
            self.tenants += bytes;
            *self.namespaces.entry(namespace.clone()).or_default() += bytes;
        }
    }

    /// Live content beyond a limit that was lowered stays, and is reported.
    fn report_lowered_limit(&self, rules: &Rules, fragments: &mut [Fragment]) {
        let Some(limit) = namespace_limit(rules) else { return };
        let mut used: HashMap<_, _> =
            self.namespaces.iter().filter(|(_, bytes)| **bytes > limit).map(|(namespace, _)| (namespace, 0)).collect();
        for fragment in fragments.iter_mut().filter(|fragment| fragment.content.is_some()) {
            let Some(used) = fragment
                .author
                .tenant()
                .and_then(|namespace| used.get_mut(&self.namespaces.get_key_value(namespace)?.0))
            else {
                continue;
            };
            *used += bytes(fragment.content.as_ref());
            if *used > limit && fragment.clashes.is_empty() {
                fragment.clashes.push(over_namespace_limit(fragment.author.namespace(), limit));
            }
        }
    }
}
