//! The calls that bring one access entry to a mapping. An entry is never deleted in order to change it.

use crate::access::{Grant, admin_policy};
use crate::engine::model::{Call, EntryNames, HeldEntry};

pub fn to_create(grant: &Grant) -> Vec<Call> {
    let mut calls = vec![Call::Create(EntryNames::of(grant))];
    if grant.is_for_admins() {
        calls.push(Call::Associate);
    }
    calls
}

pub fn to_change(held: &HeldEntry, grant: &Grant) -> Vec<Call> {
    let mut calls = surplus_policies(held, grant.is_for_admins());
    let names = EntryNames::of(grant);
    if names.groups != EntryNames::of(&held.grant).groups || !held.has_username(&names.username) {
        calls.push(Call::Update(names));
    }
    if grant.is_for_admins() && !held.is_admin() {
        calls.push(Call::Associate);
    }
    calls
}

/// Takes away what `grant` does not give, and adds nothing. Without a grant, the entry is left giving nothing.
pub fn to_narrow(held: &HeldEntry, grant: Option<&Grant>) -> Vec<Call> {
    let mut calls = surplus_policies(held, grant.is_some_and(Grant::is_for_admins));
    let present = EntryNames::of(&held.grant);
    let mut names = EntryNames::default();
    if let Some(grant) = grant {
        names = present.clone();
        names.groups.retain(|group| grant.has_group(group));
    }
    if names != present {
        calls.push(Call::Update(names));
    }
    calls
}

fn surplus_policies(held: &HeldEntry, stays_admin: bool) -> Vec<Call> {
    let mut policies = held.other_policies.clone();
    if held.is_admin() && !stays_admin {
        policies.insert(0, admin_policy(&held.arn));
    }
    policies.into_iter().map(Call::Disassociate).collect()
}
