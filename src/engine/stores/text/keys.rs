//! The store that is text in an object: turns what is desired into each key's text, record and mark.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::access::Policy;
use crate::engine::decide::Fragment;
use crate::engine::merge::{Desired, DesiredText, EntryKey, GatheredKey, Inputs, ParsedTexts, Resolution, Scope};
use crate::engine::record::{KeyMark, KeyRecord, LiveContent};
use crate::finding::{Code, Finding};
use crate::format::{Entry, EntryFormat, Listing, Merger, WholeFormat};

#[derive(Default)]
pub struct Encoded {
    pub keys: Vec<KeyPlan>,
    /// Each key's text once the plan is carried out.
    pub texts: BTreeMap<Arc<str>, Arc<str>>,
    pub blockers: Vec<Finding>,
    /// What a key of entries breaks as a whole. That holds up no write, or it could stop a revocation.
    pub faults: Vec<Finding>,
}

/// `needs_tight_layout` keeps the key's present layout, if that is shorter than ours. What is written is added to `parsed`, for the next merge.
pub fn encode(
    inputs: &Inputs<'_>,
    keys: &[GatheredKey<'_>],
    desired: &Desired,
    needs_tight_layout: bool,
    parsed: &mut ParsedTexts,
) -> Encoded {
    let mut encoded = Encoded::default();
    for key in keys {
        let mut plan = KeyPlan::untouched(inputs, &key.name);
        match (&key.merger, desired.entry_keys.get(&key.name), desired.texts.get(&key.name)) {
            (Merger::Entries(format), Some(entries), _) => {
                match change_of_entries(key, &**format, entries, needs_tight_layout, parsed) {
                    Some(change) => {
                        encoded.faults.extend(whole_faults(inputs, key, entries, &change));
                        plan = plan_entries(inputs, key, &**format, desired, change);
                    }
                    None => encoded.blockers.push(writer_fault().at(&inputs.place(&key.name))),
                }
            }
            (Merger::Whole(format), _, Some(text)) => {
                plan = plan_text(inputs, key, *format, text, &desired.fragments[key.range.clone()]);
            }
            _ => {}
        }
        if let Some(text) = plan.change.applied_to(key.present) {
            encoded.texts.insert(key.name.clone(), text.clone());
        }
        encoded.keys.push(plan);
    }
    encoded
}

fn writer_fault() -> Finding {
    let message = "the merged text would not read back as its entries, so it is not written; please report this";
    Finding::error(Code::UnreadableTarget, message)
}

fn whole_faults(inputs: &Inputs<'_>, key: &GatheredKey<'_>, entries: &EntryKey, change: &TextChange) -> Vec<Finding> {
    let has_entries = entries.ownership.foreign().next().is_some() || !entries.desired.is_empty();
    match change.applied_to(key.present) {
        Some(text) if has_entries => key.whole_faults(inputs, text),
        _ => Vec::new(),
    }
}

/// `None` if the new text would not read back as the entries.
fn change_of_entries(
    key: &GatheredKey<'_>,
    format: &dyn EntryFormat,
    entries: &EntryKey,
    needs_tight_layout: bool,
    parsed: &mut ParsedTexts,
) -> Option<TextChange> {
    // A key that we added goes again once nothing is in it.
    let can_go =
        |listing: &Listing| key.record.first.is_none() && listing.entries.is_empty() && listing.rest.is_empty();
    if entries.ownership.matches(&entries.desired) {
        if key.rules.is_none() && can_go(&entries.ownership.listing) {
            return Some(TextChange::between(key.present, None));
        }
        return Some(TextChange::Keep);
    }
    let (text, listing) = write_entries(format, key.present, entries, needs_tight_layout)?;
    let desired = if can_go(&listing) { None } else { Some(text.clone()) };
    parsed.add_listing(&key.name, text, Arc::new(listing));
    Some(TextChange::between(key.present, desired))
}

fn plan_entries(
    inputs: &Inputs<'_>,
    key: &GatheredKey<'_>,
    format: &dyn EntryFormat,
    desired: &Desired,
    change: TextChange,
) -> KeyPlan {
    let entries = &desired.entry_keys[&key.name];
    let mut settled = KeyRecord::new(key.record.format, &key.record.provider, key.record.first.clone());
    settled.inherited = key.rules.is_none() && key.record.inherited;
    settled.fragments = live_entries(format, &desired.fragments, &desired.resolution, key.range.clone());
    settled.left_foreign = entries.left_foreign.clone();

    let mut intent = settled.clone();
    entries.ownership.intend(&key.record, &entries.desired, &mut intent);
    settled.owned = entries.desired.iter().map(|entry| entry.fingerprint).collect();

    let mut plan = KeyPlan { name: key.name.clone(), change, intent: Some(intent), settled: None, mark: None };
    // The mark names what has moved too, so that it shows a record to be stale after a change to an access entry alone.
    let marked = [&entries.desired[..], &entries.moved].concat();
    let stays_ours = key.rules.is_some() || !marked.is_empty();
    if stays_ours {
        plan.mark = Some(mark_of_entries(&settled, &marked, &desired.resolution, inputs.policy()));
        plan.settled = Some(settled);
    }
    plan
}

fn plan_text(
    inputs: &Inputs<'_>,
    key: &GatheredKey<'_>,
    format: &dyn WholeFormat,
    text: &DesiredText,
    fragments: &[Fragment],
) -> KeyPlan {
    let name = key.name.clone();
    let first = key.record.first.clone();
    let mut record = key.rules.map_or_else(|| key.record.clone().into_owned(), |rules| rules.new_record(first));
    match text {
        DesiredText::GivenBack(text) => {
            let change = TextChange::between(key.present, text.clone());
            KeyPlan { name, change, intent: Some(record), settled: None, mark: None }
        }
        DesiredText::Fixed(text) => {
            let change = match inputs.scope {
                Scope::Everything => TextChange::between(key.present, Some(text.clone())),
                Scope::Revocations => TextChange::Keep,
            };
            KeyPlan { name, change, intent: Some(record.clone()), settled: Some(record), mark: None }
        }
        DesiredText::Merged(merged) => {
            let change = if merged.is_empty() && record.first.is_none() {
                TextChange::between(key.present, None)
            } else if key.present.is_some_and(|present| format.matches(present, merged).unwrap_or(false)) {
                TextChange::Keep
            } else {
                TextChange::between(key.present, Some(merged.as_str().into()))
            };
            record.unclaimed = key.record.unclaimed.clone();
            record.fragments = live_parts(&record, fragments);
            let mark = Some(mark_of_text(&record, format));
            KeyPlan { name, change, intent: Some(record.clone()), settled: Some(record), mark }
        }
    }
}

/// What the record keeps of each fragment in a key without entries.
fn live_parts(record: &KeyRecord, fragments: &[Fragment]) -> Arc<[LiveContent]> {
    // The record has a place of its own for any starting content but `init`.
    let begins_with_init = record.first.is_none() && record.unclaimed.is_none();
    let mut recorded = Vec::new();
    for fragment in fragments {
        let Some(content) = fragment.content().filter(|content| !content.text.is_empty()) else { continue };
        if begins_with_init || !fragment.origin.id.is_init() {
            recorded.push(fragment.to_record(content.text.clone(), &[], fragment.expires()));
        }
    }
    recorded.into()
}

fn mark_of_entries(record: &KeyRecord, desired: &[Arc<Entry>], resolution: &Resolution, policy: &Policy) -> KeyMark {
    let items = desired.iter().map(|entry| {
        let best = resolution.claims_to(entry).find(|claim| claim.is_live);
        let namespace = best.map(|best| best.origin.namespace().clone()).unwrap_or_default();
        let has_additions = || resolution.claims_to(entry).any(|claim| claim.adds && claim.is_live);
        let tag = match best {
            Some(best) if !policy.shares(entry) && (best.entry.terms == entry.terms || !has_additions()) => {
                best.origin.id.tag()
            }
            _ => KeyMark::SHARED.into(),
        };
        (namespace, tag, &**entry)
    });
    KeyMark::of_entries(record, items)
}

fn mark_of_text(record: &KeyRecord, format: &dyn WholeFormat) -> KeyMark {
    let mut mark = KeyMark::new(record);
    // Only joined text is cut apart by length. Elsewhere a length would only be one more thing to rewrite.
    let length = |text: &str| if format.concatenates() { crate::text::bytes::len(text) } else { 0 };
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
    for position in range {
        let (fragment, live) = (&fragments[position], &resolution.live[position]);
        if live.is_empty() {
            continue;
        }
        let text = match fragment.content() {
            Some(content)
                if content
                    .entries
                    .iter()
                    .map(|(entry, _)| entry.fingerprint)
                    .eq(live.iter().map(|entry| entry.fingerprint)) =>
            {
                content.text.clone()
            }
            _ => format.join(&mut live.iter().map(|entry| &**entry)).into(),
        };
        let additions = resolution.additions.get(&position).into_iter().flatten().cloned().collect();
        recorded.push(LiveContent { additions, ..fragment.to_record(text, live, fragment.expires()) });
    }
    recorded.into()
}

/// The key's new text, and the entries in it. `None` if it would not read back as those.
fn write_entries(
    format: &dyn EntryFormat,
    present: Option<&Arc<str>>,
    EntryKey { ownership, desired, .. }: &EntryKey,
    needs_tight_layout: bool,
) -> Option<(Arc<str>, Listing)> {
    let listing = Listing { entries: ownership.layout(desired), rest: ownership.listing.rest.clone() };
    let laid_out = format.join(&mut listing.entries.iter().map(|entry| &**entry)) + &listing.rest;
    if needs_tight_layout && let Some(present) = present {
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

pub struct KeyPlan {
    pub name: Arc<str>,
    pub change: TextChange,
    /// True whether or not the write lands.
    pub intent: Option<KeyRecord>,
    /// True once the write has landed. Absent if the key is no longer ours then.
    pub settled: Option<KeyRecord>,
    pub mark: Option<KeyMark>,
}

#[derive(PartialEq)]
pub enum TextChange {
    Keep,
    Set(Arc<str>),
    Remove,
}

impl KeyPlan {
    /// The key's text does not change, so what the record and the mark say of it stays true.
    pub fn untouched(inputs: &Inputs<'_>, name: &Arc<str>) -> Self {
        let record = inputs.record.keys.get(name);
        let present_mark = inputs.mark.and_then(|mark| mark.keys.get(name));
        let mark = record.and_then(|record| record.mark.as_ref().or(present_mark));
        Self {
            name: name.clone(),
            change: TextChange::Keep,
            intent: record.cloned(),
            settled: record.cloned(),
            mark: mark.cloned(),
        }
    }
}

impl TextChange {
    /// From `present` to `desired`, where `None` is a key that does not exist.
    pub fn between(present: Option<&Arc<str>>, desired: Option<Arc<str>>) -> Self {
        match desired {
            _ if desired.as_ref() == present => Self::Keep,
            Some(text) => Self::Set(text),
            None => Self::Remove,
        }
    }

    /// The key's text after the change.
    pub fn applied_to<'a>(&'a self, present: Option<&'a Arc<str>>) -> Option<&'a Arc<str>> {
        match self {
            Self::Keep => present,
            Self::Set(text) => Some(text),
            Self::Remove => None,
        }
    }
}
