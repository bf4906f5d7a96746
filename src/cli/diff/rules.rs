//! The differences between two versions of a MergeTarget that change what fragments may do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::row::{LONGEST_SHOWN, Row};
use crate::access::parse_lifetime;
use crate::engine::MergeTarget;
use crate::finding::cut;
use crate::k8s::items;

pub fn changes(before: &MergeTarget, after: &MergeTarget) -> Vec<Row> {
    let old = rules(before);
    let new = rules(after);
    let fields: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let shown = |value: Option<&Value>| value.map(|value| cut(&value.to_string(), LONGEST_SHOWN));
    let mut rows = Vec::new();
    for field in fields {
        let before = old.get(field);
        let after = new.get(field);
        if before == after {
            continue;
        }
        let is_looser = loosens(field, before.unwrap_or(&Value::Null), after.unwrap_or(&Value::Null));
        let alarm = is_looser.then_some("loosened");
        rows.push(Row {
            subject: format!("spec.{field}"),
            before: shown(before),
            after: shown(after),
            alarm,
            ..Row::default()
        });
    }
    rows
}

/// Each field that is set, by its path in the spec.
fn rules(target: &MergeTarget) -> BTreeMap<String, Value> {
    let spec = json!(target.rules.spec);
    let mut rules = BTreeMap::new();
    // Naming the default, or no longer naming it, changes nothing.
    let namespace = target.rules.object.as_ref().map(|object| &object.name.namespace);
    rules.insert("policy.trustedNamespaces".to_owned(), json!([namespace]));
    for (field, value) in spec["policy"].as_object().into_iter().flatten() {
        rules.insert(format!("policy.{field}"), value.clone());
    }
    rules.remove("policy.teams");
    for team in items(&spec["policy"]["teams"]) {
        let name = team["name"].as_str().unwrap_or_default();
        for (field, value) in team.as_object().into_iter().flatten().filter(|(field, _)| *field != "name") {
            rules.insert(format!("policy.teams.{name}.{field}"), value.clone());
        }
    }
    for (key, key_spec) in spec["data"].as_object().into_iter().flatten() {
        for field in ["jsonSchema", "tenantSchema"] {
            rules.insert(format!("data.{key}.{field}"), key_spec[field].clone());
        }
    }
    for field in ["enforcement", "suspend", "accessEntries"] {
        rules.insert(field.to_owned(), spec[field].clone());
    }
    rules.retain(|_, value| !value.is_null());
    rules
}

/// Whether the change may let somebody grant more, or keep access that would have gone.
fn loosens(field: &str, before: &Value, after: &Value) -> bool {
    let has_more = |more: &Value, less: &Value| items(more).iter().any(|item| !items(less).contains(item));
    if field.starts_with("policy.teams.") {
        let lifetime = |value: &Value| value.as_str().and_then(parse_lifetime).unwrap_or(Duration::MAX);
        return match field.rsplit('.').next() {
            Some("maxLifetime") => lifetime(after) > lifetime(before),
            Some("namespaces" | "accounts") => has_more(after, before),
            // What a team no longer lists is no longer kept from other tenants.
            _ => has_more(after, before) || has_more(before, after),
        };
    }
    // The default is left out of a spec, and lies between the other two.
    let is_laxer = |lax: &str, strict: &str| *after == lax || *before == strict;
    match field.strip_prefix("policy.").unwrap_or(field) {
        "mode" => is_laxer("Audit", "Revoke"),
        "bindings" => is_laxer("Ignore", "Deny"),
        "deniedArns" | "protectedArns" => has_more(before, after),
        "trustedNamespaces" | "sharedArns" | "adoptArns" => has_more(after, before),
        "maxBytesPerNamespace" => !before.is_null() && (after.is_null() || after.as_u64() > before.as_u64()),
        "enforcement" | "suspend" => !after.is_null(),
        "accessEntries" => after.is_null(),
        // The rest are lists and schemas, which allow everything while they are absent.
        _ => !before.is_null() && (after.is_null() || has_more(after, before)),
    }
}
