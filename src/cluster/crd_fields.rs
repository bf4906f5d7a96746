//! Finds what an installed CRD lacks. The API server drops such a field from every object, without an error.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::api::{MergeSource, MergeTarget};
use crate::k8s::items;

/// The fields and values that this release knows and `installed` does not, as `MergeTarget spec.policy.mode`.
pub fn missing_from(installed: &Value) -> Vec<String> {
    let mut missing = Vec::new();
    for crd in [MergeTarget::crd(), MergeSource::crd()] {
        if installed["metadata"]["name"].as_str() == crd.metadata.name.as_deref() {
            let mut paths = Vec::new();
            compare(schema(&json!(crd)), schema(installed), "", &mut paths);
            missing
                .extend(paths.iter().map(|path| format!("{} {}", crd.spec.names.kind, path.trim_start_matches('.'))));
        }
    }
    missing
}

fn schema(crd: &Value) -> &Value {
    let version = items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == "v1beta1");
    &version.unwrap_or(&Value::Null)["schema"]["openAPIV3Schema"]
}

fn compare(ours: &Value, installed: &Value, path: &str, missing: &mut Vec<String>) {
    if installed.is_null() {
        return missing.push(path.to_owned());
    }
    let allowed = items(&installed["enum"]);
    for value in items(&ours["enum"]).iter().filter_map(Value::as_str) {
        if !allowed.is_empty() && !allowed.iter().any(|own| own == value) {
            missing.push(format!("{path}: {value}"));
        }
    }
    for (name, field) in ours["properties"].as_object().into_iter().flatten() {
        compare(field, &installed["properties"][name], &format!("{path}.{name}"), missing);
    }
    for inner in ["items", "additionalProperties"].into_iter().filter(|inner| ours[inner].is_object()) {
        compare(&ours[inner], &installed[inner], &format!("{path}[]"), missing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_field_or_value_is_named_and_nothing_else() {
        let mut crd = json!(MergeTarget::crd());
        assert_eq!(missing_from(&crd), [""; 0]);
        let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
        spec["policy"]["properties"]["mode"]["enum"] = json!(["Enforce", "Audit"]);
        spec["data"]["additionalProperties"]["properties"]["tenantSchema"].take();
        let mut missing = missing_from(&crd);
        missing.sort();
        assert_eq!(missing, ["MergeTarget spec.data[].tenantSchema", "MergeTarget spec.policy.mode: Revoke"]);
    }
}
