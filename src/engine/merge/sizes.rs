//! Measures what the size limits are checked against.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::inputs::GatheredKey;
use super::ownership::Ownership;
use crate::engine::decide::{Decision, Fragment, FragmentInput, Overlap};
use crate::engine::fragment::Content;
use crate::engine::limits::{SizeBudget, TARGET_BYTES, over_namespace_limit};
use crate::engine::model::Rules;
use crate::finding::Finding;
use crate::format::SMALLEST_ENTRY;
use crate::k8s::Object;

/// By namespace.
pub type Overlaps<'a> = HashMap<Arc<str>, Overlap<'a>>;

/// What a fragment has room for before its growth is judged.
pub fn settled_content(decision: &Decision) -> Option<&Arc<Content>> {
    if decision.growth() > 0 { decision.live() } else { decision.content() }
}

/// The overlap of the settled content, in each namespace that asks for more than its limit.
pub fn overlaps<'a>(rules: &'a Rules, gathered: &[FragmentInput], decisions: &[Decision]) -> Overlaps<'a> {
    let mut overlaps = Overlaps::new();
    let Some(limit) = rules.size_limits().per_namespace else { return overlaps };
    let mut asked: HashMap<&Arc<str>, usize> = HashMap::new();
    for (input, decision) in gathered.iter().zip(decisions) {
        if let Some(namespace) = input.origin.tenant() {
            *asked.entry(namespace).or_default() += decision.bytes();
        }
    }
    asked.retain(|_, bytes| *bytes > limit);

    for (input, decision) in gathered.iter().zip(decisions) {
        let namespace = input.origin.namespace();
        if !asked.contains_key(namespace) {
            continue;
        }
        let overlap = overlaps.entry(namespace.clone()).or_insert_with(|| Overlap::new(&rules.policy));
        if let Some(content) = settled_content(decision) {
            overlap.add(input, content);
        }
    }
    overlaps
}

/// Live content beyond a limit that was lowered stays, and is reported.
pub fn report_lowered_limit(rules: &Rules, fragments: &mut [Fragment], overlaps: &Overlaps<'_>) {
    let Some(limit) = rules.size_limits().per_namespace else { return };
    let mut used: HashMap<&Arc<str>, usize> = HashMap::new();
    for fragment in fragments.iter_mut().filter(|fragment| fragment.content().is_some()) {
        // Only a namespace that asks for more than its limit has an overlap worked out.
        let Some((namespace, overlap)) = overlaps.get_key_value(fragment.origin.namespace()) else { continue };
        let used = used.entry(namespace).or_default();
        *used += fragment.decision.bytes();
        if *used > limit + limit.min(overlap.bytes()) && !fragment.decision.findings().any(Finding::is_error) {
            fragment.decision.report(over_namespace_limit(namespace, limit));
        }
    }
}

/// The size of what is in the target and comes from no fragment.
pub struct ForeignBytes {
    /// With foreign entries written in our layout.
    laid_out: usize,
    /// With each key in its present layout, where that is tighter.
    pub as_they_are: usize,
}

impl ForeignBytes {
    pub fn measure(
        object: Option<&Object>,
        keys: &[GatheredKey<'_>],
        ownerships: &BTreeMap<Arc<str>, Ownership>,
    ) -> Self {
        let Some(object) = object else { return Self { laid_out: 0, as_they_are: 0 } };
        let is_merged = |name: &str| keys.iter().any(|key| &*key.name == name && !key.is_frozen);
        let other_keys = object.data.iter().filter(|(name, _)| !is_merged(name));
        let fixed = object.binary_bytes + other_keys.map(|(_, text)| crate::text::bytes::len(text)).sum::<usize>();
        let mut bytes = Self { laid_out: fixed, as_they_are: fixed };
        for (name, ownership) in ownerships {
            let sizes: Vec<_> = ownership.foreign().map(|entry| entry.bytes()).collect();
            let foreign = ownership.listing.rest.len() + sizes.iter().sum::<usize>();
            bytes.laid_out += foreign;
            let least = sizes.len() * SMALLEST_ENTRY;
            bytes.as_they_are += foreign.min(object.text(name).map_or(0, str::len)).max(least);
        }
        bytes
    }

    /// `size` counts the foreign entries as they are.
    pub fn overflows_in_our_layout(&self, size: &SizeBudget) -> bool {
        size.total() - self.as_they_are + self.laid_out > TARGET_BYTES
    }
}
