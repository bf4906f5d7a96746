//! The second stage: a fragment whose growth would overflow a size limit keeps its live content.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::fragment::Fragment;
use super::inputs::{GatheredKey, Inputs};
use super::ownership::Ownership;
use crate::access::Policy;
use crate::engine::fragment::Content;
use crate::engine::limits::{SizeBudget, TARGET_BYTES, over_namespace_limit};
use crate::engine::model::Rules;
use crate::format::SMALLEST_ENTRY;
use crate::k8s::Object;

pub struct Limited {
    pub fragments: Vec<Fragment>,
    /// What the fragments take now, against which admission measures the next one.
    pub size: SizeBudget,
    /// The target would be too large if its foreign entries were written in our layout.
    pub needs_tight_layout: bool,
}

pub fn limit(
    inputs: &Inputs<'_>,
    keys: &[GatheredKey<'_>],
    ownerships: &BTreeMap<Arc<str>, Ownership>,
    mut fragments: Vec<Fragment>,
) -> Limited {
    let rules = &inputs.target.rules;
    let others = Others::measure(inputs.object, keys, ownerships);
    let overlaps = overlaps(rules, &fragments);
    let mut size = SizeBudget::new(rules.size_limits(), others.as_they_are);

    // What is live already has its room, whatever the limits are now.
    for fragment in &fragments {
        size.spend(fragment.origin.tenant(), bytes(fragment) - fragment.growth());
    }
    let mut growing: Vec<_> = fragments.iter_mut().filter(|fragment| fragment.growth() > 0).collect();
    growing.sort_by(|a, b| a.origin.seniority().cmp(&b.origin.seniority()));
    for fragment in growing {
        let growth = fragment.growth();
        let overlap = || overlaps.get(fragment.origin.namespace()).copied().unwrap_or_default();
        let Some(refusal) = size.check(fragment.origin.tenant(), growth, overlap) else {
            size.spend(fragment.origin.tenant(), growth);
            continue;
        };
        fragment.clashes.push(refusal);
        let key = rules.keys.get(&fragment.origin.key);
        fragment.content = key.and_then(|key| fragment.last_good(&key.merger));
    }
    report_lowered_limit(rules, &mut fragments, &overlaps);

    let needs_tight_layout = size.total() - others.as_they_are + others.laid_out > TARGET_BYTES;
    Limited { fragments, size, needs_tight_layout }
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

fn bytes(fragment: &Fragment) -> usize {
    fragment.content.as_deref().map_or(0, Content::bytes)
}

/// The [`overlap`] of each namespace that would otherwise be over its limit.
fn overlaps(rules: &Rules, fragments: &[Fragment]) -> HashMap<Arc<str>, usize> {
    let Some(limit) = rules.size_limits().per_namespace else { return HashMap::new() };
    let mut contents: HashMap<&Arc<str>, Vec<&Arc<Content>>> = HashMap::new();
    for fragment in fragments {
        if let (Some(namespace), Some(content)) = (fragment.origin.tenant(), &fragment.content) {
            contents.entry(namespace).or_default().push(content);
        }
    }
    contents.retain(|_, contents| contents.iter().map(|content| content.bytes()).sum::<usize>() > limit);
    contents
        .into_iter()
        .map(|(namespace, contents)| (namespace.clone(), overlap(&rules.policy, contents.into_iter())))
        .collect()
}

/// Live content beyond a limit that was lowered stays, and is reported.
fn report_lowered_limit(rules: &Rules, fragments: &mut [Fragment], overlaps: &HashMap<Arc<str>, usize>) {
    let Some(limit) = rules.size_limits().per_namespace else { return };
    let mut used: HashMap<&Arc<str>, usize> = HashMap::new();
    for fragment in fragments.iter_mut().filter(|fragment| fragment.content.is_some()) {
        // Only a namespace that asks for more than its limit has an overlap worked out.
        let Some((namespace, overlap)) = overlaps.get_key_value(fragment.origin.namespace()) else { continue };
        let used = used.entry(namespace).or_default();
        *used += bytes(fragment);
        if *used > limit + limit.min(*overlap) && fragment.clashes.is_empty() {
            fragment.clashes.push(over_namespace_limit(namespace, limit));
        }
    }
}

/// The size of what is in the target and comes from no fragment.
struct Others {
    /// With foreign entries written in our layout.
    laid_out: usize,
    /// With each key in its present layout, where that is tighter.
    as_they_are: usize,
}

impl Others {
    fn measure(object: Option<&Object>, keys: &[GatheredKey<'_>], ownerships: &BTreeMap<Arc<str>, Ownership>) -> Self {
        let Some(object) = object else { return Self { laid_out: 0, as_they_are: 0 } };
        let is_merged = |name: &str| keys.iter().any(|key| &*key.name == name && !key.is_frozen);
        let other_keys = object.data.iter().filter(|(name, _)| !is_merged(name));
        let fixed = object.binary_bytes + other_keys.map(|(_, text)| crate::text::bytes::len(text)).sum::<usize>();
        let mut others = Self { laid_out: fixed, as_they_are: fixed };
        for (name, ownership) in ownerships {
            let sizes: Vec<_> = ownership.foreign().map(|entry| entry.bytes()).collect();
            let foreign = ownership.listing.rest.len() + sizes.iter().sum::<usize>();
            others.laid_out += foreign;
            let least = sizes.len() * SMALLEST_ENTRY;
            others.as_they_are += foreign.min(object.text(name).map_or(0, str::len)).max(least);
        }
        others
    }
}
