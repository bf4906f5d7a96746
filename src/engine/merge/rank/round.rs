//! Ranks all claims once, and fills in what each key should hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::access_entries::OtherEntries;
use super::claim::{Claim, FragmentClaims};
use super::claims::{Claims, ClaimsByIdentity, leaves_out};
use super::entry_key::EntryKeys;
use super::protected;
use crate::access::permission_set;
use crate::engine::decide::Fragment;
use crate::engine::merge::inputs::Inputs;
use crate::finding::Finding;
use crate::format::{Entry, Fingerprint};

pub struct Round {
    pub claims_by_identity: ClaimsByIdentity,
    pub live: Vec<Vec<Arc<Entry>>>,
    pub additions: HashMap<usize, BTreeSet<Arc<str>>>,
    pub unresolved: Vec<Arc<Entry>>,
    /// The claims that those come from, by their fragment's position and their fingerprint.
    unresolved_claims: HashSet<(usize, Fingerprint)>,
    /// Each with the position of its fragment.
    findings: Vec<(usize, Finding)>,
    /// Foreign entries that become ours, each with its key.
    adopted: Vec<(Arc<str>, Arc<Entry>)>,
}

impl Round {
    pub fn play(inputs: &Inputs<'_>, keys: &mut EntryKeys, fragments: &[Fragment], in_eks: &OtherEntries) -> Self {
        let policy = inputs.policy();
        let vacated = vacated(fragments);
        let mut by_fragment = Vec::with_capacity(fragments.len());
        for (position, fragment) in fragments.iter().enumerate() {
            let has_entries = keys.contains_key(&fragment.origin.key);
            by_fragment.push(if has_entries { claims_of(inputs, position, fragment, &vacated) } else { Vec::new() });
        }
        protected::keep_additions_apart(inputs, keys, fragments, &mut by_fragment);
        let mut claims_by_identity = rank_claims(keys, by_fragment.iter().flatten().map(|(claim, _)| claim));
        if policy.access_entries.is_some() {
            add_access_entries(&mut claims_by_identity, keys, in_eks);
        }
        claims_by_identity.values_mut().for_each(|claims| claims.find_additions(policy));

        let mut round = Self {
            claims_by_identity,
            live: by_fragment.iter().map(|claims| Vec::with_capacity(claims.len())).collect(),
            additions: HashMap::new(),
            unresolved: Vec::new(),
            unresolved_claims: HashSet::new(),
            findings: Vec::new(),
            adopted: Vec::new(),
        };
        round.place(inputs, keys, &by_fragment);
        round
    }

    fn place(&mut self, inputs: &Inputs<'_>, keys: &mut EntryKeys, by_fragment: &[FragmentClaims]) {
        let policy = inputs.policy();
        keys.values_mut().for_each(|key| key.desired.clear());
        let mut united: HashMap<String, Arc<Entry>> = HashMap::new();
        let mut placed: HashSet<(&str, Fingerprint)> = HashSet::new();
        for (claim, line) in by_fragment.iter().flatten() {
            let name = &claim.origin.key;
            let Some(key) = keys.get_mut(name) else { continue };
            let claims = &self.claims_by_identity[&claim.entry.identity];

            let verdict = key.copies.verdict(&claim.entry).or_else(|| claims.verdict(claim, policy));
            let is_left_out = verdict.as_ref().is_some_and(leaves_out);
            self.findings.extend(verdict.map(|finding| (claim.position, finding.line(*line))));
            if is_left_out {
                continue;
            }

            let is_unresolved = claim.entry.grant.as_ref().is_some_and(|grant| permission_set::is_stand_in(&grant.arn));
            if is_unresolved {
                self.unresolved_claims.insert((claim.position, claim.entry.fingerprint));
            }
            if claims.is_addition(claim) {
                if !is_unresolved {
                    self.live[claim.position].push(claim.entry.clone());
                    self.additions.entry(claim.position).or_default().insert(claim.entry.identity.clone());
                }
                continue;
            }

            let mut entry = claim.entry.clone();
            if claims.mapping.is_some() || policy.shares(&entry) {
                let unite = || claims.united(&claim.entry, policy);
                entry = united.entry(entry.label().to_lowercase()).or_insert_with(unite).clone();
            }
            if is_unresolved {
                if placed.insert((name, entry.fingerprint)) {
                    self.unresolved.push(entry);
                }
                continue;
            }
            let repeats_foreign = claims.has_foreign_copy(name, &entry) && !key.ownership.owns(&entry);
            let stays_foreign = repeats_foreign && !policy.adopts(&entry, claim.origin.namespace());
            if stays_foreign || claims.has_different_foreign(&entry) {
                continue;
            }

            self.live[claim.position].push(claim.entry.clone());
            if placed.insert((name, entry.fingerprint)) {
                key.desired.push(entry.clone());
                if repeats_foreign {
                    self.adopted.push((name.clone(), entry));
                }
            }
        }
    }

    /// Hands out the findings, and ranks the claims as they will stand after the write.
    pub fn finish(&mut self, keys: &mut EntryKeys, fragments: &mut [Fragment]) {
        for (position, finding) in self.findings.drain(..) {
            fragments[position].decision.report(finding);
        }
        for (name, entry) in self.adopted.drain(..) {
            keys.entry(name).and_modify(|key| key.ownership.adopt(&entry));
        }
        let mut live = HashSet::new();
        for (position, entries) in self.live.iter().enumerate() {
            live.extend(entries.iter().map(|entry| (position, entry.fingerprint)));
        }
        for claims in self.claims_by_identity.values_mut() {
            for claim in &mut claims.ranked {
                claim.is_live = live.contains(&(claim.position, claim.entry.fingerprint));
                claim.maps_principal = claim.is_live;
                claim.is_successor = false;
                claim.was_adding = claim.adds;
                claim.is_unresolved = self.unresolved_claims.contains(&(claim.position, claim.entry.fingerprint));
            }
            claims.sort();
        }
    }
}

/// The namespace and identity of each live entry whose fragment has changed or gone.
fn vacated(fragments: &[Fragment]) -> HashSet<(&str, &str)> {
    let mut vacated = HashSet::new();
    for fragment in fragments.iter().filter(|fragment| !fragment.decision.is_unchanged()) {
        let namespace = &**fragment.origin.namespace();
        let mappings = fragment.live_entries().filter(|entry| !fragment.was_adding(&entry.identity));
        vacated.extend(mappings.map(|entry| (namespace, &*entry.identity)));
    }
    vacated
}

/// Each entry that a fragment asks for, with its line.
fn claims_of(
    inputs: &Inputs<'_>,
    position: usize,
    fragment: &Fragment,
    vacated: &HashSet<(&str, &str)>,
) -> FragmentClaims {
    let Some(content) = fragment.content() else { return Vec::new() };
    let is_unchanged = fragment.decision.is_unchanged();
    let mut previous: HashMap<&str, Vec<&Arc<Entry>>> = HashMap::new();
    if !is_unchanged {
        for entry in fragment.live_entries() {
            previous.entry(&entry.identity).or_default().push(entry);
        }
    }

    let namespace = &**fragment.origin.namespace();
    let passes_policy = fragment.decision.is_as_written();
    let mut claims = Vec::with_capacity(content.entries.len());
    for (entry, line) in &content.entries {
        let itself = [entry];
        let live = if is_unchanged { &itself } else { previous.get(&*entry.identity).map_or(&[][..], Vec::as_slice) };
        let mut claim =
            Claim::new(fragment, entry, live.iter().copied(), passes_policy, (inputs.policy(), inputs.snapshot.now));
        claim.position = position;
        claim.is_successor = vacated.contains(&(namespace, &*entry.identity));
        claims.push((claim, *line));
    }
    claims
}

fn rank_claims<'a>(keys: &EntryKeys, claims: impl Iterator<Item = &'a Claim>) -> ClaimsByIdentity {
    let mut by_identity = ClaimsByIdentity::new();
    for (name, key) in keys {
        for entry in key.ownership.foreign().filter(|entry| !entry.identity.is_empty()) {
            by_identity.entry(entry.identity.clone()).or_default().foreign.push((name.clone(), entry.clone()));
        }
    }
    for claim in claims {
        // Nearly every principal has just one claim.
        let first = || Claims { ranked: Vec::with_capacity(1), ..Claims::default() };
        by_identity.entry(claim.entry.identity.clone()).or_insert_with(first).ranked.push(claim.clone());
    }
    by_identity.values_mut().for_each(Claims::sort);
    by_identity
}

fn add_access_entries(by_identity: &mut ClaimsByIdentity, keys: &EntryKeys, in_eks: &OtherEntries) {
    for (identity, other) in &in_eks.by_identity {
        by_identity.entry(identity.clone()).or_default().access_entry.other = Some(other.clone());
    }
    for key in keys.values() {
        for entry in key.ownership.listing.entries.iter().filter(|entry| key.ownership.owns(entry)) {
            by_identity.entry(entry.identity.clone()).or_default().access_entry.is_in_text = true;
        }
    }
    if in_eks.ignores_foreign_text {
        by_identity.values_mut().for_each(|claims| claims.foreign.clear());
    }
}
