//! The access entries whose loss would lock people out. Only admins who can log in now count, in either store.

use super::goals::Goals;
use crate::access::Grant;
use crate::engine::merge::Inputs;
use crate::engine::model::{EksView, HeldEntry};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admins {
    /// Somebody is an admin now and stays one.
    OneStays,
    /// Somebody is about to become one, or may turn out to be once EKS is read.
    OneMayCome,
    NoneLeft,
}

impl Admins {
    pub fn find(goals: &Goals<'_>, view: &EksView) -> Self {
        let in_text = goals.desired.resolution.after.matching(Grant::is_for_admins).map(|entry| &entry.identity);
        let is_admin = |grant: Option<&Grant>| grant.is_some_and(Grant::is_for_admins);
        let mut may_come = !view.is_complete();
        for identity in in_text.chain(view.principals.keys()).chain(goals.wanted().map(|goal| &goal.entry.identity)) {
            let principal = view.principals.get(identity);
            let held = principal.and_then(|principal| principal.working());
            let now = held.map_or(goals.text_now(identity), |held| Some(&held.grant));
            let after = match held {
                Some(held) if !held.is_ours || goals.is_left_as_it_is(held) => Some(&held.grant),
                _ => goals.get(identity).map(|goal| goal.grant).or(goals.text_after(identity)),
            };
            if !is_admin(after) {
                continue;
            }
            if is_admin(now) && principal.is_none_or(|principal| principal.is_certain()) {
                return Self::OneStays;
            }
            may_come |= principal.is_none_or(|principal| principal.refusal.is_none() && principal.role_fault.is_none());
        }
        if may_come { Self::OneMayCome } else { Self::NoneLeft }
    }
}

/// Whether a principal in `protectedArns` would be left with nothing, or go to a tenant that never had it.
pub fn harms_protected(inputs: &Inputs<'_>, goals: &Goals<'_>, held: &HeldEntry) -> bool {
    let policy = inputs.policy();
    if !policy.protects(held) {
        return false;
    }
    let Some(goal) = goals.get(&held.identity) else { return goals.text_after(&held.identity).is_none() };
    let owner = inputs.eks_record.owned.get(&held.identity).map(|owned| &owned.fragment.object.name.namespace);
    let is_stranger = goal.fragment.origin.tenant().zip(owner).is_some_and(|(tenant, owner)| tenant != owner);
    is_stranger && !policy.shares(held) && !held.gives(goal.grant)
}
