//! Turns the result of ranking into one key's text, record and mark.

use std::ops::Range;
use std::sync::Arc;

use super::{Action, KeyPlan};
use crate::engine::merge::{
    Context, EntryKey, EntryKeys, Fragment, FragmentState, GatheredKey, Ownership, Resolution, Scope, whole,
};
use crate::engine::pipeline::MergeResult;
use crate::engine::record::{KeyMark, KeyRecord, LiveContent};
use crate::finding::{Code, Finding, quote};
use crate::format::{Entry, EntryFormat, Listing, Merger, WholeFormat};

/// The keys of entries after ranking.
pub struct Ranked<'a> {
    pub keys: &'a EntryKeys,
    pub resolution: &'a Resolution,
    /// The target would be too large if its foreign entries were written in our layout.
    pub is_cramped: bool,
}

impl Context<'_> {
    pub fn close(&self, work: GatheredKey<'_>, merge: &mut MergeResult, ranked: &Ranked<'_>) -> KeyPlan {
        let planned = match &work.merger {
            _ if work.frozen => None,
            Merger::Entries(format) => self.close_entries(&work, &**format, merge, ranked),
            Merger::Whole(format) => self.close_whole(&work, *format, merge),
        };
        let mut plan =
            planned.unwrap_or_else(|| KeyPlan::untouched(&work.name, self.old.keys.get(&work.name), self.mark));
        plan.text = plan.text.filter(|text| text.as_ref() != work.present);
        merge.texts.extend(plan.text.clone().unwrap_or_else(|| work.present.cloned()).map(|text| (work.name, text)));
        plan
    }

    /// What the merged text breaks as a whole.
    fn whole_faults(&self, work: &GatheredKey<'_>, text: &str) -> Vec<Finding> {
        let findings = work.key.map(|key| key.check_whole(text)).unwrap_or_default();
        findings.into_iter().map(|finding| finding.at(&self.place(work))).collect()
    }

    fn close_whole(
        &self,
        work: &GatheredKey<'_>,
        format: &dyn WholeFormat,
        merge: &mut MergeResult,
    ) -> Option<KeyPlan> {
        let name = work.name.clone();
        let first = work.record.first.clone();
        let has_orphans = self.note_orphaned_text(work, merge);
        let Some(key) = work.key else {
            if has_orphans && work.record.inherited {
                return None;
            }
            let text = Some(text_to_give_back(&work.record, &merge.fragments[work.range.clone()]));
            return Some(KeyPlan {
                name,
                text,
                intent: Some(work.record.clone().into_owned()),
                settled: None,
                mark: None,
            });
        };
        if let Some(fixed) = &key.fixed {
            let record = Some(key.new_record(first));
            let text = (self.scope == Scope::Everything).then(|| Some(fixed.clone()));
            return Some(KeyPlan { name, text, intent: record.clone(), settled: record, mark: None });
        }
        if self.scope == Scope::Revocations && !merge.fragments[work.range.clone()].iter().any(has_lost_text) {
            return None;
        }
        if let Some(message) = self.awaited_fragment(work, &merge.fragments[work.range.clone()]) {
            merge.block(Finding::error(Code::KeyUnreachable, message).at(&self.place(work)));
            return None;
        }
        let merged = whole::resolve(format, &mut merge.fragments[work.range.clone()]);
        let faults = self.whole_faults(work, &merged);
        if !faults.is_empty() {
            faults.into_iter().for_each(|fault| merge.block(fault));
            return None;
        }
        let same = work.present.is_some_and(|present| format.matches(present, &merged).unwrap_or(false));
        let text = if merged.is_empty() && first.is_none() { Some(None) } else { (!same).then(|| Some(merged.into())) };

        // The record has a place of its own for any starting content but `init`.
        let begins_with_init = first.is_none() && work.record.unclaimed.is_none();
        let mut fragments = Vec::new();
        for fragment in &merge.fragments[work.range.clone()] {
            let Some(content) = fragment.content.as_ref().filter(|content| !content.text.is_empty()) else { continue };
            if begins_with_init || !fragment.origin.id.is_init() {
                fragments.push(fragment.live(content.text.clone(), &[]));
            }
        }
        let unclaimed = work.record.unclaimed.clone();
        let record = KeyRecord { fragments: fragments.into(), unclaimed, ..key.new_record(first) };
        let mark = Some(mark_of_text(&record, format));
        Some(KeyPlan { name, text, intent: Some(record.clone()), settled: Some(record), mark })
    }

    /// Names a fragment that cannot be decrypted yet, if nothing has been merged into the key so far. Whoever
    /// reads the key would take the placeholders in the other fragments for the real values.
    fn awaited_fragment(&self, work: &GatheredKey<'_>, fragments: &[Fragment]) -> Option<String> {
        let has_merged = !work.record.fragments.is_empty() || work.record.unclaimed.is_some() || self.ownership_is_lost;
        if has_merged || self.gathering.snapshot.settings.merges_without_locked {
            return None;
        }
        let is_locked = |fragment: &&Fragment| {
            fragment.validation.findings.iter().any(|finding| finding.code == Code::KeyUnreachable)
        };
        fragments.iter().find(is_locked).map(|fragment| fragment.origin.label())
    }

    /// Reports the orphans in a key without entries, and says whether it has any.
    fn note_orphaned_text(&self, work: &GatheredKey<'_>, merge: &mut MergeResult) -> bool {
        if self.action != Action::Merge {
            return false;
        }
        let kept = merge.fragments[work.range.clone()].iter().filter(|fragment| fragment.content.is_some());
        let known = kept.filter(|fragment| fragment.origin.orphan).map(|fragment| fragment.origin.label());
        let awaited = work.record.unclaimed.iter().flat_map(|unclaimed| &unclaimed.awaited);
        let origins: Vec<_> = known.chain(awaited.map(|(namespace, _)| format!("{namespace}/? (orphan)"))).collect();
        for origin in &origins {
            let message = || {
                format!(
                    "text from {origin} stays although no selected fragment gives it; bring the fragment back, or remove the key from the target to have it merged afresh"
                )
            };
            merge.orphans.add(message, &self.place(work));
        }
        !origins.is_empty()
    }

    fn close_entries(
        &self,
        work: &GatheredKey<'_>,
        format: &dyn EntryFormat,
        merge: &mut MergeResult,
        ranked: &Ranked<'_>,
    ) -> Option<KeyPlan> {
        let entry_key @ EntryKey { ownership, desired } = ranked.keys.get(&work.name)?;
        let mut settled = KeyRecord::new(work.record.format, &work.record.provider, work.record.first.clone());
        settled.inherited = work.key.is_none() && work.record.inherited;
        settled.fragments = live_entries(format, &merge.fragments, ranked.resolution, work.range.clone());
        self.note_orphaned_entries(work, merge, ranked.resolution);
        self.note_foreign_entries(work, merge, ownership, ranked.resolution, &mut settled);
        let mut intent = settled.clone();
        ownership.intend(&work.record, desired, &mut intent);
        settled.owned = desired.iter().map(|entry| entry.fingerprint).collect();

        let is_blank = |listing: &Listing| listing.entries.is_empty() && listing.rest.is_empty();
        let mut text = None;
        if !ownership.matches(desired) {
            let Some((written, listing)) = write_entries(format, work.present, entry_key, ranked.is_cramped) else {
                let message =
                    "the merged text would not read back as its entries, so it is not written; please report this";
                merge.block(Finding::error(Code::UnreadableTarget, message).at(&self.place(work)));
                return None;
            };
            text = Some((settled.first.is_some() || !is_blank(&listing)).then(|| written.clone()));
            merge.listings.push((work.name.clone(), written, Arc::new(listing)));
        } else if work.key.is_none() && settled.first.is_none() && is_blank(&ownership.listing) {
            text = Some(None);
        }
        let has_entries = ownership.foreign().next().is_some() || !desired.is_empty();
        if let Some(merged) = text.as_ref().map_or(work.present, Option::as_ref).filter(|_| has_entries) {
            merge.problems.extend(self.whole_faults(work, merged));
        }

        let stays_ours = work.key.is_some() || !desired.is_empty();
        let mark = stays_ours.then(|| self.mark_of_entries(&settled, desired, ranked.resolution));
        Some(KeyPlan {
            name: work.name.clone(),
            text,
            intent: Some(intent),
            settled: stays_ours.then_some(settled),
            mark,
        })
    }

    fn note_orphaned_entries(&self, work: &GatheredKey<'_>, merge: &mut MergeResult, resolution: &Resolution) {
        let place = self.place(work);
        let fragments = merge.fragments[work.range.clone()].iter().zip(&resolution.live[work.range.clone()]);
        for (fragment, live) in fragments.filter(|(fragment, _)| fragment.origin.orphan) {
            for entry in live {
                let message = || {
                    format!(
                        "{} from {} stays although no selected fragment gives it; bring the fragment back, or remove the entry from the target",
                        quote(entry.label()),
                        fragment.origin.label()
                    )
                };
                merge.orphans.add(message, &place);
            }
        }
    }

    /// Reports the foreign entries that somebody may believe to be revoked, or to be revocable.
    fn note_foreign_entries(
        &self,
        work: &GatheredKey<'_>,
        merge: &mut MergeResult,
        ownership: &Ownership,
        resolution: &Resolution,
        settled: &mut KeyRecord,
    ) {
        let is_spared =
            |entry: &Entry| resolution.spared.iter().any(|(_, own, _)| own.fingerprint == entry.fingerprint);
        let is_given = |entry: &Entry| {
            let mut claims =
                resolution.claims_by_identity.get(&entry.identity).into_iter().flat_map(|claims| &claims.claims);
            claims.any(|claim| claim.entry.fingerprint == entry.fingerprint)
        };
        for entry in ownership.foreign() {
            let is_left = is_spared(entry)
                || work.record.left.contains(&entry.fingerprint)
                || (self.ownership_is_lost && is_given(entry));
            let why = if self.gathering.target.rules.policy.denies(entry) {
                "is in deniedArns, but it is a foreign entry and so still grants access"
            } else if is_left && settled.left.insert(entry.fingerprint) {
                "was left as a foreign entry, because revoking it could lock somebody out or nothing shows that it is ours"
            } else {
                continue;
            };
            let message = format!("{} {why}; remove it by hand if it should go", quote(entry.label()));
            merge.problems.push(Finding::warning(Code::LeftForeign, message).at(&self.place(work)));
        }
    }

    fn mark_of_entries(&self, record: &KeyRecord, desired: &[Arc<Entry>], resolution: &Resolution) -> KeyMark {
        let policy = &self.gathering.target.rules.policy;
        let items = desired.iter().map(|entry| {
            let mut claims =
                resolution.claims_by_identity.get(&entry.identity).into_iter().flat_map(|claims| &claims.claims);
            let origin = claims.find(|claim| claim.live).map(|claim| &claim.origin);
            let namespace = origin.map(|origin| origin.namespace().clone()).unwrap_or_default();
            let tag = match origin {
                Some(origin) if !policy.shares(entry) => origin.id.tag(),
                _ => KeyMark::SHARED.into(),
            };
            (namespace, tag, &**entry)
        });
        KeyMark::of_entries(record, items)
    }
}

/// What a key without entries holds once it is no longer ours; `None` if it is removed.
fn text_to_give_back(record: &KeyRecord, fragments: &[Fragment]) -> Option<Arc<str>> {
    let unclaimed = record.unclaimed.as_ref().filter(|unclaimed| unclaimed.holds_first);
    let init = fragments.iter().find(|fragment| fragment.state == FragmentState::Released);
    let init = init.and_then(|fragment| fragment.content.as_ref()).map(|content| &content.text);
    unclaimed.map(|unclaimed| &unclaimed.text).or(record.first.as_ref()).or(init).cloned()
}

fn has_lost_text(fragment: &Fragment) -> bool {
    let Some(previous) = &fragment.previous else { return false };
    fragment.content.as_ref().is_none_or(|content| content.text != previous.text)
}

fn mark_of_text(record: &KeyRecord, format: &dyn WholeFormat) -> KeyMark {
    let mut mark = KeyMark::new(record);
    // Only joined text is cut apart by length. Elsewhere a length would only be one more thing to rewrite.
    let length = |text: &str| if format.concatenates() { crate::bytes::len(text) } else { 0 };
    for live in record.fragments.iter() {
        mark.add_text(&live.id.object.name.namespace, &live.id.tag(), length(&live.text));
    }
    if let Some(unclaimed) = &record.unclaimed {
        unclaimed.awaited.iter().for_each(|(namespace, tag)| mark.add_text(namespace, tag, 0));
        mark.first = mark.first.or(unclaimed.holds_first.then_some(0));
    }
    mark
}

/// What the record keeps of each fragment in `range`: those of its entries that are in the target.
fn live_entries(
    format: &dyn EntryFormat,
    fragments: &[Fragment],
    resolution: &Resolution,
    range: Range<usize>,
) -> Arc<[LiveContent]> {
    let mut recorded = Vec::new();
    for (fragment, live) in fragments[range.clone()].iter().zip(&resolution.live[range]) {
        if live.is_empty() {
            continue;
        }
        let text = match &fragment.content {
            Some(content) if content.entries.len() == live.len() => content.text.clone(),
            _ => format.join(&mut live.iter().map(|entry| &**entry)).into(),
        };
        recorded.push(fragment.live(text, live));
    }
    recorded.into()
}

/// The key's new text, and the entries in it. `None` if it would not read back as those.
fn write_entries(
    format: &dyn EntryFormat,
    present: Option<&Arc<str>>,
    EntryKey { ownership, desired }: &EntryKey,
    is_cramped: bool,
) -> Option<(Arc<str>, Listing)> {
    let listing = Listing { entries: ownership.layout(desired), rest: ownership.listing.rest.clone() };
    let laid_out = format.join(&mut listing.entries.iter().map(|entry| &**entry)) + &listing.rest;
    if let Some(present) = present.filter(|_| is_cramped) {
        let (keep, added) = ownership.difference(desired);
        let kept = ownership.listing.entries.iter().zip(&keep).filter(|(_, keep)| **keep).map(|(entry, _)| entry);
        let entries = kept.chain(added.iter().copied()).cloned().collect();
        let spliced_listing = Listing { entries, rest: listing.rest.clone() };
        let added: Vec<&Entry> = added.into_iter().map(|entry| &**entry).collect();
        if let Some(spliced) = format.splice(present, &keep, &added)
            && spliced.len() < laid_out.len()
            && reads_back(format, &spliced, &spliced_listing)
        {
            return Some((spliced.into(), spliced_listing));
        }
    }
    reads_back(format, &laid_out, &listing).then(|| (laid_out.into(), listing))
}

/// The last line of defence against a fault in our own writer.
fn reads_back(format: &dyn EntryFormat, text: &str, listing: &Listing) -> bool {
    let Ok(read) = format.fingerprints(text) else { return false };
    read.into_iter().eq(listing.entries.iter().map(|entry| entry.fingerprint))
}
