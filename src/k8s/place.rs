//! Where in a cluster something is: an object, and perhaps one of its keys or fields.

use super::name::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub kind: &'static str,
    pub object: Name,
    /// A data key, or the dotted path of a field.
    pub key: Option<String>,
}

impl Place {
    pub fn new(kind: &'static str, object: &Name) -> Self {
        Self { kind, object: object.clone(), key: None }
    }

    pub fn key(&self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self.clone() }
    }
}
