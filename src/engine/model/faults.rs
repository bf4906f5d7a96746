//! Checks the fields that MergeTargets and MergeSources have in common.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::settings::Settings;
use crate::finding::{Code, Finding, quote};
use crate::k8s::{Labels, Name, Place, name};

/// Collects what makes a custom resource's spec unusable.
pub struct Faults<'a> {
    pub place: Place,
    pub settings: &'a Settings,
    pub found: Vec<Finding>,
}

impl Faults<'_> {
    pub fn add(&mut self, code: Code, field: &str, message: String) {
        self.found.push(Finding::error(code, message).at(&self.place.key(field)));
    }

    pub fn spec<T: DeserializeOwned>(&mut self, spec: Value) -> Option<T> {
        let spec = if spec.is_null() { Value::Object(Default::default()) } else { spec };
        serde_json::from_value(spec)
            .map_err(|error| self.add(Code::InvalidSpec, "spec", format!("the spec cannot be read: {error}")))
            .ok()
    }

    /// A name that the resource may refer to.
    pub fn reference(&mut self, field: &str, text: &str) -> Option<Name> {
        let own = self.place.object.namespace.clone();
        let Some(name) = Name::parse(text, &own) else {
            self.add(
                Code::InvalidSpec,
                field,
                format!("{} is not a valid name; write name or namespace/name, in lower case", quote(text)),
            );
            return None;
        };
        if !self.settings.may_reach(&own, &name.namespace) {
            let admins = self.settings.admin_namespaces.join(", ");
            self.add(
                Code::OutsideNamespace,
                field,
                format!(
                    "{name} is in another namespace, which only a {} in an admin namespace ({admins}) may name",
                    self.place.kind
                ),
            );
            return None;
        }
        Some(name)
    }

    pub fn key(&mut self, field: &str, key: &str) {
        if !name::is_data_key(key) {
            self.add(
                Code::InvalidSpec,
                field,
                format!("{} is not a valid data key; use 1 to 253 letters, digits or -_.", quote(key)),
            );
        }
    }

    pub fn labels(&mut self, field: &str, labels: &Labels) {
        for (key, value) in labels.iter().filter(|(key, value)| !name::is_label(key, value)) {
            self.add(
                Code::InvalidSpec,
                field,
                format!(
                    "{}: {} is not a valid label; use at most 63 letters, digits or -_., and a domain before any /",
                    quote(key),
                    quote(value)
                ),
            );
        }
    }
}
