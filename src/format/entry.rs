//! One item of a list that several writers share, and how two items are compared by meaning.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::access::{Grant, Mapping, MappingTable};

/// A shorter entry counts for this many bytes. Otherwise tenants could put more entries into 1 MiB than can be
/// read again, and so stop every write.
pub const SMALLEST_ENTRY: usize = 14;

#[derive(Debug)]
pub struct Entry {
    /// The item as it is written in the target.
    pub text: Box<str>,
    /// What there may be only one of, such as a principal. Empty if the entry names none.
    pub identity: Arc<str>,
    /// Equal for entries that the consumer cannot tell apart, however they are spelt.
    pub fingerprint: Fingerprint,
    /// Equal for entries of one identity that agree, and so may stand side by side.
    pub terms: Fingerprint,
    /// Present in the aws-auth formats.
    pub grant: Option<Grant>,
    /// The files that it mounts, in a SecretProviderClass.
    pub files: Box<[String]>,
}

impl Entry {
    /// What it counts for towards the size limits.
    pub fn bytes(&self) -> usize {
        self.text.len().max(SMALLEST_ENTRY)
    }

    /// What a message calls this entry.
    pub fn label(&self) -> &str {
        self.grant.as_ref().map_or(&self.identity, |grant| grant.arn.as_str())
    }
}

impl Mapping for Entry {
    fn identity(&self) -> &Arc<str> {
        &self.identity
    }

    fn grant(&self) -> Option<&Grant> {
        self.grant.as_ref()
    }
}

pub type Table = MappingTable<Entry>;

/// Records store these, so what goes into one is part of the record's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        let digest = hash.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }

    /// The first characters of its stored form.
    pub fn abbreviated(&self, length: usize) -> CompactString {
        BASE64_STANDARD_NO_PAD.encode(self.0).chars().take(length).collect()
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD_NO_PAD.encode(self.0))
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD_NO_PAD.decode(String::deserialize(deserializer)?).ok();
        bytes
            .and_then(|bytes| bytes.try_into().ok())
            .map(Self)
            .ok_or_else(|| serde::de::Error::custom("not a fingerprint"))
    }
}
