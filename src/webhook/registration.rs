//! Keeps the installed webhook configurations current: their CA bundle, and the entries that we
//! add. A deleted configuration is never created again, since deleting it is the emergency exit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::entries::{self, Entries, Entry, NOT_A_TARGET, Role};
use crate::api::Kind;
use crate::cluster::{Cluster, Leadership, Store};
use crate::engine::Snapshot;
use crate::k8s::{Name, items};
use crate::kind::Endpoint;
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

/// What the names of our added entries and conditions end and begin with.
const ADDED_ENTRY: &str = ".auto.mergegate.io";
const ADDED_CONDITION: &str = "mergegate.io/";
const FRAGMENTS: &str = "fragments.mergegate.io";
/// The installed conditions that added entries get too.
const INHERITED: [&str; 2] = ["not-mergegate", "may-change"];
const INJECTED: [&str; 2] = ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"];
/// Each write makes the API server compile every condition again, so writes are spaced.
const PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);

/// A watched object: not yet known, absent, or present.
pub type Watched = watch::Receiver<Option<Option<Value>>>;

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
            let (installed, bundle) =
                (self.installed.borrow_and_update().clone().flatten(), self.bundle.borrow_and_update().clone());
            let started = Instant::now();
            let state = self.store.state();
            let snapshot = Some(&state.snapshot).filter(|snapshot| snapshot.has_settled(&snapshot.watch_ids()));
            let mutating = *self.endpoint == MUTATING;
            let update = |snapshot| updated(installed.clone()?, mutating, snapshot, bundle.as_deref());
            let (in_full, bundle_only) = (update(snapshot), update(None));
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
    async fn replace(&self, configuration: &Value) -> bool {
        let name = Name::new("", configuration["metadata"]["name"].as_str().unwrap_or_default());
        match self.cluster.replace(self.endpoint, &name, configuration).await {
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
    let has = |entry: &Value| {
        BASE64_STANDARD
            .decode(entry["clientConfig"]["caBundle"].as_str().unwrap_or_default())
            .is_ok_and(|bundle| String::from_utf8_lossy(&bundle).contains(certificate))
    };
    installed
        .borrow()
        .as_ref()
        .is_some_and(|installed| installed.iter().flat_map(|installed| items(&installed["webhooks"])).all(has))
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

/// The configuration as it should be, if that differs. Without a snapshot the added entries stay.
pub(super) fn updated(
    mut configuration: Value,
    mutating: bool,
    snapshot: Option<&Snapshot>,
    bundle: Option<&str>,
) -> Option<Value> {
    let before = items(&configuration["webhooks"]).to_vec();
    let mut webhooks = before.clone();
    if let Some(snapshot) = snapshot {
        webhooks.retain(|webhook| !name(webhook).ends_with(ADDED_ENTRY));
        let template = webhooks.iter().find(|webhook| name(webhook) == FRAGMENTS).or(webhooks.first())?.clone();
        // Mutation fails open, so it need not spare targets, and a fragment must not escape it by becoming one.
        let exclusion = if mutating { None } else { Entries::new(snapshot, Kind::ConfigMap).not_a_target(|_| true) };
        for webhook in webhooks.iter_mut().filter(|webhook| name(webhook) == FRAGMENTS) {
            let installed = items(&webhook["matchConditions"])
                .iter()
                .filter(|condition| !name(condition).starts_with(ADDED_CONDITION))
                .cloned();
            let conditions: Vec<_> = installed.chain(exclusion.iter().map(condition)).collect();
            if !same_items(&conditions, items(&webhook["matchConditions"])) {
                webhook["matchConditions"] = conditions.into();
            }
        }
        let entries = entries::all(snapshot).into_iter().filter(|entry| !mutating || entry.role == Role::Fragments);
        webhooks.extend(entries.enumerate().map(|(index, entry)| added(&template, index, &entry, mutating)));
    }
    let injected = INJECTED.iter().any(|annotation| !configuration["metadata"]["annotations"][annotation].is_null());
    if let Some(bundle) = bundle.filter(|_| !injected) {
        webhooks
            .iter_mut()
            .for_each(|webhook| webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into());
    }
    if same_items(&without_aks_exclusions(&webhooks), &without_aks_exclusions(&before)) {
        return None;
    }
    configuration["webhooks"] = webhooks.into();
    Some(configuration)
}

/// AKS adds two exclusions to every entry after each write, so taking them out would never end.
fn without_aks_exclusions(webhooks: &[Value]) -> Vec<Value> {
    let exclusions = [("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")]
        .map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}));
    let mut webhooks = webhooks.to_vec();
    for webhook in &mut webhooks {
        let expressions = &mut webhook["namespaceSelector"]["matchExpressions"];
        *expressions =
            items(expressions).iter().filter(|expression| !exclusions.contains(expression)).cloned().collect();
    }
    webhooks
}

/// Order is ignored, because applying the manifests again may change it.
fn same_items(a: &[Value], b: &[Value]) -> bool {
    a.len() == b.len() && a.iter().all(|item| b.contains(item))
}

fn condition((name, expression): &(&str, String)) -> Value {
    json!({"name": name, "expression": expression})
}

fn added(template: &Value, index: usize, entry: &Entry, mutating: bool) -> Value {
    let endpoint = entry.endpoint;
    let inherited =
        items(&template["matchConditions"]).iter().filter(|condition| INHERITED.contains(&name(condition))).cloned();
    let mut webhook = template.clone();
    webhook["name"] = format!("{}-{index}{ADDED_ENTRY}", entry.role.name()).into();
    webhook["failurePolicy"] = if mutating || entry.role != Role::Fragments { "Ignore" } else { "Fail" }.into();
    webhook["rules"] = json!([{"apiGroups": [endpoint.group], "apiVersions": [endpoint.version], "resources": [endpoint.plural], "operations": ["CREATE", "UPDATE"], "scope": "Namespaced"}]);
    webhook["namespaceSelector"] = entry.namespace_selector.clone();
    webhook["objectSelector"] = entry.object_selector.clone();
    let own = entry.conditions.iter().filter(|(name, _)| !(mutating && *name == NOT_A_TARGET));
    webhook["matchConditions"] = inherited.chain(own.map(condition)).collect();
    webhook
}
