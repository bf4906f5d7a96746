//! What the next record says about access entries.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::goals::{Goal, Goals};
use crate::engine::merge::{Inputs, Resolution, Scope};
use crate::engine::model::{EksView, HeldEntry};
use crate::engine::record::{EksRecord, OwnedEntry};

/// `released` are the vital entries that are being left as foreign.
pub fn next_record(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView, released: &BTreeSet<Arc<str>>) -> EksRecord {
    let old = inputs.eks_record;
    let principal = |identity: &str| view.principals.get(identity);
    let may_have_ours = |identity: &str| {
        let is_in_doubt = !view.is_listed || view.unseen.contains(identity);
        is_in_doubt || principal(identity).is_some_and(|own| own.ours().is_some() || !own.is_certain())
    };

    let mut eks_record = old.clone();
    eks_record.api_only = inputs.is_api_only();
    eks_record.recovering &= !view.is_complete();
    eks_record.owned.retain(|identity, _| may_have_ours(identity));
    eks_record.orphans.retain(|identity| may_have_ours(identity));
    eks_record.foreign_first = foreign_first(inputs, goals, view);
    eks_record.left_foreign = left_foreign(inputs, goals, view, &eks_record.foreign_first);
    eks_record.left_foreign.extend(released.iter().cloned());

    for goal in goals.wanted().filter(|goal| !released.contains(&goal.entry.identity)) {
        if let Some(owned) = entry_for(inputs, goals, view, goal) {
            eks_record.orphans.remove(&goal.entry.identity);
            eks_record.owned.insert(goal.entry.identity.clone(), owned);
        }
    }
    for held in view.principals.values().filter_map(|own| own.ours()) {
        let identity = &held.identity;
        let keeps_its_tag = released.contains(identity) && !inputs.policy().writes_access_entries();
        if goals.is_orphan(held) || keeps_its_tag {
            eks_record.owned.remove(identity);
            eks_record.orphans.insert(identity.clone());
            continue;
        }
        // One that is to go must not pass for an orphan if that takes a while.
        let to_go = || {
            let fragment = goals.fragment_of(identity).cloned().unwrap_or_default();
            OwnedEntry { fragment, reason: None, held: None, entry: None, only_in_eks: false }
        };
        eks_record.orphans.remove(identity);
        eks_record.owned.entry(identity.clone()).or_insert_with(to_go).entry = Some(held.id());
    }

    for (identity, owned) in &mut eks_record.owned {
        let is_up_to_date = goals.granted(identity).is_some() && owned.held.is_some();
        owned.reason = if is_up_to_date { None } else { goals.reason_for(identity).cloned() };
    }

    eks_record.outranked.clear();
    for (identity, claims) in &goals.desired.resolution.claims_by_identity {
        if claims.ranked.iter().any(|claim| claims.access_entry.outranks(claim, inputs.policy())) {
            eks_record.outranked.insert(identity.clone());
        }
    }
    eks_record
}

/// `None` if the principal's entry is not ours and is not about to be.
fn entry_for(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView, goal: &Goal<'_>) -> Option<OwnedEntry> {
    let identity = &goal.entry.identity;
    let principal = view.principals.get(identity);
    let may_be_orphan = inputs.eks_record.would_be_orphan(identity) && !view.knows(identity);
    let stays_foreign = principal.is_some_and(|own| own.foreign().is_some())
        && !inputs.policy().adopts(goal.entry, goal.fragment.origin.namespace());
    if may_be_orphan || stays_foreign || view.is_config_map_only() {
        return None;
    }

    let old = inputs.eks_record.owned.get(identity);
    if old.is_none() && inputs.scope == Scope::Revocations {
        return None;
    }
    let ours = principal.filter(|own| own.unread.is_empty()).and_then(|own| own.ours());
    let held = ours.is_some_and(|ours| ours.gives(goal.grant)).then_some(goal.entry.fingerprint);
    // What was last seen is kept only while it is the goal, so that an edit and its revert cannot hide a call.
    let last_seen = old.and_then(|old| old.held).filter(|seen| *seen == goal.entry.fingerprint);
    let Resolution { before, after, .. } = &goals.desired.resolution;
    let is_coming_back = before.get(identity).is_none() && old.is_some_and(|old| old.only_in_eks);
    let only_in_eks = after.get(identity).is_none() || is_coming_back;

    let fragment = goal.fragment.origin.id.clone();
    let entry = old.and_then(|old| old.entry);
    Some(OwnedEntry { fragment, reason: None, held: held.or(last_seen), entry, only_in_eks })
}

/// The principals whose foreign entries were there before they were granted anything. Without this, a tenant
/// could repeat a foreign entry, delete its fragment, and so raise the alert for remaining access.
fn foreign_first(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView) -> BTreeSet<Arc<str>> {
    let mut first = BTreeSet::new();
    for goal in goals.all() {
        let identity = &goal.entry.identity;
        let has_foreign = view.principals.get(identity).is_some_and(|own| own.foreign().is_some());
        if !has_foreign && view.knows(identity) {
            continue;
        }
        if inputs.eks_record.foreign_first.contains(identity) || goals.is_newly_granted(identity) {
            first.insert(identity.clone());
        }
    }
    first
}

/// The foreign entries that hold a grant of ours, apart from those that are being released.
fn left_foreign(
    inputs: &Inputs<'_>,
    goals: &Goals<'_>,
    view: &EksView,
    foreign_first: &BTreeSet<Arc<str>>,
) -> BTreeSet<Arc<str>> {
    let old = inputs.eks_record;
    let mut left = old.left_foreign.clone();
    left.retain(|identity| !view.is_listed || view.principals.get(identity).is_some_and(|own| !own.is_certain()));
    for held in view.principals.values().filter_map(|own| own.foreign()) {
        let identity = &held.identity;
        let is_copy = goals.granted(identity).is_some_and(|goal| held.gives(goal.grant));
        let was_ours =
            old.orphans.contains(identity) || old.owned.get(identity).is_some_and(|owned| is_as_recorded(held, owned));
        if old.left_foreign.contains(identity) || was_ours || (is_copy && !foreign_first.contains(identity)) {
            left.insert(identity.clone());
        }
    }
    left
}

/// Whether it is the very entry that had our tag, or gives what that gave.
fn is_as_recorded(held: &HeldEntry, owned: &OwnedEntry) -> bool {
    owned.entry == Some(held.id()) || owned.held == Some(held.grant.clone().into_entry().fingerprint)
}
