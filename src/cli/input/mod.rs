//! Manifests in files, and the cluster that they would make.
//!
//! `files` finds and decodes them, and `build` runs kustomize for `-k`. Without `-k`, `overlays` works out
//! from the kustomizations which files are patches, and which objects are not what will be applied.
//! Each remaining object becomes a [`Document`].

mod build;
pub mod definitions;
mod document;
mod fields;
mod files;
pub mod implied;
mod kustomization;
mod located;
mod overlays;
mod unseen;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use k8s_openapi::jiff::Timestamp;

use crate::api::{API_VERSION, Kind};
use crate::engine::{Resource, Settings, Snapshot};
use crate::finding::{Code, Finding, quote};
use crate::k8s::{MERGE_SOURCES, MERGE_TARGETS};
use crate::yaml::Node;
pub use build::kustomization_in;
pub use document::{Document, Unjudged};
use files::{File, Origin};
use kustomization::Kustomization;
pub use located::Located;
use overlays::Overlays;
pub use unseen::Unseen;

/// How the commands that take folders choose what to read, besides their paths.
#[derive(Args, Clone, Default)]
pub struct InputArgs {
    /// Read what your own kustomize or kubectl builds from this folder. May be repeated
    #[arg(long, short, value_name = "DIR")]
    pub kustomize: Vec<PathBuf>,
    /// In folders, pass over what matches this pattern, written as in .gitignore. May be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
}

#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    /// Why some of it cannot be used.
    pub unusable: Vec<Located>,
    pub unseen: Vec<Unseen>,
    /// Kubernetes objects of any kind.
    objects: usize,
}

/// What holds for every document that is read.
pub struct Context<'a> {
    /// For objects that name none.
    namespace: &'a str,
    settings: &'a Settings,
    overlays: Overlays,
}

impl Input {
    /// `namespace` is for objects that name none.
    pub fn read(paths: &[PathBuf], args: &InputArgs, namespace: &str, settings: &Settings) -> anyhow::Result<Self> {
        let built = args.kustomize.iter().map(|folder| build::build(folder));
        let files: Vec<_> = files::read(paths, &args.exclude)?.into_iter().chain(built).map(Arc::new).collect();
        let parsed: Vec<_> = files.iter().map(|file| (file, file.documents())).collect();
        let mut kustomizations = Vec::new();
        for (file, nodes) in parsed.iter().filter(|(file, _)| file.origin != Origin::Built) {
            kustomizations.extend(nodes.iter().flatten().filter_map(|node| Kustomization::read(file, node)));
        }
        let context = Context { namespace, settings, overlays: Overlays::new(kustomizations, &files) };

        let mut input = Self::default();
        for (file, nodes) in parsed.into_iter().filter(|(file, _)| !context.overlays.is_ingredient(file)) {
            match nodes {
                Ok(nodes) => nodes.into_iter().for_each(|node| input.add(file, node, ("", ""), &context)),
                Err(finding) => input.unusable.push(Located::in_file(file, finding)),
            }
        }
        input.unseen = unseen::objects(&input.documents, &context);
        input.unseen.extend(unseen::files(paths, &files, &context.overlays));
        if let Some(path) = paths.iter().chain(&args.kustomize).next() {
            input.require_an_object(path);
        }
        Ok(input)
    }

    /// Passing on nothing at all would hide a wrong path or an empty pipe.
    fn require_an_object(&mut self, path: &Path) {
        if self.objects > 0 || !self.unusable.is_empty() || !self.unseen.is_empty() {
            return;
        }
        let file = Arc::new(File::new(path, Origin::Named, Ok::<_, String>(Vec::new())));
        let message = "found no Kubernetes object; give manifests, each with apiVersion and kind";
        self.unusable.push(Located::in_file(&file, Finding::error(Code::UnreadableInput, message)));
    }

    /// `implied` is the API version and the kind that a typed list gives its items.
    fn add(&mut self, file: &Arc<File>, node: Node, implied: (&str, &str), context: &Context<'_>) {
        let text = |name: &str, implied: &str| node.get(name).and_then(Node::spelling).unwrap_or(implied).to_owned();
        let api_version = text("apiVersion", implied.0);
        let kind = text("kind", implied.1);
        let item_kind = node.get("items").and(kind.strip_suffix("List"));
        if let Some(items) = node.as_list().or_else(|| item_kind.and(node.get("items")?.as_list())) {
            self.objects += usize::from(item_kind.is_some());
            for item in items {
                self.add(file, item.clone(), (&api_version, item_kind.unwrap_or_default()), context);
            }
            return;
        }
        // Helm values and kustomize's own settings have a `kind` too.
        if file.origin == Origin::Found && api_version.is_empty() && node.get("metadata").is_none() {
            return;
        }
        if let Some(why) = slip_in_kind(&node, &api_version, &kind) {
            self.unusable.push(Located::in_file(file, Finding::error(Code::UnreadableInput, why).line(node.line)));
            return;
        }
        self.objects += usize::from(!kind.is_empty());
        self.documents.extend(Document::read_all(file, node, (&api_version, &kind), context));
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.documents.iter().filter_map(Document::usable)
    }

    pub fn has_merge_target(&self) -> bool {
        self.resources().any(|resource| matches!(resource, Resource::MergeTarget(_)))
    }

    /// The files as a cluster.
    pub fn snapshot(&self, settings: Settings) -> Snapshot {
        self.applied_to(&Snapshot::new(settings, Timestamp::now()))
    }

    pub fn applied_to(&self, cluster: &Snapshot) -> Snapshot {
        implied::apply(&self.resources().collect::<Vec<_>>(), cluster)
    }
}

/// Our own spelling of `kind`, if its content is judged in full.
fn judged_kind(kind: &str) -> Option<&'static str> {
    Kind::ALL.map(Kind::name).into_iter().chain([MERGE_TARGETS.kind, MERGE_SOURCES.kind]).find(|own| *own == kind)
}

/// Why kubectl would refuse an object that is surely meant to be of one of our kinds.
fn slip_in_kind(node: &Node, api_version: &str, kind: &str) -> Option<String> {
    let meant = Resource::endpoints().filter(|known| !known.is_rbac()).find(|known| {
        known.kind.eq_ignore_ascii_case(kind) && (api_version.is_empty() || known.serves(api_version, known.kind))
    });
    if let Some(known) = meant {
        if known.kind == kind && !api_version.is_empty() {
            return None;
        }
        return Some(format!(
            "kubectl does not know {} in {}; write apiVersion: {} and kind: {}",
            quote(kind),
            quote(api_version),
            known.api_version(),
            known.kind
        ));
    }
    // In these groups nothing else is shaped so, and passing over it would hide a slip in its kind.
    let holds_data = ["", "v1"].contains(&api_version) && node.get("metadata").is_some() && node.get("data").is_some();
    if api_version != API_VERSION && !holds_data {
        return None;
    }
    Some(format!(
        "kubectl does not know the kind {} in {}; correct kind and apiVersion",
        quote(kind),
        quote(api_version)
    ))
}
