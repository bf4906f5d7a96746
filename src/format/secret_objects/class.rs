//! Checks a whole SecretProviderClass: its parameters, its objects, and `secretObjects` against
//! the files that will really be mounted.

use std::collections::HashSet;

use serde_json::Value;

use super::{Parameters, Provider, SecretObjects};
use crate::finding::{Code, Finding, Place, any_error, cut, quote, suggest};
use crate::object::items;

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
        let missing = name.is_empty().then(|| {
            Finding::error(Code::InvalidParameter, "spec.provider is required; add it").at(&place.key("spec.provider"))
        });
        return missing.into_iter().collect();
    };
    let mut findings = check_parameters(provider, &parameters, place, "spec.parameters");
    let (key, mut in_objects) = (provider.key(), Vec::new());
    let listed = parameters.get(key).cloned().unwrap_or_default();
    let objects = SecretObjects { provider, parameters }.check_all(provider.items(&listed), false, &mut in_objects);
    if objects.is_empty() && in_objects.is_empty() {
        let finding = Finding::error(Code::InvalidParameter, format!("{key} lists nothing to mount; add an object"));
        in_objects.push(if listed.trim().is_empty() || name == "vault" { finding } else { finding.softened() });
    }
    // With a broken list nobody knows which files there will be.
    let files: Option<Vec<&str>> = (!any_error(&in_objects)).then(|| {
        objects
            .iter()
            .flat_map(|object| object.files.mounted.iter().chain(&object.files.possible))
            .map(String::as_str)
            .collect()
    });
    findings.extend(in_objects.into_iter().map(|finding| finding.at(&place.key(key))));
    let file_of = |name: &str| {
        let named = objects
            .iter()
            .find(|object| object.written.node.get("objectName").and_then(|own| own.spelling()) == Some(name));
        named
            .and_then(|object| object.files.mounted.first())
            .map(|file| format!("; that object is mounted as {}, so use that", quote(file)))
    };
    let mut secrets = HashSet::new();
    for (index, secret) in items(&spec["secretObjects"]).iter().enumerate() {
        let mut refuse = |field: &str, message: String| {
            findings.push(
                Finding::error(Code::InvalidSync, message)
                    .at(&place.key(format!("spec.secretObjects[{index}]{field}"))),
            )
        };
        let secret_name = text(secret, "secretName");
        if !crate::name::is_subdomain(secret_name)
            || text(secret, "type").is_empty()
            || items(&secret["data"]).is_empty()
        {
            refuse(
                "",
                format!(
                    "the Secret {} needs a valid secretName, a type and data, or it is not created",
                    quote(secret_name)
                ),
            );
        } else if !secrets.insert(secret_name) {
            refuse(
                "",
                format!("the Secret {} is listed twice, and only the first counts; join the two", quote(secret_name)),
            );
        }
        let mut keys = HashSet::new();
        for (position, data) in items(&secret["data"]).iter().enumerate() {
            let (file, key) = (text(data, "objectName"), text(data, "key"));
            if !crate::name::is_data_key(key) || !keys.insert(key) {
                refuse(
                    &format!(".data[{position}].key"),
                    format!("the key {} is missing, not valid in a Secret, or given twice", quote(key)),
                );
            }
            if let Some(files) = files.as_ref().filter(|files| !files.contains(&file)) {
                let mounted: Vec<_> =
                    objects.iter().flat_map(|object| &object.files.mounted).take(20).map(String::as_str).collect();
                let fix = file_of(file)
                    .or(Some(suggest(file, files.iter().copied().take(200))).filter(|fix| !fix.is_empty()))
                    .unwrap_or_else(|| format!("; the files are {}", cut(&mounted.join(", "), 300)));
                refuse(
                    &format!(".data[{position}].objectName"),
                    format!("no file named {} is mounted{fix}", quote(file)),
                );
            }
        }
    }
    findings
}

fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default().trim()
}
