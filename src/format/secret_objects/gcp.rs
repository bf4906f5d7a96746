//! Google Secret Manager and Parameter Manager.

use super::item::Type::{Number, Text};
use super::item::{Fields, Item};
use super::{Files, Parameters, Provider};
use crate::finding::quote;

pub struct Gcp;

impl Provider for Gcp {
    fn name(&self) -> &'static str {
        "gcp"
    }

    fn key(&self) -> &'static str {
        "secrets"
    }

    fn parameters(&self) -> &'static [&'static str] {
        &["auth"]
    }

    fn check_parameters(&self, parameters: &Parameters) -> Vec<(&'static str, String)> {
        let unknown = parameters.get("auth").filter(|auth| !["", "pod-adc", "provider-adc"].contains(&auth.as_str()));
        unknown.map(|_| ("auth", "auth must be pod-adc or provider-adc".to_owned())).into_iter().collect()
    }

    fn allows_repeats(&self) -> bool {
        true
    }

    fn fields(&self) -> Fields {
        &[
            ("resourceName", Text),
            ("path", Text),
            ("fileName", Text),
            ("mode", Number),
            ("extractJSONKey", Text),
            ("extractYAMLKey", Text),
        ]
    }

    fn check_item(&self, item: &mut Item<'_>, _: &Parameters) -> Files {
        let resource = item.required("resourceName");
        let parts: Vec<_> = resource.split('/').collect();
        let known = matches!(
            parts.as_slice(),
            ["projects", _, "secrets", _, "versions", _]
                | ["projects", _, "locations", _, "secrets" | "parameters", _, "versions", _]
        );
        if !resource.is_empty() && (!known || parts.contains(&"")) {
            item.error("resourceName", format!("resourceName {} must be projects/P/[locations/L/]secrets/S/versions/V, or projects/P/locations/L/parameters/N/versions/V", quote(&resource)));
        }
        if !item.text("extractJSONKey").is_empty() && !item.text("extractYAMLKey").is_empty() {
            item.error("extractYAMLKey", "extractJSONKey and extractYAMLKey cannot both be given; keep one".into());
        }
        item.mode("mode");
        let name = [item.text("path"), item.text("fileName")].into_iter().find(|name| !name.is_empty());
        Files::one(&name.unwrap_or_else(|| item.required("path")))
    }
}
