//! Whether a target is known to hold what its accepted fragments say. The condition `Synced` and the
//! gauge both come from here, so they cannot disagree.

use std::time::Duration;

use crate::engine::model::MergeTarget;
use crate::engine::pipeline::{MergeResult, Phase};
use crate::engine::stores::MappingStore;
use crate::engine::stores::remaining::{Remaining, WhyRemaining};
use crate::engine::stores::text::Withheld;
use crate::finding::{Code, Finding, listed};
use crate::k8s::ObjectRef;

/// The type of the condition.
pub(super) const SYNCED: &str = "Synced";
/// A change that has waited for this long is stuck, whether or not anything has said why.
pub const LONGEST_LAG: Duration = Duration::from_secs(30);

/// What this replica knows about a MergeTarget's writes, beyond what its merge says.
#[derive(Default)]
pub struct Health {
    pub write_failure: Option<String>,
    /// How long the oldest change has waited that is not known to be in the target.
    pub lag: Option<Duration>,
    /// For how long one change after another has been on its way, under the present spec.
    pub busy_for: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Synced {
    Yes,
    /// A change is on its way, and not yet late.
    Soon,
    No(SyncCause, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncCause {
    InvalidSpec,
    WatchFailing,
    WriteFailed,
    EksFailing,
    Behind,
    Suspended,
    Blocked,
    AccessRemains,
}

impl SyncCause {
    const ALL: [Self; 8] = [
        Self::InvalidSpec,
        Self::WatchFailing,
        Self::WriteFailed,
        Self::EksFailing,
        Self::Behind,
        Self::Suspended,
        Self::Blocked,
        Self::AccessRemains,
    ];

    /// What the leader last reported. Only the leader writes, so no other replica can know that a write fails.
    pub fn reported_for(target: &MergeTarget) -> Option<Self> {
        let condition = target.status.conditions.iter().find(|condition| condition.type_ == SYNCED)?;
        Self::ALL.into_iter().find(|cause| cause.name() == condition.reason)
    }

    /// The condition's reason.
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidSpec => "invalidSpec",
            Self::WatchFailing => "watchFailing",
            Self::WriteFailed => "writeFailed",
            Self::EksFailing => "eksFailing",
            Self::Behind => "behind",
            Self::Suspended => "suspended",
            Self::Blocked => "blocked",
            Self::AccessRemains => "accessRemains",
        }
    }

    /// Whether every change waits for it. With any other cause, most are merged as usual.
    pub fn holds_up_everything(self) -> bool {
        matches!(self, Self::WatchFailing | Self::WriteFailed | Self::EksFailing | Self::Behind | Self::Suspended)
    }
}

/// `merge` is the newest, which may have been made for an earlier version of `target`.
pub fn assess(target: &MergeTarget, merge: &MergeResult, health: &Health) -> Synced {
    let is_current = merge.target.meta.generation == target.meta.generation;
    if let Some(why) = &merge.watch_failure {
        return Synced::No(SyncCause::WatchFailing, format!("Cannot read what is to be merged: {why}"));
    }
    if let (Phase::Invalid(findings), true) = (&merge.phase, is_current) {
        return Synced::No(SyncCause::InvalidSpec, listed(findings).join("; "));
    }
    if let Some(why) = &health.write_failure {
        return Synced::No(
            SyncCause::WriteFailed,
            format!("Failed to update target {}: {why}", target.rules.spec.kind.name()),
        );
    }
    let eks = &merge.access_entries;
    if let Some(why) = &eks.failure {
        return Synced::No(SyncCause::EksFailing, format!("Access entries may not follow the fragments: {why}"));
    }
    if eks.is_behind {
        let message = format!("Access entries have been waiting to be read or changed for over {LONGEST_LAG:?}.");
        return Synced::No(SyncCause::Behind, message);
    }
    if health.lag.is_some_and(|lag| lag > LONGEST_LAG) {
        let cause = match merge.phase {
            Phase::Waiting(_) => "a watch has not been listed",
            _ if is_current && !merge.plan.is_empty() => "the write does not go through",
            _ => "the merge has not finished",
        };
        return Synced::No(SyncCause::Behind, format!("A change has waited for over {LONGEST_LAG:?}: {cause}."));
    }
    if !has_a_plan(target, merge) {
        return Synced::Soon;
    }

    // These come before the plan, since another team's edits can keep a write on its way for ever.
    let faults = spec_faults(target, merge);
    if !faults.is_empty() {
        return Synced::No(SyncCause::InvalidSpec, listed(faults).join("; "));
    }
    if !merge.blockers.is_empty() {
        return Synced::No(SyncCause::Blocked, listed(&merge.blockers).join("; "));
    }
    if merge.plan.withheld == Some(Withheld::Suspended) {
        return Synced::No(
            SyncCause::Suspended,
            "Suspended, and the target differs from what the fragments say.".into(),
        );
    }
    let denied = listed(denied_but_let_in(merge));
    if !denied.is_empty() {
        return Synced::No(SyncCause::AccessRemains, denied.join("; "));
    }
    if is_busy(merge) { Synced::Soon } else { Synced::Yes }
}

/// Whether the merge says what is to be done for the present spec.
pub(super) fn has_a_plan(target: &MergeTarget, merge: &MergeResult) -> bool {
    let is_current = merge.target.meta.generation == target.meta.generation;
    is_current && !merge.awaits_rbac && !matches!(merge.phase, Phase::Waiting(_))
}

/// Whether a write or a call is on its way.
pub(super) fn is_busy(merge: &MergeResult) -> bool {
    !merge.plan.is_empty() || merge.access_entries.is_unfinished
}

fn denied_but_let_in(merge: &MergeResult) -> impl Iterator<Item = &Finding> {
    let denied = lasting_access(merge).filter(|remaining| remaining.why == WhyRemaining::Denied);
    denied.map(|remaining| &remaining.finding)
}

fn lasting_access(merge: &MergeResult) -> impl Iterator<Item = &Remaining> {
    // Any other target can hold mappings too, but lets nobody in.
    let is_aws_auth = merge.id.as_ref().is_some_and(ObjectRef::is_aws_auth);
    merge
        .remaining
        .iter()
        .filter(move |remaining| (is_aws_auth || remaining.store == MappingStore::Lines) && !remaining.is_accepted)
}

/// What `status.remaining` names and its gauge counts. A revocation that is simply on its way is not among it, or
/// any tenant could raise the alert.
pub fn remaining_access<'a>(merge: &'a MergeResult, synced: &Synced) -> Vec<&'a Remaining> {
    let is_held_up = |remaining: &Remaining| match synced {
        Synced::No(cause, _) if cause.holds_up_everything() => true,
        Synced::No(..) => {
            let eks = &merge.access_entries;
            let is_on_its_way = match remaining.store {
                MappingStore::AwsAuth | MappingStore::Lines => merge.plan.write.is_some() || !eks.to_check.is_empty(),
                MappingStore::AccessEntries => {
                    eks.tasks.iter().any(|task| task.identity == remaining.identity && task.basis.refusal.is_none())
                }
            };
            !is_on_its_way
        }
        _ => false,
    };
    lasting_access(merge).filter(|remaining| remaining.why != WhyRemaining::Pending || is_held_up(remaining)).collect()
}

/// What is wrong with a spec that is merged all the same.
fn spec_faults<'a>(target: &'a MergeTarget, merge: &'a MergeResult) -> Vec<&'a Finding> {
    let policy = target.rules.policy_findings.iter().filter(|finding| finding.is_error());
    let keys = merge.blockers.iter().filter(|blocker| matches!(blocker.code, Code::InvalidSchema | Code::FormatChange));
    policy.chain(keys).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::tests::*;

    fn cause(sim: &Sim, health: &Health) -> Option<SyncCause> {
        let merge = sim.merge();
        match assess(&merge.target, &merge, health) {
            Synced::No(cause, _) => Some(cause),
            _ => None,
        }
    }

    #[test]
    fn a_change_that_waits_too_long_is_stuck_whatever_the_reason() {
        let mut sim = with_node_and_app();
        sim.remove("ConfigMap", "a/x");
        let after = |seconds| Health { lag: Some(Duration::from_secs(seconds)), ..Health::default() };
        assert_eq!((cause(&sim, &after(29)), cause(&sim, &after(31))), (None, Some(SyncCause::Behind)));
    }

    #[test]
    fn a_suspended_target_is_synced_only_until_it_differs() {
        let mut sim = with_node_and_app();
        sim.slip(target(json!({"suspend": true})));
        assert_eq!(cause(&sim, &Health::default()), None);
        sim.remove("ConfigMap", "a/x");
        assert_eq!(cause(&sim, &Health::default()), Some(SyncCause::Suspended));
    }

    #[test]
    fn each_kind_of_trouble_has_its_cause() {
        for (trouble, expected) in [
            (fragment("a/x", "- oops: ["), None),
            (aws_auth("- oops: ["), Some(SyncCause::Blocked)),
            (with(source("mapRoles"), json!({"spec": {"selector": {"not a label": "x"}}})), Some(SyncCause::Blocked)),
            (target(json!({"labels": {"a": "b c"}})), Some(SyncCause::InvalidSpec)),
            (target(json!({"policy": {"deniedArns": ["role/app"]}})), Some(SyncCause::InvalidSpec)),
            (target(json!({"data": {"mapRoles": {"jsonSchema": "{"}}})), Some(SyncCause::InvalidSpec)),
        ] {
            let mut sim = with_node_and_app();
            sim.slip(trouble.clone());
            assert_eq!(cause(&sim, &Health::default()), expected, "{trouble}");
        }
    }
}
