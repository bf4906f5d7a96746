//! One fragment's claim to one principal, and what it is ranked by.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::access::{Policy, Tenant};
use crate::engine::fragment::FragmentOrigin;
use crate::format::Entry;

/// One entry that one fragment asks for.
#[derive(Clone)]
pub struct Claim {
    pub origin: Arc<FragmentOrigin>,
    pub entry: Arc<Entry>,
    /// Where its fragment is among those of a merge. It means nothing for the claim in a request.
    pub(super) position: usize,
    /// This very entry of this fragment is in the target.
    pub is_live: bool,
    /// Some entry of this fragment for this principal is in the target.
    pub maps_principal: bool,
    /// Another fragment of its namespace had the principal until now, as before a rename.
    pub is_successor: bool,
    /// The policy lets its namespace map the principal.
    pub is_permitted: bool,
}

impl Claim {
    /// `live` are the fragment's entries for the same principal that are in the target now. `passes_policy`
    /// says that the policy has no objection to the fragment as a whole.
    pub fn new<'a>(
        origin: &Arc<FragmentOrigin>,
        entry: &Arc<Entry>,
        live: impl Iterator<Item = &'a Arc<Entry>>,
        passes_policy: bool,
        policy: &Policy,
    ) -> Self {
        let mut live = live.peekable();
        Self {
            origin: origin.clone(),
            entry: entry.clone(),
            position: 0,
            maps_principal: live.peek().is_some(),
            is_live: live.any(|own| own.fingerprint == entry.fingerprint),
            is_successor: false,
            is_permitted: passes_policy || origin.trusted || Tenant::new(policy, origin.namespace()).may_map(entry),
        }
    }

    /// Sorts the best claim first.
    pub fn rank(&self) -> impl Ord {
        let origin = &self.origin;
        let merits = [origin.trusted, self.is_permitted, self.is_live, self.maps_principal, self.is_successor];
        (Reverse(merits), &origin.age, &origin.id, &origin.key)
    }

    /// Whether it may wait for `other` to go, where otherwise the two would conflict.
    pub(super) fn may_wait_for(&self, other: &Self) -> bool {
        if self.entry.grant.is_some() {
            return self.origin.may_succeed(&other.origin);
        }
        self.origin.is_regenerated_from(&other.origin)
    }

    pub(super) fn username(&self) -> &str {
        self.entry.grant.as_ref().map_or("", |grant| &grant.username)
    }
}
