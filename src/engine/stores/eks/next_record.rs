//! What the next record says about access entries.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::goals::{Goal, Goals};
use crate::engine::merge::{Inputs, Resolution, Scope};
use crate::engine::model::EksView;
use crate::engine::record::{EksRecord, OwnedEntry};

/// `released` are the vital entries that are being left as foreign.
pub fn next_record(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView, released: &BTreeSet<Arc<str>>) -> EksRecord {
    let old = inputs.eks_record;
    let principal = |identity: &str| view.principals.get(identity);
    let may_have_ours = |identity: &str| {
        !view.is_listed || principal(identity).is_some_and(|own| own.ours().is_some() || !own.is_certain())
    };

    let mut eks_record = old.clone();
    eks_record.api_only = inputs.is_api_only();
    eks_record.recovering &= !view.is_complete();
    eks_record.owned.retain(|identity, _| may_have_ours(identity));
    eks_record.orphans.retain(|identity| may_have_ours(identity));
    eks_record
        .left_foreign
        .retain(|identity| !view.knows(identity) || principal(identity).is_some_and(|own| own.foreign().is_some()));
    eks_record.left_foreign.extend(released.iter().cloned());

    for goal in goals.wanted().filter(|goal| !released.contains(&goal.entry.identity)) {
        if let Some(owned) = entry_for(inputs, goals, view, goal) {
            eks_record.orphans.remove(&goal.entry.identity);
            eks_record.owned.insert(goal.entry.identity.clone(), owned);
        }
    }
    for held in view.principals.values().filter_map(|own| own.ours()) {
        if goals.is_orphan(held) {
            eks_record.orphans.insert(held.identity.clone());
        } else if !eks_record.owned.contains_key(&held.identity) {
            // It is to go, and must not pass for an orphan if that takes a while.
            let fragment = goals.fragment_of(&held.identity).cloned().unwrap_or_default();
            eks_record.orphans.remove(&held.identity);
            eks_record
                .owned
                .insert(held.identity.clone(), OwnedEntry { fragment, reason: None, held: None, only_in_eks: false });
        }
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

    Some(OwnedEntry { fragment: goal.fragment.origin.id.clone(), reason: None, held: held.or(last_seen), only_in_eks })
}
