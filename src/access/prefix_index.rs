//! Finds, among thousands of patterns, the few that a text could match.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

pub struct PrefixIndex<T> {
    by_prefix: BTreeMap<String, Vec<T>>,
    /// The lengths that the prefixes have. There are few different ones.
    lengths: BTreeSet<usize>,
}

impl<T> PrefixIndex<T> {
    pub fn insert(&mut self, prefix: &str, item: T) {
        self.lengths.insert(prefix.len());
        self.by_prefix.entry(prefix.to_owned()).or_default().push(item);
    }

    /// The items under each prefix of `text`, and under `text` itself.
    pub fn at_start_of<'a>(&'a self, text: &str) -> impl Iterator<Item = &'a T> {
        let prefixes = self.lengths.range(..=text.len()).filter_map(|length| text.get(..*length));
        prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten()
    }

    /// The items under each longer prefix that begins with `text`.
    pub fn beyond<'a>(&'a self, text: &str) -> impl Iterator<Item = &'a T> {
        let later = self.by_prefix.range::<str, _>((Bound::Excluded(text), Bound::Unbounded));
        later.take_while(move |(prefix, _)| prefix.starts_with(text)).flat_map(|(_, items)| items)
    }
}

impl<T> Default for PrefixIndex<T> {
    fn default() -> Self {
        Self { by_prefix: BTreeMap::new(), lengths: BTreeSet::new() }
    }
}
