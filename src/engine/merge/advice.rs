//! Warnings about a merge that does as it is told, but is unlikely to do what was meant.

use super::inputs::GatheredKey;
use crate::engine::decide::Fragment;
use crate::engine::fragment::FragmentOrigin;
use crate::finding::{Code, Finding, LISTED};
use crate::format::Merger;

pub fn advise(keys: &[GatheredKey<'_>], fragments: &[Fragment]) -> Vec<Finding> {
    let mut advice: Vec<_> = keys.iter().filter_map(unused_init).collect();
    for key in keys.iter().filter(|key| matches!(key.merger, Merger::Whole(format) if format.concatenates())) {
        let pieces: Vec<_> = fragments[key.range.clone()].iter().filter_map(Piece::of).collect();
        let run_ons = pieces.array_windows().filter_map(|[first, second]| placed_run_on(first, second));
        advice.extend(run_ons.take(LISTED));
    }
    advice
}

fn unused_init(key: &GatheredKey<'_>) -> Option<Finding> {
    let rules = key.rules?;
    let first = key.record.first.as_ref()?;
    if rules.init.is_empty() || rules.init == *first {
        return None;
    }
    let fix = match key.merger {
        Merger::Entries(_) => "put its entries in a fragment from a trusted namespace",
        Merger::Whole(_) => "set forceInit to have it replace what the key held",
    };
    let message = format!("it has no effect, because the key was in the target already; {fix}");
    Some(Finding::warning(Code::NoEffect, message).at(&rules.place("init")))
}

/// How the fragment in a request meets the two beside it among `merged`. Whoever comes second is warned too, because
/// the first fragment had nothing to run into when it was applied.
pub fn run_ons(merged: &[Fragment], fragment: &Fragment) -> Vec<Finding> {
    let Some(own) = Piece::of(fragment) else { return Vec::new() };
    let origin = &*fragment.origin;
    let is_earlier = |other: &Fragment| (&other.origin.key, &other.origin.id) < (&origin.key, &origin.id);
    let (earlier, later) = merged.split_at(merged.partition_point(is_earlier));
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

/// What one fragment adds to a key whose text is joined end to end.
struct Piece<'a> {
    origin: &'a FragmentOrigin,
    text: &'a str,
}

impl<'a> Piece<'a> {
    /// `None` if it adds nothing.
    fn of(fragment: &'a Fragment) -> Option<Self> {
        let text = &fragment.content()?.text;
        (!text.is_empty()).then_some(Self { origin: &fragment.origin, text })
    }

    /// The warning, if its last line and the first line of `next` become one.
    fn runs_into(&self, next: &Self) -> Option<Finding> {
        if self.text.ends_with('\n') || next.text.starts_with(['\r', '\n']) || crate::text::bytes::is_binary(self.text)
        {
            return None;
        }
        let message = format!(
            "{} does not end in a newline, so its last line runs into the first line of {}; end it with one",
            self.origin.label(),
            next.origin.label()
        );
        Some(Finding::warning(Code::RunOn, message))
    }
}

fn placed_run_on(first: &Piece<'_>, second: &Piece<'_>) -> Option<Finding> {
    // Starting content is no object of its own.
    let id = if first.origin.id.is_init() { &second.origin.id } else { &first.origin.id };
    Some(first.runs_into(second)?.at(&id.object.place().key(&*id.key)))
}
