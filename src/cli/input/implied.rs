//! What `kubectl apply` would make of the files, with the MergeTarget that is assumed where there is none.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::access::List;
use crate::api::{API_VERSION, AWS_AUTH_TARGET};
use crate::engine::{Resource, Settings, Snapshot};
use crate::k8s::Name;

const NAMESPACE: &str = "kube-system";

/// `cluster` with `resources` applied. With no MergeTarget in either, every ConfigMap's aws-auth keys are
/// fragments under the default policy.
pub fn apply(resources: &[&Resource], cluster: &Snapshot) -> Snapshot {
    let mut snapshot = cluster.clone();
    snapshot.may_lack_namespaces = true;
    let has_target = !cluster.targets.is_empty() || resources.iter().any(|own| matches!(own, Resource::MergeTarget(_)));
    for resource in resources.iter().filter(|own| has_target || !matches!(own, Resource::MergeSource(_))) {
        let old = cluster.get(resource.endpoint(), &resource.meta().name());
        snapshot.put(resource.in_place_of(old.as_ref()));
    }
    if has_target {
        return snapshot;
    }
    if !snapshot.settings.is_admin(NAMESPACE) {
        Arc::make_mut(&mut snapshot.settings).admin_namespaces.push(NAMESPACE.into());
    }
    for resource in implied(&snapshot.settings) {
        snapshot.put(resource);
    }
    snapshot
}

fn implied(settings: &Settings) -> Vec<Resource> {
    let keys: Value = List::ALL.iter().map(|list| (list.key(), json!({}))).collect();
    let mut manifests =
        vec![manifest("MergeTarget", AWS_AUTH_TARGET, json!({"target": Name::aws_auth().to_string(), "data": keys}))];
    for list in List::ALL {
        let spec = json!({"source": {"data": list.key()}, "target": {"name": AWS_AUTH_TARGET}});
        manifests.push(manifest("MergeSource", &list.key().to_lowercase(), spec));
    }
    manifests.into_iter().filter_map(|json| Resource::new(serde_json::from_value(json).ok()?, settings)).collect()
}

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec})
}
