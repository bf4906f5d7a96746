//! ConfigMaps: text under `data`.

use std::mem::take;

use serde_json::Value;

use super::{Endpoint, Storage};
use crate::api::Format;
use crate::format::aws_auth::List;
use crate::k8s::{Data, Manifest, Name};

pub struct ConfigMap;

impl Storage for ConfigMap {
    fn endpoint(&self) -> &'static Endpoint {
        &Endpoint { group: "", version: "v1", plural: "configmaps", kind: "ConfigMap" }
    }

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
        List::of_key(key).filter(|_| target.is_aws_auth()).map(List::format)
    }
}
