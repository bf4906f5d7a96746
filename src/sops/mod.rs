//! The SOPS file format: what a file says about its keys, and its plaintext given the data key.
//!
//! No error here holds a value, decrypted or not. Paths are not secret.

pub mod age;
mod cipher;
mod dotenv;
mod metadata;
mod shamir;
mod tree;

use zeroize::Zeroizing;

use crate::yaml::{self, Content, Node};
pub use metadata::{KmsKey, MOST_KEYS, Wrapped};
use metadata::{Metadata, Rule};

/// How every encrypted value begins.
pub const MARKER: &str = "ENC[AES256_GCM,";

const STEPS_TO_COMPILE_A_STATE: usize = 64;

/// A data key, or a share of one. Wiped when dropped.
pub type Key = Zeroizing<Vec<u8>>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the SOPS file is damaged: {0}")]
    Damaged(String),
    #[error("the SOPS file was changed after it was encrypted: {0}; edit it only with sops")]
    Tampered(String),
    #[error("it is an INI file, which is not supported; encrypt it with --input-type binary")]
    Ini,
    #[error("it is several files joined into one, which sops cannot decrypt; give each file a key of its own")]
    Joined,
    #[error("decrypting it would take too long; shorten its keys, simplify its encrypted_regex, or split it up")]
    TooCostly,
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Yaml,
    Json,
    Dotenv,
    Binary,
}

pub struct File {
    syntax: Syntax,
    /// Without their `sops` field.
    documents: Vec<Node>,
    metadata: Metadata,
}

pub struct Plaintext {
    pub text: Zeroizing<String>,
    /// How many values were encrypted.
    pub secrets: usize,
}

impl File {
    /// `None` if `text` is no SOPS file. `name` tells JSON that has only a `data` field from a binary file.
    pub fn parse(name: &str, text: &str) -> Option<Result<Self, Error>> {
        if !text.contains(MARKER) || !text.contains("sops") {
            return None;
        }
        if text.lines().any(|line| line.trim_end() == "[sops]") {
            return Some(Err(Error::Ini));
        }
        let (syntax, documents, metadata) = match dotenv::read(text) {
            Some(_) if dotenv::count_macs(text) > 1 => return Some(Err(Error::Joined)),
            Some((document, metadata)) => (Syntax::Dotenv, vec![document], metadata),
            None => {
                let mut documents = yaml::read_file(text).ok()?;
                let metadata = documents.first()?.get("sops").filter(|sops| sops.is_map())?.to_json().ok()?;
                if are_joined(&documents) {
                    return Some(Err(Error::Joined));
                }
                for document in &mut documents {
                    if let Content::Map(pairs) = &mut document.content {
                        pairs.retain(|(key, _)| key.spelling() != Some("sops"));
                    }
                }
                let only_data = matches!(documents.as_slice(), [only] if only.fields().len() == 1 && only.get("data").and_then(Node::as_text).is_some());
                let syntax = match text.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
                    true if only_data && !name.ends_with(".json") => Syntax::Binary,
                    true => Syntax::Json,
                    false => Syntax::Yaml,
                };
                (syntax, documents, metadata)
            }
        };
        Some(Metadata::read(metadata).map(|metadata| Self { syntax, documents, metadata }))
    }

    /// Whether its keys are encrypted too, and not only its values.
    pub fn is_binary(&self) -> bool {
        self.syntax == Syntax::Binary
    }

    /// Whether any of its values is encrypted. It takes no key to see that.
    pub fn has_ciphertext(&self) -> bool {
        self.documents.iter().any(has_ciphertext)
    }

    /// The work of compiling its rule for which values are encrypted.
    pub fn steps_to_parse(&self) -> usize {
        match self.metadata.rule {
            Rule::ByKey { states, .. } => states * STEPS_TO_COMPILE_A_STATE,
            Rule::ByLook => 0,
        }
    }

    /// The keys of each group. Any one key opens its group.
    pub fn groups(&self) -> &[Vec<Wrapped>] {
        &self.metadata.groups
    }

    /// How many groups must be opened.
    pub fn threshold(&self) -> usize {
        self.metadata.threshold
    }

    /// `opened` is what each opened group gave. The MAC is always verified. The work is added to `steps`.
    pub fn decrypt(mut self, opened: &[Key], steps: &mut usize) -> Result<Plaintext, Error> {
        let key = match opened {
            [only] if self.groups().len() == 1 => only.clone(),
            shares => {
                shamir::combine(shares).ok_or_else(|| Error::Damaged("its key groups do not fit together".into()))?
            }
        };
        let secrets = tree::decrypt(&mut self.documents, &self.metadata, &cipher::Cipher::new(&key)?, steps)?;
        let first = self.documents.first();
        let text = match self.syntax {
            Syntax::Yaml => self.documents.iter().map(yaml::write).collect::<Vec<_>>().join("---\n"),
            Syntax::Json => first.map(yaml::write_json).unwrap_or_default(),
            Syntax::Dotenv => first.map(dotenv::write).unwrap_or_default(),
            Syntax::Binary => {
                first.and_then(|document| document.get("data")?.spelling()).unwrap_or_default().to_owned()
            }
        };
        Ok(Plaintext { text: text.into(), secrets })
    }
}

/// The paths that an encrypted YAML or JSON file shows, with a null at each. It takes no key, and works on most
/// damaged files too. A binary file shows none.
pub fn outline(text: &str) -> Option<Node> {
    let mut root = yaml::read_file(text).ok()?.first()?.flattened().0;
    let Content::Map(pairs) = &mut root.content else { return None };
    pairs.retain(|(key, _)| key.spelling() != Some("sops"));
    if matches!(&pairs[..], [(key, value)] if key.spelling() == Some("data") && value.as_text().is_some()) {
        return None;
    }
    blank_out(&mut root);
    Some(root)
}

/// Whether any value within `node` is encrypted.
pub fn has_ciphertext(node: &Node) -> bool {
    match &node.content {
        Content::Scalar(text, _) => text.starts_with(MARKER),
        Content::List(items) => items.iter().any(has_ciphertext),
        Content::Map(pairs) => pairs.iter().any(|(_, value)| has_ciphertext(value)),
    }
}

fn blank_out(node: &mut Node) {
    match &mut node.content {
        Content::Map(pairs) => pairs.iter_mut().for_each(|(_, value)| blank_out(value)),
        _ => *node = Node::plain("null"),
    }
}

/// sops gives every document of a file the same metadata, once.
fn are_joined(documents: &[Node]) -> bool {
    fn macs(document: &Node) -> Vec<Option<&str>> {
        let metadata = document.fields().into_iter().filter(|field| field.key.spelling() == Some("sops"));
        metadata.map(|field| field.value.get("mac").and_then(Node::spelling)).collect()
    }
    let first = documents.first().map(macs).unwrap_or_default();
    first.len() > 1 || documents.iter().any(|document| macs(document) != first)
}
