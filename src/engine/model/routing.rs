//! Which fragment goes into which key. The merge asks from the key's side, and admission from the object's.

use std::sync::Arc;

use super::key_rules::KeyRules;
use super::merge_source::{MergeSource, NotFed};
use super::merge_target::MergeTarget;
use super::snapshot::Snapshot;
use crate::access::List;
use crate::engine::record::FragmentId;
use crate::finding::{quote, suggest};
use crate::k8s::{Name, Object};

/// One fragment of a key.
pub struct Selection<'a> {
    pub id: FragmentId,
    pub object: &'a Arc<Object>,
    /// The source through which it is read, and so decrypted.
    pub reader: &'a MergeSource,
    /// All the sources that select it.
    pub sources: Vec<&'a Name>,
}

/// One key that an object holds a fragment for.
pub struct Destination<'a> {
    /// The source through which the fragment is read, and so decrypted.
    pub reader: &'a MergeSource,
    pub target: &'a Arc<MergeTarget>,
    pub key: &'a KeyRules,
}

impl Snapshot {
    /// Each fragment for one key of `target` once, by namespace and name.
    pub fn selections<'a>(&'a self, target: &'a MergeTarget, key: &str) -> Vec<Selection<'a>> {
        let mut found = Vec::new();
        for source in self.feeding(target).filter(|source| &*source.target_key == key) {
            for object in self.selected(source) {
                let id = FragmentId { object: object.id.clone(), key: source.key.clone() };
                found.push(Selection { id, object, reader: source, sources: vec![&source.name] });
            }
        }
        // Each source's objects are in order already, so this takes little more than one pass.
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|repeat, first| {
            if repeat.id != first.id {
                return false;
            }
            first.sources.append(&mut repeat.sources);
            first.reader = MergeSource::reader(first.reader, repeat.reader);
            true
        });
        found
    }

    /// Where each fragment in `object` goes, once for each fragment and key.
    pub fn destinations<'a>(&'a self, object: &'a Object) -> Vec<Destination<'a>> {
        let mut found: Vec<Destination<'a>> = Vec::new();
        for source in self.selecting(object) {
            let Ok(destination) = self.destination(source) else { continue };
            let is_same = |other: &Destination<'_>| {
                other.target.name == destination.target.name
                    && other.reader.target_key == source.target_key
                    && other.reader.key == source.key
            };
            match found.iter_mut().find(|other| is_same(other)) {
                Some(first) => first.reader = MergeSource::reader(first.reader, source),
                None => found.push(destination),
            }
        }
        found
    }

    /// The keys of an aws-auth fragment's object that hold mappings too, and that no source reads.
    pub fn unread_keys<'a>(&self, object: &'a Object) -> Vec<&'a str> {
        if object.data.len() < 2 {
            return Vec::new();
        }
        let sources: Vec<_> = self.selecting(object).collect();
        let feeds_mappings = |source: &&Arc<MergeSource>| {
            self.destination(source).is_ok_and(|destination| List::of(destination.key.format).is_some())
        };
        if !sources.iter().any(feeds_mappings) {
            return Vec::new();
        }
        let mut unread = Vec::new();
        for (key, text) in &object.data {
            if !sources.iter().any(|source| *source.key == **key) && holds_mappings(key, text) {
                unread.push(key.as_str());
            }
        }
        unread
    }

    /// The key that a source feeds, or why there is none.
    pub fn destination<'a>(&'a self, source: &'a MergeSource) -> Result<Destination<'a>, String> {
        let name = source.merge_target.as_ref().ok_or("the MergeSource names no MergeTarget")?;
        let target = self.targets.get(name).ok_or_else(|| format!("the MergeTarget {name} does not exist yet"))?;
        match source.key_in(target) {
            Err(NotFed::NoSuchKey) => {
                let suggestion = suggest(&source.target_key, target.rules.keys.keys().map(|key| &**key));
                Err(format!("the MergeTarget {name} has no key {} in spec.data{suggestion}", quote(&source.target_key)))
            }
            _ if !self.target_works(target) => Err(format!("the MergeTarget {name} is invalid")),
            Err(NotFed::WouldLeak) => Err(format!(
                "the MergeTarget {name} writes a {}, and Secrets and decrypted values go only into a Secret",
                target.rules.spec.kind.name()
            )),
            Ok(key) => Ok(Destination { reader: source, target, key }),
        }
    }
}

/// It does not parse the text, because this is asked often, and of texts that no budget has paid for.
fn holds_mappings(key: &str, text: &str) -> bool {
    if List::of_key(key).is_some() {
        return !matches!(text.trim(), "" | "[]");
    }
    text.contains("arn:aws") && (text.contains("rolearn") || text.contains("userarn"))
}
