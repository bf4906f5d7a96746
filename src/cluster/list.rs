//! Reads a whole list once.

use std::sync::Arc;

use serde_json::Value;

use super::client::{Cluster, Position};
use super::decode::parsed;
use super::error::ApiError;
use super::query::Query;
use crate::engine::WatchId;
use crate::k8s::Endpoint;

impl Cluster {
    pub async fn list(&self, watch_id: &WatchId, server_namespace: &Arc<str>) -> Result<Vec<Value>, ApiError> {
        self.list_all(&Query::of(watch_id, server_namespace)).await
    }

    pub async fn list_within(&self, endpoint: &'static Endpoint, namespace: &str) -> Result<Vec<Value>, ApiError> {
        self.list_all(&Query { endpoint, namespace: Some(namespace.into()), labels: None, fields: None }).await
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
