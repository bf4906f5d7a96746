//! The schemas of one MergeTarget. They are compiled together on first use, so that they share one
//! bound on memory, and a slow one holds up only its own target.

use std::sync::OnceLock;

use crate::finding::Finding;
use crate::format::schema::{Limits, Schema, TenantSchema};
use crate::k8s::Place;

const TENANT_BYTES: usize = 24 << 20;
const TRUSTED_BYTES: usize = 96 << 20;

/// One key's schemas as the spec gives them, each with the place of its field.
pub struct SchemaTexts {
    pub merged: (String, Place),
    pub tenant: (String, Place),
}

#[derive(Default)]
pub struct KeySchemas {
    pub merged: Option<Schema>,
    pub tenant: Option<TenantSchema>,
}

impl KeySchemas {
    fn compile(texts: &SchemaTexts, mut limits: Limits) -> Result<Self, Finding> {
        let mut schemas = Self::default();
        let (text, place) = &texts.merged;
        schemas.merged = Schema::compile(text, limits).map_err(|finding| finding.at(place))?;
        limits.room = limits.room.saturating_sub(schemas.bytes());
        let (text, place) = &texts.tenant;
        schemas.tenant = TenantSchema::compile(text, limits).map_err(|finding| finding.at(place))?;
        Ok(schemas)
    }

    fn bytes(&self) -> usize {
        self.merged.as_ref().map_or(0, Schema::bytes) + self.tenant.as_ref().map_or(0, TenantSchema::bytes)
    }
}

pub struct Schemas {
    texts: Vec<SchemaTexts>,
    trusted: bool,
    secret: bool,
    compiled: OnceLock<Vec<Result<KeySchemas, Finding>>>,
}

impl Schemas {
    pub fn new(texts: Vec<SchemaTexts>, trusted: bool, secret: bool) -> Self {
        Self { texts, trusted, secret, compiled: OnceLock::new() }
    }

    pub fn get(&self, index: usize) -> Result<&KeySchemas, &Finding> {
        self.compiled.get_or_init(|| self.compile())[index].as_ref()
    }

    pub fn is_compiled(&self) -> bool {
        self.texts.is_empty() || self.compiled.get().is_some()
    }

    /// About how much memory they hold. Nothing, until they are compiled.
    pub fn bytes(&self) -> usize {
        self.compiled.get().into_iter().flatten().flatten().map(KeySchemas::bytes).sum()
    }

    fn compile(&self) -> Vec<Result<KeySchemas, Finding>> {
        let room = if self.trusted { TRUSTED_BYTES } else { TENANT_BYTES };
        let mut limits = Limits { trusted: self.trusted, secret: self.secret, room };
        let mut all = Vec::new();
        for texts in &self.texts {
            let compiled = KeySchemas::compile(texts, limits);
            limits.room = limits.room.saturating_sub(compiled.as_ref().map_or(0, KeySchemas::bytes));
            all.push(compiled);
        }
        all
    }
}
