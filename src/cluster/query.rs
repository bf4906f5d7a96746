//! What each feed asks of the API server, and reading feeds once, for the command line.

use std::sync::Arc;

use kube::api::ListParams;
use serde_json::Value;

use super::client::{ApiError, Cluster, Position, manifest, parsed, path};
use super::records;
use crate::api;
use crate::engine::{NAMESPACES, Resource, Settings, WatchId};
use crate::k8s::Name;
use crate::kind::Endpoint;

#[derive(Clone)]
pub struct Query {
    pub endpoint: &'static Endpoint,
    pub namespace: Option<Arc<str>>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Query {
    pub fn of(watch_id: &WatchId, server_namespace: &Arc<str>) -> Self {
        let (namespace, labels, fields) = match watch_id {
            WatchId::Namespaces | WatchId::MergeTargets | WatchId::MergeSources => (None, None, None),
            WatchId::Records => (Some(server_namespace.clone()), Some(records::LABEL.to_owned()), None),
            WatchId::Labelled => (None, Some(api::MERGE_LABEL.to_owned()), None),
            WatchId::Selected { namespace, selector, .. } => {
                let terms: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
                (namespace.clone(), Some(terms.join(",")), None)
            }
            WatchId::Keys { namespace, name } => (namespace.clone(), None, named(name)),
            WatchId::Named(id) => (Some(id.name.namespace.clone()), None, named(&id.name.name)),
        };
        Self { endpoint: watch_id.endpoint(), namespace, labels, fields }
    }

    pub fn for_object(endpoint: &'static Endpoint, name: &Name) -> Self {
        Self { endpoint, namespace: Some(name.namespace.clone()), labels: None, fields: named(&name.name) }
    }

    /// A query for at most one object, which is cheap to answer from etcd and needs no more rights than this.
    pub fn narrowest(&self) -> Self {
        let is_namespaced = *self.endpoint != NAMESPACES;
        Self {
            endpoint: self.endpoint,
            namespace: self.namespace.clone().or(is_namespaced.then(|| "default".into())),
            labels: None,
            fields: self.fields.clone().or(named("mergegate-probe")),
        }
    }

    pub(super) fn collection(&self) -> kube::core::Request {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        kube::core::Request::new(path(self.endpoint, &Name::new(namespace, "")))
    }

    pub(super) fn list_parameters(&self) -> ListParams {
        ListParams { label_selector: self.labels.clone(), field_selector: self.fields.clone(), ..ListParams::default() }
    }
}

fn named(name: &str) -> Option<String> {
    Some(format!("metadata.name={name}"))
}

/// What the engine makes of an object that a feed brought. A broad selector also brings objects
/// that hold no fragment, and those are not kept.
pub fn decode(watch_id: &WatchId, object: Value, settings: &Settings) -> Option<Resource> {
    let resource = Resource::new(manifest(watch_id.endpoint(), object)?, settings)?;
    match (watch_id, &resource) {
        (WatchId::Selected { key, .. }, Resource::Object(object)) if !object.holds(key) => None,
        _ => Some(resource),
    }
}

impl Cluster {
    pub async fn list(&self, watch_id: &WatchId, server_namespace: &Arc<str>) -> Result<Vec<Value>, ApiError> {
        self.list_all(&Query::of(watch_id, server_namespace)).await
    }

    pub(super) async fn list_all(&self, query: &Query) -> Result<Vec<Value>, ApiError> {
        let mut objects = Vec::new();
        let mut next = Some(Position::START);
        while let Some(position) = next {
            let page = self.page(query, position).await?;
            objects.extend(page.objects.iter().map(|object| parsed(object)));
            next = page.next;
        }
        Ok(objects)
    }
}
