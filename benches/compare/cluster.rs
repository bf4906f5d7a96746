//! What the server costs the cluster: writes of its own, memory and CPU.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use xtask::control_plane::ControlPlane;

use crate::harness::*;
use crate::measure::{Table, cpu, median, milliseconds};

/// Enough that none reaches its size limit.
pub const NAMESPACES: usize = 50;

pub fn numbered(n: usize) -> Value {
    fragment(&format!("n{}/f{n}", n % NAMESPACES), &role(&format!("r{n}"), "g"))
}

/// Creates objects through four connections at once.
pub fn fill(cluster: &Cluster, numbers: Range<usize>, make: impl Fn(usize) -> Value + Sync) {
    (0..NAMESPACES).for_each(|n| _ = cluster.api.create(&object("v1", "Namespace", &format!("n{n}"), json!({}))));
    std::thread::scope(|scope| {
        for lane in 0..4 {
            let (api, numbers, make) = (&cluster.api, numbers.clone(), &make);
            scope.spawn(move || numbers.skip(lane).step_by(4).for_each(|n| _ = api.create(&make(n)).unwrap()));
        }
    });
}

/// Waits until so many entries are merged, and the Events about them are sent.
pub fn settle(cluster: &Cluster, entries: usize) {
    eventually(|| cluster.roles().matches("- rolearn").count(), entries + 1);
    wait_for_quiet(cluster);
}

pub fn wait_for_quiet(cluster: &Cluster) {
    let quiet = || {
        let before = writes(cluster);
        // The server rests between rounds of annotating fragments, so a short silence would prove nothing.
        sleep(Duration::from_millis(2500));
        writes(cluster) == before
    };
    eventually(quiet, true);
}

/// The API server's own count of writes to anything that mergegate may write, but for Leases.
fn writes(cluster: &Cluster) -> f64 {
    let metrics = cluster.plane.kubectl(&["get", "--raw", "/metrics"]).unwrap();
    let is_write = |line: &&str| {
        ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    };
    let is_ours = |line: &&str| {
        ["configmaps", "secrets", "events", "merge", "webhookconfigurations"]
            .iter()
            .any(|resource| line.contains(resource))
    };
    metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total"))
        .filter(is_write)
        .filter(is_ours)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

/// As in production: etcd syncs to disk, and the server holds a Lease.
pub fn with_fragments(fragments: usize) -> Cluster {
    let mut cluster = Cluster::on(Plane::private(ControlPlane::start(true).unwrap()));
    cluster.plane.install("deploy", cluster.port).unwrap();
    cluster.start(&["--leader-elect"]);
    cluster.merge_aws_auth(json!({}));
    fill(&cluster, 0..fragments, numbered);
    settle(&cluster, fragments);
    cluster
}

fn edit(cluster: &Cluster, object: &Value, text: &str) {
    cluster.api.call("PATCH", &path(object), &json!({"data": {"mapRoles": text}})).unwrap();
}

pub fn burst(table: &mut Table) {
    let cluster = with_fragments(0);
    let count = || cluster.server().metric("mergegate_target_writes_total").unwrap();
    let before = count();
    let took = milliseconds(|| fill(&cluster, 0..2000, numbered));
    settle(&cluster, 2000);
    table.row(
        "A burst of 2,000 new fragments",
        format!("{} writes in a burst of {:.1} s", count() - before, took / 1000.),
        "at most 100",
        count() - before <= 100.,
    );
}

pub fn idle(table: &mut Table) {
    let cluster = with_fragments(100);
    let before = writes(&cluster);
    sleep(Duration::from_secs(120));
    let made = writes(&cluster) - before;
    table.row("Two idle minutes", format!("{made} writes besides the Lease"), "none", made == 0.);
}

pub fn unrelated(table: &mut Table) {
    let stranger = |n| config_map(&format!("n{}/u{n}", n % NAMESPACES), json!({"mapRoles": "x".repeat(1000)}));
    let mut clusters = [with_fragments(100), with_fragments(100)];
    fill(&clusters[1], 0..20_000, stranger);
    // A fresh process lists everything and merges 100 edits. In the crowd, 500 strangers change too.
    let mut trial = |crowd: usize, round: usize| {
        let cluster = &mut clusters[crowd];
        cluster.start(&[]);
        (0..500 * crowd).for_each(|n| edit(cluster, &stranger(n), &round.to_string()));
        for n in 0..100 {
            edit(cluster, &numbered(n), &role(&format!("r{n}"), &format!("round-{round}")));
            sleep(Duration::from_millis(20));
        }
        settle(cluster, 100);
        (cluster.server().daemon.peak_memory().unwrap(), cpu(cluster.server().daemon.id()))
    };
    let trials: Vec<_> = (0..5).map(|round| [trial(0, round), trial(1, round)]).collect();
    let [none, crowd] = [0, 1]
        .map(|kind| (median(trials.iter().map(|pair| pair[kind].0)), median(trials.iter().map(|pair| pair[kind].1))));
    let result =
        format!("{:.1} MiB against {:.1} MiB; {:.0} ms of CPU against {:.0} ms", crowd.0, none.0, crowd.1, none.1);
    table.row(
        "20,000 unrelated ConfigMaps, beside none",
        result,
        "within 10%",
        crowd.0 <= 1.1 * none.0 && crowd.1 <= 1.1 * none.1,
    );
}
