//! Refuses a SecretProviderClass that would fail only when a pod mounts it.

use super::Inspection;
use crate::api::Kind;
use crate::engine::model::{Mode, Resource, Settings, Snapshot};
use crate::finding::Finding;
use crate::format::secret_objects::class;
use crate::k8s::Endpoint;

pub struct SecretProviderClass;

impl Inspection for SecretProviderClass {
    fn label(&self) -> &'static str {
        "mergegate.io/secret-provider-class"
    }

    fn default_mode(&self, settings: &Settings) -> Mode {
        settings.secret_provider_class
    }

    fn prefilters(&self) -> Vec<(&'static Endpoint, String)> {
        vec![(Kind::SecretProviderClass.endpoint(), "true".into())]
    }

    fn findings(&self, _: &Snapshot, resource: &Resource) -> Vec<Finding> {
        let Some(object) = resource.as_object().filter(|object| object.id.kind == Kind::SecretProviderClass) else {
            return Vec::new();
        };
        class::check(
            &object.spec,
            object.data.iter().map(|(name, value)| (name.clone(), value.to_string())).collect(),
            &object.id.place(),
        )
    }
}
