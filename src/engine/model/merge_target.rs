//! A MergeTarget with its defaults resolved and its rules compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::resource::{Faults, MERGE_TARGETS};
use super::schemas::Schemas;
use super::snapshot::Settings;
use crate::access::{Policy, policy};
use crate::api::{ClassSpec, Format, KeySpec, MergeTargetSpec, MergeTargetStatus};
use crate::engine::record::KeyRecord;
use crate::finding::{Code, Finding, Place};
use crate::format::Merger;
use crate::format::aws_auth::List;
use crate::format::schema::Schema;
use crate::json_size;
use crate::k8s::{Manifest, Meta, Name, ObjectRef};

const MOST_KEYS_PER_TENANT_TARGET: usize = 1000;

#[derive(Clone)]
pub struct MergeTarget {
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
    pub keys: BTreeMap<Arc<str>, KeyRules>,
    pub schemas: Arc<Schemas>,
    pub policy: Policy,
    /// About how much memory the spec takes.
    pub spec_bytes: usize,
    /// Items of the policy that can never match. They stop no merge, or a slip would stop revocations.
    pub policy_findings: Vec<Finding>,
    /// Why nothing can be merged.
    pub faults: Vec<Finding>,
    /// Fields to set in the target's spec.
    pub target_spec: BTreeMap<&'static str, String>,
    pub warnings: Vec<Finding>,
    /// False for a spec that this release cannot read.
    pub readable: bool,
}

pub struct KeyRules {
    pub format: Format,
    pub merger: Merger,
    pub init: Arc<str>,
    /// The text of a key that the spec sets outright, and that no fragment feeds.
    pub fixed: Option<Arc<str>>,
    provider: String,
    /// The key's field in the spec.
    field: Place,
    /// Its schema's position among its MergeTarget's.
    schema: Option<(Arc<Schemas>, usize)>,
}

impl MergeTarget {
    pub fn new(manifest: Manifest, settings: &Settings) -> Self {
        let name = manifest.metadata.name();
        let mut faults = Faults { place: Place::new(MERGE_TARGETS.kind, &name), settings, found: Vec::new() };
        let trusted = settings.is_admin(&name.namespace);
        let spec_bytes = json_size::in_memory(manifest.spec.to_string().as_bytes());
        let keys = manifest.spec["data"].as_object().map_or(0, |keys| keys.len());
        let spec: Option<MergeTargetSpec> = if !trusted && keys > MOST_KEYS_PER_TENANT_TARGET {
            let message =
                format!("outside an admin namespace it may have {MOST_KEYS_PER_TENANT_TARGET} keys; remove some");
            faults.add(Code::InvalidSpec, "spec.data", message);
            None
        } else {
            faults.spec(manifest.spec)
        };
        let object = spec
            .as_ref()
            .and_then(|spec| Some(ObjectRef { name: faults.reference("spec.target", &spec.target)?, kind: spec.kind }));
        let (readable, spec) = (spec.is_some(), spec.unwrap_or_default());
        faults.labels("spec.labels", &spec.labels);
        let target = object.clone().unwrap_or(ObjectRef { kind: spec.kind, ..ObjectRef::default() });
        let class = spec.secret_provider_class.clone().unwrap_or_default();
        let mut keys: BTreeMap<_, _> = spec
            .data
            .iter()
            .map(|(key, key_spec)| (key.as_str().into(), KeyRules::new(&target, key, key_spec, &class, &mut faults)))
            .collect();
        let schemas = share_schemas(&spec, &mut keys, trusted);
        let frame = spec.kind.storage().frame(&spec, &settings.azure_client_id, &faults.place);
        keys.extend(frame.fixed.into_iter().map(|(key, text)| (key.into(), KeyRules::fixed(text, &faults.place))));
        let (errors, warnings): (Vec<_>, _) = frame.findings.into_iter().partition(Finding::is_error);
        faults.found.extend(errors);
        let rules = Rules {
            policy: Policy::new(&spec.policy, &target.name.namespace),
            policy_findings: policy::check_spec(&spec.policy, &faults.place),
            spec,
            spec_bytes,
            object,
            keys,
            schemas,
            faults: faults.found,
            target_spec: frame.spec,
            warnings,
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

fn share_schemas(spec: &MergeTargetSpec, keys: &mut BTreeMap<Arc<str>, KeyRules>, trusted: bool) -> Arc<Schemas> {
    let mut with_schema: Vec<_> =
        spec.data.values().zip(keys.values_mut()).filter(|(spec, _)| !spec.json_schema.is_empty()).collect();
    let texts = with_schema.iter().map(|(spec, key)| (spec.json_schema.clone(), key.place("jsonSchema"))).collect();
    let schemas = Arc::new(Schemas::new(texts, trusted, spec.kind.is_secret()));
    for (index, (_, key)) in with_schema.iter_mut().enumerate() {
        key.schema = Some((schemas.clone(), index));
    }
    schemas
}

impl Rules {
    pub fn grants_access(&self) -> bool {
        self.keys.values().any(|key| List::of(key.format).is_some())
    }
}

impl KeyRules {
    fn new(target: &ObjectRef, key: &str, spec: &KeySpec, class: &ClassSpec, faults: &mut Faults<'_>) -> Self {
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
            merger: Merger::of(format, class),
            fixed: None,
            provider: class.provider.clone(),
            init: spec.init.as_str().into(),
            field: faults.place.key(field),
            schema: None,
        }
    }

    fn fixed(text: String, place: &Place) -> Self {
        let (format, merger) = (Format::Text, Merger::of(Format::Text, &ClassSpec::default()));
        Self {
            format,
            merger,
            init: "".into(),
            fixed: Some(text.into()),
            provider: String::new(),
            field: place.clone(),
            schema: None,
        }
    }

    pub fn new_record(&self, first: Option<Arc<str>>) -> KeyRecord {
        KeyRecord::new(self.format, &self.provider, first)
    }

    /// The place of one of the key's own fields, such as `init`.
    pub fn place(&self, field: &str) -> Place {
        self.field.key(format!("{}.{field}", self.field.key.as_deref().unwrap_or_default()))
    }

    pub fn schema(&self) -> Result<Option<&Schema>, &Finding> {
        self.schema.as_ref().map_or(Ok(None), |(schemas, index)| schemas.get(*index))
    }

    /// Ownership of entries cannot be carried over to another format, nor the other way.
    pub fn format_change(&self, from: &KeyRecord) -> Option<Finding> {
        let whole = |merger: &Merger| matches!(merger, Merger::Whole(_));
        let same = (from.format, &from.provider) == (self.format, &self.provider);
        let message = "the format or provider cannot change in place while entries are merged; remove the key from spec.data, or delete this object, first";
        (!(same || (whole(&self.merger) && whole(&from.merger()))))
            .then(|| Finding::error(Code::FormatChange, message).at(&self.place("format")))
    }

    fn whole_schema(&self) -> Option<&Schema> {
        self.schema().ok().flatten().filter(|schema| schema.constrains_whole || self.format == Format::Text)
    }

    /// Whether good fragments can still merge into a bad value.
    pub fn has_whole_rules(&self) -> bool {
        self.whole_schema().is_some() || matches!(&self.merger, Merger::Entries(format) if format.entries_interact())
    }

    /// What is wrong with a merged text that no single fragment is to blame for.
    pub fn check_whole(&self, text: &str) -> Vec<Finding> {
        let (mut findings, mut plain) = (Vec::new(), None);
        if let Merger::Entries(format) = &self.merger
            && self.has_whole_rules()
        {
            let clashes = format
                .entries_interact()
                .then(|| format.check_target(text))
                .into_iter()
                .flatten()
                .filter(|finding| finding.code == Code::Conflict);
            findings.extend(clashes.map(|finding| finding.line(0)));
            plain = format.as_plain_list(text);
        }
        let text = plain.as_deref().unwrap_or(text);
        // Text has no parts to charge, since only the joined text need be YAML.
        let check = if self.format == Format::Text { Schema::check_text } else { Schema::check_whole };
        let broken = self.whole_schema().into_iter().flat_map(|schema| check(schema, text));
        findings.extend(broken.map(|finding| Finding { code: Code::SchemaWhole, line: None, ..finding }));
        findings
    }

    /// Whether judging a small fragment takes the same short time however much is merged.
    pub fn is_light(&self) -> bool {
        let is_compiled = self.schema.as_ref().is_none_or(|(schemas, _)| schemas.is_compiled());
        let light_schema = is_compiled && self.schema().is_ok_and(|schema| schema.is_none_or(Schema::is_light));
        light_schema && matches!(&self.merger, Merger::Entries(format) if !format.entries_interact())
    }
}
