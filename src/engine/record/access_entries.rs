//! What a record says about access entries. The tag on an entry says that it is ours. The record adds what a tag
//! cannot: whether an entry that no fragment gives was revoked or is an orphan, and what to assume until EKS is read.
//!
//! This is a stored format, JSON, within the record. Every later release must read version 1. A field may
//! be added to that version if a release which drops the field loses no ownership.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{FragmentId, Record};
use crate::api::is_default;
use crate::format::Fingerprint;

const STORE: &str = "accessEntries";
const VERSION: u32 = 1;

/// Everything in it is by identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EksRecord {
    version: u32,
    /// The principals that have an entry of ours, or are about to. One stays until its entry is seen to be gone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owned: BTreeMap<Arc<str>, OwnedEntry>,
    /// It was begun afresh and EKS has not been read in full since, so any other entry of ours is an orphan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recovering: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub orphans: BTreeSet<Arc<str>>,
    /// The foreign entries that hold a grant of ours: they were vital, lost our tag, or are another writer's copies.
    #[serde(rename = "left", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_foreign: BTreeSet<Arc<str>>,
    /// The principals that had a foreign entry before a fragment mapped them, or may have had. That is no copy.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub foreign_first: BTreeSet<Arc<str>>,
    /// The admins who stay in aws-auth until another is known to work, and why they are to go.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub leaving_admins: BTreeMap<Arc<str>, Reason>,
    /// The principals whose fragments lost to an entry, so that a restart does not merge them for a moment.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outranked: BTreeSet<Arc<str>>,
    /// The cluster was seen in `API` mode, from which there is no way back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnedEntry {
    /// The fragment that gives it, or last did.
    pub fragment: FragmentId,
    /// The change that the entry has yet to follow, for the audit trail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The mapping that the entry was last seen to hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Fingerprint>,
    /// The entry that was last seen with our tag, by which it is known again if it loses that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<Fingerprint>,
    /// aws-auth does not hold the mapping, and nobody but us has removed it.
    #[serde(rename = "alone", default, skip_serializing_if = "is_default")]
    pub only_in_eks: bool,
}

impl EksRecord {
    pub fn new() -> Self {
        Self {
            version: VERSION,
            owned: BTreeMap::new(),
            recovering: true,
            orphans: BTreeSet::new(),
            left_foreign: BTreeSet::new(),
            foreign_first: BTreeSet::new(),
            leaving_admins: BTreeMap::new(),
            outranked: BTreeSet::new(),
            api_only: false,
        }
    }

    /// One that cannot be read is begun afresh. That revokes nothing and reports every doubt.
    pub fn of(record: &Record) -> Self {
        Self::read(record).unwrap_or_else(Self::new)
    }

    fn read(record: &Record) -> Option<Self> {
        Self::deserialize(record.stores.get(STORE)?).ok().filter(|eks_record| eks_record.version == VERSION)
    }

    /// Puts `eks_record` in a record, or takes out one that this release can read.
    pub fn store(eks_record: Option<&Self>, record: &mut Record) {
        if let Some(eks_record) = eks_record {
            record.stores.insert(STORE.into(), json!(eks_record));
        } else if Self::read(record).is_some() {
            record.stores.remove(STORE);
        }
    }

    /// How many entries of ours there are, or may be.
    pub fn count(&self) -> usize {
        self.owned.len() + self.orphans.len()
    }

    /// Whether an entry of ours for this principal stays although no fragment gives it.
    pub fn would_be_orphan(&self, identity: &str) -> bool {
        !self.owned.contains_key(identity) && (self.recovering || self.orphans.contains(identity))
    }

    /// Whether a principal's mapping lives in its access entry and not in aws-auth.
    pub fn is_only_in_eks(&self, identity: &str) -> bool {
        self.owned.get(identity).is_some_and(|owned| owned.only_in_eks)
    }
}

/// What a fragment did with its entry for one principal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub fragment: FragmentId,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// A fragment was selected or edited.
    Fragment,
    /// A fragment, its label or its source went away.
    Removed,
    Denied,
    /// The fragment's time was up.
    Expired,
    /// `mode: Revoke` took it away.
    Policy,
    /// A permission set has another role now, or none.
    PermissionSet,
    /// Another writer removed an entry of ours.
    Restored,
    /// The mapping went from one store to the other, and its principal has what it had.
    Moved,
    /// Another writer changed the target.
    Foreign,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fragment => "fragment",
            Self::Removed => "removed",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Policy => "policy",
            Self::PermissionSet => "permissionSet",
            Self::Restored => "restored",
            Self::Moved => "moved",
            Self::Foreign => "foreign",
        }
    }
}
