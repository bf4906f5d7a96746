//! Random interleavings of edits with changes to the mode, the lists, the limits, bindings, teams, the time and
//! suspension, with timed additions and a permission set, and with crashes, prunes and lost records. `oracle` says what is allowed, `steps` what can happen, and
//! `invariants` what must hold after each plan.

mod invariants;
mod oracle;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::engine::tests::*;
use oracle::{Item, Policy};

const FRAGMENTS: [&str; 4] = ["a/x", "a/y", "b/x", "kube-system/x"];

/// One stored version of a fragment.
#[derive(Clone, Debug, Default)]
struct Version {
    items: Vec<Item>,
    /// In seconds after the start.
    end: Option<i64>,
    slip: Option<Slip>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slip {
    BrokenYaml,
    UnreadableEnd,
    MisspeltAnnotation,
}

/// By the name of the fragment that gave them.
type Granted = BTreeMap<&'static str, BTreeSet<Item>>;

struct Run {
    sim: Sim,
    random: Rng,
    now: i64,
    policy: Policy,
    stored: BTreeMap<&'static str, Version>,
    /// What has been granted. After a crash that includes what was about to be.
    granted: Granted,
    /// The latest time at which what each fragment gives must end.
    ends: BTreeMap<&'static str, i64>,
    /// The fragments that have ever had an end.
    timed: BTreeSet<&'static str>,
    /// That of the permission set's role.
    suffix: u8,
    has_source: bool,
    /// The source or the record has been away, so an entry may rightly outlive its fragment.
    may_have_orphans: bool,
    /// A mark does not say who gave which group of a shared role.
    has_lost_the_record: bool,
}

fn namespace_of(fragment: &str) -> &str {
    fragment.split_once('/').unwrap().0
}

/// What the names that a fragment gives have in them.
fn signature(fragment: &str) -> String {
    format!("from-{}", fragment.replace('/', "-"))
}

fn granted_in(sim: &Sim) -> Granted {
    let entries: Vec<Value> = serde_yaml::from_str(sim.roles()).unwrap();
    let mut granted: Granted = FRAGMENTS.map(|fragment| (fragment, BTreeSet::new())).into();
    for entry in entries {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for group in entry["groups"].as_array().unwrap() {
            let mut item =
                Item { arn: text(&entry["rolearn"]), username: text(&entry["username"]), group: text(group) };
            // A group that is signed comes from an entry without a username.
            if item.group.contains("from-") {
                item.username.clear();
            }
            let is_signed_by =
                |fragment: &&str| format!("{} {}", item.username, item.group).contains(&signature(fragment));
            if let Some(fragment) = FRAGMENTS.into_iter().find(is_signed_by) {
                granted.get_mut(fragment).unwrap().insert(item);
            }
        }
    }
    granted
}

fn run(seed: u64) {
    let mut sim = Sim::new(json!({}));
    // With a foreign admin, no entry of ours is vital.
    sim.slip(aws_auth(&(NODE.to_owned() + &role("founder", "system:masters"))));
    let mut run = Run {
        granted: granted_in(&sim),
        sim,
        random: Rng::with_seed(seed),
        now: 0,
        policy: Policy { mode: "Enforce", bindings: "Warn", ..Policy::default() },
        stored: BTreeMap::new(),
        ends: BTreeMap::new(),
        timed: BTreeSet::new(),
        suffix: 0,
        has_source: true,
        may_have_orphans: false,
        has_lost_the_record: false,
    };
    run.make_role_again();
    for _ in 0..run.random.usize(..12) {
        run.change_policy();
    }
    for _ in 0..80 {
        let step = run.random.u8(..40);
        eprintln!("run {seed}, step {step} at {}: {:?}\n  {:?}\n  {:?}", run.now, run.policy, run.stored, run.granted);
        match step {
            0..12 => run.apply_through_the_webhook(),
            12..17 => run.store_past_the_webhook(),
            17 => run.delete_fragment(),
            18..25 => run.change_policy(),
            25..28 => run.change_binding(),
            28..31 => run.let_time_pass(),
            31 => run.crash(),
            32 => run.toggle_source(),
            33 => run.lose_record(),
            34 if run.one_in(2) => run.make_role_again(),
            34 => run.lose_iam(),
            _ => run.settle(),
        }
    }
}

#[test]
fn the_policy_holds_in_any_order_of_events() {
    for_each_seed(run);
}
