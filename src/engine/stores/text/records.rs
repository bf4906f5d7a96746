//! Puts the keys' plans together into one write, with the records to store before and after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::keys::{KeyPlan, TextChange};
use super::patch::target_write;
use super::{Plan, RecordChange, Withheld, Write};
use crate::api::DeletionPolicy;
use crate::engine::merge::{Action, Inputs, Scope};
use crate::engine::record::{EksRecord, Intent, Mark, PermissionSetRoles, Record};
use crate::engine::stores::eks::AccessEntryPlan;
use crate::k8s::Name;

pub fn plan(inputs: &Inputs<'_>, keys: Vec<KeyPlan>, eks: &AccessEntryPlan, roles: &PermissionSetRoles) -> Plan {
    let target = inputs.target;
    let base = inputs.object.map(|object| object.meta.resource_version.clone());
    let created = created(inputs);
    let mark = next_mark(inputs, &keys, roles);
    let write = target_write(inputs, &keys, mark.as_ref(), created.is_some());
    let changed = keys.iter().filter(|key| key.change != TextChange::Keep);
    let texts: Vec<_> = changed.map(|key| (key.name.clone(), key.change.applied_to(None).cloned())).collect();

    if inputs.action == Action::Merge && target.rules.spec.suspend {
        let withheld = if texts.is_empty() && !eks.is_withheld { None } else { Some(Withheld::Suspended) };
        return without_write(inputs, base, withheld, eks);
    }
    let is_immutable = inputs.object.is_some_and(|object| object.immutable);
    if is_immutable && !texts.is_empty() && !matches!(write, Some(Write::Delete)) {
        return without_write(inputs, base, Some(Withheld::Immutable), eks);
    }

    let Records { mut intent, mut settled } = next_records(inputs, keys, created, base.as_deref(), write.is_some());
    // Nothing that the record says about EKS depends on the write.
    EksRecord::store(eks.eks_record.as_ref(), &mut intent);
    EksRecord::store(eks.eks_record.as_ref(), &mut settled);
    intent.set_permission_sets(roles);
    settled.set_permission_sets(roles);
    // Letting go of a target changes no data, so there is no intent to record.
    let intent = (write.is_some() && inputs.action != Action::Orphan).then(|| Arc::new(intent));
    Plan {
        base,
        record: record_change(inputs, settled, intent.is_some(), eks.holds_deletion),
        intent,
        write,
        texts,
        superseded: superseded(inputs),
        mark_is_incomplete: inputs.action == Action::Merge && !mark.is_some_and(|mark| mark.is_complete()),
        finalizes: target.meta.deleting() && !eks.holds_deletion,
        ..Plan::default()
    }
}

struct Records {
    intent: Record,
    settled: Record,
}

fn next_records(
    inputs: &Inputs<'_>,
    keys: Vec<KeyPlan>,
    created: Option<String>,
    base: Option<&str>,
    writes: bool,
) -> Records {
    let old = inputs.record;
    let base = base.unwrap_or_default();
    let mut settled = old.successor();
    settled.created = created;
    settled.labels = inputs.target.rules.spec.labels.keys().cloned().collect();
    settled.serial += u64::from(writes);
    let mut intent = Record { labels: &settled.labels | &old.labels, ..settled.clone() };
    for key in keys {
        intent.keys.extend(key.intent.map(|record| (key.name.clone(), record)));
        settled.keys.extend(key.settled.map(|record| (key.name, record)));
    }
    note_orphaning_sources(inputs, &mut intent);
    note_orphaning_sources(inputs, &mut settled);
    if inputs.scope == Scope::Revocations {
        settled.labels = intent.labels.clone();
    }

    // An earlier write over the same version can still land, so its intent stays until the version moves.
    let in_flight = old.intent.clone().filter(|earlier| earlier.base == base);
    if !writes && in_flight.is_some() {
        settled = Record { intent: in_flight, ..intent.clone() };
    }
    let attempt = old.intent.as_ref().map_or(0, |earlier| earlier.attempt + 1);
    intent.intent = Some(Intent { base: base.to_owned(), attempt });
    Records { intent, settled }
}

fn record_change(inputs: &Inputs<'_>, settled: Record, has_intent: bool, has_access_entries: bool) -> RecordChange {
    let has_secret = has_intent || inputs.snapshot.records.contains_key(&inputs.target.meta.uid);
    if inputs.action == Action::Merge || has_access_entries {
        let is_unchanged = !has_intent && is_saved(inputs, &settled);
        return if is_unchanged { RecordChange::Keep } else { RecordChange::Set(Arc::new(settled)) };
    }
    match inputs.action {
        // The record waits for the next MergeTarget. One that moves on to another object needs the
        // Secret for that, and leaves only the mark.
        Action::Orphan if inputs.target.meta.deleting() => RecordChange::Keep,
        _ if has_secret => RecordChange::Delete,
        _ => RecordChange::Keep,
    }
}

/// The plan for a target that may not be written: the record only keeps up with the sources' policies,
/// and with the access entries unless those are suspended too.
fn without_write(inputs: &Inputs<'_>, base: Option<String>, withheld: Option<Withheld>, eks: &AccessEntryPlan) -> Plan {
    let mut same = inputs.record.clone();
    if !inputs.target.rules.spec.suspend {
        EksRecord::store(eks.eks_record.as_ref(), &mut same);
    }
    note_orphaning_sources(inputs, &mut same);
    let is_outdated = inputs.snapshot.record(inputs.target).is_some() && !is_saved(inputs, &same);
    let record = if is_outdated { RecordChange::Set(Arc::new(same)) } else { RecordChange::Keep };
    Plan { base, record, withheld, ..Plan::default() }
}

fn is_saved(inputs: &Inputs<'_>, record: &Record) -> bool {
    let stored = inputs.snapshot.records.get(&inputs.target.meta.uid);
    stored.is_some_and(|stored| stored.saved && stored.record.as_deref() == Ok(record))
}

/// The target's UID if we created it, or an empty one if we are about to.
fn created(inputs: &Inputs<'_>) -> Option<String> {
    let Some(object) = inputs.object else {
        return (inputs.scope == Scope::Everything).then(String::new);
    };
    let uid = inputs.record.created.as_ref()?;
    (uid.is_empty() || *uid == object.meta.uid).then(|| object.meta.uid.clone())
}

fn superseded(inputs: &Inputs<'_>) -> Vec<String> {
    if inputs.action == Action::Orphan || inputs.scope == Scope::Revocations {
        return Vec::new();
    }
    inputs.snapshot.abandoned_records(&inputs.record.target).into_iter().map(|(uid, _)| uid.clone()).collect()
}

/// The mark for the target as the write leaves it.
fn next_mark(inputs: &Inputs<'_>, keys: &[KeyPlan], roles: &PermissionSetRoles) -> Option<Mark> {
    if inputs.action != Action::Merge {
        return None;
    }
    let keys = keys.iter().filter_map(|key| Some((key.name.clone(), key.mark.clone()?))).collect();
    let mut mark = Mark::new(inputs.record, keys, roles);
    mark.serial += 1;
    mark.fitted(inputs.object, |namespace| namespace.is_empty() || inputs.policy().trusts(namespace))
}

/// Remembers which of the sources that the record names would orphan their entries.
fn note_orphaning_sources(inputs: &Inputs<'_>, record: &mut Record) {
    let snapshot = inputs.snapshot;
    let named: BTreeSet<_> =
        record.keys.values().flat_map(|key| &*key.fragments).flat_map(|live| &*live.sources).collect();
    let orphans = |name: &Name| match snapshot.sources.get(name) {
        Some(source) if source.merge_target.is_some() => {
            source.spec.deletion_policy == DeletionPolicy::Orphan || (source.meta.deleting() && snapshot.uninstalling)
        }
        _ => inputs.record.orphaning.contains(name),
    };
    record.orphaning = named.into_iter().filter(|name| orphans(name)).cloned().collect();
}
