//! What kustomizations bring into a cluster, and the files that were read do not show.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::kustomization_in;
use super::document::{Document, Unjudged};
use super::files::{File, Origin, may_be_manifest, resolved};
use super::kustomization::{Generated, Kustomization, Patch, Relabelling};
use super::located::Located;
use super::overlays::Overlays;
use super::{Context, judged_kind};
use crate::finding::{Code, Finding};
use crate::k8s::{Name, Place};

pub struct Unseen {
    /// That it was not judged. It has no place if it is about a whole file.
    pub warning: Located,
    /// Present if it is a patch to an object that is elsewhere.
    pub patch: Option<Patch>,
    /// All that is said of it.
    pub text: String,
}

/// What kustomizations generate, and what they patch that is not among the documents.
pub fn objects(documents: &[Document], context: &Context<'_>) -> Vec<Unseen> {
    let overlays = &context.overlays;
    let mut unseen = Vec::new();
    for kustomization in &overlays.kustomizations {
        let file = &kustomization.file;
        let relabellings = overlays.relabellings(file);
        let labels = added_labels(&relabellings);
        let warning = |kind: &'static str, namespace: Option<&str>, name: &str, line: u32, verb: &str| {
            let namespace = relabellings[0].namespace.as_deref().or(namespace).unwrap_or(context.namespace);
            let place = Place::new(kind, &Name::new(namespace, name));
            Located::in_file(file, Unjudged::kustomized(kind, verb, file).at(&place).line(line))
        };
        for Generated { kind, name, namespace, line, text } in &kustomization.generated {
            let mut text = format!("{labels}{text}");
            text.extend(relabellings.iter().map(|own| format!("{}{name}{}\n", own.prefix, own.suffix)));
            text.extend(overlays.patches_of(file, kind, name).iter().map(|(_, patch)| &*patch.text));
            let warning = warning(kind, namespace.as_deref(), name, *line, "generates");
            unseen.push(Unseen { warning, patch: None, text });
        }
        for patch in kustomization.patches.iter().filter(|patch| !patch.name.is_empty()) {
            let Some(kind) = judged_kind(&patch.kind) else { continue };
            let is_among_files = documents.iter().any(|document| document.is_patched_by(file, patch.line));
            let mut all_generated = overlays.kustomizations.iter().flat_map(|other| &other.generated);
            if is_among_files || all_generated.any(|generated| patch.may_change(generated.kind, &generated.name)) {
                continue;
            }
            let warning = warning(kind, None, &patch.name, patch.line, "patches");
            let text = format!("{labels}{}", patch.text);
            unseen.push(Unseen { warning, patch: Some(patch.clone()), text });
        }
    }
    unseen
}

/// The files and folders that kustomizations include, and that were not read. `given` are the user's own paths.
pub fn files(given: &[PathBuf], read: &[Arc<File>], overlays: &Overlays) -> Vec<Unseen> {
    let given: Vec<_> = given.iter().map(|path| resolved(path)).collect();
    let mut known: HashSet<PathBuf> = read.iter().map(|file| file.path.clone()).collect();
    let mut unseen = Vec::new();
    for kustomization in &overlays.kustomizations {
        let included = if kustomization.is_for_flux {
            hidden_manifests(&kustomization.resources, read)
        } else {
            kustomization.resources.iter().filter(|path| !is_left_out_on_purpose(path, &given)).cloned().collect()
        };
        for path in included {
            let text = unread_text(&path, &mut known);
            if text.is_empty() {
                continue;
            }
            let message = format!("it includes {}, which was not read; give that too, or use -k", path.display());
            let warning = Located::in_file(&kustomization.file, Finding::warning(Code::NotJudged, message));
            let labels = added_labels(&overlays.relabellings(&kustomization.file));
            unseen.push(Unseen { warning, patch: None, text: labels + &text });
        }
    }
    unseen
}

fn added_labels(relabellings: &[Relabelling]) -> String {
    relabellings.iter().flat_map(|own| own.labels.keys()).map(|label| format!("{label}\n")).collect()
}

/// A search of the given folders finds it, unless `--exclude` or `.gitignore` says otherwise.
fn is_left_out_on_purpose(path: &Path, given: &[PathBuf]) -> bool {
    let mut within = given.iter().filter_map(|folder| path.strip_prefix(folder).ok());
    within.any(|rest| !rest.iter().any(is_hidden)) && (path.is_dir() || may_be_manifest(path))
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// In a folder without a kustomization Flux takes hidden files too. These are the ones beside the files that were read.
fn hidden_manifests(roots: &[PathBuf], read: &[Arc<File>]) -> Vec<PathBuf> {
    let found = read.iter().filter(|file| file.origin == Origin::Found);
    let mut folders: BTreeSet<&Path> = found.filter_map(|file| file.path.parent()).collect();
    folders.retain(|folder| roots.iter().any(|root| folder.starts_with(root)) && kustomization_in(folder).is_none());
    let mut hidden = Vec::new();
    for entry in folders.into_iter().filter_map(|folder| std::fs::read_dir(folder).ok()).flatten().flatten() {
        if is_hidden(&entry.file_name()) && may_be_manifest(&entry.path()) {
            hidden.push(entry.path());
        }
    }
    hidden.sort();
    hidden
}

/// The text of a file, or of a folder's kustomization and all that it includes. What is in `known` is left out.
fn unread_text(path: &Path, known: &mut HashSet<PathBuf>) -> String {
    let path = resolved(&kustomization_in(path).unwrap_or_else(|| path.to_owned()));
    if !path.is_file() || !known.insert(path.clone()) {
        return String::new();
    }
    let file = Arc::new(File::new(&path, Origin::Found, std::fs::read(&path)));
    if !file.is_kustomization() {
        return if file.text.contains("apiVersion") { file.text.clone() } else { String::new() };
    }
    let documents = file.documents().unwrap_or_default();
    let mut text = String::new();
    for kustomization in documents.iter().filter_map(|node| Kustomization::read(&file, node)) {
        text += &file.text;
        for inner in kustomization.resources.iter().chain(&kustomization.ingredients) {
            text += &unread_text(inner, known);
        }
    }
    text
}
