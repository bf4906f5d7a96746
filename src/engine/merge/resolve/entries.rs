//! Merges the keys that hold entries. They are merged together, because one principal has one
//! mapping across all of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::rank::{Claim, Contest, Contests, leaves_out};
use crate::access::{Policy, Table, Vital};
use crate::engine::merge::fragment::{Author, Fragment, Standing};
use crate::engine::merge::ownership::Ownership;
use crate::finding::Finding;
use crate::format::{Entry, Fingerprint};

/// One key's entries as they are, and those of ours that it should hold.
pub struct Keyed {
    pub ownership: Ownership,
    pub wanted: Vec<Arc<Entry>>,
}

/// By the key's name.
pub type Keys = std::collections::BTreeMap<Arc<str>, Keyed>;

#[derive(Default)]
pub struct Resolution {
    pub contests: Contests,
    /// For each fragment, those of its entries that will be in the target as ours.
    pub live: Vec<Vec<Arc<Entry>>>,
    /// The entries that should have been revoked, but are vital.
    pub spared: Vec<(Arc<str>, Arc<Entry>, Vital)>,
    pub before: Table,
    pub after: Table,
}

pub fn resolve(keys: &mut Keys, fragments: &mut [Fragment], policy: &Policy) -> Resolution {
    release_starting_content(keys, fragments, policy);
    let before = Table::new(keys.values().flat_map(|keyed| &keyed.ownership.listing.entries));
    let mut spared = Vec::new();
    // A spared entry turns foreign and so outranks fragments, which calls for another round.
    loop {
        let mut round = Round::play(keys, fragments, policy);
        let after = table_after(keys);
        let mut released = false;
        for (entry, vital) in vital_losses(keys, &round.contests, policy, &before, &after) {
            for (name, keyed) in keys.iter_mut().filter(|(_, keyed)| keyed.ownership.owns(&entry)) {
                keyed.ownership.release(&entry);
                spared.push((name.clone(), entry.clone(), vital));
                released = true;
            }
        }
        if !released {
            round.finish(keys, fragments);
            return Resolution { contests: round.contests, live: round.live, spared, before, after };
        }
    }
}

/// Who is mapped to what once each key holds its wanted entries.
pub fn table_after(keys: &Keys) -> Table {
    Table::new(&keys.values().flat_map(|keyed| keyed.ownership.layout(&keyed.wanted)).collect::<Vec<_>>())
}

/// Turns the starting entries of a key that left the spec into foreign ones.
fn release_starting_content(keys: &mut Keys, fragments: &[Fragment], policy: &Policy) {
    for (name, keyed) in keys {
        let released =
            fragments.iter().filter(|fragment| fragment.standing == Standing::Released && fragment.author.key == *name);
        let identities: HashSet<_> = released
            .flat_map(|fragment| &fragment.previous)
            .flat_map(|content| &content.entries)
            .map(|(entry, _)| &entry.identity)
            .collect();
        let listing = keyed.ownership.listing.clone();
        listing
            .entries
            .iter()
            .filter(|entry| identities.contains(&entry.identity) && !policy.denies(entry))
            .for_each(|entry| keyed.ownership.release(entry));
    }
}

/// Our entries whose removal would lock somebody out. `deniedArns` overrides that.
fn vital_losses(
    keys: &Keys,
    contests: &Contests,
    policy: &Policy,
    before: &Table,
    after: &Table,
) -> Vec<(Arc<Entry>, Vital)> {
    let sparable = |entry: &Entry| !policy.denies(entry) && keys.values().any(|keyed| keyed.ownership.owns(entry));
    let lost = |entry: &Entry| match after.get(&entry.identity) {
        None => true,
        Some(new) if new.terms == entry.terms => false,
        // Its own namespace or a trusted one may change it, but another tenant may not inherit it.
        Some(_) => contests.get(&entry.identity).is_some_and(|contest| {
            let is_stranger = |best: &Claim| !best.author.trusted && !best.held && !best.successor;
            contest.foreign.is_empty() && contest.claims.first().is_some_and(is_stranger)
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
    contests: Contests,
    live: Vec<Vec<Arc<Entry>>>,
    findings: Vec<(usize, Finding)>,
    adopted: Vec<(Arc<str>, Arc<Entry>)>,
}

impl Round {
    fn play(keys: &mut Keys, fragments: &[Fragment], policy: &Policy) -> Self {
        let vacated = vacated(fragments);
        let claims_of = |fragment: &Fragment| {
            if keys.contains_key(&fragment.author.key) { claims_of(fragment, &vacated, policy) } else { Vec::new() }
        };
        let claims: Vec<_> = fragments.iter().map(claims_of).collect();
        let mut round = Self {
            contests: contests(keys, claims.iter().flatten().map(|(claim, _)| claim)),
            live: claims.iter().map(|claims| Vec::with_capacity(claims.len())).collect(),
            findings: Vec::new(),
            adopted: Vec::new(),
        };
        keys.values_mut().for_each(|keyed| keyed.wanted.clear());
        let mut united: HashMap<String, Arc<Entry>> = HashMap::new();
        let mut placed: HashSet<(&str, Fingerprint)> = HashSet::new();
        for (index, (claim, line)) in
            claims.iter().enumerate().flat_map(|(index, claims)| claims.iter().map(move |claim| (index, claim)))
        {
            let Author { key, .. } = &*claim.author;
            let (Some(contest), Some(keyed)) = (round.contests.get(&claim.entry.identity), keys.get_mut(key)) else {
                continue;
            };
            let verdict = contest.verdict(claim, policy);
            let left_out = verdict.as_ref().is_some_and(leaves_out);
            round.findings.extend(verdict.map(|finding| (index, finding.line(*line))));
            if left_out {
                continue;
            }
            let entry = match claim.entry.grant.as_ref().filter(|_| policy.shares(&claim.entry)) {
                Some(grant) => united
                    .entry(grant.arn.to_lowercase())
                    .or_insert_with(|| Arc::new(contest.united(grant, policy)))
                    .clone(),
                None => claim.entry.clone(),
            };
            let unowned_copy = contest.has_foreign_copy(key, &entry) && !keyed.ownership.owns(&entry);
            if contest.has_different_foreign(&entry)
                || (unowned_copy && !policy.adopts(&entry, claim.author.namespace()))
            {
                continue;
            }
            round.live[index].push(claim.entry.clone());
            if placed.insert((key, entry.fingerprint)) {
                keyed.wanted.push(entry.clone());
                round.adopted.extend(unowned_copy.then(|| (key.clone(), entry)));
            }
        }
        round
    }

    /// Hands out the findings, and ranks the claims as they will stand after the write.
    fn finish(&mut self, keys: &mut Keys, fragments: &mut [Fragment]) {
        for (index, finding) in self.findings.drain(..) {
            fragments[index].clashes.push(finding);
        }
        for (key, entry) in self.adopted.drain(..) {
            keys.entry(key).and_modify(|keyed| keyed.ownership.adopt(&entry));
        }
        let live: HashSet<_> = fragments
            .iter()
            .zip(&self.live)
            .flat_map(|(fragment, live)| live.iter().map(|entry| (Arc::as_ptr(&fragment.author), entry.fingerprint)))
            .collect();
        for contest in self.contests.values_mut() {
            for claim in &mut contest.claims {
                claim.live = live.contains(&(Arc::as_ptr(&claim.author), claim.entry.fingerprint));
                claim.held = claim.live;
                claim.successor = false;
            }
            contest.sort();
        }
    }
}

/// The namespace and identity of each live entry whose fragment has changed or gone.
fn vacated(fragments: &[Fragment]) -> HashSet<(&str, &str)> {
    let mut vacated = HashSet::new();
    for fragment in fragments {
        let Some(previous) = &fragment.previous else { continue };
        if !fragment.content.as_ref().is_some_and(|content| Arc::ptr_eq(content, previous)) {
            let namespace = &**fragment.author.namespace();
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
    let namespace = &**fragment.author.namespace();
    let passes_policy = fragment.author.trusted || fragment.is_merged_as_written();
    let claim = |entry: &Arc<Entry>| Claim {
        author: fragment.author.clone(),
        entry: entry.clone(),
        live: unchanged || live.contains(&entry.fingerprint),
        held: unchanged || held.contains(&entry.identity),
        successor: vacated.contains(&(namespace, &*entry.identity)),
        permitted: passes_policy || policy.may_map(namespace, entry),
    };
    content.entries.iter().map(|(entry, line)| (claim(entry), *line)).collect()
}

fn contests<'a>(keys: &Keys, claims: impl Iterator<Item = &'a Claim>) -> Contests {
    let mut contests = Contests::new();
    for (name, keyed) in keys {
        for entry in keyed.ownership.foreign().filter(|entry| !entry.identity.is_empty()) {
            contests.entry(entry.identity.clone()).or_default().foreign.push((name.clone(), entry.clone()));
        }
    }
    for claim in claims {
        let contest = contests
            .entry(claim.entry.identity.clone())
            .or_insert_with(|| Contest { foreign: Vec::new(), claims: Vec::with_capacity(1) });
        contest.claims.push(claim.clone());
    }
    contests.values_mut().for_each(Contest::sort);
    contests
}
