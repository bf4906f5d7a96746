//! Where the access entries that have our tag are heading.

use std::collections::HashSet;
use std::sync::Arc;

use super::entries::Resolution;
use super::entry_key::EntryKeys;
use crate::access::List;
use crate::engine::decide::{Fragment, FragmentState};
use crate::engine::effective::Outlook;
use crate::engine::merge::inputs::{Action, GatheredKey, Inputs};
use crate::engine::model::HeldEntry;
use crate::engine::record::FragmentId;
use crate::format::{Entry, Table};

/// Before anything is ranked: the entries that stay as they are unless a fragment grants their principals.
pub fn without_grants(inputs: &Inputs<'_>, keys: &[GatheredKey<'_>], fragments: &[Fragment]) -> Outlook {
    let mut outlook = Outlook::default();
    let Some(view) = inputs.eks() else { return outlook };
    let frozen = frozen_fragments(keys, fragments);
    for held in view.principals.values().filter_map(|principal| principal.ours()) {
        let owner = inputs.eks_record.owned.get(&held.identity).map(|owned| &owned.fragment);
        let is_frozen = owner.is_some_and(|owner| frozen.contains(owner)) && !inputs.policy().denies(&**held);
        if is_frozen || may_be_orphan(inputs, held) {
            outlook.kept.insert(held.identity.clone());
        }
    }
    outlook
}

/// Whether an entry with our tag stays although no fragment gives it.
pub fn may_be_orphan(inputs: &Inputs<'_>, held: &HeldEntry) -> bool {
    if !inputs.may_change(held) {
        return true;
    }
    inputs.action == Action::Merge && inputs.eks_record.would_be_orphan(&held.identity) && !inputs.policy().denies(held)
}

/// The fragments whose key cannot be parsed, so that nobody knows what they give.
fn frozen_fragments<'a>(keys: &[GatheredKey<'_>], fragments: &'a [Fragment]) -> HashSet<&'a FragmentId> {
    let mut frozen = HashSet::new();
    for key in keys.iter().filter(|key| key.is_frozen && List::of_key(&key.name).is_some()) {
        for fragment in &fragments[key.range.clone()] {
            if fragment.state != FragmentState::Revoked && !fragment.outcome().is_expired() {
                frozen.insert(&fragment.origin.id);
            }
        }
    }
    frozen
}

/// Adds what ranking has granted, and gives all of that, whichever store takes it.
pub fn add_grants(inputs: &Inputs<'_>, keys: &EntryKeys, resolution: &Resolution, outlook: &mut Outlook) -> Table {
    let granted = Table::new(keys.values().flat_map(|key| &key.desired));
    let writes = inputs.policy().writes_access_entries();
    let mut goals: Vec<&Arc<Entry>> = Vec::new();
    for entry in granted.entries() {
        let identity = &entry.identity;
        if writes && resolution.claims_by_identity.get(identity).is_some_and(|claims| claims.can_express(entry)) {
            goals.push(entry);
        }
        let is_owned = inputs.eks_record.owned.contains_key(identity);
        if !writes && is_owned && inputs.is_api_only() {
            // There is no aws-auth to go back to.
            outlook.kept.insert(identity.clone());
        } else if writes || is_owned {
            outlook.kept.remove(identity);
        }
    }
    outlook.goals = Table::new(goals);
    granted
}
