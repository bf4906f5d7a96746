//! Decides which mappings `export` writes as access entries, and says what becomes of each of the others.

use std::collections::HashSet;

use crate::access::{AccessEntry, Grant, permission_set, translate};
use crate::cli::mappings::Mappings;
use crate::engine::IamAnswer;
use crate::finding::quote;
use crate::format::Entry;

#[derive(Default)]
pub struct Selection {
    pub entries: Vec<AccessEntry>,
    pub remarks: Vec<String>,
}

impl Selection {
    pub fn of(mappings: &Mappings) -> Self {
        let mut selection = Self::default();
        for entry in mappings.table.entries() {
            if let Some(grant) = &entry.grant
                && let Err(why) = selection.add(mappings, entry, grant)
            {
                selection.leave_out(&grant.arn, &why);
            }
        }
        selection.note_idle_entries(mappings);
        selection.note_moved_mappings(mappings);
        for entry in mappings.unresolved() {
            let name = permission_set::of_role(entry.label()).unwrap_or_default();
            selection.leave_out(name, "it is a permission set, whose role is not known here");
        }
        selection
    }

    fn leave_out(&mut self, principal: &str, why: &str) {
        self.remarks.push(format!("Not carried over: {}: {why}", quote(principal)));
    }

    fn note_change(&mut self, principal: &str, change: &str) {
        self.remarks.push(format!("Changed: {}: {change}", quote(principal)));
    }

    /// The error says why the mapping is left out.
    fn add(&mut self, mappings: &Mappings, entry: &Entry, grant: &Grant) -> Result<(), String> {
        if let Some(why) = existing_entry(mappings, entry, grant) {
            return Err(why);
        }
        if mappings.merge.as_ref().is_some_and(|merge| merge.target.rules.policy.denies(entry)) {
            return Err("it is in deniedArns".into());
        }
        if let Some(end) = mappings.expiry_of(entry) {
            return Err(format!("it expires at {end}, and an access entry never does"));
        }

        let mut changes = Vec::new();
        let lasting = without_expiring_groups(mappings, entry, grant, &mut changes);
        let full_arn = full_arn(mappings, entry, grant, &mut changes)?;
        let translation = translate(&lasting, full_arn.as_deref())?;
        for change in changes.iter().chain(&translation.changes) {
            self.note_change(&grant.arn, change);
        }
        self.entries.push(translation.entry);
        Ok(())
    }

    /// The entries that aws-auth holds, and that let nobody in.
    fn note_idle_entries(&mut self, mappings: &Mappings) {
        let mut named = HashSet::new();
        for entry in &mappings.entries {
            let why = match mappings.table.get(&entry.identity) {
                Some(counting) if counting.terms == entry.terms => continue,
                Some(_) => "another entry for it counts, and this one never did",
                None if entry.label().len() > entry.identity.len() => "it has a role path, and so never matched",
                None => "it names no principal, and so never matched",
            };
            if named.insert(entry.fingerprint) {
                self.leave_out(entry.label(), why);
            }
        }
    }

    /// The mappings that `accessEntries: Only` has taken out of aws-auth.
    fn note_moved_mappings(&mut self, mappings: &Mappings) {
        let outlook = mappings.merge.as_ref().and_then(|merge| merge.access_entries.outlook.as_ref());
        for goal in outlook.iter().flat_map(|outlook| outlook.goals.entries()) {
            if mappings.table.get(&goal.identity).is_none() {
                self.leave_out(goal.label(), "it is not in aws-auth, because mergegate keeps its access entry");
            }
        }
    }
}

/// Why no entry can be made, if the principal has one.
fn existing_entry(mappings: &Mappings, entry: &Entry, grant: &Grant) -> Option<String> {
    let principal = mappings.principal_in_eks(&entry.identity)?;
    let held = principal.entries.first()?;
    Some(match principal.role_fault() {
        Some(fault) => format!("its access entry exists already, but {}", fault.describe()),
        None if held.stands_in_for(grant) => "its access entry exists already".into(),
        None => format!("a different access entry exists already, of the type {}", held.kind),
    })
}

/// A principal can have groups from fragments that expire, beside others that do not.
fn without_expiring_groups(mappings: &Mappings, entry: &Entry, grant: &Grant, changes: &mut Vec<String>) -> Grant {
    let mut lasting = grant.clone();
    for (group, end) in mappings.expiring_groups(entry) {
        changes.push(format!("the group {} is left out, because it expires at {end}", quote(&group)));
        lasting.groups.retain(|own| *own != group);
    }
    lasting
}

/// EKS refuses a role's ARN without its path. IAM knows that best, and otherwise a fragment or an entry may give it.
fn full_arn(
    mappings: &Mappings,
    entry: &Entry,
    grant: &Grant,
    changes: &mut Vec<String>,
) -> Result<Option<String>, String> {
    let given = mappings.full_arn(entry);
    let is_role_or_user = !grant.sso && [":role/", ":user/"].iter().any(|kind| entry.identity.contains(kind));
    let answer = mappings.live.as_ref().filter(|_| is_role_or_user).and_then(|live| live.ask_iam(&grant.arn));
    match answer {
        Some(IamAnswer::Found { arn, .. }) => return Ok(Some(arn)),
        Some(IamAnswer::Missing) => return Err("it does not exist, so EKS would refuse it".into()),
        Some(IamAnswer::Failed(why)) if given.is_none() => changes.push(format!("its path was not checked: {why}")),
        _ => {}
    }
    if given.is_none() && !grant.sso && grant.arn.contains(":role/AWSReservedSSO_") {
        return Err(
            "the role's path, which begins aws-reserved/sso.amazonaws.com, is not known; add its entry by hand".into(),
        );
    }
    Ok(given)
}
