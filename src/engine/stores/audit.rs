//! Names every change to who is mapped, and who is responsible for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::access::{Grant, permission_set};
use crate::api::Format;
use crate::engine::decide::{Fragment, FragmentState};
use crate::engine::merge::{Desired, GatheredKey, Inputs, RecordOrigin, Resolution};
use crate::engine::record::{Cause, FragmentId, Reason};
use crate::finding::{Finding, quote};
use crate::format::Entry;

#[derive(Clone, Debug)]
pub struct Change {
    pub principal: String,
    pub after: Option<Grant>,
    pub cause: Cause,
    pub fragment: Option<FragmentId>,
    /// Who last changed the fragment's text, if that is the cause.
    pub user: Option<String>,
    /// What that fragment gives as its reason.
    pub reason: Option<String>,
}

/// A warning Event, on a fragment or else on the MergeTarget.
pub struct Notice {
    pub fragment: Option<FragmentId>,
    pub reason: &'static str,
    pub message: String,
}

impl Notice {
    /// For a revocation that leaves only admins who could not be checked.
    pub fn unchecked_admins(caution: &Finding) -> Self {
        Self { fragment: None, reason: "AdminsUnchecked", message: caution.message.clone() }
    }
}

impl Change {
    fn foreign(old: Option<&Arc<Entry>>, new: Option<&Arc<Entry>>) -> Self {
        let principal = new.or(old).map(|entry| entry.label().to_owned()).unwrap_or_default();
        Self {
            principal,
            after: new.and_then(|entry| entry.grant.clone()),
            cause: Cause::Foreign,
            fragment: None,
            user: None,
            reason: None,
        }
    }
}

/// What a fragment did with its entry for one principal. The fragment that did most is named in the audit trail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    Kept,
    Dropped,
    Added,
}

pub fn changes(inputs: &Inputs<'_>, desired: &Desired) -> Vec<Change> {
    let policy = inputs.policy();
    let changes = desired.resolution.before.changes(&desired.resolution.after);
    if changes.is_empty() {
        return Vec::new();
    }
    let edits = edits_by_identity(desired);
    let moved: HashSet<_> =
        desired.entry_keys.values().flat_map(|key| &key.moved).map(|entry| &entry.identity).collect();
    let mut explained = Vec::new();
    for (old, new) in changes {
        let Some(entry) = new.or(old) else { continue };
        let edit = edits.get(&*entry.identity);
        let mut change = Change::foreign(old, new);
        change.cause = match edit {
            _ if policy.denies(entry) => Cause::Denied,
            _ if new.is_none() && moved.contains(&entry.identity) => Cause::Moved,
            Some((Edit::Kept, _)) if old.is_none() && inputs.eks_record.is_only_in_eks(&entry.identity) => Cause::Moved,
            Some((Edit::Kept, _)) if old.is_none() => Cause::Restored,
            Some((edit, fragment)) => cause_of(desired, *edit, fragment, &entry.identity),
            None => Cause::Removed,
        };
        if let Some((_, fragment)) = edit {
            change.reason = fragment.reason().map(str::to_owned);
            change.fragment = Some(fragment.origin.id.clone()).filter(FragmentId::is_object);
            if change.cause == Cause::Fragment {
                change.user = fragment.changed_by().map(str::to_owned);
            }
        } else if let Some(reason) = inputs.eks_record.leaving_admins.get(&entry.identity) {
            change.fragment = Some(reason.fragment.clone()).filter(FragmentId::is_object);
            if change.cause != Cause::Denied {
                change.cause = reason.cause;
            }
            if change.cause == Cause::Fragment {
                let fragment = desired.fragments.iter().find(|fragment| fragment.origin.id == reason.fragment);
                change.user = fragment.and_then(|fragment| fragment.changed_by()).map(str::to_owned);
            }
        }
        explained.push(change);
    }
    explained
}

/// Why each line of ours comes or goes.
pub fn line_changes(keys: &[GatheredKey<'_>], desired: &Desired) -> Vec<Change> {
    let mut changed = Vec::new();
    for key in keys.iter().filter(|key| key.record.format == Format::Lines) {
        let Some(own) = desired.entry_keys.get(&key.name) else { continue };
        let wanted: HashSet<_> = own.desired.iter().map(|entry| entry.fingerprint).collect();
        changed.extend(own.desired.iter().filter(|entry| !own.ownership.owns(entry)));
        let listed = own.ownership.listing.entries.iter();
        changed.extend(listed.filter(|entry| own.ownership.owns(entry) && !wanted.contains(&entry.fingerprint)));
    }
    if changed.is_empty() {
        return Vec::new();
    }

    let edits = edits_by_identity(desired);
    let mut changes = Vec::new();
    for entry in changed {
        let mut change = Change { cause: Cause::Removed, ..Change::foreign(None, Some(entry)) };
        if let Some((edit, fragment)) = edits.get(&*entry.identity) {
            let is_restored = *edit == Edit::Kept;
            change.cause =
                if is_restored { Cause::Restored } else { cause_of(desired, *edit, fragment, &entry.identity) };
            change.fragment = Some(fragment.origin.id.clone()).filter(FragmentId::is_object);
            change.reason = fragment.reason().map(str::to_owned);
            change.user = fragment.changed_by().filter(|_| change.cause == Cause::Fragment).map(str::to_owned);
        }
        changes.push(change);
    }
    changes
}

/// By identity: why a principal is given something else in this merge than in the last.
pub fn reasons(desired: &Desired) -> HashMap<&str, Reason> {
    let mut reasons = HashMap::new();
    for (identity, (edit, fragment)) in edits_by_identity(desired) {
        if edit != Edit::Kept {
            let cause = cause_of(desired, edit, fragment, identity);
            reasons.insert(identity, Reason { fragment: fragment.origin.id.clone(), cause });
        }
    }
    reasons
}

fn cause_of(desired: &Desired, edit: Edit, fragment: &Fragment, identity: &str) -> Cause {
    if edit == Edit::Dropped && fragment.outcome().is_expired() {
        return Cause::Expired;
    }
    if edit == Edit::Dropped && fragment.decision.is_revoked_by_policy(identity) {
        return Cause::Policy;
    }
    if fragment.state == FragmentState::Revoked {
        return Cause::Removed;
    }
    let claims = desired.resolution.claims_by_identity.get(identity).filter(|claims| claims.has_foreign());
    let still_asks = claims.is_some_and(|claims| claims.ranked.iter().any(|claim| claim.origin.is(&fragment.origin)));
    if edit == Edit::Dropped && still_asks {
        return Cause::Foreign;
    }
    if permission_set::of_role(identity).is_some_and(|name| desired.permission_sets.changed.contains(name)) {
        return Cause::PermissionSet;
    }
    Cause::Fragment
}

fn edits_by_identity(desired: &Desired) -> HashMap<&str, (Edit, &Fragment)> {
    let mut edits: HashMap<&str, (Edit, &Fragment)> = HashMap::new();
    for (fragment, live) in desired.fragments.iter().zip(&desired.resolution.live) {
        let recorded = fragment.recorded.iter().flat_map(|content| &content.entries);
        let mut dropped: HashMap<_, _> = recorded.map(|(entry, _)| (entry.fingerprint, entry)).collect();
        let mut own = Vec::new();
        for entry in live {
            let was_live = dropped.remove(&entry.fingerprint).is_some();
            own.push((entry, if was_live { Edit::Kept } else { Edit::Added }));
        }
        own.extend(dropped.into_values().map(|entry| (entry, Edit::Dropped)));

        for (entry, edit) in own {
            let greatest = edits.entry(&entry.identity).or_insert((edit, fragment));
            if edit > greatest.0 {
                *greatest = (edit, fragment);
            }
        }
    }
    edits
}

/// The warnings that are given once, when the plan is carried out.
pub fn notices(resolution: &Resolution, record_origin: RecordOrigin) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (entry, vital) in &resolution.spared {
        let message = format!(
            "{} is {}, so it was not revoked and is now a foreign entry",
            quote(entry.label()),
            vital.describe()
        );
        notices.push(Notice { fragment: None, reason: "VitalEntryKept", message });
    }
    if record_origin == RecordOrigin::Lost {
        let message = "the target was merged into before, but neither a record nor a mark says what was ours, so its entries count as foreign; restore the record, or list them in adoptArns";
        notices.push(Notice { fragment: None, reason: "OwnershipLost", message: message.into() });
    }
    notices
}

/// One warning for each fragment whose entries are put back. Mappings are left out, since each has its [`Change`].
pub fn restorations(desired: &Desired) -> Vec<Notice> {
    let mut added = HashSet::new();
    for (name, key) in &desired.entry_keys {
        let missing = key.desired.iter().filter(|entry| entry.grant.is_none() && !key.ownership.owns(entry));
        added.extend(missing.map(|entry| (name, entry.fingerprint)));
    }
    if added.is_empty() {
        return Vec::new();
    }

    let mut notices = Vec::new();
    for fragment in &desired.fragments {
        let origin = &fragment.origin;
        let mut restored = fragment.live_entries().filter(|entry| added.contains(&(&origin.key, entry.fingerprint)));
        let Some(first) = restored.next() else { continue };
        let more = match restored.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let message = format!("restored {}{more} from {}", quote(first.label()), origin.label());
        notices.push(Notice { fragment: Some(origin.id.clone()), reason: "EntryRestored", message });
    }
    notices
}
