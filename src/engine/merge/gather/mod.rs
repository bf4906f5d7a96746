//! Reads one key, its record and its fragments, before the fragments are ranked.

mod selected;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::fragment::{Fragment, FragmentState};
use super::orphans;
use super::ownership::Ownership;
use super::resolve::{Scope, revocations};
use crate::engine::fragment::{Content, Validation, validate};
use crate::engine::model::KeyRules;
use crate::engine::pipeline::MergeResult;
use crate::engine::plan::Action;
use crate::engine::record::{KeyRecord, LiveContent, Mark, Record};
use crate::finding::{Code, Finding, Place};
use crate::format::{EntryFormat, Merger, Part, WholeFormat};
use crate::k8s::Object;
pub use selected::Gathering;
use selected::by_tag;

/// Where entries are merged, the first content is kept only to be shown in the status.
const LARGEST_SHOWN: usize = 16 << 10;

pub struct Context<'a> {
    pub gathering: Gathering<'a>,
    /// The last merge, under whatever rules.
    pub earlier: Option<&'a MergeResult>,
    pub object: Option<&'a Object>,
    pub old: &'a Record,
    pub mark: Option<&'a Mark>,
    pub action: Action,
    pub scope: Scope,
    /// The target has been merged into before, but no record or mark says what was ours.
    pub ownership_is_lost: bool,
}

pub struct GatheredKey<'a> {
    pub name: Arc<str>,
    /// Present for a readable key of entries.
    pub ownership: Option<Ownership>,
    /// Nothing may be written to this key.
    pub frozen: bool,
    /// Absent if the key is being given up.
    pub key: Option<&'a KeyRules>,
    pub merger: Merger,
    pub record: Cow<'a, KeyRecord>,
    pub present: Option<&'a Arc<str>>,
    /// Its place among the merge's fragments.
    pub range: Range<usize>,
}

impl<'a> Context<'a> {
    /// Reads every key that the spec or the record names, and adds its fragments to `merge`.
    pub fn open(&self, merge: &mut MergeResult) -> Vec<GatheredKey<'a>> {
        let wanted = self.gathering.target.rules.keys.keys().filter(|_| self.action == Action::Merge);
        let names: BTreeSet<_> = wanted.chain(self.old.keys.keys()).filter(|_| self.action != Action::Orphan).collect();
        names.into_iter().filter_map(|name| self.open_key(name, merge)).collect()
    }

    pub fn place(&self, work: &GatheredKey<'_>) -> Place {
        self.old.target.place().key(&*work.name)
    }

    fn open_key(&self, name: &Arc<str>, merge: &mut MergeResult) -> Option<GatheredKey<'a>> {
        let mut work = self.begin(name)?;
        if let Some(Err(finding)) = work.key.map(KeyRules::schema) {
            merge.block(finding.clone());
        }
        let mut fragments = match work.key {
            Some(key) if key.fixed.is_none() => self.gathering.selected(name, key, &mut merge.memory),
            _ => Vec::new(),
        };
        match self.read(&mut work, &fragments, merge) {
            Ok(Some(starting)) => fragments.insert(0, self.gathering.starting(name, starting)),
            Ok(None) => {}
            Err(problem) => {
                merge.block(problem);
                work.frozen = true;
            }
        }
        self.recall(&mut work, &mut fragments);
        for fragment in &mut fragments {
            self.choose_content(&work, fragment);
        }
        work.range = merge.fragments.len()..merge.fragments.len() + fragments.len();
        merge.fragments.reserve_exact(fragments.len());
        merge.fragments.append(&mut fragments);
        Some(work)
    }

    fn begin(&self, name: &Arc<str>) -> Option<GatheredKey<'a>> {
        let key = self.gathering.target.rules.keys.get(name).filter(|_| self.action == Action::Merge);
        let present = self.object.and_then(|object| object.data.get(&**name));
        // An earlier MergeTarget's books are of no use in a format that they do not fit.
        let fits = |record: &&KeyRecord| !record.inherited || key.is_none_or(|key| key.format_change(record).is_none());
        let recorded = self.old.keys.get(name).filter(fits);
        let merger = key.map(|key| key.merger.clone()).or_else(|| recorded.map(KeyRecord::merger))?;
        let first = present.map(|text| {
            if matches!(merger, Merger::Entries(_)) && text.len() > LARGEST_SHOWN { "".into() } else { text.clone() }
        });
        let record = recorded.map(Cow::Borrowed).or_else(|| key.map(|key| Cow::Owned(key.new_record(first))))?;
        Some(GatheredKey {
            name: name.clone(),
            ownership: None,
            frozen: false,
            key,
            merger,
            record,
            present,
            range: 0..0,
        })
    }

    /// Gives each fragment its live content, and adds those that only the record remembers.
    fn recall(&self, work: &mut GatheredKey<'_>, fragments: &mut Vec<Fragment>) {
        let is_inherited = work.record.inherited;
        let given_up = |live: &LiveContent| match self.action {
            // A key that leaves the spec goes back to its starting content.
            Action::Merge if live.id.is_init() => FragmentState::Released,
            Action::Merge if is_inherited => FragmentState::Orphaned,
            _ => FragmentState::Revoked,
        };
        let gone = if work.key.is_none() { Some(&given_up as &dyn Fn(&LiveContent) -> FragmentState) } else { None };
        self.gathering.recall(fragments, &work.name, &work.merger, (self.old, &work.record), gone);
        let (Merger::Entries(format), Some(ownership)) = (&work.merger, &mut work.ownership) else { return };
        orphans::forget_removed(fragments, &work.merger, ownership);
        if format.undoes_edits() {
            let live = fragments.iter().flat_map(|fragment| &fragment.previous).flat_map(|content| &content.entries);
            ownership.reclaim_edited(live.map(|(entry, _)| &**entry));
        }
    }

    fn choose_content(&self, work: &GatheredKey<'_>, fragment: &mut Fragment) {
        let has_entries = matches!(work.merger, Merger::Entries(_));
        fragment.content = match fragment.state {
            _ if work.frozen => None,
            FragmentState::Revoked => None,
            FragmentState::Released if has_entries => None,
            // Removing the key is how a person gets rid of orphaned text.
            FragmentState::Orphaned if work.present.is_none() => None,
            _ => fragment.validation.accepted(fragment.previous.as_ref()).or_else(|| fragment.last_good(&work.merger)),
        };
        if self.scope == Scope::Revocations && !has_entries {
            revocations::hold_back_growth(fragment);
        }
    }

    /// Parses the key's present text, and gives the verdict on its starting content if it has one.
    fn read(
        &self,
        work: &mut GatheredKey<'_>,
        selected: &[Fragment],
        merge: &mut MergeResult,
    ) -> Result<Option<Validation>, Finding> {
        if let Some(finding) = work.key.and_then(|key| key.format_change(&work.record)) {
            return Err(finding);
        }
        if self.object.is_some_and(|object| object.holds(&work.name)) && work.present.is_none() {
            return Err(self.unreadable(work, "the key", Finding::error(Code::NotText, "it holds binary data")));
        }
        match work.merger.clone() {
            Merger::Entries(format) => self.read_entries(work, &*format, merge)?,
            Merger::Whole(format) => {
                if let Some(part) = self.read_whole(work, format, selected, merge)? {
                    return Ok(Some(Validation {
                        content: Some(Arc::new(Content::of_part(part))),
                        ..Validation::default()
                    }));
                }
            }
        }
        let init = work.key.filter(|key| work.record.first.is_none() && !key.init.is_empty());
        Ok(init.map(|key| validate(key, &self.gathering.target.rules.policy, None, &key.init)))
    }

    fn read_entries(
        &self,
        work: &mut GatheredKey<'_>,
        format: &dyn EntryFormat,
        merge: &mut MergeResult,
    ) -> Result<(), Finding> {
        let present = work.present.cloned().unwrap_or_default();
        let rules = &self.gathering.target.rules;
        let listing = match self.earlier.and_then(|earlier| earlier.listing(rules, &work.name, &present)) {
            Some(listing) => listing,
            None => {
                let listing = format.read_target(&present);
                Arc::new(listing.map_err(|finding| self.unreadable(work, "the key's text", finding))?)
            }
        };
        merge.listings.push((work.name.clone(), present, listing.clone()));
        if work.record.mark.is_some() {
            work.record.to_mut().match_entries(&work.name, format, &listing);
        }
        work.ownership = Some(Ownership::new(listing, &work.record));
        Ok(())
    }

    /// What comes before the fragments in a key without entries, unless that is `init`.
    fn read_whole(
        &self,
        work: &mut GatheredKey<'_>,
        format: &dyn WholeFormat,
        selected: &[Fragment],
        merge: &mut MergeResult,
    ) -> Result<Option<Part>, Finding> {
        let present = work.present.map_or("", |text| text);
        if !self.gathering.cache.is_some_and(|cache| cache.has_parsed(&work.name, present)) {
            format.matches(present, "").map_err(|finding| self.unreadable(work, "the key's text", finding))?;
        }
        merge.parsed.push((work.name.clone(), work.present.cloned().unwrap_or_default()));
        if work.record.mark.is_some() && !work.record.to_mut().match_text(&work.name, format, work.present) {
            let message = "the record is lost and the text does not fit its mark, so the first content cannot be told from the fragments'; restore the record, or remove the key from the target to have it merged afresh";
            return Err(Finding::error(Code::OwnershipLost, message).at(&self.place(work)));
        }
        if self.ownership_is_lost && work.present.is_some() {
            let parts =
                selected.iter().rev().filter_map(|fragment| fragment.validation.content.as_ref()?.part.as_ref());
            let first = parts.fold(present.to_owned(), |text, part| format.unmerge(&text, part));
            work.record.to_mut().first = Some(first.into());
        }
        if work.record.unclaimed.is_some() {
            claim(work.record.to_mut(), format, selected, work.present.is_some());
        }
        let unclaimed = work.record.unclaimed.as_ref().map(|unclaimed| &unclaimed.text);
        let Some(first) = unclaimed.or(work.record.first.as_ref()).filter(|_| work.key.is_some()) else {
            return Ok(None);
        };
        let unreadable =
            |mut findings: Vec<_>| self.unreadable(work, "the key's first content", findings.swap_remove(0));
        format.read(first).map(Some).map_err(unreadable)
    }

    fn unreadable(&self, work: &GatheredKey<'_>, what: &str, finding: Finding) -> Finding {
        let message =
            format!("{what} cannot be parsed, so the key is not written until that is mended: {}", finding.message);
        Finding { code: Code::UnreadableTarget, message, ..finding }.at(&self.place(work))
    }
}

/// Takes each fragment that has come back out of the unclaimed text, so that nothing is doubled.
fn claim(record: &mut KeyRecord, format: &dyn WholeFormat, selected: &[Fragment], key_is_present: bool) {
    let Some(mut unclaimed) = record.unclaimed.take() else { return };
    if !key_is_present {
        return;
    }
    for (name, index) in by_tag(selected) {
        let Some(part) = selected[index].validation.content.as_ref().and_then(|content| content.part.as_ref()) else {
            continue;
        };
        if unclaimed.awaited.remove(&name) {
            unclaimed.text = format.unmerge(&unclaimed.text, part).into();
        }
    }
    if !unclaimed.awaited.is_empty() {
        record.unclaimed = Some(unclaimed);
    } else if unclaimed.holds_first {
        record.first = Some(unclaimed.text);
    }
}
