//! Manifests in files, and the world that they make up.

mod document;
mod files;

use std::path::PathBuf;
use std::sync::Arc;

pub use document::{Document, File};
use serde_json::{Value, json};

use super::report::Located;
use crate::api::API_VERSION;
use crate::engine::{Resource, Settings, Snapshot};
use crate::finding::{Code, Finding, quote};
use crate::format::aws_auth::List;
use crate::name::Name;
use crate::yaml::Node;

#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    /// Why some of it cannot be used.
    pub unusable: Vec<Located>,
    /// Kubernetes objects of any kind.
    objects: usize,
}

impl Input {
    /// `namespace` is for objects that name none.
    pub fn read(paths: &[PathBuf], namespace: &str, settings: &Settings) -> Self {
        let mut input = Self::default();
        for (name, text) in files::read(paths) {
            let (file, nodes) = match text {
                Ok(text) => (text.clone(), files::documents(&text)),
                Err(finding) => (String::new(), Err(finding)),
            };
            let file = Arc::new(File { name, text: file });
            match nodes {
                Ok(nodes) => nodes.into_iter().for_each(|node| input.add(&file, node, ("", ""), namespace, settings)),
                Err(finding) => input.unusable.push(Located::in_file(&file, finding)),
            }
        }
        // Passing on nothing at all would hide a wrong path or an empty pipe.
        if let Some(path) = paths.first().filter(|_| input.objects == 0 && input.unusable.is_empty()) {
            let finding = Finding::error(
                Code::UnreadableInput,
                "found no Kubernetes object; give manifests, each with apiVersion and kind",
            );
            input.unusable.push(Located::in_file(
                &Arc::new(File { name: path.display().to_string(), text: String::new() }),
                finding,
            ));
        }
        input
    }

    fn add(&mut self, file: &Arc<File>, node: Node, implied: (&str, &str), namespace: &str, settings: &Settings) {
        let text = |name: &str, implied: &str| node.get(name).and_then(Node::spelling).unwrap_or(implied).to_owned();
        let (api_version, kind) = (text("apiVersion", implied.0), text("kind", implied.1));
        let item_kind = kind.strip_suffix("List").filter(|_| node.get("items").is_some());
        if let Some(items) = node.as_list().or_else(|| item_kind.and(node.get("items")?.as_list())) {
            self.objects += usize::from(item_kind.is_some());
            return items.iter().for_each(|item| {
                self.add(file, item.clone(), (&api_version, item_kind.unwrap_or_default()), namespace, settings)
            });
        }
        let meant = Resource::endpoints().find(|known| {
            known.kind.eq_ignore_ascii_case(&kind) && (api_version.is_empty() || known.serves(&api_version, known.kind))
        });
        let why = match meant {
            Some(known) if known.kind != kind || api_version.is_empty() => Some(format!(
                "kubectl does not know {} in {}; write apiVersion: {} and kind: {}",
                quote(&kind),
                quote(&api_version),
                known.api_version(),
                known.kind
            )),
            // In these groups nothing else is shaped so, and passing over it would hide a slip in its kind.
            None if api_version == API_VERSION
                || (["", "v1"].contains(&api_version.as_str())
                    && node.get("metadata").is_some()
                    && node.get("data").is_some()) =>
            {
                Some(format!(
                    "kubectl does not know the kind {} in {}; correct kind and apiVersion",
                    quote(&kind),
                    quote(&api_version)
                ))
            }
            _ => None,
        };
        if let Some(why) = why {
            return self
                .unusable
                .push(Located::in_file(file, Finding::error(Code::UnreadableInput, why).line(node.line)));
        }
        self.objects += usize::from(!kind.is_empty());
        self.documents.extend(Document::read(file, node, (&api_version, &kind), namespace, settings));
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.documents.iter().filter_map(|document| document.resource.as_ref())
    }

    pub fn has_merge_target(&self) -> bool {
        self.resources().any(|resource| matches!(resource, Resource::Target(_)))
    }

    /// The files as a cluster.
    pub fn snapshot(&self, settings: Settings) -> Snapshot {
        self.applied_to(&Snapshot::new(settings))
    }

    /// `cluster` after `kubectl apply`. With no MergeTarget there or among the files, every
    /// ConfigMap's aws-auth keys are fragments under the default policy.
    pub fn applied_to(&self, cluster: &Snapshot) -> Snapshot {
        let mut snapshot = cluster.clone();
        let by_default = cluster.targets.is_empty() && !self.has_merge_target();
        for resource in self.resources().filter(|resource| !(by_default && matches!(resource, Resource::Source(_)))) {
            snapshot.put(resource.in_place_of(cluster.get(resource.endpoint(), &resource.meta().name()).as_ref()));
        }
        if by_default {
            if !snapshot.settings.is_admin("default") {
                Arc::make_mut(&mut snapshot.settings).admin_namespaces.push("default".into());
            }
            defaults(&snapshot.settings).into_iter().for_each(|resource| snapshot.put(resource));
        }
        snapshot
    }
}

fn defaults(settings: &Settings) -> Vec<Resource> {
    const TARGET: &str = "kube-system-aws-auth";
    let manifest = |kind: &str, name: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": "default", "name": name}, "spec": spec});
    let keys: Value = List::ALL.iter().map(|list| (list.key(), json!({}))).collect();
    let sources = List::ALL.map(|list| {
        manifest(
            "MergeSource",
            &list.key().to_lowercase(),
            json!({"source": {"data": list.key()}, "target": {"name": TARGET}}),
        )
    });
    let all = sources.into_iter().chain([manifest(
        "MergeTarget",
        TARGET,
        json!({"target": Name::aws_auth().to_string(), "data": keys}),
    )]);
    all.filter_map(|json| Resource::new(serde_json::from_value(json).ok()?, settings)).collect()
}
