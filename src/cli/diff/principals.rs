//! Who gains and loses what, in aws-auth and in access entries: names, time, and being an admin in effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::row::{Effect, Row};
use crate::access::{Grant, permission_set};
use crate::engine::ClusterState;
use crate::engine::effective::Rights;
use crate::format::aws_auth;
use crate::k8s::ObjectRef;

/// What one principal has.
struct Access {
    grant: Grant,
    expires: Option<Timestamp>,
    expiring_groups: BTreeMap<String, Timestamp>,
    admin_paths: Vec<String>,
}

impl Access {
    fn describe(&self) -> String {
        let until = self.expires.map(|end| format!("; until {end}")).unwrap_or_default();
        let groups: String = self.expiring_groups.iter().map(|(group, end)| format!("; {group} until {end}")).collect();
        format!("{}{until}{groups}", self.grant)
    }

    fn principal(&self) -> String {
        match permission_set::of_role(&self.grant.arn) {
            Some(name) if permission_set::is_stand_in(&self.grant.arn) => {
                format!("permission set {name}, whose role is not known")
            }
            _ => self.grant.arn.clone(),
        }
    }

    /// A second way to be an admin, or a renamed binding, is no change.
    fn is_the_same(&self, other: &Self) -> bool {
        self.grant.gives_the_same(&other.grant)
            && self.expires == other.expires
            && self.expiring_groups == other.expiring_groups
            && self.is_admin() == other.is_admin()
    }

    /// Whether this has a name, or admin rights, that `other` lacks or has for less long.
    fn has_more_than(&self, other: &Self) -> bool {
        let has_other_username = self.grant.username != other.grant.username;
        let has_other_group = self
            .grant
            .groups
            .iter()
            .any(|group| !other.grant.groups.contains(group) || self.end_of(group) > other.end_of(group));
        let lasts_longer = self.expires.unwrap_or(Timestamp::MAX) > other.expires.unwrap_or(Timestamp::MAX);
        has_other_username || has_other_group || lasts_longer || (self.is_admin() && !other.is_admin())
    }

    fn end_of(&self, group: &str) -> Timestamp {
        self.expiring_groups.get(group).copied().or(self.expires).unwrap_or(Timestamp::MAX)
    }

    fn is_admin(&self) -> bool {
        !self.admin_paths.is_empty()
    }
}

pub fn changes(before: &ClusterState, after: &ClusterState) -> Vec<Row> {
    let before = access_in(before);
    let after = access_in(after);
    let mut rows = Vec::new();
    for identity in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let old = before.get(identity);
        let new = after.get(identity);
        let Some(latest) = new.or(old) else { continue };
        if old.zip(new).is_some_and(|(old, new)| old.is_the_same(new)) {
            continue;
        }
        let is_privileged = old.into_iter().chain(new).any(|access| access.grant.is_privileged() || access.is_admin());
        rows.push(Row {
            subject: latest.principal(),
            before: old.map(Access::describe),
            after: new.map(Access::describe),
            alarm: is_privileged.then_some("privileged"),
            admin_paths: new.map(|new| new.admin_paths.clone()).unwrap_or_default(),
            effect: Effect {
                loses: old.is_some_and(|old| new.is_none_or(|new| old.has_more_than(new))),
                gains: new.is_some_and(|new| old.is_none_or(|old| new.has_more_than(old))),
                becomes_admin: new.is_some_and(Access::is_admin) && !old.is_some_and(Access::is_admin),
            },
        });
    }
    // What a reviewer must not miss comes first.
    rows.sort_by_key(|row| (row.alarm.is_none(), !row.effect.loses));
    rows
}

/// By identity.
fn access_in(state: &ClusterState) -> BTreeMap<Arc<str>, Access> {
    let id = ObjectRef::aws_auth();
    let rights = Rights::new(&state.snapshot);
    let merge = state.merge_of(&id);
    let mut all = BTreeMap::new();
    let text = aws_auth::table_of(&state.result(&id).unwrap_or_default());
    let in_effect = state.planned_access(&text).to_entries();
    for entry in in_effect.entries().chain(merge.iter().flat_map(|merge| &merge.unresolved)) {
        let Some(grant) = entry.grant.clone() else { continue };
        let expires = merge.and_then(|merge| merge.expiry_of(entry));
        let expiring_groups = merge.map(|merge| merge.expiring_groups(entry)).unwrap_or_default();
        all.insert(
            entry.identity.clone(),
            Access { expires, expiring_groups, admin_paths: rights.admin_paths(&grant), grant },
        );
    }
    all
}
