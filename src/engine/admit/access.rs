//! No borrowed rights: whoever writes a spec must be able to do what it makes the server do.

use std::fmt;
use std::sync::Arc;

use super::Request;
use crate::engine::model::{Resource, Snapshot};
use crate::finding::{Code, Finding};
use crate::k8s::{Endpoint, MERGE_TARGETS, Name, SECRETS};

const EVERYTHING: Endpoint = Endpoint { group: "*", version: "*", plural: "*", kind: "*" };

/// One question for a SubjectAccessReview.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub verb: &'static str,
    pub endpoint: &'static Endpoint,
    /// Absent for all namespaces.
    pub namespace: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
    /// The field that calls for it.
    field: &'static str,
}

impl Access {
    fn to(verb: &'static str, endpoint: &'static Endpoint, object: &Name, field: &'static str) -> Self {
        Self { verb, endpoint, namespace: Some(object.namespace.clone()), name: Some(object.name.clone()), field }
    }

    /// The denial for a review that said no, or that could not be made.
    pub fn missing(&self, request: &Request<'_>, failure: Option<&str>) -> Finding {
        let message = match failure {
            None => format!(
                "{} may not {self}, so mergegate will not do it for them; ask for that permission",
                request.user
            ),
            Some(why) => format!("could not check whether {} may {self}: {why}; try again", request.user),
        };
        Finding {
            place: request.new.map(|new| new.place().key(self.field)),
            ..Finding::error(Code::MissingPermission, message)
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self.endpoint == EVERYTHING {
            return f.write_str("do everything in the cluster, as an access entry can");
        }
        write!(f, "{} {}", self.verb, self.endpoint.plural)?;
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in the namespace {namespace}"),
            None => f.write_str(" in all namespaces"),
        }
    }
}

/// What the requesting user must be allowed. The old spec counts too: changing it takes entries away.
pub fn needed(snapshot: &Snapshot, request: &Request<'_>) -> Vec<Access> {
    let same_spec = match (request.old, request.new) {
        (Some(Resource::MergeTarget(old)), Some(Resource::MergeTarget(new))) => {
            old.rules.readable && new.rules.readable && old.rules.spec == new.rules.spec
        }
        (Some(Resource::MergeSource(old)), Some(Resource::MergeSource(new))) => old.spec == new.spec,
        _ => request.new.is_none(),
    };
    if same_spec {
        return Vec::new();
    }
    let for_new = request.new.map(|new| for_spec(snapshot, new, true));
    let for_old = request.old.map(|old| for_spec(snapshot, old, false));
    let mut needed = Vec::new();
    for access in for_new.into_iter().chain(for_old).flatten() {
        if !needed.contains(&access) {
            needed.push(access);
        }
    }
    needed
}

fn for_spec(snapshot: &Snapshot, resource: &Resource, is_new: bool) -> Vec<Access> {
    match resource {
        Resource::MergeTarget(target) => {
            let Some(object) = &target.rules.object else { return Vec::new() };
            let create = (is_new && !snapshot.objects.contains_key(object)).then_some("create");
            let everything =
                Access { verb: "*", endpoint: &EVERYTHING, namespace: None, name: None, field: "spec.accessEntries" };
            ["get", "update"]
                .into_iter()
                .chain(create)
                .map(|verb| Access::to(verb, object.kind.endpoint(), &object.name, "spec.target"))
                .chain(target.rules.spec.access_entries.map(|_| everything))
                .collect()
        }
        Resource::MergeSource(source) => {
            let Some(target) = &source.merge_target else { return Vec::new() };
            let select = |verb| Access {
                verb,
                endpoint: source.kind.endpoint(),
                namespace: source.namespace.clone(),
                name: None,
                field: "spec.selector",
            };
            let keys = (is_new && source.decrypts()).then(|| Access {
                endpoint: &SECRETS,
                field: "spec.decryption",
                ..select("get")
            });
            let selecting = ["list", "update"].into_iter().map(select);
            [Access::to("update", &MERGE_TARGETS, target, "spec.target.name")]
                .into_iter()
                .chain(selecting)
                .chain(keys)
                .collect()
        }
        _ => Vec::new(),
    }
}
