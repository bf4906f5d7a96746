//! Sends Events in the background, so that a flood of them never delays a write.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::cluster::Cluster;
use crate::finding::cut;
use crate::k8s::{Endpoint, Meta, Name};

const EVENTS: Endpoint = Endpoint { group: "", version: "v1", plural: "events", kind: "Event" };
const LONGEST_NOTE: usize = 1000;
const BACKLOG: usize = 10_000;

pub struct Queue(mpsc::Sender<Event>);

/// Thousands may be waiting, so this holds only what differs between them.
struct Event {
    endpoint: &'static Endpoint,
    object: Name,
    uid: String,
    is_warning: bool,
    reason: &'static str,
    message: String,
    time: Timestamp,
}

/// The queue, and the future that empties it.
pub fn queue(cluster: Cluster) -> (Queue, impl Future<Output = ()>) {
    let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
    let sending = async move {
        while let Some(event) = receiver.recv().await {
            if let Err(error) = cluster.create(&EVENTS, &event.object.namespace, &event.manifest()).await {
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
        is_warning: bool,
        reason: &'static str,
        message: &str,
    ) {
        let event = Event {
            endpoint,
            object: meta.name(),
            uid: meta.uid.clone(),
            is_warning,
            reason,
            message: cut(message, LONGEST_NOTE),
            time: Timestamp::now(),
        };
        if self.0.try_send(event).is_err() {
            tracing::warn!(reason, "too many Events are waiting; dropped one");
        }
    }
}

impl Event {
    fn manifest(&self) -> Value {
        let Name { namespace, name } = &self.object;
        let stem = name.get(..200).unwrap_or(name).trim_end_matches(['-', '.']);
        let time = format!("{:.0}", self.time);
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{stem}.{:x}", self.time.as_nanosecond())},
            "involvedObject": {
                "apiVersion": self.endpoint.api_version(),
                "kind": self.endpoint.kind,
                "namespace": namespace,
                "name": name,
                "uid": self.uid,
            },
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "mergegate"},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}
