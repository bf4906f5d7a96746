//! Warns of an object that looks like a fragment but is merged nowhere.

use crate::api;
use crate::engine::model::{MergeSource, Snapshot};
use crate::finding::{Code, Finding, nearest, quote};
use crate::k8s::Object;

pub fn hints(snapshot: &Snapshot, object: &Object) -> Vec<Finding> {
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
