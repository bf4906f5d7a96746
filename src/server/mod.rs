//! The server process: starts every part, ends if one of them dies, and drains on a signal.

mod admin;
mod background;
mod config;
mod scrape;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::aws::Kms;
use crate::cluster::{self, Cluster, Leadership, Store};
use crate::k8s::{Name, SECRETS};
use crate::metrics::Metrics;
use crate::webhook::certificates::{Managed, Serving, follow_directory};
use crate::webhook::listener::{Listener, Shutdown};
use crate::webhook::registration::{MUTATING, Registration, VALIDATING};
use crate::webhook::{Webhook, router};
use crate::{reconcile, runtime};
use background::Background;
pub use config::Config;

pub fn run(config: Config) -> anyhow::Result<()> {
    start_logging(&config);
    runtime::release_at_once();
    threads::run(async |admission| serve(config, admission).await)
}

fn start_logging(config: &Config) {
    // Libraries log little here, because at lower levels they can log whole objects.
    let filter =
        Targets::new().with_target("mergegate", config.log_level).with_target("mergegate::audit", tracing::Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let lines = if config.logs_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(lines).with(filter).init();
}

async fn connect(config: &Config) -> anyhow::Result<Cluster> {
    let client_config = match &config.kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).with_context(|| format!("reading {}", path.display()))?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
        }
        None => kube::Config::infer().await.context("no cluster to talk to; give --kubeconfig")?,
    };
    Cluster::new(client_config)
}

/// What the parts share.
struct Server {
    config: Config,
    cluster: Cluster,
    store: Arc<Store>,
    kms: Arc<Kms>,
    metrics: Arc<Metrics>,
    leadership: Leadership,
    serving: Arc<Serving>,
    shutdown: Shutdown,
    /// Cancelled once admission is being served.
    ready: CancellationToken,
}

async fn serve(config: Config, admission: &[Handle]) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let cluster = connect(&config).await?;
    let metrics = Arc::new(Metrics::new(cluster.watch_errors.clone()));
    let server = Server {
        store: Store::new(config.settings.clone()),
        kms: Arc::default(),
        leadership: Leadership::new(config.lease_duration.is_some()),
        serving: Serving::new(metrics.clone()),
        shutdown: Shutdown::default(),
        ready: CancellationToken::new(),
        config,
        cluster,
        metrics,
    };

    let mut background = Background::default();
    server.start_admin_ports(&mut background).await?;
    server.start_merging(&mut background);
    server.start_registration(&mut background);

    let signals = async {
        let delay = tokio::select! {
            _ = terminate.recv() => server.config.shutdown_delay,
            _ = interrupt.recv() => Duration::ZERO,
        };
        server.drain(delay).await;
        Ok(())
    };
    tokio::select! {
        error = background.death() => Err(error),
        result = async { tokio::try_join!(server.elect(), server.admit(admission), signals) } => result.map(drop),
    }
}

impl Server {
    async fn start_admin_ports(&self, background: &mut Background) -> anyhow::Result<()> {
        let probes = admin::probes(self.ready.clone(), self.shutdown.draining.clone());
        let metrics = admin::metrics(self.metrics.clone(), self.store.clone(), self.leadership.clone());
        for (address, router) in [(&self.config.probe_address, probes), (&self.config.metrics_address, metrics)] {
            if address == "0" {
                continue;
            }
            let listener = Listener { router, tls: None, shutdown: Shutdown::default() };
            let serving = listener.serve(bind(address).await?, vec![Handle::current()]);
            background.start("the admin port", serving.map(Ok));
        }
        Ok(())
    }

    fn start_merging(&self, background: &mut Background) {
        let Self { cluster, store, kms, metrics, leadership, .. } = self;
        let namespace = &self.config.service.namespace;
        background.start("watching", cluster::follow_watches(cluster.clone(), store.clone(), namespace.clone()));
        background.start("filling stubs", cluster::fill_stubs(cluster.clone(), store.clone()));
        background.start("reading the CRDs", cluster::follow_crds(cluster.clone(), store.clone()));
        background.start("expiring keys", kms.clone().expire_keys());
        background.start("planning", cluster::merge_continuously(store.clone(), kms.clone()));
        let reconciling = reconcile::run(
            cluster.clone(),
            store.clone(),
            leadership.clone(),
            metrics.clone(),
            namespace.clone(),
            self.config.eks.clone(),
        );
        background.start("reconciling", reconciling);
    }

    /// Keeps the webhook configurations, and the certificates that they trust.
    fn start_registration(&self, background: &mut Background) {
        let Self { config, cluster, serving, .. } = self;
        let configurations = [&VALIDATING, &MUTATING].map(|endpoint| {
            let installed = background.watch(cluster, endpoint, Name::new("", &config.service.name));
            let registration = Registration {
                cluster: cluster.clone(),
                store: self.store.clone(),
                leadership: self.leadership.clone(),
                endpoint,
                installed: installed.clone(),
                bundle: serving.bundle.subscribe(),
            };
            background.start("registration", registration.run());
            installed
        });
        if let Some(directory) = &config.cert_dir {
            background.start("reading certificates", follow_directory(serving.clone(), directory.clone()));
            return;
        }
        let secret = background.watch(cluster, &SECRETS, Managed::secret_name(&config.service));
        let managed =
            Managed::new(cluster.clone(), serving.clone(), &config.service, config.cert_lifetime, configurations);
        background.start("keeping certificates", managed.run(secret));
    }

    async fn elect(&self) -> anyhow::Result<()> {
        let Some(duration) = self.config.lease_duration else { return Ok(()) };
        let namespace = self.config.service.namespace.clone();
        let stop = self.shutdown.draining.clone();
        self.leadership.clone().elect(self.cluster.clone(), self.store.clone(), namespace, duration, stop).await;
        Ok(())
    }

    /// The port stays shut until verdicts can be trusted, so that callers go to another replica.
    async fn admit(&self, threads: &[Handle]) -> anyhow::Result<()> {
        while !(self.serving.is_loaded() && self.store.is_ready()) {
            let pause = tokio::time::sleep(Duration::from_millis(20));
            if self.shutdown.draining.run_until_cancelled(pause).await.is_none() {
                return Ok(());
            }
        }
        let webhook = Webhook::new(self.cluster.clone(), self.kms.clone(), self.store.clone(), self.metrics.clone());
        let listener =
            Listener { router: router(webhook), tls: Some(self.serving.acceptor()?), shutdown: self.shutdown.clone() };
        let address = self.config.webhook_address.clone();
        threads[0].spawn(serve_admission(listener, address, threads.to_vec(), self.ready.clone())).await?
    }

    async fn drain(&self, delay: Duration) {
        tracing::info!("draining");
        self.shutdown.draining.cancel();
        if self.ready.is_cancelled() {
            tokio::time::sleep(delay).await;
        }
        self.shutdown.closing.cancel();
    }
}

/// A socket is polled by the runtime in which it was bound, so this binds it too.
async fn serve_admission(
    listener: Listener,
    address: String,
    threads: Vec<Handle>,
    ready: CancellationToken,
) -> anyhow::Result<()> {
    let socket = bind(&address).await?;
    tracing::info!(address = %socket.local_addr()?, version = env!("CARGO_PKG_VERSION"), "serving admission");
    ready.cancel();
    listener.serve(socket, threads).await;
    Ok(())
}

/// `:8080` means every interface, as in Go.
async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let bound = match address.strip_prefix(':').filter(|port| !port.contains(':')) {
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Err(error) if error.kind() != std::io::ErrorKind::AddrInUse => {
                TcpListener::bind(format!("0.0.0.0:{port}")).await
            }
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("listening on {address}"))
}
