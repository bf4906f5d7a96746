//! Who is really mapped to what: the entries that a caller can reach, after shadowing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::format::aws_auth::{Grant, List};
use crate::format::{Entry, EntryFormat};
use crate::k8s::Data;

/// By identity. For a reachable entry, that is also what the authenticator looks up.
#[derive(Clone, Default)]
pub struct Table(BTreeMap<Arc<str>, Arc<Entry>>);

type BeforeAndAfter<'a> = (Option<&'a Arc<Entry>>, Option<&'a Arc<Entry>>);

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

impl Table {
    /// Of two entries for one ARN the last wins, and a role wins over a user.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a Arc<Entry>>) -> Self {
        let mut reachable = Vec::new();
        for entry in entries {
            if let Some(grant) = entry.grant.as_ref().filter(|grant| !grant.arn.is_empty() && grant.is_reachable()) {
                reachable.push((entry.identity.clone(), grant.list, entry.clone()));
            }
        }
        // Of equal keys a map keeps the last, and sorting keeps the order within a list.
        reachable.sort_by_key(|(_, list, _)| Reverse(*list));
        Self(reachable.into_iter().map(|(identity, _, entry)| (identity, entry)).collect())
    }

    /// A key that cannot be parsed maps nobody.
    pub fn of(data: &Data) -> Self {
        let listings: Vec<_> =
            List::ALL.iter().filter_map(|list| list.read_target(data.get(list.key())?).ok()).collect();
        Self::new(listings.iter().flat_map(|listing| &listing.entries))
    }

    pub fn get(&self, identity: &str) -> Option<&Arc<Entry>> {
        self.0.get(identity)
    }

    pub fn grant(&self, identity: &str) -> Option<&Grant> {
        self.0.get(identity)?.grant.as_ref()
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.0.values()
    }

    fn matching(&self, test: fn(&Grant) -> bool) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries().filter(move |entry| entry.grant.as_ref().is_some_and(test))
    }

    /// For each kind of mapping that somebody must have and nobody has in `after`, those who had it.
    pub fn last_holders_lost(&self, after: &Self) -> Vec<(Vital, Vec<&Arc<Entry>>)> {
        let needed = [
            (Vital::LastEc2NodeMapping, Grant::is_for_ec2_nodes as fn(&Grant) -> bool),
            (Vital::LastNodeMapping, Grant::is_for_nodes),
            (Vital::LastAdmin, Grant::is_for_admins),
        ];
        let lost = needed.into_iter().filter(|(_, test)| after.matching(*test).next().is_none());
        lost.map(|(vital, test)| (vital, self.matching(test).collect::<Vec<_>>()))
            .filter(|(_, holders)| !holders.is_empty())
            .collect()
    }

    /// The node mappings that `after` lacks, but for those among the `vital` losses.
    pub fn node_mappings_lost(&self, after: &Self, vital: &[(&Arc<Entry>, Vital)]) -> Vec<&Arc<Entry>> {
        let is_kept = |entry: &Entry| after.grant(&entry.identity).is_some_and(Grant::is_for_nodes);
        let is_vital = |entry: &Entry| vital.iter().any(|(vital, _)| vital.identity == entry.identity);
        self.matching(Grant::is_for_nodes).filter(|entry| !is_kept(entry) && !is_vital(entry)).collect()
    }

    pub fn may_be_vital(entry: &Entry) -> bool {
        entry.grant.as_ref().is_some_and(|grant| grant.is_for_nodes() || grant.is_for_admins())
    }

    /// The vital entries that `after` lacks. `protected` says whether going from one entry to
    /// another, or to none, harms a protected principal.
    pub fn vital_losses(
        &self,
        after: &Self,
        protected: impl Fn(&Entry, Option<&Entry>) -> bool,
    ) -> Vec<(&Arc<Entry>, Vital)> {
        let mut lost = self.last_holders_lost(after);
        // Keeping the mapping for EC2 nodes keeps a node mapping too.
        if lost.iter().any(|(vital, _)| *vital == Vital::LastEc2NodeMapping) {
            lost.retain(|(vital, _)| *vital != Vital::LastNodeMapping);
        }
        let last = lost.into_iter().filter_map(|(vital, mut holders)| Some((holders.pop()?, vital)));
        let harmed = self.entries().filter(|entry| protected(entry, after.get(&entry.identity).map(|new| &**new)));
        last.chain(harmed.map(|entry| (entry, Vital::Protected))).collect()
    }

    /// Each principal whose mapping differs, with its entry here and in `after`.
    pub fn changes<'a>(&'a self, after: &'a Self) -> Vec<BeforeAndAfter<'a>> {
        let changed = self.entries().map(|old| (Some(old), after.get(&old.identity)));
        let added = after.entries().filter(|new| self.get(&new.identity).is_none()).map(|new| (None, Some(new)));
        let mut changes: Vec<_> =
            changed.chain(added).filter(|(old, new)| old.map(|old| old.terms) != new.map(|new| new.terms)).collect();
        changes.sort_by_key(|(old, new)| old.or(*new).map(|entry| &entry.identity));
        changes
    }
}
