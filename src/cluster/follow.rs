//! Runs a watch for each feed, and takes its events into the store. Selectors are applied by the API
//! server, so unrelated objects never arrive.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;

use super::client::{ApiError, Cluster, parsed};
use super::query::{self, Query};
use super::records;
use super::store::Store;
use super::watch::{Event, Watch};
use crate::engine::{Feed, Held, Resource, Stored};
use crate::k8s::Name;
use crate::kind::Endpoint;
use crate::runtime::{Lanes, Tasks};

const BETWEEN_FILLS: Duration = Duration::from_secs(1);

pub async fn follow_feeds(cluster: Cluster, store: Arc<Store>, namespace: Arc<str>) -> anyhow::Result<()> {
    let lanes = Arc::new(Lanes::new(1, 8));
    let start = |feed: Feed| {
        let tenant = feed.namespace().filter(|_| !store.world().snapshot.admin_feeds().contains(&feed)).cloned();
        let shared = tenant.as_ref().and_then(|_| {
            cluster.on_shared_connection().inspect_err(|error| tracing::warn!(%error, "cannot share a connection")).ok()
        });
        let follower = Follower {
            cluster: shared.unwrap_or_else(|| cluster.clone()),
            store: store.clone(),
            feed,
            lane: tenant.map(|tenant| (lanes.clone(), tenant)),
            list: Listing::default(),
        };
        follower.run(namespace.clone())
    };
    Tasks::supervise(store.on_structure(), || store.world().snapshot.feeds(), start).await
}

/// Reads again the objects that are held as stubs, once their namespaces have room for them.
pub async fn fill_stubs(cluster: Cluster, store: Arc<Store>) -> anyhow::Result<()> {
    let mut changes = store.on_any();
    loop {
        tokio::time::sleep(BETWEEN_FILLS).await;
        let stubs = store.world().snapshot.stubs.clone();
        if stubs.is_empty() {
            changes.changed().await?;
        }
        for id in stubs {
            let snapshot = store.world().snapshot.clone();
            if !snapshot.objects.get(&id).is_some_and(|stub| snapshot.has_room_for(stub)) {
                continue;
            }
            let Ok(Some(object)) = cluster.get(id.kind.endpoint(), &id.name).await else { continue };
            query::wanted(&Feed::Named(id), object, &snapshot.settings).into_iter().for_each(|whole| store.fill(whole));
        }
    }
}

/// Publishes each version of one object. The outer `None` stands until the first answer.
pub async fn follow_object(
    cluster: Cluster,
    endpoint: &'static Endpoint,
    name: Name,
    versions: watch::Sender<Option<Option<Value>>>,
) -> anyhow::Result<()> {
    let mut watch = Watch::new(cluster, Query::for_object(endpoint, &name), "own", None);
    loop {
        let object = match watch.next().await {
            Event::Page { objects, .. } => objects.first().map(|object| parsed(object)),
            Event::Applied(object) => Some(object),
            Event::Deleted(_) => None,
            Event::Failed(_) | Event::Recovered | Event::WentBack => continue,
        };
        versions.send_replace(Some(object));
    }
}

/// What the error counter calls a feed. Tenants choose names and selectors, so those stay out of it.
fn kind_of(feed: &Feed) -> &'static str {
    match feed {
        Feed::Namespaces | Feed::MergeTargets | Feed::MergeSources => "all",
        Feed::Records => "records",
        Feed::Labelled => "labelled",
        Feed::Selected { .. } => "selected",
        Feed::Named(_) => "target",
        Feed::Keys { .. } => "keys",
    }
}

struct Follower {
    cluster: Cluster,
    store: Arc<Store>,
    feed: Feed,
    lane: Option<(Arc<Lanes>, Arc<str>)>,
    list: Listing,
}

/// The list being read.
#[derive(Default)]
struct Listing {
    resources: Vec<Resource>,
    records: HashMap<String, Stored>,
    /// The bytes in `resources` from each namespace. The limit must hold before the store sees them.
    held: HashMap<Arc<str>, Held>,
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.store.close(&self.feed);
    }
}

impl Follower {
    async fn run(mut self, own_namespace: Arc<str>) {
        let query = Query::of(&self.feed, &own_namespace);
        let mut relist = self.store.on_relist();
        loop {
            let this_round = relist.clone();
            let failure = self.store.world().snapshot.failures.get(&self.feed).cloned();
            let watch = Watch::new(self.cluster.clone(), query.clone(), kind_of(&self.feed), failure)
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
            Event::Failed(why) => self.store.failed(&self.feed, why),
            Event::Recovered => self.store.recovered(&self.feed),
            Event::WentBack => self.store.relist(),
            event if self.feed == Feed::Records => self.take_records(event, relist).await?,
            Event::Page { objects, is_last, .. } => {
                for object in objects {
                    if let Some(resource) = self.wanted(parsed(&object)) {
                        self.add_to_list(resource);
                    }
                }
                if is_last {
                    self.store.listed(&self.feed, std::mem::take(&mut self.list).resources, relist);
                }
            }
            Event::Applied(object) => {
                let (name, version) = identify(&object);
                match self.wanted(object) {
                    Some(resource) => self.store.put(&self.feed, resource),
                    None => self.store.remove(&self.feed, &name, &version),
                }
            }
            Event::Deleted(object) => {
                let (name, version) = identify(&object);
                self.store.remove(&self.feed, &name, &version);
            }
        }
        Ok(())
    }

    fn add_to_list(&mut self, mut resource: Resource) {
        if let Resource::Object(object) = &mut resource
            && self.feed.is_unbounded()
            && !self.store.world().snapshot.settings.is_admin(&object.id.name.namespace)
        {
            let held = self.list.held.entry(object.id.name.namespace.clone()).or_default();
            if held.has_room(object.footprint, true) {
                held.add(object);
            } else {
                *object = Arc::new(self.feed.stub_of(object));
            }
        }
        self.list.resources.push(resource);
    }

    fn wanted(&self, object: Value) -> Option<Resource> {
        query::wanted(&self.feed, object, &self.store.world().snapshot.settings)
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
                if !self.store.has_record(&uid, &identify(&secret).1) {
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
