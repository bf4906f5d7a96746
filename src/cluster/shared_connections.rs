//! Lets tenants' watches share connections. kube speaks only HTTP/1.1, where each watch takes a
//! connection of its own, and a few hundred MergeTargets would use up the process's open files.

use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use parking_lot::Mutex;
use tower::{BoxError, ServiceBuilder};

/// An API server allows at least 100 streams on a connection, and a watch makes one request at a time.
const WATCHES_PER_CONNECTION: usize = 80;
/// A connection that does not answer a ping is closed, which its watches then report.
const PING: Duration = Duration::from_secs(10);
/// How much of each stream may be in memory unread.
const WINDOW: u32 = 64 << 10;

pub struct SharedConnections {
    config: kube::Config,
    clients: Mutex<Vec<Weak<kube::Client>>>,
}

impl SharedConnections {
    pub fn new(config: kube::Config) -> Self {
        Self { config, clients: Mutex::default() }
    }

    /// A client for one watch. Its connection closes when its last watch has ended.
    pub fn client(&self) -> anyhow::Result<Arc<kube::Client>> {
        let mut clients = self.clients.lock();
        clients.retain(|client| client.strong_count() > 0);
        if let Some(client) =
            clients.iter().find(|client| client.strong_count() < WATCHES_PER_CONNECTION).and_then(Weak::upgrade)
        {
            return Ok(client);
        }
        let client = Arc::new(self.connect()?);
        clients.push(Arc::downgrade(&client));
        Ok(client)
    }

    fn connect(&self) -> anyhow::Result<kube::Client> {
        let config = &self.config;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(config.connect_timeout);
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
        }
        let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .http2_initial_stream_window_size(WINDOW)
            .build(tls.enable_all_versions().wrap_connector(tcp));
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(http);
        Ok(kube::Client::new(service, &config.default_namespace))
    }
}
