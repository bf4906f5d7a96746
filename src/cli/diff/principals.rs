//! Who gains and loses what, in aws-auth and in access entries: names, time, and being an admin in effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::row::Row;
use crate::access::Grant;
use crate::cli::rights::Rights;
use crate::engine::ClusterState;
use crate::format::aws_auth;
use crate::k8s::ObjectRef;

/// What one principal has.
struct Access {
    grant: Grant,
    expires: Option<Timestamp>,
    admin_paths: Vec<String>,
}

impl Access {
    fn describe(&self) -> String {
        let until = self.expires.map(|end| format!("; until {end}")).unwrap_or_default();
        format!("{}{until}", self.grant)
    }

    /// A second way to be an admin, or a renamed binding, is no change.
    fn is_the_same(&self, other: &Self) -> bool {
        self.grant.gives_the_same(&other.grant) && self.expires == other.expires && self.is_admin() == other.is_admin()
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
            subject: latest.grant.arn.clone(),
            before: old.map(Access::describe),
            after: new.map(Access::describe),
            alarm: is_privileged.then_some("privileged"),
            admin_paths: new.map(|new| new.admin_paths.clone()).unwrap_or_default(),
        });
    }
    rows
}

/// By identity.
fn access_in(state: &ClusterState) -> BTreeMap<Arc<str>, Access> {
    let id = ObjectRef::aws_auth();
    let rights = Rights::new(&state.snapshot);
    let merge = state.merge_of(&id);
    let mut all = BTreeMap::new();
    let text = aws_auth::table_of(&state.result(&id).unwrap_or_default());
    for entry in state.planned_access(&text).to_entries().entries() {
        let Some(grant) = entry.grant.clone() else { continue };
        let expires = merge.and_then(|merge| merge.expiry_of(entry));
        all.insert(entry.identity.clone(), Access { expires, admin_paths: rights.admin_paths(&grant), grant });
    }
    all
}
