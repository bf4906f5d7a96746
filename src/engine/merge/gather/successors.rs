//! Hands values on to the encrypted file that is to replace them, in case that cannot be merged yet.
//!
//! A file is renamed by applying the new one and deleting the old. The old one's values become the new one's last good
//! content, and so go when that is deleted. They never pass to another namespace, so no team can keep another's alive.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::engine::decide::{FragmentInput, FragmentState};
use crate::engine::fragment::Content;
use crate::format::Part;
use crate::format::WholeFormat;
use crate::format::paths::{self, Values};
use crate::yaml::{self, Node};

/// `fragments` are those of one key, in their order. `present` is its text in the target.
pub fn hand_on(format: &dyn WholeFormat, present: &str, fragments: &mut [FragmentInput], now: Timestamp) {
    if !fragments.iter().any(|fragment| may_succeed(fragment, now)) {
        return;
    }
    let root = if format.overrides() { yaml::read_first(present).ok().and_then(|(root, _)| root) } else { None };
    let in_effect = Values::of(root.as_ref());
    for neighbours in fragments.chunk_by_mut(|a, b| a.origin.namespace() == b.origin.namespace()) {
        let mut handed = whole_files(format, neighbours, now);
        if format.overrides() {
            handed.extend(values_at_paths(format, &in_effect, neighbours, now));
        }
        for Handed { position, content, from } in handed {
            let successor = &mut neighbours[position];
            successor.keeps_values_of = Some(from.into());
            if successor.live_at(now).is_none() {
                successor.recorded_end = None;
            }
            successor.recorded = Some(content);
        }
    }
}

struct Handed {
    /// That of the file that takes it.
    position: usize,
    content: Arc<Content>,
    /// What a message calls the fragment that gave it.
    from: String,
}

/// Whether it is an encrypted file whose present text has yet to be merged.
fn may_succeed(fragment: &FragmentInput, now: Timestamp) -> bool {
    let is_merged = match (&fragment.validation.content, &fragment.recorded) {
        (Some(asked), Some(recorded)) => asked.text == recorded.text,
        _ => false,
    };
    let has_expired = fragment.asked_end().is_some_and(|end| end <= now);
    fragment.is_encrypted && fragment.state == FragmentState::Selected && !is_merged && !has_expired
}

/// What a fragment has in the target, unless that has an end, which nothing may put off.
fn lasting(fragment: &FragmentInput) -> Option<&Arc<Content>> {
    fragment.recorded.as_ref().filter(|_| fragment.recorded_end.is_none())
}

fn shape<'a>(format: &dyn WholeFormat, fragment: &'a FragmentInput) -> Option<&'a Node> {
    fragment.validation.shape()?.node.as_ref().filter(|_| format.overrides())
}

/// Where paths say nothing, a new file takes all of one deleted encrypted file.
fn whole_files(format: &dyn WholeFormat, fragments: &[FragmentInput], now: Timestamp) -> Vec<Handed> {
    let is_new = |fragment: &FragmentInput| may_succeed(fragment, now) && fragment.live_at(now).is_none();
    let new = (0..fragments.len()).filter(|at| is_new(&fragments[*at]) && shape(format, &fragments[*at]).is_none());
    let deleted = fragments.iter().filter(|old| old.is_encrypted && old.state == FragmentState::Revoked);
    let given = deleted.filter_map(|old| Some((lasting(old)?.clone(), old.origin.label())));
    new.zip(given).map(|(position, (content, from))| Handed { position, content, from }).collect()
}

/// Each file takes the values in effect that their fragments no longer give, at the paths that it shows and has no
/// value of its own for.
fn values_at_paths(
    format: &dyn WholeFormat,
    in_effect: &Values<'_>,
    fragments: &[FragmentInput],
    now: Timestamp,
) -> Vec<Handed> {
    let mut leaving = HashMap::new();
    for fragment in fragments {
        let still_given = match (&fragment.validation.content, fragment.state) {
            (_, FragmentState::Revoked) => Values::default(),
            (Some(asked), _) => Values::of(asked.node()),
            (None, _) => continue,
        };
        for (path, value) in paths::each(lasting(fragment).and_then(|content| content.node())) {
            if !still_given.has(path) && in_effect.has_the_same(path, value) {
                leaving.insert(path, (value, &fragment.origin));
            }
        }
    }

    let mut handed = Vec::new();
    // Where two show one path, the value is the later one's.
    for (position, fragment) in fragments.iter().enumerate().rev().filter(|(_, own)| may_succeed(own, now)) {
        let Some(shape) = shape(format, fragment).filter(|_| !leaving.is_empty()) else { continue };
        let own = fragment.live_at(now).and_then(|live| live.part.as_ref());
        let own_values = Values::of(own.and_then(|own| own.node.as_ref()));
        let mut giver = None;
        let taken = paths::rebuild(shape, |path, _| {
            if own_values.has(path) {
                return None;
            }
            let (value, origin) = leaving.remove(&path)?;
            giver = Some(origin);
            Some(value.clone())
        });
        if let Some(giver) = giver
            && let Some(content) = joined(format, own, &Part::of_node(taken))
        {
            handed.push(Handed { position, content, from: giver.label() });
        }
    }
    handed
}

fn joined(format: &dyn WholeFormat, first: Option<&Part>, second: &Part) -> Option<Arc<Content>> {
    let mut merged = format.start();
    for part in first.into_iter().chain([second]) {
        merged.add(&Arc::default(), part).ok()?;
    }
    Some(Arc::new(Content::of_part(format.read(&merged.text().into()).ok()?)))
}
