//! Deletes the records that no MergeTarget will come back for.
//!
//! A record outlives its MergeTarget, so that the next one can take it up. But it may hold secrets,
//! and a tenant can leave any number behind. So it goes when its target has been gone for a day, which
//! leaves time for a restore, or when its namespace has too many. The target's mark still says what is ours.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::Reconciler;
use super::housekeeping::{done, has_basics};
use crate::cluster::records;
use crate::engine::record::Unreadable;
use crate::engine::{Snapshot, StoredRecord};
use crate::runtime::timer;

const MOST_PER_NAMESPACE: usize = 32;
const GRACE: Duration = Duration::from_secs(24 * 3600);
const BETWEEN_SEARCHES: Duration = Duration::from_secs(3600);
const BETWEEN_COUNTS: Duration = Duration::from_secs(10);

pub async fn run(reconciler: &Reconciler) -> anyhow::Result<()> {
    let mut useless_since = HashMap::new();
    let mut last_search = Instant::now();
    loop {
        tokio::time::sleep(timer(BETWEEN_COUNTS)).await;
        reconciler.leadership.held().await;
        let snapshot = reconciler.store.state().snapshot.clone();
        let is_blind = snapshot.failures.contains_key(&crate::engine::WatchId::MergeTargets);
        if !has_basics(&snapshot) || is_blind {
            continue;
        }
        let mut doomed = surplus(&snapshot);
        if last_search.elapsed() > BETWEEN_SEARCHES {
            last_search = Instant::now();
            doomed.extend(overdue(&mut useless_since, useless(reconciler, &snapshot).await, last_search));
        }
        for uid in doomed {
            let Some(stored) = snapshot.records.get(&uid) else { continue };
            if done(records::delete(&reconciler.cluster, &reconciler.namespace, &uid, stored).await, "remove a record")
            {
                tracing::info!(uid, "removed a record that no MergeTarget came back for");
                reconciler.store.remove_record(&uid, &stored.resource_version);
            }
        }
    }
}

fn abandoned(snapshot: &Snapshot) -> impl Iterator<Item = (&String, &StoredRecord)> {
    let used: std::collections::HashSet<_> = snapshot.targets.values().map(|target| &target.meta.uid).collect();
    snapshot.records.iter().filter(move |(uid, _)| !used.contains(uid))
}

/// The UIDs of the oldest abandoned records in each namespace that has too many. aws-auth's is never one.
fn surplus(snapshot: &Snapshot) -> Vec<String> {
    let mut by_namespace: BTreeMap<&str, Vec<(u128, &String)>> = BTreeMap::new();
    for (uid, stored) in abandoned(snapshot) {
        let Ok(record) = &stored.record else { continue };
        if !record.target.is_aws_auth() {
            let version = stored.resource_version.parse().unwrap_or_default();
            by_namespace.entry(&record.target.name.namespace).or_default().push((version, uid));
        }
    }
    let mut surplus = Vec::new();
    for mut records in by_namespace.into_values() {
        records.sort();
        surplus.extend(records.into_iter().rev().skip(MOST_PER_NAMESPACE).map(|(_, uid)| uid.clone()));
    }
    surplus
}

/// The UIDs of the abandoned records that are damaged, or whose targets do not exist.
async fn useless(reconciler: &Reconciler, snapshot: &Snapshot) -> Vec<String> {
    let mut useless = Vec::new();
    for (uid, stored) in abandoned(snapshot).collect::<Vec<_>>() {
        let is_useless = match &stored.record {
            Ok(record) => matches!(reconciler.read(&record.target).await, Ok(None)),
            Err(why) => matches!(why, Unreadable::Damaged(_)),
        };
        if is_useless {
            useless.push(uid.clone());
        }
    }
    useless
}

/// Those of `useless` that have been so at every search for longer than the grace.
fn overdue(since: &mut HashMap<String, Instant>, useless: Vec<String>, now: Instant) -> Vec<String> {
    *since = useless.into_iter().map(|uid| (uid.clone(), since.get(&uid).copied().unwrap_or(now))).collect();
    since.iter().filter(|(_, since)| now.duration_since(**since) > GRACE).map(|(uid, _)| uid.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::tests::*;

    #[test]
    fn a_namespace_keeps_only_its_newest_abandoned_records() {
        let mut sim = Sim::empty();
        let mut uids = Vec::new();
        for name in (0..34).map(|n| format!("a/t{n}")).chain(["b/t".to_owned()]) {
            sim.slip(custom("MergeTarget", &name, json!({"target": name, "deletionPolicy": "Orphan"})));
            uids.push(sim.get("MergeTarget", &name).unwrap()["metadata"]["uid"].as_str().unwrap().to_owned());
            sim.begin_deleting("MergeTarget", &name);
            sim.settle();
        }
        assert_eq!(surplus(&sim.snapshot), [uids[1].clone(), uids[0].clone()]);
    }

    #[test]
    fn a_record_goes_only_after_its_target_was_missing_for_a_whole_day() {
        let start = Instant::now();
        let mut since = HashMap::new();
        let mut search = |hours: u64, useless: &[&str]| {
            let useless = useless.iter().map(ToString::to_string).collect();
            overdue(&mut since, useless, start + Duration::from_secs(hours * 3600))
        };
        assert_eq!(search(0, &["gone", "restored"]), [""; 0]);
        assert_eq!(search(12, &["gone"]), [""; 0]);
        assert_eq!(search(25, &["gone", "restored"]), ["gone"]);
    }
}
