//! Cuts a merge down to what it takes away.
//!
//! When a watch is dead, the record cannot be stored or the full write is refused, nothing new may be
//! granted. Revocations must go ahead all the same, or whoever caused the trouble could stop them.

use std::collections::HashSet;
use std::sync::Arc;

use super::entries::{Resolution, can_spare};
use super::entry_key::{EntryKey, EntryKeys};
use crate::access::Grant;
use crate::engine::decide::Fragment;
use crate::engine::effective::vital::{self, Change, Vital};
use crate::engine::effective::{Access, AccessTable};
use crate::engine::merge::inputs::Inputs;
use crate::format::Entry;

/// Leaves each key with only what it holds already, or less.
pub fn only(inputs: &Inputs<'_>, keys: &mut EntryKeys, fragments: &[Fragment], resolution: &mut Resolution) {
    keys.values_mut().for_each(drop_additions);
    resolution.update(keys);
    keep_last_nodes(inputs, keys, resolution);
    resolution.update(keys);
    let mapped: HashSet<_> =
        keys.values().flat_map(|entry_key| &entry_key.desired).map(|entry| &entry.identity).collect();
    for (fragment, live) in fragments.iter().zip(&mut resolution.live) {
        let was_live: HashSet<_> = fragment.live_entries().map(|entry| entry.fingerprint).collect();
        let is_mapped =
            |entry: &Entry| mapped.contains(&entry.identity) || inputs.eks_record.is_only_in_eks(&entry.identity);
        live.retain(|entry| is_mapped(entry) || was_live.contains(&entry.fingerprint));
    }
}

fn drop_additions(EntryKey { ownership, desired, .. }: &mut EntryKey) {
    let owned = ownership.by_identity();
    let mut seen = HashSet::new();
    for entry in std::mem::take(desired) {
        let mut namesakes = owned.get(&*entry.identity).into_iter().flatten();
        let kept = if ownership.owns(&entry) {
            Some(entry)
        } else {
            namesakes.find(|old| old.label().eq_ignore_ascii_case(entry.label())).map(|old| narrowed(old, &entry))
        };
        desired.extend(kept.filter(|kept| seen.insert(kept.fingerprint)));
    }
}

/// `old` without the groups that `new` no longer gives.
fn narrowed(old: &Arc<Entry>, new: &Entry) -> Arc<Entry> {
    let (Some(before), Some(after)) = (&old.grant, &new.grant) else { return old.clone() };
    if before.sso || before.group_set().is_subset(&after.group_set()) {
        return old.clone();
    }
    let groups = before.groups.iter().filter(|group| after.has_group(group)).cloned().collect();
    Arc::new(Grant { groups, ..before.clone() }.into_entry())
}

/// The entry that was to replace the last node mapping is not written, so that one stays ours for now.
fn keep_last_nodes(inputs: &Inputs<'_>, keys: &mut EntryKeys, resolution: &Resolution) {
    let policy = inputs.policy();
    let [before, after] =
        [&resolution.before, &resolution.after].map(|text| AccessTable::new(text, inputs.eks_facts()));
    let can_keep = |old: &Access<'_>| old.in_aws_auth().is_some_and(|entry| can_spare(keys, policy, entry));
    // A protected entry is never dropped here: ranking has spared it, or it keeps its place with fewer groups.
    let losses = vital::losses(&Change { before, after, admins_left: &[], policy }, can_keep, |_| false);
    // Admins are looked after in `handover`.
    let nodes = losses.iter().filter(|loss| loss.vital != Vital::LastAdmin);
    for entry in nodes.filter_map(|loss| loss.access.in_aws_auth()) {
        keys.values_mut().for_each(|key| key.keep(entry));
    }
}
