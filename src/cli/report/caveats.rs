//! Where files do not show all that a cluster would: what was not judged, and what is only a guess.

use std::collections::HashSet;

use crate::api::{Format, Kind, MERGE_LABEL};
use crate::cli::input::{Document, Input, Located, Unjudged, definitions};
use crate::engine::{Resource, Snapshot};
use crate::finding::{Code, Finding};
use crate::format::lines::meaningful_lines;
use crate::k8s::Place;
use crate::yaml::{Content, Style};

/// The errors that a patch to a MergeTarget could lift, besides those that `mode` stages.
const SET_BY_THE_SPEC: [Code; 7] = [
    Code::ReservedName,
    Code::TrustedOnly,
    Code::SharedUsername,
    Code::DeniedArn,
    Code::NamespaceSize,
    Code::Schema,
    Code::SchemaWhole,
];

/// What could not be read, what was not judged, and what is defined twice.
pub fn on_input(input: &Input, snapshot: &Snapshot) -> Vec<Located> {
    let mut located = [&input.unusable[..], &input.unseen].concat();
    let mut warned = HashSet::new();
    for document in &input.documents {
        let Some(warning) = not_judged(document, snapshot) else { continue };
        // Several overlays can make several objects of one document.
        if warned.insert((&document.file.path, document.node.line)) {
            located.push(Located::in_document(document, warning.at(&document.place)));
        }
    }
    located.extend(input.documents.iter().flat_map(|document| folded_lines(document, snapshot)));
    for (earlier, later) in definitions_that_matter(input, snapshot) {
        let message = format!(
            "this object is also defined in {}; each definition is judged, but a cluster keeps only the last",
            position(earlier)
        );
        located.push(Located::in_document(later, Finding::warning(Code::DefinedTwice, message).at(&later.place)));
    }
    located
}

/// Errors for the objects that are defined in different ways, which leaves nothing to compare.
pub fn differing_definitions(input: &Input, snapshot: &Snapshot) -> Vec<Located> {
    let mut located = Vec::new();
    for (earlier, later) in definitions_that_matter(input, snapshot) {
        if !earlier.node.means_the_same(&later.node) {
            let message = format!(
                "this object is defined twice, and differently in {}; give one cluster's files at a time",
                position(earlier)
            );
            located.push(Located::in_document(later, Finding::error(Code::DefinedTwice, message).at(&later.place)));
        }
    }
    located
}

/// Drops the findings on what is not judged, and says which of the others rest on a guess.
pub(super) fn qualify(found: &mut Vec<(&Document, Finding)>, documents: &[&Document], snapshot: &Snapshot) {
    found.retain(|(document, _)| document.unjudged.is_none());
    let patched: HashSet<&Place> =
        documents.iter().filter(|document| document.unjudged.is_some()).map(|document| &document.place).collect();
    let mut guesses: Vec<(&Document, Finding)> = Vec::new();
    for (document, finding) in found.iter_mut().filter(|(_, finding)| finding.is_error()) {
        let Some(object) = document.resource.as_ref().and_then(Resource::as_object) else { continue };
        let sources: Vec<_> = snapshot.selecting(object).collect();
        let mut targets = sources.iter().filter_map(|source| snapshot.targets.get(source.merge_target.as_ref()?));
        let is_set_by_spec = SET_BY_THE_SPEC.contains(&finding.code) || finding.code.is_staged();
        if is_set_by_spec && targets.any(|target| patched.contains(&target.place())) {
            *finding = finding.clone().softened();
            finding.message += " (unless the patch to its MergeTarget allows it)";
            continue;
        }
        let namespace = &object.id.name.namespace;
        let is_guess = !snapshot.namespaces.contains_key(namespace)
            && !sources.is_empty()
            && sources.iter().all(|source| source.needs_namespace_labels());
        if is_guess {
            let message = format!(
                "no file shows the labels of the namespace {namespace}, so it is judged as if the namespaceSelector of {} matched; add the Namespace",
                sources[0].name
            );
            guesses.push((document, Finding::warning(Code::UnknownNamespace, message).at(&document.place)));
        }
    }
    found.append(&mut guesses);
}

/// Under `>` a comment swallows the lines after it. Only a file shows that, since the API server gets the joined text.
fn folded_lines(document: &Document, snapshot: &Snapshot) -> Vec<Located> {
    let Some(object) = document.usable().and_then(Resource::as_object) else { return Vec::new() };
    let mut located = Vec::new();
    for destination in snapshot.destinations(object).iter().filter(|own| own.key.format == Format::Lines) {
        let key = &*destination.reader.key;
        let value = document.node.get("data").and_then(|data| data.get(key));
        let Some(Content::Scalar(text, Style::Folded)) = value.map(|value| &value.content) else { continue };
        // A text that gives no line at all has a warning already.
        if text.lines().any(|line| line.starts_with('#')) && meaningful_lines(text).next().is_some() {
            let message = "> joins lines, so a comment swallows those after it; write | there";
            let warning = Finding::warning(Code::NoEffect, message).at(&document.place.key(key));
            located.push(Located::in_document(document, warning));
        }
    }
    located
}

fn not_judged(document: &Document, snapshot: &Snapshot) -> Option<Finding> {
    match (document.unjudged.as_ref()?, &document.resource) {
        (_, Some(Resource::Namespace(_))) => None,
        (Unjudged::Patched(patches), _) => {
            Some(Unjudged::kustomized(document.place.kind, "patches", &patches.first()?.0))
        }
        (Unjudged::Encrypted, resource) => {
            let message = "the whole object is encrypted, so it was not judged; check what sops decrypt prints";
            let matters = resource.as_ref().is_some_and(|resource| is_merged_or_checked(resource, snapshot));
            matters.then(|| Finding::warning(Code::NotJudged, message))
        }
    }
}

/// Each later definition with the first. One document that several overlays include is one definition.
fn definitions_that_matter<'a>(input: &'a Input, snapshot: &Snapshot) -> Vec<(&'a Document, &'a Document)> {
    let mut pairs = Vec::new();
    for positions in definitions::repeated(&input.documents) {
        let documents: Vec<_> = positions.iter().map(|position| &input.documents[*position]).collect();
        if !documents.iter().filter_map(|own| own.usable()).any(|resource| is_merged_or_checked(resource, snapshot)) {
            continue;
        }
        let first = documents[0];
        let others = documents.into_iter().filter(|other| !other.is_the_same_definition(first));
        pairs.extend(others.map(|other| (first, other)));
    }
    pairs
}

/// A repository has many ConfigMaps, Secrets and HelmReleases that are looked at only for ciphertext.
fn is_merged_or_checked(resource: &Resource, snapshot: &Snapshot) -> bool {
    match resource {
        Resource::MergeTarget(_) | Resource::MergeSource(_) => true,
        Resource::Object(object) => {
            object.id.kind == Kind::SecretProviderClass
                || object.id.is_aws_auth()
                || object.meta.labels.contains_key(MERGE_LABEL)
                || snapshot.owner_of(&object.id).is_some()
                || snapshot.selecting(object).next().is_some()
        }
        Resource::Namespace(_) | Resource::Release(_) | Resource::Rbac(_) => false,
    }
}

fn position(document: &Document) -> String {
    let line = document.position(&Finding::warning(Code::DefinedTwice, "")).line;
    line.map_or_else(|| document.file.name.clone(), |line| format!("{}:{line}", document.file.name))
}
