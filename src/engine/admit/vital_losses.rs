//! Warns of the entries that an edit drops but that will stay, and of node mappings that will not.

use std::collections::HashSet;
use std::sync::Arc;

use super::lock_out::node_mapping_lost;
use crate::engine::effective::vital::{self, Change, Loss};
use crate::engine::effective::{Access, AccessTable, Outlook, only_unchecked_admins};
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::model::{MergeTarget, Snapshot};
use crate::engine::pipeline::{MergeResult, eks_facts};
use crate::finding::{Code, Finding, quote};
use crate::format::Table;
use crate::k8s::ObjectRef;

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
        let mut findings = self.outlasting_entries();
        if !self.old.entries.iter().any(|(entry, _)| policy.protects(entry) || vital::may_be_last(entry)) {
            return findings;
        }

        let is_aws_auth = self.merge.id.as_ref().is_some_and(ObjectRef::is_aws_auth);
        let eks = if is_aws_auth { eks_facts(snapshot, Some(self.merge)) } else { Default::default() };
        let outlook = self.merge.access_entries.outlook.as_ref();
        let edited_text = self.applied_to(&self.merge.after);
        let edited_outlook = outlook
            .filter(|_| policy.writes_access_entries())
            .map(|outlook| Outlook { goals: self.applied_to(&outlook.goals), kept: outlook.kept.clone() });
        let before = AccessTable::planned(&self.merge.after, eks, outlook);
        let after = AccessTable::planned(&edited_text, eks, edited_outlook.as_ref().or(outlook));

        let admins_left = after.admins(policy);
        let change = Change { before, after, admins_left: &admins_left, policy };
        let losses = vital::losses(&change, |_| true, |old: &Access<'_>| after.get(old.identity).is_none());
        findings.extend(losses.iter().map(stays));
        findings.extend(vital::other_node_losses(&change, &losses).iter().map(node_mapping_lost));
        if before.admins(policy).iter().any(|admin| !after.is_admin(admin.identity)) {
            findings.extend(only_unchecked_admins(&admins_left));
        }
        findings
    }

    /// Warns of each principal that the edit drops, and that has a foreign entry too.
    fn outlasting_entries(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (entry, _) in &self.old.entries {
            let Some(claims) = self.merge.claims_by_identity.get(&entry.identity) else { continue };
            if !claims.has_foreign() || entry.grant.is_none() {
                continue;
            }
            let is_live = claims.ranked.iter().any(|claim| claim.is_live && claim.origin.is(self.origin));
            if is_live && !self.new.entries.iter().any(|(new, _)| new.identity == entry.identity) {
                let message =
                    format!("{} also has a foreign entry, so this edit does not end its access", quote(entry.label()));
                findings.push(Finding::warning(Code::LeftForeign, message));
            }
        }
        findings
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
        let mut mappings = claims.ranked.iter().filter(|claim| claim.is_live && !claim.only_adds());
        let has_other_fragment = mappings.any(|claim| !claim.origin.is(self.origin));
        claims.foreign.is_empty() && !has_other_fragment
    }
}

fn stays(loss: &Loss<'_>) -> Finding {
    let message = format!(
        "{} is {}, so it will not be revoked but stay as a foreign entry",
        quote(loss.access.arn()),
        loss.vital.describe()
    );
    Finding::warning(Code::VitalEntry, message)
}
