//! What the status of each custom resource should say. The reasons and messages that cmmc has
//! are kept to the letter, since users' alerts match them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::api::{KeyStatus, MergeSourceStatus, MergeTargetStatus, Rejected};
use crate::engine::admit::destination;
use crate::engine::record::Record;
use crate::engine::{Merge, Snapshot, Source, State, Target};
use crate::finding::{Finding, LISTED, cut, listed};
use crate::object::Meta;

const LONGEST_CONDITION: usize = 8 << 10;
const LONGEST_REJECTION: usize = 1000;
const MOST_REJECTIONS: usize = 500;
const LONGEST_TEXT: usize = 16 << 10;

/// `None` while there is nothing new to say. `failure` is why the last write failed.
pub fn of_target(
    snapshot: &Snapshot,
    target: &Target,
    merge: &Merge,
    failure: Option<&str>,
) -> Option<MergeTargetStatus> {
    let mut status = target.status.clone();
    let faults: Vec<_> = merge.problems.iter().filter(|problem| problem.is_error()).cloned().collect();
    let rejections: Vec<Vec<Finding>> = merge
        .fragments
        .iter()
        .filter(|fragment| fragment.is_rejected())
        .map(|fragment| fragment.findings(target).into_iter().filter(Finding::is_error).collect())
        .collect();
    let errors: Vec<_> = faults.iter().chain(rejections.iter().flatten()).collect();
    let (ready, reason, message) = match (&merge.state, failure) {
        (State::Waiting(None), _) => return None,
        (State::Waiting(Some(why)), _) => {
            ("False", "errorUpdating", format!("Cannot read what is to be merged: {why}"))
        }
        (State::Invalid(findings), _) => {
            ("False", "invalidTarget", format!("Invalid spec.target {}", listed(findings).join("; ")))
        }
        (_, Some(why)) => {
            ("False", "errorUpdating", format!("Failed to update target {}: {why}", target.rules.spec.kind.name()))
        }
        _ if !merge.plan.is_empty() => return None,
        _ if target.rules.spec.suspend => ("Unknown", "suspended", "Suspended; nothing is written.".to_owned()),
        _ if !errors.is_empty() => (
            "Unknown",
            "partialUpdate",
            "Target possibly partially updated. See validation condition for errors.".to_owned(),
        ),
        _ => ("True", "targetUpdated", format!("Target {} up to date.", target.rules.spec.kind.name())),
    };
    let sources = snapshot.feeding(target).filter(|source| target.rules.keys.contains_key(&source.target_key)).count();
    status.conditions = vec![condition(&target.status.conditions, &target.meta, ("Ready", ready, reason), &message)];
    if matches!(merge.state, State::Active) {
        let (valid, reason, message) = match errors.as_slice() {
            [] => ("True", "noValidationErrors", format!("{sources} MergeSources reporting valid data.")),
            _ => (
                "False",
                "validationErrors",
                format!(
                    "{sources} MergeSources reporting validation errors: {}",
                    listed(errors.iter().copied()).join("; ")
                ),
            ),
        };
        status.conditions.push(condition(
            &target.status.conditions,
            &target.meta,
            ("cmmc/Validation", valid, reason),
            &message,
        ));
    }
    status.rejected = rejections.iter().filter_map(|findings| rejected(findings)).take(MOST_REJECTIONS).collect();
    status.notes =
        merge.problems.iter().filter(|problem| !problem.is_error()).take(LISTED).map(Finding::to_string).collect();
    status.notes.extend(
        (rejections.len() > MOST_REJECTIONS)
            .then(|| format!("{} more fragments are rejected; see their Events", rejections.len() - MOST_REJECTIONS)),
    );
    // Without a record these fields stay as they are: a takeover from cmmc has yet to read them.
    if let Some(record) = snapshot.record(target) {
        describe_record(&mut status, target, record);
    }
    Some(status)
}

fn rejected(findings: &[Finding]) -> Option<Rejected> {
    let first = findings.first()?;
    let place = first.place.as_ref()?;
    let message = cut(&listed(findings).join("; "), LONGEST_REJECTION);
    Some(Rejected {
        object: place.object.to_string(),
        key: place.key.clone().unwrap_or_default(),
        code: first.code.name().into(),
        message,
    })
}

fn describe_record(status: &mut MergeTargetStatus, target: &Target, record: &Record) {
    status.record = Record::secret_name(&target.meta.uid);
    status.newly_created = if record.created.is_some() { "YES" } else { "NO" }.into();
    let key_status = |(name, key): (&std::sync::Arc<str>, &crate::engine::record::KeyRecord)| {
        let init = key
            .first
            .as_deref()
            .or_else(|| target.rules.keys.get(name).map(|key| &*key.init))
            .filter(|text| text.len() <= LONGEST_TEXT && !record.target.kind.is_secret());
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
pub fn of_source(snapshot: &Snapshot, source: &Source) -> Option<MergeSourceStatus> {
    let (faults, feed) = (snapshot.faults(&source.place(), &source.faults), source.feed());
    let awaits_takeover =
        |target: &std::sync::Arc<Target>| target.has_cmmc_status() && snapshot.record(target).is_none();
    if source.merge_target.as_ref().and_then(|name| snapshot.targets.get(name)).is_some_and(awaits_takeover) {
        return None;
    }
    let mut output = String::new();
    let (ready, reason, message) = if !faults.is_empty() {
        ("False", "invalidSource", listed(&faults).join("; "))
    } else if !snapshot.is_synced(&feed) {
        ("False", "errorReading", format!("Cannot read what it selects: {}", snapshot.failures.get(&feed)?))
    } else {
        let texts: Vec<_> =
            snapshot.selected(source).map(|object| object.text(&source.key).unwrap_or_default()).collect();
        if !source.is_secret() && texts.iter().map(|text| text.len()).sum::<usize>() <= LONGEST_TEXT {
            output = texts.concat();
        }
        match destination(snapshot, source) {
            Ok(_) => (
                "True",
                "outputAccumulated",
                format!("Data from {} {}(s) accumulated.", texts.len(), source.kind.name()),
            ),
            Err(why) => ("False", "missingTarget", format!("Not merged: {why}")),
        }
    };
    Some(MergeSourceStatus {
        conditions: vec![condition(&source.status.conditions, &source.meta, ("Ready", ready, reason), &message)],
        output,
    })
}

fn condition(old: &[Condition], meta: &Meta, (kind, status, reason): (&str, &str, &str), message: &str) -> Condition {
    let unchanged = old.iter().find(|condition| condition.type_ == kind && condition.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: cut(message, LONGEST_CONDITION),
        observed_generation: meta.generation,
        last_transition_time: unchanged
            .map_or_else(|| Time(Timestamp::now()), |condition| condition.last_transition_time.clone()),
    }
}
