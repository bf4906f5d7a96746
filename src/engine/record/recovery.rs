//! Finds out what is ours in a target when its MergeTarget's own record does not say it all.
//!
//! There is evidence in two more places. A record that an earlier MergeTarget left behind is taken up whole.
//! The target's mark is read when no record knows of the write that left it. Objects can be restored
//! in any order, so evidence may also turn up late, and is then added to what is known.
//!
//! Whatever is found in these ways has no source. That makes it an orphan, which stays until its
//! fragment is selected: a fragment that has not been restored yet looks just like a deleted one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::access_entries::EksRecord;
use super::mark::{KeyMark, Mark, Tag};
use super::{FragmentId, KeyRecord, LiveContent, Record, Unclaimed};
use crate::format::{Entry, EntryFormat, Listing, Merger, WholeFormat};
use crate::text::bytes;

pub struct Evidence<'a> {
    pub own: Option<&'a Arc<Record>>,
    /// The records for the same target whose MergeTargets are gone.
    pub abandoned: Vec<&'a Arc<Record>>,
    pub mark: Option<&'a Mark>,
}

impl Record {
    fn knows_of(&self, mark: &Mark) -> bool {
        self.id == mark.record && self.serial >= mark.serial
    }
}

impl Evidence<'_> {
    /// What they say together. `blank` is a record that owns nothing, and `None` means that none knows anything.
    pub fn record(mut self, blank: Record) -> Option<Arc<Record>> {
        let is_known = |mark: &&Mark| self.own.iter().chain(&self.abandoned).any(|record| record.knows_of(mark));
        let news = self.mark.filter(|mark| !is_known(mark));
        if self.abandoned.is_empty() && news.is_none() {
            return self.own.cloned();
        }
        // The best to begin from is the newest of the line that wrote the mark.
        let marked_by = self.mark.map(|mark| &mark.record);
        self.abandoned.sort_by_key(|record| (Some(&record.id) != marked_by, std::cmp::Reverse(record.serial)));
        let heir = self.abandoned.first().filter(|record| marked_by.is_none_or(|id| *id == record.id));
        let mut record = match (self.own, heir) {
            (Some(own), _) => Record::clone(own),
            (None, Some(abandoned)) => orphaned(abandoned),
            (None, None) => Record { id: marked_by?.clone(), ..blank },
        };
        for other in &self.abandoned {
            if other.id != record.id && record.absorbed.insert(other.id.clone()) {
                absorb(&mut record, orphaned(other));
            }
        }
        if let Some(mark) = news {
            record = with_mark(record, mark);
        }
        Some(Arc::new(record))
    }
}

fn orphaned(record: &Record) -> Record {
    let mut record = record.clone();
    for key in record.keys.values_mut() {
        key.inherited = true;
        key.fragments =
            key.fragments.iter().map(|live| LiveContent { sources: Arc::default(), ..live.clone() }).collect();
    }
    record
}

/// Adds a record that turned up after `record` was begun without it.
fn absorb(record: &mut Record, other: Record) {
    for (name, theirs) in other.keys {
        let Some(ours) = record.keys.get_mut(&name) else {
            record.keys.insert(name, theirs);
            continue;
        };
        if ours.format != theirs.format {
            continue;
        }
        // What we took for the first content was the other record's merged text.
        ours.first = theirs.first;
        ours.left_foreign.retain(|fingerprint| !theirs.owned.contains(fingerprint));
        ours.left_foreign.extend(theirs.left_foreign);
        ours.owned.extend(theirs.owned);
        for (fingerprint, pending) in theirs.pending {
            ours.pending.entry(fingerprint).or_insert(pending);
        }
        let known: HashSet<_> = ours.fragments.iter().map(|live| &live.id).collect();
        let unknown = theirs.fragments.iter().filter(|live| !known.contains(&live.id));
        ours.fragments = ours.fragments.iter().chain(unknown).cloned().collect();
    }
}

/// Notes the mark in each key's record. It is matched with the key's text once that is parsed.
fn with_mark(mut record: Record, mark: &Mark) -> Record {
    // The write that left the mark may have come with access entries that the record does not know.
    EksRecord::store(None, &mut record);
    record.set_permission_sets(&mark.permission_sets);
    // After a rollback the record is the newer of the two, and after a restore the mark is. So both count.
    let may_be_newer = record.is_from_before_marks();
    if may_be_newer {
        record.serial = mark.serial;
    }
    let is_stale = record.id == mark.record && !may_be_newer;
    if is_stale {
        record = Record { serial: mark.serial, ..orphaned(&record) };
    }
    for (name, key_mark) in &mark.keys {
        let blank = KeyRecord { inherited: true, ..key_mark.empty_record() };
        let is_recorded = record.keys.contains_key(name);
        let key = record.keys.entry(name.clone()).or_insert_with(|| blank.clone());
        let same_format = key.format == key_mark.format;
        if !is_stale && !same_format {
            continue;
        }
        // Text without entries cannot be shared between the two, and only the record has the text itself.
        if may_be_newer && is_recorded && matches!(key.merger(), Merger::Whole(_)) {
            continue;
        }
        // A stale record would bring back what has been revoked since.
        if is_stale && !(same_format && key_mark.incomplete) {
            *key = KeyRecord { first: key.first.take(), left_foreign: std::mem::take(&mut key.left_foreign), ..blank };
        }
        // Another line's first content is not the one that this record saw.
        if !is_stale && matches!(key.merger(), Merger::Whole(_)) && !key_mark.incomplete {
            key.first = None;
        }
        key.mark = Some(key_mark.clone());
    }
    record
}

impl KeyRecord {
    /// Owns the entries of `listing` that the mark names, each under its fragment's tag.
    pub fn match_entries(&mut self, key: &Arc<str>, format: &dyn EntryFormat, listing: &Listing) {
        let Some(mark) = self.mark.take() else { return };
        if mark.first.is_some() {
            self.first.get_or_insert_default();
        }
        let present: HashMap<_, _> = listing.entries.iter().map(|entry| (KeyMark::digest(entry), &**entry)).collect();
        let mut by_fragment: BTreeMap<(&Arc<str>, &str), Vec<&Entry>> = BTreeMap::new();
        for item in mark.items() {
            let Some(entry) = present.get(item.value) else { continue };
            if !self.pending.contains_key(&entry.fingerprint) && self.owned.insert(entry.fingerprint) {
                by_fragment.entry((item.namespace, item.tag)).or_default().push(entry);
            }
        }
        let mut fragments = self.fragments.to_vec();
        for ((namespace, tag), entries) in by_fragment {
            let id = FragmentId::nameless(namespace, fragments.len(), &Tag::from(tag), key);
            fragments.push(LiveContent {
                id,
                text: format.join(&mut entries.into_iter()).into(),
                ..LiveContent::default()
            });
        }
        self.fragments = fragments.into();
    }

    /// How many of the entries in the key's text are ours.
    pub fn entries_in(&self, key: &Arc<str>, text: &str) -> usize {
        let Merger::Entries(format) = self.merger() else { return 0 };
        let listing = format.read_target(text).unwrap_or_default();
        let mut record = self.clone();
        record.match_entries(key, &*format, &listing);
        listing.entries.iter().filter(|entry| record.owned.contains(&entry.fingerprint)).count()
    }

    /// Tells the first content in a merged text from the fragments'. False if that cannot be done.
    pub fn match_text(&mut self, key: &Arc<str>, format: &dyn WholeFormat, present: Option<&Arc<str>>) -> bool {
        let Some(mark) = self.mark.take() else { return true };
        let Some(present) = present else { return true };
        if mark.incomplete {
            return !self.fragments.is_empty();
        }
        if format.concatenates() {
            return self.cut_apart(key, &mark, present).is_some();
        }
        let fragments = mark.items().filter(|item| !item.namespace.is_empty());
        self.fragments = Arc::default();
        self.unclaimed = Some(Unclaimed {
            text: present.clone(),
            holds_first: mark.first.is_some() && self.first.is_none(),
            awaited: fragments.map(|item| (item.namespace.clone(), item.tag.into())).collect(),
        });
        true
    }

    /// `None` if the lengths do not add up, because somebody has edited the text.
    fn cut_apart(&mut self, key: &Arc<str>, mark: &KeyMark, present: &str) -> Option<()> {
        let present = bytes::from_text(present);
        let (first, mut rest) = present.split_at_checked(mark.first.unwrap_or_default())?;
        let mut fragments = Vec::new();
        for item in mark.items() {
            let text;
            (text, rest) = rest.split_at_checked(item.value.parse().ok()?)?;
            let id = if item.namespace.is_empty() {
                FragmentId::default()
            } else {
                FragmentId::nameless(item.namespace, fragments.len(), &Tag::from(item.tag), key)
            };
            fragments.push(LiveContent { id, text: bytes::to_text(text).into(), ..LiveContent::default() });
        }
        if !rest.is_empty() {
            return None;
        }
        self.first = mark.first.map(|_| bytes::to_text(first).into());
        self.fragments = fragments.into();
        Some(())
    }
}
