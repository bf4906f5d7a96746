//! Who is really mapped to what: the mappings that a caller can reach, after shadowing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::grant::{Grant, Mapping};

/// By identity. For a reachable mapping, that is also what the authenticator looks up.
pub struct MappingTable<M>(BTreeMap<Arc<str>, Arc<M>>);

type BeforeAndAfter<'a, M> = (Option<&'a Arc<M>>, Option<&'a Arc<M>>);

impl<M: Mapping> MappingTable<M> {
    /// Of two mappings for one ARN the last wins, and a role wins over a user.
    pub fn new<'a>(mappings: impl IntoIterator<Item = &'a Arc<M>>) -> Self
    where
        M: 'a,
    {
        let mut reachable = Vec::new();
        for mapping in mappings {
            if let Some(grant) = mapping.grant().filter(|grant| !grant.arn.is_empty() && grant.is_reachable()) {
                reachable.push((mapping.identity().clone(), grant.list, mapping.clone()));
            }
        }
        // Of equal keys a map keeps the last, and sorting keeps the order within a list.
        reachable.sort_by_key(|(_, list, _)| Reverse(*list));
        Self(reachable.into_iter().map(|(identity, _, mapping)| (identity, mapping)).collect())
    }

    pub fn get(&self, identity: &str) -> Option<&Arc<M>> {
        self.0.get(identity)
    }

    pub fn grant(&self, identity: &str) -> Option<&Grant> {
        self.0.get(identity)?.grant()
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Arc<M>> {
        self.0.values()
    }

    /// The mappings whose grants pass `test`.
    pub fn matching(&self, test: fn(&Grant) -> bool) -> impl DoubleEndedIterator<Item = &Arc<M>> {
        self.entries().filter(move |mapping| mapping.grant().is_some_and(test))
    }

    /// Each principal whose access differs, with its mapping here and in `after`.
    pub fn changes<'a>(&'a self, after: &'a Self) -> Vec<BeforeAndAfter<'a, M>> {
        let mut changes = Vec::new();
        for (identity, old) in &self.0 {
            let new = after.get(identity);
            if !new.is_some_and(|new| Arc::ptr_eq(old, new) || give_the_same(old, new)) {
                changes.push((Some(old), new));
            }
        }
        for (identity, new) in &after.0 {
            if self.get(identity).is_none() {
                changes.push((None, Some(new)));
            }
        }
        changes.sort_by_key(|(old, new)| old.or(*new).map(|mapping| mapping.identity()));
        changes
    }
}

fn give_the_same(a: &impl Mapping, b: &impl Mapping) -> bool {
    a.grant().zip(b.grant()).is_some_and(|(a, b)| a.gives_the_same(b))
}

impl<M> Clone for MappingTable<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Default for MappingTable<M> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}
