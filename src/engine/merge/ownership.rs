//! Tells our entries in a key from foreign ones, and keeps the record true across a write.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::engine::record::{KeyRecord, Pending};
use crate::format::{Entry, Fingerprint, Listing};

pub struct Ownership {
    pub listing: Arc<Listing>,
    copies: HashMap<Fingerprint, usize>,
    /// How many of an entry's copies, counted from the top, are ours.
    ours: HashMap<Fingerprint, usize>,
    released: BTreeSet<Fingerprint>,
}

impl Ownership {
    pub fn new(listing: Arc<Listing>, record: &KeyRecord) -> Self {
        let mut copies = HashMap::new();
        for entry in &listing.entries {
            *copies.entry(entry.fingerprint).or_default() += 1;
        }
        let share = |(fingerprint, count): (&Fingerprint, &usize)| {
            let ours = match record.pending.get(fingerprint) {
                Some(pending) => count.saturating_sub(pending.foreign).min(pending.ours),
                None => usize::from(record.owned.contains(fingerprint)),
            };
            (ours > 0).then_some((*fingerprint, ours))
        };
        Self { ours: copies.iter().filter_map(share).collect(), listing, copies, released: BTreeSet::new() }
    }

    pub fn owns(&self, entry: &Entry) -> bool {
        self.ours.contains_key(&entry.fingerprint)
    }

    /// Our entries as they stand in the key, by identity.
    pub fn by_identity(&self) -> HashMap<&str, Vec<&Arc<Entry>>> {
        let mut owned: HashMap<_, Vec<_>> = HashMap::new();
        for entry in self.listing.entries.iter().filter(|entry| self.owns(entry)) {
            owned.entry(&*entry.identity).or_default().push(entry);
        }
        owned
    }

    /// Leaves an entry where it is, as a foreign one.
    pub fn release(&mut self, entry: &Entry) {
        self.ours.remove(&entry.fingerprint);
        self.released.insert(entry.fingerprint);
    }

    /// Takes every copy, so that a later revocation leaves none behind.
    pub fn adopt(&mut self, entry: &Entry) {
        self.ours.extend(self.copies.get(&entry.fingerprint).map(|count| (entry.fingerprint, *count)));
        self.released.remove(&entry.fingerprint);
    }

    /// Takes the entries that stand in place of live ones of ours, so that they are replaced.
    pub fn reclaim_edited<'a>(&mut self, live: impl Iterator<Item = &'a Entry>) {
        let gone: HashSet<_> = live.filter(|entry| !self.owns(entry)).map(|entry| &entry.identity).collect();
        self.listing
            .clone()
            .entries
            .iter()
            .filter(|entry| gone.contains(&entry.identity))
            .for_each(|entry| self.adopt(entry));
    }

    pub fn foreign(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let mut ours = self.ours.clone();
        self.listing.entries.iter().filter(move |entry| match ours.get_mut(&entry.fingerprint) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => true,
        })
    }

    /// Whether the key holds exactly one copy of ours for each of `desired`, and no others.
    pub fn matches(&self, desired: &[Arc<Entry>]) -> bool {
        self.ours.len() == desired.len() && desired.iter().all(|entry| self.ours.get(&entry.fingerprint) == Some(&1))
    }

    /// Foreign entries in their order, then ours. Where a foreign entry equals one of ours, ours
    /// goes just above it, since the top copy is the one that counts as ours.
    pub fn layout(&self, desired: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
        let mut unplaced: HashMap<_, _> = desired.iter().map(|entry| (entry.fingerprint, entry)).collect();
        let mut layout = Vec::with_capacity(self.listing.entries.len().max(desired.len()));
        for foreign in self.foreign() {
            layout.extend(unplaced.remove(&foreign.fingerprint).cloned());
            layout.push(foreign.clone());
        }
        layout.extend(desired.iter().filter(|entry| unplaced.contains_key(&entry.fingerprint)).cloned());
        layout
    }

    /// The least change that gives `desired`: which of the key's entries stay, and which are added.
    pub fn difference<'a>(&self, desired: &'a [Arc<Entry>]) -> (Vec<bool>, Vec<&'a Arc<Entry>>) {
        let mut unplaced: HashSet<_> = desired.iter().map(|entry| entry.fingerprint).collect();
        let mut ours = self.ours.clone();
        let mut stays = |entry: &Arc<Entry>| match ours.get_mut(&entry.fingerprint) {
            Some(left @ 1..) => {
                *left -= 1;
                unplaced.remove(&entry.fingerprint)
            }
            _ => true,
        };
        let keep = self.listing.entries.iter().map(&mut stays).collect();
        (keep, desired.iter().filter(|entry| unplaced.contains(&entry.fingerprint)).collect())
    }

    /// Fills in a record that is true whether or not the write of `desired` happens. What `old`
    /// claimed and we cannot see stays claimed, since our view of the target may be stale.
    pub fn intend(&self, old: &KeyRecord, desired: &[Arc<Entry>], intent: &mut KeyRecord) {
        let desired: HashSet<_> = desired.iter().map(|entry| entry.fingerprint).collect();
        intent.owned = &old.owned - &self.released;
        intent.pending = old.pending.clone();
        intent.pending.retain(|fingerprint, _| !self.released.contains(fingerprint));
        for fingerprint in desired.iter().chain(self.ours.keys()) {
            let ours = self.ours.get(fingerprint).copied().unwrap_or_default();
            if ours == 1 && desired.contains(fingerprint) {
                intent.pending.remove(fingerprint);
                intent.owned.insert(*fingerprint);
            } else {
                let foreign = self.copies.get(fingerprint).copied().unwrap_or_default() - ours;
                intent.pending.insert(*fingerprint, Pending { foreign, ours: ours.max(1) });
            }
        }
    }
}
