//! How the cost of a merge grows with the number of fragments, in each format.

use serde_json::{Value, json};
use xtask::control_plane::stand_in_crd;

use crate::cluster::{NAMESPACES, fill, wait_for_quiet};
use crate::costly::own_merge;
use crate::harness::*;
use crate::measure::{Table, median};

const ROUNDS: usize = 31;
const SIZES: [usize; 2] = [500, 5000];

/// The text of a fragment that differs from all others with another number.
type Text = fn(usize) -> String;

const FORMATS: [(&str, Text); 7] = [
    ("AwsAuthRoles", |n| role(&format!("r{n}"), "g")),
    ("AwsAuthUsers", |n| format!("- userarn: arn:aws:iam::111122223333:user/u{n}\n  username: u{n}\n")),
    ("AwsAuthAccounts", |n| format!("- \"{n:012}\"\n")),
    ("SecretObjects", |n| format!("- objectName: secret-{n}\n  objectType: secretsmanager\n")),
    ("Yaml", |n| format!("teams:\n  t{n}:\n    replicas: {n}\nnames: [t{n}]\n")),
    ("HelmValues", |n| format!("teams:\n  t{n}:\n    replicas: {n}\n")),
    ("Text", |n| format!("line {n}\n")),
];

pub fn run(table: &mut Table) {
    for (format, text) in FORMATS {
        let cluster = start(format);
        for size in SIZES {
            fill(&cluster, 0..size, |n| fragment_for(size, n, &text(n)));
        }
        for size in SIZES {
            eventually_holds(|| cluster.condition(&path(&resources(format, size)[0]), "Ready"), "True");
        }
        wait_for_quiet(&cluster);
        let rounds: Vec<_> =
            (0..ROUNDS).map(|round| SIZES.map(|size| merge_time(&cluster, size, &text(10_000 + round)))).collect();
        let [few, many] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
        table.row(
            &format!("Merging 5,000 `{format}` fragments, beside 500"),
            format!("{many:.1} ms against {few:.2} ms: {:.1} times", many / few),
            "at most 12 times",
            many <= 12. * few,
        );
    }
}

fn name(size: usize) -> String {
    format!("of-{size}")
}

fn fragment_for(size: usize, n: usize, text: &str) -> Value {
    fragment_of(&format!("n{}/{}-{n}", n % NAMESPACES, name(size)), &name(size), text)
}

fn resources(format: &str, size: usize) -> Vec<Value> {
    let mut resources = own_merge("default", &name(size), json!({"format": format}));
    if format == "SecretObjects" {
        let class = json!({"target": name(size), "kind": "SecretProviderClass", "secretProviderClass": {"provider": "aws"}, "data": {"objects": {}}});
        resources[0]["spec"] = class;
        resources[1]["spec"]["target"]["data"] = "objects".into();
    }
    // Only a trusted namespace may give accounts.
    if format == "AwsAuthAccounts" {
        resources[0]["spec"]["policy"] = json!({"trustedNamespaces": ["*"]});
    }
    resources
}

fn start(format: &str) -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    cluster
        .apply(&stand_in_crd("secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass", "secretproviderclasses"))
        .ok();
    cluster.start(&[]);
    cluster.apply(&list(SIZES.into_iter().flat_map(|size| resources(format, size)))).ok();
    cluster
}

/// The milliseconds that the server spends merging, for one edit.
fn merge_time(cluster: &Cluster, size: usize, text: &str) -> f64 {
    let labels = format!("{{namespace=\"default\",name=\"{}\"}}", name(size));
    let seconds = || cluster.gauge(&format!("mergegate_merge_seconds_total{labels}"));
    let before = seconds();
    cluster.api.put(&fragment_for(size, 0, text)).unwrap();
    // Asking for metrics too soon would take a core from the merge.
    std::thread::sleep(std::time::Duration::from_micros(60 * size as u64 + 50_000));
    let mut after = before;
    eventually(
        || {
            let earlier = std::mem::replace(&mut after, seconds());
            after > before && after == earlier
        },
        true,
    );
    (after - before) * 1000.
}
