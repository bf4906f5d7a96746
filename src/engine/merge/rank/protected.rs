//! A protected mapping that no fragment gives any more stays, as a foreign one. What was added to it for a time must
//! not stay with it. So no addition takes its place, and it remains ours until neither store has the added groups.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::claim::{Claim, FragmentClaims};
use super::entry_key::EntryKeys;
use crate::access::Grant;
use crate::engine::decide::Fragment;
use crate::engine::merge::inputs::Inputs;
use crate::format::Entry;

pub fn keep_additions_apart(
    inputs: &Inputs<'_>,
    keys: &EntryKeys,
    fragments: &[Fragment],
    by_fragment: &mut [FragmentClaims],
) {
    let policy = inputs.policy();
    if policy.spec.protected_arns.is_empty() {
        return;
    }
    // By identity: each protected mapping until now, with its fragment's position.
    let mut mappings: BTreeMap<&Arc<str>, (usize, &Arc<Entry>)> = BTreeMap::new();
    for (position, fragment) in fragments.iter().enumerate() {
        for (entry, _) in fragment.recorded.iter().flat_map(|content| &content.entries) {
            if policy.protects(entry)
                && !policy.shares(entry)
                && !policy.denies(entry)
                && !fragment.was_adding(&entry.identity)
            {
                mappings.insert(&entry.identity, (position, entry));
            }
        }
    }

    let mut still_mapped = HashSet::new();
    for (claim, _) in by_fragment.iter_mut().flatten() {
        let Some((position, mapping)) = mappings.get(&claim.entry.identity) else {
            // Its access entry loses our tag a moment after the record has let go of the mapping.
            let is_being_left = inputs.eks_record.left_foreign.contains(&claim.entry.identity);
            if let Some(timed) = claim.timed.as_mut().filter(|_| is_being_left && policy.protects(&claim.entry)) {
                timed.only_adds = true;
            }
            continue;
        };
        let is_the_mapping = claim.position == *position
            || claim.entry.terms == mapping.terms
            || claim.origin.is_regenerated_from(&fragments[*position].origin);
        if let Some(timed) = claim.timed.as_mut().filter(|_| !is_the_mapping) {
            timed.only_adds = true;
        }
        if !claim.only_adds() && !claim.is_a_strangers() {
            still_mapped.insert(&mapping.identity);
        }
    }

    for (position, entry) in mappings.into_values() {
        if !still_mapped.contains(&entry.identity) && has_added_groups(inputs, keys, entry) {
            let claim =
                Claim::new(&fragments[position], entry, [entry].into_iter(), true, (policy, inputs.snapshot.now));
            by_fragment[position].push((Claim { position, is_leaving: true, timed: None, ..claim }, 0));
        }
    }
}

/// Whether an entry of ours, in either store, gives the principal more groups than `entry` does, or may.
fn has_added_groups(inputs: &Inputs<'_>, keys: &EntryKeys, entry: &Entry) -> bool {
    let Some(own) = &entry.grant else { return false };
    let has_more = |other: &Grant| !other.group_set().is_subset(&own.group_set());
    for key in keys.values() {
        let listed = key.ownership.listing.entries.iter().filter(|other| other.identity == entry.identity);
        if listed.filter(|other| key.ownership.owns(other)).filter_map(|other| other.grant.as_ref()).any(has_more) {
            return true;
        }
    }
    let Some(view) = inputs.eks().filter(|_| inputs.policy().writes_access_entries()) else { return false };
    match view.principals.get(&entry.identity).and_then(|principal| principal.ours()) {
        Some(held) => has_more(&held.grant),
        None => !view.knows(&entry.identity) && inputs.eks_record.owned.contains_key(&entry.identity),
    }
}
