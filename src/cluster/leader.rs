//! Leader election. It only saves work and conflicts: a leader that has lost its lease without
//! knowing is stopped by the preconditions on its writes.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::client::{ApiError, Cluster};
use super::store::Store;
use crate::k8s::Name;
use crate::kind::Endpoint;

const LEASES: Endpoint = Endpoint { group: "coordination.k8s.io", version: "v1", plural: "leases", kind: "Lease" };
/// cmmc's name, so that the two never write at once when they share a namespace.
const LEASE: &str = "6952adb5.cmmc.k8s.cash.app";

#[derive(Clone, Copy, PartialEq)]
enum Term {
    None,
    Until(Instant),
    Always,
}

impl Term {
    fn is_running(self) -> bool {
        self == Self::Always || matches!(self, Self::Until(end) if Instant::now() < end)
    }
}

#[derive(Clone)]
pub struct Leadership(watch::Sender<Term>);

impl Leadership {
    pub fn new(elected: bool) -> Self {
        Self(watch::Sender::new(if elected { Term::None } else { Term::Always }))
    }

    /// Goes by the clock, so it is right even just after the process was frozen.
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_running()
    }

    pub async fn held(&self) {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(|term| term.is_running()).await;
    }

    /// Competes for the lease until `stop`, and then hands it on.
    pub async fn elect(
        self,
        cluster: Cluster,
        store: Arc<Store>,
        namespace: Arc<str>,
        duration: Duration,
        stop: CancellationToken,
    ) {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "mergegate".into());
        let identity = format!("{host}_{:x}_{:x}", std::process::id(), Timestamp::now().as_nanosecond());
        let mut candidate = Candidate {
            cluster,
            name: Name::new(&namespace, LEASE),
            identity,
            duration,
            seen: (Value::Null, Instant::now()),
        };
        while !stop.is_cancelled() {
            let started = Instant::now();
            match tokio::time::timeout(duration / 3, candidate.claim()).await {
                Ok(Ok(true)) => {
                    if !self.is_held() {
                        tracing::info!("became the leader");
                        store.relist();
                    }
                    self.0.send_replace(Term::Until(started + duration * 2 / 3));
                }
                Ok(Ok(false)) if self.0.send_replace(Term::None) != Term::None => tracing::warn!("lost the lease"),
                Ok(Ok(false)) => {}
                Ok(Err(error)) if error.code() == Some(409) => {}
                Ok(Err(error)) => tracing::warn!(%error, "cannot reach the lease"),
                Err(_) => tracing::warn!("the call for the lease timed out"),
            }
            stop.run_until_cancelled(tokio::time::sleep(duration * 2 / 15)).await;
        }
        if self.0.send_replace(Term::None) != Term::None {
            let _ = tokio::time::timeout(Duration::from_secs(2), candidate.release()).await;
        }
    }
}

struct Candidate {
    cluster: Cluster,
    name: Name,
    identity: String,
    duration: Duration,
    /// The lease's spec, and when we first saw it so. Other machines' clocks are never trusted.
    seen: (Value, Instant),
}

impl Candidate {
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let found = self.cluster.get(&LEASES, &self.name).await?;
        let mut lease = found.clone().unwrap_or_else(
            || json!({"apiVersion": LEASES.api_version(), "kind": LEASES.kind, "metadata": {"name": LEASE}}),
        );
        let spec = &mut lease["spec"];
        if *spec != self.seen.0 {
            self.seen = (spec.clone(), Instant::now());
        }
        let now = json!(MicroTime(Timestamp::now()));
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        if holder != self.identity {
            if !holder.is_empty()
                && self.seen.1.elapsed().as_secs() < spec["leaseDurationSeconds"].as_u64().unwrap_or_default()
            {
                return Ok(false);
            }
            spec["leaseTransitions"] = spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1).into();
            (spec["holderIdentity"], spec["acquireTime"]) = (self.identity.as_str().into(), now.clone());
        }
        (spec["leaseDurationSeconds"], spec["renewTime"]) = (self.duration.as_secs().into(), now);
        match found {
            Some(_) => self.cluster.replace(&LEASES, &self.name, &lease).await?,
            None => self.cluster.create(&LEASES, &self.name.namespace, &lease).await?,
        };
        Ok(true)
    }

    async fn release(&self) -> Result<(), ApiError> {
        if let Some(mut lease) = self
            .cluster
            .get(&LEASES, &self.name)
            .await?
            .filter(|lease| lease["spec"]["holderIdentity"] == self.identity)
        {
            lease["spec"]["holderIdentity"] = "".into();
            self.cluster.replace(&LEASES, &self.name, &lease).await?;
        }
        Ok(())
    }
}
