//! A role or a binding, cut down to what decides whether it makes somebody an admin.

use compact_str::CompactString;
use k8s_openapi::api::rbac::v1::{AggregationRule, PolicyRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::powers::Powers;
use crate::access::names::NameKind;
use crate::k8s::{Endpoint, Manifest, Meta, Name, items};

/// What a role or binding, and each subject, takes in memory besides its names.
const OBJECT_BYTES: usize = 800;
const SUBJECT_BYTES: usize = 400;

pub struct RbacObject {
    pub endpoint: &'static Endpoint,
    pub name: Name,
    pub meta: Meta,
    pub body: RbacBody,
}

#[derive(PartialEq)]
pub enum RbacBody {
    Role {
        powers: Powers,
        /// Only for a file, where no controller has filled in the rules of the ClusterRoles that these select.
        aggregates: Vec<LabelSelector>,
    },
    Binding {
        /// A ClusterRole has no namespace.
        role: Name,
        subjects: Box<[(NameKind, CompactString)]>,
    },
    /// A binding that was not kept, because its namespace has too many.
    Unread,
}

impl RbacObject {
    /// A field that cannot be read counts as absent, since the API server would not have stored it.
    pub fn new(endpoint: &'static Endpoint, manifest: Manifest) -> Self {
        let name = manifest.metadata.name();
        let Meta { name: own_name, namespace, resource_version, labels, from_file, .. } = manifest.metadata;
        let mut meta = Meta { name: own_name, namespace, resource_version, ..Meta::default() };
        if !endpoint.is_namespaced() {
            meta.labels = labels;
        }

        let body = if is_binding(endpoint) {
            let namespace = if manifest.role_ref["kind"] == "Role" { &*name.namespace } else { "" };
            let role = Name::new(namespace, manifest.role_ref["name"].as_str().unwrap_or_default());
            let subjects = items(&manifest.subjects).iter().filter_map(|own| subject(own, &name.namespace));
            RbacBody::Binding { role, subjects: subjects.collect() }
        } else {
            let rules: Vec<PolicyRule> = serde_json::from_value(manifest.rules).unwrap_or_default();
            let mut aggregates = Vec::new();
            if from_file {
                let aggregation: AggregationRule =
                    serde_json::from_value(manifest.aggregation_rule).unwrap_or_default();
                aggregates = aggregation.cluster_role_selectors.unwrap_or_default();
            }
            RbacBody::Role { powers: Powers::of(&rules), aggregates }
        };
        Self { endpoint, name, meta, body }
    }

    /// Who a binding names. A ServiceAccount is named by its username.
    pub fn subjects(&self) -> &[(NameKind, CompactString)] {
        match &self.body {
            RbacBody::Binding { subjects, .. } => subjects,
            _ => &[],
        }
    }

    pub fn role(&self) -> Option<&Name> {
        match &self.body {
            RbacBody::Binding { role, .. } => Some(role),
            _ => None,
        }
    }

    /// The memory that an unread one would save.
    pub fn footprint(&self) -> usize {
        let Some(role) = self.role() else { return 0 };
        let subjects: usize = self.subjects().iter().map(|(_, name)| SUBJECT_BYTES + 3 * name.len()).sum();
        OBJECT_BYTES + role.name.len() + subjects
    }

    pub fn unread(&self) -> Self {
        Self { endpoint: self.endpoint, name: self.name.clone(), meta: self.meta.clone(), body: RbacBody::Unread }
    }
}

pub fn is_binding(endpoint: &Endpoint) -> bool {
    endpoint.kind.ends_with("Binding")
}

fn subject(subject: &Value, own_namespace: &str) -> Option<(NameKind, CompactString)> {
    let name = subject["name"].as_str()?;
    match subject["kind"].as_str()? {
        "User" => Some((NameKind::User, name.into())),
        "Group" => Some((NameKind::Group, name.into())),
        "ServiceAccount" => {
            let namespace = subject["namespace"].as_str().filter(|own| !own.is_empty()).unwrap_or(own_namespace);
            Some((NameKind::User, format!("system:serviceaccount:{namespace}:{name}").into()))
        }
        _ => None,
    }
}
