//! Says what a changed spec would refuse or take away, by merging with it.

use k8s_openapi::jiff::Timestamp;

use crate::access::Policy;
use crate::engine::decide::Fragment;
use crate::engine::effective::AccessTable;
use crate::engine::model::{Resource, Snapshot};
use crate::engine::pipeline::{ClusterState, MergeResult, eks_facts};
use crate::engine::stores::remaining::WhyRemaining;
use crate::finding::{Code, Finding, soften_existing};

pub fn preview(state: &ClusterState, new: &Resource, now: Timestamp) -> Vec<Finding> {
    let name = match new {
        Resource::MergeTarget(target) => Some(&target.name),
        Resource::MergeSource(source) => source.merge_target.as_ref(),
        _ => None,
    };
    let mut snapshot = state.snapshot.clone();
    snapshot.now = now;
    snapshot.put(new.clone());
    let Some(target) = name.and_then(|name| snapshot.targets.get(name)) else { return Vec::new() };
    let before = state.merge(target);
    let after = MergeResult::new(&snapshot, target, Some(&before));

    let mut losses = warnings_for_denial(&snapshot, &before, &after);
    let mut others = Vec::new();
    for fragment in &after.fragments {
        let objections = fragment.objections(target);
        if !fragment.outcome().is_rejected() && objections.is_empty() {
            continue;
        }
        let known = before.fragment(&fragment.origin.key, &fragment.origin.id);
        let known = known.map(|known| known.findings(&before.target)).unwrap_or_default();
        let mut errors = soften_existing(fragment.errors(target), || known.clone());
        errors.retain(Finding::is_error);

        let own_losses: Vec<_> = errors.iter().filter_map(|error| loss(&after, error)).collect();
        if !own_losses.is_empty() {
            losses.extend(own_losses);
        } else if let Some(error) = errors.first() {
            others.push(newly_rejected(fragment, error));
        } else if let Some(objection) = objections.iter().find(|objection| !known.contains(objection)) {
            let fate = if objection.code.is_staged() { "is merged, but the policy objects" } else { "is merged, but" };
            others.push(warning(fate, objection));
        }
    }
    if matches!(new, Resource::MergeTarget(_)) {
        others.extend(after.advice.iter().filter(|advice| advice.code == Code::NoEffect).cloned());
    }
    // A reply has room for few warnings, so what is taken away comes first.
    [losses, others].concat()
}

/// Names what lets a denied principal in all the same, what could not be looked at, and a lock-out.
fn warnings_for_denial(snapshot: &Snapshot, before: &MergeResult, after: &MergeResult) -> Vec<Finding> {
    let policy = &after.target.rules.policy;
    if policy.spec.denied_arns == before.target.rules.policy.spec.denied_arns || policy.spec.denied_arns.is_empty() {
        return Vec::new();
    }
    let denied = after.remaining.iter().filter(|remaining| remaining.why == WhyRemaining::Denied);
    let mut warnings: Vec<_> = denied.map(|remaining| remaining.finding.clone()).collect();

    let place = after.target.place().key("spec.policy.deniedArns");
    if has_admin(snapshot, before) && !has_admin(snapshot, after) {
        let message = "this denies the last admin that is known; make sure that somebody else can log in as one";
        warnings.push(Finding::warning(Code::VitalEntry, message).at(&place));
    }
    if let Some(why) = why_access_entries_are_unread(snapshot, policy) {
        let message = format!(
            "{why}, so an access entry may still let a denied principal in; ask mergegate explain --eks-cluster"
        );
        warnings.push(Finding::warning(Code::Unchecked, message).at(&place));
    }
    warnings
}

fn has_admin(snapshot: &Snapshot, merge: &MergeResult) -> bool {
    let eks = eks_facts(snapshot, Some(merge));
    let planned = AccessTable::planned(&merge.after, eks, merge.access_entries.outlook.as_ref());
    !planned.admins(&merge.target.rules.policy).is_empty()
}

/// Nothing where there is no sign that the cluster has access entries.
fn why_access_entries_are_unread(snapshot: &Snapshot, policy: &Policy) -> Option<&'static str> {
    let Some(view) = &snapshot.eks else {
        let lacks_flag = policy.access_entries.is_some() && snapshot.settings.lacks_eks_cluster;
        return lacks_flag.then_some("the server has no --eks-cluster");
    };
    if view.is_complete() && view.failure.is_none() {
        return None;
    }
    Some(if policy.access_entries.is_some() { "EKS has not been read in full" } else { "accessEntries is not set" })
}

/// The warning for an error that should take an entry away.
fn loss(merge: &MergeResult, error: &Finding) -> Option<Finding> {
    let fate = match error.code {
        Code::Revoked | Code::DeniedArn if merge.plan.withheld.is_some() => {
            "loses an entry once the target can be written"
        }
        Code::Revoked | Code::DeniedArn if merge.access_entries.is_held_up() => {
            "loses an entry, but any access entry only once EKS can be called"
        }
        Code::Revoked | Code::DeniedArn => "loses an entry",
        Code::LeftForeign => "keeps an entry",
        _ => return None,
    };
    Some(warning(fate, error))
}

fn newly_rejected(fragment: &Fragment, error: &Finding) -> Finding {
    if error.code == Code::KeyUnreachable {
        return error.clone().softened();
    }
    if fragment.decision.live().is_some() {
        return warning("no longer passes; its live entries stay", error);
    }
    warning("does not pass and will not be merged", error)
}

fn warning(fate: &str, cause: &Finding) -> Finding {
    Finding { code: Code::NoLongerPasses, message: format!("{fate}: {}", cause.message), ..cause.clone().softened() }
}
