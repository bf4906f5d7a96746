//! Names each watch that the server keeps. The engine says which it needs, and `cluster` runs them.

use std::sync::Arc;

use crate::api::{Kind, MERGE_LABEL};
use crate::k8s::{Endpoint, Labels, MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, Object, ObjectRef, RBAC_KINDS, SECRETS};

/// One watch. Together they cover what is selected or targeted, and no other object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WatchId {
    Namespaces,
    MergeTargets,
    MergeSources,
    Records,
    /// ConfigMaps with the conventional label.
    Labelled,
    Selected {
        kind: Kind,
        namespace: Option<Arc<str>>,
        selector: Labels,
        key: Arc<str>,
    },
    Named(ObjectRef),
    /// All roles or bindings of one kind.
    Rbac(&'static Endpoint),
    /// The Secrets of this name, which hold age identities.
    Keys {
        namespace: Option<Arc<str>>,
        name: String,
    },
}

impl WatchId {
    /// Those without which no verdict can be trusted.
    pub const BASIC: [Self; 5] =
        [Self::Namespaces, Self::MergeTargets, Self::MergeSources, Self::Records, Self::Labelled];

    pub fn rbac() -> impl Iterator<Item = Self> {
        RBAC_KINDS.iter().map(Self::Rbac)
    }

    /// The one namespace that it looks into, if there is just one.
    pub fn namespace(&self) -> Option<&Arc<str>> {
        match self {
            Self::Selected { namespace, .. } | Self::Keys { namespace, .. } => namespace.as_ref(),
            Self::Named(id) => Some(&id.name.namespace),
            _ => None,
        }
    }

    pub fn endpoint(&self) -> &'static Endpoint {
        match self {
            Self::Namespaces => &NAMESPACES,
            Self::Rbac(endpoint) => endpoint,
            Self::MergeTargets => &MERGE_TARGETS,
            Self::MergeSources => &MERGE_SOURCES,
            Self::Records | Self::Keys { .. } => &SECRETS,
            Self::Labelled => Kind::ConfigMap.endpoint(),
            Self::Selected { kind, .. } | Self::Named(ObjectRef { kind, .. }) => kind.endpoint(),
        }
    }

    /// Whether a tenant can have it bring any number of objects.
    pub fn is_unbounded(&self) -> bool {
        matches!(self, Self::Labelled | Self::Selected { .. })
    }

    pub fn stub_of(&self, object: &Object) -> Object {
        object.stub(|label| match self {
            Self::Selected { selector, .. } => selector.contains_key(label),
            _ => label == MERGE_LABEL,
        })
    }
}
