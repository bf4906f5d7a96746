//! A MergeSource with its defaults resolved.

use std::sync::Arc;

use super::faults::Faults;
use super::key_rules::KeyRules;
use super::merge_target::MergeTarget;
use super::settings::Settings;
use super::watch_id::WatchId;
use crate::api::{self, Kind, MergeSourceSpec, MergeSourceStatus, SourceKind};
use crate::finding::{Code, Finding, quote};
use crate::k8s::{MERGE_SOURCES, Manifest, Meta, NAMESPACE_NAME_LABEL, Name, Place, name};

#[derive(Clone)]
pub struct MergeSource {
    pub name: Name,
    pub meta: Meta,
    pub spec: MergeSourceSpec,
    pub status: MergeSourceStatus,
    pub kind: Kind,
    /// The key that holds a fragment.
    pub key: Arc<str>,
    /// Absent if the spec names no MergeTarget that it may feed.
    pub merge_target: Option<Name>,
    pub target_key: Arc<str>,
    /// The only namespace that it can select from, if there is just one.
    pub namespace: Option<Arc<str>>,
    /// Why it selects nothing.
    pub faults: Vec<Finding>,
}

/// Why a source's fragments go nowhere in the MergeTarget that it names.
#[derive(PartialEq)]
pub enum NotFed {
    NoSuchKey,
    WouldLeak,
}

impl MergeSource {
    pub fn new(manifest: Manifest, settings: &Settings) -> Self {
        let name = manifest.metadata.name();
        let mut faults = Faults { place: Place::new(MERGE_SOURCES.kind, &name), settings, found: Vec::new() };
        let spec: Option<MergeSourceSpec> = faults.spec(manifest.spec);
        let merge_target = spec.as_ref().and_then(|spec| {
            faults.labels("spec.selector", &spec.selector);
            faults.labels("spec.namespaceSelector", &spec.namespace_selector);
            faults.key("spec.source.data", &spec.source.data);
            if !spec.target.data.is_empty() {
                faults.key("spec.target.data", &spec.target.data);
            }
            if let Some(secret) = spec
                .decryption
                .as_ref()
                .map(|decryption| &decryption.secret_name)
                .filter(|secret| !secret.is_empty() && !name::is_subdomain(secret))
            {
                faults.add(
                    Code::InvalidSpec,
                    "spec.decryption.secretName",
                    format!(
                        "{} is not a Secret's name; it is always sought in the fragment's own namespace",
                        quote(secret)
                    ),
                );
            }
            faults.reference("spec.target.name", &spec.target.name)
        });
        let spec = spec.unwrap_or_default();
        let pinned = spec.namespace_selector.get(NAMESPACE_NAME_LABEL);
        if let Some(other) = pinned.filter(|pinned| !settings.may_reach(&name.namespace, pinned)) {
            faults.add(
                Code::OutsideNamespace,
                "spec.namespaceSelector",
                format!(
                    "{} is another namespace, which only a MergeSource in an admin namespace may select from",
                    quote(other)
                ),
            );
        }
        Self {
            kind: if spec.source.kind == SourceKind::Secret { Kind::Secret } else { Kind::ConfigMap },
            key: spec.source.data.as_str().into(),
            target_key: if spec.target.data.is_empty() { &spec.source.data } else { &spec.target.data }.as_str().into(),
            namespace: if settings.is_admin(&name.namespace) {
                pinned.map(|pinned| pinned.as_str().into())
            } else {
                Some(name.namespace.clone())
            },
            status: serde_json::from_value(manifest.status).unwrap_or_default(),
            meta: manifest.metadata,
            faults: faults.found,
            name,
            spec,
            merge_target,
        }
    }

    pub fn place(&self) -> Place {
        Place::new(MERGE_SOURCES.kind, &self.name)
    }

    /// Whether it is one of those that the commands assume for files without a MergeTarget.
    pub fn is_implied(&self) -> bool {
        self.meta.uid.is_empty() && !self.meta.from_file
    }

    /// Whether it selects by labels that only a Namespace's manifest shows.
    pub fn needs_namespace_labels(&self) -> bool {
        self.spec.namespace_selector.keys().any(|label| label != NAMESPACE_NAME_LABEL)
    }

    /// Whether the installed webhook entries, and the one shared watch, cover all that it selects.
    pub fn is_conventional(&self) -> bool {
        self.kind == Kind::ConfigMap && self.spec.selector.contains_key(api::MERGE_LABEL)
    }

    /// The watch that brings its fragments.
    pub fn watch_id(&self) -> WatchId {
        if self.is_conventional() {
            return WatchId::Labelled;
        }
        WatchId::Selected {
            kind: self.kind,
            namespace: self.namespace.clone(),
            selector: self.spec.selector.clone(),
            key: self.key.clone(),
        }
    }

    /// That watch, and the one that brings its keys.
    pub fn watch_ids(&self) -> impl Iterator<Item = WatchId> + use<> {
        let keys =
            self.key_secret().map(|name| WatchId::Keys { namespace: self.namespace.clone(), name: name.to_owned() });
        [self.watch_id()].into_iter().chain(keys)
    }

    pub fn key_secret(&self) -> Option<&str> {
        self.spec.decryption.as_ref().map(|decryption| decryption.secret_name.as_str()).filter(|name| !name.is_empty())
    }

    /// Of two sources that select one fragment for one key, the one through which it is read. That is the
    /// first, unless only the second can decrypt it.
    pub fn reader<'a>(first: &'a Self, second: &'a Self) -> &'a Self {
        if second.decrypts() && !first.decrypts() { second } else { first }
    }

    pub fn decrypts(&self) -> bool {
        self.spec.decryption.is_some()
    }

    pub fn is_secret(&self) -> bool {
        self.kind.is_secret() || self.decrypts()
    }

    /// A secret goes only into a Secret.
    pub fn may_feed(&self, target: &MergeTarget) -> bool {
        !self.is_secret() || target.rules.spec.kind.is_secret()
    }

    /// The key of `target` that its fragments go into. The merge and admission both ask this.
    pub fn key_in<'a>(&self, target: &'a MergeTarget) -> Result<&'a KeyRules, NotFed> {
        let key = target.rules.keys.get(&self.target_key).filter(|key| key.fixed.is_none());
        let key = key.ok_or(NotFed::NoSuchKey)?;
        if !self.may_feed(target) {
            return Err(NotFed::WouldLeak);
        }
        Ok(key)
    }

    /// How much it adds to the webhook's configuration.
    pub fn selector_bytes(&self) -> usize {
        self.key.len() + self.spec.selector.iter().map(|(key, value)| key.len() + value.len() + 16).sum::<usize>()
    }
}
