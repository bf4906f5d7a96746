//! Sorts a manifest into the things that the engine knows.

use std::sync::Arc;

use serde_json::Value;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::settings::Settings;
use crate::access::{RbacBody, RbacObject};
use crate::api::Kind;
use crate::finding::Finding;
use crate::k8s::{
    Endpoint, HELM_RELEASES, MERGE_SOURCES, MERGE_TARGETS, Manifest, Meta, NAMESPACES, Object, Place, RBAC_KINDS,
};

pub struct Release {
    endpoint: &'static Endpoint,
    meta: Meta,
    pub spec: Value,
}

#[derive(Clone)]
pub enum Resource {
    Release(Arc<Release>),
    Namespace(Arc<Meta>),
    Rbac(Arc<RbacObject>),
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
            .chain(&RBAC_KINDS)
    }

    pub fn endpoint_of(api_version: &str, kind: &str) -> Option<&'static Endpoint> {
        Self::endpoints().find(|known| known.serves(api_version, kind))
    }

    /// `None` for a kind that is none of our business.
    pub fn new(manifest: Manifest, settings: &Settings) -> Option<Self> {
        let is = |endpoint: &Endpoint| endpoint.serves(&manifest.api_version, &manifest.kind);
        Some(if let Some(kind) = Kind::of(&manifest.api_version, &manifest.kind) {
            Self::Object(Arc::new(kind.object(manifest)))
        } else if is(&MERGE_TARGETS) {
            Self::MergeTarget(Arc::new(MergeTarget::new(manifest, settings)))
        } else if is(&MERGE_SOURCES) {
            Self::MergeSource(Arc::new(MergeSource::new(manifest, settings)))
        } else if is(&NAMESPACES) {
            Self::Namespace(Arc::new(manifest.metadata))
        } else if let Some(endpoint) = RBAC_KINDS.iter().find(|endpoint| is(endpoint)) {
            Self::Rbac(Arc::new(RbacObject::new(endpoint, manifest)))
        } else {
            let endpoint = HELM_RELEASES.iter().find(|endpoint| is(endpoint))?;
            Self::Release(Arc::new(Release { endpoint, meta: manifest.metadata, spec: manifest.spec }))
        })
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Namespace(meta) => meta,
            Self::Release(release) => &release.meta,
            Self::Rbac(object) => &object.meta,
            Self::MergeTarget(target) => &target.meta,
            Self::MergeSource(source) => &source.meta,
            Self::Object(object) => &object.meta,
        }
    }

    pub fn endpoint(&self) -> &'static Endpoint {
        match self {
            Self::Namespace(_) => &NAMESPACES,
            Self::Release(release) => release.endpoint,
            Self::Rbac(object) => object.endpoint,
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
        meta.uid = old.meta().uid.clone();
        meta.creation_timestamp = old.meta().creation_timestamp.clone();
        new
    }

    pub fn as_object(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    /// Whether only its name was kept, because its namespace has too much.
    pub fn is_stub(&self) -> bool {
        match self {
            Self::Object(object) => object.is_stub,
            Self::Rbac(object) => object.body == RbacBody::Unread,
            _ => false,
        }
    }
}
