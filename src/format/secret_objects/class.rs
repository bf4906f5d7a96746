//! Checks a whole SecretProviderClass: its parameters, its objects, and `secretObjects` against
//! the files that will really be mounted.

use serde_json::Value;

use super::{Parameters, Provider, SecretObjects, sync};
use crate::finding::{Code, Finding, any_error, quote, suggest};
use crate::k8s::{Place, items};

/// `field` is the path of the parameters in the object at `place`.
pub fn check_parameters(provider: &dyn Provider, parameters: &Parameters, place: &Place, field: &str) -> Vec<Finding> {
    let known = || provider.parameters().iter().copied().chain([provider.key()]);
    let problems = provider
        .check_parameters(parameters)
        .into_iter()
        .map(|(name, message)| (name, Finding::error(Code::InvalidParameter, message)));
    let unknown = parameters.keys().filter(|name| !known().any(|known| known == *name)).map(|name| {
        let finding = Finding::error(
            Code::UnknownField,
            format!("unknown parameter {}, which the provider may ignore{}", quote(name), suggest(name, known())),
        );
        (
            name.as_str(),
            if known().any(|known| known.eq_ignore_ascii_case(name)) { finding } else { finding.softened() },
        )
    });
    problems.chain(unknown).map(|(name, finding)| finding.at(&place.key(format!("{field}.{name}")))).collect()
}

/// `spec` is the class's spec without its parameters. An unknown provider passes.
pub fn check(spec: &Value, parameters: Parameters, place: &Place) -> Vec<Finding> {
    let name = spec["provider"].as_str().unwrap_or_default();
    let Some(provider) = super::provider(name) else {
        return unknown_provider(name).map(|finding| finding.at(&place.key("spec.provider"))).into_iter().collect();
    };
    let mut findings = check_parameters(provider, &parameters, place, "spec.parameters");
    let key = provider.key();
    let mut in_objects = Vec::new();
    let listed = parameters.get(key).cloned().unwrap_or_default();
    let objects = SecretObjects { provider, parameters }.check_all(provider.items(&listed), false, &mut in_objects);
    if objects.is_empty() && in_objects.is_empty() {
        let finding = Finding::error(Code::InvalidParameter, format!("{key} lists nothing to mount; add an object"));
        in_objects.push(if listed.trim().is_empty() || name == "vault" { finding } else { finding.softened() });
    }
    // With a broken list nobody knows which files there will be.
    let known_objects = if any_error(&in_objects) { None } else { Some(objects.as_slice()) };
    findings.extend(in_objects.into_iter().map(|finding| finding.at(&place.key(key))));
    findings.extend(sync::check(items(&spec["secretObjects"]), known_objects, place));
    findings
}

/// Anybody can write a provider, so only a name that looks like a slip is reported.
fn unknown_provider(name: &str) -> Option<Finding> {
    if name.is_empty() {
        return Some(Finding::error(Code::InvalidParameter, "spec.provider is required; add it"));
    }
    let suggestion = suggest(name, super::provider_names());
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if suggestion.is_empty() && is_plain {
        return None;
    }
    let message = format!("the provider {} is unknown, so the class was not checked{suggestion}", quote(name));
    Some(Finding::warning(Code::InvalidParameter, message))
}
