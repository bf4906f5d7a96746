//! The leader's work: carrying out plans, and telling people what happened.
//!
//! Each MergeTarget has a `writer`, which takes the newest merge, has the API server `confirm` what the plan rests
//! on, and hands it to `apply`. `trail` logs what changed, and `audit` sends the Events.
//! Apart from the writers, so that they never hold one
//! up, `housekeeping` keeps statuses and finalizers, `annotations` and `status_annotations` mark fragments,
//! and `abandoned` deletes old records. `eks` reads and writes access entries, so an outage there holds up nothing else.

mod abandoned;
mod annotations;
mod apply;
mod audit;
mod confirm;
mod eks;
mod events;
mod housekeeping;
mod pace;
mod permission_sets;
mod repeats;
mod status_annotations;
mod trail;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Leadership, Store, manifest};
use crate::engine::{Resource, WatchId};
use crate::k8s::{Endpoint, Name};
use crate::metrics::Metrics;
use crate::runtime::{Lanes, Tasks};
pub use eks::EksConfig;

pub struct Reconciler {
    cluster: Cluster,
    store: Arc<Store>,
    leadership: Leadership,
    metrics: Arc<Metrics>,
    /// Where records are kept.
    namespace: Arc<str>,
    events: events::Queue,
    trails: trail::Trails,
    /// Each write takes a connection, so tenants' MergeTargets take turns.
    tenant_writes: Lanes,
    /// The status last sent for each resource, by UID.
    statuses: Mutex<HashMap<String, housekeeping::SentStatus>>,
    /// Since when a change has always been on its way for a MergeTarget, by UID, with the generation of its spec.
    busy_since: Mutex<HashMap<String, (Option<i64>, Instant)>>,
}

pub async fn run(
    cluster: Cluster,
    store: Arc<Store>,
    leadership: Leadership,
    metrics: Arc<Metrics>,
    namespace: Arc<str>,
    eks: Option<EksConfig>,
) -> anyhow::Result<()> {
    let (events, sending) = events::queue(cluster.clone());
    let reconciler = Arc::new(Reconciler {
        cluster,
        store: store.clone(),
        leadership,
        metrics,
        namespace,
        events,
        trails: trail::Trails::default(),
        tenant_writes: Lanes::new(2, 8),
        statuses: Mutex::default(),
        busy_since: Mutex::default(),
    });
    let is_present = || store.state().snapshot.targets.keys().cloned().collect();
    tokio::select! {
        result = Tasks::supervise(store.on_structure(), is_present, |name| writer::run(reconciler.clone(), name)) => result,
        result = housekeeping::run(&reconciler) => result,
        result = annotations::run(&reconciler) => result,
        result = status_annotations::run(&reconciler) => result,
        result = abandoned::run(&reconciler) => result,
        result = permission_sets::run(&reconciler, eks.clone()) => result,
        result = eks::run(&reconciler, eks) => result,
        () = sending => Ok(()),
    }
}

impl Reconciler {
    fn resource(&self, endpoint: &Endpoint, object: Value) -> Option<Resource> {
        Resource::new(manifest(endpoint, object)?, &self.store.state().snapshot.settings)
    }

    /// Takes the API server's answer about a custom resource into the store.
    fn remember(&self, watch_id: &WatchId, object: Value) {
        if let Some(resource) = self.resource(watch_id.endpoint(), object) {
            self.store.put(watch_id, resource);
        }
    }

    /// Adds or removes a finalizer on the resource with this UID, if that changes anything.
    async fn set_finalizer(
        &self,
        watch_id: &WatchId,
        name: &Name,
        uid: &str,
        finalizer: &str,
        is_present: bool,
    ) -> Result<(), ApiError> {
        let Some(resource) =
            self.store.state().snapshot.get(watch_id.endpoint(), name).filter(|resource| resource.meta().uid == uid)
        else {
            return Ok(());
        };
        let meta = resource.meta();
        if meta.finalizers.iter().any(|own| own == finalizer) == is_present || (is_present && meta.deleting()) {
            return Ok(());
        }
        let finalizers: Vec<_> = meta
            .finalizers
            .iter()
            .map(String::as_str)
            .filter(|own| *own != finalizer)
            .chain(is_present.then_some(finalizer))
            .collect();
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": finalizers}});
        let patched = self.cluster.patch(watch_id.endpoint(), name, &patch).await?;
        if is_present {
            self.remember(watch_id, patched);
        }
        Ok(())
    }
}
