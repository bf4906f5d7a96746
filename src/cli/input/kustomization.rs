//! What one kustomization, kustomize's own or Flux's, says that it does. Nothing is built here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;

use super::files::{File, resolved};
use super::variables::Variables;
use crate::k8s::Labels;
use crate::yaml::{self, Node};

/// These change only workloads, or name their targets. Any other may change every object.
const HARMLESS_TRANSFORMERS: [&str; 3] = ["ImageTagTransformer", "ReplicaCountTransformer", "ReplacementTransformer"];

pub struct Kustomization {
    pub file: Arc<File>,
    /// The files and folders that it includes.
    pub resources: Vec<PathBuf>,
    /// Flux includes every file in a folder that has no kustomization of its own.
    pub is_for_flux: bool,
    /// A component changes the resources of whoever includes it.
    pub is_component: bool,
    pub relabelling: Relabelling,
    pub patches: Vec<Patch>,
    /// The files that hold its patches and its generators' data. They are no objects, whatever they look like.
    pub ingredients: Vec<PathBuf>,
    pub generated: Vec<Generated>,
}

/// The changes to metadata, and Flux's variables. They are simple enough to be followed without a build.
#[derive(Clone, Default, PartialEq)]
pub struct Relabelling {
    pub namespace: Option<String>,
    pub prefix: String,
    pub suffix: String,
    pub labels: Labels,
    pub variables: Option<Variables>,
}

/// A change to the content of some objects.
#[derive(Clone)]
pub struct Patch {
    /// Empty for every kind.
    pub kind: String,
    /// As written: a name, or a regular expression. Empty for every name.
    pub name: String,
    name_pattern: Option<Regex>,
    /// Its line in the kustomization.
    pub line: u32,
    /// All that it says, wherever that is kept.
    pub text: Arc<str>,
}

pub struct Generated {
    pub kind: &'static str,
    pub name: String,
    pub namespace: Option<String>,
    pub line: u32,
    /// All that the kustomization says of it, and so the names of its keys and labels.
    pub text: Arc<str>,
}

impl Relabelling {
    /// This one, and then that of the kustomization that includes it.
    pub fn within(&self, outer: &Self) -> Self {
        Self {
            namespace: outer.namespace.clone().or_else(|| self.namespace.clone()),
            prefix: format!("{}{}", outer.prefix, self.prefix),
            suffix: format!("{}{}", self.suffix, outer.suffix),
            labels: self.labels.clone().into_iter().chain(outer.labels.clone()).collect(),
            variables: outer.variables.clone().or_else(|| self.variables.clone()),
        }
    }
}

impl Patch {
    fn new(kind: &str, name: &str, line: u32, text: Arc<str>) -> Self {
        let name_pattern = Regex::new(&format!("^(?:{})$", crate::text::go_regex::translate(name))).ok();
        Self { kind: kind.to_owned(), name: name.to_owned(), name_pattern, line, text }
    }

    /// A patch can also select by namespace and labels. Those are not followed, so it may seem to reach too far.
    pub fn may_change(&self, kind: &str, name: &str) -> bool {
        let has_name = self.name.is_empty() || self.name_pattern.as_ref().is_none_or(|pattern| pattern.is_match(name));
        has_name && (self.kind.is_empty() || self.kind.split('|').any(|own| own == kind))
    }
}

impl Kustomization {
    /// `None` if `document` is no kustomization.
    pub fn read(file: &Arc<File>, document: &Node) -> Option<Self> {
        let folder = file.path.parent()?;
        if file.is_kustomization() && document.get("spec").is_none() {
            return Some(Self::new(file, document, folder));
        }
        if !text(document, "apiVersion").starts_with("kustomize.toolkit.fluxcd.io/") {
            return None;
        }
        let spec = document.get("spec")?;
        let mut kustomization = Self::new(file, spec, folder);
        kustomization.is_for_flux = true;
        kustomization.resources = Vec::from_iter(flux_folder(folder, text(spec, "path")));
        kustomization.relabelling.namespace = optional(spec, "targetNamespace");
        kustomization.relabelling.labels.extend(labels(spec.get("commonMetadata").and_then(|all| all.get("labels"))));
        kustomization.relabelling.variables = spec.get("postBuild").map(Variables::of);
        Some(kustomization)
    }

    fn new(file: &Arc<File>, fields: &Node, folder: &Path) -> Self {
        let included = ["resources", "bases", "components"].into_iter().flat_map(|field| list(fields, field));
        let mut relabelling = Relabelling {
            namespace: optional(fields, "namespace"),
            prefix: text(fields, "namePrefix").to_owned(),
            suffix: text(fields, "nameSuffix").to_owned(),
            labels: labels(fields.get("commonLabels")),
            variables: None,
        };
        relabelling.labels.extend(list(fields, "labels").iter().flat_map(|item| labels(item.get("pairs"))));
        let mut kustomization = Self {
            file: file.clone(),
            resources: included.filter_map(Node::spelling).map(|path| resolved(&folder.join(path))).collect(),
            is_for_flux: false,
            is_component: text(fields, "kind") == "Component",
            relabelling,
            patches: Vec::new(),
            ingredients: Vec::new(),
            generated: Vec::new(),
        };
        for item in ["patches", "patchesJson6902", "patchesStrategicMerge"].iter().flat_map(|field| list(fields, field))
        {
            kustomization.add_patch(item, folder);
        }
        for item in ["replacements", "transformers"].iter().flat_map(|field| list(fields, field)) {
            kustomization.add_transformer(item, folder);
        }
        for (field, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
            list(fields, field).iter().for_each(|item| kustomization.add_generator(kind, item, fields, folder));
        }
        for item in list(fields, "generators") {
            kustomization.add_generator_plugin(item, folder);
        }
        // A component relabels the objects of whoever includes it, which is not followed.
        if kustomization.is_component && kustomization.relabelling != Relabelling::default() {
            kustomization.patches.push(Patch::new("", "", fields.line, yaml::write(fields).into()));
        }
        kustomization
    }

    fn add_patch(&mut self, item: &Node, folder: &Path) {
        let bodies = self.bodies(item, folder);
        self.add_patch_of(item.get("target"), &bodies, item.line);
    }

    /// A patch changes its `target`, or else the objects that its body names.
    fn add_patch_of(&mut self, target: Option<&Node>, bodies: &[Node], line: u32) {
        if let Some(target) = target {
            let said: String = bodies.iter().chain([target]).map(yaml::write).collect();
            self.patches.push(Patch::new(text(target, "kind"), text(target, "name"), line, said.into()));
            return;
        }
        for body in bodies.iter().filter(|body| body.get("kind").is_some()) {
            let name = body.get("metadata").map_or("", |metadata| text(metadata, "name"));
            self.patches.push(Patch::new(text(body, "kind"), name, line, yaml::write(body).into()));
        }
    }

    /// A replacement or a transformer's configuration, inline or in a file.
    fn add_transformer(&mut self, item: &Node, folder: &Path) {
        let mut configurations = self.bodies(item, folder);
        configurations.push(item.clone());
        for configuration in configurations.iter().flat_map(|own| own.as_list().unwrap_or(std::slice::from_ref(own))) {
            let kind = text(configuration, "kind");
            if kind.starts_with("Patch") {
                let bodies = self.bodies(configuration, folder);
                self.add_patch_of(configuration.get("target"), &bodies, item.line);
            } else if !kind.is_empty() && !HARMLESS_TRANSFORMERS.contains(&kind) {
                self.patches.push(Patch::new("", "", item.line, yaml::write(configuration).into()));
            }
            let replacements = list(configuration, "replacements").iter().chain([configuration]);
            for target in replacements.flat_map(|replacement| list(replacement, "targets")) {
                if let Some(selected) = target.get("select") {
                    self.add_patch_of(Some(selected), std::slice::from_ref(target), item.line);
                }
            }
        }
    }

    /// The documents that `item` holds as text, or names as a file.
    fn bodies(&mut self, item: &Node, folder: &Path) -> Vec<Node> {
        let given = item.get("path").or(item.get("patch")).unwrap_or(item).spelling().unwrap_or_default();
        let path = resolved(&folder.join(given));
        if !path.is_file() {
            return yaml::read_file(given).unwrap_or_default();
        }
        let file = File::new(&path, crate::cli::input::files::Origin::Found, std::fs::read(&path));
        self.ingredients.push(path);
        file.documents().unwrap_or_default()
    }

    /// A generator that has a configuration of its own, inline or in a file.
    fn add_generator_plugin(&mut self, item: &Node, folder: &Path) {
        for configuration in self.bodies(item, folder) {
            let Some(metadata) = configuration.get("metadata") else { continue };
            self.generated.push(Generated {
                kind: if text(&configuration, "kind") == "SecretGenerator" { "Secret" } else { "ConfigMap" },
                name: text(metadata, "name").to_owned(),
                namespace: optional(metadata, "namespace"),
                line: item.line,
                text: yaml::write(&configuration).into(),
            });
        }
    }

    fn add_generator(&mut self, kind: &'static str, item: &Node, kustomization: &Node, folder: &Path) {
        let name = text(item, "name").to_owned();
        let mut said: String =
            kustomization.get("generatorOptions").into_iter().chain([item]).map(yaml::write).collect();
        for source in list(item, "files").iter().filter_map(Node::spelling) {
            let path = source.split_once('=').map_or(source, |(_, path)| path);
            self.ingredients.push(resolved(&folder.join(path)));
        }
        for source in list(item, "envs").iter().filter_map(Node::spelling) {
            let path = resolved(&folder.join(source));
            said += &std::fs::read_to_string(&path).unwrap_or_default();
            self.ingredients.push(path);
        }
        if ["merge", "replace"].contains(&text(item, "behavior")) {
            self.patches.push(Patch::new(kind, &name, item.line, said.into()));
            return;
        }
        let namespace = optional(item, "namespace");
        self.generated.push(Generated { kind, name, namespace, line: item.line, text: said.into() });
    }
}

/// Flux's path begins at the root of a repository, which may be any folder above the file.
fn flux_folder(beside: &Path, path: &str) -> Option<PathBuf> {
    let path = path.trim_start_matches('/');
    let root = beside.ancestors().find(|above| above.join(".git").exists());
    root.into_iter()
        .chain(beside.ancestors())
        .map(|above| above.join(path))
        .find(|folder| folder.is_dir())
        .map(|folder| resolved(&folder))
}

fn text<'a>(map: &'a Node, field: &str) -> &'a str {
    map.get(field).and_then(Node::spelling).unwrap_or_default()
}

fn optional(map: &Node, field: &str) -> Option<String> {
    Some(text(map, field).to_owned()).filter(|value| !value.is_empty())
}

fn list<'a>(map: &'a Node, field: &str) -> &'a [Node] {
    map.get(field).and_then(Node::as_list).unwrap_or_default()
}

fn labels(map: Option<&Node>) -> Labels {
    let fields = map.map(Node::fields).unwrap_or_default();
    fields
        .iter()
        .filter_map(|field| Some((field.key.spelling()?.to_owned(), field.value.spelling()?.to_owned())))
        .collect()
}
