//! Limits the custom resources of a tenant namespace. One that is over the quota does nothing, like an invalid one.

use imbl::OrdSet;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::snapshot::Snapshot;
use crate::finding::{Code, Finding};
use crate::k8s::{MERGE_SOURCES, MERGE_TARGETS, Name, Place};

/// Each custom resource costs the API server a watch and a match condition, so a tenant
/// namespace gets only so many of each kind, and only so many bytes of selectors.
const MOST_PER_TENANT: usize = 32;
const MOST_SELECTOR_BYTES: usize = 8192;
/// The memory that the specs of its MergeTargets may take.
const MOST_SPEC_BYTES: usize = 8 << 20;

impl Snapshot {
    /// The older resources of a namespace come first, so a new one never displaces them.
    pub(super) fn apply_quota(&mut self, namespace: &str) {
        if self.settings.is_admin(namespace) {
            return;
        }
        let targets: Vec<_> = self
            .targets
            .within(namespace)
            .iter()
            .map(|target| (target.meta.age(), &target.name, target.rules.spec_bytes))
            .collect();
        let sources: Vec<_> = self
            .sources
            .within(namespace)
            .iter()
            .map(|source| (source.meta.age(), &source.name, source.selector_bytes()))
            .collect();
        let mut over: OrdSet<_> =
            self.over_quota.iter().filter(|(_, name)| &*name.namespace != namespace).cloned().collect();
        let quotas =
            [(MERGE_TARGETS.kind, targets, MOST_SPEC_BYTES), (MERGE_SOURCES.kind, sources, MOST_SELECTOR_BYTES)];
        for (kind, mut resources, most_bytes) in quotas {
            resources.sort();
            let mut count = 0;
            let mut bytes = 0;
            for (_, name, size) in resources {
                if count < MOST_PER_TENANT && bytes + size <= most_bytes {
                    count += 1;
                    bytes += size;
                } else {
                    over.insert((kind, name.clone()));
                }
            }
        }
        self.over_quota = over;
    }

    fn is_over_quota(&self, kind: &'static str, name: &Name) -> bool {
        !self.over_quota.is_empty() && self.over_quota.contains(&(kind, name.clone()))
    }

    /// How many resources of a place's kind its namespace has beyond its quota.
    pub fn excess(&self, place: &Place) -> usize {
        self.over_quota
            .iter()
            .filter(|(kind, name)| *kind == place.kind && name.namespace == place.object.namespace)
            .count()
    }

    pub fn quota_finding(place: &Place) -> Finding {
        let size = if place.kind == MERGE_TARGETS.kind {
            format!("{} MiB of specs", MOST_SPEC_BYTES >> 20)
        } else {
            format!("{MOST_SELECTOR_BYTES} bytes of selectors")
        };
        let message = format!(
            "a tenant namespace may have {MOST_PER_TENANT} {}s, and {size} in all; remove or combine some",
            place.kind
        );
        Finding::error(Code::TooManyResources, message).at(place)
    }

    pub fn source_works(&self, source: &MergeSource) -> bool {
        source.faults.is_empty() && !self.is_over_quota(MERGE_SOURCES.kind, &source.name)
    }

    pub fn target_works(&self, target: &MergeTarget) -> bool {
        target.rules.faults.is_empty() && !self.is_over_quota(MERGE_TARGETS.kind, &target.name)
    }

    /// `faults`, and the quota's finding if the resource at `place` is over it.
    pub fn faults(&self, place: &Place, faults: &[Finding]) -> Vec<Finding> {
        faults
            .iter()
            .cloned()
            .chain(self.is_over_quota(place.kind, &place.object).then(|| Self::quota_finding(place)))
            .collect()
    }
}
