//! Kubernetes objects, cut down to what the engine reads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::api::{self, Kind};
use crate::finding::Place;
use crate::name::{Labels, Name};

pub type Data = BTreeMap<String, Arc<str>>;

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
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
    /// The field manager that wrote last, for the audit trail.
    #[serde(skip)]
    pub last_writer: Option<Box<str>>,
}

impl Meta {
    pub fn name(&self) -> Name {
        Name::new(&self.namespace, if self.name.is_empty() { &self.generate_name } else { &self.name })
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
    const OURS: [&'static str; 4] = [api::MANAGED_BY, api::WATCHED_BY, api::CHANGED_BY, api::BREAK_GLASS];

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
        while let Some(key) = map.next_key::<String>()? {
            self.any = true;
            match Self::OURS.iter().find(|ours| **ours == key) {
                Some(ours) => self.ours.push((ours, map.next_value()?)),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The API server stores a null value as an empty string.
fn text_map<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Data, D::Error> {
    struct Texts;
    impl<'de> Visitor<'de> for Texts {
        type Value = Data;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map of texts")
        }

        fn visit_unit<E>(self) -> Result<Data, E> {
            Ok(Data::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Data, A::Error> {
            let mut data = Data::new();
            while let Some((key, text)) = map.next_entry::<String, Option<Arc<str>>>()? {
                data.insert(key, text.unwrap_or_default());
            }
            Ok(data)
        }
    }
    deserializer.deserialize_any(Texts)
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
    /// What is left of its spec, if it has one, once the keys are taken out.
    pub spec: Value,
}

impl Object {
    pub fn new(kind: Kind, mut manifest: Manifest) -> Self {
        let (data, binary) = kind.storage().read(&mut manifest);
        let id = ObjectRef { kind, name: manifest.metadata.name() };
        Self { id, meta: manifest.metadata, data, binary, spec: manifest.spec }
    }

    pub fn holds(&self, key: &str) -> bool {
        self.data.contains_key(key) || self.binary.iter().any(|binary| binary == key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(|text| &**text)
    }
}
