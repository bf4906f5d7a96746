//! Builds the one request that changes the target: its keys, its labels and its mark together.

use serde_json::{Value, json};

use super::Write;
use super::keys::{KeyPlan, TextChange};
use crate::api;
use crate::engine::merge::{Action, Inputs, Scope};
use crate::engine::record::Mark;
use crate::k8s::{Labels, Object, ObjectRef};

/// `None` if the target is as it should be. `is_ours` says that we created it.
pub fn target_write(inputs: &Inputs<'_>, keys: &[KeyPlan], mark: Option<&Mark>, is_ours: bool) -> Option<Write> {
    let id = &inputs.record.target;
    let mut patch = Value::Null;
    for key in keys {
        match &key.change {
            TextChange::Keep => {}
            TextChange::Set(text) => id.kind.storage().write(&mut patch, &key.name, Some(text)),
            TextChange::Remove => id.kind.storage().write(&mut patch, &key.name, None),
        }
    }
    let takes_nothing_away = patch.is_null() || inputs.object.is_none();
    if inputs.scope == Scope::Revocations && takes_nothing_away {
        return None;
    }
    if inputs.action == Action::Merge {
        patch_spec(inputs, &mut patch);
    }
    patch_managed_by(inputs, &mut patch);
    if inputs.action != Action::Orphan {
        patch_labels(inputs, &mut patch);
        patch_mark(inputs, &mut patch, mark);
    }

    let Some(object) = inputs.object else {
        return (inputs.action == Action::Merge).then(|| Write::Create(as_new_object(id, patch)));
    };
    if inputs.action == Action::Revoke && is_ours && is_left_empty(object, keys) {
        return Some(Write::Delete);
    }
    if patch.is_null() {
        return None;
    }
    patch["metadata"]["resourceVersion"] = json!(object.meta.resource_version);
    Some(Write::Patch(patch))
}

fn as_new_object(id: &ObjectRef, mut patch: Value) -> Value {
    let endpoint = id.kind.endpoint();
    patch["apiVersion"] = endpoint.api_version().into();
    patch["kind"] = endpoint.kind.into();
    patch["metadata"]["namespace"] = json!(id.name.namespace);
    patch["metadata"]["name"] = json!(id.name.name);
    patch
}

fn is_left_empty(object: &Object, keys: &[KeyPlan]) -> bool {
    let is_removed = |name: &String| keys.iter().any(|key| *key.name == **name && key.change == TextChange::Remove);
    object.binary.is_empty() && !object.id.kind.storage().has_more(object) && object.data.keys().all(is_removed)
}

fn patch_spec(inputs: &Inputs<'_>, patch: &mut Value) {
    for (field, value) in &inputs.target.rules.target_spec {
        if inputs.object.is_none_or(|object| object.spec[field] != *value) {
            patch["spec"][field] = json!(value);
        }
    }
}

fn patch_managed_by(inputs: &Inputs<'_>, patch: &mut Value) {
    let name = inputs.target.name.to_string();
    let names_us = inputs.object.and_then(|object| object.meta.annotations.get(api::MANAGED_BY)) == Some(&name);
    let should_name_us = inputs.action == Action::Merge;
    if names_us != should_name_us {
        patch["metadata"]["annotations"][api::MANAGED_BY] = json!(should_name_us.then_some(name));
    }
}

/// Sets the spec's labels, and removes those that only an earlier spec had.
fn patch_labels(inputs: &Inputs<'_>, patch: &mut Value) {
    let none = Labels::new();
    let desired = if inputs.action == Action::Merge { &inputs.target.rules.spec.labels } else { &none };
    for label in desired.keys().chain(&inputs.record.labels) {
        let value = desired.get(label);
        if inputs.object.and_then(|object| object.meta.labels.get(label)) != value {
            patch["metadata"]["labels"][label] = json!(value);
        }
    }
}

fn patch_mark(inputs: &Inputs<'_>, patch: &mut Value, mark: Option<&Mark>) {
    let has_annotation = |name| inputs.object.is_some_and(|object| object.meta.annotations.get(name).is_some());
    match mark {
        Some(mark) if !patch.is_null() || !inputs.mark.is_some_and(|present| present.says_the_same(mark)) => {
            patch["metadata"]["annotations"][api::MARK] = mark.text().into();
        }
        None if has_annotation(api::MARK) => patch["metadata"]["annotations"][api::MARK] = Value::Null,
        _ => {}
    }
    // A target can be a fragment too. Our writes skip the webhook, so whoever this annotation
    // names would be blamed for them.
    if !patch.is_null() && has_annotation(api::CHANGED_BY) {
        patch["metadata"]["annotations"][api::CHANGED_BY] = Value::Null;
    }
}
