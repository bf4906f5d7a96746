//! Edits, other writers, changes of mode, crashes between any two calls, lost replies, late reads, throttling and a
//! frozen old leader. Nothing foreign changes, and nobody gets more than was given.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::{MASTERS, MODES, PRINCIPALS, text_of};
use crate::engine::model::{Authentication, Call, EksView, HeldEntry};
use crate::engine::status::{Health, Synced, assess};
use crate::engine::tests::eks_sim::{Groups, Logins as Mappings, Stores, held};
use crate::engine::tests::*;

struct Run {
    stores: Stores,
    random: Rng,
    mode: &'static str,
    fragments: BTreeMap<&'static str, Mappings>,
    foreign_text: Mappings,
    foreign_entries: BTreeMap<String, HeldEntry>,
    /// Every mapping that anybody has given since the stores last caught up.
    given: Vec<(String, Groups)>,
    /// The calls of old leaders that may still arrive, and whether one has since the stores last caught up.
    frozen: Vec<(String, Call)>,
    has_thawed: bool,
    /// What EKS held before our last task, which a late read may show.
    earlier: BTreeMap<String, HeldEntry>,
    /// While only the mode changes, what everybody must go on having.
    kept: Option<Mappings>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mode = MODES[random.usize(..3)];
        let mut stores = Stores::new(json!({"accessEntries": mode}));
        // With an admin in each store, no mapping of the run is vital.
        let creator = held("creator", "u", &[MASTERS]);
        stores.add_foreign(creator.clone());
        let foreign_text = Mappings::from([(creator.arn.clone(), [MASTERS.to_owned()].into())]);
        stores.sim.set_roles(&json!(text_of(&foreign_text)).to_string());
        let foreign_entries = stores.entries.clone();
        let mut run = Self {
            stores,
            random,
            mode,
            fragments: BTreeMap::new(),
            foreign_text,
            foreign_entries,
            given: Vec::new(),
            frozen: Vec::new(),
            has_thawed: false,
            earlier: BTreeMap::new(),
            kept: None,
        };
        run.given = run.asked();
        run.converge();
        run
    }

    fn principal(&mut self) -> String {
        arn(PRINCIPALS[self.random.usize(..4)])
    }

    fn groups(&mut self, may_be_admin: bool) -> Groups {
        let choices = ["g0", "g1"].into_iter().chain(may_be_admin.then_some(MASTERS));
        choices.filter(|_| self.random.bool()).map(str::to_owned).collect()
    }

    fn asked(&self) -> Vec<(String, Groups)> {
        let groups =
            |entry: &HeldEntry| (entry.arn.clone(), entry.grant.groups.iter().map(ToString::to_string).collect());
        let mappings = self.fragments.values().chain([&self.foreign_text]).flat_map(Mappings::clone);
        mappings.chain(self.foreign_entries.values().map(groups)).collect()
    }

    /// What must hold after every single write.
    fn check(&self) {
        let text = self.stores.text();
        assert!(self.foreign_text.clone().into_iter().all(|foreign| text.contains(&foreign)), "foreign text changed");
        for (arn, foreign) in &self.foreign_entries {
            assert_eq!(self.stores.entries.get(arn), Some(foreign), "a foreign entry changed");
        }

        let effective = self.stores.logins();
        for (arn, groups) in &effective {
            let given: Vec<_> = self.given.iter().filter(|(own, _)| own == arn).map(|(_, groups)| groups).collect();
            // A call from the past can land on a newer entry, and so join two mappings until the next read.
            let is_joined = self.has_thawed && groups.iter().all(|group| given.iter().any(|own| own.contains(group)));
            assert!(is_joined || given.iter().any(|own| groups.is_subset(own)), "{arn} has {groups:?} of {given:?}");
        }

        let Some(kept) = &self.kept else { return };
        assert!(kept.keys().eq(effective.keys()), "a change of mode made {effective:?} of {kept:?}");
        for (arn, groups) in kept {
            // EKS cannot make an entry and give it a policy in one call.
            let has_our_entry = self.stores.entries.get(arn).is_some_and(|entry| entry.is_ours);
            let mut lacking = groups.difference(&effective[arn]);
            let lacks_only_policy = has_our_entry && lacking.all(|group| group == MASTERS);
            assert!(*groups == effective[arn] || lacks_only_policy, "a change of mode took {groups:?} from {arn}");
        }
    }

    fn edit_fragment(&mut self) {
        let name = ["a/x", "b/x", "kube-system/x"][self.random.usize(..3)];
        let principals = (0..self.random.usize(..3)).map(|_| self.principal()).collect();
        self.give(name, principals);
    }

    /// From rest, gives a fragment's principals other groups. Only an update has calls whose order matters.
    fn regroup(&mut self) {
        self.converge();
        let Some((name, mappings)) = self.random.choice(self.fragments.clone()) else { return };
        self.give(name, mappings.into_keys().collect());
        (0..10).for_each(|_| self.work());
    }

    fn give(&mut self, name: &'static str, principals: Vec<String>) {
        let is_trusted = name == "kube-system/x";
        let mappings: Mappings = principals.into_iter().map(|arn| (arn, self.groups(is_trusted))).collect();
        if mappings.is_empty() {
            self.stores.sim.remove("ConfigMap", name);
        } else {
            self.stores.sim.put(fragment(name, &json!(text_of(&mappings)).to_string()));
        }
        self.given.extend(mappings.clone());
        self.fragments.insert(name, mappings);
    }

    /// Another writer's mappings have a group of their own, so that they are never taken for ours.
    fn edit_text(&mut self) {
        let principal = self.principal();
        let mut text = self.stores.text();
        let groups = Groups::from(["theirs".to_owned()]);
        if self.foreign_text.remove(&principal).is_some() {
            text.retain(|own| *own != (principal.clone(), groups.clone()));
        } else {
            self.foreign_text.insert(principal.clone(), groups.clone());
            self.given.push((principal.clone(), groups.clone()));
            text.push((principal, groups));
        }
        let entries: Vec<_> = text.into_iter().flat_map(|mapping| text_of(&Mappings::from([mapping]))).collect();
        self.stores.sim.set_roles(&json!(entries).to_string());
    }

    /// Deletes an entry, or puts a foreign one in its place. Within seconds of our own write, only IAM guards it.
    fn edit_entry(&mut self) {
        let principal = self.principal();
        if self.stores.view().principals.get(&*principal).is_some_and(|own| own.is_unsettled) {
            return;
        }
        self.stores.entries.remove(&principal);
        self.foreign_entries.remove(&principal);
        if self.random.bool() {
            let groups = self.groups(true);
            let entry =
                held(principal.rsplit('/').next().unwrap(), "u", &Vec::from_iter(groups.iter().map(String::as_str)));
            self.stores.add_foreign(entry);
            self.foreign_entries.insert(principal.clone(), self.stores.entries[&principal].clone());
            self.given.push((principal, groups));
        }
    }

    fn set_mode(&mut self) {
        let mode = MODES[self.random.usize(..3)];
        let spec = json!({"accessEntries": mode});
        if self.stores.sim.admit(target(spec.clone())).allowed() {
            self.mode = mode;
            self.stores.set_spec(spec);
        }
    }

    fn crash(&mut self) {
        *self.stores.view() = if self.random.bool() { EksView::default() } else { self.stores.view().in_doubt() };
    }

    fn write_text(&mut self) {
        let merge = self.stores.sim.merge();
        let mut steps = merge.steps();
        while self.stores.sim.take_step(&merge, &mut steps).is_some() {
            self.check();
            if self.random.u8(..8) == 0 {
                return self.crash();
            }
        }
    }

    fn take_task(&mut self) {
        let tasks = self.stores.tasks();
        let Some(task) = self.random.choice(&tasks) else { return };
        if task.calls.is_empty() && task.basis.is_unsettled && self.random.bool() {
            let late = self.earlier.get(&task.arn).filter(|entry| entry.is_ours).cloned();
            if !self.foreign_entries.contains_key(&task.arn) {
                self.stores.view().change(&task.arn, |principal| principal.set(&task.arn, late));
            }
            return;
        }
        self.earlier = self.stores.entries.clone();
        if !self.stores.begin(task) {
            return;
        }
        for call in &task.calls {
            let fault = self.random.u8(..12);
            match fault {
                0 => return self.crash(),
                1 if self.kept.is_none() => {
                    self.frozen.push((task.arn.clone(), call.clone()));
                    return self.crash();
                }
                // The call is throttled, or its reply is lost. Nobody can tell which.
                2 | 3 => {
                    if fault == 2 {
                        self.stores.call(&task.arn, call);
                    }
                    self.stores.view().change(&task.arn, |principal| _ = principal.unread.insert(task.arn.clone()));
                    return;
                }
                _ if !self.stores.step(task, call) => return,
                _ => self.check(),
            }
        }
    }

    /// The documented IAM policy lets no call change an entry without our tag.
    fn thaw(&mut self) {
        let Some((arn, call)) = self.frozen.pop() else { return };
        if !self.foreign_entries.contains_key(&arn) {
            self.stores.call(&arn, &call);
            self.has_thawed = true;
        }
    }

    fn work(&mut self) {
        match self.random.u8(..10) {
            0..3 => self.write_text(),
            3..7 => self.take_task(),
            7 => self.stores.list(),
            8 => self.stores.read_all(),
            _ if self.random.bool() => _ = self.stores.check_before_steps(),
            _ => {
                let principal = self.principal();
                self.stores.read(&principal);
            }
        }
        self.check();
    }

    /// From rest to rest, with nothing but the mode changing.
    fn move_between_modes(&mut self) {
        self.frozen.clear();
        self.converge();
        // A cluster that has left aws-auth under Observe has lost its mappings already.
        if self.stores.authentication == Authentication::Api && self.mode == "Observe" {
            return;
        }
        self.kept = Some(self.stores.logins());
        for _ in 0..2 {
            self.set_mode();
            (0..self.random.usize(..25)).for_each(|_| self.work());
        }
        self.converge();
        assert_eq!(Some(self.stores.logins()), self.kept.take(), "a change of mode changed somebody's access");
    }

    /// Observe leaves alone an entry that a frozen leader made after the record let go of it. The user deletes it.
    fn delete_late_arrivals(&mut self) {
        let orphans = self.stores.sim.merge().access_entries.eks_record.unwrap().orphans;
        assert!(orphans.is_empty() || self.has_thawed, "{orphans:?} became orphans");
        if !orphans.is_empty() {
            self.stores.entries.retain(|arn, _| !orphans.contains(arn.as_str()));
            self.stores.converge();
        }
    }

    fn converge(&mut self) {
        self.stores.converge();
        self.delete_late_arrivals();
        self.check();
        let (effective, asked) = (self.stores.logins(), self.asked());
        let is_api_only = self.stores.authentication == Authentication::Api;
        // Observe updates no entry, and then there is no aws-auth to go back to. `logins` has what remains of that.
        if !is_api_only || self.mode != "Observe" {
            for mapping in effective.clone() {
                assert!(asked.contains(&mapping), "{mapping:?} is not revoked");
            }
            for arn in self.fragments.values().flat_map(Mappings::keys) {
                assert!(effective.contains_key(arn), "{arn} has no access");
            }
            let merge = self.stores.sim.merge();
            assert_eq!(assess(&merge.target, &merge, &Health::default()), Synced::Yes);
        }
        if self.mode == "Observe" && !is_api_only {
            assert_eq!(self.stores.entries, self.foreign_entries);
        }
        if self.mode == "Only" {
            assert_eq!(self.stores.text().len(), self.foreign_text.len(), "aws-auth still holds an entry of ours");
        }

        let writes = (self.stores.sim.writes, self.stores.calls.len());
        self.crash();
        self.stores.sim.settle();
        self.stores.converge();
        assert_eq!((self.stores.sim.writes, self.stores.calls.len()), writes, "a second pass wrote");
        if self.frozen.is_empty() {
            self.given = asked;
            if is_api_only && self.mode == "Observe" {
                self.given.extend(effective);
            }
            self.has_thawed = false;
        }
    }
}

fn run(seed: u64) {
    let mut run = Run::new(seed);
    for _ in 0..70 {
        let step = run.random.u8(..60);
        eprintln!(
            "run {seed}, {}, step {step}: {:?} {:?} {:?}",
            run.mode,
            run.fragments,
            run.stores.text(),
            run.stores.summary()
        );
        match step {
            0..11 => run.edit_fragment(),
            11..13 => run.edit_text(),
            13..16 => run.edit_entry(),
            16..19 => run.set_mode(),
            19..21 => run.thaw(),
            21..23 => run.converge(),
            23..25 => run.move_between_modes(),
            25 if run.random.bool() => run.stores.authentication = Authentication::Api,
            26..29 => run.regroup(),
            _ => run.work(),
        }
        run.check();
    }
    run.converge();
}

#[test]
fn the_invariants_hold_across_both_stores_in_any_order_of_events() {
    for_each_seed(run);
}
