//! The store that is EKS's access entries: turns what is granted into calls, as values.
//!
//! EKS has no precondition and no transaction, so nothing here depends on a call having landed. Each merge compares
//! the `goals` with what the view holds, and gives each principal that differs a `task`. Its calls take away before
//! they give, so a crash between any two leaves no more than the old mapping or the new one. `vital` keeps the
//! last admin, `next_record` says what to remember, and `remarks` tells people.

mod goals;
mod next_record;
mod planner;
mod remarks;
mod task;
mod vital;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::engine::effective::Outlook;
use crate::engine::limits::AccessEntryBudget;
use crate::engine::merge::{Action, Desired, GatheredKey, Inputs};
use crate::engine::model::EksView;
use crate::engine::record::{EksRecord, FragmentId, Reason};
use goals::Goals;
use next_record::next_record;
use planner::{Planner, Work};
use remarks::{Remarks, why_not_called};
pub use remarks::{entries_remain, missing_flag, void_revocations};
pub use task::Task;

#[derive(Default)]
pub struct AccessEntryPlan {
    pub tasks: Vec<Task>,
    /// The ARNs about which EKS and IAM are to be asked now, because a step depends on them.
    pub to_check: Vec<String>,
    /// The principals for which something is left to do, even if no task can be given for it yet.
    pub pending: Vec<Arc<str>>,
    /// Those of them who are admins, and stay until another is known to work.
    pub leaving_admins: HashSet<Arc<str>>,
    /// Something is pending, or has yet to be read.
    pub is_unfinished: bool,
    /// The fragments whose mappings access entries do not follow yet.
    pub unfinished: HashSet<FragmentId>,
    /// Those of them that are held up by one of the merge's blockers.
    pub stuck: HashSet<FragmentId>,
    /// There would be calls to make, but the MergeTarget is suspended.
    pub is_withheld: bool,
    /// Why EKS is not known to hold what the view says.
    pub failure: Option<String>,
    pub is_behind: bool,
    /// For the next record. Absent if there is nothing to keep.
    pub eks_record: Option<EksRecord>,
    /// The record and the finalizer have to stay, because access of ours is left or may be.
    pub holds_deletion: bool,
    /// Absent if the MergeTarget has nothing to do with access entries.
    pub outlook: Option<Outlook>,
    pub budget: AccessEntryBudget,
    pub remarks: Remarks,
}

pub fn plan_access_entries(inputs: &Inputs<'_>, keys: &[GatheredKey<'_>], desired: &Desired) -> AccessEntryPlan {
    let mut plan = AccessEntryPlan::default();
    plan.leaving_admins.extend(desired.handover.leaving_admins.iter().map(|entry| entry.identity.clone()));
    let is_in_play = inputs.policy().access_entries.is_some();
    if inputs.action == Action::Orphan || (!is_in_play && inputs.eks_record.count() == 0) {
        return plan;
    }

    let goals = Goals::new(inputs, keys, desired);
    plan.outlook = Some(desired.outlook.clone());
    plan.unfinished.extend(goals.stranded().cloned());
    let mut eks_record = match inputs.eks() {
        Some(view) => plan.add_calls(inputs, &goals, view),
        None => plan.add_no_calls(inputs, &goals),
    };
    eks_record.leaving_admins = reasons_to_leave(&goals);
    plan.unfinished.extend(eks_record.leaving_admins.values().map(|reason| reason.fragment.clone()));
    plan.stuck.extend(plan.remarks.stuck.iter().cloned());
    plan.unfinished.extend(plan.stuck.iter().cloned());
    plan.holds_deletion |= !desired.handover.leaving_admins.is_empty();
    plan.eks_record = Some(eks_record);
    plan
}

impl AccessEntryPlan {
    /// Whether calls are known not to get through.
    pub fn is_held_up(&self) -> bool {
        self.failure.is_some() || !self.stuck.is_empty()
    }

    /// For when EKS is not called, so that nothing reaches the entries in the record. Gives the next record.
    fn add_no_calls(&mut self, inputs: &Inputs<'_>, goals: &Goals<'_>) -> EksRecord {
        self.holds_deletion = inputs.eks_record.count() > 0;
        self.remarks.blockers.extend(why_not_called(inputs));
        if !self.remarks.blockers.is_empty() {
            self.stuck.extend(self.unfinished.iter().cloned());
            for (identity, owned) in &inputs.eks_record.owned {
                if owned.held.is_none() || owned.held != goals.granted(identity).map(|goal| goal.entry.fingerprint) {
                    self.stuck.extend(goals.fragment_of(identity).cloned());
                }
            }
        }
        inputs.eks_record.clone()
    }

    /// Gives the next record.
    fn add_calls(&mut self, inputs: &Inputs<'_>, goals: &Goals<'_>, view: &EksView) -> EksRecord {
        let work = Planner::new(inputs, goals, view).plan();
        let Work { tasks, waiting, released, leaving_admins, to_check, budget, over_budget } = work;
        let eks_record = next_record(inputs, goals, view, &released);
        let handover = &goals.desired.handover;
        self.remarks = Remarks::new(inputs, goals, view, &over_budget);
        self.budget = budget;
        self.pending = [waiting, handover.moving.clone()].concat();
        self.pending.extend(self.leaving_admins.iter().cloned());
        self.pending.extend(tasks.iter().map(|task| task.identity.clone()));
        self.leaving_admins.extend(leaving_admins);
        self.unfinished.extend(self.pending.iter().filter_map(|identity| goals.fragment_of(identity)).cloned());
        if let Some(outlook) = &mut self.outlook {
            outlook.kept.extend(released);
        }

        let failures = view.principals.values().filter_map(|principal| principal.failure.as_ref());
        self.failure = view.failure.iter().chain(failures).next().cloned();
        // Under Observe orphans are not ours to delete.
        self.holds_deletion = if inputs.policy().writes_access_entries() {
            eks_record.count() > 0 || !view.is_complete()
        } else {
            !eks_record.owned.is_empty()
        };

        if inputs.target.rules.spec.suspend {
            self.is_withheld = !std::mem::take(&mut self.pending).is_empty();
        } else {
            self.tasks = tasks;
            self.to_check = handover.to_check.iter().cloned().chain(to_check).collect();
        }
        self.is_unfinished = !view.is_complete() || !self.pending.is_empty();
        self.is_behind = self.is_unfinished && view.is_behind;
        eks_record
    }
}

/// Why each admin who stays in aws-auth for now is to go. Its fragment may be forgotten by the time that it does.
fn reasons_to_leave(goals: &Goals<'_>) -> BTreeMap<Arc<str>, Reason> {
    let mut reasons = BTreeMap::new();
    for entry in &goals.desired.handover.leaving_admins {
        if let Some(reason) = goals.reason_for(&entry.identity) {
            reasons.insert(entry.identity.clone(), reason.clone());
        }
    }
    reasons
}
