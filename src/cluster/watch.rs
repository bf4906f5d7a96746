//! Runs the watches. Selectors are applied by the API server, so unrelated objects never arrive.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tokio::sync::watch;

use super::client::WATCH_SECONDS;
use super::query::{self, Query};
use super::{ApiError, Cluster, Store, Tasks, off_thread, records};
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
    let (mut watch, mut listed) = (Watch::new(cluster.api(endpoint, Some(&name.namespace)), endpoint, config), None);
    while let Some(event) = watch.next().await {
        match event {
            Ok(Event::Init) => listed = None,
            Ok(Event::InitApply(object)) => listed = Some(object),
            Ok(Event::InitDone) => drop(versions.send_replace(Some(listed.take()))),
            Ok(Event::Apply(object)) => drop(versions.send_replace(Some(Some(object)))),
            Ok(Event::Delete(_)) => drop(versions.send_replace(Some(None))),
            Err(_) => {}
        }
    }
    anyhow::bail!("the watch on {} {name} ended", endpoint.kind)
}

/// A watch that backs off after failures, and logs each new one.
struct Watch {
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
    endpoint: &'static Endpoint,
    /// How long to wait before going on.
    pause: Option<Duration>,
    retry: Duration,
    last_failure: String,
}

impl Watch {
    fn new(api: Api<DynamicObject>, endpoint: &'static Endpoint, config: watcher::Config) -> Self {
        let events = watcher::watcher(api, config.timeout(WATCH_SECONDS).page_size(PAGE)).boxed();
        Self { events, endpoint, pause: None, retry: FIRST_RETRY, last_failure: String::new() }
    }

    /// Only a failure to list is passed on. After any other, the watcher resumes or lists by itself.
    async fn next(&mut self) -> Option<Result<Event<Value>, ApiError>> {
        let json = |object: DynamicObject| serde_json::to_value(object).unwrap_or_default();
        loop {
            if let Some(pause) = self.pause.take() {
                tokio::time::sleep(pause).await;
            }
            match self.events.next().await? {
                Ok(event) => {
                    if !matches!(event, Event::Init) {
                        (self.retry, self.last_failure) = (FIRST_RETRY, String::new());
                    }
                    return Some(Ok(match event {
                        Event::Init => Event::Init,
                        Event::InitApply(object) => Event::InitApply(json(object)),
                        Event::InitDone => Event::InitDone,
                        Event::Apply(object) => Event::Apply(json(object)),
                        Event::Delete(object) => Event::Delete(json(object)),
                    }));
                }
                Err(watcher::Error::InitialListFailed(error)) => {
                    let error = ApiError::from(error);
                    self.back_off(self.endpoint.explain(error.code(), &error.to_string()));
                    return Some(Err(error));
                }
                Err(error) => self.back_off(error.to_string()),
            }
        }
    }

    fn back_off(&mut self, error: String) {
        if error != self.last_failure {
            tracing::warn!(resource = self.endpoint.plural, error, "watch failed; retrying");
            self.last_failure = error;
        }
        (self.pause, self.retry) = (Some(self.retry), (self.retry * 2).min(LAST_RETRY));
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
            let mut watch = Watch::new(cluster.api(endpoint, namespace.as_deref()), endpoint, config.clone());
            let following = async {
                while let Some(event) = watch.next().await {
                    self.take(event, &this_round).await;
                }
            };
            tokio::select! {
                () = following => {}
                _ = relist.changed() => {}
            }
        }
    }

    async fn take(&mut self, event: Result<Event<Value>, ApiError>, relist: &watch::Receiver<()>) {
        match event {
            Ok(Event::Init) => (self.resources, self.records) = Default::default(),
            Ok(event) if self.feed == Feed::Records => self.take_record(event, relist).await,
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

    async fn take_record(&mut self, event: Event<Value>, relist: &watch::Receiver<()>) {
        let (Event::InitApply(secret) | Event::Apply(secret) | Event::Delete(secret)) = &event else {
            return self.store.records_listed(std::mem::take(&mut self.records), relist);
        };
        let (name, version) = identify(secret);
        let Some(uid) = records::uid(&name.name) else { return };
        let read = |secret| off_thread(move || records::read(&secret));
        match event {
            Event::InitApply(secret) => drop(self.records.insert(uid.to_owned(), read(secret).await)),
            Event::Delete(_) => self.store.remove_record(uid, &version),
            Event::Apply(secret) if !self.store.has_record(uid, &version) => {
                self.store.put_record(uid, read(secret).await)
            }
            _ => {}
        }
    }
}

fn identify(object: &Value) -> (Name, String) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
    (Name::new(field("namespace"), field("name")), field("resourceVersion").to_owned())
}
