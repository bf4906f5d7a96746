//! What each watch asks of the API server.

use std::sync::Arc;

use kube::api::ListParams;

use crate::api;
use crate::engine::WatchId;
use crate::engine::record::RECORD_LABEL;
use crate::k8s::{Endpoint, Name};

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
            WatchId::Namespaces | WatchId::MergeTargets | WatchId::MergeSources | WatchId::Rbac(_) => {
                (None, None, None)
            }
            WatchId::Records => (Some(server_namespace.clone()), Some(RECORD_LABEL.to_owned()), None),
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
        let is_namespaced = self.endpoint.is_namespaced();
        Self {
            endpoint: self.endpoint,
            namespace: self.namespace.clone().or(is_namespaced.then(|| "default".into())),
            labels: None,
            fields: self.fields.clone().or(named("mergegate-probe")),
        }
    }

    pub(super) fn collection(&self) -> kube::core::Request {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        kube::core::Request::new(self.endpoint.path(&Name::new(namespace, "")))
    }

    pub(super) fn list_parameters(&self) -> ListParams {
        ListParams { label_selector: self.labels.clone(), field_selector: self.fields.clone(), ..ListParams::default() }
    }
}

fn named(name: &str) -> Option<String> {
    Some(format!("metadata.name={name}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::ObjectRef;

    #[test]
    fn records_are_sought_only_in_the_servers_namespace() {
        let query = Query::of(&WatchId::Records, &"own".into());
        assert_eq!((query.namespace.as_deref(), query.labels.as_deref()), (Some("own"), Some(RECORD_LABEL)));
    }

    #[test]
    fn the_probe_for_a_named_object_asks_for_that_object_alone() {
        let probe = Query::of(&WatchId::Named(ObjectRef::aws_auth()), &"own".into()).narrowest();
        assert_eq!(probe.namespace.as_deref(), Some("kube-system"));
        assert_eq!(probe.fields.as_deref(), Some("metadata.name=aws-auth"));
    }
}
