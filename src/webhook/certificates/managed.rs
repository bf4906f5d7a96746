//! Keeps the chain in a Secret that all replicas share. Any of them may take the next step; the
//! precondition on the write lets only one succeed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::Serving;
use super::chain::{Chain, Order};
use crate::cluster::{Cluster, Observed};
use crate::k8s::{Name, SECRETS};
use crate::webhook::registration::{Watched, trusts};

pub struct Managed {
    cluster: Cluster,
    serving: Arc<Serving>,
    name: Name,
    order: Order,
    configurations: [Watched; 2],
    served: Option<Chain>,
    /// Since when the configurations have held the announced CA.
    trusted_since: Option<Instant>,
}

impl Managed {
    pub fn new(
        cluster: Cluster,
        serving: Arc<Serving>,
        service: &Name,
        lifetime: Duration,
        configurations: [Watched; 2],
    ) -> Self {
        let host = format!("{}.{}.svc", service.name, service.namespace);
        let order = Order {
            names: vec![format!("{host}.cluster.local"), host, "localhost".into(), "127.0.0.1".into()],
            lifetime,
        };
        Self {
            cluster,
            serving,
            name: Self::secret_name(service),
            order,
            configurations,
            served: None,
            trusted_since: None,
        }
    }

    pub fn secret_name(service: &Name) -> Name {
        Name::new(&service.namespace, &format!("{}-tls", service.name))
    }

    pub async fn run(mut self, mut secret: Watched) -> anyhow::Result<()> {
        loop {
            let found = secret.borrow_and_update().clone();
            let mut interval = (self.order.lifetime / 20).min(Duration::from_secs(60));
            let result = match found {
                Observed::NotYet => Ok(()),
                Observed::Absent => self.tend(None).await,
                Observed::Present(secret) => self.tend(Some(secret)).await,
            };
            if let Err(error) = result {
                tracing::warn!(error = format!("{error:#}"), "cannot keep the certificate Secret");
                interval = interval.min(Duration::from_secs(2));
            }
            if self.served.as_ref().is_some_and(|chain| chain.next.is_some()) {
                interval = interval.min(Duration::from_millis(500));
            }
            if let Ok(changed) = tokio::time::timeout(interval, secret.changed()).await {
                changed?;
            }
        }
    }

    async fn tend(&mut self, secret: Option<Value>) -> anyhow::Result<()> {
        let now = Timestamp::now().as_second();
        let stored = secret.as_ref().and_then(|secret| {
            Chain::from_data(&secret["data"])
                .inspect_err(|error| {
                    tracing::warn!(error = format!("{error:#}"), "replacing the unusable certificate Secret")
                })
                .ok()
        });
        let next = match (stored, &self.served) {
            (Some((chain, writable)), _) => {
                let trusted = chain.next.as_ref().is_some_and(|next| {
                    self.configurations.iter().all(|installed| trusts(installed, &next.certificate))
                });
                self.trusted_since = trusted.then(|| self.trusted_since.unwrap_or_else(Instant::now));
                let step = chain.step(&self.order, now, self.trusted_since.map(|since| since.elapsed()))?;
                if self.served.as_ref() != Some(&chain) {
                    self.serving.load(&chain.leaf.certificate, &chain.leaf.key, Some(chain.bundle()))?;
                    self.served = Some(chain);
                }
                if writable { step } else { None }
            }
            // Deleting the Secret asks for a new CA. The old one serves until that is trusted.
            (None, Some(served)) => Some(served.rotating(&self.order, now)?),
            (None, None) => Some(Chain::new(&self.order, now)?),
        };
        let Some(next) = next else { return Ok(()) };
        let written = match secret {
            Some(mut secret) => {
                secret["data"] = next.to_data();
                self.cluster.replace(&SECRETS, &self.name, &secret).await
            }
            None => self
                .cluster
                .create(
                    &SECRETS,
                    &self.name.namespace,
                    &json!({"metadata": {"name": self.name.name}, "type": "kubernetes.io/tls", "data": next.to_data()}),
                )
                .await,
        };
        match written {
            Err(error) if error.code() != Some(409) => Err(error.into()),
            Err(_) => Ok(()),
            Ok(_) => {
                tracing::info!(secret = %self.name, "renewed the certificates");
                Ok(())
            }
        }
    }
}
