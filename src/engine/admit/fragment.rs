//! Judges the fragments in an object against a merge's index.

use std::sync::Arc;

use super::candidate::Candidate;
use crate::api::{self, Enforcement};
use crate::engine::fragment::{Keyring, Validation};
use crate::engine::merge::{FragmentOrigin, memory};
use crate::engine::model::{KeyRules, MergeSource, MergeTarget, Snapshot, cached_bytes};
use crate::engine::pipeline::ClusterState;
use crate::engine::record::FragmentId;
use crate::finding::{Code, Finding, any_error, is_full, nearest, quote, soften_existing};
use crate::k8s::Object;
use crate::sops::KmsKey;

pub fn check(state: &ClusterState, old: Option<&Object>, new: &Object) -> Vec<Finding> {
    let Outcome { findings, fragments } = validate(state, new);
    let mut findings = soften_existing(findings, || old.map(|old| validate(state, old).findings).unwrap_or_default());
    let snapshot = &state.snapshot;
    if !snapshot.has_room_for(new) && snapshot.selecting(new).next().is_some() {
        let refusal = cached_bytes::refusal(&new.id.name.namespace).at(&new.id.place());
        let has_grown = old.is_none_or(|old| new.footprint > old.footprint || old.meta.labels != new.meta.labels);
        findings.push(if has_grown { refusal } else { refusal.softened() });
    }
    if any_error(&findings) {
        return findings;
    }
    // Whoever makes an edit that is admitted takes it for merged, unless the reply says first of all that it is not.
    let is_edited = |notice: &Finding| {
        let key = notice.place.as_ref().and_then(|place| place.key.as_deref()).unwrap_or_default();
        old.is_none_or(|old| old.text(key) != new.text(key) || old.meta.labels != new.meta.labels)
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
    verdict: Arc<Validation>,
    has_error: bool,
}

impl Reviewed<'_> {
    /// What becomes of the fragment if its faults keep it from being merged.
    fn refusal(&self) -> Option<String> {
        if !self.has_error {
            return None;
        }
        self.candidate.refusal(&self.verdict)
    }

    /// A warning if the fragment would not be merged although the request is admitted.
    fn notice(&self) -> Option<Finding> {
        // Its findings already begin with such a warning.
        if self.has_error && self.candidate.target.rules.spec.enforcement == Enforcement::Warn {
            return None;
        }
        let fate = self.refusal().or_else(|| self.candidate.delay())?;
        let id = &self.candidate.origin.id;
        Some(Finding::warning(Code::NotMerged, format!("this edit is {fate}")).at(&id.object.place().key(&*id.key)))
    }
}

/// The sources that would decrypt a fragment of `object`.
pub fn decrypting<'a>(snapshot: &'a Snapshot, object: &'a Object) -> impl Iterator<Item = &'a Arc<MergeSource>> {
    snapshot
        .selecting(object)
        .filter(|source| source.spec.decryption.is_some() && destination(snapshot, source).is_ok())
}

/// The answers from KMS that judging `object` calls for.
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

/// Warnings for an object that looks like a fragment but is merged nowhere.
pub fn hints(snapshot: &Snapshot, object: &Object) -> Vec<Finding> {
    let mut hints = Vec::new();
    let sources: Vec<_> = snapshot.matching(object).collect();
    let read: Vec<&str> = sources.iter().map(|source| &*source.key).filter(|key| object.holds(key)).collect();
    for source in sources.iter().filter(|source| !snapshot.loops(source, &object.id)) {
        let why = if object.holds(&source.key) {
            destination(snapshot, source).err()
        } else {
            let slip = nearest(&source.key, object.data.keys().map(String::as_str).filter(|key| !read.contains(key)));
            let reader =
                if source.is_implied() { "aws-auth".to_owned() } else { format!("the MergeSource {}", source.name) };
            let lacking = format!("{reader} reads the key {}, which this object lacks", quote(&source.key));
            slip.map(|slip| format!("{lacking}; rename {}", quote(slip)))
                .or_else(|| (source.is_conventional() && read.is_empty()).then_some(lacking))
        };
        hints.extend(why.map(|why| format!("not merged: {why}")));
    }
    if let Some(value) = object.meta.labels.get(api::MERGE_LABEL).filter(|_| sources.is_empty()) {
        hints.push(format!(
            "not merged: no MergeSource selects {}={} in this namespace yet",
            api::MERGE_LABEL,
            quote(value)
        ));
    }
    hints.into_iter().map(|hint| Finding::warning(Code::NotMerged, hint).at(&object.id.place())).collect()
}

/// The MergeTarget and key that a source feeds, or why there is none.
pub fn destination<'a>(
    snapshot: &'a Snapshot,
    source: &MergeSource,
) -> Result<(&'a Arc<MergeTarget>, &'a KeyRules), String> {
    let name = source.merge_target.as_ref().ok_or("the MergeSource names no MergeTarget")?;
    let target = snapshot.targets.get(name).ok_or_else(|| format!("the MergeTarget {name} does not exist yet"))?;
    let key = target.rules.keys.get(&source.target_key).filter(|key| key.fixed.is_none()).ok_or_else(|| {
        let suggestion = crate::finding::suggest(&source.target_key, target.rules.keys.keys().map(|key| &**key));
        format!("the MergeTarget {name} has no key {} in spec.data{suggestion}", quote(&source.target_key))
    })?;
    if !snapshot.target_works(target) {
        return Err(format!("the MergeTarget {name} is invalid"));
    }
    if !source.may_feed(target) {
        return Err(format!(
            "the MergeTarget {name} writes a {}, and Secrets and decrypted values go only into a Secret",
            target.rules.spec.kind.name()
        ));
    }
    Ok((target, key))
}

fn validate<'a>(state: &'a ClusterState, object: &'a Object) -> Outcome<'a> {
    let mut outcome = Outcome::default();
    let mut sources: Vec<_> = state.snapshot.selecting(object).collect();
    sources.sort_by_key(|source| source.precedence());
    for source in sources {
        let Ok((target, key)) = destination(&state.snapshot, source) else { continue };
        let id = FragmentId { object: object.id.clone(), key: source.key.clone() };
        let origin = FragmentOrigin::new(target, &source.target_key, id, Some(object));
        // An object can feed several keys of one target, and what it adds to them counts together.
        let earlier = || outcome.fragments.iter().map(|reviewed| &reviewed.candidate);
        let siblings = || earlier().filter(|sibling| sibling.target.name == target.name);
        if siblings().any(|sibling| sibling.origin.is(&origin)) {
            continue;
        }
        let place = || object.id.place().key(&*source.key);
        let merge = state.merge(target);
        let namespace = &target.name.namespace;
        if !target.rules.schemas.is_compiled() && !merge.memory.admits(&state.snapshot, target, namespace, 1) {
            outcome.findings.push(memory::refusal(namespace).at(&place()));
            continue;
        }
        let keyring = Keyring::new(&state.snapshot, source, object);
        let known = merge.clean_validation(target, &origin, object).filter(|_| source.spec.decryption.is_none());
        let verdict = known.unwrap_or_else(|| Arc::new(origin.validate(target, key, object, &keyring)));
        let mut candidate = Candidate::new(target, key, merge, origin);
        let mut findings: Vec<_> = verdict.findings.iter().cloned().map(Finding::for_admission).collect();
        let sharing = earlier().filter(|other| other.shares_memory_with(&state.snapshot, target));
        match candidate.pay(&state.snapshot, &verdict, sharing.map(|other| other.cost).sum()) {
            Some(refusal) => findings.push(refusal),
            None => candidate.beside_others(&verdict, siblings().map(|sibling| sibling.growth).sum(), &mut findings),
        }

        let reviewed = Reviewed { candidate, verdict, has_error: any_error(&findings) };
        if target.rules.spec.enforcement == Enforcement::Warn && reviewed.has_error {
            let fate = reviewed.refusal().unwrap_or_else(|| "not merged in full".into());
            let notice = Finding::warning(Code::NotMerged, format!("admitted because enforcement is Warn, but {fate}"));
            findings = std::iter::once(notice).chain(findings).map(Finding::softened).collect();
        }
        outcome.findings.extend(findings.into_iter().map(|finding| reviewed.verdict.placed(finding, &place())));
        outcome.fragments.push(reviewed);
        if is_full(&mut outcome.findings) {
            break;
        }
    }
    outcome
}
