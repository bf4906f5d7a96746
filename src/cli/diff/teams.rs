//! Whether a team's namespaces could already use what the team now lists. Listing that only reserves it, which
//! loosens nothing. Where that cannot be shown, the answer is no.

use crate::access::pattern::{NAMESPACE, any_matches, as_identity, fixed_start, is_plain};
use crate::api::{BindingsMode, PolicySpec, TeamSpec};

/// The policy before the change.
pub struct OldPolicy<'a>(pub &'a PolicySpec);

impl OldPolicy<'_> {
    pub fn allowed_account(&self, account: &String) -> bool {
        self.0.allowed_accounts.as_ref().is_none_or(|allowed| allowed.contains(account))
    }

    pub fn allowed_arn(&self, team: &TeamSpec, arn: &str) -> bool {
        // A timed team may add groups to other namespaces' mappings of the principals that it lists.
        if team.max_lifetime.is_some() {
            return false;
        }
        let arn = as_identity(arn);
        let allowed = self.0.allowed_arns.as_ref().map(|arns| Vec::from_iter(arns.iter().map(|own| as_identity(own))));
        let mut reserved = Vec::new();
        for other in &self.0.teams {
            reserved.extend(other.arns.iter().map(|own| as_identity(own)));
            reserved.extend(other.permission_sets.iter().map(|name| as_identity(&roles_of(name))));
        }
        // Patterns for ARNs all begin alike, so only the names can tell them apart.
        let was_reserved = reserved.iter().any(|own| may_overlap(last_part(own), last_part(&arn)));
        !was_reserved && covers(allowed.as_deref(), team, &arn)
    }

    pub fn allowed_set(&self, team: &TeamSpec, name: &str) -> bool {
        self.allowed_arn(team, &roles_of(name))
    }

    pub fn allowed_group(&self, team: &TeamSpec, group: &str) -> bool {
        let was_reserved = self.0.teams.iter().flat_map(|other| &other.groups).any(|own| may_overlap(own, group));
        !was_reserved && self.allowed_name(self.0.allowed_groups.as_deref(), team, group)
    }

    pub fn allowed_username(&self, team: &TeamSpec, name: &str) -> bool {
        let was_reserved = self.0.teams.iter().flat_map(|other| &other.usernames).any(|own| may_overlap(own, name));
        !was_reserved && self.allowed_name(self.0.allowed_usernames.as_deref(), team, name)
    }

    fn allowed_name(&self, allowed: Option<&[String]>, team: &TeamSpec, name: &str) -> bool {
        if self.0.bindings != BindingsMode::Deny {
            return covers(allowed, team, name);
        }
        // A team's name passes more bindings than others do, and one in full passes all. Only a pattern that was a
        // namespace's own already gains nothing by that.
        let mut own = allowed.unwrap_or_default().to_vec();
        own.retain(|pattern| pattern.contains(NAMESPACE));
        !is_plain(name) && covers(Some(&own), team, name)
    }
}

/// An absent list allows all. A pattern that matches another's text also matches all that the other does.
fn covers(allowed: Option<&[String]>, team: &TeamSpec, item: &str) -> bool {
    let Some(allowed) = allowed else { return true };
    team.namespaces.iter().all(|namespace| is_plain(namespace) && any_matches(allowed, namespace, item))
}

fn may_overlap(a: &str, b: &str) -> bool {
    if is_plain(a) && is_plain(b) {
        return a == b;
    }
    fixed_start(a).starts_with(fixed_start(b)) || fixed_start(b).starts_with(fixed_start(a))
}

/// Without a slash, the pattern may end in a wildcard that stands for any name.
fn last_part(arn: &str) -> &str {
    arn.rsplit_once('/').map_or("*", |(_, name)| name)
}

fn roles_of(permission_set: &str) -> String {
    format!("arn:aws:iam::*:role/AWSReservedSSO_{permission_set}_*")
}
