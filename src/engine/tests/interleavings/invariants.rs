//! What must hold, whatever has happened.

use super::*;
use crate::engine::status::{Health, SyncCause, Synced, assess};
use crate::engine::stores::text::{RecordChange, Write};

fn differs(list: &[Mapping], mapping: &Mapping) -> bool {
    list.iter().any(|other| other.0 == mapping.0 && other.1 != mapping.1)
}

impl Run {
    /// The merge as the server makes it, from the last one. That must only save work.
    pub fn merge(&mut self) -> MergeResult {
        let cached = self.sim.merge();
        let fresh = MergeResult::new(&self.sim.snapshot, &cached.target, None);
        let outcome = |merge: &MergeResult| {
            let settled = if let RecordChange::Set(record) = &merge.plan.record { Some(record.clone()) } else { None };
            (format!("{:?}", merge.plan.write), merge.plan.intent.clone(), settled)
        };
        assert_eq!(outcome(&cached), outcome(&fresh), "the cache changed the plan");
        if let Some(Write::Patch(patch)) = &cached.plan.write {
            assert!(patch["metadata"]["resourceVersion"].is_string(), "a write without a precondition");
        }
        self.sim.plan();
        cached
    }

    /// Foreign entries keep their order, other keys are untouched, and so is a key that cannot be parsed.
    pub fn check_foreign(&self) {
        assert_eq!(self.sim.text(AWS_AUTH, "other"), Some("untouched"));
        if self.intact.is_some() {
            return assert_eq!(self.sim.roles(), BROKEN);
        }
        let mut present = self.present().into_iter();
        let is_kept = self.foreign.iter().all(|foreign| present.any(|own| own == *foreign));
        assert!(is_kept, "foreign {:?} in {:?}", self.foreign, self.present());
    }

    /// What the selected fragments may be giving.
    fn asked(&self) -> Vec<Mapping> {
        let mut asked = Vec::new();
        for team in self.teams.values().filter(|_| self.has_source) {
            let is_mentioned =
                |mapping: &&Mapping| team.mentioned.as_ref().is_none_or(|mentioned| mentioned.contains(&mapping.0));
            // After a loss of the record, a bad fragment's live entry is whatever the target has.
            let narrowed = team.ever.iter().filter(is_mentioned).map(|mapping| (mapping.0, NO_GROUP));
            if team.bad {
                asked.extend(team.ever.iter().filter(is_mentioned).copied().chain(narrowed));
            } else {
                asked.extend(&team.good);
            }
        }
        asked.retain(|mapping| Some(mapping.0) != self.denied);
        asked
    }

    /// Those of `ours` that the merge names as orphans, each of which must have a reason to be one.
    fn orphans(&self, ours: &[Mapping], merge: &MergeResult) -> Vec<Mapping> {
        let is_named = |mapping: &&Mapping| {
            merge.orphans.named.iter().any(|orphan| orphan.message.contains(&format!("role/p{}", mapping.0)))
        };
        let orphans: Vec<_> = ours.iter().filter(is_named).copied().collect();
        for orphan in &orphans {
            assert!(self.may_be_orphans.contains(orphan), "{orphan:?} is an orphan for no reason");
            assert_ne!(Some(orphan.0), self.denied, "an orphan outlives deniedArns");
        }
        orphans
    }

    /// After a plan that may only take away: nobody has gained, and whoever was to lose has.
    pub fn check_revoked(&self, before: &[Mapping], merge: &MergeResult) {
        if self.intact.is_some() {
            return;
        }
        let (ours, asked) = (self.ours(), self.asked());
        let orphans = self.orphans(&ours, merge);
        for mapping in &ours {
            let is_narrowed = mapping.1 == NO_GROUP && before.iter().any(|old| old.0 == mapping.0);
            assert!(is_narrowed || before.contains(mapping), "{mapping:?} was granted");
            let is_asked = asked.contains(mapping) || (is_narrowed && asked.iter().any(|other| other.0 == mapping.0));
            assert!(is_asked || orphans.contains(mapping), "{mapping:?} was not revoked");
        }
    }

    pub fn converge(&mut self) {
        self.sim.settle();
        self.check_foreign();
        if self.intact.is_some() {
            return;
        }
        let merge = self.sim.merge();
        let synced = assess(&merge.target, &merge, &Health::default());
        if self.foreign.iter().any(|foreign| Some(foreign.0) == self.denied) {
            assert!(matches!(synced, Synced::No(SyncCause::AccessRemains, _)), "a denied principal is let in");
        } else {
            assert_eq!(synced, Synced::Yes, "a bad fragment touches Synced");
        }
        let orphans = self.check_target(&merge);
        if self.frozen.is_empty() {
            self.may_be_orphans.retain(|mapping| orphans.contains(mapping));
        }

        let writes = self.sim.writes;
        self.sim.set_roles(&value(&self.present()).to_string());
        self.sim.settle();
        assert_eq!(self.sim.writes, writes, "a write without a change in meaning");
    }

    /// Whenever the server would say `Synced`, it is so.
    pub fn check_synced(&self) {
        let merge = self.sim.merge();
        if assess(&merge.target, &merge, &Health::default()) == Synced::Yes {
            assert!(self.intact.is_none() && self.sim.snapshot.failures.is_empty(), "Synced while stuck or blind");
            self.check_target(&merge);
        }
    }

    /// The target holds what the fragments say, and no more but for named orphans, which are returned.
    fn check_target(&self, merge: &MergeResult) -> Vec<Mapping> {
        let (present, ours) = (self.present(), self.ours());
        let orphans = self.orphans(&ours, merge);
        let given = [self.asked(), orphans.clone()].concat();
        for mapping in &ours {
            assert!(given.contains(mapping), "{mapping:?} should be revoked");
            let copies = ours.iter().filter(|own| *own == mapping).count();
            assert!(!differs(&present, mapping) && copies == 1, "{mapping:?} in {present:?}");
        }
        for team in self.teams.values().filter(|_| self.has_source) {
            let is_due =
                |mapping: &&Mapping| !team.bad && !differs(&self.foreign, mapping) && Some(mapping.0) != self.denied;
            for mapping in team.good.iter().filter(is_due) {
                let is_outranked = differs(&given, mapping) && differs(&present, mapping);
                assert!(present.contains(mapping) || is_outranked, "{mapping:?} is missing from {present:?}");
            }
            assert!(
                team.pinned.iter().all(|mapping| present.contains(mapping)),
                "a bad fragment lost one of {:?}",
                team.pinned
            );
        }
        orphans
    }
}
