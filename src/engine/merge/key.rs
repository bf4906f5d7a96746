//! The work on one key: reading it and its fragments before they are ranked, and turning the
//! result into text and records afterwards.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Merge;
use crate::engine::entries::{Keyed, Keys, Resolution};
use crate::engine::fragment::{Gathering, Standing};
use crate::engine::judge::{Content, Judged, judge};
use crate::engine::ownership::Ownership;
use crate::engine::plan::{Aim, KeyPlan};
use crate::engine::record::{KeyRecord, Record};
use crate::engine::target::Key;
use crate::engine::whole;
use crate::finding::{Code, Finding, quote};
use crate::format::{EntryFormat, Listing, Merger, WholeFormat};
use crate::object::Object;

/// Where entries are merged, the first content is kept only to be shown in the status.
const LARGEST_SHOWN: usize = 16 << 10;

pub struct Context<'a> {
    pub gathering: Gathering<'a>,
    pub object: Option<&'a Object>,
    pub old: &'a Record,
    pub aim: Aim,
}

pub struct Work<'a> {
    pub name: Arc<str>,
    /// Present for a readable key of entries.
    pub ownership: Option<Ownership>,
    /// Nothing may be written to this key.
    pub frozen: bool,
    /// Absent if the key is being given up.
    key: Option<&'a Key>,
    merger: Merger,
    record: Cow<'a, KeyRecord>,
    present: Option<&'a Arc<str>>,
    /// Its place among the merge's fragments.
    range: Range<usize>,
}

impl<'a> Context<'a> {
    /// Reads every key that the spec or the record names, and adds its fragments to `merge`.
    pub fn open(&self, merge: &mut Merge) -> Vec<Work<'a>> {
        let wanted = self.gathering.target.rules.keys.keys().filter(|_| self.aim == Aim::Merge);
        let names: BTreeSet<_> = wanted.chain(self.old.keys.keys()).filter(|_| self.aim != Aim::Orphan).collect();
        names.into_iter().filter_map(|name| self.open_key(name, merge)).collect()
    }

    fn open_key(&self, name: &Arc<str>, merge: &mut Merge) -> Option<Work<'a>> {
        let key = self.gathering.target.rules.keys.get(name).filter(|_| self.aim == Aim::Merge);
        let present = self.object.and_then(|object| object.data.get(&**name));
        let recorded = self.old.keys.get(name);
        let merger = key.map(|key| key.merger.clone()).or_else(|| recorded.map(KeyRecord::merger))?;
        let first = present.map(|text| {
            if matches!(merger, Merger::Entries(_)) && text.len() > LARGEST_SHOWN { "".into() } else { text.clone() }
        });
        let record = recorded.map(Cow::Borrowed).or_else(|| key.map(|key| Cow::Owned(key.new_record(first))))?;
        let mut work =
            Work { name: name.clone(), ownership: None, frozen: false, key, merger, record, present, range: 0..0 };
        merge.problems.extend(key.and_then(|key| key.schema().err()).cloned());
        let mut fragments =
            key.filter(|key| key.fixed.is_none()).map(|key| self.gathering.selected(name, key)).unwrap_or_default();
        match self.read(&mut work, merge) {
            Ok(starting) => drop(fragments.splice(..0, starting.map(|judged| self.gathering.starting(name, judged)))),
            Err(problem) => {
                merge.problems.push(problem);
                work.frozen = true;
            }
        }
        self.gathering.recall(
            &mut fragments,
            name,
            &work.merger,
            (self.old, &work.record),
            key.is_none().then_some(Standing::Revoked),
        );
        for fragment in &mut fragments {
            // A key that leaves the spec goes back to its starting content.
            if key.is_none() && self.aim == Aim::Merge && fragment.author.id.is_init() {
                fragment.standing = Standing::Orphaned;
            }
            fragment.content = match (fragment.standing, &work.merger) {
                (Standing::Revoked, _) | (Standing::Orphaned, Merger::Entries(_)) => None,
                _ if work.frozen => None,
                _ => fragment.judged.accepted(fragment.previous.as_ref()).or_else(|| fragment.previous.clone()),
            };
        }
        if let (Merger::Entries(format), Some(ownership)) = (&work.merger, &mut work.ownership)
            && format.undoes_edits()
        {
            ownership.reclaim_edited(
                fragments
                    .iter()
                    .flat_map(|fragment| &fragment.previous)
                    .flat_map(|content| &content.entries)
                    .map(|(entry, _)| &**entry),
            );
        }
        work.range = merge.fragments.len()..merge.fragments.len() + fragments.len();
        merge.fragments.reserve_exact(fragments.len());
        merge.fragments.append(&mut fragments);
        Some(work)
    }

    /// Parses the key's present text, and gives the verdict on its starting content if it has one.
    fn read(&self, work: &mut Work<'_>, merge: &mut Merge) -> Result<Option<Judged>, Finding> {
        let unreadable = |what: &str, finding: Finding| {
            let message =
                format!("{what} cannot be parsed, so the key is not written until that is mended: {}", finding.message);
            Finding { code: Code::UnreadableTarget, message, ..finding }.at(&self.old.target.place().key(&*work.name))
        };
        if let Some(finding) = work.key.and_then(|key| key.format_change(&work.record)) {
            return Err(finding);
        }
        if self.object.is_some_and(|object| object.holds(&work.name)) && work.present.is_none() {
            return Err(unreadable("the key", Finding::error(Code::NotText, "it holds binary data")));
        }
        let present = work.present.cloned().unwrap_or_default();
        match &work.merger {
            Merger::Entries(format) => {
                let known = self
                    .gathering
                    .cache
                    .iter()
                    .flat_map(|cache| &cache.listings)
                    .find(|(key, text, _)| *key == work.name && *text == present);
                let listing = match known {
                    Some((.., listing)) => listing.clone(),
                    None => {
                        Arc::new(format.read_target(&present).map_err(|finding| unreadable("the key's text", finding))?)
                    }
                };
                merge.listings.push((work.name.clone(), present, listing.clone()));
                work.ownership = Some(Ownership::new(listing, &work.record));
            }
            Merger::Whole(format) => {
                format.matches(&present, "").map_err(|finding| unreadable("the key's text", finding))?;
                if let Some(first) = work.record.first.as_ref().filter(|_| work.key.is_some()) {
                    let part = format
                        .read(first)
                        .map_err(|mut findings| unreadable("the key's first content", findings.swap_remove(0)))?;
                    return Ok(Some(Judged {
                        content: Some(Arc::new(Content { text: first.clone(), entries: Vec::new(), part: Some(part) })),
                        ..Judged::default()
                    }));
                }
            }
        }
        let init = work.key.filter(|key| work.record.first.is_none() && !key.init.is_empty());
        Ok(init.map(|key| judge(key, &self.gathering.target.rules.policy, None, &key.init)))
    }

    pub fn close(&self, work: Work<'_>, merge: &mut Merge, keys: &Keys, resolution: &Resolution) -> KeyPlan {
        let planned = match (&work.merger, keys.get(&work.name)) {
            _ if work.frozen => None,
            (Merger::Entries(format), Some(keyed)) => self.close_entries(&work, &**format, merge, keyed, resolution),
            (Merger::Entries(_), None) => None,
            (Merger::Whole(format), _) => self.close_whole(&work, *format, merge),
        };
        let mut plan = planned.unwrap_or_else(|| KeyPlan::untouched(&work.name, self.old.keys.get(&work.name)));
        plan.text = plan.text.filter(|text| text.as_ref() != work.present);
        merge.texts.extend(plan.text.clone().unwrap_or_else(|| work.present.cloned()).map(|text| (work.name, text)));
        plan
    }

    /// Reports what the merged text breaks as a whole, and says whether there was anything.
    fn breaks_schema(&self, work: &Work<'_>, text: &str, merge: &mut Merge) -> bool {
        let findings = work.key.map(|key| key.check_whole(text)).unwrap_or_default();
        merge
            .problems
            .extend(findings.iter().map(|finding| finding.clone().at(&self.old.target.place().key(&*work.name))));
        !findings.is_empty()
    }

    fn close_whole(&self, work: &Work<'_>, format: &dyn WholeFormat, merge: &mut Merge) -> Option<KeyPlan> {
        let (name, first) = (work.name.clone(), work.record.first.clone());
        let Some(key) = work.key else {
            let init = merge.fragments[work.range.clone()]
                .iter()
                .find_map(|fragment| fragment.content.as_ref())
                .map(|content| content.text.clone());
            return Some(KeyPlan {
                name,
                text: Some(first.or(init)),
                intent: Some(work.record.clone().into_owned()),
                settled: None,
            });
        };
        if let Some(fixed) = &key.fixed {
            let record = Some(key.new_record(first));
            return Some(KeyPlan { name, text: Some(Some(fixed.clone())), intent: record.clone(), settled: record });
        }
        let merged = whole::resolve(format, &mut merge.fragments[work.range.clone()]);
        if self.breaks_schema(work, &merged, merge) {
            return None;
        }
        let same = work.present.is_some_and(|present| format.matches(present, &merged).unwrap_or(false));
        let text = if merged.is_empty() && first.is_none() { Some(None) } else { (!same).then(|| Some(merged.into())) };
        let own = merge.fragments[work.range.clone()]
            .iter()
            .filter(|fragment| first.is_none() || !fragment.author.id.is_init());
        let fragments =
            own.filter_map(|fragment| Some(fragment.live(fragment.content.as_ref()?.text.clone()))).collect();
        let record = KeyRecord { fragments, ..key.new_record(first) };
        Some(KeyPlan { name, text, intent: Some(record.clone()), settled: Some(record) })
    }

    fn close_entries(
        &self,
        work: &Work<'_>,
        format: &dyn EntryFormat,
        merge: &mut Merge,
        Keyed { ownership, wanted }: &Keyed,
        resolution: &Resolution,
    ) -> Option<KeyPlan> {
        let place = self.old.target.place().key(&*work.name);
        let mut settled = KeyRecord::new(work.record.format, &work.record.provider, work.record.first.clone());
        let fragments = merge.fragments[work.range.clone()].iter().zip(&resolution.live[work.range.clone()]);
        let recorded = fragments.filter(|(_, live)| !live.is_empty()).map(|(fragment, live)| {
            let whole = fragment.content.as_ref().filter(|content| content.entries.len() == live.len());
            fragment.live(whole.map_or_else(
                || format.join(&mut live.iter().map(|entry| &**entry)).into(),
                |content| content.text.clone(),
            ))
        });
        settled.fragments = recorded.collect();
        for entry in ownership.foreign() {
            let spared = resolution.spared.iter().any(|(_, spared, _)| spared.fingerprint == entry.fingerprint);
            let why = if self.gathering.target.rules.policy.denies(entry) {
                "is in deniedArns, but it is a foreign entry and so still grants access"
            } else if (spared || work.record.left.contains(&entry.fingerprint))
                && settled.left.insert(entry.fingerprint)
            {
                "was left as a foreign entry, because revoking it could lock somebody out"
            } else {
                continue;
            };
            merge.problems.push(
                Finding::warning(
                    Code::LeftForeign,
                    format!("{} {why}; remove it by hand if it should go", quote(entry.label())),
                )
                .at(&place),
            );
        }
        let mut intent = settled.clone();
        ownership.intend(&work.record, wanted, &mut intent);
        settled.owned = wanted.iter().map(|entry| entry.fingerprint).collect();
        let mut text = None;
        if !ownership.matches(wanted) {
            let listing = Listing { entries: ownership.layout(wanted), rest: ownership.listing.rest.clone() };
            let written: Arc<str> =
                (format.join(&mut listing.entries.iter().map(|entry| &**entry)) + &listing.rest).into();
            // The last line of defence against a fault in our own writer.
            let fingerprints =
                |listing: &Listing| listing.entries.iter().map(|entry| entry.fingerprint).collect::<Vec<_>>();
            if !format.read_target(&written).is_ok_and(|read| fingerprints(&read) == fingerprints(&listing)) {
                merge.problems.push(
                    Finding::error(
                        Code::UnreadableTarget,
                        "the merged text would not read back as its entries, so it is not written; please report this",
                    )
                    .at(&place),
                );
                return None;
            }
            text = Some(
                (settled.first.is_some() || !listing.entries.is_empty() || !listing.rest.is_empty())
                    .then(|| written.clone()),
            );
            merge.listings.push((work.name.clone(), written, Arc::new(listing)));
        } else if work.key.is_none()
            && settled.first.is_none()
            && ownership.listing.entries.is_empty()
            && ownership.listing.rest.is_empty()
        {
            text = Some(None);
        }
        if let Some(merged) = text
            .as_ref()
            .map_or(work.present, Option::as_ref)
            .filter(|_| ownership.foreign().next().is_some() || !wanted.is_empty())
        {
            self.breaks_schema(work, merged, merge);
        }
        Some(KeyPlan { name: work.name.clone(), text, intent: Some(intent), settled: work.key.map(|_| settled) })
    }
}
