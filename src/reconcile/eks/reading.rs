//! Finds what others have done to access entries. A list is cheap and shows entries that come and go, so it is
//! made often. Only reading each entry shows a change to one.

use std::time::{Duration, Instant};

use super::recent::{EksWork, SETTLING};
use crate::aws::Eks;
use crate::engine::status::LONGEST_LAG;
use crate::runtime::timer;

const BETWEEN_LISTS: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// So many known entries are read again before the reader looks for new ones.
const BATCH: usize = 10;

pub async fn list(work: &EksWork<'_>, eks: Eks, refresh: Duration) {
    let store = &work.reconciler.store;
    // The first list may be too early for the last leader's last write.
    let mut pause = timer(SETTLING);
    loop {
        let started = Instant::now();
        match eks.list().await {
            Ok((authentication, arns)) => {
                store.change_eks(|view| {
                    view.take_list(authentication, &arns, |arn| work.recent.is_too_old(arn, started))
                });
                tokio::time::sleep(pause).await;
                pause = refresh.min(BETWEEN_LISTS);
            }
            Err(error) => {
                let failure = Some(error.to_string());
                if work.view().failure != failure {
                    tracing::warn!(%error, "cannot read EKS; retrying");
                }
                store.change_eks(|view| std::mem::replace(&mut view.failure, failure.clone()) != failure);
                tokio::time::sleep(AFTER_FAILURE).await;
            }
        }
    }
}

pub async fn read(work: &EksWork<'_>, eks: Eks, refresh: Duration) {
    // What is read now is believed until the next round, so the last leader's last write has to show first.
    tokio::time::sleep(timer(SETTLING)).await;
    let mut round = Vec::new();
    let mut round_ended = Instant::now();
    loop {
        let view = work.view();
        if !view.is_listed || view.failure.is_some() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            continue;
        }
        if round.is_empty() && round_ended.elapsed() >= refresh {
            round.extend(view.arns());
        }
        let mut batch: Vec<_> = view.principals.values().flat_map(|principal| &principal.unread).cloned().collect();
        batch.extend(round.drain(round.len().saturating_sub(BATCH)..));

        let mut has_read = false;
        for arn in &batch {
            has_read |= read_one(work, &eks, arn).await;
        }
        if has_read && round.is_empty() && round_ended.elapsed() >= refresh {
            round_ended = Instant::now();
        }
        if !has_read {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}

/// False if it is left to those who write.
async fn read_one(work: &EksWork<'_>, eks: &Eks, arn: &str) -> bool {
    let started = Instant::now();
    if work.recent.is_too_old(arn, started) {
        return false;
    }
    match eks.survey(arn).await {
        _ if work.recent.is_too_old(arn, started) => {}
        Ok(surveyed) => work.change(arn, |principal| surveyed.put_in(principal)),
        Err(error) => {
            work.note_failure(arn, &error);
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }
    true
}

/// The engine has no clock, so it is told when its work has been waiting for too long.
pub async fn watch_lag(work: &EksWork<'_>) {
    let mut last_finished = Instant::now();
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        if work.merge().is_some_and(|merge| !merge.access_entries.is_unfinished) {
            last_finished = Instant::now();
        }
        let is_behind = last_finished.elapsed() > LONGEST_LAG;
        work.reconciler.store.change_eks(|view| std::mem::replace(&mut view.is_behind, is_behind) != is_behind);
    }
}
