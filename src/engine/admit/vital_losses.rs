//! Warns of the entries that an edit drops but that will stay, and of node mappings that will not.

use std::collections::HashSet;
use std::sync::Arc;

use super::lock_out::node_mapping_lost;
use crate::access::vital::{self, Loss};
use crate::engine::effective;
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::model::{MergeTarget, Snapshot};
use crate::engine::pipeline::MergeResult;
use crate::finding::{Code, Finding, quote};
use crate::format::{Entry, Table};

/// One fragment's content as it is merged, and as a request would have it.
pub struct Edit<'a> {
    pub target: &'a MergeTarget,
    pub merge: &'a MergeResult,
    pub origin: &'a FragmentOrigin,
    pub old: &'a Content,
    pub new: &'a Content,
}

impl Edit<'_> {
    pub fn vital_losses(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let policy = &self.target.rules.policy;
        if !self.old.entries.iter().any(|(entry, _)| policy.protects(entry) || vital::may_be_last(entry)) {
            return Vec::new();
        }

        let text = &self.merge.after;
        let edited = self.applied_to(text);
        let losses = self.losses(text, &edited, |_| true);
        let mut findings: Vec<_> = losses.iter().map(stays).collect();
        findings
            .extend(vital::other_node_losses(text, &edited, &losses).into_iter().map(|entry| node_mapping_lost(entry)));
        if policy.leaves_aws_auth() {
            findings.extend(self.losses_in_eks(snapshot));
        }
        findings
    }

    /// The same for the mappings that have left aws-auth, whose access entries are spared in the same way.
    fn losses_in_eks(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let text = &self.merge.after;
        let both_stores = effective::planned(snapshot, Some(self.merge), text);
        let is_foreign = |entry: &&Arc<Entry>| {
            let principal = snapshot.eks.as_ref().and_then(|view| view.principals.get(&entry.identity));
            principal.is_some_and(|principal| principal.foreign().is_some())
        };
        let edited = self.applied_to(&both_stores);
        let edited = Table::new(edited.entries().chain(both_stores.entries().filter(is_foreign)));
        let has_moved = |entry: &Entry| text.get(&entry.identity).is_none();
        self.losses(&both_stores, &edited, has_moved).iter().map(stays).collect()
    }

    fn losses<'t>(&self, before: &'t Table, after: &Table, can_keep: impl Fn(&Entry) -> bool) -> Vec<Loss<'t, Entry>> {
        let policy = &self.target.rules.policy;
        vital::losses(before, after, can_keep, |old| policy.protects(old) && after.get(&old.identity).is_none())
    }

    fn applied_to(&self, table: &Table) -> Table {
        let identities = self.old.entries.iter().map(|(entry, _)| &entry.identity);
        let dropped: HashSet<_> = identities.filter(|identity| self.is_only_giver_of(identity)).collect();
        let kept = table.entries().filter(|entry| !dropped.contains(&entry.identity));
        Table::new(kept.chain(self.new.entries.iter().map(|(entry, _)| entry)))
    }

    /// Whether neither another writer's entry in aws-auth nor another fragment maps the principal.
    fn is_only_giver_of(&self, identity: &Arc<str>) -> bool {
        let Some(claims) = self.merge.claims_by_identity.get(identity) else { return true };
        let has_other_fragment = claims.ranked.iter().any(|claim| claim.is_live && !claim.origin.is(self.origin));
        claims.foreign.is_empty() && !has_other_fragment
    }
}

fn stays(loss: &Loss<'_, Entry>) -> Finding {
    let message = format!(
        "{} is {}, so it will not be revoked but stay as a foreign entry",
        quote(loss.mapping.label()),
        loss.vital.describe()
    );
    Finding::warning(Code::VitalEntry, message)
}
