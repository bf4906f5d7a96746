//! Takes the merge's tasks, one principal at a time.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::recent::EksWork;
use crate::aws::{Eks, EksError, IamRole};
use crate::engine::{Call, HeldEntry, MergeResult, PrincipalView, Task};
use crate::finding::printable;
use crate::reconcile::audit::{MappingStore, report_in};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// How long a task waits for the write to aws-auth that goes with it. That saves a call, and lets a fragment that
/// was only relabelled turn up again.
const WAIT_FOR_TEXT: Duration = Duration::from_millis(500);
const MOST_REMEMBERED: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Taking,
    Giving,
}

/// Namespaces take turns, and so do the principals within one, so that none can hold the others up.
#[derive(Default)]
struct Turns {
    count: u64,
    last: HashMap<String, u64>,
}

impl Turns {
    fn rank(&self, task: &Task) -> impl Ord + use<> {
        let last = |name: &str| self.last.get(name).copied();
        (task.urgency, last(task.namespace()), last(&task.identity))
    }

    fn take(&mut self, task: &Task) {
        if self.last.len() > MOST_REMEMBERED {
            self.last.clear();
        }
        self.count += 1;
        self.last.insert(task.namespace().to_owned(), self.count);
        self.last.insert(task.identity.to_string(), self.count);
    }
}

pub async fn run(work: &EksWork<'_>, eks: Eks, lane: Lane) {
    let store = &work.reconciler.store;
    let mut changes = store.on_any();
    let mut turns = Turns::default();
    let mut retry = FIRST_RETRY;
    let mut waiting_since = None;
    store.fresh_merge(&work.target).await;
    loop {
        changes.mark_unchanged();
        let merge = work.merge();
        let next = merge.as_ref().and_then(|merge| next_task(work, merge, lane, &turns));
        let has_calls = next.is_some_and(|task| !task.calls.is_empty());
        let has_task = next.is_some();
        let merge = merge.filter(|_| has_task);
        let has_write = merge.as_ref().is_some_and(|merge| merge.plan.write.is_some());
        waiting_since = has_write.then(|| waiting_since.unwrap_or_else(Instant::now));
        let waits_for_text = has_calls && waiting_since.is_some_and(|since| since.elapsed() < WAIT_FOR_TEXT);
        // Otherwise a tenant could grant so fast that nobody's write is ever read back.
        let waits_for_reads = lane == Lane::Giving && work.recent.is_backed_up();
        let Some(merge) = merge.filter(|_| !waits_for_text && !waits_for_reads) else {
            let _ = tokio::time::timeout(FIRST_RETRY, changes.changed()).await;
            continue;
        };
        if work.reconciler.confirm_deletions(&merge).await.is_err() {
            tokio::time::sleep(FIRST_RETRY).await;
            continue;
        }

        let Some(task) = next_task(work, &merge, lane, &turns) else { continue };
        turns.take(task);
        if perform(work, &eks, &merge, task).await {
            retry = FIRST_RETRY;
        } else {
            tokio::time::sleep(retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }
}

/// A merge can lag the view, so a task counts only while the view still says what it was planned from.
fn next_task<'a>(work: &EksWork<'_>, merge: &'a MergeResult, lane: Lane, turns: &Turns) -> Option<&'a Task> {
    let view = work.view();
    let is_current = |task: &&Task| match view.principals.get(&task.identity) {
        Some(principal) => *principal == task.basis,
        None => *task.basis == PrincipalView::default(),
    };
    let own = merge.access_entries.tasks.iter().filter(|task| task.takes_away() == (lane == Lane::Taking));
    own.filter(is_current).filter(|task| !work.recent.is_underway(&task.identity)).min_by_key(|task| turns.rank(task))
}

/// False if EKS should be given a moment.
async fn perform(work: &EksWork<'_>, eks: &Eks, merge: &MergeResult, task: &Task) -> bool {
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
        let refusal = self.task.refusal(call, self.held.as_ref(), why, is_forbidden);
        let pause = match call {
            _ if refusal.took_away => Duration::from_secs(5),
            // Each try makes the entry without its policy, and so cuts an admin off for a moment.
            Call::Associate => Duration::from_secs(3600),
            _ => Duration::from_secs(30),
        };
        self.work.recent.refusals.lock().insert(self.task.identity.to_string(), Instant::now() + pause);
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
