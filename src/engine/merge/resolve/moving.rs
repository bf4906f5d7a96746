//! Under `accessEntries: Only`, takes out of aws-auth what access entries hold.

use std::sync::Arc;

use super::entries::{EntryKeys, Resolution, table_after};
use crate::engine::merge::inputs::Inputs;
use crate::format::Entry;

/// A mapping leaves the text only once its access entry is seen to work, and one that is not there never enters it.
pub fn move_out(inputs: &Inputs<'_>, keys: &mut EntryKeys, resolution: &mut Resolution) {
    let is_confirmed = |entry: &Entry| {
        let principal = inputs.eks().and_then(|view| view.principals.get(&entry.identity));
        let held = principal.filter(|principal| principal.is_certain()).and_then(|principal| principal.working());
        held.zip(entry.grant.as_ref()).is_some_and(|(held, grant)| held.gives(grant))
    };
    let moves = |entry: &Arc<Entry>| {
        let Some(claims) = resolution.claims_by_identity.get(&entry.identity) else { return false };
        claims.can_express(entry) && (!claims.standing.is_in_text || is_confirmed(entry))
    };
    for key in keys.values_mut() {
        (key.moved, key.desired) = std::mem::take(&mut key.desired).into_iter().partition(moves);
    }
    resolution.after = table_after(keys);
}
