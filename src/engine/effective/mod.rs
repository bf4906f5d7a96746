//! Who is mapped to what across both stores, as the cluster looks callers up.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::model::{HeldEntry, Snapshot};
use crate::engine::pipeline::MergeResult;
use crate::engine::record::EksRecord;
use crate::format::{Entry, Table};

/// `text` is aws-auth as it is now.
pub fn now(snapshot: &Snapshot, merge: Option<&MergeResult>, text: &Table) -> Table {
    let Some(view) = &snapshot.eks else { return planned(snapshot, merge, text) };
    overlay(snapshot, text, view.principals.values().filter_map(|own| own.working()).map(|held| as_entry(held)))
}

/// `text` is aws-auth once the merge's plan is carried out, and this is what holds once its calls are made too.
pub fn planned(snapshot: &Snapshot, merge: Option<&MergeResult>, text: &Table) -> Table {
    let goals = merge.map_or(&[][..], |merge| &merge.access_entries.goals);
    let eks_record = merge.and_then(|merge| merge.access_entries.eks_record.as_ref());
    let stays = |held: &&Arc<HeldEntry>| {
        let is_kept = |eks_record: &EksRecord| {
            eks_record.orphans.contains(&held.identity) || eks_record.left_foreign.contains(&held.identity)
        };
        !held.is_ours || eks_record.is_none_or(is_kept)
    };
    let held = snapshot.eks.iter().flat_map(|view| view.principals.values()).filter_map(|own| own.working());
    overlay(snapshot, text, goals.iter().cloned().chain(held.filter(stays).map(|held| as_entry(held))))
}

/// A later entry wins.
fn overlay(snapshot: &Snapshot, text: &Table, entries: impl Iterator<Item = Arc<Entry>>) -> Table {
    let mut all = Vec::new();
    if !snapshot.is_api_only() {
        all.extend(text.entries().cloned());
    }
    all.extend(entries);
    let by_identity: BTreeMap<_, _> = all.into_iter().map(|entry| (entry.identity.clone(), entry)).collect();
    Table::new(by_identity.values())
}

fn as_entry(held: &HeldEntry) -> Arc<Entry> {
    Arc::new(held.grant.clone().into_entry())
}
