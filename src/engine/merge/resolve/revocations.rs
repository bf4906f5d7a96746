//! Cuts a merge down to what it takes away.
//!
//! When a watch is dead, the record cannot be stored or the full write is refused, nothing new may be
//! granted. Revocations must go ahead all the same, or whoever caused the trouble could stop them.

use std::collections::HashSet;
use std::sync::Arc;

use super::entries::{EntryKey, EntryKeys, Resolution, table_after};
use crate::access::Policy;
use crate::engine::merge::fragment::Fragment;
use crate::format::Entry;
use crate::format::aws_auth::Grant;

/// How much of a merge is to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everything,
    Revocations,
}

/// Leaves each key wanting only what it holds already, or less.
pub fn only(keys: &mut EntryKeys, fragments: &[Fragment], resolution: &mut Resolution, policy: &Policy) {
    keys.values_mut().for_each(drop_additions);
    keep_vital_entries(keys, resolution, policy);
    resolution.after = table_after(keys);
    let mapped: HashSet<_> =
        keys.values().flat_map(|entry_key| &entry_key.desired).map(|entry| &entry.identity).collect();
    for (fragment, live) in fragments.iter().zip(&mut resolution.live) {
        let previous = fragment.previous.iter().flat_map(|previous| &previous.entries);
        let was_live: HashSet<_> = previous.map(|(entry, _)| entry.fingerprint).collect();
        live.retain(|entry| mapped.contains(&entry.identity) || was_live.contains(&entry.fingerprint));
    }
}

fn drop_additions(EntryKey { ownership, desired }: &mut EntryKey) {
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

/// The entry that was to replace a vital one is not written, so the vital one stays ours for now.
fn keep_vital_entries(keys: &mut EntryKeys, resolution: &Resolution, policy: &Policy) {
    let after = table_after(keys);
    for (_, holders) in resolution.before.last_holders_lost(&after) {
        let Some(vital) = holders.into_iter().rfind(|entry| !policy.denies(entry)) else { continue };
        for entry_key in keys.values_mut().filter(|entry_key| entry_key.ownership.owns(vital)) {
            entry_key.desired.retain(|entry| !entry.label().eq_ignore_ascii_case(vital.label()));
            entry_key.desired.push(vital.clone());
        }
    }
}

/// In a key without entries, only a fragment that has shrunk counts as taking something away.
pub fn hold_back_growth(fragment: &mut Fragment) {
    let size =
        |content: &Option<Arc<crate::engine::fragment::Content>>| crate::engine::merge::limit::bytes(content.as_ref());
    if !fragment.origin.id.is_init() && size(&fragment.content) > size(&fragment.previous) {
        fragment.content = fragment.previous.clone();
    }
}
