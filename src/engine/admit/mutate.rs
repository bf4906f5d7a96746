//! The changes that `/mutate` makes. They touch metadata only, so GitOps tools see no drift.

use serde_json::{Value, json};

use super::Request;
use crate::api;
use crate::engine::model::{Resource, Snapshot};
use crate::k8s::{Meta, Object};

/// The operations of a JSON patch.
pub fn mutate(snapshot: &Snapshot, request: &Request<'_>) -> Vec<Value> {
    match (request.old, request.new) {
        (None, Some(Resource::MergeTarget(target))) => {
            add_finalizer(&target.meta, api::TARGET_FINALIZER).into_iter().collect()
        }
        (None, Some(Resource::MergeSource(source))) => {
            add_finalizer(&source.meta, api::SOURCE_FINALIZER).into_iter().collect()
        }
        (old, Some(Resource::Object(new))) => {
            annotate(snapshot, old.and_then(Resource::as_object).map(|old| &**old), new, request.user)
        }
        _ => Vec::new(),
    }
}

fn add_finalizer(meta: &Meta, finalizer: &str) -> Option<Value> {
    let all: Vec<&str> = meta.finalizers.iter().map(String::as_str).chain([finalizer]).collect();
    (!meta.finalizers.iter().any(|own| own == finalizer))
        .then(|| json!({"op": "add", "path": "/metadata/finalizers", "value": all}))
}

fn annotate(snapshot: &Snapshot, old: Option<&Object>, new: &Object, user: &str) -> Vec<Value> {
    let sources: Vec<_> = snapshot.selecting(new).collect();
    // A labelled object may be selected later, and its author must be known by then.
    if sources.is_empty() && !new.meta.labels.contains_key(api::MERGE_LABEL) {
        return Vec::new();
    }
    let untouched = old.filter(|old| {
        if old.meta.annotations.get(api::EXPIRES) != new.meta.annotations.get(api::EXPIRES) {
            return false;
        }
        let same = |source: &&std::sync::Arc<crate::engine::model::MergeSource>| {
            old.text(&source.key) == new.text(&source.key)
                && snapshot.selecting(old).any(|earlier| earlier.name == source.name)
        };
        if sources.is_empty() {
            old.data == new.data && old.meta.labels.get(api::MERGE_LABEL) == new.meta.labels.get(api::MERGE_LABEL)
        } else {
            sources.iter().all(same)
        }
    });
    // Whatever the request says about the author is ignored, so that nobody can blame another.
    let author = untouched.map_or(Some(user), |old| old.meta.annotations.get(api::CHANGED_BY));
    let watchers = snapshot.watched_by(new);
    let desired = [(api::WATCHED_BY, watchers.as_deref()), (api::CHANGED_BY, author)];
    let operation = |(name, value): (&str, Option<&str>)| {
        let path = format!("/metadata/annotations/{}", name.replace('/', "~1"));
        value.map_or_else(
            || json!({"op": "remove", "path": path}),
            |value| json!({"op": "add", "path": path, "value": value}),
        )
    };
    let mut operations: Vec<_> =
        desired.into_iter().filter(|(name, value)| new.meta.annotations.get(name) != *value).map(operation).collect();
    if !operations.is_empty() && !new.meta.annotations.any {
        operations.insert(0, json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
    }
    operations
}
