//! What the status of each custom resource should say. The reasons and messages that cmmc has
//! are kept to the letter, since users' alerts match them.

use std::collections::{HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::synced::{Health, LONGEST_LAG, SYNCED, SyncCause, Synced, assess, has_a_plan, remaining_access};
use crate::api::{KeyStatus, MergeSourceStatus, MergeTargetStatus, Rejected, RemainingAccess, Summary};
use crate::engine::decide::{Fragment, Outcome, unread_bindings};
use crate::engine::limits::StatusBudget;
use crate::engine::model::{MergeSource, MergeTarget, Snapshot};
use crate::engine::pipeline::{MergeResult, Phase};
use crate::engine::record::Record;
use crate::engine::stores::remaining::Remaining;
use crate::finding::{Code, Finding, LISTED, cut, listed};
use crate::k8s::Meta;

const LONGEST_CONDITION: usize = 1000;
const LONGEST_VALIDATION: usize = 300;
const LONGEST_REJECTION: usize = 1000;
const MOST_OBJECTIONS: usize = 100;
const MOST_REJECTIONS: usize = 500;
const MOST_REMAINING: usize = 200;
const LONGEST_TEXT: usize = 16 << 10;
/// Together far below etcd's 1.5 MiB, which the spec and kubectl's copy of it need too.
const ROOM_FOR_REJECTIONS: usize = 256 << 10;
const ROOM_FOR_NOTES: usize = 96 << 10;
const ROOM_FOR_REMAINING: usize = 96 << 10;
const ROOM_FOR_TEXTS: usize = 96 << 10;

/// `None` while there is nothing new to say.
pub fn of_target(
    snapshot: &Snapshot,
    target: &MergeTarget,
    merge: &MergeResult,
    health: &Health,
    now: Timestamp,
) -> Option<MergeTargetStatus> {
    let mut synced = assess(target, merge, health);
    if synced == Synced::Soon && !has_a_plan(target, merge) {
        return None;
    }
    if synced == Synced::Soon {
        // A change that waited for so long would have been called late. So all but the newest are in the target.
        if health.busy_for < LONGEST_LAG.mul_f32(1.5) {
            return only_new_remaining_access(target, merge);
        }
        synced = Synced::Yes;
    }
    let rejections = in_turns(merge.fragments.iter().filter(|fragment| fragment.outcome().is_rejected()));
    let mut room = StatusBudget(ROOM_FOR_REJECTIONS);
    let rejected: Vec<_> = rejections
        .iter()
        .filter_map(|fragment| rejected(target, fragment))
        .take(MOST_REJECTIONS)
        .take_while(|rejected| room.take(&rejected.object) && room.take(&rejected.key) && room.take(&rejected.message))
        .collect();
    let faults: Vec<_> =
        target.rules.policy_findings.iter().chain(&merge.problems).filter(|problem| problem.is_error()).collect();
    let first_error = faults.first().map(ToString::to_string).or(rejected.first().map(|first| first.message.clone()));

    let ready = ready(target, merge, &synced, first_error.is_none());
    let mut summary = Summary { status: ready_in_brief(&ready, &synced), validation: String::new() };
    let mut values = vec![("Ready", ready)];
    if matches!(merge.phase, Phase::Active) {
        summary.validation = validation_in_brief(snapshot, target, &rejections, first_error.is_none());
        values.push(("cmmc/Validation", validation(&summary.validation, first_error, faults.len() + rejections.len())));
    }
    match &synced {
        Synced::No(cause, why) => values.push((SYNCED, ConditionValue::new("False", cause.name(), why))),
        _ => values.push((
            "Synced",
            ConditionValue::new("True", "synced", "The target holds what the accepted fragments say."),
        )),
    }
    if let Synced::No(SyncCause::InvalidSpec, why) = &synced {
        values.push(("Stalled", ConditionValue::new("True", SyncCause::InvalidSpec.name(), why)));
    }

    // Every CRD since cmmc's keeps conditions, whatever else of the status it drops.
    if let Some(finding) = snapshot.outdated_crds() {
        values.push(("OutdatedCRDs", ConditionValue::new("True", "outdatedCRDs", finding.message)));
    }

    let mut status = target.status.clone();
    status.observed_generation = target.meta.generation;
    status.summary = summary;
    status.conditions = conditions(&target.status.conditions, &target.meta, values, now);
    let mut room = StatusBudget(ROOM_FOR_NOTES);
    status.notes =
        listed(faults).into_iter().chain(notes(snapshot, target, merge)).filter(|note| room.take(note)).collect();
    if rejections.len() > rejected.len() {
        let more = rejections.len() - rejected.len();
        status.notes.push(format!("{more} more fragments are rejected; see their Events"));
    }
    status.rejected = rejected;
    let remaining = remaining_access(merge, &synced);
    status.remaining = as_many_as_fit(&remaining);
    let unnamed = remaining.len() - status.remaining.len();
    if unnamed > 0 {
        status.notes.push(format!("access remains in {unnamed} more entries, which are named as these are ended"));
    }
    // Without a record these fields stay as they are: a takeover from cmmc has yet to read them.
    if let Some(record) = snapshot.record(target) {
        describe_record(&mut status, target, record);
    }
    Some(status)
}

/// The status as it stands, but for access that has been found to remain. That is news at once.
fn only_new_remaining_access(target: &MergeTarget, merge: &MergeResult) -> Option<MergeTargetStatus> {
    let remaining = as_many_as_fit(&remaining_access(merge, &Synced::Soon));
    let is_named = |own: &RemainingAccess| {
        target.status.remaining.iter().any(|old| old.principal.eq_ignore_ascii_case(&own.principal))
    };
    // cmmc's status has to stay whole until the takeover has read it.
    if remaining.iter().all(is_named) || merge.stored.is_none() {
        return None;
    }
    let mut status = target.status.clone();
    let new: Vec<_> = remaining.into_iter().filter(|own| !is_named(own)).collect();
    status.remaining.extend(new);
    status.remaining.truncate(MOST_REMAINING);
    Some(status)
}

fn as_many_as_fit(all: &[&Remaining]) -> Vec<RemainingAccess> {
    let mut room = StatusBudget(ROOM_FOR_REMAINING);
    let mut named = Vec::new();
    for remaining in all.iter().take(MOST_REMAINING) {
        if !room.take(&remaining.principal) || !room.take(&remaining.finding.message) {
            break;
        }
        named.push(RemainingAccess {
            principal: remaining.principal.clone(),
            store: remaining.store.name().into(),
            reason: remaining.why.name().into(),
            message: remaining.finding.message.clone(),
        });
    }
    named
}

/// What one condition says.
struct ConditionValue {
    status: &'static str,
    reason: &'static str,
    message: String,
}

impl ConditionValue {
    fn new(status: &'static str, reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { status, reason, message: cut(message.as_ref(), LONGEST_CONDITION) }
    }
}

fn ready(target: &MergeTarget, merge: &MergeResult, synced: &Synced, is_valid: bool) -> ConditionValue {
    let is_immutable = merge.blockers.iter().any(|blocker| blocker.code == Code::ImmutableTarget);
    match synced {
        Synced::No(SyncCause::InvalidSpec, why) if matches!(merge.phase, Phase::Invalid(_)) => {
            ConditionValue::new("False", "invalidTarget", format!("Invalid spec.target {why}"))
        }
        Synced::No(
            SyncCause::WatchFailing | SyncCause::WriteFailed | SyncCause::EksFailing | SyncCause::Behind,
            why,
        ) => ConditionValue::new("False", "errorUpdating", why),
        Synced::No(_, why) if is_immutable => ConditionValue::new("False", "errorUpdating", why),
        Synced::No(SyncCause::AccessRemains, why) => ConditionValue::new("Unknown", "partialUpdate", why),
        _ if target.rules.spec.suspend => ConditionValue::new("Unknown", "suspended", "Suspended; nothing is written."),
        Synced::Yes if is_valid => ConditionValue::new(
            "True",
            "targetUpdated",
            format!("Target {} up to date.", target.rules.spec.kind.name()),
        ),
        _ => ConditionValue::new(
            "Unknown",
            "partialUpdate",
            "Target possibly partially updated. See validation condition for errors.",
        ),
    }
}

fn ready_in_brief(ready: &ConditionValue, synced: &Synced) -> String {
    match synced {
        _ if ready.status == "True" || ready.reason == "suspended" => ready.message.clone(),
        Synced::No(cause, _) => format!("Not synced: {}.", cause.name()),
        _ => "Target partially updated.".to_owned(),
    }
}

fn validation_in_brief(snapshot: &Snapshot, target: &MergeTarget, rejections: &[&Fragment], is_valid: bool) -> String {
    if is_valid {
        return format!("{} MergeSources reporting valid data.", snapshot.feeding(target).count());
    }
    let mut with_errors = HashSet::new();
    for origin in rejections.iter().map(|fragment| &fragment.origin) {
        let Some(object) = snapshot.objects.get(&origin.id.object) else { continue };
        for source in snapshot.selecting(object) {
            let is_for_this_key = source.merge_target.as_ref() == Some(&target.name) && source.target_key == origin.key;
            if is_for_this_key && source.key == origin.id.key {
                with_errors.insert(&source.name);
            }
        }
    }
    if with_errors.is_empty() {
        return "MergeTarget reporting validation errors".to_owned();
    }
    format!("{} MergeSources reporting validation errors", with_errors.len())
}

fn validation(in_brief: &str, first_error: Option<String>, count: usize) -> ConditionValue {
    let Some(first_error) = first_error else {
        return ConditionValue::new("True", "noValidationErrors", in_brief);
    };
    let mut errors = cut(&first_error, LONGEST_VALIDATION);
    if count > 1 {
        errors += &format!(" (and {} more in status.rejected and status.notes)", count - 1);
    }
    ConditionValue::new("False", "validationErrors", format!("{in_brief}: {errors}"))
}

/// Each kind of note is cut by itself, so that a tenant's many cannot hide the others.
fn notes(snapshot: &Snapshot, target: &MergeTarget, merge: &MergeResult) -> Vec<String> {
    let mut notes = listed(target.rules.policy_findings.iter().filter(|finding| !finding.is_error()));
    notes.extend(unread_bindings(snapshot, &target.rules).map(|finding| finding.to_string()));
    if let Some(why) = snapshot.permission_sets.failure.as_ref().filter(|_| merge.permission_sets.are_needed) {
        notes.push(format!("permission sets keep the roles that they were last known to have: {why}"));
    }
    notes.extend(listed(merge.problems.iter().filter(|problem| !problem.is_error())));
    notes.extend(listed(&merge.advice));
    notes.extend(merge.orphans.named.iter().map(Finding::to_string));
    if merge.orphans.count > merge.orphans.named.len() {
        notes.push(format!("and {} more orphans", merge.orphans.count - merge.orphans.named.len()));
    }
    let waiting = in_turns(merge.fragments.iter().filter(|fragment| fragment.outcome() == Outcome::Waiting));
    for fragment in waiting.iter().take(LISTED) {
        notes.extend(fragment.obstacles(target).first().map(Finding::to_string));
    }
    let objected = in_turns(merge.fragments.iter().filter(|fragment| fragment.has_objections()));
    for fragment in objected.iter().take(MOST_OBJECTIONS) {
        notes.extend(fragment.objections(target).first().map(Finding::to_string));
    }
    if objected.len() > MOST_OBJECTIONS {
        notes.push(format!(
            "{} more fragments are merged with warnings; see their Events",
            objected.len() - MOST_OBJECTIONS
        ));
    }
    notes
}

fn rejected(target: &MergeTarget, fragment: &Fragment) -> Option<Rejected> {
    let findings = fragment.errors(target);
    let first = findings.first()?;
    let place = first.place.as_ref()?;
    let message = cut(&listed(&findings).join("; "), LONGEST_REJECTION);
    Some(Rejected {
        object: place.object.to_string(),
        key: place.key.clone().unwrap_or_default(),
        code: first.code.name().into(),
        message,
    })
}

fn describe_record(status: &mut MergeTargetStatus, target: &MergeTarget, record: &Record) {
    status.record = Record::secret_name(&target.meta.uid);
    status.newly_created = if record.created.is_some() { "YES" } else { "NO" }.into();
    let mut room = StatusBudget(ROOM_FOR_TEXTS);
    let key_status = |(name, key): (&std::sync::Arc<str>, &crate::engine::record::KeyRecord)| {
        let init = key
            .first
            .as_deref()
            .or_else(|| target.rules.keys.get(name).map(|key| &*key.init))
            .filter(|text| text.len() <= LONGEST_TEXT && !record.target.kind.is_secret() && room.take(text));
        (
            name.to_string(),
            KeyStatus {
                init: init.unwrap_or_default().into(),
                newly_created: if key.first.is_none() { "YES" } else { "" }.into(),
            },
        )
    };
    status.data = record
        .keys
        .iter()
        .filter(|(name, _)| target.rules.keys.get(*name).is_none_or(|key| key.fixed.is_none()))
        .map(key_status)
        .collect();
}

/// `None` while there is nothing new to say.
pub fn of_source(snapshot: &Snapshot, source: &MergeSource, now: Timestamp) -> Option<MergeSourceStatus> {
    let faults = snapshot.faults(&source.place(), &source.faults);
    let watch_id = source.watch_id();
    let awaits_takeover =
        |target: &std::sync::Arc<MergeTarget>| target.has_cmmc_status() && snapshot.record(target).is_none();
    if source.merge_target.as_ref().and_then(|name| snapshot.targets.get(name)).is_some_and(awaits_takeover) {
        return None;
    }
    let mut output = String::new();
    let ready = if !faults.is_empty() {
        ConditionValue::new("False", "invalidSource", listed(&faults).join("; "))
    } else if let Some(why) = snapshot.failures.get(&watch_id) {
        ConditionValue::new("False", "errorReading", format!("Cannot read what it selects: {why}"))
    } else if !snapshot.is_synced(&watch_id) {
        return None;
    } else {
        let texts: Vec<_> =
            snapshot.selected(source).map(|object| object.text(&source.key).unwrap_or_default()).collect();
        if !source.is_secret() && texts.iter().map(|text| text.len()).sum::<usize>() <= LONGEST_TEXT {
            output = texts.concat();
        }
        let accumulated = format!("Data from {} {}(s) accumulated.", texts.len(), source.kind.name());
        match snapshot.destination(source) {
            Ok(_) => ConditionValue::new("True", "outputAccumulated", accumulated),
            Err(why) => ConditionValue::new("False", "missingTarget", format!("Not merged: {why}")),
        }
    };
    let stalled = (!faults.is_empty())
        .then(|| ("Stalled", ConditionValue::new("True", SyncCause::InvalidSpec.name(), &ready.message)));
    let values = [("Ready", ready)].into_iter().chain(stalled).collect();
    Some(MergeSourceStatus {
        observed_generation: source.meta.generation,
        conditions: conditions(&source.status.conditions, &source.meta, values, now),
        output,
    })
}

fn conditions(old: &[Condition], meta: &Meta, values: Vec<(&str, ConditionValue)>, now: Timestamp) -> Vec<Condition> {
    let condition = |(kind, ConditionValue { status, reason, message }): (&str, ConditionValue)| {
        let unchanged = old.iter().find(|condition| condition.type_ == kind && condition.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: meta.generation,
            last_transition_time: unchanged.map_or(Time(now), |condition| condition.last_transition_time.clone()),
        }
    };
    values.into_iter().map(condition).collect()
}

/// Each namespace's first fragment, then each one's second, and so on. A tenant with many hides only its own.
fn in_turns<'a>(fragments: impl Iterator<Item = &'a Fragment>) -> Vec<&'a Fragment> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let numbered = |fragment: &'a Fragment| {
        let count = counts.entry(fragment.origin.namespace()).or_default();
        *count += 1;
        (*count, fragment)
    };
    let mut fragments: Vec<_> = fragments.map(numbered).collect();
    fragments.sort_by_key(|(turn, _)| *turn);
    fragments.into_iter().map(|(_, fragment)| fragment).collect()
}
