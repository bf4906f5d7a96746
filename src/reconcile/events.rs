//! Sends Events in the background, so that a flood of them never delays a write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;

use crate::cluster::Cluster;
use crate::finding::cut;
use crate::k8s::Meta;
use crate::kind::Endpoint;

const EVENTS: Endpoint = Endpoint { group: "", version: "v1", plural: "events", kind: "Event" };
const LONGEST_NOTE: usize = 1000;
const BACKLOG: usize = 10_000;

pub struct Queue(mpsc::Sender<Event>);

struct Event {
    endpoint: &'static Endpoint,
    namespace: String,
    name: String,
    uid: String,
    warning: bool,
    reason: &'static str,
    message: String,
    time: Timestamp,
}

/// The queue, and the future that empties it.
pub fn queue(cluster: Cluster) -> (Queue, impl Future<Output = ()>) {
    let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
    let sending = async move {
        while let Some(event) = receiver.recv().await {
            let about = json!({"apiVersion": event.endpoint.api_version(), "kind": event.endpoint.kind, "namespace": event.namespace, "name": event.name, "uid": event.uid});
            let name = format!(
                "{}.{:x}",
                event.name.get(..200).unwrap_or(&event.name).trim_end_matches(['-', '.']),
                event.time.as_nanosecond()
            );
            let object = json!({
                "metadata": {"name": name},
                "involvedObject": about,
                "type": if event.warning { "Warning" } else { "Normal" },
                "reason": event.reason,
                "message": event.message,
                "source": {"component": "mergegate"},
                "firstTimestamp": Time(event.time),
                "lastTimestamp": Time(event.time),
                "count": 1,
            });
            if let Err(error) = cluster.create(&EVENTS, &event.namespace, &object).await {
                tracing::debug!(%error, "cannot send an Event");
            }
        }
    };
    (Queue(sender), sending)
}

impl Queue {
    pub fn send(
        &self,
        (endpoint, meta): (&'static Endpoint, &Meta),
        warning: bool,
        reason: &'static str,
        message: &str,
    ) {
        let event = Event {
            endpoint,
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            warning,
            reason,
            message: cut(message, LONGEST_NOTE),
            time: Timestamp::now(),
        };
        if self.0.try_send(event).is_err() {
            tracing::warn!(reason, "too many Events are waiting; dropped one");
        }
    }
}
