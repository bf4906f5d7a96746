//! What a MergeTarget owns, the last good content of its fragments, and each key's first content.
//!
//! This is a stored format: gzipped JSON in one Secret. Every later release must read version 1.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};

use crate::api::{ClassSpec, Format};
use crate::format::{Fingerprint, Merger};
use crate::name::Name;
use crate::object::ObjectRef;

const VERSION: u32 = 1;
const LARGEST_UNPACKED: u64 = 64 << 20;
/// What a Secret can hold.
const LARGEST_PACKED: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(super) version: u32,
    pub target: ObjectRef,
    /// Present if we created the target: its UID, or empty until that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<String>,
    /// The labels that we put on the target.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<String>,
    /// The sources whose deletion policy is Orphan, in case they vanish unseen.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub orphaning: BTreeSet<Name>,
    pub keys: BTreeMap<Arc<str>, KeyRecord>,
    /// Present while a write to the target may or may not have happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent: Option<Intent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The resourceVersion that the write is conditional on; empty for a create. Until the
    /// target has another, the write can still land.
    pub base: String,
    /// Makes each intent a change, so that it invalidates what another replica has read.
    pub attempt: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyRecord {
    pub format: Format,
    /// Whose form the format `SecretObjects` writes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// The content before the takeover. Absent if the key did not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub fragments: Arc<[Live]>,
    /// One copy of each of these entries is ours.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub owned: BTreeSet<Fingerprint>,
    /// Entries that an unsettled write adds or removes. This overrides `owned`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pending: BTreeMap<Fingerprint, Pending>,
    /// Entries that we left as foreign and report for as long as they are there.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left: BTreeSet<Fingerprint>,
}

/// Of the copies of an entry beyond the first `foreign`, up to `ours` are ours.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub foreign: usize,
    pub ours: usize,
}

/// The part of a fragment that is in the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Live {
    #[serde(flatten)]
    pub id: FragmentId,
    /// Empty for `init`, and for content that a deleted source left behind.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub sources: Arc<[Name]>,
    pub text: Arc<str>,
}

/// One key of one object. The default, which sorts first, stands for a key's starting content.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FragmentId {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub key: Arc<str>,
}

impl FragmentId {
    pub fn is_init(&self) -> bool {
        self.key.is_empty()
    }
}

impl KeyRecord {
    pub fn new(format: Format, provider: &str, first: Option<Arc<str>>) -> Self {
        Self {
            format,
            provider: provider.to_owned(),
            first,
            fragments: Arc::default(),
            owned: BTreeSet::new(),
            pending: BTreeMap::new(),
            left: BTreeSet::new(),
        }
    }

    pub fn merger(&self) -> Merger {
        Merger::of(self.format, &ClassSpec { provider: self.provider.clone(), ..ClassSpec::default() })
    }
}

impl Record {
    pub fn new(target: ObjectRef) -> Self {
        Self {
            version: VERSION,
            target,
            created: None,
            labels: BTreeSet::new(),
            orphaning: BTreeSet::new(),
            keys: BTreeMap::new(),
            intent: None,
        }
    }

    /// The name of the Secret for the MergeTarget with this UID.
    pub fn secret_name(uid: &str) -> String {
        format!("{SECRET_PREFIX}{uid}")
    }

    pub fn pack(&self) -> Result<Vec<u8>, String> {
        let json = serde_json::to_vec(self).map_err(|error| error.to_string())?;
        for level in [Compression::fast(), Compression::best()] {
            let mut packed = Vec::new();
            GzEncoder::new(json.as_slice(), level).read_to_end(&mut packed).map_err(|error| error.to_string())?;
            if packed.len() <= LARGEST_PACKED {
                return Ok(packed);
            }
        }
        Err("the ownership record would not fit in a Secret; split the keys between targets".into())
    }

    /// No error quotes the record, which may hold secrets.
    pub fn unpack(packed: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let mut json = Vec::new();
        GzDecoder::new(packed).take(LARGEST_UNPACKED).read_to_end(&mut json).map_err(|_| "it is not gzip data")?;
        let damaged = |error: serde_json::Error| format!("it is damaged at byte {}", error.column());
        match serde_json::from_slice::<Versioned>(&json).map_err(damaged)?.version {
            VERSION => serde_json::from_slice(&json).map_err(damaged),
            other => Err(format!("it has version {other}, and this release reads version {VERSION}")),
        }
    }
}

pub const SECRET_PREFIX: &str = "mergegate-record-";
