//! Stale modes, late reads, lost tags, lost records, a failing IAM and vital entries. Two things must hold:
//!
//! - No step of ours, and no write that the guard admits, takes away the last admin who can log in. The exceptions
//!   are `deniedArns`, a step that warns of unchecked admins, and the two calls that give an only admin its entry.
//! - At rest, whoever can log in without a grant is another writer's, or is named in the status.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{MASTERS, MODES, PRINCIPALS, text_of};
use crate::engine::model::{Authentication, Call, EksView, HeldEntry};
use crate::engine::record::EksRecord;
use crate::engine::stores::eks::Task;
use crate::engine::tests::eks_sim::{Groups, Logins, Stores, held};
use crate::engine::tests::*;

const FRAGMENTS: [&str; 3] = ["kube-system/x", "kube-system/y", "a/x"];

struct Run {
    stores: Stores,
    random: Rng,
    mode: &'static str,
    denied: Vec<String>,
    fragments: BTreeMap<&'static str, Logins>,
    /// The principals whose mappings in each store are other writers' own. A copy of ours is not.
    foreign_text: BTreeSet<String>,
    foreign_entries: BTreeSet<String>,
    /// What reads still show of each entry that we have just written to.
    late: BTreeMap<String, Option<HeldEntry>>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mode = MODES[random.usize(..3)];
        let mut run = Self {
            stores: Stores::new(json!({"accessEntries": mode})),
            random,
            mode,
            denied: Vec::new(),
            fragments: BTreeMap::new(),
            foreign_text: BTreeSet::new(),
            foreign_entries: BTreeSet::new(),
            late: BTreeMap::new(),
        };
        run.give("kube-system/x", Logins::from([(arn("p0"), [MASTERS.to_owned()].into())]));
        if run.random.bool() {
            run.add_foreign_admin();
        }
        run.come_to_rest();
        run
    }

    fn principal(&mut self) -> String {
        arn(PRINCIPALS[self.random.usize(..4)])
    }

    fn spec(&self) -> Value {
        json!({"accessEntries": self.mode, "policy": {"deniedArns": self.denied}})
    }

    fn has_admin(&self) -> bool {
        self.stores.admins().iter().any(|name| !self.denied.contains(&arn(name)))
    }

    fn record(&self) -> Option<EksRecord> {
        let snapshot = &self.stores.sim.snapshot;
        snapshot.targets.values().find_map(|target| snapshot.record(target)).map(|record| EksRecord::of(record))
    }

    /// Takes a step that must not lock everybody out, unless it `is_excused`.
    fn guarded(&mut self, is_excused: bool, step: impl FnOnce(&mut Stores)) {
        let had_admin = self.has_admin();
        step(&mut self.stores);
        assert!(!had_admin || self.has_admin() || is_excused, "everybody is locked out");
    }

    fn edit_fragment(&mut self) {
        let name = FRAGMENTS[self.random.usize(..3)];
        let mut mappings = Logins::new();
        for _ in 0..self.random.usize(..3) {
            let choices = ["g0", "g1"].into_iter().chain(name.starts_with("kube-system").then_some(MASTERS));
            let groups: Groups = choices.filter(|_| self.random.bool()).map(str::to_owned).collect();
            mappings.insert(self.principal(), groups);
        }
        self.give(name, mappings);
    }

    fn give(&mut self, name: &'static str, mappings: Logins) {
        if mappings.is_empty() {
            self.stores.sim.remove("ConfigMap", name);
        } else {
            self.stores.sim.put(fragment(name, &json!(text_of(&mappings)).to_string()));
        }
        self.fragments.insert(name, mappings);
    }

    fn set_mode(&mut self) {
        let earlier = std::mem::replace(&mut self.mode, MODES[self.random.usize(..3)]);
        if !self.stores.sim.admit(target(self.spec())).allowed() {
            self.mode = earlier;
        }
        self.stores.set_spec(self.spec());
    }

    fn deny(&mut self) {
        let principal = if self.random.bool() { self.principal() } else { arn("creator") };
        self.denied = if self.denied.is_empty() { vec![principal] } else { Vec::new() };
        self.stores.set_spec(self.spec());
    }

    /// As a careful user does, once nobody depends on aws-auth. We do not hear of it until EKS is next asked.
    fn switch_to_api(&mut self) {
        let (earlier, logins) = (self.stores.authentication, self.stores.logins());
        self.stores.authentication = Authentication::Api;
        if self.stores.logins() != logins {
            self.stores.authentication = earlier;
        } else if earlier != Authentication::Api && self.random.bool() {
            self.stores.reported = Some(earlier);
        }
    }

    fn add_foreign_admin(&mut self) {
        let creator = arn("creator");
        if self.random.bool() && self.foreign_entries.insert(creator.clone()) {
            self.stores.add_foreign(held("creator", "u", &[MASTERS]));
        } else if self.foreign_text.insert(creator.clone()) {
            let mut text = self.stores.text();
            text.push((creator, [MASTERS.to_owned()].into()));
            self.stores.sim.set_roles(&as_text(text));
        }
    }

    /// Somebody removes a principal from aws-auth by hand, if the guard lets them.
    fn remove_from_text(&mut self) {
        self.late.clear();
        self.stores.read_all();
        let principal = if self.random.bool() { self.principal() } else { arn("creator") };
        let mut text = self.stores.text();
        text.retain(|(arn, _)| *arn != principal);
        let verdict = self.stores.sim.admit(aws_auth(&as_text(text.clone())));
        if verdict.allowed() {
            // The guard does not ask IAM about a role that is only in aws-auth.
            let has_missing_role = text.iter().any(|(arn, _)| self.stores.roles.get(arn) == Some(&None));
            let is_warned = codes(&verdict.findings, false).contains(&Code::Unchecked);
            self.guarded(is_warned || has_missing_role, |stores| stores.sim.set_roles(&as_text(text)));
            self.foreign_text.remove(&principal);
        }
    }

    /// Another writer copies what a fragment grants into an access entry of its own, as `export` has them do.
    fn copy_mapping(&mut self) {
        self.come_to_rest();
        let principal = self.principal();
        let Some(groups) = self.stores.logins().remove(&principal) else { return };
        if self.stores.entries.contains_key(&principal) {
            return;
        }
        if self.stores.sim.merge().claims_by_identity.get(&*principal).is_none_or(|claims| !claims.foreign.is_empty()) {
            self.foreign_entries.insert(principal.clone());
        }
        let groups = Vec::from_iter(groups.iter().map(String::as_str));
        self.stores.add_foreign(held(principal.rsplit('/').next().unwrap(), "u", &groups));
        self.come_to_rest();
    }

    /// Nothing is left of an entry that loses its tag before the record has seen it.
    fn remove_tag(&mut self) {
        let principal = self.principal();
        let recorded = self.record().and_then(|record| record.owned.get(&*principal)?.entry);
        let is_settled = self.stores.view().principals.get(&*principal).is_none_or(|own| !own.is_unsettled);
        if is_settled && self.stores.entries.get(&principal).is_some_and(|entry| Some(entry.id()) == recorded) {
            self.stores.remove_tag(&principal);
        }
    }

    /// What has neither our tag nor a place in the mark is then like any other writer's.
    fn lose_record(&mut self) {
        let merge = self.stores.sim.merge();
        for claims in merge.claims_by_identity.values() {
            self.foreign_text.extend(claims.foreign.iter().map(|(_, entry)| entry.label().to_owned()));
        }
        let untagged = self.stores.entries.values().filter(|entry| !entry.is_ours);
        self.foreign_entries.extend(untagged.map(|entry| entry.arn.clone()));
        self.stores.sim.lose_records();
        self.crash();
    }

    /// It is never the last admin's role, and never within seconds of a check.
    fn change_role(&mut self) {
        let principal = if self.random.bool() { self.principal() } else { arn("creator") };
        let earlier = self.stores.roles.clone();
        if earlier.get(&principal) == Some(&None) {
            return;
        }
        if self.random.bool() {
            self.stores.delete_role(&principal);
        } else {
            self.stores.make_role_again(&principal);
        }
        if !self.has_admin() {
            self.stores.roles = earlier;
        }
        self.stores.end_freshness();
    }

    fn crash(&mut self) {
        *self.stores.view() = if self.random.bool() { EksView::default() } else { self.stores.view().in_doubt() };
        // The new leader's first list can lack an entry that the last one has just made.
        let late = std::mem::take(&mut self.late);
        let Some(record) = self.record().filter(|_| self.random.bool()) else { return };
        let shown =
            self.stores.entries.keys().filter(|arn| late.get(*arn).is_none_or(Option::is_some)).cloned().collect();
        let cluster = self.stores.cluster();
        self.stores.view().take_list(cluster, &shown, |_| false);
        self.stores.view().note_unseen(&record);
    }

    fn write_text(&mut self) {
        let Some(merge) = self.stores.sim.plan().pop() else { return };
        let is_warned = merge.plan.notices.iter().any(|notice| notice.reason == "AdminsUnchecked");
        let mut steps = merge.steps();
        let mut is_done = false;
        while !is_done {
            self.guarded(is_warned, |stores| is_done = stores.sim.take_step(&merge, &mut steps).is_none());
            if self.random.u8(..20) == 0 {
                return self.crash();
            }
        }
    }

    fn take_task(&mut self) {
        let Some(task) = self.random.choice(self.stores.tasks()) else { return };
        if task.calls.is_empty() && task.basis.is_unsettled {
            return self.read_back(&task.arn);
        }
        let is_excused = task.caution.is_some() || self.is_for_an_only_admin(&task);
        if !self.stores.begin(&task) {
            return;
        }
        for call in &task.calls {
            let before = self.stores.entries.get(&task.arn).cloned();
            // The documented IAM policy lets no call change an entry without our tag.
            if before.as_ref().is_some_and(|entry| !entry.is_ours) {
                return self.stores.read(&task.arn);
            }
            self.late.entry(task.arn.clone()).or_insert(before.clone());
            let mut goes_on = false;
            match self.random.u8(..16) {
                0 => return self.crash(),
                1 if before.is_some() || self.stores.roles.get(&task.arn) != Some(&None) => {
                    self.guarded(is_excused, |stores| _ = stores.call(&task.arn, call));
                    self.stores
                        .view()
                        .change(&task.arn, |principal| Task::unanswered(principal, &task.arn, call, before));
                }
                _ => self.guarded(is_excused, |stores| goes_on = stores.step(&task, call)),
            }
            if !goes_on {
                return;
            }
        }
    }

    /// Whether it makes the entry of an admin beside whom no other is granted, or none that is sure to exist.
    fn is_for_an_only_admin(&self, task: &Task) -> bool {
        let merge = self.stores.sim.merge();
        let goals = &merge.access_entries.outlook.as_ref().unwrap().goals;
        let is_alone = goals.matching(crate::access::Grant::is_for_admins).count() == 1;
        matches!(task.calls[..], [Call::Create(_), Call::Associate]) && (is_alone || !self.stores.roles.is_empty())
    }

    /// A read that follows a write, and may be too early to show it.
    fn read_back(&mut self, arn: &str) {
        let Some(late) = self.late.get(arn).cloned().filter(|_| self.random.bool()) else {
            self.late.remove(arn);
            return self.stores.read(arn);
        };
        let mut is_believed = false;
        self.stores.view().change(arn, |principal| {
            is_believed = principal.take_read_back(arn, late, false);
            principal.is_unsettled = !is_believed;
        });
        if is_believed {
            self.late.remove(arn);
        }
    }

    fn work(&mut self) {
        match self.random.u8(..16) {
            0..4 => self.write_text(),
            4..9 => self.take_task(),
            9..11 => _ = self.stores.check_before_steps(),
            11 => self.stores.list(),
            12 => {
                self.late.clear();
                self.stores.read_all();
            }
            _ => {
                let principal = self.principal();
                self.read_back(&principal);
            }
        }
    }

    fn is_at_rest(&mut self) -> bool {
        self.late.clear();
        self.stores.read_all();
        let is_idle = self.stores.sim.plan().iter().all(|merge| merge.plan.is_empty());
        is_idle && !self.stores.check_before_steps() && self.stores.tasks().is_empty()
    }

    fn come_to_rest(&mut self) {
        self.stores.reported = None;
        for _ in 0..200 {
            if self.is_at_rest() {
                return self.check_at_rest();
            }
            self.write_text();
            self.take_task();
        }
        panic!("the work never ends: {:?}", self.stores.calls);
    }

    fn check_at_rest(&mut self) {
        // Whatever still waits has by now waited for too long.
        self.stores.view().is_behind = true;
        let status = self.stores.status();
        self.stores.view().is_behind = false;

        let is_synced = status.conditions.iter().any(|own| own.type_ == "Synced" && own.status == "True");
        for (arn, groups) in self.stores.logins() {
            let is_named = status.remaining.iter().any(|remaining| remaining.principal == arn);
            if self.denied.contains(&arn) {
                assert!(is_named && !is_synced, "{arn} is denied, and logs in: {status:#?}");
                continue;
            }
            let asked: Vec<_> = self.fragments.values().filter_map(|mappings| mappings.get(&arn)).collect();
            let is_granted =
                !asked.is_empty() && groups.iter().all(|group| asked.iter().any(|own| own.contains(group)));
            let foreign =
                if self.stores.working_entry(&arn).is_some() { &self.foreign_entries } else { &self.foreign_text };
            assert!(is_granted || is_named || foreign.contains(&arn), "{arn} keeps {groups:?} in silence: {status:#?}");
        }
    }

    /// The finalizer goes only with the last entry that is ours to delete.
    fn delete_merge_target(&mut self) {
        self.stores.sim.begin_deleting("MergeTarget", "default/main");
        for _ in 0..150 {
            self.work();
            if self.stores.sim.snapshot.targets.is_empty() {
                let is_left = self.stores.entries.values().any(|entry| entry.is_ours);
                assert!(!is_left || self.mode == "Observe", "the MergeTarget went before {:?}", self.stores.summary());
                return;
            }
        }
    }
}

fn as_text(text: Vec<(String, Groups)>) -> String {
    let entries: Vec<_> = text.into_iter().flat_map(|mapping| text_of(&Logins::from([mapping]))).collect();
    json!(entries).to_string()
}

fn run(seed: u64) {
    let mut run = Run::new(seed);
    for _ in 0..90 {
        let step = run.random.u8(..80);
        let stores = &run.stores;
        eprintln!(
            "run {seed}, step {step}, {} {:?}: {:?} | text {:?} | {:?} | {:?} {:?}",
            run.mode,
            stores.authentication,
            run.fragments,
            stores.text(),
            stores.summary(),
            stores.roles,
            run.denied
        );
        match step {
            0..10 => run.edit_fragment(),
            10..13 => run.set_mode(),
            13 => run.deny(),
            14..16 => run.switch_to_api(),
            16 => run.add_foreign_admin(),
            17 => run.remove_from_text(),
            18 => run.copy_mapping(),
            19..21 => run.remove_tag(),
            21 => run.lose_record(),
            22..24 => run.change_role(),
            24 => {
                run.stores.iam_fails = !run.stores.iam_fails;
                run.stores.end_freshness();
            }
            25..27 => run.come_to_rest(),
            _ => run.work(),
        }
    }
    if run.random.bool() { run.come_to_rest() } else { run.delete_merge_target() }
}

#[test]
fn somebody_stays_an_admin_and_no_access_remains_in_silence() {
    for_each_seed(run);
}
