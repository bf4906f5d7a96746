//! `mergegate render`: the targets as the reconciler would write them.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::input::{Input, InputArgs};
use super::report::Report;
use super::{EngineArgs, UNUSABLE, print, print_findings};
use crate::engine::{ClusterState, MergeResult, Resource, Write};
use crate::yaml::{self, Node};

#[derive(Args)]
pub struct Render {
    /// Manifest files, folders of them, or - for standard input
    #[arg(required_unless_present = "kustomize", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// The namespace of objects that name none
    #[arg(long, short, default_value = "default")]
    namespace: String,
    /// YAML documents, or a JSON List
    #[arg(long, short, default_value = "yaml")]
    output: Manifests,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Manifests {
    Yaml,
    Json,
}

impl Manifests {
    pub fn write(self, objects: Vec<Value>) -> String {
        match self {
            Self::Yaml => {
                objects.iter().map(|object| yaml::write(&Node::from_json(object))).collect::<Vec<_>>().join("---\n")
            }
            Self::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        }
    }
}

impl Render {
    pub fn run(self) -> anyhow::Result<u8> {
        let settings = self.engine.local_settings()?;
        let input = Input::read(&self.paths, &self.input, &self.namespace, &settings)?;
        let state = ClusterState::new(input.snapshot(settings));
        let report = Report::on_files(&input, &state);
        print_findings(&report);
        if report.exit_code() != UNUSABLE {
            print(&self.output.write(state.merges.values().filter_map(|merge| merged(&input, merge)).collect()))?;
        }
        Ok(report.exit_code())
    }
}

/// The target in the files, if it is there, with the plan's write applied.
fn merged(input: &Input, merge: &MergeResult) -> Option<Value> {
    let id = merge.id.as_ref()?;
    let is_target = |resource: &Resource| resource.as_object().is_some_and(|object| object.id == *id);
    let document = input.documents.iter().rfind(|document| document.usable().is_some_and(is_target));
    let mut object = document.and_then(|document| document.node.to_json().ok()).unwrap_or_default();
    if let Some(Write::Create(patch) | Write::Patch(patch)) = &merge.plan.write {
        json_patch::merge(&mut object, patch);
    }
    // What is merged goes under `data`, and the API server would put `stringData` over it.
    if let Some(Value::Object(plain)) = object.as_object_mut()?.remove("stringData") {
        let written =
            |key: &str| matches!(&merge.plan.write, Some(Write::Patch(patch)) if patch["data"].get(key).is_some());
        plain
            .iter()
            .filter(|(key, _)| !written(key))
            .for_each(|(key, text)| id.kind.storage().write(&mut object, key, text.as_str()));
    }
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
    // The mark is the server's bookkeeping, and would claim entries wherever this output is applied.
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(crate::api::MARK);
    }
    metadata.insert("namespace".into(), json!(id.name.namespace));
    object["apiVersion"] = id.kind.endpoint().api_version().into();
    object["kind"] = id.kind.name().into();
    Some(object)
}
