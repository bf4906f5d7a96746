//! The files that the entries of one key mount. No two may have one name, and none may be another's folder.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::finding::quote;

/// Each name ends in a slash here, so two clash exactly if one begins with the other. No two in the
/// map clash, which leaves only a new name's two neighbours to be looked at.
pub struct Mounts<Owner>(BTreeMap<String, Owner>);

pub struct Clash<'a, Owner> {
    pub owner: &'a Owner,
    /// The cause and the fix.
    pub message: String,
}

impl<Owner> Mounts<Owner> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn clash(&self, name: &str) -> Option<Clash<'_, Owner>> {
        let new = format!("{name}/");
        let before = self.0.range::<str, _>((Bound::Unbounded, Bound::Included(new.as_str()))).next_back();
        let after = self.0.range::<str, _>((Bound::Excluded(new.as_str()), Bound::Unbounded)).next();
        let mut neighbours = before.into_iter().chain(after);
        let (taken, owner) = neighbours.find(|(taken, _)| taken.starts_with(&new) || new.starts_with(*taken))?;
        let cause = if *taken == new {
            format!("two objects are mounted as the file {}", quote(name))
        } else {
            let other = quote(taken.trim_end_matches('/'));
            format!("the files {} and {other} cannot both be mounted, as one is the other's folder", quote(name))
        };
        Some(Clash { owner, message: format!("{cause}; give one of them another name or an alias") })
    }

    /// A name that clashes stays with its first owner.
    pub fn add(&mut self, name: &str, owner: Owner) {
        if self.clash(name).is_none() {
            self.0.insert(format!("{name}/"), owner);
        }
    }
}
