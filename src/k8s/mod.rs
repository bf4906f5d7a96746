//! Kubernetes names and objects.

pub mod name;
mod object;

pub use name::{Labels, NAMESPACE_NAME_LABEL, Name, is_data_key, is_namespace};
pub use object::{Data, Manifest, Meta, Object, ObjectRef, items};
