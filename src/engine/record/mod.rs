//! What is ours in a target: its entries, the last good content of its fragments, and each key's
//! first content.
//!
//! Ownership belongs to the target. It is kept twice: in full in a [`Record`] in the server's
//! namespace, and in brief in a [`Mark`] on the target itself. `recovery` finds it again after a
//! MergeTarget was replaced or a record was lost. `access_entries` is the part of a record that is about EKS.
//!
//! A record is a stored format, gzipped JSON. Every later release must read versions 1 and 2.
//! Version 2 only adds fields, but a release that knows only version 1 would drop them and leave
//! the mark behind, so the number makes that release stop writing.

mod access_entries;
mod mark;
mod permission_sets;
mod recovery;
mod trail;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{BufWriter, Read};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::api::{ClassSpec, Format, is_default};
use crate::format::{Fingerprint, Merger};
use crate::k8s::{Name, ObjectRef};
pub use access_entries::{Cause, EksRecord, OwnedEntry, Reason};
pub use mark::{KeyMark, Mark, Tag};
pub use permission_sets::PermissionSetRoles;
pub use recovery::Evidence;
pub use trail::StoredTrail;

/// The label, and the type, of a Secret that holds a record.
pub const RECORD_LABEL: &str = "mergegate.io/record";
pub const SECRET_PREFIX: &str = "mergegate-record-";
const VERSION: u32 = 2;
const LARGEST_UNPACKED: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(super) version: u32,
    /// The UID of the MergeTarget that began the record. It stays when another takes the record up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    /// Counts the writes to the target. A mark with a higher count shows that the record is stale.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serial: u64,
    /// The IDs of other records for this target whose ownership this one has taken in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub absorbed: BTreeSet<String>,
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
    /// What is ours in stores other than the target's text, by the store's name. One that this release does not
    /// know is kept as it is found.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stores: BTreeMap<String, serde_json::Value>,
    /// A release that does not know this drops it, and the next one that does shows a gap in the trail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trail: Option<StoredTrail>,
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
    pub fragments: Arc<[LiveContent]>,
    /// One copy of each of these entries is ours.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub owned: BTreeSet<Fingerprint>,
    /// Entries that an unsettled write adds or removes. This overrides `owned`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pending: BTreeMap<Fingerprint, Pending>,
    /// Foreign entries that we left, or that are copies of ours. They are reported for as long as they are there.
    #[serde(rename = "left", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_foreign: BTreeSet<Fingerprint>,
    /// The present MergeTarget has never named this key, so its absence from the spec revokes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: bool,
    /// What the target's mark said, until the key can be parsed and the two can be matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<KeyMark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unclaimed: Option<Unclaimed>,
}

/// The part of a merged YAML value that no fragment has claimed since the record was lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unclaimed {
    pub text: Arc<str>,
    /// Whether what is left in the end is the key's first content.
    pub holds_first: bool,
    /// The fragments that the mark named and that have not come back, by namespace.
    pub awaited: BTreeSet<(Arc<str>, Tag)>,
}

/// Of the copies of an entry beyond the first `foreign`, up to `ours` are ours.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub foreign: usize,
    pub ours: usize,
}

/// The part of a fragment that is in the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveContent {
    #[serde(flatten)]
    pub id: FragmentId,
    /// Empty for `init`, and for an orphan.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub sources: Arc<[Name]>,
    pub text: Arc<str>,
    /// The ARNs, as the fragment gave them, of the roles whose paths `text` lacks.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub full_arns: Box<[String]>,
    /// When this content ends, in RFC 3339. Kept for as long as the content is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Box<str>>,
    /// The identities of the entries that add to another fragment's mapping.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub additions: Box<[Arc<str>]>,
    /// Whether it came from a SOPS file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encrypted: bool,
    /// What a message calls the fragment that some of it came from, if this one has never been able to give that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keeps_values_of: Option<Box<str>>,
}

impl LiveContent {
    pub fn is_orphan(&self) -> bool {
        self.sources.is_empty() && !self.id.is_init()
    }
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

    /// Stands for a fragment that is known only from a mark. No object's name begins with `#`, and
    /// `position` keeps such fragments in their order.
    fn nameless(namespace: &str, position: usize, tag: &Tag, key: &Arc<str>) -> Self {
        let name = Name::new(namespace, &format!("#{position:06}.{tag}"));
        Self { object: ObjectRef { name, ..ObjectRef::default() }, key: key.clone() }
    }

    pub fn is_nameless(&self) -> bool {
        self.object.name.name.starts_with('#')
    }

    /// Whether it names an object that can be looked up.
    pub fn is_object(&self) -> bool {
        !self.is_init() && !self.is_nameless()
    }

    /// What a mark calls this fragment within its namespace.
    pub fn tag(&self) -> Tag {
        let name = &self.object.name.name;
        if self.is_nameless() {
            return name.split_once('.').map_or("", |(_, tag)| tag).into();
        }
        Fingerprint::of([self.object.kind.name(), name, &self.key]).abbreviated(mark::TAG_LENGTH)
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
            left_foreign: BTreeSet::new(),
            inherited: false,
            mark: None,
            unclaimed: None,
        }
    }

    pub fn merger(&self) -> Merger {
        Merger::of(self.format, &ClassSpec { provider: self.provider.clone(), ..ClassSpec::default() })
    }
}

/// Why a record cannot be read. No reason quotes the record, which may hold secrets.
#[derive(Clone, Debug, PartialEq)]
pub enum Unreadable {
    Damaged(String),
    /// A later release wrote it, and knows of things that this one would lose.
    Version(u32),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(why) => f.write_str(why),
            Self::Version(version) => write!(f, "it has version {version}, and this release reads up to {VERSION}"),
        }
    }
}

impl Record {
    pub fn new(id: &str, target: ObjectRef) -> Self {
        Self {
            version: VERSION,
            id: id.to_owned(),
            serial: 0,
            absorbed: BTreeSet::new(),
            target,
            created: None,
            labels: BTreeSet::new(),
            orphaning: BTreeSet::new(),
            keys: BTreeMap::new(),
            stores: BTreeMap::new(),
            trail: None,
            intent: None,
        }
    }

    /// The beginning of the record that follows this one: it has no keys, labels or intent yet.
    pub fn successor(&self) -> Self {
        Self {
            serial: self.serial,
            absorbed: self.absorbed.clone(),
            stores: self.stores.clone(),
            trail: self.trail.clone(),
            ..Self::new(&self.id, self.target.clone())
        }
    }

    /// Whether a release wrote it that knows no marks. After a rollback it is then newer than the target's mark.
    pub fn is_from_before_marks(&self) -> bool {
        self.version == 1
    }

    /// The name of the Secret for the MergeTarget with this UID.
    pub fn secret_name(uid: &str) -> String {
        format!("{SECRET_PREFIX}{uid}")
    }

    pub fn pack(&self) -> std::io::Result<Vec<u8>> {
        let mut packing = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        serde_json::to_writer(&mut packing, self)?;
        packing.into_inner()?.finish()
    }

    /// `uid` is that in the Secret's name. It becomes the ID of a record of version 1, which has none.
    pub fn unpack(packed: &[u8], uid: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let mut json = Vec::new();
        if GzDecoder::new(packed).take(LARGEST_UNPACKED).read_to_end(&mut json).is_err() {
            return Err(Unreadable::Damaged("it is not gzip data".into()));
        }
        let damaged =
            |error: serde_json::Error| Unreadable::Damaged(format!("it is damaged at byte {}", error.column()));
        let version = serde_json::from_slice::<Versioned>(&json).map_err(damaged)?.version;
        if !(1..=VERSION).contains(&version) {
            return Err(Unreadable::Version(version));
        }
        let mut record: Self = serde_json::from_slice(&json).map_err(damaged)?;
        if version == 1 {
            record.id = uid.to_owned();
        }
        Ok(record)
    }
}
