//! Opens a data key that is wrapped for an age recipient.

use std::collections::HashMap;
use std::io::Read;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, pq, x25519};

use super::Key;

/// A share of a key is one byte longer than the key.
const LONGEST_KEY: u64 = 64;
pub const MOST_IDENTITIES: usize = 64;
/// sops wraps a key for one recipient, which takes under 3 KB even with a post-quantum key.
pub const LONGEST_WRAPPED_KEY: usize = 4096;

/// By the recipient that each opens keys for. Trying every identity on every key would take minutes for a large file.
#[derive(Default)]
pub struct Identities {
    by_recipient: HashMap<String, Box<dyn Identity>>,
    /// How many were read, and whether more were left unread.
    pub count: usize,
    pub has_more: bool,
}

impl Identities {
    /// Reads identity files. Lines that are no identity, such as comments, are passed over.
    pub fn read<'a>(files: impl IntoIterator<Item = &'a str>) -> Self {
        let mut identities = Self::default();
        for line in files.into_iter().flat_map(str::lines) {
            let word = line.trim_start_matches('\u{feff}').trim();
            if !word.starts_with("AGE-SECRET-KEY-") {
                continue;
            }
            if identities.count == MOST_IDENTITIES {
                identities.has_more = true;
                break;
            }
            identities.count += 1;
            if let Ok(identity) = word.parse::<x25519::Identity>() {
                identities.by_recipient.insert(identity.to_public().to_string(), Box::new(identity));
            } else if let Ok(identity) = word.parse::<pq::Identity>() {
                identities.by_recipient.insert(identity.to_public().to_string(), Box::new(identity));
            }
        }
        identities
    }

    pub fn is_empty(&self) -> bool {
        self.by_recipient.is_empty()
    }

    pub fn has(&self, recipient: &str) -> bool {
        self.by_recipient.contains_key(recipient)
    }

    pub fn open(&self, recipient: &str, armored: &str) -> Option<Key> {
        let identity = self.by_recipient.get(recipient)?;
        let reader = Decryptor::new_buffered(ArmoredReader::new(armored.as_bytes()))
            .ok()?
            .decrypt(std::iter::once(&**identity))
            .ok()?;
        // With room to spare, so that growing leaves no copy behind.
        let mut key = Key::new(Vec::with_capacity(2 * LONGEST_KEY as usize));
        reader.take(LONGEST_KEY).read_to_end(&mut key).ok()?;
        Some(key)
    }
}
