//! How the cost of a merge grows with the number of fragments, in each format.

use std::time::Duration;

use serde_json::{Value, json};
use xtask::control_plane::stand_in_crd;

use crate::cluster::{NAMESPACES, fill, wait_for_quiet};
use crate::costly::own_merge;
use crate::harness::*;
use crate::measure::{Table, median};

const ROUNDS: usize = 15;
const SETTLING: Duration = Duration::from_millis(200);
const WATCHED_BY: &str = "config.cmmc.k8s.cash.app/watched-by-merge-source";
const SIZES: [usize; 2] = [500, 5000];

/// The text of a fragment that differs from all others with another number.
type Text = fn(usize) -> String;

const FORMATS: [(&str, Text); 8] = [
    ("AwsAuthRoles", |n| role(&format!("r{n}"), "g")),
    ("AwsAuthUsers", |n| format!("- userarn: arn:aws:iam::111122223333:user/u{n}\n  username: u{n}\n")),
    ("AwsAuthAccounts", |n| format!("- \"{n:012}\"\n")),
    ("SecretObjects", |n| format!("- objectName: secret-{n}\n  objectType: secretsmanager\n")),
    ("Yaml", |n| format!("teams:\n  t{n}:\n    replicas: {n}\nnames: [t{n}]\n")),
    ("HelmValues", |n| format!("teams:\n  t{n}:\n    replicas: {n}\n")),
    ("Lines", |n| format!("g, group-{n}, role:r{n}\n")),
    ("Text", |n| format!("line {n}\n")),
];

pub fn run(table: &mut Table) {
    let clusters = SIZES.map(start);
    for (format, text) in FORMATS {
        let name = format.to_lowercase();
        let labels = format!("{{namespace=\"default\",name=\"{name}\"}}");
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let data = json!({&name: text(10_000 + round)});
            let edited = labelled(config_map(&format!("n0/{name}"), data), json!({&name: "yes"}));
            rounds.push(clusters.each_ref().map(|cluster| merge_time(cluster, &labels, &edited)));
        }
        let [few, many] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
        table.row(
            &format!("Merging 5,000 `{format}` fragments, beside 500"),
            format!("{many:.1} ms against {few:.2} ms: {:.1} times", many / few),
            "at most 12 times",
            many <= 12. * few,
        );
    }
}

/// One object with a fragment for every format.
fn fragments(n: usize) -> Value {
    let data: Value = FORMATS.iter().map(|(format, text)| (format.to_lowercase(), text(n))).collect();
    let labels: Value = FORMATS.iter().map(|(format, _)| (format.to_lowercase(), "yes")).collect();
    let object = labelled(config_map(&format!("n{}/f{n}", n % NAMESPACES), data), labels);
    // Otherwise the server would be adding this annotation for minutes.
    let mut sources = FORMATS.map(|(format, _)| format!("default/{}", format.to_lowercase()));
    sources.sort();
    with(object, json!({"metadata": {"annotations": {WATCHED_BY: sources.join(",")}}}))
}

fn resources(format: &str) -> Vec<Value> {
    let name = format.to_lowercase();
    let mut resources = own_merge("default", &name, json!({"format": format}));
    resources[1]["spec"]["selector"] = json!({&name: "yes"});
    if format == "SecretObjects" {
        let class = json!({"target": name, "kind": "SecretProviderClass", "secretProviderClass": {"provider": "aws"}, "data": {"objects": {}}});
        resources[0]["spec"] = class;
        resources[1]["spec"]["target"]["data"] = "objects".into();
    }
    // Only a trusted namespace may give accounts.
    if format == "AwsAuthAccounts" {
        resources[0]["spec"]["policy"] = json!({"trustedNamespaces": ["*"]});
    }
    resources
}

/// Each size has a cluster of its own, so that the smaller merge pays for none of the larger one's objects.
fn start(size: usize) -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    // Only merges are timed, and the objects can then be there before the server starts.
    cluster.remove_webhooks();
    cluster
        .apply(&stand_in_crd("secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass", "secretproviderclasses"))
        .ok();
    cluster.apply(&list(FORMATS.iter().flat_map(|(format, _)| resources(format)))).ok();
    // The last fragment of each format is the one that is edited.
    fill(&cluster, 1..size, fragments);
    cluster.start(&[]);
    for (format, _) in FORMATS {
        let target = path(&resources(format)[0]);
        eventually_holds(|| cluster.condition(&target, "Ready"), "True");
        // A suspended target is planned in full but not written. So an edit causes the same merges at
        // either size, and they do not share the cores with the API server's work on our writes.
        cluster.api.call("PATCH", &target, &json!({"spec": {"suspend": true}})).unwrap();
    }
    wait_for_quiet(&cluster);
    cluster
}

/// The mean milliseconds of the merges that one edit causes. `labels` pick the MergeTarget's metrics.
pub fn merge_time(cluster: &Cluster, labels: &str, edited: &Value) -> f64 {
    let total = |metric: &str| cluster.gauge(&format!("{metric}{labels}"));
    let merges_before = total("mergegate_merges_total");
    let seconds_before = total("mergegate_merge_seconds_total");
    cluster.api.put(edited).unwrap();
    let mut merges = merges_before;
    let has_settled = || {
        std::thread::sleep(SETTLING);
        let earlier = std::mem::replace(&mut merges, total("mergegate_merges_total"));
        merges > merges_before && merges == earlier
    };
    eventually(has_settled, true);
    (total("mergegate_merge_seconds_total") - seconds_before) * 1000. / (merges - merges_before)
}
