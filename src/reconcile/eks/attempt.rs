//! Makes the calls of one task, and notes in the view what they did.

use std::time::{Duration, Instant};

use super::recent::{EksWork, Refusals};
use crate::aws::{Eks, EksError};
use crate::engine::{Authentication, Call, HeldEntry, IamAnswer, MappingStore, MergeResult, Notice, Task};
use crate::finding::printable;
use crate::reconcile::audit::announce;
use crate::runtime::timer;

/// A right that depends on our tag can be refused for a moment after the entry is made.
const WAITS_FOR_THE_TAG: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
const LONGEST_WITHOUT_POLICY: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// False if EKS should be given a moment.
pub async fn perform(work: &EksWork<'_>, eks: &Eks, merge: &MergeResult, task: &Task) -> bool {
    work.recent.begin(&task.arn);
    if !task.calls.is_empty() {
        work.reconciler.add_to_trail(merge, |trail, _| trail.calls_begin(merge, task));
    }
    let mut attempt =
        TaskAttempt { work, eks, task, arn: task.arn.clone(), held: task.held.as_deref().cloned(), has_written: false };
    let result = if task.calls.is_empty() { attempt.read().await } else { attempt.write().await };
    let TaskAttempt { arn, has_written, .. } = attempt;

    if !task.calls.is_empty() {
        // The merge that gave the task may be seconds old by now.
        let newest = work.reconciler.store.state().merge(&merge.target);
        let is_sure = result.is_ok();
        work.reconciler.add_to_trail(&newest, |trail, now| trail.calls_ended(now, &task.identity, is_sure));
    }
    if let Some(caution) = task.caution.as_ref().filter(|_| has_written) {
        announce(work.reconciler, merge, &Notice::unchecked_admins(caution));
    }
    work.change(&arn, |principal| {
        principal.is_unsettled = true;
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
        self.work.take_read(&self.arn, self.eks.read(&self.arn).await?);
        Ok(())
    }

    /// A refusal is an answer, and is noted in the view.
    async fn write(&mut self) -> Result<(), EksError> {
        let task = self.task;
        let may_begin = if self.held.is_some() { self.is_as_planned().await? } else { self.find_role().await };
        if !may_begin || (task.needs_aws_auth && !self.reads_aws_auth().await?) {
            return Ok(());
        }

        for call in &task.calls {
            match self.call_with_patience(call).await {
                Ok(held) => self.held = held,
                Err(EksError::Refused { why, is_forbidden }) => {
                    self.note_refusal(call, why, is_forbidden);
                    return Ok(());
                }
                Err(error) => {
                    self.note_doubt(call, &error);
                    if self.has_failed_for_too_long(call) {
                        self.note_refusal(call, error.to_string(), true);
                    }
                    return Err(error);
                }
            }
            self.has_written = true;
            self.work.change(&self.arn, |principal| task.answered(principal, &self.arn, call, self.held.as_ref()));
            self.announce_handover(call);
        }
        self.work.change(&self.arn, |principal| task.succeeded(principal));
        if task.calls.contains(&Call::Associate) {
            self.work.recent.refusals.lock().remove(&*task.identity);
            self.work.recent.failing_policies.lock().remove(&task.identity);
        }
        Ok(())
    }

    /// EKS has no precondition, and the view can be minutes old. The entry may be another's by now.
    async fn is_as_planned(&self) -> Result<bool, EksError> {
        let Some(held) = self.held.as_ref().filter(|_| !self.task.basis.is_unsettled) else { return Ok(true) };
        let described = self.eks.describe(&self.arn).await?;
        let fits = described.is_some_and(|described| held.fits_description(&described));
        if !fits {
            self.work.change(&self.arn, |principal| _ = principal.unread.insert(self.arn.clone()));
        }
        Ok(fits)
    }

    /// Takes the role's path from IAM, if that answers. False if there is no such role.
    async fn find_role(&mut self) -> bool {
        let answer = self.eks.ask_iam(&self.arn).await;
        self.work.change(&self.arn, |principal| principal.take_iam_answer(&answer));
        match answer {
            IamAnswer::Found { arn, .. } => self.arn = arn,
            IamAnswer::Missing => {
                let kind = if self.task.identity.contains(":role/") { "role" } else { "user" };
                self.note_refusal(&self.task.calls[0], format!("the {kind} does not exist"), false);
                return false;
            }
            IamAnswer::OtherAccount | IamAnswer::Failed(_) => {}
        }
        true
    }

    /// Whether the cluster surely still reads aws-auth.
    async fn reads_aws_auth(&self) -> Result<bool, EksError> {
        let (cluster, _) = self.eks.describe_cluster().await?;
        let reads = cluster.authentication == Authentication::Both && !cluster.is_updating;
        self.work.reconciler.store.change_eks(|view| view.take_cluster(cluster));
        Ok(reads)
    }

    async fn call_with_patience(&self, call: &Call) -> Result<Option<HeldEntry>, EksError> {
        let follows_creation = self.task.held.is_none() && self.has_written;
        let mut waits = WAITS_FOR_THE_TAG.into_iter().filter(|_| follows_creation);
        loop {
            let may_write = || self.work.reconciler.leadership.is_held();
            let answer = self.eks.call(&self.arn, self.held.clone(), call, may_write).await;
            match (&answer, waits.next()) {
                (Err(EksError::Refused { is_forbidden: true, .. }), Some(wait)) => {
                    tokio::time::sleep(timer(wait)).await
                }
                _ => return answer,
            }
        }
    }

    /// An admin is cut off while its entry lacks the policy. So a lasting failure counts as a refusal, after which the
    /// entry is deleted if aws-auth can let the admin in.
    fn has_failed_for_too_long(&self, call: &Call) -> bool {
        if *call != Call::Associate {
            return false;
        }
        let mut failing = self.work.recent.failing_policies.lock();
        // A failure from long ago was for another attempt, and must not cut this one short.
        failing.retain(|_, since| since.elapsed() < LONGEST_WITHOUT_POLICY * 10);
        failing.entry(self.task.identity.clone()).or_insert_with(Instant::now).elapsed() > LONGEST_WITHOUT_POLICY
    }

    /// After a call whose effect is not known. An entry that exists already may be from an earlier one of that kind.
    fn note_doubt(&self, call: &Call, error: &EksError) {
        let is_unanswered = matches!(error, EksError::Failed(_));
        if is_unanswered {
            let call = printable(&format!("{call:?}"));
            tracing::info!(target: "mergegate::audit", principal = printable(&self.arn), store = MappingStore::AccessEntries.name(), call, "a call got no answer, and may have had its effect");
        }
        self.work.change(&self.arn, |principal| match error {
            EksError::Missing => drop(principal.written.insert(self.arn.clone(), None)),
            EksError::Exists if principal.written.get(&self.arn).is_some_and(Option::is_some) => {}
            _ => Task::unanswered(principal, &self.arn, call, self.held.clone()),
        });
    }

    fn note_refusal(&self, call: &Call, why: String, is_forbidden: bool) {
        let refusal = self.task.refused(call, self.held.as_ref(), why, is_forbidden);
        let mut refusals = self.work.recent.refusals.lock();
        let last_pause = refusals.get(&*self.task.identity).map(|earlier| earlier.pause);
        let pause = match call {
            _ if refusal.took_away => FIRST_PAUSE,
            // Each try makes the entry without its policy, and so cuts an admin off for a moment.
            Call::Associate => last_pause.map_or(FIRST_PAUSE, |last| (last * 2).min(LONGEST_PAUSE)),
            _ => Duration::from_secs(30),
        };
        refusals.insert(self.task.identity.to_string(), Refusals { due: Instant::now() + timer(pause), pause });
        drop(refusals);
        self.work.change(&self.arn, |principal| principal.refusal = Some(refusal));
    }

    fn announce_handover(&self, call: &Call) {
        let message = match call {
            Call::Tag => "adopted a foreign access entry",
            Call::Untag => "left a vital access entry as a foreign one",
            _ => return,
        };
        tracing::info!(target: "mergegate::audit", principal = printable(&self.arn), store = MappingStore::AccessEntries.name(), "{message}");
    }
}
