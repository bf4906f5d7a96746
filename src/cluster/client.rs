//! Calls to the API server. Each has a deadline, and says whether a failed write may have landed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt};
use http::Method;
use kube::api::{ListMeta, ListParams, WatchParams};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::ApiError;
use super::proxy;
use super::query::Query;
use super::shared_connections::SharedConnections;
use crate::k8s::{ClusterIdentity, Endpoint, Name};
use crate::runtime::timer;

/// Longer than a webhook may take, so that we usually learn how our write ended.
const DEADLINE: Duration = Duration::from_secs(35);
const DRY_RUN: &str = "?dryRun=All";
/// Watches are renewed this often, so a longer silence means that the connection is dead.
pub const WATCH_LIFETIME: Duration = Duration::from_secs(25);
/// Small pages keep the peak of memory low while a large list is read. The API server counts only
/// objects, so a page that turns out to have too many bytes is asked for again with fewer.
const MOST_PER_PAGE: u32 = 200;
const LARGEST_PAGE: usize = 8 << 20;

/// Failures, by the kind of watch and its resource.
pub type WatchErrors = Family<[(&'static str, &'static str); 2], Counter>;

pub type Lines = BoxStream<'static, std::io::Result<String>>;

#[derive(Clone)]
pub struct Cluster {
    client: Arc<kube::Client>,
    shared: Option<Arc<SharedConnections>>,
    /// What the kubeconfig or the pod says of the cluster.
    pub(super) identity: Arc<ClusterIdentity>,
    pub watch_errors: WatchErrors,
}

/// One page of a list.
pub struct Page {
    /// Parsed one at a time, since together they could take a hundred times their text.
    pub objects: Vec<Box<RawValue>>,
    /// The resourceVersion of the whole list.
    pub version: String,
    pub next: Option<Position>,
}

/// Where a list goes on, and how many objects to ask for there.
pub struct Position {
    token: Option<String>,
    limit: u32,
}

impl Position {
    pub const START: Self = Self { token: None, limit: MOST_PER_PAGE };

    pub fn is_start(&self) -> bool {
        self.token.is_none()
    }
}

#[derive(Deserialize)]
struct List {
    metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

impl Cluster {
    /// For the server, which never repeats a request: a repeated write that had landed would come back as
    /// a conflict, and look as if it had not.
    pub fn new(mut config: kube::Config) -> anyhow::Result<Self> {
        config.default_retry = false;
        Self::connect(config)
    }

    /// For a command, which only reads, and so waits and asks again when the API server is busy.
    pub fn for_reading(mut config: kube::Config) -> anyhow::Result<Self> {
        config.default_retry = true;
        Self::connect(config)
    }

    fn connect(mut config: kube::Config) -> anyhow::Result<Self> {
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(WATCH_LIFETIME + Duration::from_secs(15));
        config.proxy_url = proxy::as_kubectl_chooses(&config)?;
        // The shared connections cannot go through a proxy.
        let shared = config.proxy_url.is_none().then(|| Arc::new(SharedConnections::new(config.clone())));
        let identity = Arc::new(identity_in(&config));
        let client = Arc::new(config.try_into().context("setting up the Kubernetes client")?);
        Ok(Self { client, shared, identity, watch_errors: WatchErrors::default() })
    }

    /// The same cluster, for one watch that shares its connection with others.
    pub(super) fn on_shared_connection(&self) -> anyhow::Result<Self> {
        let Some(shared) = &self.shared else { return Ok(self.clone()) };
        Ok(Self { client: shared.client()?, ..self.clone() })
    }

    pub(super) async fn page(&self, query: &Query, Position { token, mut limit }: Position) -> Result<Page, ApiError> {
        let body = loop {
            let parameters =
                ListParams { limit: Some(limit), continue_token: token.clone(), ..query.list_parameters() };
            let reading = self.read_up_to(query.collection().list(&parameters)?, LARGEST_PAGE);
            match tokio::time::timeout(DEADLINE, reading).await.map_err(|_| no_answer())?? {
                Some(body) => break body,
                None if limit > 1 => limit = (limit / 8).max(1),
                None => return Err(ApiError::Unknown("the API server sent a page that is too large".into())),
            }
        };
        let list: List = serde_json::from_slice(&body).map_err(|_| not_json())?;
        if body.len() < LARGEST_PAGE / 4 {
            limit = (limit * 2).min(MOST_PER_PAGE);
        }
        let token = list.metadata.continue_.filter(|token| !token.is_empty());
        Ok(Page {
            objects: list.items.unwrap_or_default(),
            version: list.metadata.resource_version.unwrap_or_default(),
            next: token.map(|token| Position { token: Some(token), limit }),
        })
    }

    /// `None` if the answer is longer than `bytes`.
    async fn read_up_to(&self, request: http::Request<Vec<u8>>, bytes: usize) -> Result<Option<Vec<u8>>, ApiError> {
        let mut body = Vec::new();
        let answer = self.client.request_stream(request).await?;
        let read = std::pin::pin!(answer).take(bytes as u64 + 1).read_to_end(&mut body).await;
        read.map_err(|error| ApiError::Unknown(format!("the list broke off: {error}")))?;
        Ok((body.len() <= bytes).then_some(body))
    }

    /// A list in which each object has only its metadata.
    pub(super) async fn list_metadata(&self, query: &Query) -> Result<Value, ApiError> {
        self.send(query.collection().list_metadata(&query.list_parameters())?).await
    }

    /// The lines of a watch that the API server has accepted, one for each event after `version`.
    pub(super) async fn watch(&self, query: &Query, version: &str) -> Result<Lines, ApiError> {
        let parameters = WatchParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            timeout: Some(timer(WATCH_LIFETIME).as_secs() as u32),
            ..WatchParams::default()
        };
        let body = self.client.request_stream(query.collection().watch(&parameters, version)?).await?;
        Ok(body.lines().boxed())
    }

    pub async fn get(&self, endpoint: &Endpoint, name: &Name) -> Result<Option<Value>, ApiError> {
        match self.call(Method::GET, endpoint.path(name), None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn get_path(&self, path: &str) -> Result<Value, ApiError> {
        self.call(Method::GET, path.to_owned(), None).await
    }

    pub async fn create(&self, endpoint: &Endpoint, namespace: &str, object: &Value) -> Result<Value, ApiError> {
        self.call(Method::POST, endpoint.path(&Name::new(namespace, "")), Some(("application/json", object))).await
    }

    pub async fn replace(&self, endpoint: &Endpoint, name: &Name, object: &Value) -> Result<Value, ApiError> {
        self.call(Method::PUT, endpoint.path(name), Some(("application/json", object))).await
    }

    /// As [`Self::create`], for one of Kubernetes' own types.
    pub async fn create_typed<T: Serialize + DeserializeOwned>(
        &self,
        endpoint: &Endpoint,
        namespace: &str,
        object: &T,
    ) -> Result<T, ApiError> {
        typed(self.create(endpoint, namespace, &json!(object)).await?)
    }

    /// As [`Self::get`], for one of Kubernetes' own types.
    pub async fn get_typed<T: DeserializeOwned>(
        &self,
        endpoint: &Endpoint,
        name: &Name,
    ) -> Result<Option<T>, ApiError> {
        self.get(endpoint, name).await?.map(typed).transpose()
    }

    /// Unlike server-side apply, a merge patch honours its resourceVersion and never creates.
    pub async fn patch(&self, endpoint: &Endpoint, name: &Name, patch: &Value) -> Result<Value, ApiError> {
        self.call(Method::PATCH, endpoint.path(name), Some(("application/merge-patch+json", patch))).await
    }

    /// A dry run, which stores nothing.
    pub async fn try_create(&self, endpoint: &Endpoint, namespace: &str, object: &Value) -> Result<Value, ApiError> {
        let path = endpoint.path(&Name::new(namespace, "")) + DRY_RUN;
        self.call(Method::POST, path, Some(("application/json", object))).await
    }

    /// A dry run, which stores nothing.
    pub async fn try_patch(&self, endpoint: &Endpoint, name: &Name, patch: &Value) -> Result<Value, ApiError> {
        self.call(Method::PATCH, endpoint.path(name) + DRY_RUN, Some(("application/merge-patch+json", patch))).await
    }

    pub async fn set_status(
        &self,
        endpoint: &Endpoint,
        name: &Name,
        version: &str,
        status: Value,
    ) -> Result<Value, ApiError> {
        let patch = json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": version}, {"op": "add", "path": "/status", "value": status}]);
        self.call(Method::PATCH, endpoint.path(name) + "/status", Some(("application/json-patch+json", &patch))).await
    }

    pub async fn delete(&self, endpoint: &Endpoint, name: &Name, version: &str) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"resourceVersion": version}});
        self.call(Method::DELETE, endpoint.path(name), Some(("application/json", &options))).await.map(drop)
    }

    async fn call(&self, method: Method, path: String, body: Option<(&str, &Value)>) -> Result<Value, ApiError> {
        let secret = path.contains("/secrets") && method != Method::GET;
        let sets_fields = method != Method::GET && method != Method::DELETE && !path.ends_with(DRY_RUN);
        let manager = if sets_fields { "?fieldManager=mergegate" } else { "" };
        let (content_type, body) = body.map_or(("application/json", Vec::new()), |(content_type, body)| {
            (content_type, body.to_string().into_bytes())
        });
        let request = http::Request::builder()
            .method(method)
            .uri(path + manager)
            .header(http::header::CONTENT_TYPE, content_type)
            .body(body);
        let request = request.map_err(|error| ApiError::Refused { code: 400, message: error.to_string() })?;
        self.send(request).await.map_err(|error| if secret { error.without_values() } else { error })
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let answer = tokio::time::timeout(DEADLINE, self.client.request_text(request)).await;
        serde_json::from_str(&answer.map_err(|_| no_answer())??).map_err(|_| not_json())
    }
}

/// The API server's address and CAs, as the kubeconfig or the pod gives them.
fn identity_in(config: &kube::Config) -> ClusterIdentity {
    let mut identity = ClusterIdentity::default();
    identity.set_endpoint(&config.cluster_url);
    identity.certificates = config.root_cert.clone().unwrap_or_default();
    if let Some(pem) = config.root_cert_file.as_ref().and_then(|file| std::fs::read(file).ok()) {
        identity.add_certificates(&pem);
    }
    identity
}

fn no_answer() -> ApiError {
    ApiError::Unknown(format!("the API server did not answer within {DEADLINE:?}"))
}

fn typed<T: DeserializeOwned>(answer: Value) -> Result<T, ApiError> {
    serde_json::from_value(answer)
        .map_err(|error| ApiError::Unknown(format!("the API server's answer is odd: {error}")))
}

fn not_json() -> ApiError {
    ApiError::Unknown("the API server's answer is not JSON".into())
}
