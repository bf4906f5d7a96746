//! The texts of a target that a merge has parsed, so that the next merge need not parse them again.

use std::sync::Arc;

use crate::engine::model::Rules;
use crate::format::{Entry, Listing};

pub struct ParsedTexts {
    rules: Arc<Rules>,
    /// Each with the name of its key and its text.
    listings: Vec<(Arc<str>, Arc<str>, Arc<Listing>)>,
    /// The same for keys without entries, of which it only matters that they parse.
    wholes: Vec<(Arc<str>, Arc<str>)>,
}

impl ParsedTexts {
    pub fn new(rules: &Arc<Rules>) -> Self {
        Self { rules: rules.clone(), listings: Vec::new(), wholes: Vec::new() }
    }

    pub fn add_listing(&mut self, key: &Arc<str>, text: Arc<str>, listing: Arc<Listing>) {
        self.listings.push((key.clone(), text, listing));
    }

    pub fn add_whole(&mut self, key: &Arc<str>, text: Arc<str>) {
        self.wholes.push((key.clone(), text));
    }

    /// The entries in `text`, if it was read for this key in the way that `rules` would read it.
    pub fn listing(&self, rules: &Rules, key: &str, text: &str) -> Option<Arc<Listing>> {
        let is_same_format = self.rules.keys.get(key)?.format == rules.keys.get(key)?.format;
        if !is_same_format || self.rules.spec.secret_provider_class != rules.spec.secret_provider_class {
            return None;
        }
        let (.., listing) = self.listings.iter().find(|(name, read, _)| &**name == key && &**read == text)?;
        Some(listing.clone())
    }

    pub fn has_whole(&self, rules: &Arc<Rules>, key: &str, text: &str) -> bool {
        Arc::ptr_eq(&self.rules, rules) && self.wholes.iter().any(|(name, read)| &**name == key && &**read == text)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.listings.iter().flat_map(|(.., listing)| &listing.entries)
    }
}
