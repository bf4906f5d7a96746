//! Kubernetes names and labels, and the rules that the API server holds them to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// The label that every namespace carries with its own name.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Reads `name` or `namespace/name`.
    pub fn parse(text: &str, default_namespace: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/').unwrap_or((default_namespace, text));
        (is_namespace(namespace) && is_subdomain(name)).then(|| Self::new(namespace, name))
    }

    pub fn aws_auth() -> Self {
        Self::new("kube-system", "aws-auth")
    }

    /// Whether the two are versions of one generated object. kustomize ends each name with a dash and
    /// a hash of the content, in ten characters that spell no word.
    pub fn is_version_of(&self, other: &Self) -> bool {
        fn stem(name: &str) -> Option<&str> {
            let (stem, hash) = name.rsplit_once('-')?;
            let is_hash = hash.len() == 10 && hash.chars().all(|c| "2456789bcdfghkmt".contains(c));
            is_hash.then_some(stem)
        }
        self.namespace == other.namespace && stem(&self.name).is_some_and(|own| stem(&other.name) == Some(own))
    }

    pub fn is_aws_auth(&self) -> bool {
        &*self.name == "aws-auth" && &*self.namespace == "kube-system"
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}

pub fn is_namespace(text: &str) -> bool {
    text.len() <= 63 && is_dns_label(text)
}

pub fn is_data_key(text: &str) -> bool {
    (1..=253).contains(&text.len()) && text != "." && !text.starts_with("..") && text.bytes().all(is_key_byte)
}

pub fn is_label(key: &str, value: &str) -> bool {
    let key_is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label_word(name),
        None => is_label_word(key),
    };
    key_is_valid && (value.is_empty() || is_label_word(value))
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_dns_label(text: &str) -> bool {
    has_alphanumeric_ends(text) && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && has_alphanumeric_ends(text) && text.bytes().all(is_key_byte)
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn has_alphanumeric_ends(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.ends_with(|c: char| c.is_ascii_alphanumeric())
}

/// Where in a cluster something is: an object, and perhaps one of its keys or fields.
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
