//! Sends Events in the background, so that a flood of them never delays a write.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;

use crate::cluster::Cluster;
use crate::finding::cut;
use crate::k8s::{Endpoint, Meta};

const EVENTS: Endpoint = Endpoint { group: "", version: "v1", plural: "events", kind: "Event" };
const LONGEST_NOTE: usize = 1000;
const BACKLOG: usize = 10_000;

pub struct Queue(mpsc::Sender<Box<Event>>);

/// The queue, and the future that empties it.
pub fn queue(cluster: Cluster) -> (Queue, impl Future<Output = ()>) {
    let (sender, mut receiver) = mpsc::channel::<Box<Event>>(BACKLOG);
    let sending = async move {
        while let Some(event) = receiver.recv().await {
            let namespace = event.involved_object.namespace.as_deref().unwrap_or_default();
            if let Err(error) = cluster.create(&EVENTS, namespace, &json!(event)).await {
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
        let now = Timestamp::now();
        let stem = meta.name.get(..200).unwrap_or(&meta.name).trim_end_matches(['-', '.']);
        let involved_object = ObjectReference {
            api_version: Some(endpoint.api_version()),
            kind: Some(endpoint.kind.into()),
            namespace: Some(meta.namespace.clone()),
            name: Some(meta.name.clone()),
            uid: Some(meta.uid.clone()),
            ..ObjectReference::default()
        };
        let event = Event {
            metadata: ObjectMeta { name: Some(format!("{stem}.{:x}", now.as_nanosecond())), ..ObjectMeta::default() },
            involved_object,
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            message: Some(cut(message, LONGEST_NOTE)),
            source: Some(EventSource { component: Some("mergegate".into()), host: None }),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..Event::default()
        };
        if self.0.try_send(Box::new(event)).is_err() {
            tracing::warn!(reason, "too many Events are waiting; dropped one");
        }
    }
}
