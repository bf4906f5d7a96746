//! Random interleavings of fragment changes, other writers' edits, stale views, crashes, prunes,
//! restores and lost records. The model knows who really wrote each entry, which the engine has to
//! work out. `steps` has what can happen, and `invariants` what must hold all the same. `policy` is a second model, which
//! varies the policy too.

mod invariants;
mod policy;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use imbl::OrdMap;

use super::*;
use crate::engine::model::StoredRecord;
use crate::engine::pipeline::MergeResult;

/// A principal and its one group.
type Mapping = (u8, u8);
const NAMESPACES: [&str; 4] = ["a", "b", "c", "kube-system"];
const AWS_AUTH: &str = "kube-system/aws-auth";
const BROKEN: &str = "- broken: [";
/// Stands for the group of an entry that has lost its only one.
const NO_GROUP: u8 = 9;

#[derive(Default)]
struct Team {
    /// The last good text.
    good: Vec<Mapping>,
    bad: bool,
    /// The principals that its bad text mentions, if that parses.
    mentioned: Option<Vec<u8>>,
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
    denied: Option<u8>,
    /// What was ours when the record was last lost, and has not been owned again since.
    may_be_orphans: BTreeSet<Mapping>,
    /// Writes whose intent is recorded and whose writer is frozen.
    frozen: Vec<MergeResult>,
    /// The target's entries while somebody has it broken.
    intact: Option<Vec<Mapping>>,
    /// A copy of the records, to be put back when it is stale.
    backup: Option<OrdMap<String, StoredRecord>>,
}

fn value(mappings: &[Mapping]) -> Value {
    let entry = |(principal, group): &Mapping| {
        let groups = Vec::from_iter((*group != NO_GROUP).then(|| format!("g{group}")));
        json!({"rolearn": arn(&format!("p{principal}")), "username": "u", "groups": groups})
    };
    mappings.iter().map(entry).collect()
}

fn without(all: &[Mapping], some: &[Mapping]) -> Vec<Mapping> {
    let mut rest = all.to_vec();
    for mapping in some {
        rest.remove(rest.iter().position(|own| own == mapping).expect("a foreign entry is lost"));
    }
    rest
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut sim = Sim::new(json!({}));
        sim.slip(config_map(AWS_AUTH, json!({"mapRoles": value(&[(0, 0)]).to_string(), "other": "untouched"})));
        Self {
            sim,
            random: Rng::with_seed(seed),
            foreign: vec![(0, 0)],
            teams: BTreeMap::new(),
            has_source: true,
            denied: None,
            may_be_orphans: BTreeSet::new(),
            frozen: Vec::new(),
            intact: None,
            backup: None,
        }
    }

    fn present(&self) -> Vec<Mapping> {
        if let Some(intact) = &self.intact {
            return intact.clone();
        }
        let digit = |text: &Value| text.as_str().map_or(NO_GROUP, |text| text.bytes().last().unwrap() - b'0');
        let entries: Option<Vec<Value>> = serde_yaml::from_str(self.sim.roles()).unwrap();
        entries.iter().flatten().map(|entry| (digit(&entry["rolearn"]), digit(&entry["groups"][0]))).collect()
    }

    fn ours(&self) -> Vec<Mapping> {
        without(&self.present(), &self.foreign)
    }
}

fn run(seed: u64) {
    let mut run = Run::new(seed);
    for _ in 0..60 {
        let step = run.random.u8(..30);
        eprintln!("run {seed}, step {step}: {:?}, of which foreign {:?}", run.present(), run.foreign);
        match step {
            0..7 => run.change_fragment(),
            7..11 => run.edit_directly(&run.doubtful()),
            11..17 => run.reconcile(),
            17 => run.thaw(),
            18 => run.toggle_source(),
            19 => run.prune_and_revert(),
            20 => run.restore_everything(),
            21 => run.lose_record(),
            22 => run.put_back_stale_record(),
            23 => run.revoke_without_record(),
            24 => run.toggle_denial(),
            25 => run.go_blind(),
            26 => run.add_second_merge_target(),
            _ => run.converge(),
        }
        run.check_synced();
    }
    run.delete_merge_target();
}

#[test]
fn the_invariants_hold_in_any_order_of_events() {
    for_each_seed(run);
}
