//! Runs the stages of `merge` and `stores` for one MergeTarget, and keeps the results for all of them.

mod cluster_state;
mod obstacles;
mod result;

use std::sync::Arc;

use super::fragment::Content;
use super::merge::{
    Action, Cache, Desired, FoundRecord, Gathered, GatheredKey, Inputs, RecordOrigin, Scope, advise, gather, judge,
    rank, report,
};
use super::model::{KnownRoles, MergeTarget, Snapshot, WatchId};
use super::record::EksRecord;
use crate::api::BindingsMode;
use crate::engine::limits::memory;
use crate::engine::stores::audit::{self, Notice};
use crate::engine::stores::eks::{AccessEntryPlan, plan_access_entries, void_revocations};
use crate::engine::stores::remaining::{self, WhyRemaining};
use crate::engine::stores::text::{KeyPlan, Plan, RecordChange, encode, plan};
use crate::k8s::ObjectRef;
pub use cluster_state::{ClusterState, eks_facts};
pub use result::{MergeResult, Phase};

impl MergeResult {
    /// `earlier` only saves work; the result is the same without it.
    pub fn new(snapshot: &Snapshot, target: &Arc<MergeTarget>, earlier: Option<&Self>) -> Self {
        Self::within(Scope::Everything, snapshot, target, earlier)
    }

    /// A merge that writes no more than `scope` allows.
    pub fn within(scope: Scope, snapshot: &Snapshot, target: &Arc<MergeTarget>, earlier: Option<&Self>) -> Self {
        let mut merge = Self::begin(snapshot, target);
        let watch_ids = merge.watch_ids(snapshot);
        merge.watch_failure = watch_ids.iter().find_map(|watch_id| snapshot.failures.get(watch_id)).cloned();
        let denies_by_bindings =
            target.rules.checks_bindings() && target.rules.spec.policy.bindings == BindingsMode::Deny;
        if denies_by_bindings {
            // A name that got in unchecked would be live, and so would never be taken away again.
            merge.awaits_rbac = snapshot.awaits_rbac();
            merge.watch_failure = merge.watch_failure.or_else(|| snapshot.rbac_outage().cloned());
        }
        merge.scope = if merge.watch_failure.is_some() || merge.awaits_rbac { Scope::Revocations } else { scope };

        let mut obstacles = merge.obstacles(snapshot);
        if obstacles.is_empty() && !merge.pay_for_schemas() {
            obstacles.push(memory::exceeded(&target.name.namespace).at(&target.place()));
        }
        match merge.id.clone() {
            // Only the release that wrote the record can tell what a deletion has to revoke.
            Some(id) if merge.unreadable_record().is_some() && merge.action(snapshot, &id) == Action::Revoke => {
                merge.phase = Phase::Invalid(obstacles);
            }
            Some(id) if obstacles.is_empty() || target.meta.deleting() => {
                merge = merge.run_stages(snapshot, &id, earlier);
                merge.pay_for_target(snapshot);
            }
            _ => {
                merge.phase = Phase::Invalid(obstacles);
                merge.plan.finalizes = target.meta.deleting();
                if merge.plan.finalizes && merge.stored.is_some() {
                    merge.plan.record = RecordChange::Delete;
                }
            }
        }

        // What a watch brought before its kind's CRD was deleted no longer exists.
        let is_unlisted = |watch_id: &&WatchId| !snapshot.is_synced(watch_id) || snapshot.is_kind_gone(watch_id);
        if let Some(unlisted) = watch_ids.iter().find(is_unlisted) {
            merge.wait_for(snapshot, unlisted);
        }
        merge
    }

    /// A merge that knows its object and its stored record, and nothing else yet.
    fn begin(snapshot: &Snapshot, target: &Arc<MergeTarget>) -> Self {
        let is_ours = |id: &ObjectRef| snapshot.owner_of(id).is_some_and(|owner| owner.name == target.name);
        let id = snapshot.written_by(target).filter(|id| is_ours(id));
        let leaving = snapshot.sources_of(&target.name).filter(|source| source.meta.deleting());
        Self {
            id: id.cloned(),
            object: id.and_then(|id| snapshot.objects.get(id)).cloned(),
            stored: snapshot.records.get(&target.meta.uid).cloned(),
            leaving: leaving.map(|source| source.name.clone()).collect(),
            uninstalling: snapshot.uninstalling,
            now: snapshot.now,
            memory: snapshot.memory_budget(target),
            ..Self::empty(target)
        }
    }

    fn run_stages(mut self, snapshot: &Snapshot, id: &ObjectRef, earlier: Option<&Self>) -> Self {
        let memory = std::mem::take(&mut self.memory);
        let target = &*self.target;
        let object = self.object.as_deref();
        let action = self.action(snapshot, id);
        let found = FoundRecord::find(snapshot, target, id, object);
        let eks_record = EksRecord::of(&found.record);
        let recorded_roles = found.record.permission_sets();
        let inputs = Inputs {
            roles: KnownRoles::new(snapshot, id.is_aws_auth().then_some(&recorded_roles)),
            snapshot,
            target,
            object,
            record: &found.record,
            record_origin: found.origin,
            eks_record: &eks_record,
            mark: found.mark.as_ref(),
            action,
            scope: if action == Action::Merge { self.scope } else { Scope::Everything },
        };
        let cache = earlier.map(|earlier| earlier.as_cache_for(target)).unwrap_or_default();

        let Gathered { keys, ownerships, unmerged, fragments, blockers, mut parsed, memory } =
            gather(&inputs, cache, memory);
        let judged = judge(&inputs, &keys, &ownerships, fragments);
        let mut desired = rank(&inputs, &keys, ownerships, unmerged, judged.fragments, judged.texts);
        let mut report = report(&inputs, &keys, &desired);
        let encoded = encode(&inputs, &keys, &desired, judged.needs_tight_layout, &mut parsed);
        let mut access_entries = plan_access_entries(&inputs, &keys, &desired);
        let plan = plan_and_audit(&inputs, &keys, &desired, encoded.keys, &access_entries);

        let remaining = remaining::find(&inputs, &keys, &desired, &access_entries);
        remaining::tell_fragments(&inputs, &mut desired, &remaining);
        // Orphans have notes of their own.
        let foreign = remaining.iter().filter(|remaining| remaining.why <= WhyRemaining::Foreign);
        report.warnings.extend(foreign.map(|remaining| remaining.finding.clone()));
        report.warnings.append(&mut desired.handover.warnings);

        let remarks = std::mem::take(&mut access_entries.remarks);
        for (position, finding) in remarks.on_fragments {
            desired.fragments[position].decision.report(finding);
        }
        for message in remarks.orphans {
            report.orphans.add(|| message, &id.place());
        }
        let blockers =
            [blockers, desired.blockers, encoded.blockers, plan.blockers(id), report.blockers, remarks.blockers]
                .concat();
        let problems =
            [blockers.clone(), encoded.faults, plan.warnings(id), report.warnings, remarks.warnings].concat();
        Self {
            phase: Phase::Active,
            advice: advise(&keys, &desired.fragments),
            fragments: desired.fragments,
            problems,
            blockers,
            orphans: report.orphans,
            remaining,
            memory,
            plan,
            access_entries,
            before: desired.resolution.before,
            after: desired.resolution.after,
            texts: encoded.texts,
            unresolved: desired.resolution.unresolved,
            permission_sets: desired.permission_sets,
            claims_by_identity: desired.resolution.claims_by_identity,
            size: judged.size,
            parsed,
            ..self
        }
    }

    fn as_cache_for(&self, target: &MergeTarget) -> Cache<'_> {
        let has_same_rules = Arc::ptr_eq(&self.target.rules, &target.rules);
        Cache { fragments: &self.fragments, has_same_rules, parsed: Some(&self.parsed) }
    }

    /// Drops the plan, because a watch that it rests on has not been listed.
    fn wait_for(&mut self, snapshot: &Snapshot, unlisted: &WatchId) {
        let failure = snapshot.failures.get(unlisted).cloned();
        let orphans = self.id.as_ref().is_none_or(|id| self.action(snapshot, id) == Action::Orphan);
        let is_target_gone = snapshot.is_kind_gone(unlisted);
        let has_nothing_to_revoke = self.stored.is_none() || orphans || is_target_gone;
        // A target that we cannot read holds up its MergeTarget's deletion only while there is something to revoke.
        let may_go = failure.is_some() && has_nothing_to_revoke && !WatchId::BASIC.contains(unlisted);
        self.plan = Plan { finalizes: may_go && self.target.meta.deleting(), ..Plan::default() };
        if self.plan.finalizes && is_target_gone && self.stored.is_some() {
            self.plan.record = RecordChange::Delete;
        }
        self.access_entries.tasks.clear();
        self.access_entries.to_check.clear();
        self.phase = Phase::Waiting(failure);
    }

    /// False if its namespace's other MergeTargets have left nothing, in which case nothing is even compiled.
    fn pay_for_schemas(&mut self) -> bool {
        let MergeTarget { name, rules, .. } = &*self.target;
        let has_room = self.memory.has_room(&name.namespace, 1);
        if has_room {
            rules.keys.values().for_each(|key| _ = key.schema());
        }
        self.memory.spend(&name.namespace, rules.schemas.bytes());
        self.memory.ran_out |= !has_room;
        has_room
    }

    /// A tenant's own MergeTarget also pays for what it holds of its target and its record.
    fn pay_for_target(&mut self, snapshot: &Snapshot) {
        let namespace = &self.target.name.namespace;
        if snapshot.settings.is_admin(namespace) {
            return;
        }
        let listed = self.parsed.entries().map(|entry| memory::cost_of_entry(entry));
        let outdated = self.fragments.iter().filter(|fragment| !fragment.decision.is_as_written());
        let remembered = outdated.filter_map(|fragment| fragment.recorded.as_deref()).map(Content::memory_cost);
        let texts = self.texts.values().map(|text| text.len());
        self.memory.spend(namespace, listed.chain(remembered).chain(texts).sum());
    }
}

fn plan_and_audit(
    inputs: &Inputs<'_>,
    keys: &[GatheredKey<'_>],
    desired: &Desired,
    key_plans: Vec<KeyPlan>,
    eks: &AccessEntryPlan,
) -> Plan {
    // Ownership must not be given up, or first recorded, over a key that cannot be read.
    let changes_hands = inputs.action == Action::Revoke
        || inputs.record_origin == RecordOrigin::AwaitingTakeover
        || (inputs.record_origin == RecordOrigin::Lost && inputs.is_secret());
    if changes_hands && keys.iter().any(|key| key.is_frozen) {
        return Plan::default();
    }
    let mut plan = plan(inputs, key_plans, eks, &desired.permission_sets.roles);
    if !plan.is_empty() && !inputs.target.rules.spec.suspend && plan.withheld.is_none() {
        plan.changes = audit::changes(inputs, desired);
        plan.line_changes = audit::line_changes(keys, desired);
        plan.notices = audit::notices(&desired.resolution, inputs.record_origin);
        plan.notices.extend(audit::restorations(desired));
        plan.notices.extend(void_revocations(inputs, &plan.changes));
        plan.notices.extend(desired.handover.caution.iter().map(Notice::unchecked_admins));
    }
    plan
}
