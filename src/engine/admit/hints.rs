//! Warns of what its writer takes to have an effect, and has none: a fragment that is merged nowhere, or a label or
//! annotation of ours that is misspelt or misplaced.

use crate::api;
use crate::engine::model::{MergeSource, Resource, Snapshot};
use crate::engine::record::RECORD_LABEL;
use crate::finding::{Code, Finding, LISTED, nearest, quote};
use crate::k8s::Object;

/// The labels under our prefix that mean something.
const KNOWN_LABELS: [&str; 4] =
    [RECORD_LABEL, "mergegate.io/record-part", "mergegate.io/ciphertext", "mergegate.io/secret-provider-class"];

pub fn hints(snapshot: &Snapshot, resource: &Resource) -> Vec<Finding> {
    let mut findings = unknown_names(snapshot, resource);
    match resource {
        Resource::Object(object) => findings.extend(not_merged(snapshot, object)),
        Resource::MergeTarget(_) | Resource::MergeSource(_)
            if resource.meta().annotations.get(api::EXPIRES).is_some() =>
        {
            let message = format!("the annotation {} has no effect here; put it on a fragment", api::EXPIRES);
            findings.push(Finding::warning(Code::NoEffect, message).at(&resource.place()));
        }
        _ => {}
    }
    findings
}

fn unknown_names(snapshot: &Snapshot, resource: &Resource) -> Vec<Finding> {
    let meta = resource.meta();
    let mut unknown = Vec::new();
    for name in &meta.annotations.unknown {
        unknown.push(("annotation", &**name, &api::ANNOTATIONS[..]));
    }
    for name in meta.labels.keys().filter(|name| api::is_meant_for_us(name)).take(LISTED) {
        if !KNOWN_LABELS.contains(&name.as_str()) {
            unknown.push(("label", name, &KNOWN_LABELS));
        }
    }

    let mut findings = Vec::new();
    for (what, name, known) in unknown {
        // On a fragment that is an error, which `decide` reports.
        let is_fragment = || resource.as_object().is_some_and(|object| !snapshot.destinations(object).is_empty());
        if api::is_meant_as_expires(name) && is_fragment() {
            continue;
        }
        // All of our names begin alike, so only the rest shows which one is near.
        let short = |name: &'static str| name.trim_start_matches(api::PREFIX);
        let fix = match nearest(name.trim_start_matches(api::PREFIX), known.iter().copied().map(short)) {
            _ if api::is_meant_as_expires(name) => format!("did you mean the annotation {}?", api::EXPIRES),
            Some(meant) => format!("did you mean {}{meant}?", api::PREFIX),
            None => "remove it".to_owned(),
        };
        let message = format!("mergegate knows no {what} {}, so it has no effect; {fix}", quote(name));
        findings.push(Finding::warning(Code::NoEffect, message).at(&resource.place()));
    }
    findings
}

fn not_merged(snapshot: &Snapshot, object: &Object) -> Vec<Finding> {
    let sources: Vec<_> = snapshot.matching(object).collect();
    let read: Vec<&str> = sources.iter().map(|source| &*source.key).filter(|key| object.holds(key)).collect();
    let mut reasons = Vec::new();
    for source in sources.iter().filter(|source| !snapshot.loops(source, &object.id)) {
        if object.holds(&source.key) {
            reasons.extend(snapshot.destination(source).err());
        } else {
            reasons.extend(missing_key(source, object, &read));
        }
    }
    if sources.is_empty()
        && let Some(value) = object.meta.labels.get(api::MERGE_LABEL)
    {
        reasons.push(format!("no MergeSource selects {}={} in this namespace yet", api::MERGE_LABEL, quote(value)));
    }
    for key in snapshot.unread_keys(object).into_iter().take(LISTED) {
        reasons.push(format!(
            "no MergeSource that selects this object reads its key {}; move that to an object with the label for it",
            quote(key)
        ));
    }
    let warning = |why| Finding::warning(Code::NotMerged, format!("not merged: {why}")).at(&object.id.place());
    reasons.into_iter().map(warning).collect()
}

/// Why the lack of a source's key is likely a slip. `read` are the object's keys that other sources read.
fn missing_key(source: &MergeSource, object: &Object, read: &[&str]) -> Option<String> {
    let reader = if source.is_implied() { "aws-auth".to_owned() } else { format!("the MergeSource {}", source.name) };
    let lacking = format!("{reader} reads the key {}, which this object lacks", quote(&source.key));
    let unread = object.data.keys().map(String::as_str).filter(|key| !read.contains(key));
    if let Some(slip) = nearest(&source.key, unread) {
        return Some(format!("{lacking}; rename {}", quote(slip)));
    }
    (source.is_conventional() && read.is_empty()).then_some(lacking)
}
