//! Runs a watch for each feed, and takes its events into the store. Selectors are applied by the API
//! server, so unrelated objects never arrive.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use super::query::{self, Query};
use super::watch::{Event, Watch};
use super::{ApiError, Cluster, Store, Tasks, records};
use crate::engine::{Feed, Resource, Stored};
use crate::kind::Endpoint;
use crate::name::Name;

pub async fn follow_feeds(cluster: Cluster, store: Arc<Store>, namespace: Arc<str>) -> anyhow::Result<()> {
    let start = |feed| {
        let follower = Follower {
            cluster: cluster.clone(),
            store: store.clone(),
            feed,
            resources: Vec::new(),
            records: HashMap::new(),
        };
        follower.run(namespace.clone())
    };
    Tasks::supervise(store.on_structure(), || store.world().snapshot.feeds(), start).await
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
            Event::Page { mut objects, .. } => objects.pop(),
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
    /// The list being read.
    resources: Vec<Resource>,
    records: HashMap<String, Stored>,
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
            let watch = Watch::new(self.cluster.clone(), query.clone(), kind_of(&self.feed), failure);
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
        if let Event::Page { is_first: true, .. } = event {
            self.resources.clear();
            self.records.clear();
        }
        match event {
            Event::Failed(why) => self.store.failed(&self.feed, why),
            Event::Recovered => self.store.recovered(&self.feed),
            Event::WentBack => self.store.relist(),
            event if self.feed == Feed::Records => self.take_records(event, relist).await?,
            Event::Page { objects, is_last, .. } => {
                for object in objects {
                    self.resources.extend(self.wanted(object));
                }
                if is_last {
                    self.store.listed(&self.feed, std::mem::take(&mut self.resources), relist);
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

    fn wanted(&self, object: Value) -> Option<Resource> {
        query::wanted(&self.feed, object, &self.store.world().snapshot.settings)
    }

    async fn take_records(&mut self, event: Event, relist: &watch::Receiver<()>) -> Result<(), ApiError> {
        match event {
            Event::Page { objects, is_last, .. } => {
                for secret in objects {
                    let Some(uid) = records::uid(&secret).map(str::to_owned) else { continue };
                    self.records.insert(uid, records::read(&self.cluster, secret).await?);
                }
                if is_last {
                    self.store.records_listed(std::mem::take(&mut self.records), relist);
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
