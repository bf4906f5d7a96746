//! Works out which answers about permission sets a merge has gone by, for the record to keep.

use std::collections::BTreeSet;

use super::inputs::{Action, Inputs};
use crate::access::arn;
use crate::engine::decide::Fragment;
use crate::engine::model::Lookup;
use crate::engine::record::PermissionSetRoles;

#[derive(Default)]
pub struct UsedRoles {
    pub roles: PermissionSetRoles,
    /// The names, in lower case, whose role is not what it was.
    pub changed: BTreeSet<String>,
    /// Whether IAM has to be asked.
    pub are_needed: bool,
}

impl UsedRoles {
    pub fn find(inputs: &Inputs<'_>, fragments: &[Fragment]) -> Self {
        let mut used = Self::default();
        let Some(earlier) = inputs.roles.earlier else { return used };
        let in_use = fragments.iter().filter(|fragment| fragment.decision.expired_at().is_none());
        let mut names: BTreeSet<_> = in_use
            .flat_map(|fragment| &fragment.validation.permission_sets)
            .map(|(name, _)| name.to_lowercase())
            .collect();
        if !earlier.is_empty() {
            // A fragment that is held back may no longer show which name it used.
            let held = fragments.iter().filter(|fragment| fragment.decision.holds_the_text());
            let live: BTreeSet<&str> = held.flat_map(Fragment::live_entries).map(|entry| &*entry.identity).collect();
            let is_live = |role: &String| inputs.action == Action::Orphan || live.contains(&*arn::identity(role));
            names.extend(earlier.iter().filter(|(_, role)| is_live(role)).map(|(name, _)| name.clone()));
        }
        used.are_needed = !names.is_empty();

        for name in names {
            let before = earlier.get(&name);
            let role = match inputs.roles.look_up(&name) {
                Lookup::Found(role) => role,
                _ if before.is_some() => String::new(),
                _ => continue,
            };
            if before.is_some_and(|before| *before != role) {
                used.changed.insert(name.clone());
            }
            used.roles.insert(name, role);
        }
        used
    }
}
