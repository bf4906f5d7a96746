//! Sorts a manifest into the things that the engine knows.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::snapshot::Settings;
use crate::api::{self, Kind};
use crate::finding::{Code, Finding, Place, quote};
use crate::k8s::{Labels, Manifest, Meta, Name, Object, name};
use crate::kind::Endpoint;

pub const MERGE_TARGETS: Endpoint =
    Endpoint { group: api::GROUP, version: "v1beta1", plural: "mergetargets", kind: "MergeTarget" };
pub const MERGE_SOURCES: Endpoint =
    Endpoint { group: api::GROUP, version: "v1beta1", plural: "mergesources", kind: "MergeSource" };
pub const NAMESPACES: Endpoint = Endpoint { group: "", version: "v1", plural: "namespaces", kind: "Namespace" };

/// Flux's, and those of the Helm Operator before it. Only their values are looked at.
pub static HELM_RELEASES: [Endpoint; 2] = [
    Endpoint { group: "helm.toolkit.fluxcd.io", version: "*", plural: "helmreleases", kind: "HelmRelease" },
    Endpoint { group: "helm.fluxcd.io", version: "*", plural: "helmreleases", kind: "HelmRelease" },
];

pub struct Release {
    endpoint: &'static Endpoint,
    meta: Meta,
    pub spec: Value,
}

#[derive(Clone)]
pub enum Resource {
    Release(Arc<Release>),
    Namespace(Arc<Meta>),
    MergeTarget(Arc<MergeTarget>),
    MergeSource(Arc<MergeSource>),
    Object(Arc<Object>),
}

impl Resource {
    pub fn endpoints() -> impl Iterator<Item = &'static Endpoint> {
        Kind::ALL
            .into_iter()
            .map(Kind::endpoint)
            .chain([&MERGE_TARGETS, &MERGE_SOURCES, &NAMESPACES])
            .chain(&HELM_RELEASES)
    }

    pub fn endpoint_of(api_version: &str, kind: &str) -> Option<&'static Endpoint> {
        Self::endpoints().find(|known| known.serves(api_version, kind))
    }

    /// `None` for a kind that is none of our business.
    pub fn new(manifest: Manifest, settings: &Settings) -> Option<Self> {
        let is = |endpoint: &Endpoint| endpoint.serves(&manifest.api_version, &manifest.kind);
        Some(if let Some(kind) = Kind::of(&manifest.api_version, &manifest.kind) {
            Self::Object(Arc::new(Object::new(kind, manifest)))
        } else if is(&MERGE_TARGETS) {
            Self::MergeTarget(Arc::new(MergeTarget::new(manifest, settings)))
        } else if is(&MERGE_SOURCES) {
            Self::MergeSource(Arc::new(MergeSource::new(manifest, settings)))
        } else if is(&NAMESPACES) {
            Self::Namespace(Arc::new(manifest.metadata))
        } else {
            let endpoint = HELM_RELEASES.iter().find(|endpoint| is(endpoint))?;
            Self::Release(Arc::new(Release { endpoint, meta: manifest.metadata, spec: manifest.spec }))
        })
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Namespace(meta) => meta,
            Self::Release(release) => &release.meta,
            Self::MergeTarget(target) => &target.meta,
            Self::MergeSource(source) => &source.meta,
            Self::Object(object) => &object.meta,
        }
    }

    pub fn endpoint(&self) -> &'static Endpoint {
        match self {
            Self::Namespace(_) => &NAMESPACES,
            Self::Release(release) => release.endpoint,
            Self::MergeTarget(_) => &MERGE_TARGETS,
            Self::MergeSource(_) => &MERGE_SOURCES,
            Self::Object(object) => object.id.kind.endpoint(),
        }
    }

    pub fn place(&self) -> Place {
        Place::new(self.endpoint().kind, &self.meta().name())
    }

    /// What makes a custom resource's spec unusable.
    pub fn faults(&self) -> &[Finding] {
        match self {
            Self::MergeTarget(target) => &target.rules.faults,
            Self::MergeSource(source) => &source.faults,
            _ => &[],
        }
    }

    /// This resource from a file, with what the API server keeps of `old` in an update.
    pub fn in_place_of(&self, old: Option<&Self>) -> Self {
        let (mut new, Some(old)) = (self.clone(), old) else { return self.clone() };
        let meta = match (&mut new, old) {
            (Self::MergeTarget(new), Self::MergeTarget(old)) => {
                let new = Arc::make_mut(new);
                new.status = old.status.clone();
                &mut new.meta
            }
            (Self::MergeSource(new), _) => &mut Arc::make_mut(new).meta,
            (Self::Object(new), _) => &mut Arc::make_mut(new).meta,
            // Applying a namespace keeps the labels that others have put on it.
            (Self::Namespace(new), Self::Namespace(old)) => {
                let new = Arc::make_mut(new);
                new.labels = old.labels.clone().into_iter().chain(std::mem::take(&mut new.labels)).collect();
                new
            }
            _ => return new,
        };
        (meta.uid, meta.creation_timestamp) = (old.meta().uid.clone(), old.meta().creation_timestamp.clone());
        new
    }

    pub fn as_object(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }
}

/// Collects what makes a custom resource's spec unusable.
pub struct Faults<'a> {
    pub place: Place,
    pub settings: &'a Settings,
    pub found: Vec<Finding>,
}

impl Faults<'_> {
    pub fn add(&mut self, code: Code, field: &str, message: String) {
        self.found.push(Finding::error(code, message).at(&self.place.key(field)));
    }

    pub fn spec<T: DeserializeOwned>(&mut self, spec: Value) -> Option<T> {
        let spec = if spec.is_null() { Value::Object(Default::default()) } else { spec };
        serde_json::from_value(spec)
            .map_err(|error| self.add(Code::InvalidSpec, "spec", format!("the spec cannot be read: {error}")))
            .ok()
    }

    /// A name that the resource may refer to.
    pub fn reference(&mut self, field: &str, text: &str) -> Option<Name> {
        let own = self.place.object.namespace.clone();
        let Some(name) = Name::parse(text, &own) else {
            self.add(
                Code::InvalidSpec,
                field,
                format!("{} is not a valid name; write name or namespace/name, in lower case", quote(text)),
            );
            return None;
        };
        if !self.settings.may_reach(&own, &name.namespace) {
            let admins = self.settings.admin_namespaces.join(", ");
            self.add(
                Code::OutsideNamespace,
                field,
                format!(
                    "{name} is in another namespace, which only a {} in an admin namespace ({admins}) may name",
                    self.place.kind
                ),
            );
            return None;
        }
        Some(name)
    }

    pub fn key(&mut self, field: &str, key: &str) {
        if !name::is_data_key(key) {
            self.add(
                Code::InvalidSpec,
                field,
                format!("{} is not a valid data key; use 1 to 253 letters, digits or -_.", quote(key)),
            );
        }
    }

    pub fn labels(&mut self, field: &str, labels: &Labels) {
        for (key, value) in labels.iter().filter(|(key, value)| !name::is_label(key, value)) {
            self.add(
                Code::InvalidSpec,
                field,
                format!(
                    "{}: {} is not a valid label; use at most 63 letters, digits or -_., and a domain before any /",
                    quote(key),
                    quote(value)
                ),
            );
        }
    }
}
