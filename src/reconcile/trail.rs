//! Keeps the audit trails: logs their lines, with an Event for each change, and stores where they stand.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;

use super::Reconciler;
use super::audit::send_event;
use crate::access::Rbac;
use crate::cluster::records;
use crate::engine::effective::AdminNames;
use crate::engine::record::Record;
use crate::engine::trail::{Action, Line, Observation, Trail, has_trail};
use crate::engine::{MergeResult, Snapshot};
use crate::k8s::{Name, ObjectRef};

/// The writer waits for this, and may have a revocation to make.
const LONGEST_WAIT_FOR_RECORD: Duration = Duration::from_secs(1);
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// By MergeTarget. The writer and the calls to EKS add to the same trail.
#[derive(Default)]
pub struct Trails(Mutex<HashMap<Name, OpenTrail>>);

struct OpenTrail {
    trail: Trail,
    /// That of the MergeTarget. Nobody has watched the target between its deletion and the next one.
    uid: String,
    /// The admins, with the roles, the bindings and the generation of the spec that they were found from.
    admins: Option<(AdminNames, Rbac, Option<i64>)>,
    /// The admins have changed since the last look at everything.
    has_other_admins: bool,
}

impl Reconciler {
    /// Logs the lines that `step` gives. A trail that has not begun first gets its baseline.
    pub(super) fn add_to_trail(
        &self,
        merge: &MergeResult,
        step: impl FnOnce(&mut Trail, &Observation<'_>) -> Vec<Line>,
    ) {
        let mut trails = self.trails.0.lock();
        let snapshot = self.store.snapshot_now();
        if !has_trail(&snapshot, merge) {
            return;
        }
        let name = &merge.target.name;
        trails.retain(|own, open| {
            if own == name {
                merge.id.as_ref() == Some(&open.trail.object) && open.uid == merge.target.meta.uid
            } else {
                snapshot.targets.get(own).is_some()
            }
        });
        let open = trails.entry(name.clone()).or_insert_with(|| OpenTrail {
            trail: Trail::resume(merge, snapshot.now),
            uid: merge.target.meta.uid.clone(),
            admins: None,
            has_other_admins: false,
        });
        open.find_admins(&snapshot, merge);
        let admins = open.admins.as_ref().map(|(admins, ..)| admins);
        let observation = Observation { snapshot: &snapshot, merge, admins, now: snapshot.now };
        let mut lines = if open.trail.has_begun() { Vec::new() } else { open.trail.observe(&observation) };
        lines.extend(step(&mut open.trail, &observation));
        for line in &lines {
            log(line);
            send_event(self, merge, line);
            if line.admin == Some(true) && line.admin_before != Some(true) && is_a_grant(line) {
                self.metrics.new_admins.inc();
            }
        }
    }

    /// Logs whatever has changed that no write or call of ours has logged.
    pub(super) fn observe_for_trail(&self, merge: &MergeResult) {
        let snapshot = self.store.state().snapshot.clone();
        if !self.trails.0.lock().contains_key(&merge.target.name) && is_still_reading(&snapshot, merge) {
            return;
        }
        // It is cleared first, so that a change during the look leads to another.
        if let Some(open) = self.trails.0.lock().get_mut(&merge.target.name) {
            open.find_admins(&snapshot, merge);
            open.has_other_admins = false;
        }
        self.add_to_trail(merge, Trail::observe);
    }

    /// Another replica may lead in the meantime, so the trail will have to be read from the record again.
    pub(super) fn forget_trail(&self, name: &Name) {
        self.trails.0.lock().remove(name);
    }

    /// The record as it is to be stored now.
    pub(super) fn with_trail(&self, name: &Name, mut record: Arc<Record>) -> Arc<Record> {
        let mut trails = self.trails.0.lock();
        let stored =
            trails.get_mut(name).filter(|open| open.trail.object == record.target).and_then(|open| open.trail.stored());
        if stored.is_some() && record.trail != stored {
            Arc::make_mut(&mut record).trail = stored;
        }
        record
    }

    /// The record, if only where the trail stands keeps it from being up to date.
    fn record_to_store(&self, merge: &MergeResult) -> Option<Arc<Record>> {
        let stored = merge.stored.as_ref().filter(|stored| stored.saved && !merge.target.meta.deleting())?;
        let old = stored.record.as_ref().ok()?;
        let new = self.with_trail(&merge.target.name, old.clone());
        (!Arc::ptr_eq(old, &new)).then_some(new)
    }

    /// For a merge with nothing else to store. If this fails, some lines are logged again by the next leader.
    pub(super) async fn store_trail(&self, merge: &MergeResult) {
        let Some(record) = self.record_to_store(merge) else { return };
        let writing = records::write(&self.cluster, &self.namespace, &merge.target, record, merge.stored.as_ref());
        match tokio::time::timeout(LONGEST_WAIT_FOR_RECORD, writing).await {
            Ok(Ok(stored)) => self.store.put_record(&merge.target.meta.uid, stored),
            _ => tracing::debug!(merge_target = %merge.target.name, "cannot store where the audit trail stands"),
        }
    }

    /// Returns when a trail has something to do although there is no new merge. Most changes to RBAC cause none.
    pub(super) async fn until_trail_is_due(&self, name: &Name) {
        loop {
            let state = self.store.state();
            if !state.merges.get(name).is_some_and(|merge| has_trail(&state.snapshot, merge)) {
                drop(state);
                return std::future::pending().await;
            }
            drop(state);
            tokio::time::sleep(BETWEEN_LOOKS).await;
            if !self.leadership.is_held() || self.is_trail_due(name) {
                return;
            }
        }
    }

    fn is_trail_due(&self, name: &Name) -> bool {
        let state = self.store.state();
        let Some(merge) = state.merges.get(name) else { return false };
        let has_news = self.trails.0.lock().get_mut(name).is_none_or(|open| {
            open.find_admins(&state.snapshot, merge);
            open.has_other_admins || open.trail.needs_baseline(Timestamp::now())
        });
        has_news || self.record_to_store(merge).is_some()
    }
}

impl OpenTrail {
    fn find_admins(&mut self, snapshot: &Snapshot, merge: &MergeResult) {
        let generation = merge.target.meta.generation;
        let Some(rbac) = known_rbac(snapshot, merge) else {
            self.has_other_admins |= self.admins.take().is_some();
            return;
        };
        if self.admins.as_ref().is_some_and(|(_, known, spec)| known.is_copy_of(rbac) && *spec == generation) {
            return;
        }
        let admins = AdminNames::of(snapshot);
        self.has_other_admins |= self.admins.as_ref().is_none_or(|(known, ..)| *known != admins);
        self.admins = Some((admins, rbac.clone(), generation));
    }
}

fn known_rbac<'a>(snapshot: &'a Snapshot, merge: &MergeResult) -> Option<&'a Rbac> {
    let is_known = merge.target.rules.checks_bindings() && !snapshot.awaits_rbac() && snapshot.rbac_failure().is_none();
    is_known.then_some(&snapshot.rbac)
}

/// Whether a baseline would be more complete in a moment. No write waits for that.
fn is_still_reading(snapshot: &Snapshot, merge: &MergeResult) -> bool {
    let rules = &merge.target.rules;
    let view = snapshot.eks.as_ref().filter(|_| rules.policy.access_entries.is_some());
    let awaits_eks = view.is_some_and(|view| !view.is_listed && view.failure.is_none());
    let is_aws_auth = merge.id.as_ref().is_some_and(ObjectRef::is_aws_auth);
    is_aws_auth && (awaits_eks || (rules.checks_bindings() && snapshot.awaits_rbac()))
}

fn is_a_grant(line: &Line) -> bool {
    matches!(line.action, Action::Granted | Action::Changed)
}

fn log(line: &Line) {
    let message = match line.action {
        Action::Policy => "policy changed",
        Action::Baseline if line.count.is_some() => "baseline begins",
        Action::Baseline => "mapping in effect",
        _ => "mapping changed",
    };
    tracing::info!(
        target: "mergegate::audit",
        action = line.action.name(),
        principal = line.principal,
        username_before = line.username_before,
        username_after = line.username_after,
        groups_before = line.groups_before,
        groups_after = line.groups_after,
        access_policies = line.access_policies,
        admin_before = line.admin_before,
        admin = line.admin,
        cause = line.cause,
        store = line.store,
        key = line.key,
        expires = line.expires,
        groups_until = line.groups_until,
        reason = line.reason,
        fragment = line.fragment,
        from = line.from,
        from_users = line.from_users,
        from_reasons = line.from_reasons,
        team = line.team,
        user = line.user,
        field_manager = line.field_manager,
        count = line.count,
        unseen = line.unseen,
        spec = line.spec,
        merge_target = line.merge_target,
        object = line.object,
        cluster = line.cluster,
        cluster_id = line.cluster_id,
        trail = line.trail,
        seq = line.seq,
        time = line.time,
        "{message}"
    );
}
