//! Runs the watches. Selectors are applied by the API server, so unrelated objects never arrive.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tokio::sync::watch;

use super::client::WATCH_SECONDS;
use super::query::{self, Query};
use super::{ApiError, Cluster, Store, Tasks, records};
use crate::engine::{Feed, Resource, Stored};
use crate::kind::Endpoint;
use crate::name::Name;

/// Small pages keep the peak of memory low while a large list is read.
const PAGE: u32 = 200;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(3);

pub async fn follow_feeds(cluster: Cluster, store: Arc<Store>, namespace: Arc<str>) -> anyhow::Result<()> {
    let start = |feed| {
        Follower { store: store.clone(), feed, resources: Vec::new(), records: HashMap::new() }
            .run(cluster.clone(), namespace.clone())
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
    let config = watcher::Config::default().fields(&format!("metadata.name={}", name.name));
    let mut listed = None;
    let on_event = |event| match event {
        Ok(Event::Init) => listed = None,
        Ok(Event::InitApply(object)) => listed = Some(object),
        Ok(Event::InitDone) => drop(versions.send_replace(Some(listed.take()))),
        Ok(Event::Apply(object)) => drop(versions.send_replace(Some(Some(object)))),
        Ok(Event::Delete(_)) => drop(versions.send_replace(Some(None))),
        Err(_) => {}
    };
    follow(cluster.api(endpoint, Some(&name.namespace)), endpoint, config, on_event).await;
    anyhow::bail!("the watch on {} {name} ended", endpoint.kind)
}

/// Only a failure to list is passed on. After any other, the watcher resumes or lists by itself.
async fn follow(
    api: Api<DynamicObject>,
    endpoint: &Endpoint,
    config: watcher::Config,
    mut on_event: impl FnMut(Result<Event<Value>, ApiError>),
) {
    let mut events = pin!(watcher::watcher(api, config.timeout(WATCH_SECONDS).page_size(PAGE)));
    let json = |object: DynamicObject| serde_json::to_value(object).unwrap_or_default();
    let (mut retry, mut last_failure) = (FIRST_RETRY, String::new());
    while let Some(event) = events.next().await {
        let error = match event {
            Ok(event) => {
                if !matches!(event, Event::Init) {
                    (retry, last_failure) = (FIRST_RETRY, String::new());
                }
                on_event(Ok(match event {
                    Event::Init => Event::Init,
                    Event::InitApply(object) => Event::InitApply(json(object)),
                    Event::InitDone => Event::InitDone,
                    Event::Apply(object) => Event::Apply(json(object)),
                    Event::Delete(object) => Event::Delete(json(object)),
                }));
                continue;
            }
            Err(watcher::Error::InitialListFailed(error)) => {
                let error = ApiError::from(error);
                on_event(Err(error.clone()));
                endpoint.explain(error.code(), &error.to_string())
            }
            Err(error) => error.to_string(),
        };
        if error != last_failure {
            tracing::warn!(resource = endpoint.plural, error, "watch failed; retrying");
            last_failure = error;
        }
        tokio::time::sleep(retry).await;
        retry = (retry * 2).min(LAST_RETRY);
    }
}

struct Follower {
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
    async fn run(mut self, cluster: Cluster, own_namespace: Arc<str>) {
        let endpoint = self.feed.endpoint();
        let Query { namespace, labels, fields } = Query::of(&self.feed, &own_namespace);
        let config = watcher::Config { label_selector: labels, field_selector: fields, ..watcher::Config::default() };
        let mut relist = self.store.on_relist();
        loop {
            let this_round = relist.clone();
            tokio::select! {
                () = follow(cluster.api(endpoint, namespace.as_deref()), endpoint, config.clone(), |event| self.take(event, &this_round)) => {}
                _ = relist.changed() => {}
            }
        }
    }

    fn take(&mut self, event: Result<Event<Value>, ApiError>, relist: &watch::Receiver<()>) {
        match event {
            Ok(Event::Init) => (self.resources, self.records) = Default::default(),
            Ok(event) if self.feed == Feed::Records => self.take_record(event, relist),
            Ok(Event::InitApply(object)) => self.resources.extend(self.wanted(object)),
            Ok(Event::InitDone) => self.store.listed(&self.feed, std::mem::take(&mut self.resources), relist),
            Ok(Event::Apply(object)) => {
                let (name, version) = identify(&object);
                match self.wanted(object) {
                    Some(resource) => self.store.put(&self.feed, resource),
                    None => self.store.remove(&self.feed, &name, &version),
                }
            }
            Ok(Event::Delete(object)) => {
                let (name, version) = identify(&object);
                self.store.remove(&self.feed, &name, &version);
            }
            Err(error) => self.store.failed(&self.feed, self.feed.endpoint().explain(error.code(), &error.to_string())),
        }
    }

    fn wanted(&self, object: Value) -> Option<Resource> {
        query::wanted(&self.feed, object, &self.store.world().snapshot.settings)
    }

    fn take_record(&mut self, event: Event<Value>, relist: &watch::Receiver<()>) {
        let (Event::InitApply(secret) | Event::Apply(secret) | Event::Delete(secret)) = &event else {
            return self.store.records_listed(std::mem::take(&mut self.records), relist);
        };
        let (name, version) = identify(secret);
        let Some(uid) = records::uid(&name.name) else { return };
        match &event {
            Event::InitApply(_) => drop(self.records.insert(uid.to_owned(), records::read(secret))),
            Event::Delete(_) => self.store.remove_record(uid, &version),
            _ if self.store.has_record(uid, &version) => {}
            _ => self.store.put_record(uid, tokio::task::block_in_place(|| records::read(secret))),
        }
    }
}

fn identify(object: &Value) -> (Name, String) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
    (Name::new(field("namespace"), field("name")), field("resourceVersion").to_owned())
}
