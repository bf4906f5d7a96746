//! Timed additions: an expiring entry adds its groups to the mapping that another fragment gives.
//!
//! The groups of each entry are judged for its own namespace, by the other rules. This one only says which mapping an
//! entry may add to. Ranking asks it, because it takes all the claims to a principal.

use k8s_openapi::jiff::Timestamp;

use super::input::FragmentInput;
use crate::access::{List, MASTERS, NODES, Policy, Tenant};
use crate::api::PolicyMode;
use crate::engine::fragment::FragmentOrigin;
use crate::finding::{Code, Finding, quote};
use crate::format::Entry;

/// What an entry of an expiring fragment may do.
#[derive(Clone, Copy)]
pub struct Timed {
    /// It gives nothing unless there is a mapping to add to.
    pub only_adds: bool,
    reach: Reach,
}

/// Whose mappings it may add to.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    OwnNamespace,
    /// The policy no longer lets it go further, but it keeps what is live.
    SameAsBefore,
    Anywhere,
}

/// One fragment's entry for the principal.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub origin: &'a FragmentOrigin,
    pub entry: &'a Entry,
    /// Whether its fragment had an entry for the principal in the target until now.
    pub was_live: bool,
}

impl Party<'_> {
    fn username(&self) -> &str {
        self.entry.grant.as_ref().map_or("", |grant| &grant.username)
    }
}

impl Timed {
    /// `None` for an entry that cannot add. The groups of a shared principal are united anyway.
    pub fn of(policy: &Policy, input: &FragmentInput, own: Party<'_>, now: Timestamp, end: Timestamp) -> Option<Self> {
        let grant = own.entry.grant.as_ref().filter(|grant| grant.list != List::Accounts && !grant.sso)?;
        if policy.shares(own.entry) {
            return None;
        }
        let was_adding = own.was_live && input.was_adding(&own.entry.identity);
        let is_revoking = policy.spec.mode == PolicyMode::Revoke && !own.origin.trusted;

        // A mapping that was given without a username does not stop being one because it gets an end.
        let needs_username = !own.origin.trusted && policy.spec.allowed_usernames.is_some();
        let may_lack_username = !needs_username || (input.has_recorded(own.entry) && !is_revoking);
        let has_stood_alone = own.was_live && !was_adding && may_lack_username;
        let only_adds = grant.username.is_empty() && !has_stood_alone;

        let is_approved = match own.origin.tenant() {
            // With a username, a trusted entry outranks a tenant's and replaces it.
            None => grant.username.is_empty(),
            Some(namespace) => {
                let lifetime = Tenant::new(policy, namespace).lifetime_for(&own.entry.identity);
                lifetime.is_some_and(|lifetime| now.duration_until(end).as_secs_f64() <= lifetime.as_secs_f64())
            }
        };
        let is_as_it_was = was_adding && input.has_recorded(own.entry) && input.recorded_end >= Some(end);
        let reach = if is_approved {
            Reach::Anywhere
        } else if is_as_it_was && !is_revoking {
            Reach::SameAsBefore
        } else {
            Reach::OwnNamespace
        };
        Some(Self { only_adds, reach })
    }

    pub fn may_add(self, own: Party<'_>, mapping: Party<'_>) -> bool {
        !own.origin.is(mapping.origin) && self.reaches(own, mapping) && fits_username(own, mapping)
    }

    fn reaches(self, own: Party<'_>, mapping: Party<'_>) -> bool {
        match self.reach {
            _ if own.origin.namespace() == mapping.origin.namespace() => true,
            Reach::OwnNamespace => false,
            Reach::SameAsBefore => mapping.was_live,
            Reach::Anywhere => true,
        }
    }

    /// Why it may not add to `mapping`.
    pub fn refusal(self, own: Party<'_>, mapping: Party<'_>) -> Finding {
        let fix = if self.reaches(own, mapping) {
            "to add groups to it, leave the username out"
        } else {
            "to add groups to it, put this fragment in that namespace, or in one whose team has a maxLifetime and lists the principal, and let it expire within that time"
        };
        let message =
            format!("{} already has a different entry in {}; {fix}", quote(own.entry.label()), mapping.origin.label());
        Finding::error(Code::Conflict, message)
    }
}

fn fits_username(own: Party<'_>, mapping: Party<'_>) -> bool {
    own.username().is_empty() || own.username() == mapping.username()
}

pub fn nothing_to_add_to(entry: &Entry) -> Finding {
    let message = format!(
        "{} gets nothing until another fragment maps it, because an expiring entry without a username only adds groups; to map it here, give it a username",
        quote(entry.label())
    );
    Finding::warning(Code::Waiting, message)
}

pub fn foreign_mapping(entry: &Entry) -> Finding {
    let message = format!(
        "{} has a foreign entry in the target, and groups are never added to one; have a fragment take it over, with adoptArns",
        quote(entry.label())
    );
    Finding::error(Code::Conflict, message)
}

/// The last mapping with one of these groups is never revoked, so such an addition might never end.
pub fn vital_group(entry: &Entry, mapping: &Entry) -> Option<Finding> {
    let has = |entry: &Entry, group: &str| entry.grant.as_ref().is_some_and(|grant| grant.has_group(group));
    let group = [MASTERS, NODES].into_iter().find(|group| has(entry, group) && !has(mapping, group))?;
    let message = format!(
        "{group} cannot be added to {} for a time, because the last mapping that has it is never revoked; bind a group of your own to the same role, and add that",
        quote(entry.label())
    );
    Some(Finding::error(Code::Conflict, message))
}
