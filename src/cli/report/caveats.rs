//! Where files do not show all that a cluster would: what was not judged, and what is only a guess.

use std::collections::HashSet;

use super::relevance::{is_merged_or_checked, may_matter, unseen_may_matter};
use super::slips::{
    ONLY_IN_KUBE_SYSTEM, folded_lines, is_misplaced_aws_auth, left_in_plain_text, name_the_wrong_namespace,
};
use crate::cli::input::{Document, Input, Located, Unjudged, definitions};
use crate::engine::{Resource, Snapshot};
use crate::finding::{Code, Finding, quote};
use crate::k8s::{Name, Place};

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
    let mut located = input.unusable.clone();
    for unseen in input.unseen.iter().filter(|unseen| unseen_may_matter(unseen, snapshot)) {
        located.push(unseen.warning.clone());
    }
    let mut warned = HashSet::new();
    for document in &input.documents {
        located.extend(left_in_plain_text(document));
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

/// What would be missing from the mappings that the files make: objects that kubectl would refuse, and an aws-auth that
/// names no namespace.
pub fn missing_objects(input: &Input, snapshot: &Snapshot) -> Vec<Located> {
    let mut located = Vec::new();
    for document in &input.documents {
        if document.resource.is_none() && document.unjudged.is_none() && may_matter(document, snapshot) {
            located.extend(document.findings.iter().map(|finding| Located::in_document(document, finding.clone())));
        }
        if document.lacks_namespace && is_misplaced_aws_auth(document, snapshot) {
            let finding = Finding::error(Code::NoEffect, format!("{ONLY_IN_KUBE_SYSTEM}; add that namespace"));
            located.push(Located::in_document(document, finding.at(&document.place)));
        }
    }
    located
}

/// Whether a tenant's mappings were judged under the assumed MergeTarget, which lets it give nearly any name.
pub fn lacks_policy(snapshot: &Snapshot) -> bool {
    for source in snapshot.sources.values().filter(|source| source.is_implied()) {
        if snapshot.selected(source).any(|object| object.id.name.namespace != Name::aws_auth().namespace) {
            return true;
        }
    }
    false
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
pub(super) fn qualify<'a>(found: &mut Vec<(&'a Document, Finding)>, documents: &[&'a Document], snapshot: &Snapshot) {
    found.retain(|(document, _)| document.unjudged.is_none());
    // A stray field in an object that nothing merges is for other tools to find.
    found.retain(|(document, finding)| finding.code != Code::UnknownField || may_matter(document, snapshot));
    name_the_wrong_namespace(found, documents, snapshot);
    let patched: HashSet<&Place> =
        documents.iter().filter(|document| document.unjudged.is_some()).map(|document| &document.place).collect();
    let mut guesses: Vec<(&Document, Finding)> = Vec::new();
    for (document, finding) in found.iter_mut().filter(|(_, finding)| finding.is_error()) {
        let Some(object) = document.resource.as_ref().and_then(Resource::as_object) else { continue };
        let sources: Vec<_> = snapshot.selecting(object).collect();
        let mut targets = sources.iter().filter_map(|source| snapshot.targets.get(source.merge_target.as_ref()?));
        let is_set_by_spec = SET_BY_THE_SPEC.contains(&finding.code) || finding.code.is_staged();
        if finding.code == Code::Placeholder && finding.message.contains("${") && document.variables.is_none() {
            finding.message += " (if Flux fills it in, give the file of Flux's Kustomization too)";
        }
        if is_set_by_spec && document.lacks_namespace && &*object.id.name.namespace == "default" {
            finding.message += " (its file names no namespace, so it is judged in default; add one, or give -n)";
        }
        if is_set_by_spec && targets.any(|target| patched.contains(&target.place())) {
            *finding = finding.clone().softened();
            finding.message += " (unless its MergeTarget, which was not judged, allows it)";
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

fn not_judged(document: &Document, snapshot: &Snapshot) -> Option<Finding> {
    match (document.unjudged.as_ref()?, &document.resource) {
        (_, Some(Resource::Namespace(_))) => None,
        (Unjudged::Patched(_) | Unjudged::Variables(_), _) if !may_matter(document, snapshot) => None,
        (Unjudged::Patched(patches), _) => {
            Some(Unjudged::kustomized(document.place.kind, "patches", &patches.first()?.0))
        }
        (Unjudged::Variables(unknown), _) => {
            let message = format!(
                "no file shows what Flux fills in for {}, so it was not judged; give the value in postBuild.substitute, or check what flux build prints",
                quote(unknown.first()?)
            );
            Some(Finding::warning(Code::NotJudged, message))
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

fn position(document: &Document) -> String {
    let line = document.position(&Finding::warning(Code::DefinedTwice, "")).line;
    line.map_or_else(|| document.file.name.clone(), |line| format!("{}:{line}", document.file.name))
}
