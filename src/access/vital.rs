//! The mappings whose loss locks people or nodes out. The guard denies such a loss, the merge spares
//! the mapping, and a fragment's review warns that it will. All three ask [`losses`].

use std::sync::Arc;

use super::grant::{Grant, Mapping};
use super::table::MappingTable;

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

pub struct Loss<'a, M> {
    pub mapping: &'a Arc<M>,
    pub vital: Vital,
}

/// The mappings in `before` that would have to stay for `after` to lock nobody out.
///
/// Only those that pass `can_keep` are named. `harms_protected` says whether a mapping is protected and
/// the change harms it, which depends on who makes the change.
pub fn losses<'a, M: Mapping>(
    before: &'a MappingTable<M>,
    after: &MappingTable<M>,
    can_keep: impl Fn(&M) -> bool,
    harms_protected: impl Fn(&M) -> bool,
) -> Vec<Loss<'a, M>> {
    let last_lost = |vital: Vital, test: fn(&Grant) -> bool| {
        if after.matching(test).next().is_some() {
            return None;
        }
        let mapping = before.matching(test).rfind(|mapping| can_keep(mapping))?;
        Some(Loss { mapping, vital })
    };
    // Keeping the mapping for EC2 nodes keeps a node mapping too.
    let node = last_lost(Vital::LastEc2NodeMapping, Grant::is_for_ec2_nodes)
        .or_else(|| last_lost(Vital::LastNodeMapping, Grant::is_for_nodes));

    let mut losses = Vec::from_iter(node);
    losses.extend(last_lost(Vital::LastAdmin, Grant::is_for_admins));
    for mapping in before.entries().filter(|mapping| harms_protected(mapping) && can_keep(mapping)) {
        losses.push(Loss { mapping, vital: Vital::Protected });
    }
    losses
}

/// The node mappings that `after` lacks, apart from those among `losses`.
pub fn other_node_losses<'a, M: Mapping>(
    before: &'a MappingTable<M>,
    after: &MappingTable<M>,
    losses: &[Loss<'_, M>],
) -> Vec<&'a Arc<M>> {
    let is_kept = |mapping: &M| after.grant(mapping.identity()).is_some_and(Grant::is_for_nodes);
    let is_vital = |mapping: &M| losses.iter().any(|loss| loss.mapping.identity() == mapping.identity());
    before.matching(Grant::is_for_nodes).filter(|mapping| !is_kept(mapping) && !is_vital(mapping)).collect()
}

/// Whether it is of a kind of which a cluster needs at least one.
pub fn may_be_last(mapping: &impl Mapping) -> bool {
    mapping.grant().is_some_and(|grant| grant.is_for_nodes() || grant.is_for_admins())
}
