//! The differences between two versions of a target: principals in aws-auth, and paths elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::engine::Change;
use crate::finding::cut;
use crate::format::aws_auth::{Grant, List, Table};
use crate::object::{Data, ObjectRef};
use crate::yaml;

pub struct Row {
    pub subject: String,
    /// Absent if there is nothing, and empty if there is something that may not be shown.
    pub before: Option<String>,
    pub after: Option<String>,
    pub privileged: bool,
}

impl Row {
    /// A sign and a word.
    pub fn change(&self) -> (char, &'static str) {
        match (&self.before, &self.after) {
            (None, _) => ('+', "added"),
            (_, None) => ('-', "removed"),
            _ => ('~', "changed"),
        }
    }
}

pub fn of(id: &ObjectRef, before: &Data, after: &Data) -> Vec<Row> {
    let is_login_key = |key: &str| id.is_aws_auth() && List::of_key(key).is_some();
    let mut rows = Vec::new();
    if id.is_aws_auth() {
        let row = |change: Change| {
            let privileged = change.before.iter().chain(&change.after).any(Grant::is_privileged);
            Row {
                subject: change.principal,
                before: change.before.map(|grant| grant.to_string()),
                after: change.after.map(|grant| grant.to_string()),
                privileged,
            }
        };
        rows.extend(Change::between(&Table::of(before), &Table::of(after)).into_iter().map(row));
    }
    let [before, after] = [before, after].map(|data| {
        let mut leaves = BTreeMap::new();
        for (key, text) in data.iter().filter(|(key, _)| !is_login_key(key)) {
            let structured = yaml::read_one(text)
                .ok()
                .flatten()
                .filter(|node| node.scalar().is_none())
                .and_then(|node| node.to_json().ok());
            // Binary data or a dotenv file may parse as YAML by chance, with values for keys.
            let structured = structured.filter(|_| {
                !id.kind.is_secret() || [".yaml", ".yml", ".json"].iter().any(|ending| key.ends_with(ending))
            });
            collect(key.clone(), ": ", structured.unwrap_or_else(|| (**text).into()), &mut leaves);
        }
        leaves
    });
    let shown = |value: Option<&Value>| {
        value.map(|value| if id.kind.is_secret() { String::new() } else { cut(&value.to_string(), 500) })
    };
    let paths: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)).collect();
    rows.extend(paths.into_iter().map(|path| Row {
        subject: path.clone(),
        before: shown(before.get(path)),
        after: shown(after.get(path)),
        privileged: false,
    }));
    rows
}

/// A list is one leaf: an item added at its top would otherwise change every path.
fn collect(path: String, separator: &str, value: Value, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.into_iter().for_each(|(key, field)| collect(format!("{path}{separator}{key}"), ".", field, leaves))
        }
        leaf => drop(leaves.insert(path, leaf)),
    }
}
