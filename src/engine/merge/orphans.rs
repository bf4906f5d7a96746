//! Orphans: content of ours that no selected fragment gives, and that stays all the same.
//!
//! An orphan is only ever kept. It is not restored once somebody removes it from the target, and it
//! ends as soon as a selected fragment speaks for it.

use std::collections::HashMap;
use std::sync::Arc;

use super::fragment::{Fragment, FragmentState};
use super::inputs::Inputs;
use super::ownership::Ownership;
use crate::access::{Grant, Policy};
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::record::KeyRecord;
use crate::format::{Entry, EntryFormat, Merger};

/// Forgets the orphaned entries of one key that are no longer in it.
pub fn forget_removed(inputs: &Inputs<'_>, fragments: &mut [Fragment], merger: &Merger, ownership: &Ownership) {
    let is_orphan = |fragment: &Fragment| fragment.was_orphan || fragment.state == FragmentState::Orphaned;
    if !fragments.iter().any(is_orphan) {
        return;
    }
    let owned = ownership.by_identity();
    let is_present = |entry: &Entry| {
        ownership.owns(entry)
            || inputs.is_only_in_eks(&entry.identity)
            || owned.get(&*entry.identity).into_iter().flatten().any(|own| unites(own, entry))
    };
    for fragment in fragments.iter_mut().filter(|fragment| is_orphan(fragment)) {
        fragment.previous = fragment.previous.as_ref().map(|previous| previous.filtered(merger, is_present));
    }
}

/// Whether `part` can be one fragment's share of the shared entry `whole`.
fn unites(whole: &Entry, part: &Entry) -> bool {
    let (Some(whole), Some(part)) = (&whole.grant, &part.grant) else { return false };
    let same_name = part.username.is_empty() || part.username == whole.username;
    same_name && whole.arn.eq_ignore_ascii_case(&part.arn) && part.group_set().is_subset(&whole.group_set())
}

/// Ends the orphaned entries of one key that selected fragments speak for.
pub fn hand_over(fragments: &mut [Fragment], format: &dyn EntryFormat, policy: &Policy) {
    let (orphans, others): (Vec<_>, Vec<_>) = fragments.iter_mut().partition(|fragment| fragment.origin.orphan);
    if orphans.is_empty() {
        return;
    }
    let mut given: HashMap<&str, Vec<(&FragmentOrigin, &Entry)>> = HashMap::new();
    for fragment in &others {
        for (entry, _) in fragment.content.iter().flat_map(|content| &content.entries) {
            given.entry(&entry.identity).or_default().push((&fragment.origin, entry));
        }
    }
    for orphan in orphans {
        let Some(content) = &orphan.content else { continue };
        let mut left = Vec::new();
        for (entry, line) in &content.entries {
            let others = given.get(&*entry.identity).map_or(&[][..], Vec::as_slice);
            left.extend(remainder(&orphan.origin, entry, others, policy).map(|entry| (entry, *line)));
        }
        orphan.content = Some(Arc::new(Content::of_entries(format, left)));
    }
}

/// What is left of an orphaned entry beside the selected fragments' entries for its principal.
fn remainder(
    orphan: &FragmentOrigin,
    entry: &Arc<Entry>,
    given: &[(&FragmentOrigin, &Entry)],
    policy: &Policy,
) -> Option<Arc<Entry>> {
    if given.is_empty() {
        return Some(entry.clone());
    }
    let Some(grant) = policy.shared_grant(entry) else {
        let is_taken = given
            .iter()
            .any(|(origin, other)| other.fingerprint == entry.fingerprint || origin.takes_over_from(orphan));
        return (!is_taken).then(|| entry.clone());
    };
    // A shared principal's fragments come back one by one, and each takes only its own share.
    let mut left = Grant::clone(grant);
    for other in given.iter().filter_map(|(_, other)| other.grant.as_ref()) {
        left.groups.retain(|group| !other.has_group(group));
        if !other.username.is_empty() {
            left.username.clear();
        }
    }
    let is_empty = left.groups.is_empty() && left.username.is_empty();
    (!is_empty).then(|| Arc::new(left.into_entry()))
}

/// What a message calls each orphan in a key without entries.
pub fn in_text(record: &KeyRecord, fragments: &[Fragment]) -> Vec<String> {
    let kept = fragments.iter().filter(|fragment| fragment.origin.orphan && fragment.content.is_some());
    let mut labels: Vec<_> = kept.map(|fragment| fragment.origin.label()).collect();
    for (namespace, _) in record.unclaimed.iter().flat_map(|unclaimed| &unclaimed.awaited) {
        labels.push(format!("{namespace}/? (orphan)"));
    }
    labels
}
