//! The audit trail: a log line and an Event for every change to who is mapped, and an Event for
//! every rejection.

use std::collections::{BTreeMap, HashSet};

use super::Reconciler;
use crate::access::{Grant, arn};
use crate::engine::record::FragmentId;
use crate::engine::status::{EXPIRING, Warning, warnings};
use crate::engine::{Cause, Change, MappingStore, MergeResult, Notice, Phase};
use crate::finding::{cut, printable, quote};
use crate::format::Table;
use crate::k8s::{Endpoint, MERGE_TARGETS, Meta};

const LONGEST_REASON: usize = 500;

#[derive(Default)]
pub struct Auditor {
    /// Who was mapped when we last looked or wrote, and by which version of the spec.
    known: Option<(Option<i64>, Table)>,
    reported: HashSet<String>,
    /// The changes of writes that got no answer, by principal, and the version that they were made over.
    in_doubt: BTreeMap<String, Vec<Change>>,
    doubted_base: Option<String>,
}

impl Auditor {
    /// Reports what other writers changed, and each warning that is new.
    pub fn observe(&mut self, reconciler: &Reconciler, merge: &MergeResult) {
        // Any other merge has not read the target, and so would seem to have found it empty.
        if matches!(merge.phase, Phase::Active) {
            self.report_other_writers(reconciler, merge);
        }
        self.report_warnings(reconciler, merge);
    }

    fn report_other_writers(&mut self, reconciler: &Reconciler, merge: &MergeResult) {
        let generation = merge.target.meta.generation;
        let landed = self.landed(merge);
        landed.values().for_each(|change| report(reconciler, merge, change));
        // Another spec may cover other keys, so its table is not comparable.
        if let Some((_, known)) = self.known.as_ref().filter(|(known, _)| *known == generation) {
            let changes = Change::between(known, &merge.before);
            let foreign = changes.iter().filter(|change| !landed.contains_key(&*arn::identity(&change.principal)));
            foreign.for_each(|change| report(reconciler, merge, change));
        }
        self.known = Some((generation, merge.before.clone()));
    }

    fn report_warnings(&mut self, reconciler: &Reconciler, merge: &MergeResult) {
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

    /// Remembers the changes of a write that got no answer, so that they are not put down to another writer.
    pub fn may_have_landed(&mut self, merge: &MergeResult) {
        self.doubted_base = merge.plan.base.clone();
        for change in &merge.plan.changes {
            let attempts = self.in_doubt.entry(arn::identity(&change.principal).into()).or_default();
            // The same write is tried again and again while the API server is away.
            attempts.retain(|earlier| !earlier.shows_in(&merge.after));
            attempts.push(change.clone());
        }
    }

    /// The doubtful changes that the target shows, by principal, once no such write can land any more.
    fn landed(&mut self, merge: &MergeResult) -> BTreeMap<String, Change> {
        if merge.plan.base == self.doubted_base {
            return BTreeMap::new();
        }
        let shown = |(identity, attempts): (String, Vec<Change>)| {
            Some((identity, attempts.into_iter().find(|change| change.shows_in(&merge.before))?))
        };
        std::mem::take(&mut self.in_doubt).into_iter().filter_map(shown).collect()
    }

    pub fn carried_out(&mut self, reconciler: &Reconciler, merge: &MergeResult) {
        // A plan that follows an unanswered write may be the first to see it.
        self.landed(merge).values().for_each(|change| report(reconciler, merge, change));
        if merge.plan.write.is_some() {
            self.in_doubt.clear();
            self.known = Some((merge.target.meta.generation, merge.after.clone()));
            merge.plan.changes.iter().for_each(|change| report(reconciler, merge, change));
        }
        for notice in &merge.plan.notices {
            announce(reconciler, merge, notice);
        }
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

fn report(reconciler: &Reconciler, merge: &MergeResult, change: &Change) {
    report_in(MappingStore::AwsAuth, reconciler, merge, change);
}

pub fn report_in(store: MappingStore, reconciler: &Reconciler, merge: &MergeResult, change: &Change) {
    let is_access_entry = store == MappingStore::AccessEntries;
    let groups =
        |grant: &Option<Grant>| serde_json::json!(grant.as_ref().map_or(&[][..], |grant| &grant.groups)).to_string();
    let username = |grant: &Option<Grant>| grant.as_ref().map(|grant| printable(&grant.username));
    let fragment = change.fragment.as_ref().map(|id| id.object.name.to_string());
    let user = change.user.as_deref().map(printable);
    let last_writer = merge.object.as_ref().and_then(|object| object.meta.last_writer.as_deref());
    let manager = if change.cause == Cause::Foreign { last_writer.map(printable) } else { None };
    let (action, reason) = match (&change.before, &change.after) {
        _ if change.cause == Cause::Restored => ("restored", "EntryRestored"),
        _ if change.cause == Cause::Moved => ("moved", "AccessMoved"),
        (None, _) => ("granted", "AccessGranted"),
        (_, None) => ("revoked", "AccessRevoked"),
        _ => ("changed", "AccessChanged"),
    };
    tracing::info!(
        target: "mergegate::audit",
        action,
        principal = printable(&change.principal),
        username_before = username(&change.before),
        username_after = username(&change.after),
        groups_before = groups(&change.before),
        groups_after = groups(&change.after),
        cause = change.cause.name(),
        store = store.name(),
        expires = change.expires.map(|end| end.to_string()),
        reason = change.reason.as_deref().map(|reason| cut(&printable(reason), LONGEST_REASON)),
        fragment,
        user,
        field_manager = manager,
        merge_target = %merge.target.name,
        "mapping changed"
    );
    let sources = [
        is_access_entry.then(|| "; in its access entry".to_owned()),
        change.expires.map(|end| format!("; until {end}")),
        (change.cause == Cause::Expired).then(|| "; expired".to_owned()),
        (change.cause == Cause::Policy).then(|| "; forbidden by the policy".to_owned()),
        fragment.map(|fragment| format!("; fragment {fragment}")),
        user.map(|user| format!("; by {user}")),
        manager.map(|manager| format!("; a direct write by {manager}")),
    ];
    let message = format!(
        "{action} {}: groups {} to {}{}",
        quote(&change.principal),
        groups(&change.before),
        groups(&change.after),
        sources.into_iter().flatten().collect::<String>()
    );
    reconciler.events.send(
        subject(merge, change.fragment.as_ref()),
        change.cause == Cause::Restored,
        reason,
        &printable(&message),
    );
}
