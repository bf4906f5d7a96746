//! The calls that could lock people out, and whether they may be made now.

use super::goals::Goals;
use crate::engine::effective::{Access, Doubt, Successor};
use crate::engine::merge::Inputs;
use crate::engine::model::{EksView, HeldEntry};

/// Who is left if a call ends an admin. The write to aws-auth can land before the call or after it.
pub fn successor<'a>(inputs: &Inputs<'_>, goals: &Goals<'a>, view: &EksView) -> Successor<'a> {
    // A cluster that is being updated may have stopped reading aws-auth already.
    let counts = |admin: &Access<'_>| admin.in_aws_auth().is_none() || !view.is_updating();
    Successor::find(goals.planned(), &[goals.after_write(), goals.now()], inputs.policy(), counts)
}

pub fn ends_an_admin(goals: &Goals<'_>, identity: &str) -> bool {
    goals.now().is_admin(identity) && !goals.planned().is_admin(identity)
}

/// Whether an admin in aws-auth is overridden by an entry of ours that still lacks its policy.
pub fn is_cut_off(goals: &Goals<'_>, identity: &str) -> bool {
    let is_meant_to_be_admin = goals.get(identity).is_some_and(|goal| goal.grant.is_for_admins());
    if !is_meant_to_be_admin || !goals.text_now(identity).is_some_and(|text| text.is_for_admins()) {
        return false;
    }
    let held = goals.now().get(identity).and_then(|access| access.access_entry());
    held.is_some_and(|held| held.is_ours && !held.is_admin())
}

/// Whether an admin in aws-auth may get its access entry now. That entry has no rights until a second call, so
/// another admin should work meanwhile. Only one who is alone, and will stay alone, goes ahead without.
pub fn may_interrupt(inputs: &Inputs<'_>, goals: &Goals<'_>, identity: &str) -> bool {
    // Whatever keeps that entry from being finished would do the same to the next.
    if goals.wanted().any(|goal| is_cut_off(goals, &goal.entry.identity)) {
        return false;
    }
    let is_other = |admin: &Access<'_>| &**admin.identity != identity;
    let works = |admin: &Access<'_>| !matches!(admin.doubt, Some(Doubt::JustWritten | Doubt::EksUnread));
    if goals.now().admins(inputs.policy()).iter().any(|admin| is_other(admin) && works(admin)) {
        return true;
    }
    let may_work = |admin: &Access<'_>| admin.principal.is_none_or(|principal| principal.refusal.is_none());
    let planned = goals.planned();
    let is_another_coming = planned.admins(inputs.policy()).iter().any(|admin| is_other(admin) && may_work(admin));
    !is_another_coming && !planned.eks.is_incomplete()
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
