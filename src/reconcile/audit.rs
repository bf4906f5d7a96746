//! Events: one for each change to who is mapped, and one for each rejection or other warning.

use std::collections::HashSet;

use super::Reconciler;
use crate::engine::record::FragmentId;
use crate::engine::status::{EXPIRING, Warning, warnings};
use crate::engine::trail::{Action, Line};
use crate::engine::{Cause, MappingStore, MergeResult, Notice};
use crate::finding::{printable, quote};
use crate::k8s::{Endpoint, MERGE_TARGETS, Meta};

#[derive(Default)]
pub struct Auditor {
    reported: HashSet<String>,
}

impl Auditor {
    /// Reports each warning that is new.
    pub fn report_warnings(&mut self, reconciler: &Reconciler, merge: &MergeResult) {
        let mut reported = HashSet::new();
        for Warning { fragment, reason, message } in warnings(merge) {
            if !self.reported.contains(&message) {
                let summary = if reason == EXPIRING { "access ends soon" } else { "not merged as asked" };
                tracing::warn!(merge_target = %merge.target.name, reason, findings = message, "{summary}");
                reconciler.events.send(subject(merge, fragment), true, reason, &message);
            }
            reported.insert(message);
        }
        self.reported = reported;
    }
}

pub fn announce(reconciler: &Reconciler, merge: &MergeResult, notice: &Notice) {
    tracing::warn!(merge_target = %merge.target.name, reason = notice.reason, "{}", notice.message);
    reconciler.events.send(subject(merge, notice.fragment.as_ref()), true, notice.reason, &notice.message);
}

/// The fragment's object, where its team looks, or else the MergeTarget.
fn subject<'a>(merge: &'a MergeResult, fragment: Option<&FragmentId>) -> (&'static Endpoint, &'a Meta) {
    let object =
        fragment.and_then(|id| merge.target.rules.keys.keys().find_map(|key| merge.fragment(key, id)?.object.as_ref()));
    object.map_or((&MERGE_TARGETS, &merge.target.meta), |object| (object.id.kind.endpoint(), &object.meta))
}

/// Only for a line that changes a principal's names.
pub fn send_event(reconciler: &Reconciler, merge: &MergeResult, line: &Line) {
    let reason = match line.action {
        Action::Restored => "EntryRestored",
        Action::Moved => "AccessMoved",
        Action::Granted => "AccessGranted",
        Action::Revoked => "AccessRevoked",
        Action::Changed => "AccessChanged",
        Action::Renewed | Action::Policy | Action::Baseline => return,
    };
    let (Some(principal), Some(before), Some(after)) = (&line.principal, &line.groups_before, &line.groups_after)
    else {
        return;
    };
    if before == after && line.username_before == line.username_after {
        return;
    }
    let has_cause = |cause: Cause| line.cause.as_deref() == Some(cause.name());
    let is_access_entry = line.store.as_deref() == Some(MappingStore::AccessEntries.name());
    let sources = [
        is_access_entry.then(|| "; in its access entry".to_owned()),
        line.expires.as_ref().or(line.groups_until.as_ref()).map(|end| format!("; until {end}")),
        has_cause(Cause::Expired).then(|| "; expired".to_owned()),
        has_cause(Cause::Policy).then(|| {
            if line.action == Action::Revoked { "; forbidden by the policy" } else { "; by the policy" }.to_owned()
        }),
        line.fragment.as_ref().map(|fragment| format!("; fragment {fragment}")),
        line.user.as_ref().map(|user| format!("; by {user}")),
        line.field_manager.as_ref().map(|manager| format!("; a direct write by {manager}")),
    ];
    let sources: String = sources.into_iter().flatten().collect();
    let message = format!("{} {}: groups {before} to {after}{sources}", line.action.name(), quote(principal));
    let subject = subject(merge, line.subject.as_ref());
    reconciler.events.send(subject, line.action == Action::Restored, reason, &printable(&message));
}
