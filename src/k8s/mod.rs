//! Kubernetes as data: names, endpoints and objects. Nothing here talks to a cluster.
//!
//! A [`Manifest`] is what JSON is parsed into. If its kind has keys that can be merged, it becomes an [`Object`].

mod endpoint;
mod identity;
pub mod json_size;
mod manifest;
pub mod name;
mod object;

pub use endpoint::{
    CRDS, Endpoint, HELM_RELEASES, MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, RBAC_FORBIDDEN, RBAC_KINDS, SECRETS,
};
pub use identity::ClusterIdentity;
pub use manifest::{Data, Manifest, Meta, items};
pub use name::{Labels, NAMESPACE_NAME_LABEL, Name, Place, is_data_key, is_namespace};
pub use object::{Object, ObjectRef};
