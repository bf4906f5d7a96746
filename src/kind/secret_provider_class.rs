//! SecretProviderClasses: text under `spec.parameters`.

use serde_json::Value;

use super::{Frame, Storage};
use crate::api::{Format, MergeTargetSpec};
use crate::finding::{Code, Finding, quote};
use crate::format::secret_objects::{self, class};
use crate::k8s::{Data, Manifest, Name, Object, Place};

const FIELD: &str = "spec.secretProviderClass";

pub struct SecretProviderClass;

impl Storage for SecretProviderClass {
    fn read(&self, manifest: &mut Manifest) -> (Data, Vec<String>) {
        let parameters = manifest.spec.as_object_mut().and_then(|spec| spec.remove("parameters")).unwrap_or_default();
        let texts = parameters
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.clone(), value.as_str().unwrap_or_default().into()));
        (texts.collect(), Vec::new())
    }

    fn write(&self, patch: &mut Value, key: &str, text: Option<&str>) {
        patch["spec"]["parameters"][key] = text.into();
    }

    fn holds_key(&self, key: &str) -> String {
        format!("(has(object.spec) && has(object.spec.parameters) && '{key}' in object.spec.parameters)")
    }

    fn default_format(&self, _: &Name, _: &str) -> Option<Format> {
        Some(Format::SecretObjects)
    }

    fn accepts(&self, format: Format) -> bool {
        format == Format::SecretObjects
    }

    fn frame(&self, spec: &MergeTargetSpec, azure_client_id: &str, place: &Place) -> Frame {
        let given = spec.secret_provider_class.clone().unwrap_or_default();
        let invalid = |field: &str, message: String| Finding::error(Code::InvalidSpec, message).at(&place.key(field));
        let Some(provider) = secret_objects::provider(&given.provider) else {
            let message = format!(
                "the provider {} is not one whose objects can be merged: {}",
                quote(&given.provider),
                secret_objects::provider_names().join(", ")
            );
            return Frame { findings: vec![invalid(&format!("{FIELD}.provider"), message)], ..Frame::default() };
        };
        let mut fixed = given.parameters;
        if provider.name() == "azure" {
            secret_objects::default_identity(&mut fixed, azure_client_id);
        }
        let key = provider.key();
        let mut findings = class::check_parameters(provider, &fixed, place, &format!("{FIELD}.parameters"));
        if !spec.data.keys().eq([key]) || fixed.remove(key).is_some() {
            findings.push(invalid("spec.data", format!("spec.data must have the one key {key:?}, and the parameters must not; put starting objects in its init")));
        }
        Frame { fixed, spec: [("provider", given.provider)].into(), findings }
    }

    fn has_more(&self, object: &Object) -> bool {
        object.spec["secretObjects"].as_array().is_some_and(|secrets| !secrets.is_empty())
    }
}
