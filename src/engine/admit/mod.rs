//! The verdict on one request. Only what a request introduces is denied.
//!
//! A request can be several things at once, and each is checked: a write to a target (`guard`), a change to a
//! custom resource (`resource`, `access`), an object that is worth a look by itself (`inspect`), and an edit of
//! fragments (`fragment`). A fragment's verdict comes from `decide`, as in a merge.

pub mod access;
mod beside_others;
mod fragment;
mod guard;
mod hints;
pub mod inspect;
mod lock_out;
mod mutate;
mod preview;
mod resource;
mod vital_losses;

use k8s_openapi::jiff::Timestamp;

use super::model::Resource;
use super::pipeline::ClusterState;
use crate::api::Kind;
use crate::finding::{Finding, LISTED, any_error};
use crate::sops::MARKER;
pub use fragment::{decrypting, kms_requests};
use inspect::inspect;
pub use mutate::mutate;

const LARGEST_LIGHT: usize = 6 << 10;
const MOST_LIGHT_SOURCES: usize = 3;

pub struct Request<'a> {
    /// Absent in a create.
    pub old: Option<&'a Resource>,
    /// Absent in a delete.
    pub new: Option<&'a Resource>,
    pub user: &'a str,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// Why denials were turned into warnings, for the API server's audit log.
    pub overridden: Option<String>,
    /// What the request grants in aws-auth that its fragments did not, for the same log.
    pub grants: Vec<String>,
}

impl Verdict {
    pub fn allowed(&self) -> bool {
        !any_error(&self.findings)
    }
}

pub fn admit(state: &ClusterState, request: &Request<'_>) -> Verdict {
    let mut verdict = decide(state, request);
    if verdict.allowed() {
        verdict.findings.extend(preview(state, request));
    }
    verdict
}

/// All of the verdict but the preview.
pub fn decide(state: &ClusterState, request: &Request<'_>) -> Verdict {
    let mut verdict = check_object(state, request);
    if let Some(Resource::Object(new)) = request.new {
        let old = request.old.and_then(Resource::as_object);
        verdict.findings.extend(fragment::check(state, old, new, request.now, &mut verdict.grants));
    }
    verdict
}

/// Warnings of what a changed spec does to fragments. It takes a whole merge, and denies nothing.
pub fn preview(state: &ClusterState, request: &Request<'_>) -> Vec<Finding> {
    match request.new {
        Some(new @ (Resource::MergeTarget(_) | Resource::MergeSource(_))) => preview::preview(state, new, request.now),
        _ => Vec::new(),
    }
}

/// The part of the verdict that is not about fragments. A merge holds the rest.
pub fn check_object(state: &ClusterState, request: &Request<'_>) -> Verdict {
    let old = request.old.and_then(Resource::as_object);
    let new = request.new.and_then(Resource::as_object);
    let mut verdict = guard::check(state, old.map(|old| &**old), new.map(|new| &**new), request.user);
    if let Some(custom @ (Resource::MergeTarget(_) | Resource::MergeSource(_))) = request.new {
        verdict.findings = resource::check(&state.snapshot, request.old, custom);
        verdict.findings.extend(state.snapshot.outdated_crds());
    }
    // A target's guard and an inspection can find the same fault.
    let guarded: Vec<_> = verdict.findings.iter().take(LISTED).cloned().collect();
    verdict.findings.extend(inspect(&state.snapshot, request).into_iter().filter(|finding| !guarded.contains(finding)));
    if let Some(new) = request.new {
        verdict.findings.extend(hints::hints(&state.snapshot, new));
    }
    verdict
}

/// Whether judging `resource` is sure to take well under a millisecond, whatever else is merged.
pub fn is_light(state: &ClusterState, resource: &Resource) -> bool {
    let Resource::Object(object) = resource else { return false };
    let snapshot = &state.snapshot;
    let is_plain = object.id.kind == Kind::ConfigMap
        && object.footprint <= LARGEST_LIGHT
        && !object.data.values().any(|text| text.contains(MARKER));
    if !is_plain || object.id.is_aws_auth() || snapshot.owner_of(&object.id).is_some() {
        return false;
    }
    snapshot.matching(object).enumerate().all(|(index, source)| {
        let target = source.merge_target.as_ref().and_then(|name| snapshot.targets.get(name));
        let key = target.and_then(|target| target.rules.keys.get(&source.target_key));
        // Aliases can make a small text large.
        let has_aliases = object.text(&source.key).is_some_and(|text| text.contains('&'));
        index < MOST_LIGHT_SOURCES && key.is_none_or(|key| key.is_light()) && !has_aliases
    })
}
