//! One list and watch, which knows whether it is alive.
//!
//! kube's own watcher resumes after a failure without saying when it has recovered, and cannot notice
//! that etcd was restored. Either leaves a cache that looks synced and is not. So this one
//!
//! - reports every failure, and lists afresh after it;
//! - has the API server end each watch after a few seconds, and takes a longer silence for a failure;
//! - checks before it resumes that etcd has not gone back behind the version that it resumes from.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use prometheus_client::metrics::counter::Counter;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout, timeout_at};

use super::client::{Cluster, Lines, Position, WATCH_LIFETIME};
use super::error::ApiError;
use super::query::Query;
use super::version::is_older;
use crate::finding::{cut, printable};
use crate::runtime::{Lanes, Turn, timer};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(3);
/// How late the API server may be in opening or ending a watch.
const PATIENCE: Duration = Duration::from_secs(10);
/// A watch counts as alive once it has stayed open for this long, since errors also come as its first event.
const TRIAL: Duration = Duration::from_millis(500);
const GONE: u64 = 410;

pub enum Event {
    /// One page of a list of everything.
    Page {
        objects: Vec<Box<RawValue>>,
        is_first: bool,
        is_last: bool,
    },
    Applied(Value),
    Deleted(Value),
    Failed(String),
    /// It has failed before, and works again.
    Recovered,
    /// etcd was restored from an older copy, so every cache is suspect.
    WentBack,
}

enum State {
    Listing(Position),
    Opening,
    Reading { lines: Lines, opened: Instant },
}

pub struct Watch {
    cluster: Cluster,
    query: Query,
    errors: Counter,
    /// For a tenant's watch: where it waits to list, and its turn there until the list has been taken in.
    lane: Option<(Arc<Lanes>, Arc<str>)>,
    turn: Option<Turn>,
    state: State,
    /// The last resourceVersion seen, and whether a list gave it.
    version: String,
    just_listed: bool,
    /// The present failure, as it was logged.
    failure: Option<String>,
    /// How long to wait before going on, and after the next failure.
    pause: Duration,
    retry: Duration,
}

impl Watch {
    /// `kind` labels its error counter. `failure` is one that an earlier watch left standing.
    pub fn new(cluster: Cluster, query: Query, kind: &'static str, failure: Option<String>) -> Self {
        let errors = cluster.watch_errors.get_or_create_owned(&[("watch", kind), ("resource", query.endpoint.plural)]);
        Self {
            cluster,
            query,
            errors,
            lane: None,
            turn: None,
            state: State::Listing(Position::START),
            version: String::new(),
            just_listed: false,
            failure,
            pause: Duration::ZERO,
            retry: FIRST_RETRY,
        }
    }

    pub fn in_lane(self, lane: Option<(Arc<Lanes>, Arc<str>)>) -> Self {
        Self { lane, ..self }
    }

    pub async fn next(&mut self) -> Event {
        if !self.pause.is_zero() {
            tokio::time::sleep(std::mem::take(&mut self.pause)).await;
        }
        loop {
            // Whatever goes wrong leaves the state at the start of a list.
            let step = match std::mem::replace(&mut self.state, State::Listing(Position::START)) {
                State::Listing(position) => self.list(position).await,
                State::Opening => self.open().await,
                State::Reading { lines, opened } => self.read(lines, opened).await,
            };
            match step {
                Ok(Some(event)) => return event,
                Ok(None) => {}
                Err(error) => return self.fail(&error),
            }
        }
    }

    /// Gives the watch up, to list afresh after a pause.
    pub fn fail(&mut self, error: &ApiError) -> Event {
        let endpoint = self.query.endpoint;
        let why = endpoint.explain(error.code(), &error.to_string());
        if self.failure.as_ref() != Some(&why) {
            tracing::warn!(resource = endpoint.plural, error = why, "watch failed; retrying");
            self.failure = Some(why.clone());
        }
        self.errors.inc();
        self.turn = None;
        self.state = State::Listing(Position::START);
        self.pause = self.retry;
        self.retry = (self.retry * 2).min(LAST_RETRY);
        Event::Failed(why)
    }

    async fn list(&mut self, position: Position) -> Result<Option<Event>, ApiError> {
        let is_first = position.is_start();
        if self.turn.is_none()
            && let Some((lanes, namespace)) = &self.lane
        {
            self.turn = Some(lanes.turn(namespace).await);
        }
        let page = self.cluster.page(&self.query, position).await?;
        if let Some(event) = self.went_back(&page.version) {
            return Ok(Some(event));
        }
        self.version = page.version;
        self.just_listed = true;
        let is_last = page.next.is_none();
        self.state = page.next.map_or(State::Opening, State::Listing);
        Ok(Some(Event::Page { objects: page.objects, is_first, is_last }))
    }

    fn went_back(&mut self, present: &str) -> Option<Event> {
        if !is_older(present, &self.version) {
            return None;
        }
        let seen = std::mem::take(&mut self.version);
        tracing::warn!(resource = self.query.endpoint.plural, seen, present, "etcd has gone back; listing afresh");
        Some(Event::WentBack)
    }

    async fn open(&mut self) -> Result<Option<Event>, ApiError> {
        self.turn = None;
        let late = |_| ApiError::Unknown(format!("the API server did not open the watch within {PATIENCE:?}"));
        // A watch from a version that lies in the future is accepted, and stays silent.
        if !self.just_listed {
            let probe =
                timeout(PATIENCE, self.cluster.list_metadata(&self.query.narrowest())).await.map_err(late)??;
            if let Some(event) = self.went_back(probe["metadata"]["resourceVersion"].as_str().unwrap_or_default()) {
                return Ok(Some(event));
            }
        }
        let lines = timeout(PATIENCE, self.cluster.watch(&self.query, &self.version)).await.map_err(late)??;
        self.state = State::Reading { lines, opened: Instant::now() };
        Ok(None)
    }

    async fn read(&mut self, mut lines: Lines, opened: Instant) -> Result<Option<Event>, ApiError> {
        let lifetime = timer(WATCH_LIFETIME) + PATIENCE;
        let is_on_trial = self.failure.is_some();
        if is_on_trial && opened.elapsed() >= TRIAL {
            self.failure = None;
            self.retry = FIRST_RETRY;
            self.state = State::Reading { lines, opened };
            return Ok(Some(Event::Recovered));
        }
        let line = match timeout_at(opened + if is_on_trial { TRIAL } else { lifetime }, lines.next()).await {
            Ok(Some(line)) => line.map_err(|error| ApiError::Unknown(format!("the watch broke off: {error}")))?,
            Ok(None) if opened.elapsed() < TRIAL => {
                return Err(ApiError::Unknown("the API server ends the watch at once".into()));
            }
            Ok(None) => {
                self.just_listed = false;
                self.state = State::Opening;
                return Ok(None);
            }
            Err(_) if is_on_trial => {
                self.state = State::Reading { lines, opened };
                return Ok(None);
            }
            Err(_) => return Err(ApiError::Unknown("the watch has gone silent".into())),
        };
        let mut event: Value = serde_json::from_str(&line)
            .map_err(|_| ApiError::Unknown("the watch sent something that is not JSON".into()))?;
        let object = event.get_mut("object").map(Value::take).unwrap_or_default();
        if event["type"] == "ERROR" {
            // It is usual for an old version to have been forgotten, but not for one that was just listed.
            if object["code"] == GONE && !(self.just_listed && opened.elapsed() < TRIAL) {
                return Ok(None);
            }
            return Err(ApiError::Unknown(cut(&printable(object["message"].as_str().unwrap_or("an error")), 2000)));
        }
        if let Some(version) = object["metadata"]["resourceVersion"].as_str() {
            version.clone_into(&mut self.version);
        }
        self.state = State::Reading { lines, opened };
        Ok(match event["type"].as_str() {
            Some("ADDED" | "MODIFIED") => Some(Event::Applied(object)),
            Some("DELETED") => Some(Event::Deleted(object)),
            _ => None,
        })
    }
}
