//! How a fragment meets the two beside it, in a key whose text is joined end to end.

use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::merge::{Fragment, Piece};
use crate::engine::pipeline::MergeResult;
use crate::finding::Finding;

/// Whoever comes second is warned too, because the first fragment had nothing to run into when it was applied.
pub fn run_ons(merge: &MergeResult, origin: &FragmentOrigin, content: &Content) -> Vec<Finding> {
    let Some(own) = Piece::new(origin, content) else { return Vec::new() };
    let is_earlier = |other: &Fragment| (&other.origin.key, &other.origin.id) < (&origin.key, &origin.id);
    let (earlier, later) = merge.fragments.split_at(merge.fragments.partition_point(is_earlier));
    let before = nearest(earlier.iter().rev(), origin).and_then(|before| before.runs_into(&own));
    let after = nearest(later.iter(), origin).and_then(|after| own.runs_into(&after));
    before.into_iter().chain(after).collect()
}

/// The first of `fragments` that adds something to the same key, and will stay beside `origin`.
fn nearest<'a>(fragments: impl Iterator<Item = &'a Fragment>, origin: &FragmentOrigin) -> Option<Piece<'a>> {
    fragments
        .take_while(|other| other.origin.key == origin.key)
        .filter(|other| !other.origin.is(origin) && !origin.is_regenerated_from(&other.origin))
        .find_map(Piece::of)
}
