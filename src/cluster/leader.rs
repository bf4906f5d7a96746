//! Leader election. It only saves work and conflicts: a leader that has lost its lease without
//! knowing is stopped by the preconditions on its writes.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::client::Cluster;
use super::error::ApiError;
use super::store::Store;
use crate::k8s::{Endpoint, Name};

pub const LEASES: Endpoint = Endpoint { group: "coordination.k8s.io", version: "v1", plural: "leases", kind: "Lease" };
/// cmmc's name, so that the two never write at once when they share a namespace.
pub const LEASE: &str = "6952adb5.cmmc.k8s.cash.app";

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
            seen: LeaseSpec::default(),
            seen_at: Instant::now(),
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
    seen: LeaseSpec,
    seen_at: Instant,
}

impl Candidate {
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let found: Option<Lease> = self.cluster.get_typed(&LEASES, &self.name).await?;
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        lease.metadata.name = Some(LEASE.into());
        let spec = lease.spec.get_or_insert_default();
        if *spec != self.seen {
            self.seen = spec.clone();
            self.seen_at = Instant::now();
        }
        if !take_lease(spec, &self.identity, self.duration, self.seen_at.elapsed()) {
            return Ok(false);
        }
        if exists {
            self.cluster.replace(&LEASES, &self.name, &json!(lease)).await?;
        } else {
            self.cluster.create_typed(&LEASES, &self.name.namespace, &lease).await?;
        }
        Ok(true)
    }

    async fn release(&self) -> Result<(), ApiError> {
        let Some(mut lease) = self.cluster.get_typed::<Lease>(&LEASES, &self.name).await? else { return Ok(()) };
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() == Some(&self.identity) {
            spec.holder_identity = Some(String::new());
            self.cluster.replace(&LEASES, &self.name, &json!(lease)).await?;
        }
        Ok(())
    }
}

/// Renews or takes the lease, unless it is another's and has been `unchanged` for less than its duration.
fn take_lease(spec: &mut LeaseSpec, identity: &str, duration: Duration, unchanged: Duration) -> bool {
    let now = MicroTime(Timestamp::now());
    let holder = spec.holder_identity.as_deref().unwrap_or_default();
    if holder != identity {
        let term = u64::try_from(spec.lease_duration_seconds.unwrap_or_default()).unwrap_or_default();
        if !holder.is_empty() && unchanged.as_secs() < term {
            return false;
        }
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(now.clone());
    }
    spec.lease_duration_seconds = Some(i32::try_from(duration.as_secs()).unwrap_or(i32::MAX));
    spec.renew_time = Some(now);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Who holds the lease after we have tried for it.
    fn holder_after_trying(holder: &str, unchanged_seconds: u64) -> String {
        let mut spec = LeaseSpec {
            holder_identity: Some(holder.into()),
            lease_duration_seconds: Some(15),
            ..LeaseSpec::default()
        };
        take_lease(&mut spec, "us", Duration::from_secs(15), Duration::from_secs(unchanged_seconds));
        spec.holder_identity.unwrap()
    }

    #[test]
    fn a_lease_is_taken_only_after_its_holder_has_been_silent_for_its_duration() {
        assert_eq!([holder_after_trying("other", 14), holder_after_trying("other", 15)], ["other", "us"]);
    }

    #[test]
    fn a_released_lease_is_taken_at_once() {
        assert_eq!(holder_after_trying("", 0), "us");
    }
}
