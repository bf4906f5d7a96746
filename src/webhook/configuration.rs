//! What an installed webhook configuration should hold.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, MutatingWebhook, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::entries::{self, Entries, Entry, NOT_A_TARGET, Role, requirement};
use crate::api::Kind;
use crate::engine::Snapshot;

/// What the names of our added entries and conditions end and begin with.
const ADDED_ENTRY: &str = ".auto.mergegate.io";
const ADDED_CONDITION: &str = "mergegate.io/";
const FRAGMENTS: &str = "fragments.mergegate.io";
/// The installed conditions that added entries get too.
const INHERITED: [&str; 2] = ["not-mergegate", "may-change"];
/// The installed condition that only the added entries for fragments get.
const SOMETHING_CHANGED: &str = "something-changed";
const INJECTED: [&str; 2] = ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"];

/// Either kind of configuration. A validating entry is a mutating one without `reinvocationPolicy`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub metadata: ObjectMeta,
    pub webhooks: Vec<MutatingWebhook>,
}

impl Configuration {
    /// Whether every entry trusts `certificate`.
    pub fn trusts(&self, certificate: &str) -> bool {
        let has_it = |bundle: &ByteString| String::from_utf8_lossy(&bundle.0).contains(certificate);
        self.webhooks.iter().all(|webhook| webhook.client_config.ca_bundle.as_ref().is_some_and(has_it))
    }

    /// The configuration as it should be, if that differs. Without a snapshot the added entries stay.
    pub fn updated(&self, is_mutating: bool, snapshot: Option<&Snapshot>, bundle: Option<&str>) -> Option<Self> {
        let mut webhooks = match snapshot {
            Some(snapshot) => self.with_added_entries(is_mutating, snapshot)?,
            None => self.webhooks.clone(),
        };
        if let Some(bundle) = bundle
            && !self.has_injected_bundle()
        {
            for webhook in &mut webhooks {
                webhook.client_config.ca_bundle = Some(ByteString(bundle.into()));
            }
        }
        if same_items(&without_aks_exclusions(&webhooks), &without_aks_exclusions(&self.webhooks)) {
            return None;
        }
        Some(Self { metadata: self.metadata.clone(), webhooks })
    }

    fn has_injected_bundle(&self) -> bool {
        self.metadata.annotations.iter().flatten().any(|(name, _)| INJECTED.contains(&name.as_str()))
    }

    /// `None` if there is no installed entry to take the server's address from.
    fn with_added_entries(&self, is_mutating: bool, snapshot: &Snapshot) -> Option<Vec<MutatingWebhook>> {
        let mut webhooks = self.webhooks.clone();
        webhooks.retain(|webhook| !webhook.name.ends_with(ADDED_ENTRY));
        let template = webhooks.iter().find(|webhook| webhook.name == FRAGMENTS).or(webhooks.first())?.clone();

        // Mutation fails open, so it need not spare targets, and a fragment must not escape it by becoming one.
        let exclusion = if is_mutating { None } else { Entries::new(snapshot, Kind::ConfigMap).not_a_target(|_| true) };
        for webhook in webhooks.iter_mut().filter(|webhook| webhook.name == FRAGMENTS) {
            let present = webhook.match_conditions.as_deref().unwrap_or_default();
            let installed = present.iter().filter(|condition| !condition.name.starts_with(ADDED_CONDITION));
            let conditions: Vec<_> = installed.cloned().chain(exclusion.iter().map(condition)).collect();
            if !same_items(&conditions, present) {
                webhook.match_conditions = Some(conditions);
            }
        }

        let entries = entries::all(snapshot).into_iter().filter(|entry| !is_mutating || entry.role == Role::Fragments);
        webhooks.extend(entries.enumerate().map(|(index, entry)| added(&template, index, entry, is_mutating)));
        Some(webhooks)
    }
}

/// AKS adds two exclusions to every entry after each write, so taking them out would never end.
fn without_aks_exclusions(webhooks: &[MutatingWebhook]) -> Vec<MutatingWebhook> {
    let exclusions = [
        requirement("control-plane", "NotIn", ["true"]),
        requirement("kubernetes.azure.com/managedby", "NotIn", ["aks"]),
    ];
    let mut webhooks = webhooks.to_vec();
    for webhook in &mut webhooks {
        let selector = webhook.namespace_selector.get_or_insert_default();
        selector.match_expressions.get_or_insert_default().retain(|expression| !exclusions.contains(expression));
    }
    webhooks
}

/// Order is ignored, because applying the manifests again may change it.
fn same_items<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && a.iter().all(|item| b.contains(item))
}

fn condition((name, expression): &(&str, String)) -> MatchCondition {
    MatchCondition { name: (*name).to_owned(), expression: expression.clone() }
}

fn added(template: &MutatingWebhook, index: usize, entry: Entry, is_mutating: bool) -> MutatingWebhook {
    let rule = RuleWithOperations {
        api_groups: Some(vec![entry.endpoint.group.into()]),
        api_versions: Some(vec![entry.endpoint.version.into()]),
        resources: Some(vec![entry.endpoint.plural.into()]),
        operations: Some(vec!["CREATE".into(), "UPDATE".into()]),
        scope: Some("Namespaced".into()),
    };
    let installed = template.match_conditions.iter().flatten();
    let is_inherited =
        |name: &str| INHERITED.contains(&name) || (name == SOMETHING_CHANGED && entry.role == Role::Fragments);
    let inherited = installed.filter(|condition| is_inherited(&condition.name)).cloned();
    let own = entry.conditions.iter().filter(|(name, _)| !(is_mutating && *name == NOT_A_TARGET));
    let fails_closed = !is_mutating && entry.role == Role::Fragments;
    MutatingWebhook {
        name: format!("{}-{index}{ADDED_ENTRY}", entry.role.name()),
        failure_policy: Some(if fails_closed { "Fail" } else { "Ignore" }.into()),
        rules: Some(vec![rule]),
        match_conditions: Some(inherited.chain(own.map(condition)).collect()),
        namespace_selector: Some(entry.namespace_selector),
        object_selector: Some(entry.object_selector),
        ..template.clone()
    }
}
