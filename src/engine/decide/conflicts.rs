//! Settles conflicts between the fragments of a key without entries.

use std::collections::HashMap;
use std::sync::Arc;

use super::fragment::Fragment;
use super::hold::{Hold, Judgement};
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::finding::{Code, Finding, keep_first};
use crate::format::{Merging, WholeFormat};

/// While there is a conflict, each edit takes a merge of its own to try.
const MOST_EDITS_TRIED_PER_NAMESPACE: usize = 16;
const MOST_CONFLICTS_KEPT: usize = 20;

/// One fragment's origin, and what is merged from it.
pub type Contribution<'a> = (&'a FragmentOrigin, Option<&'a Arc<Content>>);

pub fn contribution(fragment: &Fragment) -> Contribution<'_> {
    (&fragment.origin, fragment.content())
}

pub struct Combined<'a> {
    pub merged: Box<dyn Merging<'a> + 'a>,
    /// The findings of each contribution that could not join, by its position.
    pub conflicts: Vec<(usize, Vec<Finding>)>,
}

pub fn combine<'a>(format: &dyn WholeFormat, contributions: impl Iterator<Item = Contribution<'a>>) -> Combined<'a> {
    let mut combined = Combined { merged: format.start(), conflicts: Vec::new() };
    for (position, contribution) in contributions.enumerate() {
        if let Err(findings) = add(&mut *combined.merged, contribution) {
            combined.conflicts.push((position, findings));
        }
    }
    combined
}

fn add<'a>(merged: &mut (dyn Merging<'a> + 'a), (origin, content): Contribution<'a>) -> Result<(), Vec<Finding>> {
    let Some(part) = content.and_then(|content| content.part.as_ref()) else { return Ok(()) };
    merged.add(&origin.label().into(), part)
}

/// A fragment that conflicts with `others` keeps its live content.
pub fn judge<'a>(
    format: &dyn WholeFormat,
    fragment: &'a Fragment,
    others: impl Iterator<Item = Contribution<'a>>,
) -> Judgement {
    join(&mut *combine(format, others).merged, fragment)
}

fn join<'a>(merged: &mut (dyn Merging<'a> + 'a), fragment: &'a Fragment) -> Judgement {
    match add(merged, contribution(fragment)) {
        Ok(()) => Judgement::default(),
        Err(findings) => held(Hold::Text, findings),
    }
}

fn held(hold: Hold, mut findings: Vec<Finding>) -> Judgement {
    keep_first(&mut findings, MOST_CONFLICTS_KEPT);
    Judgement { holds: vec![hold], findings }
}

/// For fragments that are known to conflict. It starts from what is live, and tries each change in turn: edits first,
/// and older fragments before newer. Each judgement comes with its fragment's position.
pub fn judge_all(format: &dyn WholeFormat, fragments: &[Fragment]) -> Vec<(usize, Judgement)> {
    let mut accepted = Vec::new();
    let mut changes = Vec::new();
    for (position, fragment) in fragments.iter().enumerate() {
        if fragment.origin.id.is_init() || fragment.content().is_none() || fragment.decision.is_unchanged() {
            accepted.push(contribution(fragment));
        } else {
            accepted.push((&*fragment.origin, fragment.decision.live()));
            changes.push(position);
        }
    }

    // Live content can clash with itself only after the format or the starting content changed.
    let mut judgements = HashMap::new();
    for (position, findings) in combine(format, accepted.iter().copied()).conflicts {
        accepted[position].1 = None;
        judgements.insert(position, held(Hold::Everything, findings));
    }

    changes.sort_by_key(|position| &fragments[*position].origin.age);
    let (edits, additions): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|position| accepted[*position].1.is_some());
    let mut tried: HashMap<&str, usize> = HashMap::new();
    for position in edits {
        let fragment = &fragments[position];
        let tried = tried.entry(fragment.origin.namespace()).or_default();
        *tried += 1;
        if *tried > MOST_EDITS_TRIED_PER_NAMESPACE {
            let message = "it waits behind other edits from its namespace, which may conflict; mend those that do";
            judgements.insert(position, Judgement::hold_text(Finding::error(Code::NamespaceBudget, message)));
            continue;
        }
        let others = accepted[..position].iter().chain(&accepted[position + 1..]);
        let judgement = judge(format, fragment, others.copied());
        if judgement.holds.is_empty() {
            accepted[position] = contribution(fragment);
        }
        judgements.insert(position, judgement);
    }

    let mut merged = combine(format, accepted.iter().copied()).merged;
    for position in additions {
        let judgement = join(&mut *merged, &fragments[position]);
        if judgement.holds.is_empty() {
            // Its new text fits, so it no longer matters if its live content did not.
            judgements.remove(&position);
        } else {
            judgements.entry(position).or_default().add(judgement);
        }
    }
    judgements.into_iter().collect()
}
