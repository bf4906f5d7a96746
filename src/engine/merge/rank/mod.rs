//! The third stage: decides what the target should hold. It writes no text for a key of entries, so what it
//! gives can go to any store.
//!
//! Keys of entries are decided together, because one principal has one mapping across all of them. `entries`
//! has `round` apply the order in `claims`. If only `revocations` may be written, the result is cut down to those. Each other
//! key is decided alone, in `text`.
//!
//! `access_entries` adds what EKS holds to the ranking, and `outlook` says where our own entries are heading.
//! `handover` keeps a mapping in the text until what replaces it works.

mod access_entries;
mod claim;
mod claims;
mod copies;
mod entries;
mod entry_key;
mod handover;
mod outlook;
mod protected;
mod revocations;
mod round;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::inputs::{GatheredKey, Inputs, RecordOrigin, Scope};
use super::ownership::Ownership;
use super::permission_sets::UsedRoles;
use crate::api::Format;
use crate::engine::decide::Fragment;
use crate::engine::effective::{AccessTable, Outlook};
use crate::engine::record::KeyRecord;
use crate::finding::Finding;
use crate::format::{Entry, Fingerprint, Table};
pub use access_entries::wrong_node_type;
pub use claim::Claim;
pub use claims::{Claims, ClaimsByIdentity, shared_without_owner};
use copies::Copies;
pub use entries::Resolution;
pub use entry_key::EntryKey;
use entry_key::EntryKeys;
pub use handover::Handover;
pub use outlook::may_be_orphan;
pub use text::DesiredText;

pub struct Desired {
    /// Each with the content that is merged from it, and all its findings.
    pub fragments: Vec<Fragment>,
    pub entry_keys: EntryKeys,
    /// The keys without entries. One that is missing here stays as it is.
    pub texts: BTreeMap<Arc<str>, DesiredText>,
    pub resolution: Resolution,
    /// Where access entries are in play: all that the fragments grant, whichever store takes it.
    pub granted: Table,
    /// What aws-auth would say if it took all of that, and if nothing had to wait. Empty where nothing can.
    pub complete_text: Table,
    pub outlook: Outlook,
    pub handover: Handover,
    pub permission_sets: UsedRoles,
    pub blockers: Vec<Finding>,
}

pub fn rank(
    inputs: &Inputs<'_>,
    keys: &[GatheredKey<'_>],
    ownerships: BTreeMap<Arc<str>, Ownership>,
    unmerged: Vec<Arc<Entry>>,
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
    for key in keys.iter().filter(|key| key.record.format == Format::Lines) {
        if let Some(own) = entry_keys.get_mut(&key.name) {
            own.copies = Copies::find(&key.record, &own.ownership, &fragments[key.range.clone()]);
        }
    }
    let mut outlook = outlook::without_grants(inputs, keys, &fragments);
    let mut resolution = entries::decide(inputs, &mut entry_keys, &mut fragments, unmerged, &outlook);
    let mut granted = Table::default();
    if policy.access_entries.is_some() {
        granted = outlook::add_grants(inputs, &entry_keys, &resolution, &mut outlook);
    }

    // Otherwise a single write makes the whole change.
    let takes_steps = policy.access_entries.is_some() || inputs.scope == Scope::Revocations;
    let complete_text = if takes_steps { resolution.after.clone() } else { Table::default() };
    let mut handover = Handover::default();
    if inputs.scope == Scope::Revocations {
        revocations::only(inputs, &mut entry_keys, &fragments, &mut resolution);
    }
    if policy.leaves_aws_auth() {
        handover.move_out(inputs, &mut entry_keys, &mut resolution);
    }
    if takes_steps {
        let planned = AccessTable::planned(&complete_text, inputs.eks_facts(), Some(&outlook));
        handover.keep_admins(inputs, &mut entry_keys, &mut resolution, planned);
    }

    for key in keys {
        if let Some(entry_key) = entry_keys.get_mut(&key.name) {
            entry_key.left_foreign = left_foreign(inputs, &key.record, &entry_key.ownership, &resolution);
            entry_key.left_foreign.extend(&entry_key.copies.fingerprints);
            entry_key.left_foreign.extend(keeping_timed_groups(&entry_key.ownership, &fragments[key.range.clone()]));
        }
    }
    let permission_sets = UsedRoles::find(inputs, &fragments);
    Desired {
        fragments,
        entry_keys,
        texts,
        resolution,
        granted,
        complete_text,
        outlook,
        handover,
        permission_sets,
        blockers,
    }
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
    for entry in ownership.foreign() {
        let in_our_access_entry = inputs.eks_record.owned.get(&entry.identity).and_then(|owned| owned.held);
        let is_copy =
            entry.grant.is_some() && (ownership.owns(entry) || in_our_access_entry == Some(entry.fingerprint));
        let is_spared = resolution.spared.iter().any(|(spared, _)| spared.fingerprint == entry.fingerprint);
        let is_given = || resolution.claims_to(entry).any(|claim| claim.entry.fingerprint == entry.fingerprint);
        if is_copy || is_spared || record.left_foreign.contains(&entry.fingerprint) || (is_lost && is_given()) {
            left.insert(entry.fingerprint);
        }
    }
    left
}

/// The foreign entries that have a group which we gave their principal for a time, as after an edit by hand.
fn keeping_timed_groups(ownership: &Ownership, fragments: &[Fragment]) -> Vec<Fingerprint> {
    let mut timed = HashSet::new();
    for fragment in fragments.iter().filter(|fragment| fragment.recorded_end.is_some()) {
        for (entry, _) in fragment.recorded.iter().flat_map(|content| &content.entries) {
            timed.extend(entry.grant.iter().flat_map(|grant| &grant.groups).map(|group| (&entry.identity, group)));
        }
    }
    let mut keeping = Vec::new();
    for entry in ownership.foreign() {
        if entry.grant.iter().flat_map(|grant| &grant.groups).any(|group| timed.contains(&(&entry.identity, group))) {
            keeping.push(entry.fingerprint);
        }
    }
    keeping
}
