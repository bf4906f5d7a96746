//! Orphans: content of ours that no selected fragment gives, and that stays all the same.
//!
//! An orphan is only ever kept. It is not restored once somebody removes it from the target, and it
//! ends as soon as a selected fragment speaks for it.

use super::inputs::Inputs;
use super::ownership::Ownership;
use crate::engine::decide::{Fragment, FragmentInput, FragmentState};
use crate::engine::record::KeyRecord;
use crate::format::{Entry, Merger};

/// Forgets the orphaned entries of one key that are no longer in it.
pub fn forget_removed(inputs: &Inputs<'_>, fragments: &mut [FragmentInput], merger: &Merger, ownership: &Ownership) {
    // Such a record may be older than the mark, and must not bring back what has been revoked since.
    let may_be_stale = inputs.record.is_from_before_marks() && inputs.mark.is_some();
    let is_orphan =
        |fragment: &FragmentInput| may_be_stale || fragment.was_orphan || fragment.state == FragmentState::Orphaned;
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
        fragment.recorded = fragment.recorded.as_ref().map(|recorded| recorded.filtered(merger, is_present));
    }
}

/// Whether `part` can be one fragment's share of the shared entry `whole`.
fn unites(whole: &Entry, part: &Entry) -> bool {
    let (Some(whole), Some(part)) = (&whole.grant, &part.grant) else { return false };
    let same_name = part.username.is_empty() || part.username == whole.username;
    same_name && whole.arn.eq_ignore_ascii_case(&part.arn) && part.group_set().is_subset(&whole.group_set())
}

/// What a message calls each orphan in a key without entries.
pub fn in_text(record: &KeyRecord, fragments: &[Fragment]) -> Vec<String> {
    let kept = fragments.iter().filter(|fragment| fragment.origin.orphan && fragment.content().is_some());
    let mut labels: Vec<_> = kept.map(|fragment| fragment.origin.label()).collect();
    for (namespace, _) in record.unclaimed.iter().flat_map(|unclaimed| &unclaimed.awaited) {
        labels.push(format!("{namespace}/? (orphan)"));
    }
    labels
}
