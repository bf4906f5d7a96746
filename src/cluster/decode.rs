//! Turns the API server's JSON into the engine's resources.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::api;
use crate::engine::{Resource, Settings, WatchId};
use crate::k8s::{Endpoint, Manifest};

/// One object of a page.
pub(super) fn parsed(object: &RawValue) -> Value {
    serde_json::from_str(object.get()).unwrap_or_default()
}

/// Reads an object that came from `endpoint`. The items of a list do not name their kind.
pub fn manifest(endpoint: &Endpoint, object: Value) -> Option<Manifest> {
    let managers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let last_writer = managers
        .max_by_key(|entry| (entry["time"].as_str(), entry["manager"] != "mergegate"))
        .and_then(|entry| entry["manager"].as_str())
        .map(Box::from);
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let other_annotation_bytes = annotations
        .filter(|(name, _)| *name != api::MARK)
        .map(|(name, value)| name.len() + value.as_str().map_or(0, str::len))
        .sum();
    let mut manifest: Manifest = serde_json::from_value(object).ok()?;
    manifest.api_version = endpoint.api_version();
    manifest.kind = endpoint.kind.into();
    manifest.metadata.last_writer = last_writer;
    manifest.metadata.other_annotation_bytes = other_annotation_bytes;
    Some(manifest)
}

/// What the engine makes of an object that a watch brought. A broad selector also brings objects
/// that hold no fragment, and those are not kept.
pub fn decode(watch_id: &WatchId, object: Value, settings: &Settings) -> Option<Resource> {
    let resource = Resource::new(manifest(watch_id.endpoint(), object)?, settings)?;
    match (watch_id, &resource) {
        (WatchId::Selected { key, .. }, Resource::Object(object)) if !object.holds(key) => None,
        _ => Some(resource),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Kind;

    #[test]
    fn of_two_writers_in_one_second_the_other_is_named() {
        let managers = ["kubectl", "mergegate"].map(|name| json!({"manager": name, "time": "2026-01-01T00:00:00Z"}));
        let read = manifest(Kind::ConfigMap.endpoint(), json!({"metadata": {"managedFields": managers}})).unwrap();
        assert_eq!(read.metadata.last_writer.as_deref(), Some("kubectl"));
    }

    #[test]
    fn a_selected_object_is_kept_only_if_it_holds_the_key() {
        let watch_id =
            WatchId::Selected { kind: Kind::ConfigMap, namespace: None, selector: Default::default(), key: "a".into() };
        let is_kept = |data| decode(&watch_id, json!({"data": data}), &Settings::default()).is_some();
        assert_eq!([is_kept(json!({"a": ""})), is_kept(json!({"b": ""}))], [true, false]);
    }
}
