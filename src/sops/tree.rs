//! Decrypts every value of a file in place, and verifies the MAC over all of them.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Context, SHA256, SHA512, digest};

use super::cipher::Cipher;
use super::metadata::{Metadata, Rule};
use super::{Error, MARKER};
use crate::finding::quote;
use crate::text::bytes;
use crate::yaml::{BINARY, Content, Node, Scalar};

/// Each key is matched with a pattern, and each value is authenticated with all the keys above it. A file's author
/// chooses both factors of both products. A step takes some ten nanoseconds at worst.
const MOST_STEPS: usize = 20_000_000;

/// Gives the number of values that were encrypted, and adds the work that it took to `steps`.
pub fn decrypt(
    documents: &mut [Node],
    metadata: &Metadata,
    cipher: &Cipher,
    steps: &mut usize,
) -> Result<usize, Error> {
    let mut walk = Walk { metadata, cipher, mac: Context::new(&SHA512), path: Vec::new(), secrets: 0, steps };
    if metadata.mac_only_encrypted {
        walk.mac.update(digest(&SHA256, b"sops").as_ref());
    }
    documents.iter_mut().try_for_each(|document| walk.node(document, false).map(drop))?;
    let computed: String = walk.mac.finish().as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    let (stored, _) = cipher
        .open(&metadata.mac, &metadata.modified)
        .ok_or_else(|| Error::Tampered("its MAC does not decrypt".into()))?;
    verify_slices_are_equal(&stored, computed.as_bytes())
        .map_err(|_| Error::Tampered("its MAC does not match its values".into()))?;
    Ok(walk.secrets)
}

struct Walk<'a> {
    metadata: &'a Metadata,
    cipher: &'a Cipher,
    mac: Context,
    /// Map keys only: a list position is no part of a value's place.
    path: Vec<String>,
    secrets: usize,
    steps: &'a mut usize,
}

impl Walk<'_> {
    /// `matched` says whether a key above fits the rule. Returns false for a comment, which is no data.
    fn node(&mut self, node: &mut Node, matched: bool) -> Result<bool, Error> {
        match &mut node.content {
            Content::List(items) => {
                let kept: Vec<bool> =
                    items.iter_mut().map(|item| self.node(item, matched)).collect::<Result<_, _>>()?;
                let mut kept = kept.into_iter();
                items.retain(|_| kept.next() == Some(true));
            }
            Content::Map(pairs) => {
                for (key, value) in pairs {
                    if key.tag.as_deref() == Some(crate::sops::dotenv::COMMENT) {
                        self.comment(value);
                        continue;
                    }
                    let name = key.spelling().unwrap_or_default();
                    let matched = matched || self.fits_rule(name)?;
                    self.path.push(name.to_owned());
                    if !self.node(value, matched)? {
                        return Err(self.tampered("is a comment where a value should be"));
                    }
                    self.path.pop();
                    // sops takes `on` and `no` for strings, where Helm would take them for booleans.
                    if matches!(key.scalar(), Some(Scalar::Bool(_))) {
                        *key = Node::text(name);
                    }
                }
            }
            Content::Scalar(..) => return self.leaf(node, matched),
        }
        Ok(true)
    }

    fn fits_rule(&mut self, key: &str) -> Result<bool, Error> {
        let Rule::ByKey { pattern, states, .. } = &self.metadata.rule else { return Ok(false) };
        self.spend(key.len() * states)?;
        Ok(pattern.is_match(key))
    }

    fn spend(&mut self, steps: usize) -> Result<(), Error> {
        if *self.steps + steps > MOST_STEPS {
            return Err(Error::TooCostly);
        }
        *self.steps += steps;
        Ok(())
    }

    fn leaf(&mut self, node: &mut Node, matched: bool) -> Result<bool, Error> {
        let text = node.spelling().unwrap_or_default();
        let encrypted = match self.metadata.rule {
            Rule::ByKey { encrypted, .. } => encrypted == matched,
            Rule::ByLook => text.starts_with(MARKER),
        };
        if node.is_null() || text.is_empty() {
            return Ok(true);
        }
        if !encrypted {
            let hashed = if node.is_binary() { bytes::from_text(text) } else { as_sops_reads(node).into_bytes() };
            if !self.metadata.mac_only_encrypted {
                self.mac.update(&hashed);
            }
            return Ok(true);
        }
        let place = self.path.join(":") + ":";
        self.spend(place.len())?;
        let (plaintext, kind) = self.cipher.open(text, &place).ok_or_else(|| self.tampered("does not decrypt"))?;
        if kind == "comment" {
            return Ok(false);
        }
        self.mac.update(&plaintext);
        self.secrets += 1;
        let value =
            typed(bytes::to_text(&plaintext), kind).ok_or_else(|| self.tampered("is not of the type that it names"))?;
        *node = Node { line: node.line, ..value };
        Ok(true)
    }

    /// A comment that does not decrypt was written in the clear, and stays so.
    fn comment(&self, node: &mut Node) {
        if let Some((plaintext, _)) = self.cipher.open(node.spelling().unwrap_or_default(), ":") {
            *node = Node::text(bytes::to_text(&plaintext));
        }
    }

    fn tampered(&self, what: &str) -> Error {
        Error::Tampered(format!("the value at {} {what}", quote(&self.path.join("."))))
    }
}

/// The type is not authenticated, so the plaintext must prove that it fits before it goes unquoted.
fn typed(text: String, kind: &str) -> Option<Node> {
    Some(match (kind, text.as_str()) {
        ("str" | "bytes", _) if bytes::is_binary(&text) => Node { tag: Some(BINARY.into()), ..Node::text(text) },
        ("str" | "bytes" | "time", _) => Node::text(text),
        ("bool", "True" | "true") => Node::plain("true"),
        ("bool", "False" | "false") => Node::plain("false"),
        ("int", _) => Node::plain(text.parse::<i128>().ok()?.to_string()),
        ("float", _) => Node::plain(match text.parse::<f64>().ok()? {
            // Written out, a large one would look like an integer that overflows.
            value if value.is_finite() && value.abs() >= 1e15 => format!("{value:e}"),
            value if value.is_finite() => value.to_string(),
            value => format!("{value}").to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
        }),
        _ => return None,
    })
}

/// The bytes that an unencrypted scalar adds to the MAC. A word that only YAML 1.1 takes for a
/// boolean is made a string, as it is for sops.
fn as_sops_reads(node: &mut Node) -> String {
    let text = node.spelling().unwrap_or_default().to_owned();
    match node.scalar() {
        Some(Scalar::Bool(value)) if text.eq_ignore_ascii_case(&value.to_string()) => {
            if value { "True" } else { "False" }.to_owned()
        }
        Some(Scalar::Bool(_)) => {
            *node = Node { line: node.line, ..Node::text(&text) };
            text
        }
        Some(Scalar::Int(value)) => value.to_string(),
        Some(Scalar::Float(value)) if value.is_infinite() => if value > 0. { "+Inf" } else { "-Inf" }.to_owned(),
        Some(Scalar::Float(value)) => value.to_string(),
        _ => text,
    }
}
