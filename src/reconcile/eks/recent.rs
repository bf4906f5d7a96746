//! What the lanes share: the principals that we have just written to, and those for which EKS has said no.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::access::arn;
use crate::aws::EksError;
use crate::engine::{EksView, HeldEntry, MergeResult, PrincipalView};
use crate::finding::quote;
use crate::k8s::Name;
use crate::reconcile::Reconciler;
use crate::runtime::timer;

/// How long a write may take to show in a read, and to have its effect on logins.
pub const SETTLING: Duration = Duration::from_secs(5);
/// How long it may take if a read contradicts the write. After that the read is believed.
pub const LATEST_READ: Duration = Duration::from_secs(25);
/// Far longer than any read takes.
const REMEMBERED: Duration = Duration::from_secs(600);

pub struct EksWork<'a> {
    pub reconciler: &'a Reconciler,
    pub target: Name,
    pub recent: Recent,
}

impl EksWork<'_> {
    pub fn change(&self, arn: &str, change: impl FnOnce(&mut PrincipalView)) {
        self.reconciler.store.change_eks(|view| view.change(arn, change));
    }

    pub fn view(&self) -> EksView {
        self.reconciler.store.state().snapshot.eks.clone().unwrap_or_default()
    }

    pub fn merge(&self) -> Option<Arc<MergeResult>> {
        self.reconciler.store.state().merges.get(&self.target).cloned()
    }

    pub fn take_read(&self, arn: &str, entry: Option<HeldEntry>) {
        self.change(arn, |principal| principal.take_read(arn, entry));
    }

    /// After a call without a usable answer, the entry has to be read before anything else is done to it.
    pub fn note_failure(&self, arn: &str, error: &EksError) {
        let why = format!("{}: {error}", quote(arn));
        self.change(arn, |principal| {
            if principal.failure.as_ref() != Some(&why) {
                tracing::warn!(error = why, "a call to EKS failed; retrying");
            }
            principal.unread.insert(arn.to_owned());
            principal.failure = Some(why);
        });
    }
}

#[derive(Default)]
pub struct Recent {
    /// By identity.
    writes: Mutex<HashMap<String, RecentWrite>>,
    /// By identity.
    pub refusals: Mutex<HashMap<String, Refusals>>,
    /// Since when the calls that give an admin its policy have had no answer, by identity.
    pub failing_policies: Mutex<HashMap<Arc<str>, Instant>>,
}

pub struct Refusals {
    /// When the task is to be tried again.
    pub due: Instant,
    /// How long it had to wait for that.
    pub pause: Duration,
}

struct RecentWrite {
    progress: WriteProgress,
    since: Instant,
    /// When it is to be read back.
    due: Instant,
    /// The ARNs to read back.
    arns: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum WriteProgress {
    Underway,
    Unsettled,
    Settled,
}

impl Recent {
    pub fn is_underway(&self, identity: &str) -> bool {
        self.writes.lock().get(identity).is_some_and(|write| write.progress == WriteProgress::Underway)
    }

    pub fn begin(&self, arn: &str) {
        self.note(arn, WriteProgress::Underway);
    }

    pub fn end(&self, arn: &str) {
        self.note(arn, WriteProgress::Unsettled);
    }

    fn note(&self, arn: &str, progress: WriteProgress) {
        let since = Instant::now();
        let mut writes = self.writes.lock();
        let mut arns = writes.remove(&*arn::identity(arn)).map(|earlier| earlier.arns).unwrap_or_default();
        if progress == WriteProgress::Unsettled {
            arns.insert(arn.to_owned());
        }
        writes.insert(arn::identity(arn).into(), RecentWrite { progress, since, due: since + timer(SETTLING), arns });
    }

    /// Whether a read or a list that began at `started` may not show what we have written.
    pub fn is_too_old(&self, arn: &str, started: Instant) -> bool {
        let writes = self.writes.lock();
        writes
            .get(&*arn::identity(arn))
            .is_some_and(|write| write.progress != WriteProgress::Settled || write.since >= started)
    }

    /// The ARN that has waited longest to be read back, with the time of its write.
    pub fn next_to_settle(&self) -> Option<(String, Instant)> {
        let mut writes = self.writes.lock();
        writes.retain(|_, write| write.progress != WriteProgress::Settled || write.since.elapsed() < REMEMBERED);
        let is_due = |write: &&RecentWrite| write.progress == WriteProgress::Unsettled && write.due <= Instant::now();
        let oldest = writes.values().filter(is_due).min_by_key(|write| write.due)?;
        Some((oldest.arns.first()?.clone(), oldest.since))
    }

    /// Whether writes come faster than they are read back.
    pub fn is_backed_up(&self) -> bool {
        let is_overdue = |write: &RecentWrite| write.due.elapsed() > timer(SETTLING);
        self.writes.lock().values().any(|write| write.progress == WriteProgress::Unsettled && is_overdue(write))
    }

    pub fn read_back_later(&self, arn: &str) {
        if let Some(write) = self.writes.lock().get_mut(&*arn::identity(arn)) {
            write.due = Instant::now() + timer(SETTLING);
        }
    }

    pub fn is_written_since(&self, arn: &str, time: Instant) -> bool {
        self.writes.lock().get(&*arn::identity(arn)).is_some_and(|write| write.since > time)
    }

    /// Says whether its principal has nothing left to be read back.
    pub fn settle(&self, arn: &str) -> bool {
        let mut writes = self.writes.lock();
        let Some(write) = writes.get_mut(&*arn::identity(arn)) else { return true };
        write.arns.remove(arn);
        if write.arns.is_empty() {
            write.progress = WriteProgress::Settled;
            write.since = Instant::now();
        }
        write.arns.is_empty()
    }
}
