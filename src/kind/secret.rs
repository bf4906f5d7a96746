//! Secrets: bytes in base64 under `data`.

use std::mem::take;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Storage;
use crate::api::Format;
use crate::format::Merger;
use crate::k8s::{Data, Manifest, Name};
use crate::text::bytes;

pub struct Secret;

impl Storage for Secret {
    /// Only in a file is there `stringData`, or a value that is not base64, such as ciphertext.
    fn read(&self, manifest: &mut Manifest) -> (Data, Vec<String>) {
        let mut data = take(&mut manifest.data);
        for (_, text) in &mut data {
            if let Ok(decoded) = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
                *text = bytes::to_text(&decoded).into();
            }
        }
        data.extend(take(&mut manifest.string_data));
        (data, Vec::new())
    }

    fn write(&self, patch: &mut Value, key: &str, text: Option<&str>) {
        patch["data"][key] = text.map(|text| BASE64_STANDARD.encode(bytes::from_text(text))).into();
    }

    fn holds_key(&self, key: &str) -> String {
        format!("(has(object.data) && '{key}' in object.data)")
    }

    fn default_format(&self, _: &Name, key: &str) -> Option<Format> {
        key.ends_with(".yaml").then_some(Format::Yaml)
    }

    /// Findings on entries quote them.
    fn accepts(&self, format: Format) -> bool {
        matches!(Merger::of(format, &Default::default()), Merger::Whole(_))
    }

    fn is_secret(&self) -> bool {
        true
    }
}
