//! Kubernetes objects, cut down to what the engine reads.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use compact_str::CompactString;
use litemap::LiteMap;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::name::Name;
use crate::api::{self, Kind};
use crate::finding::Place;

/// A sorted list. Most objects have one or two keys, and a B-tree would take half a kilobyte for them.
pub type Map<V> = LiteMap<String, V>;
pub type Data = Map<Arc<str>>;

/// The items of a JSON array. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Any object as the API server sends it or a file holds it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub metadata: Meta,
    #[serde(deserialize_with = "text_map")]
    pub data: Data,
    #[serde(deserialize_with = "text_map")]
    pub binary_data: Data,
    #[serde(deserialize_with = "text_map")]
    pub string_data: Data,
    #[serde(deserialize_with = "or_default")]
    pub immutable: bool,
    pub spec: Value,
    pub status: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub generate_name: String,
    #[serde(deserialize_with = "or_default")]
    pub namespace: String,
    #[serde(deserialize_with = "or_default")]
    pub uid: String,
    #[serde(deserialize_with = "or_default")]
    pub resource_version: String,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "labels")]
    pub labels: Map<String>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Box<[Owner]>,
    /// The field manager that wrote last, for the audit trail.
    #[serde(skip)]
    pub last_writer: Option<Box<str>>,
    /// The size of every annotation but the mark, which has to fit beside them.
    #[serde(skip)]
    pub other_annotation_bytes: usize,
    /// Whether it was read from the user's files and not from a cluster.
    #[serde(skip)]
    pub from_file: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Meta {
    pub fn name(&self) -> Name {
        Name::new(&self.namespace, if self.name.is_empty() { &self.generate_name } else { &self.name })
    }

    /// The length of each text of which a user can add any number.
    fn field_lengths(&self) -> impl Iterator<Item = usize> {
        let labels = self.labels.iter().map(|(label, value)| label.len() + value.len());
        let annotations = self.annotations.ours.iter().map(|(_, value)| value.len());
        let owners = self.owner_references.iter().map(|owner| owner.kind.len() + owner.name.len() + owner.uid.len());
        labels.chain(annotations).chain(owners).chain(self.finalizers.iter().map(String::len))
    }

    pub fn deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Sorts older objects first, and one that does not exist yet last.
    pub fn age(&self) -> &str {
        self.creation_timestamp.as_deref().unwrap_or("~")
    }
}

/// Our own annotations. The rest, such as kubectl's copy of the whole object, are never held.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations {
    ours: Vec<(&'static str, String)>,
    /// Whether there is any annotation at all, which a JSON patch has to know.
    pub any: bool,
}

impl Annotations {
    const OURS: [&'static str; 5] = [api::MANAGED_BY, api::WATCHED_BY, api::CHANGED_BY, api::BREAK_GLASS, api::MARK];

    pub fn get(&self, name: &str) -> Option<&str> {
        self.ours.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_str())
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Annotations::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<CompactString>()? {
            self.any = true;
            match Self::OURS.iter().find(|ours| **ours == key) {
                Some(ours) => {
                    // Thousands of objects are held, and most have two of these.
                    self.ours.reserve_exact(1);
                    self.ours.push((ours, map.next_value()?));
                }
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map<String>, D::Error> {
    deserializer.deserialize_any(Pairs(PhantomData)).map(|pairs| sorted(pairs.into_iter()))
}

/// The API server stores a null value as an empty string.
fn text_map<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Data, D::Error> {
    let pairs = deserializer.deserialize_any(Pairs::<Option<Arc<str>>>(PhantomData))?;
    Ok(sorted(pairs.into_iter().map(|(key, text)| (key, text.unwrap_or_default()))))
}

/// Of two equal keys the last wins. Inserting one by one would take quadratic time.
fn sorted<V>(pairs: impl ExactSizeIterator<Item = (String, V)>) -> Map<V> {
    let mut map = Map::with_capacity(pairs.len());
    map.extend(pairs);
    map
}

/// Reads a map, or null, as it is written.
struct Pairs<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for Pairs<V> {
    type Value = Vec<(String, V)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of texts")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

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
    pub fn new(kind: Kind, mut manifest: Manifest) -> Self {
        let decoded_length = |base64: &Arc<str>| base64.trim_end_matches('=').len() * 3 / 4;
        let binary_bytes = manifest.binary_data.values().map(decoded_length).sum();
        let (data, binary) = kind.storage().read(&mut manifest);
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
        self.binary_bytes + self.data.values().map(|text| crate::bytes::len(text)).sum::<usize>()
    }

    /// A stub may hold any key.
    pub fn holds(&self, key: &str) -> bool {
        self.is_stub || self.data.contains_key(key) || self.binary.iter().any(|binary| binary == key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(|text| &**text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: Kind, json: &str) -> Object {
        Object::new(kind, serde_json::from_str(json).unwrap())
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
