//! Reviews a second, latency and memory, beside OPA and the ceiling.

use serde_json::{Value, json};
use xtask::process::isolated;
use xtask::tools::Set;

use crate::cluster::{NAMESPACES, fill, settle};
use crate::harness::*;
use crate::measure::{Table, median};
use crate::peers::Peers;
use crate::reviews::{self, ENTRIES_PER_TEAM, TEAMS};

/// Many short rounds, because a shared machine's speed drifts within seconds.
const ROUNDS: usize = 45;
const ITEMS: &str = r#"{"type": "array", "items": {"required": ["rolearn", "username"], "properties": {"rolearn": {"pattern": "^arn:aws:iam::111122223333:"}, "groups": {"maxItems": 5}}}}"#;

pub const MERGE_TARGET: &str =
    "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/kube-system/mergetargets/kube-system-aws-auth";

/// A fragment of one entry that the production policy allows.
fn bystander(n: usize) -> Value {
    let namespace = reviews::namespace(n % NAMESPACES);
    let role = arn(&format!("{namespace}.r{n}"));
    let text = format!("- rolearn: {role}\n  username: {namespace}:r{n}\n  groups: [{namespace}]\n");
    labelled(fragment(&format!("{namespace}/f{n}"), &text), json!({"cmmc.k8s.cash.app/merge": "aws-auth-map-roles"}))
}

pub struct Load {
    peers: Peers,
    reviews: Vec<(Value, bool)>,
}

impl Load {
    pub fn new() -> Self {
        let (peers, reviews): (_, Vec<_>) = (Peers::new(), (0..500).map(reviews::update).collect());
        peers.write("reviews", &reviews.iter().map(|(review, _)| format!("{review}\n")).collect::<String>());
        Self { peers, reviews }
    }

    pub fn verify(&self, port: u16, path: &str) {
        let server = Api::at(port, &self.peers.folder().join("ca.crt"), "");
        for (review, good) in &self.reviews {
            let response = server.call("POST", path, review).unwrap()["response"].clone();
            assert_eq!(
                (&response["allowed"], &response["uid"]),
                (&json!(good), &review["request"]["uid"]),
                "port {port}: {response}"
            );
        }
    }

    /// Reviews a second, and p99 in milliseconds.
    fn run(&self, port: u16, path: &str) -> (f64, f64) {
        let mut wrk = isolated(Set::Bench.program("wrk").unwrap(), self.peers.folder());
        wrk.args(["--threads=1", "--connections=16", "--duration=1s", "--script"])
            .arg(xtask::root().join("benches/compare/load.lua"));
        wrk.arg(format!("https://127.0.0.1:{port}{path}")).arg("--").arg(self.peers.folder().join("reviews"));
        let figures: Vec<f64> = Ran::of(wrk, "")
            .ok()
            .out
            .rsplit("RESULT")
            .next()
            .unwrap()
            .split_whitespace()
            .map(|figure| figure.parse().unwrap())
            .collect();
        assert_eq!(figures[2], 0., "requests to port {port} failed");
        (figures[0], figures[1])
    }

    /// The mean rate and median p99 of each server, which take turns so that a slow minute hits all alike.
    /// A median of rates would jump, since a shared core runs at one of two speeds.
    pub fn compare<const N: usize>(&self, servers: [(u16, &str); N]) -> [(f64, f64); N] {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.map(|(port, path)| self.run(port, path))).collect();
        std::array::from_fn(|index| {
            let rate = rounds.iter().map(|round| round[index].0).sum::<f64>() / ROUNDS as f64;
            (rate, median(rounds.iter().map(|round| round[index].1)))
        })
    }

    pub fn mergegate(&self, fragments: usize) -> Cluster {
        let mut cluster = Cluster::installed("deploy");
        cluster.start_with(|command| _ = command.arg("--cert-dir").arg(self.peers.folder()));
        cluster.api.put(&aws_auth(NODE)).unwrap();
        let policy = std::fs::read_to_string(xtask::root().join("examples/aws-auth/production/policy.yaml")).unwrap();
        cluster.kubectl("apply -f -", policy).ok();
        fill(&cluster, 0..TEAMS, reviews::team_fragment);
        fill(&cluster, TEAMS..fragments, bystander);
        settle(&cluster, TEAMS * ENTRIES_PER_TEAM + fragments - TEAMS);
        self.verify(cluster.port, "/validate");
        cluster
    }
}

pub fn run(table: &mut Table) {
    let load = Load::new();
    let (opa, ceiling) = (load.peers.opa(), load.peers.ceiling());
    load.verify(opa.port, "/");
    let few = load.mergegate(TEAMS);

    let [ours, theirs, ceiling] = load.compare([(few.port, "/validate"), (opa.port, "/"), (ceiling.port, "/")]);
    let result = format!(
        "{:.0} against {:.0}: {:.1} times (the ceiling is {:.0})",
        ours.0,
        theirs.0,
        ours.0 / theirs.0,
        ceiling.0
    );
    table.row("Updates a second, beside OPA", result, "at least 6 times", ours.0 >= 6. * theirs.0);
    table.row(
        "p99 at 16 connections",
        format!("{:.2} ms against {:.1} ms: {:.3}", ours.1, theirs.1, ours.1 / theirs.1),
        "at most 0.1",
        ours.1 <= theirs.1 / 10.,
    );
    let (ours, theirs) = (few.server().daemon.peak_memory().unwrap(), opa.daemon.peak_memory().unwrap());
    table.row(
        "Peak memory under that load",
        format!("{ours:.1} MiB against {theirs:.1} MiB: {:.2}", ours / theirs),
        "at most 0.6",
        ours <= 0.6 * theirs,
    );
    drop(opa);

    let many = load.mergegate(5000);

    for (schema, name) in [("", "no schema"), (ITEMS, "a schema on items")] {
        for cluster in [&few, &many] {
            let patch = json!({"spec": {"data": {"mapRoles": {"jsonSchema": schema}}}});
            cluster.api.call("PATCH", MERGE_TARGET, &patch).unwrap();
            eventually_holds(|| cluster.condition(MERGE_TARGET, "Ready"), "True");
            load.verify(cluster.port, "/validate");
        }
        let [(ten, _), (thousands, _)] = load.compare([(few.port, "/validate"), (many.port, "/validate")]);
        table.row(
            &format!("Updates a second with 5,000 fragments, {name}"),
            format!("{thousands:.0} against {ten:.0} with 10: {:.2}", thousands / ten),
            "at least 0.8",
            thousands >= 0.8 * ten,
        );
    }
    let (now, peak) = (many.server().daemon.memory().unwrap(), many.server().daemon.peak_memory().unwrap());
    table.row(
        "Memory with 5,000 fragments",
        format!("{peak:.1} MiB at the peak, and {now:.1} MiB at the end"),
        "at most 64 MiB",
        peak <= 64.,
    );
}
