//! The third stage: decides what the target should hold. It writes no text for a key of entries, so what it
//! gives can go to any store.
//!
//! Keys of entries are decided together, because one principal has one mapping across all of them. `entries`
//! applies the order in `claims`. If only `revocations` may be written, the result is cut down to those. Each other
//! key is decided alone, in `text`.
//!
//! `access_entries` adds what EKS holds to the ranking.

mod access_entries;
mod claim;
mod claims;
mod entries;
mod revocations;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::inputs::{GatheredKey, Inputs, RecordOrigin, Scope};
use super::ownership::Ownership;
use crate::engine::decide::Fragment;
use crate::engine::record::KeyRecord;
use crate::finding::Finding;
use crate::format::{Entry, Fingerprint};
use access_entries::OtherEntries;
pub use claim::Claim;
pub use claims::{Claims, ClaimsByIdentity, shared_without_owner};
use entries::EntryKeys;
pub use entries::{EntryKey, Resolution};
pub use text::DesiredText;

pub struct Desired {
    /// Each with the content that is merged from it, and all its findings.
    pub fragments: Vec<Fragment>,
    pub entry_keys: EntryKeys,
    /// The keys without entries. One that is missing here stays as it is.
    pub texts: BTreeMap<Arc<str>, DesiredText>,
    pub resolution: Resolution,
    /// Where access entries are in play: all that the fragments grant, whichever store takes it.
    pub granted: Vec<Arc<Entry>>,
    pub blockers: Vec<Finding>,
}

pub fn rank(
    inputs: &Inputs<'_>,
    keys: &[GatheredKey<'_>],
    ownerships: BTreeMap<Arc<str>, Ownership>,
    mut fragments: Vec<Fragment>,
    mut merged_texts: BTreeMap<Arc<str>, String>,
) -> Desired {
    let policy = inputs.policy();
    let mut texts = BTreeMap::new();
    let mut blockers = Vec::new();
    for key in keys {
        let Some(merged) = merged_texts.remove(&key.name) else { continue };
        match text::decide(inputs, key, merged, &fragments[key.range.clone()]) {
            Ok(text) => texts.extend(text.map(|text| (key.name.clone(), text))),
            Err(faults) => blockers.extend(faults),
        }
    }

    let mut entry_keys: EntryKeys =
        ownerships.into_iter().map(|(name, ownership)| (name, EntryKey::new(ownership))).collect();
    let mut resolution = entries::decide(&mut entry_keys, &mut fragments, policy, &OtherEntries::find(inputs));
    let mut granted = Vec::new();
    if policy.access_entries.is_some() {
        granted.extend(entry_keys.values().flat_map(|key| &key.desired).cloned());
    }
    if inputs.scope == Scope::Revocations {
        revocations::only(inputs, &mut entry_keys, &fragments, &mut resolution);
    }
    if policy.leaves_aws_auth() {
        entries::move_out(inputs, &mut entry_keys, &mut resolution);
    }
    for key in keys {
        if let Some(entry_key) = entry_keys.get_mut(&key.name) {
            entry_key.left_foreign = left_foreign(inputs, &key.record, &entry_key.ownership, &resolution);
        }
    }
    Desired { fragments, entry_keys, texts, resolution, granted, blockers }
}

/// The foreign entries that somebody may believe to be ours, and so to be revocable.
fn left_foreign(
    inputs: &Inputs<'_>,
    record: &KeyRecord,
    ownership: &Ownership,
    resolution: &Resolution,
) -> BTreeSet<Fingerprint> {
    let is_lost = inputs.record_origin == RecordOrigin::Lost;
    let mut left = BTreeSet::new();
    for entry in ownership.foreign().filter(|entry| !inputs.policy().denies(entry)) {
        let is_spared = resolution.spared.iter().any(|(spared, _)| spared.fingerprint == entry.fingerprint);
        let is_given = || resolution.claims_to(entry).any(|claim| claim.entry.fingerprint == entry.fingerprint);
        if is_spared || record.left_foreign.contains(&entry.fingerprint) || (is_lost && is_given()) {
            left.insert(entry.fingerprint);
        }
    }
    left
}
