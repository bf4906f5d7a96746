//! Reviews a second, latency and memory, beside OPA and the ceiling.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use xtask::process::{Daemon, free_port, isolated};
use xtask::tools::Set;

use crate::cluster::{fill, numbered};
use crate::harness::*;
use crate::measure::{Table, median, memory, peak_memory};

const ROUNDS: usize = 3;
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
    folder: PathBuf,
    reviews: Vec<(Value, bool)>,
}

impl Load {
    /// Writes the reviews, and the one certificate that all three servers use.
    fn new(folder: &Path) -> Self {
        let issued =
            rcgen::generate_simple_self_signed(["mergegate.mergegate-system.svc".to_owned(), "127.0.0.1".to_owned()])
                .unwrap();
        let reviews: Vec<_> = (0..500).map(review).collect();
        let owners: Value = (0..10).map(|n| (arn(&format!("r{n}")), "other")).collect();
        let lines = reviews.iter().map(|(review, _)| format!("{review}\n")).collect();
        for (name, text) in [
            ("tls.crt", issued.cert.pem()),
            ("ca.crt", issued.cert.pem()),
            ("tls.key", issued.signing_key.serialize_pem()),
            ("reviews", lines),
            ("owners.json", json!({"owners": owners}).to_string()),
        ] {
            std::fs::write(folder.join(name), text).unwrap();
        }
        Self { folder: folder.to_owned(), reviews }
    }

    fn verify(&self, port: u16, path: &str) {
        let server = Api::at(port, &self.folder.join("ca.crt"), "");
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
        let mut wrk = isolated(Set::Bench.program("wrk").unwrap(), &self.folder);
        wrk.args(["--threads=1", "--connections=16", "--duration=5s", "--script"])
            .arg(xtask::root().join("benches/compare/load.lua"));
        wrk.arg(format!("https://127.0.0.1:{port}{path}")).arg("--").arg(self.folder.join("reviews"));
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

    /// The medians for each server, which take turns so that a slow minute hits all alike.
    fn compare<const N: usize>(&self, servers: [(u16, &str); N]) -> [(f64, f64); N] {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.map(|(port, path)| self.run(port, path))).collect();
        std::array::from_fn(|index| {
            (median(rounds.iter().map(|round| round[index].0)), median(rounds.iter().map(|round| round[index].1)))
        })
    }

    fn start(&self, name: &str, program: PathBuf, arguments: impl Fn(u16) -> String) -> (Daemon, u16) {
        let (port, mut command) = (free_port().unwrap(), isolated(program, &self.folder));
        command.current_dir(&self.folder).args(arguments(port).split(' '));
        let mut daemon = Daemon::start(command, self.folder.join(format!("{name}.log"))).unwrap();
        daemon.wait_until(name, || Ok(TcpStream::connect(("127.0.0.1", port)).map(drop)?)).unwrap();
        (daemon, port)
    }

    fn mergegate(&self, fragments: usize) -> Cluster {
        let mut cluster = Cluster::installed("deploy");
        cluster.start_with(|command| _ = command.arg("--cert-dir").arg(&self.folder));
        cluster.merge_aws_auth(json!({}));
        fill(&cluster, 0..fragments, numbered);
        crate::cluster::settle(&cluster, fragments);
        self.verify(cluster.port, "/validate");
        cluster
    }
}

pub fn run(table: &mut Table) {
    let folder = tempfile::tempdir().unwrap();
    let load = Load::new(folder.path());
    std::fs::copy(xtask::root().join("benches/compare/policy.rego"), folder.path().join("policy.rego")).unwrap();
    let opa_flags = "--tls-cert-file=tls.crt --tls-private-key-file=tls.key --skip-version-check --log-level=error policy.rego owners.json";
    let (opa, opa_port) = load.start("opa", Set::Bench.program("opa").unwrap(), |port| {
        format!("run --server --addr=127.0.0.1:{port} {opa_flags}")
    });
    let (_ceiling, ceiling_port) =
        load.start("ceiling", std::env::current_exe().unwrap(), |port| format!("ceiling {port} ."));
    load.verify(opa_port, "/");
    let few = load.mergegate(10);

    let [ours, theirs, ceiling] = load.compare([(few.port, "/validate"), (opa_port, "/"), (ceiling_port, "/")]);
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
    let (ours, theirs) = (peak_memory(few.server().daemon.id()), peak_memory(opa.id()));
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
        format!("{now:.1} MiB; {peak:.1} MiB at the peak, while they were created"),
        "at most 64 MiB",
        now <= 64.,
    );
}
