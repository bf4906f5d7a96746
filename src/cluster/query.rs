//! What each feed asks of the API server, and reading feeds once, for the command line.

use std::sync::Arc;

use kube::api::ListParams;
use serde_json::Value;

use super::{ApiError, Cluster, manifest, records};
use crate::api;
use crate::engine::{Feed, Resource, Settings};

pub struct Query {
    pub namespace: Option<Arc<str>>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Query {
    pub fn of(feed: &Feed, server_namespace: &Arc<str>) -> Self {
        let named = |name: &str| Some(format!("metadata.name={name}"));
        let (namespace, labels, fields) = match feed {
            Feed::Namespaces | Feed::MergeTargets | Feed::MergeSources => (None, None, None),
            Feed::Records => (Some(server_namespace.clone()), Some(records::LABEL.to_owned()), None),
            Feed::Labelled => (None, Some(api::MERGE_LABEL.to_owned()), None),
            Feed::Selected { namespace, selector, .. } => {
                let terms: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
                (namespace.clone(), Some(terms.join(",")), None)
            }
            Feed::Keys { namespace, name } => (namespace.clone(), None, named(name)),
            Feed::Named(id) => (Some(id.name.namespace.clone()), None, named(&id.name.name)),
        };
        Self { namespace, labels, fields }
    }
}

/// What the engine makes of an object that a feed brought. A broad selector also brings objects
/// that hold no fragment, and those are not kept.
pub fn wanted(feed: &Feed, object: Value, settings: &Settings) -> Option<Resource> {
    let resource = Resource::new(manifest(feed.endpoint(), object)?, settings)?;
    match (feed, &resource) {
        (Feed::Selected { key, .. }, Resource::Object(object)) if !object.holds(key) => None,
        _ => Some(resource),
    }
}

impl Cluster {
    pub async fn list(&self, feed: &Feed, server_namespace: &Arc<str>) -> Result<Vec<Value>, ApiError> {
        let query = Query::of(feed, server_namespace);
        let api = self.api(feed.endpoint(), query.namespace.as_deref());
        let mut parameters = ListParams {
            label_selector: query.labels,
            field_selector: query.fields,
            limit: Some(500),
            ..ListParams::default()
        };
        let mut objects = Vec::new();
        loop {
            let page = api.list(&parameters).await?;
            objects.extend(page.items.into_iter().filter_map(|object| serde_json::to_value(object).ok()));
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }
}
