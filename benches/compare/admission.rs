//! Reviews a second, latency and memory, beside OPA and the ceiling.

use serde_json::{Value, json};
use xtask::process::isolated;
use xtask::tools::Set;

use crate::cluster::{fill, numbered};
use crate::harness::*;
use crate::measure::{Table, median, memory, peak_memory};
use crate::peers::Peers;

/// Many short rounds, because a shared machine's speed drifts within seconds.
const ROUNDS: usize = 45;
const ITEMS: &str = r#"{"type": "array", "items": {"required": ["rolearn", "username"], "properties": {"rolearn": {"pattern": "^arn:aws:iam::111122223333:"}, "groups": {"maxItems": 5}}}}"#;

/// As the API server sends it after `kubectl apply`. One in five is bad, in one of eight ways.
fn review(n: usize) -> (Value, bool) {
    let entry = |k| {
        format!(
            "- rolearn: {}\n  username: \"team-{n}:{{{{SessionName}}}}\"\n  groups:\n  - team-{n}\n  - team-{n}:role-{k}\n",
            arn(&format!("team-{n}.role-{k}"))
        )
    };
    let mut text: String = (0..3).map(entry).collect();
    let own = format!("team-{n}.role-0");
    let faults = [
        ("groups", "group"),
        ("  username", "username"),
        (":role/", ":rol/"),
        ("  - team-", "  - system:"),
        ("SessionName", "Session"),
        ("role-1\n", "role-0\n"),
        ("groups:\n", "groups:\n  - 12\n"),
        (&own, "r1"),
    ];
    let good = !n.is_multiple_of(5);
    if !good {
        let (from, to) = faults[n / 5 % faults.len()];
        text = text.replacen(from, to, 1);
    }
    let applied = fragment(&format!("team-{n}/roles"), &text);
    let fields = json!({"f:data": {".": {}, "f:mapRoles": {}}, "f:metadata": {"f:annotations": {".": {}, "f:kubectl.kubernetes.io/last-applied-configuration": {}}, "f:labels": {".": {}, "f:cmmc.k8s.cash.app/merge": {}}}});
    let managed = json!([{"manager": "kubectl-client-side-apply", "operation": "Update", "apiVersion": "v1", "time": "2030-01-01T00:00:00Z", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    let metadata = json!({"uid": format!("{n:036}"), "creationTimestamp": "2030-01-01T00:00:00Z", "managedFields": managed, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied.to_string()}});
    let (kind, resource) = (
        json!({"group": "", "version": "v1", "kind": "ConfigMap"}),
        json!({"group": "", "version": "v1", "resource": "configmaps"}),
    );
    let request = json!({
        "uid": format!("{n:036}"), "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource, "name": "roles", "namespace": format!("team-{n}"), "operation": "CREATE",
        "userInfo": {"username": format!("dev-{n}"), "groups": ["system:authenticated"]}, "object": with(applied, json!({"metadata": metadata})), "oldObject": null, "dryRun": false,
    });
    (json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}), good)
}

struct Load {
    peers: Peers,
    reviews: Vec<(Value, bool)>,
}

impl Load {
    fn new() -> Self {
        let (peers, reviews): (_, Vec<_>) = (Peers::new(), (0..500).map(review).collect());
        peers.write("reviews", &reviews.iter().map(|(review, _)| format!("{review}\n")).collect::<String>());
        Self { peers, reviews }
    }

    fn verify(&self, port: u16, path: &str) {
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
    fn compare<const N: usize>(&self, servers: [(u16, &str); N]) -> [(f64, f64); N] {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.map(|(port, path)| self.run(port, path))).collect();
        std::array::from_fn(|index| {
            let rate = rounds.iter().map(|round| round[index].0).sum::<f64>() / ROUNDS as f64;
            (rate, median(rounds.iter().map(|round| round[index].1)))
        })
    }

    fn mergegate(&self, fragments: usize) -> Cluster {
        let mut cluster = Cluster::installed("deploy");
        cluster.start_with(|command| _ = command.arg("--cert-dir").arg(self.peers.folder()));
        cluster.merge_aws_auth(json!({}));
        fill(&cluster, 0..fragments, numbered);
        crate::cluster::settle(&cluster, fragments);
        self.verify(cluster.port, "/validate");
        cluster
    }
}

pub fn run(table: &mut Table) {
    let load = Load::new();
    let (opa, ceiling) = (load.peers.opa(), load.peers.ceiling());
    load.verify(opa.port, "/");
    let few = load.mergegate(10);

    let [ours, theirs, ceiling] = load.compare([(few.port, "/validate"), (opa.port, "/"), (ceiling.port, "/")]);
    let result = format!(
        "{:.0} against {:.0}: {:.1} times (the ceiling is {:.0})",
        ours.0,
        theirs.0,
        ours.0 / theirs.0,
        ceiling.0
    );
    table.row("Reviews a second, beside OPA", result, "at least 6 times", ours.0 >= 6. * theirs.0);
    table.row(
        "p99 at 16 connections",
        format!("{:.2} ms against {:.1} ms: {:.3}", ours.1, theirs.1, ours.1 / theirs.1),
        "at most 0.1",
        ours.1 <= theirs.1 / 10.,
    );
    let (ours, theirs) = (peak_memory(few.server().daemon.id()), peak_memory(opa.daemon.id()));
    table.row(
        "Peak memory under that load",
        format!("{ours:.1} MiB against {theirs:.1} MiB: {:.2}", ours / theirs),
        "at most 0.5",
        ours <= theirs / 2.,
    );
    drop(opa);

    let many = load.mergegate(5000);

    for (schema, name) in [("", "no schema"), (ITEMS, "a schema on items")] {
        for cluster in [&few, &many] {
            cluster.apply(&target(json!({"data": {"mapRoles": {"jsonSchema": schema}}}))).ok();
            eventually_holds(|| cluster.condition(MAIN, "Ready"), "True");
            load.verify(cluster.port, "/validate");
        }
        let [(ten, _), (thousands, _)] = load.compare([(few.port, "/validate"), (many.port, "/validate")]);
        table.row(
            &format!("Reviews a second with 5,000 fragments, {name}"),
            format!("{thousands:.0} against {ten:.0} with 10: {:.2}", thousands / ten),
            "at least 0.8",
            thousands >= 0.8 * ten,
        );
    }
    let (now, peak) = (memory(many.server().daemon.id()), peak_memory(many.server().daemon.id()));
    table.row(
        "Memory with 5,000 fragments",
        format!("{peak:.1} MiB at the peak, and {now:.1} MiB at the end"),
        "at most 64 MiB",
        peak <= 64.,
    );
}
