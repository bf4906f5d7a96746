//! What each of a tenant's costly inputs does to another team, to the guard and to memory.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::costly::{self, Input};
use crate::harness::*;
use crate::measure::{Table, milliseconds, p99};
use crate::reviews::review;

/// The tenant goes on for this long, through so many connections.
const DURATION: Duration = Duration::from_secs(4);
const CONNECTIONS: usize = 4;
const BETWEEN_PROBES: Duration = Duration::from_millis(10);

type MakeInput = fn() -> Input;

const INPUTS: [(&str, MakeInput); 16] = [
    ("Ten fragments of 165,000 aliases", costly::aliased_entries),
    ("Aliases just inside the limits", costly::aliases_inside_the_limits),
    ("Forty small `Yaml` fragments with aliases", costly::aliased_yaml),
    ("105 unselected ConfigMaps of 1 MB", costly::unselected),
    ("A schema with 1,900 large patterns", costly::large_patterns),
    ("A schema with 60 slow patterns", costly::sixty_slow_patterns),
    ("20 slow patterns, and long usernames", costly::slow_patterns),
    ("Values that break a schema in a million ways", costly::many_violations),
    ("Eight fragments of 25,000 `%TAG` lines", costly::tag_directives),
    ("544 MergeTargets with their sources", costly::many_merge_targets),
    ("1,600 selected namespaces", costly::many_namespaces),
    ("520 rejected fragments", costly::rejected_fragments),
    ("5,000 `HelmValues` fragments", helm_values),
    ("13,000 age identities, and files for 64 recipients", costly::many_identities),
    ("SOPS files with a slow pattern or long keys", costly::slow_decryption),
    ("A slow MergeTarget, deleted and created over and over", costly::recreated_merge_target),
];

fn helm_values() -> Input {
    Input {
        setting: costly::own_merge(costly::TENANT, "out", json!({"format": "HelmValues"})),
        objects: costly::fragments(5000, "out", |n| format!("teams:\n  t{n}:\n    replicas: {n}\n")),
        ..Input::default()
    }
}

/// How others fared. Times are p99s in milliseconds.
struct Others {
    team: f64,
    guard: f64,
    verdicts: usize,
    lost: usize,
}

pub fn run(table: &mut Table) {
    let only = std::env::var("MERGEGATE_BENCH_INPUT").unwrap_or_default();
    for (name, make) in INPUTS.into_iter().filter(|(name, _)| name.contains(&only)) {
        let (mut cluster, input) = (Cluster::with_app_and_secrets(), make());
        input.prepare(&cluster);
        let webhook = cluster.webhook();
        let others = beside(&cluster, || {
            input.send(&cluster);
            let sample = Input::of(input.objects.iter().take(4).cloned());
            keep_sending(|| {
                input.recreate(&cluster);
                if input.recreated.is_empty() {
                    sample.dry_run(&cluster);
                }
            });
        });
        // What the webhook refuses can be in a cluster all the same.
        input.send_past_webhook(&cluster);
        sleep(DURATION);
        let before_restart = cluster.server().daemon.peak_memory().unwrap();
        let restart = milliseconds(|| cluster.start(&[]));
        let after_restart = p99(probe(&webhook, &team_edit(&cluster), true, DURATION));
        let peak = cluster.server().daemon.peak_memory().unwrap().max(before_restart);
        let others = Others { team: others.team.max(after_restart), ..others };
        report(table, name, &others, peak, &format!("; ready again in {:.1} s", restart / 1000.));
    }
    let name = "A review of 14 MB of small maps";
    if name.contains(&only) {
        let (cluster, body) = (Cluster::with_app(), costly::review_of_small_maps());
        let webhook = cluster.webhook();
        let others = beside(&cluster, || keep_sending(|| drop(webhook.post("/validate", &body))));
        report(table, name, &others, cluster.server().daemon.peak_memory().unwrap(), "");
    }
}

fn report(table: &mut Table, name: &str, others: &Others, peak: f64, more: &str) {
    let Others { team, guard, verdicts, lost } = *others;
    let result = format!("p99 {team:.0} ms, the guard's {guard:.0} ms; {lost} of {verdicts} lost; {peak:.0} MiB{more}");
    let is_met = team < 100. && guard < 100. && lost == 0 && peak <= 256.;
    table.row(name, result, "under 100 ms, none lost, at most 256 MiB", is_met);
}

fn keep_sending(send: impl Fn() + Sync) {
    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| {
                while started.elapsed() < DURATION {
                    send();
                }
            });
        }
    });
}

fn team_edit(cluster: &Cluster) -> Value {
    let old = cluster.api.get(&path(&fragment("a/x", "")));
    review(1, "dev-a", old.clone(), with(old, json!({"data": {"mapRoles": role("app", "edited")}})))
}

/// The time of one review, which must get the right verdict.
fn time_review(webhook: &Api, review: &Value, is_allowed: bool) -> f64 {
    sleep(BETWEEN_PROBES);
    milliseconds(|| assert_eq!(webhook.call("POST", "/validate", review).unwrap()["response"]["allowed"], is_allowed))
}

fn probe(webhook: &Api, review: &Value, is_allowed: bool, duration: Duration) -> Vec<f64> {
    let started = Instant::now();
    std::iter::from_fn(|| (started.elapsed() < duration).then(|| time_review(webhook, review, is_allowed))).collect()
}

/// Times reviews at the webhook while `tenant` runs. The same requests also go through the API server,
/// where a late verdict would be lost: the guard fails open, and a fragment closed.
fn beside(cluster: &Cluster, tenant: impl FnOnce()) -> Others {
    let (webhook, edit) = (cluster.webhook(), team_edit(cluster));
    let deletion = review(2, "somebody", cluster.api.get(AWS_AUTH), Value::Null);
    let is_done = AtomicBool::new(false);
    let until_done = || std::iter::repeat(()).take_while(|()| !is_done.load(Relaxed));
    let has_verdicts = |()| {
        sleep(BETWEEN_PROBES * 10);
        let deleted = cluster.api.delete(&format!("{AWS_AUTH}?dryRun=All"));
        let patch = json!({"data": edit["request"]["object"]["data"]});
        let edited = cluster.api.call("PATCH", &format!("{}?dryRun=All", path(&fragment("a/x", ""))), &patch);
        [deleted.is_err_and(|(_, message)| message.contains("denied the request")), edited.is_ok()]
    };
    std::thread::scope(|scope| {
        let team = scope.spawn(|| p99(until_done().map(|()| time_review(&webhook, &edit, true))));
        let guard = scope.spawn(|| p99(until_done().map(|()| time_review(&webhook, &deletion, false))));
        let verdicts = scope.spawn(|| until_done().flat_map(has_verdicts).collect::<Vec<_>>());
        tenant();
        is_done.store(true, Relaxed);
        let verdicts = verdicts.join().unwrap();
        let lost = verdicts.iter().filter(|is_right| !**is_right).count();
        Others { team: team.join().unwrap(), guard: guard.join().unwrap(), verdicts: verdicts.len(), lost }
    })
}
