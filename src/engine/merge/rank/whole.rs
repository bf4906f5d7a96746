//! Merges the parts of a key without entries, and settles conflicts between them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::merge::fragment::Fragment;
use crate::finding::{Code, Finding, keep_first};
use crate::format::{Merging, WholeFormat};

/// While there is a conflict, each edit takes a merge of its own to try.
const MOST_EDITS_TRIED_PER_NAMESPACE: usize = 16;
const MOST_CONFLICTS_KEPT: usize = 20;

/// One fragment's origin, and what is merged from it.
pub type Share<'a> = (&'a FragmentOrigin, Option<&'a Arc<Content>>);

/// The merged text. A fragment that conflicts with live or older content keeps its live content.
pub fn merge_parts(format: &dyn WholeFormat, fragments: &mut [Fragment]) -> String {
    let shares: Vec<_> = fragments.iter().map(|fragment| (&*fragment.origin, fragment.content.as_ref())).collect();
    let (merged, conflicts) = combine(format, shares.iter().copied());
    if conflicts.is_empty() {
        return merged.text();
    }
    drop(merged);
    let (contents, refusals) = settle_conflicts(format, fragments);
    let text = combine(format, contents.iter().copied()).0.text();
    let contents: Vec<_> = contents.into_iter().map(|(_, content)| content.cloned()).collect();
    for (fragment, content) in fragments.iter_mut().zip(contents) {
        fragment.content = content;
    }
    for (index, mut findings) in refusals {
        keep_first(&mut findings, MOST_CONFLICTS_KEPT);
        fragments[index].clashes.extend(findings);
    }
    text
}

/// Starts from what is live, and tries each change in turn: edits first, and older fragments before newer.
fn settle_conflicts<'a>(format: &dyn WholeFormat, fragments: &'a [Fragment]) -> (Vec<Share<'a>>, Refusals) {
    let mut shares = Vec::new();
    let mut changes = Vec::new();
    for (index, Fragment { origin, content, previous, .. }) in fragments.iter().enumerate() {
        let is_same = content.as_ref().map(|content| &content.text) == previous.as_ref().map(|previous| &previous.text);
        if origin.id.is_init() || content.is_none() || is_same {
            shares.push((&**origin, content.as_ref()));
        } else {
            shares.push((&**origin, previous.as_ref()));
            changes.push(index);
        }
    }
    // Live content can clash with itself only after the format or the starting content changed.
    let mut refusals = combine(format, shares.iter().copied()).1;
    refusals.iter().for_each(|(index, _)| shares[*index].1 = None);

    changes.sort_by_key(|index| &fragments[*index].origin.age);
    let (edits, additions): (Vec<_>, Vec<_>) = changes.into_iter().partition(|index| shares[*index].1.is_some());
    let mut tried: HashMap<&str, usize> = HashMap::new();
    for index in edits {
        let origin = shares[index].0;
        let content = fragments[index].content.as_ref();
        let tried = tried.entry(origin.namespace()).or_default();
        *tried += 1;
        if *tried > MOST_EDITS_TRIED_PER_NAMESPACE {
            let message = "it waits behind other edits from its namespace, which may conflict; mend those that do";
            refusals.push((index, vec![Finding::error(Code::NamespaceBudget, message)]));
            continue;
        }
        let others = shares.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, share)| *share);
        match add(&mut *combine(format, others).0, origin, content) {
            Ok(()) => shares[index].1 = content,
            Err(findings) => refusals.push((index, findings)),
        }
    }
    let mut merging = combine(format, shares.iter().copied()).0;
    for index in additions {
        let content = fragments[index].content.as_ref();
        match add(&mut *merging, shares[index].0, content) {
            Ok(()) => shares[index].1 = content,
            Err(findings) => refusals.push((index, findings)),
        }
    }
    (shares, refusals)
}

/// The findings of each share that could not join a merge, by its position.
pub type Refusals = Vec<(usize, Vec<Finding>)>;

pub fn combine<'a>(
    format: &dyn WholeFormat,
    shares: impl Iterator<Item = Share<'a>>,
) -> (Box<dyn Merging<'a> + 'a>, Refusals) {
    let mut merging = format.start();
    let refusals = shares
        .enumerate()
        .filter_map(|(index, (origin, content))| Some((index, add(&mut *merging, origin, content).err()?)))
        .collect();
    (merging, refusals)
}

pub fn add<'a>(
    merging: &mut (dyn Merging<'a> + 'a),
    origin: &FragmentOrigin,
    content: Option<&'a Arc<Content>>,
) -> Result<(), Vec<Finding>> {
    content.and_then(|content| content.part.as_ref()).map_or(Ok(()), |part| merging.add(&origin.label().into(), part))
}
