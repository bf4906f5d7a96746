//! The schemas of one MergeTarget. They are compiled together on first use, so that they share one
//! bound on memory, and a slow one holds up only its own target.

use std::sync::OnceLock;

use crate::finding::Finding;
use crate::format::schema::Schema;
use crate::k8s::Place;

const TENANT_BYTES: usize = 24 << 20;
const TRUSTED_BYTES: usize = 96 << 20;

type Compiled = Result<Option<Schema>, Finding>;

pub struct Schemas {
    /// Each with the place of its field.
    texts: Vec<(String, Place)>,
    trusted: bool,
    secret: bool,
    compiled: OnceLock<Vec<Compiled>>,
}

impl Schemas {
    pub fn new(texts: Vec<(String, Place)>, trusted: bool, secret: bool) -> Self {
        Self { texts, trusted, secret, compiled: OnceLock::new() }
    }

    pub fn get(&self, index: usize) -> Result<Option<&Schema>, &Finding> {
        self.compiled.get_or_init(|| self.compile())[index].as_ref().map(Option::as_ref)
    }

    pub fn is_compiled(&self) -> bool {
        self.texts.is_empty() || self.compiled.get().is_some()
    }

    /// About how much memory they hold. Nothing, until they are compiled.
    pub fn bytes(&self) -> usize {
        self.compiled.get().into_iter().flatten().flatten().flatten().map(Schema::bytes).sum()
    }

    fn compile(&self) -> Vec<Compiled> {
        let mut room = if self.trusted { TRUSTED_BYTES } else { TENANT_BYTES };
        let mut all = Vec::new();
        for (text, place) in &self.texts {
            let compiled = Schema::compile(text, self.trusted, self.secret, room).map_err(|finding| finding.at(place));
            room = room.saturating_sub(compiled.iter().flatten().map(Schema::bytes).sum());
            all.push(compiled);
        }
        all
    }
}
