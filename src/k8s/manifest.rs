//! Reads any object as the API server sends it, keeping only the fields that the engine needs.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use compact_str::CompactString;
use litemap::LiteMap;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::name::Name;
use crate::api;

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
    // Only roles and bindings have the rest.
    pub rules: Value,
    pub aggregation_rule: Value,
    pub subjects: Value,
    pub role_ref: Value,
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
    pub owner_references: Box<[OwnerReference]>,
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
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Meta {
    pub fn name(&self) -> Name {
        Name::new(&self.namespace, if self.name.is_empty() { &self.generate_name } else { &self.name })
    }

    /// The length of each text of which a user can add any number.
    pub(super) fn field_lengths(&self) -> impl Iterator<Item = usize> {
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
    pub(super) ours: Vec<(&'static str, String)>,
    /// The first few names that look like ours and mean nothing. Slips for the expiry come first.
    pub unknown: Vec<Box<str>>,
    /// Whether there is any annotation at all, which a JSON patch has to know.
    pub any: bool,
}

impl Annotations {
    const OURS: [&'static str; 8] = [
        api::MANAGED_BY,
        api::WATCHED_BY,
        api::CHANGED_BY,
        api::BREAK_GLASS,
        api::MARK,
        api::EXPIRES,
        api::REASON,
        api::STATUS,
    ];

    const MOST_UNKNOWN: usize = 5;

    fn note_if_unknown(&mut self, name: &str) {
        // The API server allows no longer name.
        if !api::is_meant_for_us(name) || api::ANNOTATIONS.contains(&name) || name.len() > 317 {
            return;
        }
        let position = if api::is_meant_as_expires(name) { 0 } else { self.unknown.len() };
        self.unknown.insert(position, name.into());
        self.unknown.truncate(Self::MOST_UNKNOWN);
    }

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
                    // Thousands of objects are held, and most have three of these.
                    self.ours.reserve_exact(1);
                    self.ours.push((ours, map.next_value()?));
                }
                None => {
                    self.note_if_unknown(&key);
                    map.next_value::<IgnoredAny>()?;
                }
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
