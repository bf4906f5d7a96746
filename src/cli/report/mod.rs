//! The findings on files or on a cluster, each with its line in its file.

mod machine;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

use super::input::{Document, File, Input};
use super::{FAILED, UNUSABLE};
use crate::api::Enforcement;
use crate::engine::admit::{self, Request};
use crate::engine::{Merge, Resource, World};
use crate::finding::{Code, Finding, Place};
use crate::format::aws_auth::{self, List};
use crate::object::ObjectRef;

#[derive(Clone)]
pub struct Located {
    pub finding: Finding,
    pub file: Option<Arc<File>>,
    /// Counted in the file, or in the key of an object in a cluster.
    pub line: Option<u32>,
}

impl Located {
    pub fn in_file(file: &Arc<File>, finding: Finding) -> Self {
        Self { line: finding.line, file: Some(file.clone()), finding }
    }

    fn new(document: Option<&Document>, finding: Finding) -> Self {
        let line = document.map(|document| document.line(&finding)).or(finding.line);
        Self { line, file: document.map(|document| document.file.clone()), finding }
    }
}

pub struct Report(pub Vec<Located>);

fn creating(resource: &Resource) -> Request<'_> {
    Request { old: None, new: Some(resource), user: "" }
}

/// A MergeTarget's own verdict already covers its init and its schema, and a target's its syntax.
fn merge_findings(merge: &Merge) -> impl Iterator<Item = Finding> {
    let fragments = merge
        .fragments
        .iter()
        .filter(|fragment| !fragment.author.id.is_init())
        .flat_map(|fragment| fragment.findings(&merge.target));
    fragments
        .chain(
            merge
                .problems
                .iter()
                .filter(|problem| !matches!(problem.code, Code::InvalidSchema | Code::UnreadableTarget))
                .cloned(),
        )
        .map(Finding::for_admission)
}

impl Report {
    /// What the webhook would say to each object if all the others were there already.
    pub fn on_files(input: &mut Input, world: &World) -> Self {
        let mut located = std::mem::take(&mut input.unusable);
        // Of two documents for one object the last is in the world, as after `kubectl apply`.
        let last: HashMap<Place, &Document> = input
            .documents
            .iter()
            .filter_map(|document| Some((document.resource.as_ref()?.place(), document)))
            .collect();
        located.extend(each_document(input, |document, resource| {
            let merged = last.get(&resource.place()).is_some_and(|last| std::ptr::eq(*last, document));
            let judge = if merged || resource.as_object().is_none() { admit::alone } else { admit::admit };
            judge(world, &creating(resource)).findings
        }));
        for merge in world.merges.values() {
            let warn_only = merge.target.rules.spec.enforcement == Enforcement::Warn;
            for finding in merge_findings(merge) {
                let own = finding.place.as_ref().and_then(|place| last.get(&Place { key: None, ..place.clone() }));
                located.push(Located::new(
                    own.or_else(|| last.get(&merge.target.place())).copied(),
                    if warn_only { finding.softened() } else { finding },
                ));
            }
        }
        Self::sorted(located)
    }

    /// What the webhook would say if the files were applied to a cluster.
    pub fn on_change(input: &mut Input, before: &World, after: &World) -> Self {
        let mut located = std::mem::take(&mut input.unusable);
        located.extend(each_document(input, |_, resource| {
            let old = before.snapshot.get(resource.endpoint(), &resource.meta().name());
            let new = resource.in_place_of(old.as_ref());
            // A changed spec is judged in the world before it, which shows what would stop passing.
            let world = if old.is_some() && resource.as_object().is_none() { before } else { after };
            admit::admit(world, &Request { old: old.as_ref(), new: Some(&new), user: "" }).findings
        }));
        Self::sorted(located)
    }

    /// Everything that is wrong in a cluster now, with foreign entries too.
    pub fn on_cluster(world: &World) -> Self {
        let snapshot = &world.snapshot;
        let custom = snapshot
            .targets
            .values()
            .cloned()
            .map(Resource::Target)
            .chain(snapshot.sources.values().cloned().map(Resource::Source));
        let resources = custom.chain(snapshot.objects.values().cloned().map(Resource::Object));
        let mut findings: Vec<_> = resources
            .flat_map(|resource| admit::alone(world, &creating(&resource)).findings)
            .filter(|finding| finding.code != Code::OwnedContent)
            .collect();
        findings.extend(world.merges.values().flat_map(|merge| merge_findings(merge)));
        findings.extend(world.merges.values().flat_map(|merge| &merge.orphans.named).cloned());
        if let Some(object) = snapshot.objects.get(&ObjectRef::aws_auth()) {
            for list in List::ALL {
                let idle = aws_auth::idle_entries(list, object.text(list.key()).unwrap_or_default());
                findings.extend(idle.into_iter().map(|finding| finding.at(&object.id.place().key(list.key()))));
            }
        }
        findings.sort_by_key(|finding| {
            (finding.place.as_ref().map(|place| (place.object.clone(), place.key.clone())), finding.line)
        });
        Self(findings.into_iter().map(|finding| Located::new(None, finding)).collect())
    }

    fn sorted(mut located: Vec<Located>) -> Self {
        located.sort_by(|a, b| {
            (a.file.as_ref().map(|file| &file.name), a.line).cmp(&(b.file.as_ref().map(|file| &file.name), b.line))
        });
        Self(located)
    }

    pub fn exit_code(&self) -> u8 {
        let code = |located: &Located| if located.finding.code == Code::UnreadableInput { UNUSABLE } else { FAILED };
        self.0.iter().filter(|located| located.finding.is_error()).map(code).max().unwrap_or_default()
    }
}

/// Each document's own findings, and those that `judge` gives for its resource.
fn each_document(input: &Input, judge: impl Fn(&Document, &Resource) -> Vec<Finding>) -> Vec<Located> {
    let mut located = Vec::new();
    for document in &input.documents {
        let judged = document.resource.iter().flat_map(|resource| judge(document, resource));
        for finding in document.findings.iter().cloned().chain(judged) {
            // A finding on another object has no line in this file.
            let elsewhere = finding.code == Code::NoLongerPasses;
            located.push(Located::new(
                Some(document),
                if elsewhere { Finding::warning(finding.code, finding.to_string()) } else { finding },
            ));
        }
    }
    located
}
