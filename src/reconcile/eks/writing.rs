//! Takes the merge's tasks, one principal at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::Instrument;

use super::attempt::perform;
use super::recent::EksWork;
use crate::aws::Eks;
use crate::engine::{MergeResult, PrincipalView, Task};
use crate::finding::printable;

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
    let mut queue = Queue { work, lane, turns: Turns::default(), waiting_since: None };
    let mut retry = FIRST_RETRY;
    store.fresh_merge(&work.target).await;
    loop {
        changes.mark_unchanged();
        let Some(merge) = queue.merge_with_work() else {
            let _ = tokio::time::timeout(FIRST_RETRY, changes.changed()).await;
            continue;
        };
        if work.reconciler.confirm_deletions(&merge).await.is_err() {
            tokio::time::sleep(FIRST_RETRY).await;
            continue;
        }

        // The view can change while deletions are confirmed, so the task is chosen only now.
        let Some(task) = queue.next_task(&merge) else { continue };
        queue.turns.take(task);
        let span = tracing::debug_span!("write", merge_target = %work.target, access_entry = printable(&task.arn));
        if perform(work, &eks, &merge, task).instrument(span).await {
            retry = FIRST_RETRY;
        } else {
            tokio::time::sleep(retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }
}

/// Says which of one lane's tasks is next, and when.
struct Queue<'a> {
    work: &'a EksWork<'a>,
    lane: Lane,
    turns: Turns,
    /// Since when there has been both a task and a write to aws-auth.
    waiting_since: Option<Instant>,
}

impl Queue<'_> {
    /// The latest merge, if one of its tasks should be taken now.
    fn merge_with_work(&mut self) -> Option<Arc<MergeResult>> {
        let waiting_since = self.waiting_since.take();
        let merge = self.work.merge()?;
        let task = self.next_task(&merge)?;
        if merge.plan.write.is_some() {
            let since = waiting_since.unwrap_or_else(Instant::now);
            self.waiting_since = Some(since);
            if !task.calls.is_empty() && since.elapsed() < WAIT_FOR_TEXT {
                return None;
            }
        }
        // Otherwise a tenant could grant so fast that nobody's write is ever read back.
        if self.lane == Lane::Giving && self.work.recent.is_backed_up() {
            return None;
        }
        Some(merge)
    }

    /// A merge can lag the view, so a task counts only while the view still says what it was planned from.
    fn next_task<'m>(&self, merge: &'m MergeResult) -> Option<&'m Task> {
        let view = self.work.view();
        let is_current = |task: &&Task| match view.principals.get(&task.identity) {
            Some(principal) => *principal == task.basis,
            None => *task.basis == PrincipalView::default(),
        };
        let is_free = |task: &&Task| !self.work.recent.is_underway(&task.identity);
        let own = merge.access_entries.tasks.iter().filter(|task| task.takes_away() == (self.lane == Lane::Taking));
        own.filter(is_current).filter(is_free).min_by_key(|task| self.turns.rank(task))
    }
}
