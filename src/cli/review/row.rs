//! The access review as data. As JSON it is printed as it stands, and read again for a fleet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cli::rows::Columns;

pub const COLUMNS: Columns = Columns {
    table: &["principal", "admin", "team", "groups", "expires", "groupsUntil", "fragments", "problems"],
    csv: &[
        "cluster",
        "principal",
        "store",
        "origin",
        "team",
        "fragments",
        "username",
        "groups",
        "accessPolicies",
        "admin",
        "adminPaths",
        "expires",
        "groupsUntil",
        "reason",
        "lastSeen",
        "problems",
    ],
};

pub const FLEET_COLUMNS: Columns = Columns {
    table: &["cluster", "principal", "admin", "team", "groups", "expires", "groupsUntil", "fragments", "problems"],
    csv: COLUMNS.csv,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Review {
    pub rows: Vec<Row>,
    /// What could not be seen.
    pub notes: Vec<String>,
    /// The callers that the authenticator turned away.
    #[serde(default)]
    pub refused: Vec<Refusal>,
    pub clusters: Vec<ReadCluster>,
}

#[derive(Serialize, Deserialize)]
pub struct ReadCluster {
    pub name: String,
    pub time: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row {
    pub principal: String,
    pub cluster: String,
    pub store: String,
    /// `fragment`, `foreign`, or `orphan` for an access entry of ours that no fragment gives.
    pub origin: String,
    pub team: Option<String>,
    pub fragments: Vec<String>,
    pub username: String,
    pub groups: Vec<String>,
    pub access_policies: Vec<String>,
    /// Absent if that could not be told.
    pub admin: Option<bool>,
    pub admin_paths: Vec<String>,
    pub expires: Option<String>,
    pub groups_until: BTreeMap<String, String>,
    pub reason: Option<String>,
    pub last_seen: Option<String>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
}

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProblemKind {
    Remains,
    Gone,
    Unchecked,
    Unbound,
    NotSeen,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub principal: String,
    pub cluster: String,
    pub times: u64,
    pub last_refused: String,
}

impl Row {
    pub fn add_problem(&mut self, kind: ProblemKind, message: String) {
        self.problems.push(Problem { kind, message });
    }

    pub fn is_admin(&self) -> bool {
        self.admin == Some(true)
    }

    pub fn has(&self, kind: ProblemKind) -> bool {
        self.problems.iter().any(|problem| problem.kind == kind)
    }
}

impl Review {
    /// Puts first what a reviewer has to act on.
    pub fn sort(&mut self) {
        self.rows.iter_mut().for_each(|row| row.problems.sort_by_key(|problem| problem.kind));
        self.rows.sort_by_cached_key(|row| {
            let worst = row.problems.first().map(|problem| problem.kind);
            (!row.is_admin(), worst.is_none(), worst, row.cluster.clone(), row.principal.to_lowercase())
        });
    }
}
