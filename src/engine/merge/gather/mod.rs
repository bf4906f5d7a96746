//! The first stage: reads each key of the target, and finds its fragments.
//!
//! For each key, `selected` validates the fragments that sources select now, `present` parses the key's text,
//! and `recall` adds what the record says is live. In a key without entries, `recover_text` makes up for a lost record,
//! and `successors` hands values on from a deleted encrypted file to its replacement.

mod present;
mod recall;
mod recover_text;
mod selected;
mod successors;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::inputs::{Action, GatheredKey, Inputs};
use super::orphans;
use super::ownership::Ownership;
use super::parsed::ParsedTexts;
use crate::access::List;
use crate::engine::decide::{Fragment, FragmentInput, FragmentState};
use crate::engine::fragment::FragmentOrigin;
use crate::engine::limits::memory::MemoryBudget;
use crate::engine::model::KeyRules;
use crate::engine::record::{FragmentId, KeyRecord};
use crate::finding::Finding;
use crate::format::{Entry, EntryFormat, Merger};
use recall::recall;
pub use selected::selected_fragments;

/// Where entries are merged, the first content is kept only to be shown in the status.
const LARGEST_SHOWN: usize = 16 << 10;

pub struct Gathered<'a> {
    pub keys: Vec<GatheredKey<'a>>,
    /// Which entries are ours, for each readable key that holds entries.
    pub ownerships: BTreeMap<Arc<str>, Ownership>,
    /// The entries in those keys of aws-auth that are not merged. They let people in all the same.
    pub unmerged: Vec<Arc<Entry>>,
    /// By key, then by namespace and name.
    pub fragments: Vec<FragmentInput>,
    pub blockers: Vec<Finding>,
    pub parsed: ParsedTexts,
    pub memory: MemoryBudget,
}

/// What the last merge left. It only saves work.
#[derive(Clone, Copy, Default)]
pub struct Cache<'a> {
    pub fragments: &'a [Fragment],
    /// If not, the MergeTarget's spec has changed since, and every fragment has to be validated again.
    pub has_same_rules: bool,
    pub parsed: Option<&'a ParsedTexts>,
}

pub fn gather<'a>(inputs: &Inputs<'a>, cache: Cache<'_>, memory: MemoryBudget) -> Gathered<'a> {
    let mut gathered = Gathered {
        keys: Vec::new(),
        ownerships: BTreeMap::new(),
        unmerged: Vec::new(),
        fragments: Vec::new(),
        blockers: Vec::new(),
        parsed: ParsedTexts::new(&inputs.target.rules),
        memory,
    };
    for name in key_names(inputs) {
        if let Some(key) = find_key(inputs, name) {
            gathered.add(inputs, cache, key);
        }
    }
    gathered.unmerged = unmerged_entries(inputs, &gathered.keys);
    gathered
}

fn unmerged_entries(inputs: &Inputs<'_>, keys: &[GatheredKey<'_>]) -> Vec<Arc<Entry>> {
    let mut entries = Vec::new();
    let Some(aws_auth) = inputs.object.filter(|object| object.id.is_aws_auth()) else { return entries };
    for list in List::ALL.into_iter().filter(|list| !keys.iter().any(|key| &*key.name == list.key())) {
        // A key that cannot be parsed maps nobody.
        entries.extend(list.read_target(aws_auth.text(list.key()).unwrap_or_default()).unwrap_or_default().entries);
    }
    entries
}

fn key_names<'a>(inputs: &Inputs<'a>) -> BTreeSet<&'a Arc<str>> {
    let recorded = inputs.record.keys.keys();
    match inputs.action {
        Action::Merge => inputs.target.rules.keys.keys().chain(recorded).collect(),
        Action::Revoke => recorded.collect(),
        Action::Orphan => BTreeSet::new(),
    }
}

/// What the spec, the record and the target each say of one key.
fn find_key<'a>(inputs: &Inputs<'a>, name: &Arc<str>) -> Option<GatheredKey<'a>> {
    let rules = if inputs.action == Action::Merge { inputs.target.rules.keys.get(name) } else { None };
    let present = inputs.object.and_then(|object| object.data.get(&**name));
    // An earlier MergeTarget's record is of no use in a format that it does not fit.
    let fits =
        |record: &KeyRecord| !record.inherited || rules.is_none_or(|rules| rules.format_change(record).is_none());
    let record = match inputs.record.keys.get(name) {
        Some(recorded) if fits(recorded) => Cow::Borrowed(recorded),
        _ => Cow::Owned(first_record(rules?, present)),
    };
    let merger = rules.map_or_else(|| record.merger(), |rules| rules.merger.clone());
    Some(GatheredKey { name: name.clone(), rules, merger, record, present, is_frozen: false, range: 0..0 })
}

/// The record for a key that has never been merged.
fn first_record(rules: &KeyRules, present: Option<&Arc<str>>) -> KeyRecord {
    let has_entries = matches!(rules.merger, Merger::Entries(_));
    if has_entries && present.is_some_and(|text| text.len() > LARGEST_SHOWN) {
        return rules.new_record(Some("".into()));
    }
    rules.new_record(present.cloned())
}

impl<'a> Gathered<'a> {
    fn add(&mut self, inputs: &Inputs<'a>, cache: Cache<'_>, mut key: GatheredKey<'a>) {
        if let Some(Err(finding)) = key.rules.map(KeyRules::schema) {
            self.blockers.push(finding.clone());
        }
        let mut fragments = Vec::new();
        if key.rules.is_some() {
            fragments = selected_fragments(inputs.roles, inputs.target, &key.name, cache, &mut self.memory);
        }

        let mut ownership = None;
        match present::read(inputs, &mut key, &fragments, cache.parsed, &mut self.parsed) {
            Ok(read) => {
                ownership = read.ownership;
                if let Some(starting) = read.starting {
                    let origin = FragmentOrigin::new(inputs.target, &key.name, FragmentId::default(), None);
                    fragments
                        .insert(0, FragmentInput::new(Arc::new(origin), FragmentState::Selected, Arc::new(starting)));
                }
            }
            Err(blocker) => {
                self.blockers.push(blocker);
                key.is_frozen = true;
            }
        }

        recall(inputs, &key, &mut fragments);
        if let Merger::Whole(format) = key.merger {
            successors::hand_on(format, key.present.map_or("", |text| text), &mut fragments, inputs.snapshot.now);
        }
        if let Some(mut ownership) = ownership {
            reconcile_with_target(inputs, &key, &mut fragments, &mut ownership);
            self.ownerships.insert(key.name.clone(), ownership);
        }

        key.range = self.fragments.len()..self.fragments.len() + fragments.len();
        self.fragments.reserve_exact(fragments.len());
        self.fragments.append(&mut fragments);
        self.keys.push(key);
    }
}

/// Takes note of what other writers have done to our entries.
fn reconcile_with_target(
    inputs: &Inputs<'_>,
    key: &GatheredKey<'_>,
    fragments: &mut [FragmentInput],
    ownership: &mut Ownership,
) {
    orphans::forget_removed(inputs, fragments, &key.merger, ownership);
    if matches!(&key.merger, Merger::Entries(format) if format.undoes_edits()) {
        let live = fragments.iter().flat_map(|fragment| &fragment.recorded).flat_map(|content| &content.entries);
        ownership.reclaim_edited(live.map(|(entry, _)| &**entry));
    }
}

/// Searches a sorted list for things that are mostly asked for in its own order.
#[derive(Default)]
struct Cursor {
    next: usize,
}

impl Cursor {
    fn find<T>(&mut self, sorted: &[T], compare: impl Fn(&T) -> Ordering) -> Option<usize> {
        let is_next = sorted.get(self.next).is_some_and(|item| compare(item).is_eq());
        let position = if is_next { self.next } else { sorted.binary_search_by(compare).ok()? };
        self.next = position + 1;
        Some(position)
    }
}
