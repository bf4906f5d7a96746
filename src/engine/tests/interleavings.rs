//! Random interleavings of fragment changes, other writers' edits, stale views and crashes.
//! The model knows who really wrote each entry, which the engine has to work out.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::engine::Merge;

/// A principal and its one group.
type Mapping = (u8, u8);
const NAMESPACES: [&str; 4] = ["a", "b", "c", "kube-system"];

#[derive(Default)]
struct Team {
    /// The last good text.
    good: Vec<Mapping>,
    bad: bool,
    /// Whatever a good text of it has listed.
    ever: Vec<Mapping>,
    /// What was live when it turned bad, and has not been outranked since.
    pinned: Vec<Mapping>,
}

struct Run {
    sim: Sim,
    random: Rng,
    foreign: Vec<Mapping>,
    teams: BTreeMap<&'static str, Team>,
    has_source: bool,
    /// Writes whose intent is recorded and whose writer is frozen.
    frozen: Vec<Merge>,
    /// The target's text while somebody has it broken.
    intact: Option<Vec<Mapping>>,
}

fn value(mappings: &[Mapping]) -> Value {
    mappings.iter().map(|(principal, group)| json!({"rolearn": arn(&format!("p{principal}")), "username": "u", "groups": [format!("g{group}")]})).collect()
}

fn without(all: &[Mapping], some: &[Mapping]) -> Vec<Mapping> {
    let mut rest = all.to_vec();
    some.iter().for_each(|mapping| {
        _ = rest.remove(rest.iter().position(|own| own == mapping).expect("a foreign entry is lost"))
    });
    rest
}

impl Run {
    fn present(&self) -> Vec<Mapping> {
        let digit = |text: &Value| text.as_str().unwrap().bytes().last().unwrap() - b'0';
        let entries: Option<Vec<Value>> = serde_yaml::from_str(self.sim.roles()).unwrap();
        entries.iter().flatten().map(|entry| (digit(&entry["rolearn"]), digit(&entry["groups"][0]))).collect()
    }

    fn mapping(&mut self) -> Mapping {
        (self.random.u8(..6), self.random.u8(..2))
    }

    fn unpin(&mut self, principal: u8) {
        self.teams.values_mut().for_each(|team| team.pinned.retain(|pinned| pinned.0 != principal));
    }

    fn change_fragment(&mut self) {
        let namespace = NAMESPACES[self.random.usize(..4)];
        let name = format!("{namespace}/x");
        match self.random.u8(..6) {
            0 => {
                self.sim.remove("ConfigMap", &name);
                // Re-created while we were down, it would rightly count as the same fragment.
                self.converge_unless_broken();
                self.teams.entry(namespace).and_modify(|team| {
                    *team = Team {
                        ever: if self.intact.is_some() { team.ever.clone() } else { Vec::new() },
                        ..Team::default()
                    }
                });
            }
            1 => {
                let settled = self.intact.is_none()
                    && self.has_source
                    && self.frozen.is_empty()
                    && self.sim.merge().plan.is_empty();
                let ours = if settled { without(&self.present(), &self.foreign) } else { Vec::new() };
                let team = self.teams.entry(namespace).or_default();
                if !std::mem::replace(&mut team.bad, true) {
                    team.pinned = team.good.iter().filter(|mapping| ours.contains(mapping)).copied().collect();
                }
                self.sim.put(fragment(&name, ["- rolearn: [", "- rolearn: nonsense"][self.random.usize(..2)]));
            }
            _ => {
                let good =
                    Vec::from_iter((0..self.random.usize(..4)).map(|_| self.mapping()).collect::<BTreeMap<_, _>>());
                self.sim.put(fragment(&name, &value(&good).to_string()));
                if namespace == "kube-system" {
                    good.iter().for_each(|mapping| self.unpin(mapping.0));
                }
                let team = self.teams.entry(namespace).or_default();
                team.ever.extend(&good);
                (team.good, team.bad, team.pinned) = (good, false, Vec::new());
            }
        }
    }

    /// A copy of an entry that a crashed writer was adding or removing cannot be told from that
    /// writer's, so those are left alone. A running writer's are fair game.
    fn edit_directly(&mut self, doubtful: &[Mapping]) {
        if let Some(intact) = self.intact.take() {
            return self.sim.set_roles(&value(&intact).to_string());
        }
        let (mut present, mapping) = (self.present(), self.mapping());
        let ours = without(&present, &self.foreign);
        let restorable = self.teams.values().any(|team| team.ever.contains(&mapping))
            && !present.contains(&mapping)
            && self.sim.snapshot.records.values().any(|stored| owns(stored, mapping));
        match self.random.u8(..10) {
            0..4 if !doubtful.contains(&mapping) && !restorable => {
                present.push(mapping);
                self.foreign.push(mapping);
                self.unpin(mapping.0);
            }
            4..7 if !doubtful.contains(&mapping) && present.contains(&mapping) => {
                present.remove(present.iter().rposition(|own| *own == mapping).unwrap());
                if let Some(index) = self.foreign.iter().rposition(|own| *own == mapping) {
                    self.foreign.remove(index);
                }
            }
            7 if ours.iter().all(|own| !self.foreign.contains(own))
                && self.foreign.iter().all(|own| !doubtful.contains(own)) =>
            {
                self.sim.remove("ConfigMap", "kube-system/aws-auth");
                present = self.foreign.clone();
            }
            8 => {
                self.intact = Some(present);
                return self.sim.set_roles("- broken: [");
            }
            _ => {}
        }
        let text = if self.random.bool() {
            value(&present).to_string()
        } else {
            serde_yaml::to_string(&value(&present)).unwrap()
        };
        self.sim.set_roles(&text);
        self.sim.patch("ConfigMap", "kube-system/aws-auth", json!({"data": {"other": "untouched"}}));
    }

    fn doubtful(&self) -> Vec<Mapping> {
        let pending = |mapping: &Mapping| {
            self.sim.snapshot.records.values().any(|stored| {
                stored.record.as_ref().unwrap().keys["mapRoles"].pending.contains_key(&fingerprint(*mapping))
            })
        };
        (0..6).flat_map(|principal| [(principal, 0), (principal, 1)]).filter(pending).collect()
    }

    /// One pass of the reconciler, which may meet another writer or die between any two writes.
    fn reconcile(&mut self) {
        let (merge, doubtful) = (self.sim.merge(), self.doubtful());
        let Some(intent) = &merge.plan.intent else { return self.sim.finish(&merge) };
        if self.random.u8(..4) == 0 {
            let stale = self.doubtful_after(&merge);
            self.edit_directly(&stale);
        }
        self.sim.set_record(&merge, Some(intent));
        match self.random.u8(..5) {
            0 => return self.frozen.push(merge),
            1 => {
                self.sim.set_record(&merge, merge.stored.as_ref().map(|stored| &**stored.record.as_ref().unwrap()));
                self.edit_directly(&doubtful);
                assert!(!self.write(&merge));
                return;
            }
            _ => {}
        }
        if !self.write(&merge) {
            self.sim.set_record(&merge, merge.stored.as_ref().map(|stored| &**stored.record.as_ref().unwrap()));
        } else if self.random.u8(..3) > 0 {
            self.sim.finish(&merge);
        }
    }

    fn doubtful_after(&self, merge: &Merge) -> Vec<Mapping> {
        let mut after = Self {
            sim: self.sim.clone(),
            random: Rng::with_seed(0),
            foreign: Vec::new(),
            teams: BTreeMap::new(),
            has_source: true,
            frozen: Vec::new(),
            intact: None,
        };
        after.sim.set_record(merge, merge.plan.intent.as_deref());
        after.doubtful()
    }

    fn write(&mut self, merge: &Merge) -> bool {
        let landed = self.sim.write(merge);
        self.check_foreign();
        landed
    }

    fn check_foreign(&self) {
        assert_eq!(
            self.sim.text("kube-system/aws-auth", "other").filter(|_| self.intact.is_none()),
            Some("untouched").filter(|_| self.intact.is_none())
        );
        if self.intact.is_some() {
            return assert_eq!(self.sim.roles(), "- broken: [");
        }
        let mut present = self.present().into_iter();
        assert!(
            self.foreign.iter().all(|foreign| present.any(|own| own == *foreign)),
            "foreign {:?} in {:?}",
            self.foreign,
            self.present()
        );
    }

    fn converge_unless_broken(&mut self) {
        self.sim.settle();
        self.check_foreign();
    }

    fn check_converged(&mut self) {
        self.converge_unless_broken();
        if self.intact.is_some() {
            return;
        }
        let (present, teams) = (self.present(), self.teams.values().filter(|_| self.has_source));
        let ours = without(&present, &self.foreign);
        let asked: Vec<Mapping> =
            teams.clone().flat_map(|team| if team.bad { &team.ever } else { &team.good }).copied().collect();
        let differs =
            |list: &[Mapping], mapping: &Mapping| list.iter().any(|other| other.0 == mapping.0 && other.1 != mapping.1);
        for mapping in &ours {
            assert!(asked.contains(mapping), "{mapping:?} should be revoked");
            assert!(
                !differs(&present, mapping) && ours.iter().filter(|own| *own == mapping).count() == 1,
                "{mapping:?} in {present:?}"
            );
        }
        for team in teams {
            for mapping in team.good.iter().filter(|mapping| !team.bad && !differs(&self.foreign, mapping)) {
                assert!(
                    present.contains(mapping) || (differs(&asked, mapping) && differs(&present, mapping)),
                    "{mapping:?} is missing from {present:?}"
                );
            }
            assert!(
                team.pinned.iter().all(|mapping| present.contains(mapping)),
                "a bad fragment lost one of {:?}",
                team.pinned
            );
        }
    }
}

fn fingerprint(mapping: Mapping) -> crate::format::Fingerprint {
    use crate::format::EntryFormat;
    crate::format::aws_auth::List::Roles.read_target(&value(&[mapping]).to_string()).unwrap().entries[0].fingerprint
}

/// Whoever puts back an entry of ours that was removed has only restored it.
fn owns(stored: &crate::engine::Stored, mapping: Mapping) -> bool {
    stored.record.as_ref().unwrap().keys["mapRoles"].owned.contains(&fingerprint(mapping))
}

fn run(seed: u64) {
    let mut sim = Sim::new(json!({}));
    sim.slip(config_map(
        "kube-system/aws-auth",
        json!({"mapRoles": value(&[(0, 0)]).to_string(), "other": "untouched"}),
    ));
    let mut run = Run {
        sim,
        random: Rng::with_seed(seed),
        foreign: vec![(0, 0)],
        teams: BTreeMap::new(),
        has_source: true,
        frozen: Vec::new(),
        intact: None,
    };
    for _ in 0..60 {
        match run.random.u8(..20) {
            0..6 => run.change_fragment(),
            6..10 => run.edit_directly(&run.doubtful()),
            10..16 => run.reconcile(),
            16 => _ = run.frozen.pop().map(|merge| run.write(&merge)),
            17 if run.random.u8(..3) == 0 || !run.has_source => {
                run.has_source ^= true;
                if run.has_source {
                    run.sim.put(source("mapRoles"))
                } else {
                    run.sim.remove("MergeSource", "default/maproles")
                }
                run.teams.values_mut().for_each(|team| team.pinned.clear());
            }
            _ => run.check_converged(),
        }
    }
    if run.intact.is_some() {
        run.edit_directly(&[]);
    }
    run.check_converged();
    run.sim.begin_deleting("MergeTarget", "default/main");
    run.reconcile();
    run.intact.take().inspect(|intact| run.sim.set_roles(&value(intact).to_string()));
    run.sim.settle();
    assert_eq!(run.present(), run.foreign);
}

#[test]
fn the_invariants_hold_in_any_order_of_events() {
    let runs = std::env::var("MERGEGATE_PROPERTY_RUNS").map_or(150, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "run {seed} broke an invariant");
    }
}
