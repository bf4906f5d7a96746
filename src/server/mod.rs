//! `mergegate serve`: starts every part, ends if one of them dies, and drains on a signal.

mod admin;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::aws::Kms;
use crate::cli::Serve;
use crate::cluster::{self, Cluster, Leadership, Store};
use crate::k8s::Name;
use crate::kind::{Endpoint, SECRETS};
use crate::metrics::Metrics;
use crate::reconcile;
use crate::webhook::certificates::{Managed, Serving, follow_directory};
use crate::webhook::listener::{Listener, Shutdown};
use crate::webhook::registration::{MUTATING, Registration, VALIDATING, Watched};
use crate::webhook::{Webhook, router};

/// The tasks that must never end.
#[derive(Default)]
struct Background(JoinSet<anyhow::Error>);

impl Background {
    fn start(&mut self, what: &'static str, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        self.0.spawn(async move {
            task.await.err().unwrap_or_else(|| anyhow!("it ended")).context(format!("{what} stopped"))
        });
    }

    fn watch(&mut self, cluster: &Cluster, endpoint: &'static Endpoint, name: Name) -> Watched {
        let (sender, receiver) = watch::channel(None);
        self.start("a watch", cluster::follow_object(cluster.clone(), endpoint, name, sender));
        receiver
    }

    async fn death(&mut self) -> anyhow::Error {
        self.0.join_next().await.map_or_else(|| anyhow!("nothing is running"), |ended| ended.unwrap_or_else(Into::into))
    }
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        // Libraries log little here, because at lower levels they can log whole objects.
        let filter =
            Targets::new().with_target("mergegate", self.level()).with_target("mergegate::audit", tracing::Level::INFO);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
        let lines = if self.logs_json() { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        tracing_subscriber::registry().with(lines).with(filter).init();
        crate::runtime::release_at_once();
        threads::run(async |admission| self.serve(admission).await)
    }

    async fn connect(&self) -> anyhow::Result<Cluster> {
        let config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("reading {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
            }
            None => kube::Config::infer().await.context("no cluster to talk to; give --kubeconfig")?,
        };
        Cluster::new(config)
    }

    async fn serve(self, admission: &[Handle]) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let service =
            Name::parse(&self.name, &self.namespace).context("--namespace and --name must be Kubernetes names")?;
        let (cluster, store) = (self.connect().await?, Store::new(self.settings()));
        let (metrics, leadership) =
            (Arc::new(Metrics::new(cluster.watch_errors.clone())), Leadership::new(self.leader_elect));
        let (shutdown, ready, serving) = (Shutdown::default(), CancellationToken::new(), Serving::new(metrics.clone()));

        let mut background = Background::default();
        let plain = [
            (&self.health_probe_bind_address, admin::probes(ready.clone(), shutdown.draining.clone())),
            (&self.metrics_bind_address, admin::metrics(metrics.clone(), store.clone(), leadership.clone())),
        ];
        for (address, router) in plain.into_iter().filter(|(address, _)| *address != "0") {
            let listener = Listener { router, tls: None, shutdown: Shutdown::default() };
            let serving = listener.serve(bind(address).await?, vec![Handle::current()]);
            background.start("the admin port", serving.map(Ok));
        }
        background
            .start("watching", cluster::follow_watches(cluster.clone(), store.clone(), service.namespace.clone()));
        background.start("filling stubs", cluster::fill_stubs(cluster.clone(), store.clone()));
        let kms = Arc::new(Kms::default());
        background.start("expiring keys", kms.clone().expire_keys());
        background.start("planning", cluster::plan_continuously(store.clone(), kms.clone()));
        background.start(
            "reconciling",
            reconcile::run(
                cluster.clone(),
                store.clone(),
                leadership.clone(),
                metrics.clone(),
                service.namespace.clone(),
            ),
        );
        let configurations = [&VALIDATING, &MUTATING].map(|endpoint| {
            let installed = background.watch(&cluster, endpoint, Name::new("", &service.name));
            let registration = Registration {
                cluster: cluster.clone(),
                store: store.clone(),
                leadership: leadership.clone(),
                endpoint,
                installed: installed.clone(),
                bundle: serving.bundle.subscribe(),
            };
            background.start("registration", registration.run());
            installed
        });
        match self.cert_dir.clone() {
            Some(directory) => background.start("reading certificates", follow_directory(serving.clone(), directory)),
            None => {
                let secret = background.watch(&cluster, &SECRETS, Managed::secret_name(&service));
                background.start(
                    "keeping certificates",
                    Managed::new(cluster.clone(), serving.clone(), &service, self.cert_lifetime, configurations)
                        .run(secret),
                );
            }
        }

        let election = async {
            if self.leader_elect {
                leadership
                    .elect(
                        cluster.clone(),
                        store.clone(),
                        service.namespace.clone(),
                        self.leader_elect_lease_duration,
                        shutdown.draining.clone(),
                    )
                    .await;
            }
            Ok(())
        };
        // The port stays shut until verdicts can be trusted, so that callers go to another replica.
        let webhook = async {
            while !(serving.is_loaded() && store.is_synced()) {
                if shutdown.draining.run_until_cancelled(tokio::time::sleep(Duration::from_millis(20))).await.is_none()
                {
                    return Ok(());
                }
            }
            let router = router(Webhook::new(cluster.clone(), kms, store.clone(), metrics.clone()));
            let listener = Listener { router, tls: Some(serving.acceptor()?), shutdown: shutdown.clone() };
            let address = self.webhook_bind_address.clone();
            admission[0].spawn(serve_admission(listener, address, admission.to_vec(), ready.clone())).await?
        };
        let signals = async {
            let delay = tokio::select! {
                _ = terminate.recv() => self.shutdown_delay,
                _ = interrupt.recv() => Duration::ZERO,
            };
            tracing::info!("draining");
            shutdown.draining.cancel();
            tokio::time::sleep(if ready.is_cancelled() { delay } else { Duration::ZERO }).await;
            shutdown.closing.cancel();
            Ok(())
        };
        tokio::select! {
            error = background.death() => Err(error),
            result = async { tokio::try_join!(election, webhook, signals) } => result.map(drop),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_a_death() {
        let mut background = Background::default();
        background.start("lasting", std::future::pending());
        background.start("watching", async { Ok(()) });
        assert_eq!(format!("{:#}", background.death().await), "watching stopped: it ended");
        let (_changes, changed) = watch::channel(());
        background
            .start("planning", crate::runtime::Tasks::supervise(changed, || [1].into(), |_| async { panic!("a bug") }));
        assert!(format!("{:#}", background.death().await).contains("a bug"));
    }
}
