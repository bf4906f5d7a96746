//! Joins the selected fragments of one key with what the record says is live.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Cursor;
use crate::api::DeletionPolicy;
use crate::engine::decide::{FragmentInput, FragmentState, by_tag};
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::merge::inputs::{Action, GatheredKey, Inputs};
use crate::engine::record::{FragmentId, LiveContent};
use crate::k8s::Object;

/// Gives each fragment its live content, and adds those that are live but no longer selected.
pub fn recall(inputs: &Inputs<'_>, key: &GatheredKey<'_>, fragments: &mut Vec<FragmentInput>) {
    let selected = fragments.len();
    let (nameless, named): (Vec<_>, Vec<_>) = key.record.fragments.iter().partition(|live| live.id.is_nameless());
    let by_tag = if nameless.is_empty() { HashMap::new() } else { by_tag(fragments) };
    let being_orphaned = being_orphaned(inputs);
    let mut cursor = Cursor::default();

    for live in named.into_iter().chain(nameless) {
        let found = if live.id.is_nameless() {
            let tagged = by_tag.get(&(live.id.object.name.namespace.clone(), live.id.tag()));
            tagged.copied().filter(|index| fragments[*index].recorded.is_none())
        } else {
            cursor.find(&fragments[..selected], |fragment| fragment.origin.id.cmp(&live.id))
        };
        let index = found.unwrap_or(fragments.len());
        if found.is_none() {
            let state = match key.rules {
                Some(_) => state_of_unselected(inputs, live, &being_orphaned),
                None => state_in_given_up_key(inputs, key, live),
            };
            fragments.push(without_object(inputs, key, live, state));
        }

        let fragment = &mut fragments[index];
        let same = fragment.validation.content.clone().filter(|content| content.text == live.text);
        fragment.recorded = same.or_else(|| Content::restore(&key.merger, live).map(Arc::new));
        fragment.keeps_values_of = live.keeps_values_of.clone();
        fragment.recorded_additions = live.additions.clone();
        fragment.was_orphan = live.is_orphan();
        fragment.recorded_end = live.expires.as_ref().and_then(|text| text.parse().ok());
    }
    if fragments.len() > selected {
        fragments.sort_by(|a, b| a.origin.id.cmp(&b.origin.id));
    }
}

fn without_object(
    inputs: &Inputs<'_>,
    key: &GatheredKey<'_>,
    live: &LiveContent,
    state: FragmentState,
) -> FragmentInput {
    let mut origin = FragmentOrigin::new(inputs.target, &key.name, live.id.clone(), None);
    origin.orphan = state == FragmentState::Orphaned;
    let fragment = FragmentInput::new(Arc::new(origin), state, Arc::default());
    FragmentInput { sources: live.sources.clone(), is_encrypted: live.encrypted, ..fragment }
}

/// The fragments of the sources that are being deleted with `Orphan`.
fn being_orphaned(inputs: &Inputs<'_>) -> HashSet<FragmentId> {
    let snapshot = inputs.snapshot;
    let mut fragments = HashSet::new();
    for source in snapshot.sources_of(&inputs.target.name) {
        let orphans = source.meta.deleting() && source.spec.deletion_policy == DeletionPolicy::Orphan;
        if orphans && snapshot.source_works(source) {
            let id = |object: &Arc<Object>| FragmentId { object: object.id.clone(), key: source.key.clone() };
            fragments.extend(snapshot.selected(source).map(id));
        }
    }
    fragments
}

fn state_in_given_up_key(inputs: &Inputs<'_>, key: &GatheredKey<'_>, live: &LiveContent) -> FragmentState {
    match inputs.action {
        // A key that leaves the spec goes back to its starting content.
        Action::Merge if live.id.is_init() => FragmentState::Released,
        Action::Merge if key.record.inherited => FragmentState::Orphaned,
        _ => FragmentState::Revoked,
    }
}

/// Live content that nothing selects is revoked, unless one of the sources that gave it has a reason to keep it.
fn state_of_unselected(inputs: &Inputs<'_>, live: &LiveContent, being_orphaned: &HashSet<FragmentId>) -> FragmentState {
    let snapshot = inputs.snapshot;
    let mut is_orphaned = live.is_orphan();
    for name in live.sources.iter() {
        let was_orphaning = inputs.record.orphaning.contains(name);
        match snapshot.sources.get(name) {
            None => is_orphaned |= snapshot.uninstalling || was_orphaning,
            Some(source) if source.meta.deleting() => {
                // An invalid source cannot say what it selects, so all that it gave stays.
                let cannot_tell = was_orphaning && !snapshot.source_works(source);
                is_orphaned |= snapshot.uninstalling || cannot_tell || being_orphaned.contains(&live.id);
            }
            Some(source) if !snapshot.source_works(source) => return FragmentState::SourceInvalid,
            Some(_) => {}
        }
    }
    if is_orphaned { FragmentState::Orphaned } else { FragmentState::Revoked }
}
