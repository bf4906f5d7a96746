//! What EKS makes of a claim: whether an access entry can express it, and whether another's overrides it.

use std::sync::Arc;

use super::claim::Claim;
use crate::access::{Grant, Policy, name_not_for_tenants, node_type, permission_set, why_inexpressible};
use crate::engine::merge::inputs::Inputs;
use crate::engine::model::{HeldEntry, RoleFault};
use crate::finding::{Code, Finding, quote};

/// What EKS and aws-auth hold for one principal, as far as that bears on its claims.
#[derive(Clone, Default)]
pub struct AccessEntryState {
    pub other: Option<OtherEntry>,
    /// aws-auth has an entry of ours for it.
    pub is_in_text: bool,
}

/// An access entry that no fragment may simply change.
#[derive(Clone)]
pub enum OtherEntry {
    Foreign(Arc<HeldEntry>),
    /// It is foreign and has outlived its role, so it overrides nothing but is in the way.
    Dead(RoleFault),
    Orphan(Arc<HeldEntry>),
    /// One outranked the claims when EKS was last read.
    Unread,
}

/// What ranking needs to know of EKS.
#[derive(Default)]
pub struct OtherEntries {
    pub by_identity: Vec<(Arc<str>, OtherEntry)>,
    /// The cluster does not read aws-auth, so a foreign entry there must not cost anybody an access entry.
    pub ignores_foreign_text: bool,
}

impl OtherEntries {
    pub fn find(inputs: &Inputs<'_>) -> Self {
        let mut others = Self::default();
        let Some(view) = inputs.eks() else { return others };
        others.ignores_foreign_text = inputs.is_api_only() && inputs.policy().writes_access_entries();
        for identity in inputs.eks_record.outranked.iter().filter(|identity| !view.knows(identity)) {
            others.by_identity.push((identity.clone(), OtherEntry::Unread));
        }
        for (identity, principal) in &view.principals {
            let other = match (principal.foreign(), principal.role_fault(), principal.ours()) {
                (Some(_), Some(fault), _) => OtherEntry::Dead(fault),
                (Some(foreign), None, _) => OtherEntry::Foreign(foreign.clone()),
                // Under Observe an entry that we did not make is never changed, whatever its tags say.
                (None, None, Some(ours)) if !inputs.may_change(ours) => OtherEntry::Foreign(ours.clone()),
                (None, _, Some(ours)) if inputs.eks_record.would_be_orphan(identity) => {
                    OtherEntry::Orphan(ours.clone())
                }
                _ => continue,
            };
            others.by_identity.push((identity.clone(), other));
        }
        others
    }
}

impl AccessEntryState {
    /// An error leaves the claim out of both stores. One that `adds` must not cost the mapping its access entry.
    pub fn verdict(&self, claim: &Claim, adds: bool, policy: &Policy) -> Option<Finding> {
        policy.access_entries?;
        let grant = claim.entry.grant.as_ref().filter(|grant| !permission_set::is_stand_in(&grant.arn))?;
        let form = self.check_form(claim, grant, adds, policy);
        if form.as_ref().is_some_and(Finding::is_error) {
            return form;
        }
        // A node role is meant to have a foreign entry, and it then needs none of ours.
        if self.other.is_some() { self.check_other(claim, grant, policy) } else { form }
    }

    /// Whether a claim is left out because of the other access entry.
    pub fn outranks(&self, claim: &Claim, policy: &Policy) -> bool {
        self.other.is_some()
            && self.verdict(claim, claim.adds, policy).is_some_and(|finding| finding.code == Code::Conflict)
    }

    fn check_form(&self, claim: &Claim, grant: &Grant, adds: bool, policy: &Policy) -> Option<Finding> {
        if !policy.writes_access_entries() {
            return None;
        }
        let who = || quote(&grant.arn);
        let is_tenants = !claim.origin.trusted;
        if is_tenants && let Some(name) = name_not_for_tenants(grant) {
            let message = format!(
                "the name {} for {} can begin with arn:, aws:, amazon: or iam:, which tenants may not use beside access entries; choose another",
                quote(name),
                who()
            );
            let finding = Finding::error(Code::Inexpressible, message);
            return Some(if claim.is_live { finding.softened() } else { finding });
        }

        let why = why_inexpressible(grant, grant.full_arn.as_deref())?;
        let finding = Finding::error(Code::Inexpressible, format!("{} gets no access entry: {why}", who()));
        let has_nowhere_to_go = policy.leaves_aws_auth() && !self.is_in_text;
        // One tenant's group would otherwise cost every team the shared role's access entry.
        let harms_others = adds || (is_tenants && policy.shares(&claim.entry));
        let is_refused = !claim.is_live && (has_nowhere_to_go || harms_others);
        Some(if is_refused { finding } else { finding.softened() })
    }

    fn check_other(&self, claim: &Claim, grant: &Grant, policy: &Policy) -> Option<Finding> {
        let who = || quote(&grant.arn);
        let differs = || {
            let message =
                format!("{} already has a different, foreign access entry, which wins; remove one of the two", who());
            let code = if policy.writes_access_entries() { Code::Conflict } else { Code::Overridden };
            let finding = Finding::error(code, message);
            if policy.writes_access_entries() { finding } else { finding.softened() }
        };
        match self.other.as_ref()? {
            OtherEntry::Unread if claim.is_live => None,
            OtherEntry::Unread => Some(differs()),
            OtherEntry::Dead(fault) => Some(Finding::warning(
                Code::RoleReplaced,
                format!("{} has a foreign access entry, and {}", who(), fault.describe()),
            )),
            OtherEntry::Foreign(held) if grant.is_for_nodes() && held.stands_in_for(grant) => None,
            // The mapping stays in aws-auth, where it is needed if the entry is deleted.
            OtherEntry::Foreign(held) if grant.is_for_nodes() && held.grant.is_for_nodes() => {
                Some(Finding::warning(Code::Overridden, wrong_node_type(held, grant)))
            }
            OtherEntry::Foreign(held) if !agrees(held, grant, policy) => Some(differs()),
            OtherEntry::Foreign(_)
                if policy.writes_access_entries() && policy.adopts(&claim.entry, claim.origin.namespace()) =>
            {
                None
            }
            OtherEntry::Foreign(_) => {
                let message = format!(
                    "{} repeats a foreign access entry, which will outlast this fragment; list it in adoptArns to take it over",
                    who()
                );
                Some(Finding::warning(Code::Overridden, message))
            }
            OtherEntry::Orphan(held) => {
                let is_the_owner = claim.origin.trusted
                    || self.is_in_text
                    || policy.shares(&**held)
                    || grant.gives_no_more_than(&held.grant);
                let message = format!(
                    "{} has a different access entry that is an orphan; give the same mapping first, or have that entry deleted",
                    who()
                );
                (!is_the_owner).then(|| Finding::error(Code::Conflict, message))
            }
        }
    }
}

fn agrees(held: &HeldEntry, grant: &Grant, policy: &Policy) -> bool {
    if !policy.shares(held) {
        return held.gives(grant);
    }
    let has_username = grant.username.is_empty() || held.has_username(&grant.username);
    has_username && grant.group_set().is_subset(&held.grant.group_set())
}

/// What to say of a node mapping that an access entry of another type overrides.
pub fn wrong_node_type(held: &HeldEntry, grant: &Grant) -> String {
    format!(
        "{} has an access entry of the type {}, which wins, but its mapping needs {}; make the entry again with that type",
        quote(&held.arn),
        held.kind,
        node_type(grant)
    )
}
