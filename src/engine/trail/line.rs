//! One line of the audit trail, as the server logs it and `history` reads it.

use serde::{Deserialize, Serialize};

use crate::engine::record::FragmentId;

/// The log's target for the trail.
pub const TARGET: &str = "mergegate::audit";
/// The cause of a change that was only found afterwards, as by a new leader.
pub const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Granted,
    Changed,
    Revoked,
    Restored,
    Moved,
    /// An end was set, moved or removed.
    Renewed,
    /// The MergeTarget's spec changed.
    Policy,
    /// One line with a `count`, and then that many with a mapping each.
    #[default]
    Baseline,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Granted => "granted",
            Self::Changed => "changed",
            Self::Revoked => "revoked",
            Self::Restored => "restored",
            Self::Moved => "moved",
            Self::Renewed => "renewed",
            Self::Policy => "policy",
            Self::Baseline => "baseline",
        }
    }
}

/// A log's fields are flat, so lists and maps are JSON within a string. Earlier releases left most fields out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    pub action: Action,
    /// The same for all lines that come from one look at the cluster.
    pub time: String,
    /// The numbers begin again under a new ID if the record is lost.
    pub trail: String,
    pub seq: u64,
    pub cluster: String,
    /// The UID of `kube-system`, since two clusters can have one name.
    pub cluster_id: String,
    pub merge_target: String,
    /// The ConfigMap that is merged into.
    pub object: String,
    pub store: Option<String>,
    /// For the store `lines`, whose `principal` is the line itself.
    pub key: Option<String>,
    pub principal: Option<String>,
    pub username_before: Option<String>,
    pub username_after: Option<String>,
    pub groups_before: Option<String>,
    pub groups_after: Option<String>,
    pub access_policies: Option<String>,
    pub admin_before: Option<bool>,
    /// Absent if that could not be told.
    pub admin: Option<bool>,
    pub expires: Option<String>,
    pub groups_until: Option<String>,
    /// The fragments that give the mapping.
    pub from: Option<String>,
    /// Who last edited those, and the reasons that they give.
    pub from_users: Option<String>,
    pub from_reasons: Option<String>,
    pub cause: Option<String>,
    /// The fragment that is responsible for the change.
    pub fragment: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
    pub reason: Option<String>,
    pub field_manager: Option<String>,
    pub count: Option<u64>,
    /// What a baseline could not see.
    pub unseen: Option<String>,
    pub spec: Option<String>,
    /// Where the Event for this line goes.
    #[serde(skip)]
    pub subject: Option<FragmentId>,
}
