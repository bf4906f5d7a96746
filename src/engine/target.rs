//! A MergeTarget with its defaults resolved and its rules compiled.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::policy::Policy;
use super::resource::Faults;
use super::{MERGE_TARGETS, Settings};
use crate::api::{Format, KeySpec, MergeTargetSpec, MergeTargetStatus};
use crate::finding::{Code, Finding, Place};
use crate::format::Merger;
use crate::format::aws_auth::List;
use crate::format::schema::Schema;
use crate::name::Name;
use crate::object::{Manifest, Meta, ObjectRef};

#[derive(Clone)]
pub struct Target {
    pub name: Name,
    pub meta: Meta,
    pub status: MergeTargetStatus,
    /// Shared between versions with one spec, so that verdicts on fragments can be reused.
    pub rules: Arc<Rules>,
}

pub struct Rules {
    pub spec: MergeTargetSpec,
    /// Absent if the spec names no object that it may write.
    pub object: Option<ObjectRef>,
    pub keys: BTreeMap<Arc<str>, Key>,
    pub policy: Policy,
    /// Why nothing can be merged.
    pub faults: Vec<Finding>,
    /// False for a spec that this release cannot read.
    pub readable: bool,
}

pub struct Key {
    pub format: Format,
    pub merger: Merger,
    pub init: Arc<str>,
    /// The key's field in the spec.
    field: Place,
    schema_text: String,
    trusted: bool,
    secret: bool,
    /// Compiled on first use, so that a slow one holds up only its own target.
    schema: OnceLock<Result<Option<Schema>, Finding>>,
}

impl Target {
    pub fn new(manifest: Manifest, settings: &Settings) -> Self {
        let name = manifest.metadata.name();
        let mut faults = Faults { place: Place::new(MERGE_TARGETS.kind, &name), settings, found: Vec::new() };
        let spec: Option<MergeTargetSpec> = faults.spec(manifest.spec);
        let object = spec
            .as_ref()
            .and_then(|spec| Some(ObjectRef { name: faults.reference("spec.target", &spec.target)?, kind: spec.kind }));
        let (readable, spec) = (spec.is_some(), spec.unwrap_or_default());
        faults.labels("spec.labels", &spec.labels);
        let target = object.clone().unwrap_or(ObjectRef { kind: spec.kind, ..ObjectRef::default() });
        let keys = spec
            .data
            .iter()
            .map(|(key, key_spec)| (key.as_str().into(), Key::new(&target, key, key_spec, &mut faults)))
            .collect();
        let rules = Rules {
            policy: Policy::new(&spec.policy, &target.name.namespace),
            spec,
            object,
            keys,
            faults: faults.found,
            readable,
        };
        Self {
            name,
            meta: manifest.metadata,
            status: serde_json::from_value(manifest.status).unwrap_or_default(),
            rules: Arc::new(rules),
        }
    }

    pub fn place(&self) -> Place {
        Place::new(MERGE_TARGETS.kind, &self.name)
    }
}

impl Rules {
    pub fn grants_access(&self) -> bool {
        self.keys.values().any(|key| List::of(key.format).is_some())
    }
}

impl Key {
    fn new(target: &ObjectRef, key: &str, spec: &KeySpec, faults: &mut Faults<'_>) -> Self {
        let field = format!("spec.data.{key}");
        faults.key(&field, key);
        let fallback = if spec.json_schema.trim().is_empty() { Format::Text } else { Format::Yaml };
        let format =
            spec.format.or_else(|| target.kind.storage().default_format(&target.name, key)).unwrap_or(fallback);
        if !target.kind.storage().accepts(format) {
            faults.add(
                Code::InvalidSpec,
                &format!("{field}.format"),
                format!("a {} cannot have the format {format:?}", target.kind.name()),
            );
        }
        Self {
            format,
            merger: Merger::of(format),
            init: spec.init.as_str().into(),
            field: faults.place.key(field),
            schema_text: spec.json_schema.clone(),
            trusted: faults.settings.is_admin(&faults.place.object.namespace),
            secret: target.kind.is_secret(),
            schema: OnceLock::new(),
        }
    }

    /// The place of one of the key's own fields, such as `init`.
    pub fn place(&self, field: &str) -> Place {
        self.field.key(format!("{}.{field}", self.field.key.as_deref().unwrap_or_default()))
    }

    pub fn schema(&self) -> Result<Option<&Schema>, &Finding> {
        let compile = || {
            Schema::compile(&self.schema_text, self.trusted, self.secret)
                .map_err(|finding| finding.at(&self.place("jsonSchema")))
        };
        self.schema.get_or_init(compile).as_ref().map(Option::as_ref)
    }

    /// Ownership of entries cannot be carried over to another format, nor the other way.
    pub fn format_change(&self, from: Format) -> Option<Finding> {
        let whole = |merger: &Merger| matches!(merger, Merger::Whole(_));
        let message = format!(
            "the format cannot change from {from:?} to {:?} in place; remove the key from spec.data, then add it again",
            self.format
        );
        (from != self.format && !(whole(&self.merger) && whole(&Merger::of(from))))
            .then(|| Finding::error(Code::FormatChange, message).at(&self.place("format")))
    }

    /// The schema, if it says anything about the merged value as a whole.
    pub fn whole_schema(&self) -> Option<&Schema> {
        self.schema().ok().flatten().filter(|schema| schema.constrains_whole)
    }

    /// Whether judging a small fragment takes the same short time however much is merged.
    pub fn is_light(&self) -> bool {
        let light_schema =
            self.schema_text.is_empty() || matches!(self.schema.get(), Some(Ok(Some(schema))) if schema.is_light());
        light_schema && matches!(self.merger, Merger::Entries(_))
    }
}
