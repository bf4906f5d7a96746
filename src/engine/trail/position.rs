//! Where a trail stands: its last number, and what its lines so far add up to. It holds no history.
//!
//! This is a stored format, JSON, within the record. Every later release must read version 1. A record without it
//! begins a new trail.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::api::is_default;
use crate::engine::record::{Cause, FragmentId};
use crate::engine::stores::audit::Change;
use crate::finding::{cut, printable};
use crate::format::Fingerprint;

pub const VERSION: u32 = 1;
const LONGEST_REASON: usize = 500;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub version: u32,
    pub id: String,
    pub seq: u64,
    /// That of the last line, in Unix microseconds. A leader whose clock is behind still logs in order.
    pub time: i64,
    /// The MergeTarget's UID and generation.
    pub spec: (String, Option<i64>),
    /// By the store's name, or `lines/` and a key. Within that, by identity.
    pub mappings: BTreeMap<String, BTreeMap<Arc<str>, Mapping>>,
    /// What our writes to the target will change if they land, by identity.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expected: BTreeMap<String, Vec<Expected>>,
    /// The resourceVersion that those writes are conditional on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mapping {
    /// Empty if it is spelt as its identity is.
    #[serde(skip_serializing_if = "is_default")]
    pub principal: Box<str>,
    #[serde(skip_serializing_if = "is_default")]
    pub username: CompactString,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Box<[CompactString]>,
    #[serde(skip_serializing_if = "is_default")]
    pub access_policies: Box<[String]>,
    #[serde(skip_serializing_if = "is_default")]
    pub admin: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: CompactString,
    #[serde(skip_serializing_if = "is_default")]
    pub expires: Option<Box<str>>,
    /// A JSON object.
    #[serde(skip_serializing_if = "is_default")]
    pub groups_until: Option<Box<str>>,
}

impl Mapping {
    pub fn gives_the_same(&self, other: &Self) -> bool {
        self.username == other.username
            && self.access_policies == other.access_policies
            && (self.groups == other.groups || self.names() == other.names())
    }

    pub fn names(&self) -> Fingerprint {
        names(&self.username, &self.groups)
    }
}

/// Equal for a username and groups that a caller could not tell apart.
pub fn names(username: &str, groups: &[CompactString]) -> Fingerprint {
    let mut groups: Vec<&str> = groups.iter().map(CompactString::as_str).collect();
    groups.sort_unstable();
    groups.dedup();
    Fingerprint::of([username].into_iter().chain(groups))
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    /// Absent for a mapping that is to go, and for a line.
    pub names: Option<Fingerprint>,
    pub why: Explanation,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub cause: Cause,
    pub fragment: Option<FragmentId>,
    pub user: Option<String>,
    pub reason: Option<String>,
}

impl Explanation {
    pub fn of(change: &Change) -> Self {
        Self {
            cause: change.cause,
            fragment: change.fragment.clone(),
            user: change.user.as_deref().map(brief),
            reason: change.reason.as_deref().map(brief),
        }
    }
}

/// A tenant's text, fit for a line of the log.
pub fn brief(text: &str) -> String {
    cut(&printable(&cut(text, LONGEST_REASON)), LONGEST_REASON)
}
