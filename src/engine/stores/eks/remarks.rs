//! What people should know about access entries: what stays, what is overridden, and what EKS refused.

use super::goals::{Goal, Goals};
use super::vital::is_cut_off;
use crate::access::arn;
use crate::engine::merge::{Inputs, wrong_node_type};
use crate::engine::model::{EksView, HeldEntry, IamStatus, MergeTarget, PrincipalView};
use crate::engine::record::{Cause, EksRecord, FragmentId};
use crate::engine::stores::audit::{Change, Notice};
use crate::finding::{Code, Finding, quote};
use crate::k8s::Place;

#[derive(Default)]
pub struct Remarks {
    /// What keeps the entries from following the fragments.
    pub blockers: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub orphans: Vec<String>,
    /// Each with the position of its fragment.
    pub on_fragments: Vec<(usize, Finding)>,
    /// The fragments that a refusal leaves with access that they no longer give.
    pub stuck: Vec<FragmentId>,
}

/// The same blocker for the status and for the MergeTarget's review.
pub fn missing_flag(target: &MergeTarget) -> Finding {
    let message = "the server was started without --eks-cluster, so no access entry is read, granted or revoked; give it that flag";
    Finding::error(Code::AccessEntriesUnusable, message).at(&field(target))
}

pub fn entries_remain(target: &MergeTarget, eks_record: &EksRecord) -> Finding {
    let message = format!(
        "{} access entries are ours, and nothing revokes them without accessEntries; set it to Observe, wait for Synced and half a minute more, and delete any orphans",
        eks_record.count()
    );
    Finding::error(Code::AccessEntriesRemain, message).at(&field(target))
}

/// Nothing for a command that was simply not asked to read EKS.
pub fn why_not_called(inputs: &Inputs<'_>) -> Option<Finding> {
    if inputs.policy().access_entries.is_none() {
        return Some(entries_remain(inputs.target, inputs.eks_record));
    }
    inputs.snapshot.settings.lacks_eks_cluster.then(|| missing_flag(inputs.target))
}

fn field(target: &MergeTarget) -> Place {
    target.place().key("spec.accessEntries")
}

impl Remarks {
    pub fn new(inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView, over_budget: &[(usize, Finding)]) -> Self {
        let mut remarks = Self::default();
        remarks.note_cluster(inputs, view);
        remarks.note_iam(inputs, view);
        for (identity, principal) in &view.principals {
            remarks.note_refusal(inputs, goals, identity, principal);
            if let Some(foreign) = principal.foreign() {
                remarks.note_overridden(inputs, goals, foreign);
            }
            let Some(ours) = principal.ours() else { continue };
            if goals.is_orphan(ours) && !goals.desired.resolution.asks_for_entry(ours) {
                remarks.orphans.push(format!(
                    "the access entry for {} stays although no selected fragment gives it; bring the fragment back, or delete the entry",
                    quote(&ours.arn)
                ));
            }
            // Under Observe no entry is updated, even if it is all that its principal has.
            if let Some(goal) = goals.granted(identity).filter(|goal| !ours.gives(goal.grant))
                && goals.is_left_as_it_is(ours)
                && inputs.may_change(ours)
            {
                remarks.stuck.push(goal.fragment.origin.id.clone());
            }
            if let (Some(fault), Some(goal)) = (principal.role_fault(), goals.get(identity)) {
                let finding = Finding::error(Code::RoleReplaced, format!("{}: {}", quote(&ours.arn), fault.describe()));
                remarks.on_goal(goals, goal, finding);
            }
        }
        for (position, finding) in over_budget {
            let is_new =
                remarks.on_fragments.last().is_none_or(|last| (last.0, last.1.code) != (*position, finding.code));
            let has_aws_auth = !inputs.policy().leaves_aws_auth() && !inputs.is_api_only();
            if is_new {
                remarks
                    .on_fragments
                    .push((*position, if has_aws_auth { finding.clone().softened() } else { finding.clone() }));
            }
        }
        remarks
    }

    fn note_cluster(&mut self, inputs: &Inputs<'_>, view: &EksView) {
        let writes = inputs.policy().writes_access_entries();
        let finding = if writes && view.is_config_map_only() {
            let message = "the cluster's authentication mode is CONFIG_MAP, so it takes no access entries; change that to API_AND_CONFIG_MAP";
            Finding::error(Code::AccessEntriesUnusable, message)
        } else if !writes && inputs.is_api_only() {
            let message = "the cluster's authentication mode is API, so what is merged into aws-auth gives and revokes nothing; set accessEntries to Only";
            Finding::error(Code::AwsAuthUnread, message)
        } else {
            return;
        };
        self.blockers.push(finding.at(&field(inputs.target)));
    }

    fn note_iam(&mut self, inputs: &Inputs<'_>, view: &EksView) {
        let mut failures = view.principals.values().filter_map(|principal| match &principal.iam {
            IamStatus::Failed(why) => Some(why),
            _ => None,
        });
        let Some(why) = failures.next() else { return };
        let message = format!("a role or user that is gone or was made again may go unnoticed, because {why}");
        self.warnings.push(Finding::warning(Code::Unchecked, message).at(&field(inputs.target)));
    }

    fn note_refusal(&mut self, inputs: &Inputs<'_>, goals: &Goals<'_>, identity: &str, principal: &PrincipalView) {
        let goal = goals.get(identity);
        let Some(refusal) = &principal.refusal else { return };
        let is_overtaken = match (goal, principal.ours()) {
            (Some(goal), Some(ours)) => ours.gives(goal.grant),
            (goal, ours) => goal.is_none() && ours.is_none(),
        };
        if is_overtaken || refusal.goal != goal.map(|goal| goal.entry.fingerprint) {
            return;
        }

        let what = if refusal.took_away { "take access away from" } else { "give access to" };
        let who = quote(goal.map_or(identity, |goal| goal.arn));
        let message = if is_cut_off(goals, identity) {
            format!(
                "{who} is no admin until its access entry gets its policy or is deleted, and EKS refused: {}",
                refusal.why
            )
        } else {
            format!("EKS refused to {what} {who}: {}", refusal.why)
        };
        let finding = Finding::error(Code::AccessEntryRefused, message);
        match goal {
            Some(goal) if !refusal.took_away && !refusal.is_forbidden => self.on_goal(goals, goal, finding),
            _ => {
                self.blockers.push(finding.at(&field(inputs.target)));
                self.stuck.extend(goals.fragment_of(identity).cloned());
            }
        }
    }

    /// It is only a warning while aws-auth gives the mapping all the same.
    fn on_goal(&mut self, goals: &Goals<'_>, goal: &Goal<'_>, finding: Finding) {
        let has_aws_auth = goals.text_after(&goal.entry.identity).is_some();
        self.on_fragments.push((goal.position, if has_aws_auth { finding.softened() } else { finding }));
    }

    /// For a foreign mapping in aws-auth. One from a fragment has its finding there.
    fn note_overridden(&mut self, inputs: &Inputs<'_>, goals: &Goals<'_>, held: &HeldEntry) {
        let text = goals.text_after(&held.identity).filter(|_| goals.granted(&held.identity).is_none());
        let Some(text) = text.filter(|text| !held.stands_in_for(text)) else { return };
        let message = if text.is_for_nodes() {
            wrong_node_type(held, text)
        } else {
            format!("{} has a different access entry, so its entry here does not count", quote(&held.arn))
        };
        self.warnings.push(Finding::warning(Code::Overridden, message).at(&inputs.record.target.place()));
    }
}

/// A warning for each revocation in aws-auth that a foreign access entry makes void.
pub fn void_revocations(inputs: &Inputs<'_>, changes: &[Change]) -> Vec<Notice> {
    let Some(view) = inputs.eks() else { return Vec::new() };
    let mut notices = Vec::new();
    for change in changes.iter().filter(|change| change.after.is_none() && change.cause != Cause::Moved) {
        if view.principals.get(&*arn::identity(&change.principal)).is_some_and(|own| keeps_access(inputs, own)) {
            let message = format!(
                "{} is gone from aws-auth, but has a foreign access entry and so still has access",
                quote(&change.principal)
            );
            notices.push(Notice { fragment: change.fragment.clone(), reason: "AccessRemains", message });
        }
    }
    notices
}

fn keeps_access(inputs: &Inputs<'_>, principal: &PrincipalView) -> bool {
    principal.working().is_some_and(|held| !inputs.may_change(held))
}
