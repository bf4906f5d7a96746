//! The kinds of object that can be merged into. Each says where it keeps its keys; nothing else
//! in the program knows.

mod config_map;
mod secret;
mod secret_provider_class;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::{Format, Kind, MergeTargetSpec};
use crate::finding::{Code, Finding, Place};
use crate::k8s::{Data, Manifest, Name, Object};

/// Where the API server serves a kind.
#[derive(Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
}

pub const SECRETS: Endpoint = Endpoint { group: "", version: "v1", plural: "secrets", kind: "Secret" };

impl Endpoint {
    /// What to tell a user about a failed call, given its HTTP status and message.
    pub fn explain(&self, code: Option<u16>, message: &str) -> String {
        match code {
            Some(404) if !self.group.is_empty() && !message.contains("namespaces") => {
                format!("the CRD {}.{} is not installed", self.plural, self.group)
            }
            Some(403) if *self == SECRETS && message.contains("cannot") => {
                "mergegate has no access to these Secrets; apply deploy/with-secrets, or set the chart's withSecrets"
                    .into()
            }
            _ => message.to_owned(),
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }

    /// Whether an object of this `apiVersion` and `kind` belongs here, in any version.
    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        kind == self.kind && api_version.split_once('/').map_or("", |(group, _)| group) == self.group
    }
}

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
    fn endpoint(&self) -> &'static Endpoint;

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
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];

    pub fn storage(self) -> &'static dyn Storage {
        match self {
            Self::ConfigMap => &config_map::ConfigMap,
            Self::Secret => &secret::Secret,
            Self::SecretProviderClass => &secret_provider_class::SecretProviderClass,
        }
    }

    pub fn endpoint(self) -> &'static Endpoint {
        self.storage().endpoint()
    }

    pub fn name(self) -> &'static str {
        self.endpoint().kind
    }

    pub fn is_secret(self) -> bool {
        self.storage().is_secret()
    }

    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.endpoint().serves(api_version, kind))
    }
}
