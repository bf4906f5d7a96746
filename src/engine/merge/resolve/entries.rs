//! Merges the keys that hold entries. They are merged together, because one principal has one
//! mapping across all of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::rank::{Claim, Claims, ClaimsByIdentity, leaves_out};
use crate::access::{Policy, Table, Vital};
use crate::engine::merge::fragment::{Fragment, FragmentOrigin, FragmentState};
use crate::engine::merge::ownership::Ownership;
use crate::finding::Finding;
use crate::format::{Entry, Fingerprint};

/// One key's entries as they are, and those of ours that it should hold.
pub struct EntryKey {
    pub ownership: Ownership,
    pub desired: Vec<Arc<Entry>>,
}

/// By the key's name.
pub type EntryKeys = std::collections::BTreeMap<Arc<str>, EntryKey>;

#[derive(Default)]
pub struct Resolution {
    pub claims_by_identity: ClaimsByIdentity,
    /// For each fragment, those of its entries that will be in the target as ours.
    pub live: Vec<Vec<Arc<Entry>>>,
    /// The entries that should have been revoked, but are vital.
    pub spared: Vec<(Arc<str>, Arc<Entry>, Vital)>,
    pub before: Table,
    pub after: Table,
}

pub fn resolve(keys: &mut EntryKeys, fragments: &mut [Fragment], policy: &Policy) -> Resolution {
    release_starting_content(keys, fragments, policy);
    let before = Table::new(keys.values().flat_map(|entry_key| &entry_key.ownership.listing.entries));
    let mut spared = Vec::new();
    // A spared entry turns foreign and so outranks fragments, which calls for another round.
    loop {
        let mut round = Round::play(keys, fragments, policy);
        let after = table_after(keys);
        let mut released = false;
        for (entry, vital) in vital_losses(keys, &round.claims_by_identity, policy, &before, &after) {
            for (name, entry_key) in keys.iter_mut().filter(|(_, entry_key)| entry_key.ownership.owns(&entry)) {
                entry_key.ownership.release(&entry);
                spared.push((name.clone(), entry.clone(), vital));
                released = true;
            }
        }
        if !released {
            round.finish(keys, fragments);
            return Resolution {
                claims_by_identity: round.claims_by_identity,
                live: round.live,
                spared,
                before,
                after,
            };
        }
    }
}

/// Who is mapped to what once each key holds its wanted entries.
pub fn table_after(keys: &EntryKeys) -> Table {
    Table::new(&keys.values().flat_map(|entry_key| entry_key.ownership.layout(&entry_key.desired)).collect::<Vec<_>>())
}

/// Turns the starting entries of a key that left the spec into foreign ones.
fn release_starting_content(keys: &mut EntryKeys, fragments: &[Fragment], policy: &Policy) {
    for (name, entry_key) in keys {
        let released = fragments
            .iter()
            .filter(|fragment| fragment.state == FragmentState::Released && fragment.origin.key == *name);
        let identities: HashSet<_> = released
            .flat_map(|fragment| &fragment.previous)
            .flat_map(|content| &content.entries)
            .map(|(entry, _)| &entry.identity)
            .collect();
        let listing = entry_key.ownership.listing.clone();
        listing
            .entries
            .iter()
            .filter(|entry| identities.contains(&entry.identity) && !policy.denies(entry))
            .for_each(|entry| entry_key.ownership.release(entry));
    }
}

/// Our entries whose removal would lock somebody out. `deniedArns` overrides that.
fn vital_losses(
    keys: &EntryKeys,
    claims_by_identity: &ClaimsByIdentity,
    policy: &Policy,
    before: &Table,
    after: &Table,
) -> Vec<(Arc<Entry>, Vital)> {
    let sparable =
        |entry: &Entry| !policy.denies(entry) && keys.values().any(|entry_key| entry_key.ownership.owns(entry));
    let lost = |entry: &Entry| match after.get(&entry.identity) {
        None => true,
        Some(new) if new.terms == entry.terms => false,
        // Its own namespace or a trusted one may change it, but another tenant may not inherit it.
        Some(_) => claims_by_identity.get(&entry.identity).is_some_and(|claims| {
            let is_stranger = |best: &Claim| !best.origin.trusted && !best.held && !best.successor;
            claims.foreign.is_empty() && claims.claims.first().is_some_and(is_stranger)
        }),
    };
    let protected: Vec<_> = before
        .entries()
        .filter(|entry| policy.protects(entry) && sparable(entry) && lost(entry))
        .map(|entry| (entry.clone(), Vital::Protected))
        .collect();
    if !protected.is_empty() {
        return protected;
    }
    let last = before.last_holders_lost(after).into_iter();
    // Sparing one may already keep another kind alive, so the next is looked for in the next round.
    last.filter_map(|(vital, holders)| Some((holders.into_iter().rfind(|entry| sparable(entry))?.clone(), vital)))
        .take(1)
        .collect()
}

/// One ranking of all claims.
struct Round {
    claims_by_identity: ClaimsByIdentity,
    live: Vec<Vec<Arc<Entry>>>,
    findings: Vec<(usize, Finding)>,
    adopted: Vec<(Arc<str>, Arc<Entry>)>,
}

impl Round {
    fn play(keys: &mut EntryKeys, fragments: &[Fragment], policy: &Policy) -> Self {
        let vacated = vacated(fragments);
        let claims_of = |fragment: &Fragment| {
            if keys.contains_key(&fragment.origin.key) { claims_of(fragment, &vacated, policy) } else { Vec::new() }
        };
        let claims: Vec<_> = fragments.iter().map(claims_of).collect();
        let mut round = Self {
            claims_by_identity: claims_by_identity(keys, claims.iter().flatten().map(|(claim, _)| claim)),
            live: claims.iter().map(|claims| Vec::with_capacity(claims.len())).collect(),
            findings: Vec::new(),
            adopted: Vec::new(),
        };
        keys.values_mut().for_each(|entry_key| entry_key.desired.clear());
        let mut united: HashMap<String, Arc<Entry>> = HashMap::new();
        let mut placed: HashSet<(&str, Fingerprint)> = HashSet::new();
        for (index, (claim, line)) in
            claims.iter().enumerate().flat_map(|(index, claims)| claims.iter().map(move |claim| (index, claim)))
        {
            let FragmentOrigin { key, .. } = &*claim.origin;
            let (Some(claims), Some(entry_key)) =
                (round.claims_by_identity.get(&claim.entry.identity), keys.get_mut(key))
            else {
                continue;
            };
            let verdict = claims.verdict(claim, policy);
            let left_out = verdict.as_ref().is_some_and(leaves_out);
            round.findings.extend(verdict.map(|finding| (index, finding.line(*line))));
            if left_out {
                continue;
            }
            let entry = match claim.entry.grant.as_ref().filter(|_| policy.shares(&claim.entry)) {
                Some(grant) => united
                    .entry(grant.arn.to_lowercase())
                    .or_insert_with(|| Arc::new(claims.united(grant, policy)))
                    .clone(),
                None => claim.entry.clone(),
            };
            let unowned_copy = claims.has_foreign_copy(key, &entry) && !entry_key.ownership.owns(&entry);
            if claims.has_different_foreign(&entry)
                || (unowned_copy && !policy.adopts(&entry, claim.origin.namespace()))
            {
                continue;
            }
            round.live[index].push(claim.entry.clone());
            if placed.insert((key, entry.fingerprint)) {
                entry_key.desired.push(entry.clone());
                round.adopted.extend(unowned_copy.then(|| (key.clone(), entry)));
            }
        }
        round
    }

    /// Hands out the findings, and ranks the claims as they will stand after the write.
    fn finish(&mut self, keys: &mut EntryKeys, fragments: &mut [Fragment]) {
        for (index, finding) in self.findings.drain(..) {
            fragments[index].clashes.push(finding);
        }
        for (key, entry) in self.adopted.drain(..) {
            keys.entry(key).and_modify(|entry_key| entry_key.ownership.adopt(&entry));
        }
        let live: HashSet<_> = fragments
            .iter()
            .zip(&self.live)
            .flat_map(|(fragment, live)| live.iter().map(|entry| (Arc::as_ptr(&fragment.origin), entry.fingerprint)))
            .collect();
        for claims in self.claims_by_identity.values_mut() {
            for claim in &mut claims.claims {
                claim.live = live.contains(&(Arc::as_ptr(&claim.origin), claim.entry.fingerprint));
                claim.held = claim.live;
                claim.successor = false;
            }
            claims.sort();
        }
    }
}

/// The namespace and identity of each live entry whose fragment has changed or gone.
fn vacated(fragments: &[Fragment]) -> HashSet<(&str, &str)> {
    let mut vacated = HashSet::new();
    for fragment in fragments {
        let Some(previous) = &fragment.previous else { continue };
        if !fragment.content.as_ref().is_some_and(|content| Arc::ptr_eq(content, previous)) {
            let namespace = &**fragment.origin.namespace();
            vacated.extend(previous.entries.iter().map(|(entry, _)| (namespace, &*entry.identity)));
        }
    }
    vacated
}

/// Each entry that a fragment asks for, with its line.
fn claims_of(fragment: &Fragment, vacated: &HashSet<(&str, &str)>, policy: &Policy) -> Vec<(Claim, u32)> {
    let Some(content) = &fragment.content else { return Vec::new() };
    let unchanged = fragment.previous.as_ref().is_some_and(|previous| Arc::ptr_eq(previous, content));
    let previous = || {
        fragment.previous.iter().filter(|_| !unchanged).flat_map(|previous| &previous.entries).map(|(entry, _)| entry)
    };
    let (live, held): (HashSet<_>, HashSet<_>) = previous().map(|entry| (entry.fingerprint, &entry.identity)).unzip();
    let namespace = &**fragment.origin.namespace();
    let passes_policy = fragment.origin.trusted || fragment.is_merged_as_written();
    let claim = |entry: &Arc<Entry>| Claim {
        origin: fragment.origin.clone(),
        entry: entry.clone(),
        live: unchanged || live.contains(&entry.fingerprint),
        held: unchanged || held.contains(&entry.identity),
        successor: vacated.contains(&(namespace, &*entry.identity)),
        permitted: passes_policy || policy.may_map(namespace, entry),
    };
    content.entries.iter().map(|(entry, line)| (claim(entry), *line)).collect()
}

fn claims_by_identity<'a>(keys: &EntryKeys, claims: impl Iterator<Item = &'a Claim>) -> ClaimsByIdentity {
    let mut claims_by_identity = ClaimsByIdentity::new();
    for (name, entry_key) in keys {
        for entry in entry_key.ownership.foreign().filter(|entry| !entry.identity.is_empty()) {
            claims_by_identity.entry(entry.identity.clone()).or_default().foreign.push((name.clone(), entry.clone()));
        }
    }
    for claim in claims {
        let claims = claims_by_identity
            .entry(claim.entry.identity.clone())
            .or_insert_with(|| Claims { foreign: Vec::new(), claims: Vec::with_capacity(1) });
        claims.claims.push(claim.clone());
    }
    claims_by_identity.values_mut().for_each(Claims::sort);
    claims_by_identity
}
