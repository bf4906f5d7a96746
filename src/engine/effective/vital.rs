//! The mappings whose loss locks people or nodes out. The guard denies such a loss, the merge spares
//! the mapping, and a fragment's review warns that it will. All three ask [`losses`].

use super::access::Access;
use super::table::AccessTable;
use crate::access::{Grant, Mapping, Policy};

/// An entry whose loss locks people or nodes out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vital {
    LastEc2NodeMapping,
    LastNodeMapping,
    LastAdmin,
    Protected,
}

impl Vital {
    pub fn describe(self) -> &'static str {
        match self {
            Self::LastEc2NodeMapping => "the last node mapping for EC2 nodes",
            Self::LastNodeMapping => "the last node mapping",
            Self::LastAdmin => "the last system:masters mapping",
            Self::Protected => "listed in protectedArns",
        }
    }
}

pub struct Loss<'a> {
    pub access: Access<'a>,
    pub vital: Vital,
}

/// A change from one table to another.
pub struct Change<'a, 'b> {
    pub before: AccessTable<'a>,
    pub after: AccessTable<'b>,
    /// Those of the admins in `after` who can be relied on.
    pub admins_left: &'b [Access<'b>],
    pub policy: &'b Policy,
}

/// What would have to stay for a change to lock nobody out.
///
/// Only access that passes `can_keep` is named. `is_harmed` says whether the change harms a protected principal,
/// which depends on who makes the change.
pub fn losses<'a>(
    change: &Change<'a, '_>,
    can_keep: impl Fn(&Access<'a>) -> bool,
    is_harmed: impl Fn(&Access<'a>) -> bool,
) -> Vec<Loss<'a>> {
    let Change { before, after, admins_left, policy } = change;
    let last_of = |vital: Vital, all: Vec<Access<'a>>| Some(Loss { access: all.into_iter().rfind(&can_keep)?, vital });
    let last_lost = |vital: Vital, test: fn(&Grant) -> bool| {
        if !after.matching(|access| test(access.grant)).is_empty() {
            return None;
        }
        last_of(vital, before.matching(|access| test(access.grant)))
    };
    // Keeping the mapping for EC2 nodes keeps a node mapping too.
    let node = last_lost(Vital::LastEc2NodeMapping, Grant::is_for_ec2_nodes)
        .or_else(|| last_lost(Vital::LastNodeMapping, Grant::is_for_nodes));

    let mut losses = Vec::from_iter(node);
    if admins_left.is_empty() {
        let mut lost = before.matching(|access| access.grant.is_for_admins());
        lost.retain(|admin| admin.is_admin() && !after.is_admin(admin.identity));
        losses.extend(last_of(Vital::LastAdmin, lost));
    }
    if policy.spec.protected_arns.is_empty() {
        return losses;
    }
    for access in before.matching(|access| policy.protects(access)) {
        if is_harmed(&access) && can_keep(&access) {
            losses.push(Loss { access, vital: Vital::Protected });
        }
    }
    losses
}

/// The node mappings that a change takes away, apart from those among `losses`.
pub fn other_node_losses<'a>(change: &Change<'a, '_>, losses: &[Loss<'_>]) -> Vec<Access<'a>> {
    let mut lost = change.before.matching(|access| access.grant.is_for_nodes());
    lost.retain(|node| !change.after.get(node.identity).is_some_and(|after| after.grant.is_for_nodes()));
    lost.retain(|node| !losses.iter().any(|loss| loss.access.identity == node.identity));
    lost
}

/// Whether it is of a kind of which a cluster needs at least one.
pub fn may_be_last(mapping: &impl Mapping) -> bool {
    mapping.grant().is_some_and(|grant| grant.is_for_nodes() || grant.is_for_admins())
}
