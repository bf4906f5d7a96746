//! How one key of a target is read, checked and merged.

use std::sync::Arc;

use super::faults::Faults;
use super::schemas::Schemas;
use crate::api::{ClassSpec, Format, KeySpec};
use crate::engine::record::KeyRecord;
use crate::finding::{Code, Finding};
use crate::format::Merger;
use crate::format::schema::{Schema, TenantSchema};
use crate::k8s::{ObjectRef, Place};

pub struct KeyRules {
    pub format: Format,
    pub merger: Merger,
    pub init: Arc<str>,
    /// `init` replaces the content that the key had before it was first merged into.
    pub forces_init: bool,
    /// The text of a key that the spec sets outright, and that no fragment feeds.
    pub fixed: Option<Arc<str>>,
    provider: String,
    /// The key's field in the spec.
    field: Place,
    /// Its schemas' position among its MergeTarget's.
    pub(super) schema: Option<(Arc<Schemas>, usize)>,
}

impl KeyRules {
    pub(super) fn new(
        target: &ObjectRef,
        key: &str,
        spec: &KeySpec,
        class: &ClassSpec,
        faults: &mut Faults<'_>,
    ) -> Self {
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
            forces_init: spec.force_init,
            field: faults.place.key(field),
            schema: None,
        }
    }

    pub(super) fn fixed(text: String, place: &Place) -> Self {
        let format = Format::Text;
        let merger = Merger::of(Format::Text, &ClassSpec::default());
        Self {
            format,
            merger,
            init: "".into(),
            forces_init: false,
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

    /// Its `jsonSchema`. Fails if that or its `tenantSchema` does not compile.
    pub fn schema(&self) -> Result<Option<&Schema>, &Finding> {
        let Some((schemas, index)) = &self.schema else { return Ok(None) };
        Ok(schemas.get(*index)?.merged.as_ref())
    }

    /// Ask [`Self::schema`] first, since one that does not compile is `None` here.
    pub fn tenant_schema(&self) -> Option<&TenantSchema> {
        let (schemas, index) = self.schema.as_ref()?;
        schemas.get(*index).ok()?.tenant.as_ref()
    }

    /// Ownership of entries cannot be carried over to another format, nor the other way.
    pub fn format_change(&self, from: &KeyRecord) -> Option<Finding> {
        let is_same = from.format == self.format && from.provider == self.provider;
        let is_whole = |merger: &Merger| matches!(merger, Merger::Whole(_));
        if is_same || (is_whole(&self.merger) && is_whole(&from.merger())) {
            return None;
        }
        let message = "the format or provider cannot change in place while entries are merged; remove the key from spec.data, or delete this object, first";
        Some(Finding::error(Code::FormatChange, message).at(&self.place("format")))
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
        let mut findings = Vec::new();
        let mut plain = None;
        if let Merger::Entries(format) = &self.merger
            && self.has_whole_rules()
        {
            if format.entries_interact() {
                let clashes = format.check_target(text).into_iter().filter(|finding| finding.code == Code::Conflict);
                findings.extend(clashes.map(|finding| finding.line(0)));
            }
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
        is_compiled
            && self.schema().is_ok_and(|schema| schema.is_none_or(Schema::is_light))
            && self.tenant_schema().is_none_or(TenantSchema::is_light)
            && matches!(&self.merger, Merger::Entries(format) if !format.entries_interact())
    }
}
