//! Checks the fragments in one object, each beside what is merged already.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::beside_others::LastMerge;
use crate::api;
use crate::engine::decide::{self, Context, Decision, Fragment, FragmentInput, FragmentState, Judgement};
use crate::engine::fragment::{FragmentOrigin, Keyring, Validation, validate_fragment};
use crate::engine::limits::{cached_bytes, memory};
use crate::engine::model::{Destination, KeyRules, MergeSource, MergeTarget, Snapshot};
use crate::engine::pipeline::{ClusterState, MergeResult};
use crate::engine::record::FragmentId;
use crate::engine::status::fate_of_edit;
use crate::finding::{Code, Finding, LISTED, any_error, cut, is_full, soften_existing};
use crate::k8s::{Object, ObjectRef};
use crate::sops::KmsKey;

const LONGEST_GRANT: usize = 1000;

/// `grants` gets what an admitted edit grants anew.
pub fn check(
    state: &ClusterState,
    old: Option<&Arc<Object>>,
    new: &Arc<Object>,
    now: Timestamp,
    grants: &mut Vec<String>,
) -> Vec<Finding> {
    let Review { findings, fragments } = review(state, new, now);
    let mut findings =
        soften_existing(findings, || old.map(|old| review(state, old, now).findings).unwrap_or_default());
    let snapshot = &state.snapshot;
    if !snapshot.has_room_for(new) && snapshot.selecting(new).next().is_some() {
        let finding = cached_bytes::exceeded(&new.id.name.namespace).at(&new.id.place());
        let has_grown = old.is_none_or(|old| new.footprint > old.footprint || old.meta.labels != new.meta.labels);
        findings.push(if has_grown { finding } else { finding.softened() });
    }
    if any_error(&findings) {
        return findings;
    }

    // Whoever makes an edit that is admitted takes it for merged, unless the reply says first of all that it is not.
    let mut reply = Vec::new();
    for reviewed in fragments {
        if old.is_none_or(|old| is_edited(old, new, &reviewed.fragment.origin.id.key)) {
            grants.extend(reviewed.new_grants());
            reply.extend(reviewed.notice(snapshot, now));
        }
    }
    reply.append(&mut findings);
    reply
}

fn is_edited(old: &Object, new: &Object, key: &str) -> bool {
    old.text(key) != new.text(key)
        || old.meta.labels != new.meta.labels
        || old.meta.annotations.get(api::EXPIRES) != new.meta.annotations.get(api::EXPIRES)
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

#[derive(Default)]
struct Review<'a> {
    findings: Vec<Finding>,
    fragments: Vec<Reviewed<'a>>,
}

/// One fragment of the object.
struct Reviewed<'a> {
    target: &'a MergeTarget,
    key: &'a KeyRules,
    merge: Arc<MergeResult>,
    fragment: Fragment,
    /// The whole input, if `fragment` was judged as if nothing of it were live.
    put_off: Option<FragmentInput>,
    /// How much more it takes of its namespace's memory budget.
    added_memory: usize,
    has_error: bool,
}

fn review<'a>(state: &'a ClusterState, object: &'a Arc<Object>, now: Timestamp) -> Review<'a> {
    let mut review = Review::default();
    for destination in state.snapshot.destinations(object) {
        review.add(state, object, &destination, now);
        if is_full(&mut review.findings) {
            break;
        }
    }
    review
}

impl<'a> Review<'a> {
    fn add(&mut self, state: &ClusterState, object: &Arc<Object>, destination: &Destination<'a>, now: Timestamp) {
        let &Destination { reader, target, key } = destination;
        let snapshot = &state.snapshot;
        let merge = state.merge(target);
        let place = || object.id.place().key(&*reader.key);
        let namespace = &target.name.namespace;
        if !target.rules.schemas.is_compiled() && !snapshot.has_memory_for(target, &merge.memory, namespace, 1) {
            self.findings.push(memory::exceeded(namespace).at(&place()));
            return;
        }

        let (mut input, added_memory) = read(snapshot, &merge, object, destination);
        // An object can feed several keys, and what it adds to them counts together.
        let memory = added_memory + self.memory_added_beside(snapshot, target);
        if added_memory > 0 && !snapshot.has_memory_for(target, &merge.memory, input.origin.namespace(), memory) {
            input.is_over_budget = true;
            input.validation = Arc::default();
        }
        let siblings = self.fragments.iter().filter(|other| other.target.name == target.name);
        let sibling_growth = siblings.map(|other| other.fragment.decision.growth()).sum();
        let context = Context { is_said_once: true, ..Context::new(snapshot, &target.rules, &key.merger, now) };
        // To find what stays of a faulty text it has to be read again, and most are denied before anybody asks.
        let mut put_off = None;
        if input.validation.mentions.is_some() && !target.rules.admits_faults() {
            put_off = Some(input.clone());
            input.recorded = None;
        }
        let fragment = judge(&LastMerge { context: &context, target, key, merge: &merge, sibling_growth }, input);

        let findings: Vec<_> = fragment.findings(target).into_iter().map(Finding::for_admission).collect();
        let has_error = any_error(&findings);
        if has_error && target.rules.admits_faults() {
            let fate = fate_of_edit(target, &merge, &fragment).unwrap_or_else(|| "not merged in full".into());
            let message = format!("admitted because enforcement is Warn, but {fate}");
            self.findings.push(Finding::warning(Code::NotMerged, message).at(&place()));
        }
        self.findings.extend(findings.into_iter().map(|finding| target.rules.enforced(finding)));
        self.fragments.push(Reviewed { target, key, merge, fragment, put_off, added_memory, has_error });
    }

    /// What the fragments so far add to the memory budget that one for `target` draws on.
    fn memory_added_beside(&self, snapshot: &Snapshot, target: &MergeTarget) -> usize {
        let is_tenants = |target: &MergeTarget| !snapshot.settings.is_admin(&target.name.namespace);
        let mut added = 0;
        for other in &self.fragments {
            if other.target.name == target.name || (is_tenants(other.target) && is_tenants(target)) {
                added += other.added_memory;
            }
        }
        added
    }
}

/// The fragment as the next merge would find it, and how much more memory it takes than it does now.
fn read(
    snapshot: &Snapshot,
    merge: &MergeResult,
    object: &Arc<Object>,
    &Destination { reader, target, key }: &Destination<'_>,
) -> (FragmentInput, usize) {
    let id = FragmentId { object: object.id.clone(), key: reader.key.clone() };
    let origin = FragmentOrigin::new(target, &reader.target_key, id, Some(object));
    let merged = merge.fragment(&origin.key, &origin.id);
    let keyring = Keyring::new(snapshot, reader, object);
    let validation = match merged.and_then(|merged| merge.clean_validation(target, merged, object)) {
        Some(known) if !reader.decrypts() => known,
        _ => Arc::new(validate_fragment(&origin, object, &target.rules, key, &keyring, merge.known_roles(snapshot))),
    };
    let added_memory = validation.cost.saturating_sub(merged.map_or(0, |merged| merged.memory_cost));

    let mut input = FragmentInput::new(Arc::new(origin), FragmentState::Selected, validation);
    input.object = Some(object.clone());
    input.is_encrypted = target.rules.spec.kind.is_secret() && keyring.is_encrypted(object);
    if let Some(merged) = merged {
        input.recorded = merged.content().cloned();
        input.recorded_end = merged.expires();
        input.recorded_additions = merge.additions_of(merged);
    }
    (input, added_memory)
}

fn judge(last_merge: &LastMerge<'_>, input: FragmentInput) -> Fragment {
    let context = last_merge.context;
    let mut decision = decide::judge_by_itself(context, &input);
    if !decision.holds_the_text() {
        return last_merge.judge(input, decision);
    }
    if input.validation.content.is_none() {
        return Fragment::new(input, decision);
    }
    // A denial lists every finding, so a text that is held back is also judged as if its faults were mended.
    let mended = last_merge.judge(input.clone(), Decision::new(context, &input, Judgement::default()));
    for finding in mended.decision.findings().filter(|finding| finding.code != Code::Revoked) {
        decision.report(finding.clone());
    }
    Fragment::new(input, decision)
}

impl Reviewed<'_> {
    /// A grant with another end counts as a new one.
    fn new_grants(&self) -> Vec<String> {
        let fragment = &self.fragment;
        if self.has_error || !self.target.rules.object.as_ref().is_some_and(ObjectRef::is_aws_auth) {
            return Vec::new();
        }
        let recorded = fragment.recorded.iter().filter(|_| fragment.recorded_end == fragment.expires());
        let known: HashSet<_> =
            recorded.flat_map(|content| &content.entries).map(|(entry, _)| entry.fingerprint).collect();
        let new = fragment.entries().iter().filter(|(entry, _)| !known.contains(&entry.fingerprint));
        let mut new = new.filter_map(|(entry, _)| entry.grant.as_ref());
        let until = fragment.expires().map(|end| format!("; until {end}")).unwrap_or_default();
        let mut grants = Vec::new();
        for grant in new.by_ref().take(LISTED) {
            grants.push(cut(&format!("{}: {grant}{until}", grant.arn), LONGEST_GRANT));
        }
        let more = new.count();
        grants.extend((more > 0).then(|| format!("and {more} more")));
        grants
    }

    /// A warning if the fragment would not be merged although the request is admitted.
    fn notice(mut self, snapshot: &Snapshot, now: Timestamp) -> Option<Finding> {
        // Its findings already begin with such a warning.
        if self.has_error && self.target.rules.admits_faults() {
            return None;
        }
        if let Some(input) = self.put_off {
            let context = Context::new(snapshot, &self.target.rules, &self.key.merger, now);
            let decision = decide::judge_by_itself(&context, &input);
            self.fragment = Fragment::new(input, decision);
        }
        let origin = &self.fragment.origin;
        let fate = fate_of_edit(self.target, &self.merge, &self.fragment)?;
        let place = origin.id.object.place().key(&*origin.id.key);
        Some(Finding::warning(Code::NotMerged, format!("this edit is {fate}")).at(&place))
    }
}
