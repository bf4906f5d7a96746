//! Checks the fragments in one object, each beside what is merged already.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::candidate::Candidate;
use crate::api;
use crate::engine::fragment::{FragmentOrigin, Keyring, Validation, validate_fragment};
use crate::engine::limits::{cached_bytes, memory};
use crate::engine::merge::Deadline;
use crate::engine::model::{Destination, MergeSource, Snapshot};
use crate::engine::pipeline::ClusterState;
use crate::engine::record::FragmentId;
use crate::finding::{Code, Finding, any_error, is_full, soften_existing};
use crate::k8s::Object;
use crate::sops::KmsKey;

pub fn check(state: &ClusterState, old: Option<&Object>, new: &Object, now: Timestamp) -> Vec<Finding> {
    let Outcome { findings, fragments } = review(state, new, now);
    let mut findings =
        soften_existing(findings, || old.map(|old| review(state, old, now).findings).unwrap_or_default());
    let snapshot = &state.snapshot;
    if !snapshot.has_room_for(new) && snapshot.selecting(new).next().is_some() {
        let refusal = cached_bytes::exceeded(&new.id.name.namespace).at(&new.id.place());
        let has_grown = old.is_none_or(|old| new.footprint > old.footprint || old.meta.labels != new.meta.labels);
        findings.push(if has_grown { refusal } else { refusal.softened() });
    }
    if any_error(&findings) {
        return findings;
    }
    // Whoever makes an edit that is admitted takes it for merged, unless the reply says first of all that it is not.
    let is_edited = |notice: &Finding| {
        let key = notice.place.as_ref().and_then(|place| place.key.as_deref()).unwrap_or_default();
        old.is_none_or(|old| {
            let has_new_end = old.meta.annotations.get(api::EXPIRES) != new.meta.annotations.get(api::EXPIRES);
            has_new_end || old.text(key) != new.text(key) || old.meta.labels != new.meta.labels
        })
    };
    fragments.iter().filter_map(Reviewed::notice).filter(is_edited).chain(findings).collect()
}

#[derive(Default)]
struct Outcome<'a> {
    findings: Vec<Finding>,
    fragments: Vec<Reviewed<'a>>,
}

/// One fragment of the object.
struct Reviewed<'a> {
    candidate: Candidate<'a>,
    validation: Arc<Validation>,
    deadline: Deadline,
    has_error: bool,
}

impl Reviewed<'_> {
    /// What becomes of the fragment if its faults keep it from being merged.
    fn refusal(&self) -> Option<String> {
        if !self.has_error || self.deadline.has_passed {
            return None;
        }
        let refusal = self.candidate.refusal(&self.validation, &self.deadline);
        let Some(end) = self.candidate.unrenewed_end(&self.validation, &self.deadline) else { return refusal };
        let fate = refusal.unwrap_or_else(|| "not merged in full until its faults are mended".into());
        Some(format!("{fate}; it still ends at {end}"))
    }

    /// A warning if the fragment would not be merged although the request is admitted.
    fn notice(&self) -> Option<Finding> {
        // Its findings already begin with such a warning.
        if self.has_error && self.candidate.target.rules.admits_faults() {
            return None;
        }
        let fate = self.refusal().or_else(|| self.candidate.delay())?;
        let id = &self.candidate.origin.id;
        Some(Finding::warning(Code::NotMerged, format!("this edit is {fate}")).at(&id.object.place().key(&*id.key)))
    }
}

/// The sources that would decrypt a fragment of `object`.
pub fn decrypting<'a>(snapshot: &'a Snapshot, object: &'a Object) -> impl Iterator<Item = &'a Arc<MergeSource>> {
    snapshot.selecting(object).filter(|source| source.decrypts() && snapshot.destination(source).is_ok())
}

/// The answers from KMS that validating `object` calls for.
pub fn kms_requests(snapshot: &Snapshot, object: &Object) -> Vec<KmsKey> {
    let kms_requests = |source: &Arc<MergeSource>| {
        Some(
            Keyring::new(snapshot, source, object)
                .open(object.data.get(&*source.key)?, |_| Validation::default())
                .kms_requests,
        )
    };
    decrypting(snapshot, object).filter_map(kms_requests).flatten().collect()
}

fn review<'a>(state: &'a ClusterState, object: &'a Object, now: Timestamp) -> Outcome<'a> {
    let mut outcome = Outcome::default();
    for destination in state.snapshot.destinations(object) {
        outcome.add(state, object, &destination, now);
        if is_full(&mut outcome.findings) {
            break;
        }
    }
    outcome
}

impl<'a> Outcome<'a> {
    fn add(&mut self, state: &ClusterState, object: &Object, destination: &Destination<'a>, now: Timestamp) {
        let &Destination { reader, target, key } = destination;
        let snapshot = &state.snapshot;
        let merge = state.merge(target);
        let place = || object.id.place().key(&*reader.key);
        let namespace = &target.name.namespace;
        if !target.rules.schemas.is_compiled() && !snapshot.has_memory_for(target, &merge.memory, namespace, 1) {
            self.findings.push(memory::exceeded(namespace).at(&place()));
            return;
        }

        let id = FragmentId { object: object.id.clone(), key: reader.key.clone() };
        let origin = FragmentOrigin::new(target, &reader.target_key, id, Some(object));
        let validation = match merge.clean_validation(target, &origin, object) {
            Some(known) if !reader.decrypts() => known,
            _ => {
                let keyring = Keyring::new(snapshot, reader, object);
                Arc::new(validate_fragment(&origin, object, &target.rules, key, &keyring))
            }
        };

        // An object can feed several keys, and what it adds to them counts together.
        let earlier = || self.fragments.iter().map(|reviewed| &reviewed.candidate);
        let spent = earlier().filter(|other| other.shares_memory_with(snapshot, target)).map(|other| other.cost).sum();
        let grown = earlier().filter(|other| other.target.name == target.name).map(|other| other.growth).sum();
        let mut candidate = Candidate::new(target, key, merge, origin);
        let mut findings: Vec<_> = validation.findings.iter().cloned().map(Finding::for_admission).collect();
        let mut deadline = Deadline::check(Some(object), &validation, &target.rules.policy, now);
        findings.append(&mut deadline.findings);
        match candidate.pay(snapshot, &validation, spent) {
            Some(refusal) => findings.push(refusal),
            // What gives nothing clashes with nothing.
            None if deadline.has_passed => {}
            None => candidate.beside_others(snapshot, &validation, grown, &mut findings),
        }

        let reviewed = Reviewed { candidate, validation, deadline, has_error: any_error(&findings) };
        if reviewed.has_error && target.rules.admits_faults() {
            let fate = reviewed.refusal().unwrap_or_else(|| "not merged in full".into());
            let message = format!("admitted because enforcement is Warn, but {fate}");
            findings.insert(0, Finding::warning(Code::NotMerged, message));
        }
        for finding in findings {
            self.findings.push(reviewed.validation.placed(target.rules.enforced(finding), &place()));
        }
        self.fragments.push(reviewed);
    }
}
