//! Seeds a record from the status that cmmc left, so that its entries become ours in place.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::gather::{Cache, selected_fragments};
use crate::access::arn::mentions;
use crate::api::{self, Format};
use crate::engine::decide::FragmentInput;
use crate::engine::model::{KnownRoles, MergeTarget, Snapshot};
use crate::engine::record::{KeyRecord, Pending, Record};
use crate::format::{Entry, EntryFormat, Fingerprint, Merger, Table};
use crate::k8s::Object;

impl MergeTarget {
    /// Whether its status is still cmmc's. Ours names the record.
    pub fn has_cmmc_status(&self) -> bool {
        self.status.record.is_empty() && !self.status.data.is_empty()
    }
}

/// A status alone proves nothing, so the target must name this MergeTarget too.
pub fn seed(snapshot: &Snapshot, target: &MergeTarget, object: &Object) -> Option<Record> {
    if !target.has_cmmc_status() || object.meta.annotations.get(api::MANAGED_BY) != Some(&target.name.to_string()) {
        return None;
    }
    let mut record = Record::new(&target.meta.uid, object.id.clone());
    record.created = (target.status.newly_created == "YES").then(|| object.meta.uid.clone());
    let mut memory = snapshot.memory_budget(target);
    for (name, status) in &target.status.data {
        let Some((name, key)) = target.rules.keys.get_key_value(name.as_str()) else { continue };
        // cmmc knew no permission sets.
        let roles = KnownRoles::new(snapshot, None);
        let fragments = selected_fragments(roles, target, name, Cache::default(), &mut memory);
        let present = object.text(name).unwrap_or_default();
        let first = (status.newly_created != "YES").then(|| status.init.as_str().into());
        let mut seeded = key.new_record(first);
        match &key.merger {
            Merger::Entries(format) => {
                let outputs =
                    snapshot.sources_of(&target.name).map(|source| source.status.output.to_lowercase()).collect();
                seed_entries(&**format, &mut seeded, &Cmmc { present, init: &status.init, outputs }, &fragments)?;
            }
            Merger::Whole(_) => {
                let live = |fragment: &FragmentInput| {
                    let text = fragment.text()?;
                    let is_merged = key.format == Format::Text || present.contains(&**text);
                    is_merged.then(|| fragment.to_record(text.clone(), &[], None))
                };
                seeded.fragments = fragments.iter().filter_map(live).collect();
            }
        }
        record.keys.insert(name.clone(), seeded);
    }
    Some(record)
}

/// What cmmc left of one key.
struct Cmmc<'a> {
    present: &'a str,
    init: &'a str,
    /// The fragments that its sources last reported, in lower case.
    outputs: Vec<String>,
}

/// `None` while the key cannot be parsed, since then nobody knows whose its entries are.
fn seed_entries(
    format: &dyn EntryFormat,
    record: &mut KeyRecord,
    cmmc: &Cmmc<'_>,
    fragments: &[FragmentInput],
) -> Option<()> {
    let entries = |text: &str| format.read_target(text).map(|listing| listing.entries);
    let present = entries(cmmc.present).ok()?;
    let init = entries(cmmc.init).unwrap_or_default();
    let mut givers: HashMap<Fingerprint, Vec<usize>> = HashMap::new();
    for (index, fragment) in fragments.iter().enumerate() {
        // As cmmc joined it, and as we would write it.
        let as_given = fragment.text().and_then(|text| entries(text).ok()).unwrap_or_default();
        let as_judged = fragment.validation.content.iter().flat_map(|content| &content.entries).map(|(entry, _)| entry);
        as_given.iter().chain(as_judged).for_each(|entry| givers.entry(entry.fingerprint).or_default().push(index));
    }
    let mut shares: HashMap<Fingerprint, Pending> = HashMap::new();
    let none = Pending { foreign: 0, ours: 0 };
    for entry in &init {
        shares.entry(entry.fingerprint).or_insert(none).foreign += 1;
    }
    for entry in &present {
        shares.entry(entry.fingerprint).or_insert(none).ours += 1;
    }
    let counting = Table::new(&present);
    let mut live: BTreeMap<usize, Vec<&Entry>> = BTreeMap::new();
    let mut seen = HashSet::new();
    for entry in present.iter().filter(|entry| seen.insert(entry.fingerprint)) {
        let Some(share) = shares.get(&entry.fingerprint).filter(|share| share.ours > share.foreign) else { continue };
        // A fragment that has since been broken or edited still names the principal.
        let naming = || {
            fragments
                .iter()
                .position(|fragment| fragment.text().is_some_and(|text| mentions(&text.to_lowercase(), entry.label())))
                .into_iter()
                .collect()
        };
        let mut owners: Vec<usize> = givers.get(&entry.fingerprint).cloned().unwrap_or_else(naming);
        owners.dedup();
        let shadowed = counting.get(&entry.identity).is_some_and(|winner| winner.terms != entry.terms);
        let overrides_init =
            !shadowed && init.iter().any(|foreign| foreign.identity == entry.identity && foreign.terms != entry.terms);
        // What no fragment ever gave may be a node role that EKS added after cmmc stopped.
        if overrides_init || (owners.is_empty() && !cmmc.outputs.iter().any(|output| mentions(output, entry.label()))) {
            record.left_foreign.insert(entry.fingerprint);
            continue;
        }
        record.pending.insert(entry.fingerprint, *share);
        if !shadowed {
            owners.into_iter().for_each(|index| live.entry(index).or_default().push(entry));
        }
    }
    record.fragments = live
        .into_iter()
        .map(|(index, entries)| fragments[index].to_record(format.join(&mut entries.into_iter()).into(), &[], None))
        .collect();
    Some(())
}
