//! Turns what is desired into writes, as values. `text_store` encodes each key, `patch` builds the request
//! for the target, `planner` adds the records, and `audit` says who gains and loses. `access_entries` plans the
//! calls to EKS, which are made apart from the steps below.
//!
//! The target and its record are two objects, and no request changes both. So a plan has three `steps`, each
//! on condition of a resourceVersion:
//!
//! 1. Store the *intent*: a record that is true whether or not the write lands. It names each entry that
//!    is to be added or removed, with the number of foreign copies that it has.
//! 2. *Write* the target and its mark, in one request.
//! 3. *Settle* the record, which now assumes that the write has landed. If the write was refused, take the
//!    intent back. If it got no answer, leave the intent.
//!
//! After a crash at any point, the next merge counts the copies of each named entry in the target. Those
//! beyond the foreign ones are ours.

mod access_entries;
pub mod audit;
mod key_plan;
mod patch;
mod planner;
mod steps;
pub mod text_store;

use std::sync::Arc;

use serde_json::Value;

use super::record::{FragmentId, Record};
use crate::finding::{Code, Finding};
use crate::k8s::ObjectRef;
pub use access_entries::{AccessEntryPlan, Task, entries_remain, missing_flag, plan_access_entries, void_revocations};
pub use audit::Change;
pub use key_plan::KeyPlan;
pub use planner::plan;
pub use steps::{Step, Steps, WriteOutcome};

#[derive(Default)]
pub struct Plan {
    /// The resourceVersion of the target that the plan was made from; `None` if it was absent.
    pub base: Option<String>,
    /// To be stored before the write.
    pub intent: Option<Arc<Record>>,
    pub write: Option<Write>,
    /// The keys that the write sets or removes.
    pub texts: Vec<(Arc<str>, Option<Arc<str>>)>,
    /// To be done once the write has succeeded, or at once if there is none.
    pub record: RecordChange,
    /// The UIDs of abandoned records that are to be deleted then, since the new one says all that they do.
    pub superseded: Vec<String>,
    /// Why there is no write although the target's data should change.
    pub withheld: Option<Withheld>,
    /// The target has no room for all of its mark.
    pub mark_is_incomplete: bool,
    /// The MergeTarget is being deleted, and after this plan nothing is left to do.
    pub finalizes: bool,
    pub changes: Vec<Change>,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    Suspended,
    Immutable,
}

#[derive(Debug)]
pub enum Write {
    Create(Value),
    /// A JSON merge patch that carries its resourceVersion precondition.
    Patch(Value),
    Delete,
}

#[derive(Default)]
pub enum RecordChange {
    #[default]
    Keep,
    Set(Arc<Record>),
    Delete,
}

/// A warning Event, on a fragment or else on the MergeTarget.
pub struct Notice {
    pub fragment: Option<FragmentId>,
    pub reason: &'static str,
    pub message: String,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.write.is_none()
            && matches!(self.record, RecordChange::Keep)
            && self.superseded.is_empty()
            && !self.finalizes
    }

    /// What keeps the target `id` from being written.
    pub fn blockers(&self, id: &ObjectRef) -> Vec<Finding> {
        if self.withheld != Some(Withheld::Immutable) {
            return Vec::new();
        }
        let message = "the target is immutable, so nothing can be granted or revoked; delete it, and create it again without that field";
        vec![Finding::error(Code::ImmutableTarget, message).at(&id.place())]
    }

    pub fn warnings(&self, id: &ObjectRef) -> Vec<Finding> {
        if !self.mark_is_incomplete {
            return Vec::new();
        }
        let message = "its annotations have no room to mark all that is ours, so some of that would turn foreign if the record were lost; back the record up";
        vec![Finding::warning(Code::OwnershipLost, message).at(&id.place())]
    }
}
