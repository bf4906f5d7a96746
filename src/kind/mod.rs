//! The kinds of object that can be merged into. Each says where it keeps its keys; nothing else
//! in the program knows.

mod config_map;
mod secret;
mod secret_provider_class;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::api::{Format, Kind, MergeTargetSpec};
use crate::finding::{Code, Finding};
use crate::k8s::{Data, Manifest, Name, Object, Place};

/// What a MergeTarget sets in its target besides the merged keys.
#[derive(Default)]
pub struct Frame {
    /// Keys with a fixed text.
    pub fixed: BTreeMap<String, String>,
    /// Fields of the target's spec.
    pub spec: BTreeMap<&'static str, String>,
    pub findings: Vec<Finding>,
}

pub trait Storage: Sync {
    /// The keys that hold text, and the names of those that do not.
    fn read(&self, manifest: &mut Manifest) -> (Data, Vec<String>);

    /// Sets or removes one key in a JSON merge patch.
    fn write(&self, patch: &mut Value, key: &str, text: Option<&str>);

    /// A CEL expression that is true when `object` holds the key.
    fn holds_key(&self, key: &str) -> String;

    /// The format of a key whose spec gives none, if the kind or the name settles it.
    fn default_format(&self, target: &Name, key: &str) -> Option<Format>;

    fn accepts(&self, format: Format) -> bool {
        format != Format::SecretObjects
    }

    fn frame(&self, spec: &MergeTargetSpec, _azure_client_id: &str, place: &Place) -> Frame {
        let stray = |_| {
            Finding::error(Code::InvalidSpec, "it needs kind: SecretProviderClass")
                .at(&place.key("spec.secretProviderClass"))
        };
        Frame { findings: spec.secret_provider_class.iter().map(stray).collect(), ..Frame::default() }
    }

    /// Whether somebody keeps something in the object outside its keys.
    fn has_more(&self, _object: &Object) -> bool {
        false
    }

    /// Whether its values must stay out of every message, status and log.
    fn is_secret(&self) -> bool {
        false
    }
}

impl Kind {
    pub fn storage(self) -> &'static dyn Storage {
        match self {
            Self::ConfigMap => &config_map::ConfigMap,
            Self::Secret => &secret::Secret,
            Self::SecretProviderClass => &secret_provider_class::SecretProviderClass,
        }
    }

    pub fn is_secret(self) -> bool {
        self.storage().is_secret()
    }

    /// The object in a manifest of this kind.
    pub fn object(self, mut manifest: Manifest) -> Object {
        let decoded_length = |base64: &Arc<str>| base64.trim_end_matches('=').len() * 3 / 4;
        let binary_bytes = manifest.binary_data.values().map(decoded_length).sum();
        let (data, binary) = self.storage().read(&mut manifest);
        Object::new(self, manifest, data, binary, binary_bytes)
    }
}
