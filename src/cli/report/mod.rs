//! The findings on files or on a cluster, each with its line in its file.

pub mod caveats;
mod machine;
mod relevance;
mod slips;
mod text;

use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;

use super::input::{Document, Input, Located, definitions, implied};
use super::{FAILED, UNUSABLE};
use crate::access::List;
use crate::engine::admit::{self, Request};
use crate::engine::{ClusterState, MergeResult, Resource, Snapshot};
use crate::finding::{Code, Finding};
use crate::format::aws_auth;
use crate::k8s::{Object, ObjectRef, Place};

pub struct Report(pub Vec<Located>);

fn creating(resource: &Resource) -> Request<'_> {
    Request { old: None, new: Some(resource), user: "", now: Timestamp::now() }
}

/// A MergeTarget's own verdict already covers its init and its schema, a target's its syntax, and a
/// fragment's its key.
fn merge_findings(merge: &MergeResult) -> impl Iterator<Item = Finding> {
    let is_covered = |code| matches!(code, Code::InvalidSchema | Code::UnreadableTarget | Code::KeyUnreachable);
    let fragments = merge.fragments.iter().filter(|fragment| !fragment.origin.id.is_init());
    let problems = merge.problems.iter().filter(move |problem| !is_covered(problem.code)).chain(&merge.advice).cloned();
    fragments.flat_map(|fragment| fragment.findings(&merge.target)).chain(problems).map(Finding::for_admission)
}

/// The entries in aws-auth that the authenticator reads, but that never count.
fn idle_entries(aws_auth: &Object) -> Vec<Finding> {
    let mut findings = Vec::new();
    for list in List::ALL {
        let idle = aws_auth::idle_entries(list, aws_auth.text(list.key()).unwrap_or_default());
        findings.extend(idle.into_iter().map(|finding| finding.at(&aws_auth.id.place().key(list.key()))));
    }
    findings
}

impl Report {
    /// What the webhook would say to each object if all the others were there already. In `state`, as after
    /// `kubectl apply`, the last definition of an object has replaced the others.
    pub fn on_files(input: &Input, state: &ClusterState) -> Self {
        let mut located = caveats::on_input(input, &state.snapshot);
        let clusters = definitions::clusters(&input.documents);
        if let [only] = clusters.as_slice() {
            located.extend(judge_together(only, state));
            return Self::sorted(located);
        }
        let empty = Snapshot::new((*state.snapshot.settings).clone(), state.snapshot.now);
        for documents in &clusters {
            let resources: Vec<_> = documents.iter().filter_map(|document| document.usable()).collect();
            located.extend(judge_together(documents, &ClusterState::new(implied::apply(&resources, &empty))));
        }
        Self::sorted(located)
    }

    /// What the webhook would say if the files were applied to a cluster.
    pub fn on_change(input: &Input, before: &ClusterState, after: &ClusterState) -> Self {
        let documents: Vec<_> = input.documents.iter().collect();
        let mut found = each_document(&documents, |resource| {
            let old = before.snapshot.get(resource.endpoint(), &resource.meta().name());
            let new = resource.in_place_of(old.as_ref());
            // A changed spec is judged in the state before it, which shows what would stop passing.
            let state = if old.is_some() && resource.as_object().is_none() { before } else { after };
            admit::admit(state, &Request { old: old.as_ref(), new: Some(&new), user: "", now: Timestamp::now() })
                .findings
        });
        caveats::qualify(&mut found, &documents, &after.snapshot);
        let mut located = caveats::on_input(input, &after.snapshot);
        located.extend(found.into_iter().map(|(document, finding)| Located::in_document(document, finding)));
        Self::sorted(located)
    }

    /// Everything that is wrong in a cluster now, with foreign entries too.
    pub fn on_cluster(state: &ClusterState) -> Self {
        let snapshot = &state.snapshot;
        let targets = snapshot.targets.values().cloned().map(Resource::MergeTarget);
        let sources = snapshot.sources.values().cloned().map(Resource::MergeSource);
        let resources = targets.chain(sources).chain(snapshot.objects.values().cloned().map(Resource::Object));
        let mut findings: Vec<_> = resources
            .flat_map(|resource| admit::check_object(state, &creating(&resource)).findings)
            // These are about a write, and none is being made.
            .filter(|finding| !matches!(finding.code, Code::OwnedContent | Code::AwsAuthUnread))
            .collect();
        findings.extend(state.merges.values().flat_map(|merge| merge_findings(merge)));
        findings.extend(state.merges.values().flat_map(|merge| &merge.orphans.named).cloned());
        findings.extend(snapshot.objects.get(&ObjectRef::aws_auth()).into_iter().flat_map(|own| idle_entries(own)));
        findings.sort_by_key(|finding| {
            (finding.place.as_ref().map(|place| (place.object.clone(), place.key.clone())), finding.line)
        });
        Self(findings.into_iter().map(Located::in_cluster).collect())
    }

    /// Adds what an audit of a cluster would say of each aws-auth among the files.
    pub fn with_idle_entries(mut self, input: &Input) -> Self {
        for document in input.documents.iter().filter(|document| document.unjudged.is_none()) {
            let object = document.resource.as_ref().and_then(Resource::as_object);
            let idle = object.filter(|object| object.id.is_aws_auth()).map(|object| idle_entries(object));
            self.0.extend(idle.into_iter().flatten().map(|finding| Located::in_document(document, finding)));
        }
        Self::sorted(self.0)
    }

    /// By file and line. A file that goes with several clusters has each of its findings once.
    fn sorted(mut located: Vec<Located>) -> Self {
        let position = |located: &Located| (located.file.as_ref().map(|file| file.name.clone()), located.line);
        let mut seen = HashSet::new();
        located.retain(|own| seen.insert((position(own), own.finding.severity, own.finding.to_string())));
        located.sort_by_cached_key(position);
        Self(located)
    }

    pub fn exit_code(&self) -> u8 {
        let code = |located: &Located| if located.finding.code == Code::UnreadableInput { UNUSABLE } else { FAILED };
        self.0.iter().filter(|located| located.finding.is_error()).map(code).max().unwrap_or_default()
    }
}

/// The findings on `documents`, which define no object twice and make up `state`.
fn judge_together(documents: &[&Document], state: &ClusterState) -> Vec<Located> {
    let mut found = each_document(documents, |resource| admit::check_object(state, &creating(resource)).findings);
    let by_place: HashMap<&Place, &Document> = documents.iter().map(|document| (&document.place, *document)).collect();
    let mut unplaced = Vec::new();
    for merge in state.merges.values() {
        for finding in merge_findings(merge) {
            let own = finding.place.as_ref().and_then(|place| by_place.get(&Place { key: None, ..place.clone() }));
            let finding = merge.target.rules.enforced(finding);
            match own.or_else(|| by_place.get(&merge.target.place())) {
                Some(document) => found.push((document, finding)),
                None => unplaced.push(Located::in_cluster(finding)),
            }
        }
    }
    caveats::qualify(&mut found, documents, &state.snapshot);
    found.into_iter().map(|(document, finding)| Located::in_document(document, finding)).chain(unplaced).collect()
}

/// Each document's own findings, and those that `judge` gives for its resource.
fn each_document<'a>(
    documents: &[&'a Document],
    judge: impl Fn(&Resource) -> Vec<Finding>,
) -> Vec<(&'a Document, Finding)> {
    let mut found = Vec::new();
    for document in documents {
        let judged = document.usable().into_iter().flat_map(&judge);
        for mut finding in document.findings.iter().cloned().chain(judged) {
            // A finding on another object has no line in this file.
            if finding.code == Code::NoLongerPasses {
                finding = Finding::warning(finding.code, finding.to_string());
            }
            found.push((*document, finding));
        }
    }
    found
}
