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

use std::collections::HashSet;
use std::sync::Arc;

use crate::engine::limits::AccessEntryBudget;
use crate::engine::merge::{Action, Desired, GatheredKey, Inputs};
use crate::engine::record::{EksRecord, FragmentId};
use crate::format::Entry;
use goals::Goals;
use next_record::next_record;
use planner::{Planner, Work};
use remarks::{Remarks, why_not_called};
pub use remarks::{entries_remain, missing_flag, void_revocations};
pub use task::Task;

#[derive(Default)]
pub struct AccessEntryPlan {
    pub tasks: Vec<Task>,
    /// Something is left to do or to read, even if no task can be given for it yet.
    pub is_unfinished: bool,
    /// The fragments whose mappings access entries do not follow yet.
    pub unfinished: HashSet<FragmentId>,
    /// There would be calls to make, but the MergeTarget is suspended.
    pub is_withheld: bool,
    /// Why EKS is not known to hold what the view says.
    pub failure: Option<String>,
    pub is_behind: bool,
    /// For the next record. Absent if there is nothing to keep.
    pub eks_record: Option<EksRecord>,
    /// The record and the finalizer have to stay, because entries of ours are left or may be.
    pub holds_deletion: bool,
    /// The mappings that access entries of ours are to hold.
    pub goals: Vec<Arc<Entry>>,
    pub budget: AccessEntryBudget,
    pub remarks: Remarks,
}

pub fn plan_access_entries(inputs: &Inputs<'_>, keys: &[GatheredKey<'_>], desired: &Desired) -> AccessEntryPlan {
    let mut plan = AccessEntryPlan::default();
    let is_in_play = inputs.policy().access_entries.is_some();
    if inputs.action == Action::Orphan || (!is_in_play && inputs.eks_record.count() == 0) {
        return plan;
    }

    let goals = Goals::new(inputs, keys, desired);
    plan.goals = goals.wanted().map(|goal| goal.entry.clone()).collect();
    plan.unfinished.extend(goals.stranded().cloned());
    let Some(view) = inputs.eks() else {
        plan.eks_record = Some(inputs.eks_record.clone());
        plan.holds_deletion = inputs.eks_record.count() > 0;
        plan.remarks.blockers.extend(why_not_called(inputs));
        return plan;
    };

    let Work { tasks, waiting, released, budget, over_budget } = Planner::new(inputs, &goals, view).plan();
    let eks_record = next_record(inputs, &goals, view, &released);
    plan.remarks = Remarks::new(inputs, &goals, view, &eks_record, &over_budget);
    plan.budget = budget;

    let undone = waiting.iter().chain(tasks.iter().map(|task| &task.identity));
    plan.unfinished.extend(undone.filter_map(|identity| goals.fragment_of(identity)).cloned());
    plan.unfinished.extend(plan.remarks.stuck.iter().cloned());
    let is_complete = view.is_complete();
    plan.is_unfinished = !is_complete || !tasks.is_empty() || !waiting.is_empty();
    let failures = view.principals.values().filter_map(|principal| principal.failure.as_ref());
    plan.failure = view.failure.iter().chain(failures).next().cloned();
    plan.is_behind = plan.is_unfinished && view.is_behind;
    plan.holds_deletion = eks_record.count() > 0 || (inputs.policy().writes_access_entries() && !is_complete);
    plan.eks_record = Some(eks_record);

    if inputs.target.rules.spec.suspend {
        plan.is_withheld = !tasks.is_empty() || !waiting.is_empty();
        plan.is_unfinished = !is_complete;
        plan.is_behind &= !is_complete;
    } else {
        plan.tasks = tasks;
    }
    plan
}
