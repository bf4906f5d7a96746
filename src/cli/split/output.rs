//! The manifests that `split` prints: a MergeTarget, its MergeSources if it has none, and the fragments.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::access::{Grant, List};
use crate::api;
use crate::cli::mappings::Mappings;
use crate::cli::{note, unique_name};
use crate::engine::{MergeSource, MergeTarget, Snapshot};
use crate::k8s::{Labels, Name, ObjectRef};

/// Where a fragment goes unless it is a team's. No entry there is held to the tenant rules.
pub const TRUSTED: &str = "kube-system";

pub struct SplitOutput<'a> {
    target_name: Name,
    spec: Value,
    labels: Labels,
    snapshot: &'a Snapshot,
    /// The sources that the user's own MergeTarget has already.
    sources: Vec<&'a Arc<MergeSource>>,
    /// The keys that need a new source.
    lists: BTreeSet<List>,
    adopted: Vec<String>,
    /// The user's MergeTarget, if it was read from the cluster and not from a file.
    in_cluster: Option<&'a MergeTarget>,
    fragments: Vec<Value>,
    /// The names that are taken in each namespace.
    names: HashMap<String, HashSet<String>>,
}

impl<'a> SplitOutput<'a> {
    /// Without a `target` of the user's, a new one is made. Like new sources it has Orphan, so that
    /// deleting them again leaves everybody's access as it was.
    pub fn new(mappings: &'a Mappings, target: Option<&'a MergeTarget>) -> anyhow::Result<Self> {
        let policy = json!({"allowedGroups": ["{namespace}", "{namespace}:*"], "allowedUsernames": ["{namespace}:*"], "bindings": "Deny"});
        let mut output = Self {
            target_name: Name::new(TRUSTED, api::AWS_AUTH_TARGET),
            spec: json!({"target": Name::aws_auth().to_string(), "deletionPolicy": "Orphan", "policy": policy}),
            labels: Labels::new(),
            snapshot: &mappings.state.snapshot,
            sources: Vec::new(),
            lists: BTreeSet::from([List::Roles, List::Users]),
            adopted: Vec::new(),
            in_cluster: None,
            fragments: Vec::new(),
            names: HashMap::new(),
        };
        let Some(target) = target else { return Ok(output) };
        ensure!(
            target.rules.policy.trusts(TRUSTED),
            "the policy must trust {TRUSTED}, where entries without a team go"
        );
        output.in_cluster = Some(target).filter(|target| !target.meta.from_file);
        output.target_name = target.name.clone();
        output.spec = json!(target.rules.spec);
        output.labels = target.meta.labels.clone().into_iter().collect();
        output.sources = mappings.state.snapshot.feeding(target).collect();
        output.adopted = target.rules.spec.policy.adopt_arns.clone();
        // A new fragment must not replace one that exists.
        for id in mappings.state.snapshot.objects.keys() {
            output.names.entry(id.name.namespace.to_string()).or_default().insert(id.name.name.to_string());
        }
        Ok(output)
    }

    /// The labels and the key with which a ConfigMap in `namespace` is merged into `list`, if any source would select it.
    pub fn selector(&self, namespace: &str, list: List) -> Option<(Labels, &str)> {
        if self.sources.is_empty() {
            return Some(([(api::MERGE_LABEL.to_owned(), label(list))].into(), list.key()));
        }
        let fits = |source: &MergeSource| {
            !source.is_secret()
                && *source.target_key == *list.key()
                && self.snapshot.selects_namespace(source, namespace)
        };
        self.sources.iter().find(|source| fits(source)).map(|source| (source.spec.selector.clone(), &*source.key))
    }

    /// Adds a new fragment. Ask [`Self::selector`] first whether anything would select it.
    pub fn add(&mut self, namespace: &str, grant: &Grant, text: &str, reason: Option<&str>) {
        let Some((labels, key)) = self.selector(namespace, grant.list) else { return };
        let data = json!({key: text});
        let name = unique_name(&object_name(&grant.arn), '-', self.names.entry(namespace.to_owned()).or_default());
        self.fragments.push(config_map(&Name::new(namespace, &name), &labels, reason, data));
        self.lists.insert(grant.list);
    }

    /// Adds an existing fragment with other texts. It comes after the new ones, so that nobody's access has a gap.
    pub fn rewrite(&mut self, id: &ObjectRef, texts: Vec<(&str, String)>) {
        let Some(object) = self.snapshot.objects.get(id) else { return };
        let mut data: Value = object.data.iter().map(|(key, text)| (key, &**text)).collect();
        for (key, text) in texts {
            data[key] = text.into();
        }
        let labels = object.meta.labels.clone().into_iter().collect();
        self.fragments.push(config_map(&id.name, &labels, object.meta.annotations.get(api::REASON), data));
    }

    pub fn adopt(&mut self, grant: &Grant) {
        if !self.adopted.contains(&grant.arn) {
            self.adopted.push(grant.arn.clone());
        }
    }

    pub fn manifests(mut self) -> Vec<Value> {
        let Name { namespace, name } = &self.target_name;
        let custom = |kind: &str, name: &str, spec: &Value| json!({"apiVersion": api::API_VERSION, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec});
        let mut sources = Vec::new();
        if self.sources.is_empty() {
            for list in &self.lists {
                let key = &mut self.spec["data"][list.key()];
                if key.is_null() {
                    *key = json!({});
                }
                let spec = json!({"selector": {api::MERGE_LABEL: label(*list)}, "source": {"data": list.key()}, "target": {"name": name}, "deletionPolicy": "Orphan"});
                sources.push(custom("MergeSource", &label(*list), &spec));
            }
        }
        self.spec["policy"]["adoptArns"] = json!(self.adopted);
        let mut target = custom("MergeTarget", name, &self.spec);
        if !self.labels.is_empty() {
            target["metadata"]["labels"] = json!(self.labels);
        }
        let target = self.is_target_printed(!sources.is_empty()).then_some(target);
        target.into_iter().chain(sources).chain(self.fragments).collect()
    }

    /// Once kubectl has applied a field that was only patched in, the next apply of the user's own file removes it.
    /// That must never happen to a denial.
    fn is_target_printed(&self, has_new_sources: bool) -> bool {
        let Some(target) = self.in_cluster else { return true };
        let policy = &target.rules.spec.policy;
        if self.adopted == policy.adopt_arns && !has_new_sources {
            return false;
        }
        if policy.denied_arns.is_empty() {
            note(
                "the MergeTarget is printed as it is in the cluster; copy into your own file whatever you had patched in",
            );
            return true;
        }
        let Name { namespace, name } = &target.name;
        let patch = json!({"spec": {"policy": {"adoptArns": self.adopted}}});
        note(&format!(
            "the MergeTarget is not printed, so that its deniedArns is left alone; to adopt the entries, also run: kubectl patch -n {namespace} mergetarget {name} --type=merge -p '{}'",
            patch.to_string().replace('\'', "\\u0027")
        ));
        false
    }
}

fn config_map(name: &Name, labels: &Labels, reason: Option<&str>, data: Value) -> Value {
    let mut metadata = json!({"name": name.name, "namespace": name.namespace, "labels": labels});
    if let Some(reason) = reason {
        metadata["annotations"] = json!({api::REASON: reason});
    }
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn label(list: List) -> String {
    format!("aws-auth-map-{}", list.key().trim_start_matches("map").to_lowercase())
}

fn object_name(arn: &str) -> String {
    let name = arn.rsplit(['/', ':']).next().unwrap_or_default().to_lowercase();
    ["aws-auth", "entry"]
        .into_iter()
        .chain(name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()))
        .collect::<Vec<_>>()
        .join("-")
}
