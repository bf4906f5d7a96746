//! ConfigMaps: text under `data`.

use std::mem::take;

use serde_json::Value;

use super::Storage;
use crate::access::List;
use crate::api::Format;
use crate::k8s::{Data, Manifest, Name};

pub struct ConfigMap;

impl Storage for ConfigMap {
    fn read(&self, manifest: &mut Manifest) -> (Data, Vec<String>) {
        (take(&mut manifest.data), take(&mut manifest.binary_data).into_iter().map(|(key, _)| key).collect())
    }

    fn write(&self, patch: &mut Value, key: &str, text: Option<&str>) {
        patch["data"][key] = text.into();
    }

    fn holds_key(&self, key: &str) -> String {
        format!(
            "(has(object.data) && '{key}' in object.data || has(object.binaryData) && '{key}' in object.binaryData)"
        )
    }

    fn default_format(&self, target: &Name, key: &str) -> Option<Format> {
        if !target.is_aws_auth() {
            return None;
        }
        List::of_key(key).map(List::format)
    }
}
