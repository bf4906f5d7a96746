//! Shows by dry runs that the API server reaches the webhooks. Some fail open, so a blocked port looks like consent.

use serde_json::{Value, json};

use super::line::Line;
use crate::api::{self, Kind};
use crate::cluster::{ApiError, Cluster, manifest};
use crate::engine::admit::{Request, decide};
use crate::engine::{ClusterState, MergeSource, Resource};
use crate::k8s::{MERGE_SOURCES, MERGE_TARGETS, Name};

const NAME: &str = "mergegate-doctor";
const NOT_YAML: &str = "- [\u{1}";
const MOST_SOURCES: usize = 20;
const CURE: &str = "see that the webhook configurations are installed, that the pods are ready, and that the control plane may reach their port; the runbook's \"The webhook is down\" has the steps";

/// It is sent as a creation. So even a proxy that drops the dry run cannot change an aws-auth that exists.
pub async fn guard(cluster: &Cluster) -> Line {
    let broken = json!({"metadata": {"name": "aws-auth"}, "data": {"mapRoles": NOT_YAML}});
    let answer = cluster.try_create(Kind::ConfigMap.endpoint(), "kube-system", &broken).await;
    must_be_refused("a broken aws-auth", answer)
}

pub async fn resources(cluster: &Cluster, server: &Name) -> Line {
    let spec = json!({"target": NAME, "data": {"key": {"jsonSchema": "["}}});
    let answer = cluster.try_create(&MERGE_TARGETS, &server.namespace, &custom(MERGE_TARGETS.kind, spec)).await;
    must_be_refused("a broken MergeTarget", answer)
}

/// One for each MergeSource that would refuse a broken fragment, since each may have a webhook entry of its own.
pub async fn fragments(cluster: &Cluster, state: &ClusterState) -> Vec<Line> {
    let mut lines = Vec::new();
    let sources =
        state.snapshot.sources.values().filter(|source| state.snapshot.settings.is_admin(&source.name.namespace));
    for (source, broken) in sources.filter_map(|source| Some((source, refused_fragment(state, source)?))) {
        let what = format!("a broken fragment for {}", source.name);
        if lines.len() == MOST_SOURCES {
            lines.push(Line::not_checked("the other MergeSources", format!("only {MOST_SOURCES} are tried")));
            break;
        }
        lines.push(must_be_refused(
            &what,
            cluster.try_create(source.kind.endpoint(), &source.name.namespace, &broken).await,
        ));
    }
    if lines.is_empty() {
        let why = "no MergeSource of an admin namespace would refuse one in its own namespace";
        lines.push(Line::not_checked("that a broken fragment is refused", why));
    }
    lines
}

/// A fragment that the server is bound to refuse, if it is asked.
fn refused_fragment(state: &ClusterState, source: &MergeSource) -> Option<Value> {
    let metadata = json!({"name": NAME, "namespace": source.name.namespace, "labels": source.spec.selector});
    let broken = json!({"metadata": metadata, "data": {&*source.key: NOT_YAML}});
    let resource = Resource::new(manifest(Kind::ConfigMap.endpoint(), broken.clone())?, &state.snapshot.settings)?;
    let request = Request { old: None, new: Some(&resource), user: NAME, now: state.snapshot.now };
    (source.kind == Kind::ConfigMap && !decide(state, &request).allowed()).then_some(broken)
}

pub async fn mutation(cluster: &Cluster, server: &Name) -> Line {
    let spec = json!({"selector": {NAME: "none"}, "source": {"data": "key"}, "target": {"name": NAME}});
    match cluster.try_create(&MERGE_SOURCES, &server.namespace, &custom(MERGE_SOURCES.kind, spec)).await {
        Ok(created) if created["metadata"]["finalizers"].to_string().contains(api::SOURCE_FINALIZER) => {
            Line::Passed("the mutating webhook answers".into())
        }
        Ok(_) => Line::failed("the mutating webhook is not reached, so the audit trail names no users", CURE),
        Err(error) => Line::not_checked("the mutating webhook", error),
    }
}

fn custom(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": MERGE_TARGETS.api_version(), "kind": kind, "metadata": {"name": NAME}, "spec": spec})
}

fn must_be_refused(what: &str, answer: Result<Value, ApiError>) -> Line {
    // Admission comes before the check that the name is free.
    let Some(error) = answer.err().filter(|error| error.code() != Some(409)) else {
        return Line::failed(format!("{what} would be admitted"), CURE);
    };
    let message = error.to_string();
    if message.contains("mergegate.io\" denied the request") {
        return Line::Passed(format!("{what} is refused"));
    }
    if message.contains("failed calling webhook") && message.contains("mergegate.io\"") {
        return Line::failed(format!("the webhook for {what} is not reached: {message}"), CURE);
    }
    Line::not_checked(format!("that {what} is refused"), message)
}
