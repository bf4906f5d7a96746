//! Opens a data key that is wrapped for an age recipient.

use std::io::Read;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity};

use super::Key;

/// A share of a key is one byte longer than the key.
const LONGEST_KEY: u64 = 64;

#[derive(Default)]
pub struct Identities(Vec<Box<dyn Identity>>);

impl Identities {
    /// Reads identity files. Lines that are no identity, such as comments, are passed over.
    pub fn read<'a>(files: impl IntoIterator<Item = &'a str>) -> Self {
        fn parse<T: Identity + std::str::FromStr + 'static>(word: &str) -> Option<Box<dyn Identity>> {
            Some(Box::new(word.parse::<T>().ok()?))
        }
        let words = files.into_iter().flat_map(str::lines).map(|line| line.trim_start_matches('\u{feff}').trim());
        Self(
            words
                .filter_map(|word| parse::<age::x25519::Identity>(word).or_else(|| parse::<age::pq::Identity>(word)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn open(&self, armored: &str) -> Option<Key> {
        let reader = Decryptor::new_buffered(ArmoredReader::new(armored.as_bytes()))
            .ok()?
            .decrypt(self.0.iter().map(|identity| &**identity))
            .ok()?;
        // With room to spare, so that growing leaves no copy behind.
        let mut key = Key::new(Vec::with_capacity(2 * LONGEST_KEY as usize));
        reader.take(LONGEST_KEY).read_to_end(&mut key).ok()?;
        Some(key)
    }
}
