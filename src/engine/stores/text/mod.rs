//! The store that is text in an object. `keys` encodes each key, `patch` builds the request for the target, and
//! `records` adds the records to store around it.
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

mod keys;
mod patch;
mod records;
mod steps;

use std::sync::Arc;

use serde_json::Value;

use super::audit::{Change, Notice};
use crate::engine::record::Record;
use crate::finding::{Code, Finding};
use crate::k8s::ObjectRef;
pub use keys::{KeyPlan, encode};
pub use records::plan;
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
    /// The same for keys in the format `Lines`. Each has the line as its principal.
    pub line_changes: Vec<Change>,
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
