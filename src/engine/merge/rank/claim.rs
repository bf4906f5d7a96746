//! One fragment's claim to one principal, and what it is ranked by.

use std::cmp::Reverse;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::access::{Policy, Tenant};
use crate::engine::decide::Fragment;
use crate::engine::decide::additions::{Party, Timed};
use crate::engine::fragment::FragmentOrigin;
use crate::format::Entry;

/// The claims of one fragment, each with its line.
pub(super) type FragmentClaims = Vec<(Claim, u32)>;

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
    /// Present if its fragment expires, and it may so add to another's mapping.
    pub timed: Option<Timed>,
    /// It is no mapping of its own, but adds to one or is meant to. Such claims come last.
    pub adds: bool,
    /// Its fragment's entry for the principal was an addition until now, which gives it no right to the mapping.
    pub(super) was_adding: bool,
    /// No fragment asks for it any more. It is protected, and stays ours until its additions have gone.
    pub(super) is_leaving: bool,
    /// It would be live, if its permission set's role were known.
    pub(super) is_unresolved: bool,
}

impl Claim {
    /// `live` are the fragment's entries for the same principal that are in the target now. `passes_policy`
    /// says that the policy has no objection to the fragment as a whole.
    pub fn new<'a>(
        fragment: &Fragment,
        entry: &Arc<Entry>,
        live: impl Iterator<Item = &'a Arc<Entry>>,
        passes_policy: bool,
        (policy, now): (&Policy, Timestamp),
    ) -> Self {
        let origin = &fragment.origin;
        let mut live = live.peekable();
        let party = Party { origin, entry, was_live: live.peek().is_some() };
        Self {
            timed: fragment.expires().and_then(|end| Timed::of(policy, fragment, party, now, end)),
            adds: false,
            was_adding: fragment.was_adding(&entry.identity),
            is_leaving: false,
            is_unresolved: false,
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
        let [is_live, maps_principal] = [self.is_live, self.maps_principal].map(|own| own && !self.was_adding);
        let merits = [!self.adds, origin.trusted, self.is_permitted, is_live, maps_principal, self.is_successor];
        (Reverse(merits), &origin.age, &origin.id, &origin.key)
    }

    pub fn is_granted(&self) -> bool {
        self.is_live || self.is_unresolved
    }

    /// Whether it gives nothing alone.
    pub fn only_adds(&self) -> bool {
        self.timed.is_some_and(|timed| timed.only_adds)
    }

    pub(super) fn may_add_to(&self, mapping: &Self) -> bool {
        !mapping.is_leaving && self.timed.is_some_and(|timed| timed.may_add(self.party(), mapping.party()))
    }

    /// Whether its tenant had nothing to do with the principal's mapping until now.
    pub(super) fn is_a_strangers(&self) -> bool {
        !self.origin.trusted && !self.is_successor && (!self.maps_principal || self.was_adding)
    }

    pub(super) fn party(&self) -> Party<'_> {
        Party { origin: &self.origin, entry: &self.entry, was_live: self.maps_principal }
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
