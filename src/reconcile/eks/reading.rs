//! Finds what others have done to access entries. A list is cheap and shows entries that come and go, so it is
//! made often. Only reading each entry shows a change to one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::EksConfig;
use super::recent::{EksWork, LATEST_READ, SETTLING};
use crate::aws::Eks;
use crate::engine::record::EksRecord;
use crate::engine::status::LONGEST_LAG;
use crate::engine::{EksCluster, EksView, WatchId};
use crate::k8s::ClusterIdentity;
use crate::runtime::timer;

const BETWEEN_LISTS: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// So many known entries are read again before the reader looks for new ones.
const BATCH: usize = 10;

pub async fn list(work: &EksWork<'_>, eks: Eks, config: &EksConfig) {
    let store = &work.reconciler.store;
    while !store.state().snapshot.is_synced(&WatchId::Records) {
        tokio::time::sleep(BETWEEN_LOOKS / 10).await;
    }
    let mut lister = Lister { work, eks, config, confirmed: None, began: Instant::now() };
    // The first list may be too early for the last leader's last write.
    let mut pause = timer(SETTLING);
    loop {
        match lister.list().await {
            Ok(()) => {
                tokio::time::sleep(pause).await;
                let usual = if work.view().unseen.is_empty() { BETWEEN_LISTS } else { timer(SETTLING) };
                pause = config.refresh.min(usual);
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

struct Lister<'a> {
    work: &'a EksWork<'a>,
    eks: Eks,
    config: &'a EksConfig,
    /// The description that was last found to be of our own cluster.
    confirmed: Option<ClusterIdentity>,
    began: Instant,
}

impl Lister<'_> {
    async fn list(&mut self) -> anyhow::Result<()> {
        let store = &self.work.reconciler.store;
        let started = Instant::now();
        let cluster = self.describe_our_cluster().await?;
        let arns = self.eks.list(&cluster).await?;

        let record = if self.work.view().is_listed { None } else { self.stored_record() };
        let shows_every_write = started.duration_since(self.began) > timer(LATEST_READ);
        store.change_eks(|view| {
            let is_news = view.take_list(cluster, &arns, |arn| self.work.recent.is_too_old(arn, started));
            if let Some(record) = &record {
                view.note_unseen(record);
            }
            let had_unseen = shows_every_write && !std::mem::take(&mut view.unseen).is_empty();
            is_news || had_unseen
        });
        Ok(())
    }

    async fn describe_our_cluster(&mut self) -> anyhow::Result<EksCluster> {
        let (cluster, identity) = self.eks.describe_cluster().await?;
        if self.config.skips_identity_check || self.confirmed.as_ref() == Some(&identity) {
            return Ok(cluster);
        }
        if let Err(error) = self.work.reconciler.cluster.confirm_identity(&cluster.arn, &identity).await {
            // Nothing from another cluster is believed, and without a list nothing is written.
            self.work.reconciler.store.change_eks(|view| {
                let failure = view.failure.take();
                std::mem::replace(view, EksView { failure, ..EksView::default() }).cluster.is_some()
            });
            return Err(error);
        }
        self.confirmed = Some(identity);
        Ok(cluster)
    }

    fn stored_record(&self) -> Option<EksRecord> {
        let state = self.work.reconciler.store.state();
        let target = state.snapshot.targets.get(&self.work.target)?;
        state.snapshot.record(target).map(|record| EksRecord::of(record))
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
    match eks.read(arn).await {
        _ if work.recent.is_too_old(arn, started) => {}
        Ok(entry) => work.take_read(arn, entry),
        Err(error) => {
            work.note_failure(arn, &error);
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }
    true
}

/// The engine has no clock, so it is told when some of its work has been waiting for too long. Each principal is
/// timed by itself, so that a team which keeps editing neither causes that nor hides it.
pub async fn watch_lag(work: &EksWork<'_>) {
    let mut waiting_since: HashMap<Arc<str>, Instant> = HashMap::new();
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let waiting = waiting_principals(work);
        waiting_since
            .retain(|identity, since| waiting.contains(identity) && !work.recent.is_written_since(identity, *since));
        for identity in waiting {
            waiting_since.entry(identity).or_insert_with(Instant::now);
        }
        let is_behind = waiting_since.values().any(|since| since.elapsed() > LONGEST_LAG);
        work.reconciler.store.change_eks(|view| std::mem::replace(&mut view.is_behind, is_behind) != is_behind);
    }
}

/// An empty identity stands for all of them, until they are listed.
fn waiting_principals(work: &EksWork<'_>) -> HashSet<Arc<str>> {
    let view = work.view();
    let mut waiting = HashSet::new();
    if !view.is_listed {
        waiting.insert(Arc::default());
    }
    for (identity, principal) in &view.principals {
        if !principal.unread.is_empty() {
            waiting.insert(identity.clone());
        }
    }
    if let Some(merge) = work.merge() {
        waiting.extend(merge.access_entries.pending.iter().cloned());
    }
    waiting
}
