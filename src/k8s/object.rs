//! An object that can be a target or hold fragments, and its name and kind.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::{Data, Manifest, Meta};
use super::name::{Name, Place};
use crate::api::{self, Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(flatten)]
    pub name: Name,
    pub kind: Kind,
}

impl ObjectRef {
    pub fn aws_auth() -> Self {
        Self { kind: Kind::ConfigMap, name: Name::aws_auth() }
    }

    pub fn is_aws_auth(&self) -> bool {
        self.kind == Kind::ConfigMap && self.name.is_aws_auth()
    }

    pub fn place(&self) -> Place {
        Place::new(self.kind.name(), &self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}

/// An object that can be a target or hold fragments.
#[derive(Clone)]
pub struct Object {
    pub id: ObjectRef,
    pub meta: Meta,
    pub data: Data,
    /// Keys that hold something other than text.
    pub binary: Vec<String>,
    /// What those keys take of the object's 1 MiB.
    pub binary_bytes: usize,
    pub immutable: bool,
    /// What is left of its spec, if it has one, once the keys are taken out.
    pub spec: Value,
    /// About how much memory it takes when it is held whole.
    pub footprint: usize,
    /// Its keys were not kept, because its namespace has too much.
    pub is_stub: bool,
}

/// What an object, and each of its keys and labels, takes besides its text.
const OBJECT_BYTES: usize = 600;
const FIELD_BYTES: usize = 100;
/// What a stub keeps of its metadata.
const MOST_STUB_LABELS: usize = 64;
const LONGEST_STUB_ANNOTATION: usize = 4 << 10;

impl Object {
    /// `data` and `binary` are the keys that were taken out of `manifest`.
    pub fn new(kind: Kind, manifest: Manifest, data: Data, binary: Vec<String>, binary_bytes: usize) -> Self {
        let id = ObjectRef { kind, name: manifest.metadata.name() };
        let Manifest { metadata: meta, immutable, spec, .. } = manifest;
        let keys = data.iter().map(|(key, text)| key.len() + text.len()).chain(binary.iter().map(String::len));
        let footprint =
            OBJECT_BYTES + keys.chain(meta.field_lengths()).map(|length| FIELD_BYTES + length).sum::<usize>();
        Self { id, meta, data, binary, binary_bytes, immutable, spec, footprint, is_stub: false }
    }

    pub fn with_spec(&self, spec: Value) -> Self {
        Self {
            id: self.id.clone(),
            meta: self.meta.clone(),
            data: self.data.clone(),
            binary: self.binary.clone(),
            spec,
            ..*self
        }
    }

    /// Only what tells whether it is selected. Of very many labels, only those that `is_needed` stay.
    pub fn stub(&self, is_needed: impl Fn(&str) -> bool) -> Self {
        let mut meta = Meta { finalizers: Vec::new(), owner_references: Box::default(), ..self.meta.clone() };
        if meta.labels.len() > MOST_STUB_LABELS {
            meta.labels = meta.labels.into_iter().filter(|(label, _)| is_needed(label)).collect();
        }
        meta.annotations.ours.retain(|(_, value)| value.len() <= LONGEST_STUB_ANNOTATION);
        Self {
            id: self.id.clone(),
            meta,
            data: Data::new(),
            binary: Vec::new(),
            spec: Value::Null,
            is_stub: true,
            ..*self
        }
    }

    /// What counts towards its 1 MiB.
    pub fn size(&self) -> usize {
        self.binary_bytes + self.data.values().map(|text| crate::text::bytes::len(text)).sum::<usize>()
    }

    /// A stub may hold any key.
    pub fn holds(&self, key: &str) -> bool {
        self.is_stub || self.data.contains_key(key) || self.binary.iter().any(|binary| binary == key)
    }

    /// Whether a merge would make the same of either as a fragment. Our own annotations on it change nothing.
    pub fn is_the_same_fragment(&self, other: &Self) -> bool {
        let has_the_same = |name| self.meta.annotations.get(name) == other.meta.annotations.get(name);
        self.meta.uid == other.meta.uid
            && self.meta.labels == other.meta.labels
            && self.meta.deleting() == other.meta.deleting()
            && self.is_stub == other.is_stub
            && self.data == other.data
            && self.binary == other.binary
            && self.meta.annotations.unknown == other.meta.annotations.unknown
            && [api::EXPIRES, api::REASON, api::CHANGED_BY].into_iter().all(has_the_same)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(|text| &**text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: Kind, json: &str) -> Object {
        kind.object(serde_json::from_str(json).unwrap())
    }

    #[test]
    fn keys_are_found_in_any_order_and_the_last_of_two_wins() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let pairs: Vec<_> = (0..random.usize(..9)).map(|n| (random.char('a'..='e'), n.to_string())).collect();
            let map = pairs.iter().map(|(key, text)| format!(r#""{key}": "{text}""#)).collect::<Vec<_>>().join(",");
            let object =
                read(Kind::ConfigMap, &format!(r#"{{"metadata": {{"labels": {{{map}}}}}, "data": {{{map}}}}}"#));
            for key in 'a'..='e' {
                let last = pairs.iter().rfind(|pair| pair.0 == key).map(|pair| pair.1.as_str());
                let key = key.to_string();
                assert_eq!(
                    (object.text(&key), object.meta.labels.get(&key).map(String::as_str)),
                    (last, last),
                    "{map}"
                );
            }
            assert!(object.data.keys().is_sorted_by(|a, b| a < b), "{map}");
        }
    }

    #[test]
    fn null_is_an_empty_map_or_an_empty_text() {
        let object =
            read(Kind::ConfigMap, r#"{"metadata": {"labels": null}, "data": {"a": null}, "binaryData": null}"#);
        assert_eq!((object.meta.labels.len(), object.text("a"), object.binary.len()), (0, Some(""), 0));
    }

    #[test]
    fn string_data_goes_over_a_secrets_data() {
        let secret =
            read(Kind::Secret, r#"{"stringData": {"b": "new", "a": "x"}, "data": {"c": "eQ==", "b": "b2xk"}}"#);
        assert_eq!(["a", "b", "c"].map(|key| secret.text(key)), ["x", "new", "y"].map(Some));
    }
}
