//! Finds a permission set's role, from what IAM has said or else from what the last merge went by.

use super::permission_sets::Lookup;
use super::snapshot::Snapshot;
use crate::engine::record::PermissionSetRoles;

/// What one merge or review knows.
#[derive(Clone, Copy)]
pub struct KnownRoles<'a> {
    pub snapshot: &'a Snapshot,
    /// The answers that the last merge went by. Absent for a target other than aws-auth.
    pub earlier: Option<&'a PermissionSetRoles>,
}

impl<'a> KnownRoles<'a> {
    pub fn new(snapshot: &'a Snapshot, earlier: Option<&'a PermissionSetRoles>) -> Self {
        Self { snapshot, earlier }
    }

    pub fn look_up(&self, name: &str) -> Lookup {
        let Some(earlier) = self.earlier else { return Lookup::NotAwsAuth };
        let name = name.to_lowercase();
        let list = &self.snapshot.permission_sets;
        // Another replica may have had a newer answer than our last one.
        let is_fresh = list.by_name.is_some() && list.failure.is_none();
        match earlier.get(&name).filter(|_| !is_fresh) {
            Some(role) if role.is_empty() => return Lookup::NoRole,
            Some(role) => return Lookup::Found(role.clone()),
            None => {}
        }
        match list.by_name.as_ref().and_then(|by_name| by_name.get(&name)).map(Vec::as_slice) {
            Some([role]) => Lookup::Found(role.clone()),
            Some(_) => Lookup::SeveralRoles,
            None if is_fresh => Lookup::NoRole,
            None if list.failure.is_some() => Lookup::IamFails,
            None if self.snapshot.eks.is_some() => Lookup::NotAskedYet,
            None => Lookup::NeverAsked,
        }
    }
}
