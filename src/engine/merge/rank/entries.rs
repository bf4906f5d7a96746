//! Decides which entries of ours each key should hold.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::access_entries::OtherEntries;
use super::claim::Claim;
use super::claims::{Claims, ClaimsByIdentity, leaves_out};
use super::copies::Copies;
use crate::access::{Grant, Policy};
use crate::engine::decide::{Fragment, FragmentState};
use crate::engine::effective::vital::{self, Change, Loss, Vital};
use crate::engine::effective::{Access, AccessTable, Outlook};
use crate::engine::merge::inputs::Inputs;
use crate::engine::merge::ownership::Ownership;
use crate::engine::model::HeldEntry;
use crate::finding::Finding;
use crate::format::{Entry, Fingerprint, Table};

/// One key's entries as they are, and those of ours that it should hold.
pub struct EntryKey {
    pub ownership: Ownership,
    pub desired: Vec<Arc<Entry>>,
    /// Those that are granted and are not for the text, because access entries hold them.
    pub moved: Vec<Arc<Entry>>,
    /// The foreign entries that are reported for as long as they are there.
    pub left_foreign: BTreeSet<Fingerprint>,
    pub(super) copies: Copies,
}

impl EntryKey {
    pub fn new(ownership: Ownership) -> Self {
        Self {
            ownership,
            desired: Vec::new(),
            moved: Vec::new(),
            left_foreign: BTreeSet::new(),
            copies: Copies::default(),
        }
    }

    /// Has an entry of ours stay for now, in place of what was to follow it.
    pub(super) fn keep(&mut self, entry: &Arc<Entry>) {
        if self.ownership.owns(entry) {
            self.desired.retain(|own| !own.label().eq_ignore_ascii_case(entry.label()));
            self.desired.push(entry.clone());
        }
    }
}

/// By the key's name.
pub type EntryKeys = BTreeMap<Arc<str>, EntryKey>;

pub struct Resolution {
    pub claims_by_identity: ClaimsByIdentity,
    /// For each fragment, those of its entries that will be in the target as ours.
    pub live: Vec<Vec<Arc<Entry>>>,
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
        let mut round = Round::play(keys, fragments, policy, &in_eks);
        let after = table_after(keys, &unmerged);
        let losses = losses_to_prevent(inputs, keys, &round.claims_by_identity, outlook, [&before, &after]);
        if losses.is_empty() {
            round.finish(keys, fragments);
            let Round { claims_by_identity, live, .. } = round;
            return Resolution { claims_by_identity, live, spared, before, after, unmerged };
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

/// One ranking of all claims.
struct Round {
    claims_by_identity: ClaimsByIdentity,
    live: Vec<Vec<Arc<Entry>>>,
    /// Each with the position of its fragment.
    findings: Vec<(usize, Finding)>,
    /// Foreign entries that become ours, each with its key.
    adopted: Vec<(Arc<str>, Arc<Entry>)>,
}

impl Round {
    fn play(keys: &mut EntryKeys, fragments: &[Fragment], policy: &Policy, in_eks: &OtherEntries) -> Self {
        let vacated = vacated(fragments);
        let mut by_fragment = Vec::with_capacity(fragments.len());
        for (position, fragment) in fragments.iter().enumerate() {
            let has_entries = keys.contains_key(&fragment.origin.key);
            by_fragment.push(if has_entries { claims_of(position, fragment, &vacated, policy) } else { Vec::new() });
        }
        let mut claims_by_identity = rank_claims(keys, by_fragment.iter().flatten().map(|(claim, _)| claim));
        if policy.access_entries.is_some() {
            add_access_entries(&mut claims_by_identity, keys, in_eks);
        }
        let mut round = Self {
            claims_by_identity,
            live: by_fragment.iter().map(|claims| Vec::with_capacity(claims.len())).collect(),
            findings: Vec::new(),
            adopted: Vec::new(),
        };

        keys.values_mut().for_each(|key| key.desired.clear());
        let mut united: HashMap<String, Arc<Entry>> = HashMap::new();
        let mut placed: HashSet<(&str, Fingerprint)> = HashSet::new();
        for (position, own_claims) in by_fragment.iter().enumerate() {
            for (claim, line) in own_claims {
                let name = &claim.origin.key;
                let Some(key) = keys.get_mut(name) else { continue };
                let claims = &round.claims_by_identity[&claim.entry.identity];

                let verdict = key.copies.verdict(&claim.entry).or_else(|| claims.verdict(claim, policy));
                let is_left_out = verdict.as_ref().is_some_and(leaves_out);
                round.findings.extend(verdict.map(|finding| (position, finding.line(*line))));
                if is_left_out {
                    continue;
                }

                let mut entry = claim.entry.clone();
                if let Some(grant) = policy.shared_grant(&claim.entry) {
                    let unite = || Arc::new(claims.united(grant, policy));
                    entry = united.entry(grant.arn.to_lowercase()).or_insert_with(unite).clone();
                }
                let repeats_foreign = claims.has_foreign_copy(name, &entry) && !key.ownership.owns(&entry);
                let stays_foreign = repeats_foreign && !policy.adopts(&entry, claim.origin.namespace());
                if stays_foreign || claims.has_different_foreign(&entry) {
                    continue;
                }

                round.live[position].push(claim.entry.clone());
                if placed.insert((name, entry.fingerprint)) {
                    key.desired.push(entry.clone());
                    if repeats_foreign {
                        round.adopted.push((name.clone(), entry));
                    }
                }
            }
        }
        round
    }

    /// Hands out the findings, and ranks the claims as they will stand after the write.
    fn finish(&mut self, keys: &mut EntryKeys, fragments: &mut [Fragment]) {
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
        vacated.extend(fragment.live_entries().map(|entry| (namespace, &*entry.identity)));
    }
    vacated
}

/// Each entry that a fragment asks for, with its line.
fn claims_of(
    position: usize,
    fragment: &Fragment,
    vacated: &HashSet<(&str, &str)>,
    policy: &Policy,
) -> Vec<(Claim, u32)> {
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
        let mut claim = Claim::new(&fragment.origin, entry, live.iter().copied(), passes_policy, policy);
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
