//! The books for the next record.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::goals::{Goal, Goals};
use crate::engine::merge::{Inputs, Resolution, Scope};
use crate::engine::model::EksView;
use crate::engine::record::{Books, OwnedEntry};

/// `released` are the vital entries that are being left as foreign.
pub fn next_books(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView, released: &BTreeSet<Arc<str>>) -> Books {
    let old = inputs.books;
    let principal = |identity: &str| view.principals.get(identity);
    let may_have_ours = |identity: &str| {
        !view.is_listed || principal(identity).is_some_and(|own| own.ours().is_some() || !own.is_certain())
    };

    let mut books = old.clone();
    books.api_only = inputs.is_api_only();
    books.recovering &= !view.is_complete();
    books.owned.retain(|identity, _| may_have_ours(identity));
    books.orphans.retain(|identity| may_have_ours(identity));
    books
        .left
        .retain(|identity| !view.knows(identity) || principal(identity).is_some_and(|own| own.foreign().is_some()));
    books.left.extend(released.iter().cloned());

    for goal in goals.wanted().filter(|goal| !released.contains(&goal.entry.identity)) {
        if let Some(owned) = entry_for(inputs, goals, view, goal) {
            books.orphans.remove(&goal.entry.identity);
            books.owned.insert(goal.entry.identity.clone(), owned);
        }
    }
    for held in view.principals.values().filter_map(|own| own.ours()) {
        if goals.is_orphan(held) {
            books.orphans.insert(held.identity.clone());
        } else if !books.owned.contains_key(&held.identity) {
            // It is to go, and must not pass for an orphan if that takes a while.
            let fragment = goals.fragment_of(&held.identity).cloned().unwrap_or_default();
            books.orphans.remove(&held.identity);
            books.owned.insert(held.identity.clone(), OwnedEntry { fragment, reason: None, held: None, alone: false });
        }
    }

    for (identity, owned) in &mut books.owned {
        let is_up_to_date = goals.granted(identity).is_some() && owned.held.is_some();
        owned.reason = if is_up_to_date { None } else { goals.reason_for(identity).cloned() };
    }

    books.outranked.clear();
    for (identity, claims) in &goals.desired.resolution.claims_by_identity {
        if claims.ranked.iter().any(|claim| claims.standing.outranks(claim, inputs.policy())) {
            books.outranked.insert(identity.clone());
        }
    }
    books
}

/// `None` if the principal's entry is not ours and is not about to be.
fn entry_for(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView, goal: &Goal<'_>) -> Option<OwnedEntry> {
    let identity = &goal.entry.identity;
    let principal = view.principals.get(identity);
    let may_be_orphan = inputs.books.would_be_orphan(identity) && !view.knows(identity);
    let stays_foreign = principal.is_some_and(|own| own.foreign().is_some())
        && !inputs.policy().adopts(goal.entry, goal.fragment.origin.namespace());
    if may_be_orphan || stays_foreign || view.is_config_map_only() {
        return None;
    }

    let old = inputs.books.owned.get(identity);
    if old.is_none() && inputs.scope == Scope::Revocations {
        return None;
    }
    let ours = principal.filter(|own| own.unread.is_empty()).and_then(|own| own.ours());
    let held = ours.is_some_and(|ours| ours.gives(goal.grant)).then_some(goal.entry.fingerprint);
    // What was last seen is kept only while it is the goal, so that an edit and its revert cannot hide a call.
    let last_seen = old.and_then(|old| old.held).filter(|seen| *seen == goal.entry.fingerprint);
    let Resolution { before, after, .. } = &goals.desired.resolution;
    let is_coming_back = before.get(identity).is_none() && old.is_some_and(|old| old.alone);
    let alone = after.get(identity).is_none() || is_coming_back;

    Some(OwnedEntry { fragment: goal.fragment.origin.id.clone(), reason: None, held: held.or(last_seen), alone })
}
