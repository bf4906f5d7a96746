//! Keeps the installed webhook configurations current: their CA bundle, and the entries that we
//! add. A deleted configuration is never created again, since deleting it is the emergency exit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::watch;

use super::configuration::Configuration;
use crate::cluster::{Cluster, Leadership, Observed, Store};
use crate::k8s::{Endpoint, Name};
use crate::runtime::rest_after;

const GROUP: &str = "admissionregistration.k8s.io";
pub const VALIDATING: Endpoint = Endpoint {
    group: GROUP,
    version: "v1",
    plural: "validatingwebhookconfigurations",
    kind: "ValidatingWebhookConfiguration",
};
pub const MUTATING: Endpoint = Endpoint {
    group: GROUP,
    version: "v1",
    plural: "mutatingwebhookconfigurations",
    kind: "MutatingWebhookConfiguration",
};

/// Each write makes the API server compile every condition again, so writes are spaced.
const PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);

pub type Watched = watch::Receiver<Observed>;

pub struct Registration {
    pub cluster: Cluster,
    pub store: Arc<Store>,
    pub leadership: Leadership,
    pub endpoint: &'static Endpoint,
    pub installed: Watched,
    /// The CAs to trust, in PEM, if we know them.
    pub bundle: watch::Receiver<Option<String>>,
}

impl Registration {
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut structure = self.store.on_structure();
        loop {
            self.leadership.held().await;
            structure.mark_unchanged();
            let installed = configuration(&self.installed.borrow_and_update());
            let bundle = self.bundle.borrow_and_update().clone();
            let started = Instant::now();
            let state = self.store.state();
            let snapshot = Some(&state.snapshot).filter(|snapshot| snapshot.has_settled(&snapshot.watch_ids()));
            let mutating = *self.endpoint == MUTATING;
            let update = |snapshot| installed.as_ref()?.updated(mutating, snapshot, bundle.as_deref());
            let in_full = update(snapshot);
            let bundle_only = update(None);
            drop(state);
            let took = started.elapsed();
            if let Some(in_full) = in_full {
                if !self.replace(&in_full).await {
                    // Entries that are refused must not keep a new CA from being trusted.
                    if let Some(bundle_only) = bundle_only {
                        self.replace(&bundle_only).await;
                    }
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
                tokio::time::sleep(PAUSE).await;
            }
            rest_after(took).await;
            tokio::select! {
                result = structure.changed() => result?,
                result = self.installed.changed() => result?,
                result = self.bundle.changed() => result?,
            }
        }
    }

    /// False if it failed for another reason than that the configuration has changed.
    async fn replace(&self, configuration: &Configuration) -> bool {
        let name = Name::new("", configuration.metadata.name.as_deref().unwrap_or_default());
        match self.cluster.replace(self.endpoint, &name, &json!(configuration)).await {
            Err(error) if !error.is_stale() => {
                tracing::warn!(%error, kind = self.endpoint.kind, "cannot update the webhook configuration");
                false
            }
            _ => true,
        }
    }
}

/// Whether every entry of a configuration trusts `certificate`. One that is absent needs no trust.
pub fn trusts(installed: &Watched, certificate: &str) -> bool {
    match &*installed.borrow() {
        Observed::Absent => true,
        observed => configuration(observed).is_some_and(|configuration| configuration.trusts(certificate)),
    }
}

fn configuration(observed: &Observed) -> Option<Configuration> {
    let Observed::Present(object) = observed else { return None };
    serde_json::from_value(object.clone())
        .inspect_err(|error| tracing::warn!(%error, "cannot read a webhook configuration"))
        .ok()
}
