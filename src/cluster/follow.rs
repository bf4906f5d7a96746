//! Runs each watch that the engine needs, and takes its events into the store. Selectors are applied by the API
//! server, so unrelated objects never arrive.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;

use super::client::Cluster;
use super::decode::{decode, parsed};
use super::error::ApiError;
use super::query::Query;
use super::records;
use super::store::Store;
use super::watch::{Event, Watch};
use crate::access::BINDING_BYTES_PER_NAMESPACE;
use crate::engine::{CachedBytes, Resource, StoredRecord, WatchId};
use crate::k8s::{Endpoint, Name};
use crate::runtime::{Lanes, Tasks};

const BETWEEN_FILLS: Duration = Duration::from_secs(1);

pub async fn follow_watches(cluster: Cluster, store: Arc<Store>, namespace: Arc<str>) -> anyhow::Result<()> {
    let lanes = Arc::new(Lanes::new(1, 8));
    let start = |watch_id: WatchId| {
        let is_for_admins = store.state().snapshot.admin_watch_ids().contains(&watch_id);
        let tenant = if is_for_admins { None } else { watch_id.namespace().cloned() };
        let shared = tenant.as_ref().and_then(|_| {
            cluster.on_shared_connection().inspect_err(|error| tracing::warn!(%error, "cannot share a connection")).ok()
        });
        let follower = Follower {
            cluster: shared.unwrap_or_else(|| cluster.clone()),
            store: store.clone(),
            watch_id,
            lane: tenant.map(|tenant| (lanes.clone(), tenant)),
            list: Listing::default(),
        };
        follower.run(namespace.clone())
    };
    Tasks::supervise(store.on_structure(), || store.state().snapshot.watch_ids(), start).await
}

/// Reads again the objects that are held as stubs, once their namespaces have room for them.
pub async fn fill_stubs(cluster: Cluster, store: Arc<Store>) -> anyhow::Result<()> {
    let mut changes = store.on_any();
    loop {
        tokio::time::sleep(BETWEEN_FILLS).await;
        let stubs = store.state().snapshot.stubs.clone();
        if stubs.is_empty() {
            changes.changed().await?;
        }
        for id in stubs {
            let snapshot = store.state().snapshot.clone();
            if !snapshot.objects.get(&id).is_some_and(|stub| snapshot.has_room_for(stub)) {
                continue;
            }
            let Ok(Some(object)) = cluster.get(id.kind.endpoint(), &id.name).await else { continue };
            decode(&WatchId::Named(id), object, &snapshot.settings).into_iter().for_each(|whole| store.fill(whole));
        }
    }
}

/// What is known of one watched object.
#[derive(Clone)]
pub enum Observed {
    NotYet,
    Absent,
    Present(Value),
}

/// Publishes each version of one object.
pub async fn follow_object(
    cluster: Cluster,
    endpoint: &'static Endpoint,
    name: Name,
    versions: watch::Sender<Observed>,
) -> anyhow::Result<()> {
    let mut watch = Watch::new(cluster, Query::for_object(endpoint, &name), "own", None);
    loop {
        let observed = match watch.next().await {
            Event::Page { objects, .. } => {
                objects.first().map_or(Observed::Absent, |object| Observed::Present(parsed(object)))
            }
            Event::Applied(object) => Observed::Present(object),
            Event::Deleted(_) => Observed::Absent,
            Event::Failed(_) | Event::Recovered | Event::WentBack => continue,
        };
        versions.send_replace(observed);
    }
}

/// What the error counter calls a watch. Tenants choose names and selectors, so those stay out of it.
fn kind_of(watch_id: &WatchId) -> &'static str {
    match watch_id {
        WatchId::Namespaces | WatchId::MergeTargets | WatchId::MergeSources | WatchId::Rbac(_) => "all",
        WatchId::Records => "records",
        WatchId::Labelled => "labelled",
        WatchId::Selected { .. } => "selected",
        WatchId::Named(_) => "target",
        WatchId::Keys { .. } => "keys",
    }
}

struct Follower {
    cluster: Cluster,
    store: Arc<Store>,
    watch_id: WatchId,
    lane: Option<(Arc<Lanes>, Arc<str>)>,
    list: Listing,
}

/// The list being read.
#[derive(Default)]
struct Listing {
    resources: Vec<Resource>,
    records: HashMap<String, StoredRecord>,
    /// The bytes in `resources` from each namespace. The limit must hold before the store sees them.
    cached: HashMap<Arc<str>, CachedBytes>,
    binding_bytes: HashMap<Arc<str>, usize>,
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.store.close(&self.watch_id);
    }
}

impl Follower {
    async fn run(mut self, own_namespace: Arc<str>) {
        let query = Query::of(&self.watch_id, &own_namespace);
        let mut relist = self.store.on_relist();
        loop {
            let this_round = relist.clone();
            let failure = self.store.state().snapshot.failures.get(&self.watch_id).cloned();
            let watch = Watch::new(self.cluster.clone(), query.clone(), kind_of(&self.watch_id), failure)
                .in_lane(self.lane.clone());
            tokio::select! {
                () = self.follow(watch, &this_round) => {}
                _ = relist.changed() => {}
            }
        }
    }

    async fn follow(&mut self, mut watch: Watch, relist: &watch::Receiver<()>) {
        let mut event = watch.next().await;
        loop {
            event = match self.take(event, relist).await {
                Ok(()) => watch.next().await,
                Err(error) => watch.fail(&error),
            };
        }
    }

    async fn take(&mut self, event: Event, relist: &watch::Receiver<()>) -> Result<(), ApiError> {
        if let Event::Page { is_first: true, .. } | Event::Failed(_) = event {
            self.list = Listing::default();
        }
        match event {
            Event::Failed(why) => self.store.failed(&self.watch_id, why),
            Event::Recovered => self.store.recovered(&self.watch_id),
            Event::WentBack => self.store.relist(),
            event if self.watch_id == WatchId::Records => self.take_records(event, relist).await?,
            Event::Page { objects, is_last, .. } => {
                for object in objects {
                    if let Some(resource) = self.resource(parsed(&object)) {
                        self.add_to_list(resource);
                    }
                }
                if is_last {
                    self.store.listed(&self.watch_id, std::mem::take(&mut self.list).resources, relist);
                }
            }
            Event::Applied(object) => {
                let (name, version) = identify(&object);
                match self.resource(object) {
                    Some(resource) => self.store.put(&self.watch_id, resource),
                    None => self.store.remove(&self.watch_id, &name, &version),
                }
            }
            Event::Deleted(object) => {
                let (name, version) = identify(&object);
                self.store.remove(&self.watch_id, &name, &version);
            }
        }
        Ok(())
    }

    fn add_to_list(&mut self, mut resource: Resource) {
        if let Resource::Object(object) = &mut resource
            && self.watch_id.is_unbounded()
            && !self.store.state().snapshot.settings.is_admin(&object.id.name.namespace)
        {
            let cached = self.list.cached.entry(object.id.name.namespace.clone()).or_default();
            if cached.has_room(object.footprint, true) {
                cached.add(object);
            } else {
                *object = Arc::new(self.watch_id.stub_of(object));
            }
        }
        if let Resource::Rbac(object) = &mut resource {
            let bytes = self.list.binding_bytes.entry(object.name.namespace.clone()).or_default();
            let is_too_much = *bytes + object.footprint() > BINDING_BYTES_PER_NAMESPACE;
            if is_too_much && self.store.state().snapshot.limits_bindings_in(&object.name.namespace) {
                *object = Arc::new(object.unread());
            }
            *bytes += object.footprint();
        }
        self.list.resources.push(resource);
    }

    fn resource(&self, object: Value) -> Option<Resource> {
        decode(&self.watch_id, object, &self.store.state().snapshot.settings)
    }

    async fn take_records(&mut self, event: Event, relist: &watch::Receiver<()>) -> Result<(), ApiError> {
        match event {
            Event::Page { objects, is_last, .. } => {
                for secret in objects {
                    let secret = parsed(&secret);
                    let Some(uid) = records::uid(&secret).map(str::to_owned) else { continue };
                    self.list.records.insert(uid, records::read(&self.cluster, secret).await?);
                }
                if is_last {
                    self.store.records_listed(std::mem::take(&mut self.list).records, relist);
                }
            }
            Event::Applied(secret) => {
                let Some(uid) = records::uid(&secret).map(str::to_owned) else { return Ok(()) };
                let (_, version) = identify(&secret);
                self.store.wait_for_own_record(&uid, &version).await;
                if !self.store.has_record(&uid, &version) {
                    self.store.put_record(&uid, records::read(&self.cluster, secret).await?);
                }
            }
            Event::Deleted(secret) => {
                let Some(uid) = records::uid(&secret) else { return Ok(()) };
                self.store.record_vanished(uid, &identify(&secret).1);
            }
            _ => {}
        }
        Ok(())
    }
}

fn identify(object: &Value) -> (Name, String) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
    (Name::new(field("namespace"), field("name")), field("resourceVersion").to_owned())
}
