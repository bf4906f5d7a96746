//! Slips that only a file shows, since the webhook gets something else or is never asked.

use crate::access::List;
use crate::api::{Format, Kind, MERGE_LABEL};
use crate::cli::input::{Document, Located, Unjudged};
use crate::engine::{Resource, Snapshot};
use crate::finding::{Code, Finding};
use crate::format::lines::meaningful_lines;
use crate::k8s::Name;
use crate::sops;
use crate::yaml::{Content, Node, Style};

pub const ONLY_IN_KUBE_SYSTEM: &str = "EKS reads aws-auth only in kube-system";

/// A ConfigMap that is called aws-auth, and that nobody has made a fragment, is meant to be the real one.
pub fn is_misplaced_aws_auth(document: &Document, snapshot: &Snapshot) -> bool {
    let Some(object) = document.resource.as_ref().and_then(Resource::as_object) else { return false };
    let has_the_name = object.id.kind == Kind::ConfigMap && object.id.name.name == Name::aws_auth().name;
    let has_mappings = List::ALL.iter().any(|list| object.holds(list.key()));
    if !has_the_name || !has_mappings || document.unjudged.is_some() {
        return false;
    }
    let is_fragment =
        object.meta.labels.contains_key(MERGE_LABEL) || snapshot.selecting(object).any(|own| !own.is_implied());
    let is_target = object.id.is_aws_auth() || snapshot.owner_of(&object.id).is_some();
    !is_fragment && !is_target
}

pub fn name_the_wrong_namespace<'a>(
    found: &mut Vec<(&'a Document, Finding)>,
    documents: &[&'a Document],
    snapshot: &Snapshot,
) {
    for document in documents.iter().filter(|document| is_misplaced_aws_auth(document, snapshot)) {
        let fix = if document.lacks_namespace { "add that namespace, or give -n kube-system" } else { "move it there" };
        let message = format!("{ONLY_IN_KUBE_SYSTEM}; {fix}");
        // These errors only say that it is not where it was meant to be.
        let is_follow_up = |(own, finding): &(&Document, Finding)| {
            std::ptr::eq(*own, *document) && matches!(finding.code, Code::ReservedName | Code::TrustedOnly)
        };
        if document.lacks_namespace && found.iter().any(is_follow_up) {
            found.retain(|item| !is_follow_up(item));
            found.push((document, Finding::error(Code::NoEffect, &message).at(&document.place)));
        } else {
            found.push((document, Finding::warning(Code::NoEffect, &message).at(&document.place)));
        }
    }
}

/// An object that sops was run on looks safe to commit, even if its rule missed what was to be kept secret.
pub fn left_in_plain_text(document: &Document) -> Option<Located> {
    if !matches!(document.unjudged, Some(Unjudged::Encrypted)) {
        return None;
    }
    let is_plain = |map: &Node| {
        let has_text = map.fields().iter().any(|field| field.value.as_text().is_some_and(|text| !text.is_empty()));
        has_text && !sops::has_ciphertext(map)
    };
    let fields = document.node.fields();
    let what = if document.place.kind == Kind::Secret.name() {
        ["stringData", "data"].into_iter().find(|name| document.node.get(name).is_some_and(is_plain))?
    } else if fields.iter().all(|field| field.key.spelling() == Some("sops") || !sops::has_ciphertext(field.value)) {
        "this object"
    } else {
        return None;
    };
    let message = format!("sops encrypted no value in {what}, so all are in plain text; correct encrypted_regex");
    Some(Located::in_document(document, Finding::warning(Code::NothingEncrypted, message).at(&document.place)))
}

/// Under `>` a comment swallows the lines after it. Only a file shows that, since the API server gets the joined text.
pub fn folded_lines(document: &Document, snapshot: &Snapshot) -> Vec<Located> {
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
