//! One permission set, mapped by name and raised for a time from three namespaces, through changes of mode, crashes,
//! lost records, new suffixes and a failing IAM. At rest its role has exactly the groups that the docs say. At no step
//! does it have a group that was never allowed, or lose a mapping that is still asked for.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::MODES;
use crate::engine::RoleList;
use crate::engine::model::EksView;
use crate::engine::tests::eks_sim::{Groups, Logins, Stores};
use crate::engine::tests::*;

const LIFETIME: i64 = 100;
const ADDERS: [&str; 4] = ["a/one", "a/two", "leads/one", "b/one"];
const GROUPS: [&str; 4] = ["a:debug", "on-call", "admin", "b"];

struct Run {
    stores: Stores,
    random: Rng,
    mode: &'static str,
    now: i64,
    suffix: u8,
    /// The group that the team's own fragment gives, if it is there.
    mapping: Option<&'static str>,
    /// By fragment: the group and the end.
    additions: BTreeMap<&'static str, (&'static str, i64)>,
}

fn spec(mode: &str) -> Value {
    let teams = json!([
        {"name": "a", "namespaces": ["a", "b"], "permissionSets": ["Pay"]},
        {"name": "on-call", "namespaces": ["a"], "groups": ["on-call"], "maxLifetime": "100s"},
        {"name": "leads", "namespaces": ["leads"], "permissionSets": ["Pay"], "groups": ["admin"], "maxLifetime": "100s"},
    ]);
    with(by_namespace(json!({"teams": teams})), json!({"accessEntries": mode}))
}

/// The namespace b may map the permission set, but has no timed team, and so cannot add to a's mapping.
fn may_add(fragment: &str, group: &str) -> bool {
    matches!((fragment.split('/').next().unwrap(), group), ("a", "a:debug" | "on-call") | ("leads", "admin"))
}

impl Run {
    fn role(&self) -> String {
        arn(&format!("AWSReservedSSO_Pay_{:016x}", self.suffix))
    }

    fn list_roles(&mut self) {
        self.stores.sim.snapshot.permission_sets = RoleList::new([self.role()]);
    }

    fn edit_mapping(&mut self) {
        self.mapping = [None, Some("a"), Some("a"), Some("a:edit")][self.random.usize(..4)];
        match self.mapping {
            Some(group) => {
                let text = json!([{"permissionSet": "Pay", "username": "a:dev", "groups": [group]}]).to_string();
                self.stores.sim.put(fragment("a/x", &text));
            }
            None => self.stores.sim.remove("ConfigMap", "a/x"),
        }
    }

    /// It replaces an earlier one of the same name only after that has gone, so that no last good content stays.
    fn grant(&mut self) {
        let (name, group) = (ADDERS[self.random.usize(..4)], GROUPS[self.random.usize(..4)]);
        if self.additions.remove(name).is_some() {
            self.stores.sim.remove("ConfigMap", name);
            return self.come_to_rest();
        }
        let end = self.now + self.random.i64(1..=LIFETIME);
        let text = json!([{"permissionSet": "Pay", "groups": [group]}]).to_string();
        self.stores.sim.put(expiring(fragment(name, &text), end));
        self.additions.insert(name, (group, end));
    }

    fn expected(&self) -> Logins {
        let Some(own) = self.mapping else { return Logins::new() };
        let live = self.additions.iter().filter(|(name, (group, end))| may_add(name, group) && self.now < *end);
        let groups: Groups = live.map(|(_, (group, _))| *group).chain([own]).map(str::to_owned).collect();
        Logins::from([(self.role(), groups)])
    }

    fn come_to_rest(&mut self) {
        self.list_roles();
        self.stores.converge();
        assert_eq!(self.stores.logins(), self.expected());
        assert_eq!(self.stores.remaining(), [""; 0]);
    }

    /// Takes a few of the steps that are due, as a server does that is about to die.
    fn work_a_little(&mut self) {
        let had_access = self.stores.logins().contains_key(&self.role());
        let merge = self.stores.sim.plan().remove(0);
        let mut steps = merge.steps();
        for _ in 0..self.random.usize(..5) {
            self.stores.sim.take_step(&merge, &mut steps);
        }
        if let Some(task) = self.random.choice(self.stores.tasks()) {
            self.stores.perform(&task);
        }
        let logins = self.stores.logins();
        assert!(logins.values().all(|groups| !groups.contains("b")), "{logins:?}");
        assert!(!had_access || self.mapping.is_none() || logins.contains_key(&self.role()), "the mapping went");
    }

    /// IAM cannot be reached from the new process.
    fn restart(&mut self) {
        self.come_to_rest();
        if self.random.bool() {
            self.stores.sim.lose_records();
        }
        self.stores.sim.snapshot.permission_sets = RoleList::default().failing("no route".into());
        *self.stores.view() = EksView::default();
        self.let_time_pass();
        self.stores.converge();
        assert_eq!(self.stores.logins(), self.expected());
    }

    fn let_time_pass(&mut self) {
        self.now += self.random.i64(0..60);
        self.stores.sim.snapshot.now = after(self.now);
    }

    fn set_mode(&mut self) {
        let mode = MODES[self.random.usize(..3)];
        if self.stores.sim.admit(target(spec(mode))).allowed() {
            self.mode = mode;
            self.stores.set_spec(spec(mode));
        }
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mode = MODES[random.usize(..3)];
    let stores = Stores::new(spec(mode));
    let mut run = Run { stores, random, mode, now: 0, suffix: 0, mapping: None, additions: BTreeMap::new() };
    run.come_to_rest();
    for _ in 0..40 {
        let step = run.random.u8(..20);
        eprintln!(
            "run {seed}, step {step} at {}, {}: {:?} {:?}\n  {:?} {:?}",
            run.now,
            run.mode,
            run.mapping,
            run.additions,
            run.stores.text(),
            run.stores.summary()
        );
        match step {
            0..3 => run.edit_mapping(),
            3..8 => run.grant(),
            8..10 => run.let_time_pass(),
            10 => run.set_mode(),
            11 => run.restart(),
            12 => {
                run.suffix += 1;
                run.list_roles();
            }
            13..17 => run.work_a_little(),
            _ => run.come_to_rest(),
        }
    }
    run.come_to_rest();
}

#[test]
fn an_addition_gives_what_it_may_for_its_time_and_never_takes_the_mapping_with_it() {
    for_each_seed(run);
}
