//! Finds out whether principals can really log in. Reading and revoking never call IAM, so they never wait for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::EksWork;
use crate::access::arn;
use crate::aws::{Eks, EksError};
use crate::engine::{HeldEntry, IamAnswer, IamStatus, PrincipalView};
use crate::runtime::timer;

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// So many are asked about before new ones are looked for.
const BATCH: usize = 10;
/// How soon IAM is asked again about an admin, after it has failed.
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// How long a step may rest on a check.
const FRESH: Duration = Duration::from_secs(10);
/// How long a step waits for EKS to show the admin on whom it depends.
const LONGEST_READ: Duration = Duration::from_secs(3);

/// Asks IAM about each principal with an access entry: when the entry is new, and again after each `refresh`.
pub async fn in_background(work: &EksWork<'_>, eks: Eks, refresh: Duration) {
    let mut last_asked: HashMap<Arc<str>, Instant> = HashMap::new();
    loop {
        let view = work.view();
        last_asked.retain(|identity, _| view.principals.contains_key(identity));
        let mut due = Vec::new();
        for (identity, principal) in view.principals.iter().filter(|(_, own)| view.is_listed && own.is_certain()) {
            let asked = *last_asked.entry(identity.clone()).or_insert_with(Instant::now);
            if pause(principal, refresh).is_some_and(|pause| asked.elapsed() >= pause) {
                due.push((principal.iam != IamStatus::Unasked, asked, identity, principal));
            }
        }
        if due.is_empty() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        due.sort_by_key(|(was_asked, asked, ..)| (*was_asked, *asked));
        for (.., identity, principal) in due.into_iter().take(BATCH) {
            ask_again(work, &eks, identity, principal).await;
            last_asked.insert(identity.clone(), Instant::now());
            // An answer can come without any call, and the other lanes must get their turns.
            tokio::task::yield_now().await;
        }
    }
}

/// How long what IAM said of a principal holds. `None` if there is nothing to ask or to forget.
fn pause(principal: &PrincipalView, refresh: Duration) -> Option<Duration> {
    let is_admin = principal.entries.iter().any(|entry| entry.is_admin());
    match principal.iam {
        IamStatus::Unasked if principal.entries.is_empty() => None,
        IamStatus::Unasked => Some(Duration::ZERO),
        IamStatus::Failed(_) if is_admin => Some(refresh.min(timer(AFTER_FAILURE))),
        _ => Some(refresh),
    }
}

async fn ask_again(work: &EksWork<'_>, eks: &Eks, identity: &str, known: &PrincipalView) {
    let Some(entry) = known.entries.first() else {
        // It was asked about for one step, or for an entry that could not be made.
        return work.change(identity, |principal| {
            if !principal.is_fresh && principal.refusal.is_none() && principal.entries.is_empty() {
                principal.iam = IamStatus::Unasked;
            }
        });
    };
    let answer = eks.ask_iam(&entry.arn).await;
    let says_nothing = matches!(answer, IamAnswer::Failed(_) | IamAnswer::OtherAccount);
    work.change(identity, |principal| {
        if principal.entries == known.entries && !(says_nothing && principal.is_fresh) {
            principal.take_iam_answer(&answer);
        }
    });
}

/// Asks EKS and IAM about each principal on whom a step depends, and marks it as fresh for a few seconds.
pub async fn before_steps(work: &EksWork<'_>, eks: Eks) {
    let mut fresh_since = HashMap::new();
    loop {
        end_freshness(work, &mut fresh_since);
        let view = work.view();
        let is_due = |arn: &&String| {
            let principal = view.principals.get(&*arn::identity(arn));
            view.is_listed && !principal.is_some_and(|own| own.is_fresh) && !work.recent.is_too_old(arn, Instant::now())
        };
        let merge = work.merge();
        let due = merge.as_ref().and_then(|merge| merge.access_entries.to_check.iter().find(is_due)).cloned();
        drop(merge);
        match due {
            Some(arn) => check(work, &eks, &arn).await,
            None => tokio::time::sleep(BETWEEN_LOOKS).await,
        }
    }
}

async fn check(work: &EksWork<'_>, eks: &Eks, arn: &str) {
    let started = Instant::now();
    let known = work.view().principals.get(&*arn::identity(arn)).cloned().unwrap_or_default();
    let (reads, answer) = tokio::join!(read_all(eks, &known), eks.ask_iam(arn));
    if work.recent.is_too_old(arn, started) {
        return;
    }
    for (arn, read) in reads {
        match read {
            Ok(entry) => work.take_read(arn, entry),
            Err(error) => work.note_failure(arn, &error),
        }
    }
    work.change(arn, |principal| {
        principal.take_iam_answer(&answer);
        principal.is_fresh = true;
    });
}

async fn read_all<'a>(eks: &Eks, known: &'a PrincipalView) -> Vec<(&'a str, Result<Option<HeldEntry>, EksError>)> {
    let mut reads = Vec::new();
    for arn in known.arns() {
        let read = tokio::time::timeout(LONGEST_READ, eks.read(arn)).await;
        let late = EksError::Failed(format!("EKS did not answer within {LONGEST_READ:?}"));
        reads.push((arn.as_str(), read.unwrap_or(Err(late))));
    }
    reads
}

fn end_freshness(work: &EksWork<'_>, fresh_since: &mut HashMap<Arc<str>, Instant>) {
    let view = work.view();
    // The time of an entry that we have just made begins once it is read back.
    let is_timed = |principal: &PrincipalView| principal.is_fresh && !principal.is_unsettled;
    fresh_since.retain(|identity, _| view.principals.get(identity).is_some_and(|principal| is_timed(principal)));
    for (identity, _) in view.principals.iter().filter(|(_, principal)| is_timed(principal)) {
        if fresh_since.entry(identity.clone()).or_insert_with(Instant::now).elapsed() > FRESH {
            work.change(identity, |principal| principal.is_fresh = false);
            fresh_since.remove(identity);
        }
    }
}
