//! A change, or a mapping as its last change left it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cli::rows::Columns;
use crate::engine::trail::Line;

const ALL: &[&str] = &[
    "time",
    "cluster",
    "action",
    "principal",
    "store",
    "key",
    "username",
    "groups",
    "usernameBefore",
    "groupsBefore",
    "accessPolicies",
    "admin",
    "expires",
    "groupsUntil",
    "from",
    "cause",
    "fragment",
    "team",
    "user",
    "fieldManager",
    "reason",
    "spec",
    "mergeTarget",
    "seq",
];

pub const CHANGES: Columns = Columns {
    table: &[
        "time",
        "cluster",
        "action",
        "principal",
        "store",
        "groups",
        "admin",
        "expires",
        "groupsUntil",
        "cause",
        "fragment",
        "user",
        "reason",
    ],
    csv: ALL,
};

pub const MAPPINGS: Columns = Columns {
    table: &["cluster", "principal", "username", "groups", "admin", "from", "expires", "groupsUntil", "user", "reason"],
    csv: ALL,
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Empty for a change to the policy.
    pub principal: String,
    pub time: String,
    pub cluster: String,
    pub action: &'static str,
    pub store: Option<String>,
    pub key: Option<String>,
    pub username: Option<String>,
    pub groups: Vec<String>,
    pub username_before: Option<String>,
    pub groups_before: Vec<String>,
    pub access_policies: Vec<String>,
    pub admin: Option<bool>,
    #[serde(skip)]
    pub admin_before: Option<bool>,
    pub expires: Option<String>,
    pub groups_until: BTreeMap<String, String>,
    pub from: Option<String>,
    #[serde(skip)]
    from_users: Option<String>,
    #[serde(skip)]
    from_reasons: Option<String>,
    pub cause: Option<String>,
    pub fragment: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
    pub field_manager: Option<String>,
    pub reason: Option<String>,
    pub spec: Option<String>,
    pub merge_target: String,
    pub seq: u64,
}

impl Row {
    pub fn new(time: Timestamp, line: &Line) -> Self {
        let line = line.clone();
        Self {
            principal: line.principal.unwrap_or_default(),
            time: format!("{time:.3}"),
            cluster: line.cluster,
            action: line.action.name(),
            store: line.store,
            key: line.key,
            username: line.username_after,
            groups: from_json(line.groups_after),
            username_before: line.username_before,
            groups_before: from_json(line.groups_before),
            access_policies: from_json(line.access_policies),
            admin: line.admin,
            admin_before: line.admin_before,
            expires: line.expires,
            groups_until: from_json(line.groups_until),
            from: line.from,
            from_users: line.from_users,
            from_reasons: line.from_reasons,
            cause: line.cause,
            fragment: line.fragment,
            team: line.team,
            user: line.user,
            field_manager: line.field_manager,
            reason: line.reason,
            spec: line.spec,
            merge_target: line.merge_target,
            seq: line.seq,
        }
    }

    /// The mapping that a change leaves, with the users and reasons of all the fragments that give it.
    pub fn as_mapping(&self, before: Option<&Self>) -> Self {
        let mut mapping = Self { user: self.from_users.clone(), reason: self.from_reasons.clone(), ..self.clone() };
        // Whoever has edited the fragment since, for another principal, did not give this mapping.
        if let Some(before) = before.filter(|before| before.from == self.from && before.gives_the_same(self)) {
            mapping.user = before.user.clone().or(mapping.user);
        }
        mapping
    }

    fn gives_the_same(&self, other: &Self) -> bool {
        self.username == other.username
            && BTreeSet::from_iter(&self.groups) == BTreeSet::from_iter(&other.groups)
            && self.access_policies == other.access_policies
            && (&self.expires, &self.groups_until) == (&other.expires, &other.groups_until)
    }

    /// Whether the principal has the same with either, for as long and from the same fragments.
    pub fn says_the_same(&self, other: &Self) -> bool {
        self.gives_the_same(other) && self.admin == other.admin && self.from == other.from
    }

    /// Whether it is a mapping of which the server could not tell if it is an admin.
    pub fn may_be_admin(&self) -> bool {
        self.admin.is_none() && self.username.is_some()
    }
}

fn from_json<T: DeserializeOwned + Default>(field: Option<String>) -> T {
    field.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
}
