//! Decides which entries of ours each key should hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::access_entries::OtherEntries;
use super::claim::Claim;
use super::claims::{Claims, ClaimsByIdentity};
use super::entry_key::EntryKeys;
use super::round::Round;
use crate::access::{Grant, Policy};
use crate::engine::decide::{Fragment, FragmentState};
use crate::engine::effective::vital::{self, Change, Loss, Vital};
use crate::engine::effective::{Access, AccessTable, Outlook};
use crate::engine::merge::inputs::Inputs;
use crate::engine::model::HeldEntry;
use crate::format::{Entry, Table};

pub struct Resolution {
    pub claims_by_identity: ClaimsByIdentity,
    /// For each fragment, those of its entries that will be in the target as ours.
    pub live: Vec<Vec<Arc<Entry>>>,
    /// By a fragment's position, the identities of those that add to another's mapping.
    pub additions: HashMap<usize, BTreeSet<Arc<str>>>,
    /// What would be mapped for the permission sets whose roles are not known.
    pub unresolved: Vec<Arc<Entry>>,
    /// The entries that should have been revoked, but are vital.
    pub spared: Vec<(Arc<Entry>, Vital)>,
    /// What the target says now, and once it is written. Both include the keys that are not merged.
    pub before: Table,
    pub after: Table,
    /// The entries in those keys.
    unmerged: Vec<Arc<Entry>>,
}

impl Resolution {
    /// The fragments' claims to the principal of `entry`, best first.
    pub fn claims_to(&self, entry: &Entry) -> impl Iterator<Item = &Claim> {
        self.claims_by_identity.get(&entry.identity).into_iter().flat_map(|claims| &claims.ranked)
    }

    /// Whether the selected fragments ask for all that `grant` gives to the principal.
    pub fn is_asked_for(&self, identity: &str, grant: &Grant) -> bool {
        self.claims_by_identity.get(identity).is_some_and(|claims| claims.ask_for(grant))
    }

    /// The same for an access entry. No fragment asks for any policy but the admin's.
    pub fn asks_for_entry(&self, held: &HeldEntry) -> bool {
        held.other_policies.is_empty() && self.is_asked_for(&held.identity, &held.grant)
    }

    /// Whether any fragment claims the principal, whatever it gets.
    pub fn is_claimed(&self, identity: &str) -> bool {
        self.claims_by_identity.get(identity).is_some_and(|claims| !claims.ranked.is_empty())
    }

    /// Has `after` follow a change to the keys' desired entries.
    pub(super) fn update(&mut self, keys: &EntryKeys) {
        self.after = table_after(keys, &self.unmerged);
    }
}

/// Fills in each key's desired entries, and gives each fragment the findings from ranking. `outlook` has no goals
/// yet, since all that is granted stands in the keys until it is moved out.
pub fn decide(
    inputs: &Inputs<'_>,
    keys: &mut EntryKeys,
    fragments: &mut [Fragment],
    unmerged: Vec<Arc<Entry>>,
    outlook: &Outlook,
) -> Resolution {
    let policy = inputs.policy();
    let in_eks = OtherEntries::find(inputs);
    release_starting_content(keys, fragments, policy);
    let before = Table::new(keys.values().flat_map(|key| &key.ownership.listing.entries).chain(&unmerged));
    let mut spared: Vec<(Arc<Entry>, Vital)> = Vec::new();
    // A spared entry turns foreign and so outranks fragments, which calls for another round.
    loop {
        let mut round = Round::play(inputs, keys, fragments, &in_eks);
        let after = table_after(keys, &unmerged);
        let losses = losses_to_prevent(inputs, keys, &round.claims_by_identity, outlook, [&before, &after]);
        if losses.is_empty() {
            round.finish(keys, fragments);
            let Round { claims_by_identity, live, additions, unresolved, .. } = round;
            return Resolution { claims_by_identity, live, additions, unresolved, spared, before, after, unmerged };
        }
        for (entry, vital) in losses {
            for key in keys.values_mut().filter(|key| key.ownership.owns(&entry)) {
                key.ownership.release(&entry);
                spared.push((entry.clone(), vital));
            }
        }
    }
}

/// Who is mapped to what once each key holds its desired entries.
fn table_after(keys: &EntryKeys, unmerged: &[Arc<Entry>]) -> Table {
    let merged: Vec<_> = keys.values().flat_map(|key| key.ownership.layout(&key.desired)).collect();
    Table::new(merged.iter().chain(unmerged))
}

/// Whether we may leave a vital entry where it is. `deniedArns` overrides the fear of a lock-out.
pub fn can_spare(keys: &EntryKeys, policy: &Policy, entry: &Entry) -> bool {
    !policy.denies(entry) && keys.values().any(|key| key.ownership.owns(entry))
}

/// Turns the starting entries of a key that left the spec into foreign ones.
fn release_starting_content(keys: &mut EntryKeys, fragments: &[Fragment], policy: &Policy) {
    for fragment in fragments.iter().filter(|fragment| fragment.state == FragmentState::Released) {
        let Some(key) = keys.get_mut(&fragment.origin.key) else { continue };
        let identities: HashSet<_> = fragment.live_entries().map(|entry| &entry.identity).collect();
        let listing = key.ownership.listing.clone();
        for entry in &listing.entries {
            if identities.contains(&entry.identity) && !policy.denies(entry) {
                key.ownership.release(entry);
            }
        }
    }
}

/// The entries to spare before the next round.
fn losses_to_prevent(
    inputs: &Inputs<'_>,
    keys: &EntryKeys,
    claims_by_identity: &ClaimsByIdentity,
    outlook: &Outlook,
    [before, after]: [&Table; 2],
) -> Vec<(Arc<Entry>, Vital)> {
    let policy = inputs.policy();
    let eks = inputs.eks_facts();
    let [before, after] = [before, after].map(|text| AccessTable::planned(text, eks, Some(outlook)));
    let is_lost = |old: &Access<'_>| match after.get(old.identity) {
        None => true,
        Some(new) if new.grant.gives_the_same(old.grant) => false,
        // Its own namespace or a trusted one may change it, but another tenant may not inherit it.
        Some(_) => claims_by_identity.get(old.identity).is_some_and(Claims::go_to_a_stranger),
    };
    let can_keep = |old: &Access<'_>| old.in_aws_auth().is_some_and(|entry| can_spare(keys, policy, entry));
    let change = Change { before, after, admins_left: &after.admins(policy), policy };
    let mut losses = vital::losses(&change, can_keep, is_lost);

    // An entry that is not read yet may be an admin's. Until that is known, the last admin waits and stays ours.
    if eks.is_incomplete() {
        losses.retain(|loss| loss.vital != Vital::LastAdmin);
    }
    // Sparing one entry may already keep another kind alive, so the rest wait for the next round.
    if losses.iter().any(|loss| loss.vital == Vital::Protected) {
        losses.retain(|loss| loss.vital == Vital::Protected);
    } else {
        losses.truncate(1);
    }
    losses.into_iter().filter_map(|Loss { access, vital }| Some((access.in_aws_auth()?.clone(), vital))).collect()
}
