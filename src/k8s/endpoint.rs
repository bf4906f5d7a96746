//! The kinds of object that the engine knows, and where the API server serves each.

use super::name::Name;
use crate::api::{self, Kind};

/// Where the API server serves a kind.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
}

pub const SECRETS: Endpoint = Endpoint { group: "", version: "v1", plural: "secrets", kind: "Secret" };

const CONFIG_MAPS: Endpoint = Endpoint { group: "", version: "v1", plural: "configmaps", kind: "ConfigMap" };
const SECRET_PROVIDER_CLASSES: Endpoint = Endpoint {
    group: "secrets-store.csi.x-k8s.io",
    version: "v1",
    plural: "secretproviderclasses",
    kind: "SecretProviderClass",
};
pub const MERGE_TARGETS: Endpoint =
    Endpoint { group: api::GROUP, version: "v1beta1", plural: "mergetargets", kind: "MergeTarget" };
pub const MERGE_SOURCES: Endpoint =
    Endpoint { group: api::GROUP, version: "v1beta1", plural: "mergesources", kind: "MergeSource" };
pub const CRDS: Endpoint = Endpoint {
    group: "apiextensions.k8s.io",
    version: "v1",
    plural: "customresourcedefinitions",
    kind: "CustomResourceDefinition",
};
pub const NAMESPACES: Endpoint = Endpoint { group: "", version: "v1", plural: "namespaces", kind: "Namespace" };
/// Flux's, and those of the Helm Operator before it. Only their values are looked at.
pub static HELM_RELEASES: [Endpoint; 2] = [
    Endpoint { group: "helm.toolkit.fluxcd.io", version: "*", plural: "helmreleases", kind: "HelmRelease" },
    Endpoint { group: "helm.fluxcd.io", version: "*", plural: "helmreleases", kind: "HelmRelease" },
];

const RBAC: &str = "rbac.authorization.k8s.io";
/// Unlike any other failure to read roles and bindings, this one is somebody's choice and will last.
pub const RBAC_FORBIDDEN: &str = "listing them is forbidden";
pub static RBAC_KINDS: [Endpoint; 4] = [
    Endpoint { group: RBAC, version: "v1", plural: "clusterroles", kind: "ClusterRole" },
    Endpoint { group: RBAC, version: "v1", plural: "clusterrolebindings", kind: "ClusterRoleBinding" },
    Endpoint { group: RBAC, version: "v1", plural: "roles", kind: "Role" },
    Endpoint { group: RBAC, version: "v1", plural: "rolebindings", kind: "RoleBinding" },
];

impl Endpoint {
    /// What to tell a user about a failed call, given its HTTP status and message.
    pub fn explain(&self, code: Option<u16>, message: &str) -> String {
        match code {
            Some(404) if !self.group.is_empty() && !message.contains("namespaces") => self.not_installed(),
            Some(403) if *self == SECRETS && message.contains("cannot") => {
                "mergegate has no access to these Secrets; apply deploy/with-secrets, or set the chart's withSecrets"
                    .into()
            }
            Some(403) if self.is_rbac() => RBAC_FORBIDDEN.into(),
            _ => message.to_owned(),
        }
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// What `explain` says when the API server does not know the kind.
    pub fn not_installed(&self) -> String {
        format!("the CRD {} is not installed", self.crd_name())
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn is_rbac(&self) -> bool {
        self.group == RBAC
    }

    pub fn is_namespaced(&self) -> bool {
        *self != NAMESPACES && !(self.is_rbac() && self.kind.starts_with("Cluster"))
    }

    /// The path of an object, or of a collection if `name` has no name.
    pub fn path(&self, name: &Name) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let namespace =
            if name.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", name.namespace) };
        let slash = if name.name.is_empty() { "" } else { "/" };
        format!("/{root}/{}{namespace}/{}{slash}{}", self.api_version(), self.plural, name.name)
    }

    /// Whether an object of this `apiVersion` and `kind` belongs here, in any version.
    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        kind == self.kind && api_version.split_once('/').map_or("", |(group, _)| group) == self.group
    }
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];

    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.endpoint().serves(api_version, kind))
    }

    pub fn endpoint(self) -> &'static Endpoint {
        match self {
            Self::ConfigMap => &CONFIG_MAPS,
            Self::Secret => &SECRETS,
            Self::SecretProviderClass => &SECRET_PROVIDER_CLASSES,
        }
    }

    pub fn name(self) -> &'static str {
        self.endpoint().kind
    }
}
