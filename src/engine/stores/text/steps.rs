//! The order in which a plan is carried out, and what follows from each outcome of the write.
//!
//! The reconciler takes these steps against the API server, and the engine's tests take the same ones in
//! memory. Whoever takes them stops at the first that fails, other than the write, and plans again.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Plan, RecordChange, Write};
use crate::engine::record::Record;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Stores the MergeTarget's record, on condition that nobody else has changed it.
    StoreRecord(Arc<Record>),
    /// Sends the plan's write. Its outcome must be given to [`Steps::after_write`].
    WriteTarget,
    /// Tells people of the plan's changes and notices, which are now true.
    Announce,
    /// Deletes the abandoned record that is stored under this UID.
    DeleteSuperseded(String),
    DeleteRecord,
    RemoveFinalizer,
}

pub enum WriteOutcome {
    /// With the target's UID, unless it was deleted.
    Landed(Option<String>),
    /// It surely did not land.
    Refused,
    /// It may have landed, or may still land.
    Unanswered,
}

pub struct Steps {
    remaining: VecDeque<Step>,
    /// What takes the intent back.
    undo: Option<Step>,
    creates_target: bool,
}

impl Steps {
    /// `stored` is the MergeTarget's record as the plan found it.
    pub fn new(plan: &Plan, stored: Option<&Arc<Record>>) -> Self {
        let mut remaining = VecDeque::new();
        let mut undo = None;
        if let Some(intent) = &plan.intent {
            remaining.push_back(Step::StoreRecord(intent.clone()));
            undo = Some(stored.cloned().map_or(Step::DeleteRecord, Step::StoreRecord));
        }
        if plan.write.is_some() {
            remaining.push_back(Step::WriteTarget);
        }
        remaining.push_back(Step::Announce);
        if let RecordChange::Set(settled) = &plan.record {
            remaining.push_back(Step::StoreRecord(settled.clone()));
        }
        remaining.extend(plan.superseded.iter().cloned().map(Step::DeleteSuperseded));
        if let RecordChange::Delete = plan.record {
            remaining.push_back(Step::DeleteRecord);
        }
        if plan.finalizes {
            remaining.push_back(Step::RemoveFinalizer);
        }
        Self { remaining, undo, creates_target: matches!(plan.write, Some(Write::Create(_))) }
    }

    pub fn take_next(&mut self) -> Option<Step> {
        self.remaining.pop_front()
    }

    pub fn after_write(&mut self, outcome: WriteOutcome) {
        match outcome {
            WriteOutcome::Landed(Some(uid)) if self.creates_target => self.note_created(&uid),
            WriteOutcome::Landed(_) => {}
            // If the intent stayed, the same entry from another writer would pass for ours. That
            // entry may be the very cause of the conflict.
            WriteOutcome::Refused => self.remaining = self.undo.take().into_iter().collect(),
            // The intent is true either way, so it stays until the target shows what happened.
            WriteOutcome::Unanswered => self.remaining.clear(),
        }
    }

    fn note_created(&mut self, uid: &str) {
        for step in &mut self.remaining {
            if let Step::StoreRecord(settled) = step {
                Arc::make_mut(settled).created = Some(uid.to_owned());
            }
        }
    }
}
