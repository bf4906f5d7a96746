//! A key's `tenantSchema`, which describes one tenant's fragment.
//!
//! `{namespace}` can stand in a pattern or a key, so the schema has to be compiled for the namespace at hand. It is
//! checked in full once, and each namespace then gets a `quick` version. Only the last of those is kept, so memory
//! does not grow with the number of namespaces. A merge takes fragments by namespace, and so compiles once for each
//! namespace that has a changed one.

use std::sync::Arc;

use jsonschema::ValidationError;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::quick::{self, Matchers};
use super::{Errors, Limits, MOST_LISTED, Schema, described, description, invalid, read};
use crate::access::pattern::NAMESPACE;
use crate::finding::{Code, Finding, quote};
use crate::yaml::{self, Node};

const FIELD: &str = "tenantSchema";
/// Any review may have to compile a schema with `{namespace}` in it, so such a schema is kept small.
const ROOM_WITH_NAMESPACE: usize = 8 << 20;
const LONGEST_NAMESPACE: usize = 63;
const LONGEST_ECHOED: usize = 200;
/// The schema is also held as it was written.
const BYTES_PER_NODE: usize = 256;

type Compiled = Result<Arc<Schema>, Finding>;

pub struct TenantSchema {
    source: Value,
    limits: Limits,
    has_namespace: bool,
    bytes: usize,
    is_light: bool,
    /// The patterns that are the same for every namespace.
    shared: Matchers,
    /// The version that was used last, with its namespace. A failure is kept too, since it took as long.
    latest: Mutex<(String, Compiled)>,
}

pub struct Violation {
    /// The position of the list item that is to blame. `None` if the fragment as a whole is.
    pub item: Option<usize>,
    pub finding: Finding,
}

impl Violation {
    fn of_whole(finding: Finding) -> Self {
        Self { item: None, finding }
    }
}

impl TenantSchema {
    /// `None` for an empty text.
    pub fn compile(text: &str, mut limits: Limits) -> Result<Option<Self>, Finding> {
        let Some((node, source)) = read(text)? else { return Ok(None) };
        let held = node.nodes() * BYTES_PER_NODE + text.len();
        let has_namespace = source.to_string().contains(NAMESPACE);
        limits.room = limits.room.saturating_sub(held);
        if has_namespace {
            limits.room = limits.room.min(ROOM_WITH_NAMESPACE);
        }
        // The longest name takes the most memory, so that is what the MergeTarget pays for.
        let longest = "n".repeat(LONGEST_NAMESPACE);
        let sample = filled(&source, &longest).map_err(invalid)?;
        let mut schema = Schema::new(FIELD, sample.clone(), &node, limits)?;
        let mut bytes = schema.bytes();
        let is_light = !has_namespace && schema.is_light();
        let mut shared = Matchers::new();
        if has_namespace {
            (schema, shared) = quick::compile(FIELD, sample, limits, &shared).map_err(invalid)?;
            shared.retain(|pattern, _| !pattern.contains(&longest));
            bytes = bytes.max(schema.bytes());
        }
        let latest = Mutex::new((longest, Ok(Arc::new(schema))));
        Ok(Some(Self { source, limits, has_namespace, bytes: held + bytes, is_light, shared, latest }))
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether checking a small fragment is sure to be quick.
    pub fn is_light(&self) -> bool {
        self.is_light
    }

    /// Whether its top level has this keyword.
    pub fn has_keyword(&self, keyword: &str) -> bool {
        self.source.get(keyword).is_some()
    }

    /// Whether it takes a fragment without structure for YAML, and not for one string.
    pub fn reads_text_as_yaml(&self) -> bool {
        self.source["type"] == "array" || self.source["type"] == "object"
    }

    /// The violations in a fragment of a format without structure.
    pub fn check_text(&self, namespace: &str, text: &str) -> Vec<Violation> {
        if !self.reads_text_as_yaml() {
            return self.check(namespace, &Node::text(text));
        }
        match yaml::read_one(text) {
            Ok(Some(node)) => self.check(namespace, &node),
            Ok(None) => Vec::new(),
            Err(error) => vec![Violation::of_whole(error.into())],
        }
    }

    pub fn check(&self, namespace: &str, fragment: &Node) -> Vec<Violation> {
        self.try_check(namespace, fragment).unwrap_or_else(|refusal| vec![Violation::of_whole(refusal)])
    }

    fn try_check(&self, namespace: &str, fragment: &Node) -> Result<Vec<Violation>, Finding> {
        let schema = self.for_namespace(namespace)?;
        let value = schema.value_of(fragment)?;
        let Errors { found, is_complete } = schema.errors(&value)?;
        // Unless every faulty item is named, no item can be taken for a good one.
        let names_all = is_complete && found.len() <= MOST_LISTED;

        let mut violations = Vec::new();
        for error in found.iter().take(MOST_LISTED) {
            let is_short = error.instance().as_str().is_none_or(|text| text.len() <= LONGEST_ECHOED);
            let description = description(&self.source, error).map(|text| text.replace(NAMESPACE, namespace));
            let finding = described(schema.finding(error, fragment, is_short), description);
            let item = if names_all && value.is_array() { item_of(error) } else { None };
            violations.push(Violation { item, finding });
        }
        Ok(violations)
    }

    fn for_namespace(&self, namespace: &str) -> Compiled {
        let (latest_namespace, latest) = self.latest.lock().clone();
        if !self.has_namespace || latest_namespace == namespace {
            return latest;
        }
        let compiled = self.compile_for(namespace).map(Arc::new).map_err(|why| {
            let message = format!("with this namespace the MergeTarget's tenantSchema does not compile: {why}");
            Finding::error(Code::InvalidSchema, message)
        });
        *self.latest.lock() = (namespace.to_owned(), compiled.clone());
        compiled
    }

    fn compile_for(&self, namespace: &str) -> Result<Schema, String> {
        let (schema, _) = quick::compile(FIELD, filled(&self.source, namespace)?, self.limits, &self.shared)?;
        Ok(schema)
    }
}

fn item_of(error: &ValidationError<'_>) -> Option<usize> {
    error.instance_path().as_str().split('/').nth(1)?.parse().ok()
}

/// A copy with `namespace` in each string and each key. No namespace's name holds a character that is special in a pattern.
fn filled(value: &Value, namespace: &str) -> Result<Value, String> {
    match value {
        Value::String(text) => Ok(text.replace(NAMESPACE, namespace).into()),
        Value::Array(items) => items.iter().map(|item| filled(item, namespace)).collect(),
        Value::Object(_) if *value == json!({"namespace": null}) => {
            Err(format!("without quotes YAML reads {NAMESPACE} as a map; write \"{NAMESPACE}\""))
        }
        Value::Object(fields) => {
            let mut copy = Map::new();
            for (name, field) in fields {
                let name = name.replace(NAMESPACE, namespace);
                if copy.insert(name.clone(), filled(field, namespace)?).is_some() {
                    return Err(format!("two keys of one map become {}", quote(&name)));
                }
            }
            Ok(copy.into())
        }
        _ => Ok(value.clone()),
    }
}
