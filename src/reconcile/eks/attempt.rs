//! Makes the calls of one task, and notes in the view what they did.

use std::time::{Duration, Instant};

use super::recent::EksWork;
use crate::aws::{Eks, EksError, IamRole};
use crate::engine::{Call, HeldEntry, MergeResult, Task};
use crate::finding::printable;
use crate::reconcile::audit::{MappingStore, report_in};
use crate::runtime::timer;

/// False if EKS should be given a moment.
pub async fn perform(work: &EksWork<'_>, eks: &Eks, merge: &MergeResult, task: &Task) -> bool {
    work.recent.begin(&task.arn);
    let mut attempt =
        TaskAttempt { work, eks, task, arn: task.arn.clone(), held: task.held.as_deref().cloned(), has_written: false };
    let result = if task.calls.is_empty() { attempt.read().await } else { attempt.write().await };
    let TaskAttempt { arn, held, has_written, .. } = attempt;

    if has_written && held.as_ref().map(|held| &held.grant) != task.held.as_ref().map(|held| &held.grant) {
        report_in(MappingStore::AccessEntries, work.reconciler, merge, &task.change(held.as_ref()));
    }
    work.change(&arn, |principal| {
        principal.is_unsettled = true;
        if has_written {
            principal.set(&arn, held);
        }
        if matches!(result, Err(EksError::Missing | EksError::Exists)) {
            principal.unread.insert(arn.clone());
        }
    });
    if let Err(error @ (EksError::Failed(_) | EksError::Refused { .. })) = &result {
        work.note_failure(&arn, error);
    }
    work.recent.end(&arn);
    result.is_ok()
}

struct TaskAttempt<'a> {
    work: &'a EksWork<'a>,
    eks: &'a Eks,
    task: &'a Task,
    arn: String,
    /// The entry as the calls so far have left it.
    held: Option<HeldEntry>,
    has_written: bool,
}

impl TaskAttempt<'_> {
    async fn read(&self) -> Result<(), EksError> {
        let surveyed = self.eks.survey(&self.arn).await?;
        self.work.change(&self.arn, |principal| surveyed.put_in(principal));
        Ok(())
    }

    /// A refusal is an answer, and is noted in the view.
    async fn write(&mut self) -> Result<(), EksError> {
        let task = self.task;
        match &self.held {
            // EKS has no precondition, and the view can be minutes old. The entry may be another's by now.
            Some(held) if !task.basis.is_unsettled => {
                let described = self.eks.describe(&self.arn).await?;
                if !described.is_some_and(|described| held.fits_description(&described)) {
                    self.work.change(&self.arn, |principal| _ = principal.unread.insert(self.arn.clone()));
                    return Ok(());
                }
            }
            Some(_) => {}
            None => match self.eks.role(&self.arn).await {
                IamRole::Found { arn, .. } => self.arn = arn,
                IamRole::Missing => {
                    self.note_refusal(&task.calls[0], "the role does not exist".into(), false);
                    return Ok(());
                }
                IamRole::Unknown => {}
            },
        }

        for call in &task.calls {
            match self.eks.call(&self.arn, self.held.clone(), call, || self.work.reconciler.leadership.is_held()).await
            {
                Ok(held) => self.held = held,
                Err(EksError::Refused { why, is_forbidden }) => {
                    self.note_refusal(call, why, is_forbidden);
                    return Ok(());
                }
                Err(error @ EksError::Failed(_)) => {
                    let call = printable(&format!("{call:?}"));
                    tracing::info!(target: "mergegate::audit", principal = printable(&self.arn), store = "accessEntries", call, "a call got no answer, and may have had its effect");
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
            self.has_written = true;
            self.announce_handover(call);
        }
        self.work.change(&self.arn, |principal| task.succeeded(principal));
        Ok(())
    }

    fn note_refusal(&self, call: &Call, why: String, is_forbidden: bool) {
        let refusal = self.task.refused(call, self.held.as_ref(), why, is_forbidden);
        let pause = match call {
            _ if refusal.took_away => Duration::from_secs(5),
            // Each try makes the entry without its policy, and so cuts an admin off for a moment.
            Call::Associate => Duration::from_secs(3600),
            _ => Duration::from_secs(30),
        };
        self.work.recent.refusals.lock().insert(self.task.identity.to_string(), Instant::now() + timer(pause));
        self.work.change(&self.arn, |principal| principal.refusal = Some(refusal));
    }

    fn announce_handover(&self, call: &Call) {
        let message = match call {
            Call::Tag => "adopted a foreign access entry",
            Call::Untag => "left a vital access entry as a foreign one",
            _ => return,
        };
        tracing::info!(target: "mergegate::audit", principal = printable(&self.arn), store = "accessEntries", "{message}");
    }
}
