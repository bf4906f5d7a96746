//! What a `tenantSchema` costs as the namespaces grow in number, with `examples/argocd-rbac`.

use serde_json::{Value, json};

use crate::cluster::{fill, wait_for_quiet};
use crate::harness::*;
use crate::measure::{Table, median, milliseconds};
use crate::reviews::{namespace, review};

const FEW: usize = 10;
const MANY: usize = 2000;
const REVIEWS: usize = 1000;
const MERGE_TARGET: &str = "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/kube-system/mergetargets/argocd-rbac";

fn rbac(team: usize, group: &str) -> Value {
    let team = namespace(team);
    let text = format!(
        "# Developers\np, role:{team}:dev, applications, *, {team}/*, allow\np, role:{team}:dev, logs, get, {team}/*, allow\ng, {group}, role:{team}:dev\n"
    );
    labelled(
        config_map(&format!("{team}/rbac"), json!({"policy.csv": text})),
        json!({"cmmc.k8s.cash.app/merge": "argocd-rbac"}),
    )
}

fn start(teams: usize) -> Cluster {
    let cluster = Cluster::running();
    cluster.api.create(&object("v1", "Namespace", "argocd", json!({}))).unwrap();
    cluster.kubectl("apply -f examples/argocd-rbac/merge.yaml", "").ok();
    (0..teams).for_each(|n| _ = cluster.api.create(&object("v1", "Namespace", &namespace(n), json!({}))));
    fill(&cluster, 0..teams, |team| rbac(team, "developers"));
    eventually(|| cluster.text("argocd/argocd-rbac-cm", "policy.teams.csv").lines().count(), 3 * teams);
    wait_for_quiet(&cluster);
    cluster
}

/// The milliseconds for one team's edit. Teams take turns, so the schema is compiled for each review.
fn time_review(webhook: &Api, teams: usize, n: usize) -> f64 {
    let is_good = !n.is_multiple_of(5);
    let group = if is_good { format!("group-{n}") } else { "developers, role:admin".to_owned() };
    let request = review(n, "dev", rbac(n % teams, "developers"), rbac(n % teams, &group));
    milliseconds(|| assert_eq!(webhook.call("POST", "/validate", &request).unwrap()["response"]["allowed"], is_good))
}

/// The seconds that a new process spends on merging until it has caught up, and its peak memory then.
fn restart(cluster: &mut Cluster) -> (f64, f64) {
    cluster.start(&[]);
    eventually(|| cluster.gauge("mergegate_target_synced"), 1.);
    (cluster.gauge("mergegate_merge_seconds_total"), cluster.server().daemon.peak_memory().unwrap())
}

pub fn run(table: &mut Table) {
    let few = start(FEW);
    let mut many = start(MANY);
    let webhooks = [(few.webhook(), FEW), (many.webhook(), MANY)];
    let round = |n| webhooks.each_ref().map(|(webhook, teams)| time_review(webhook, *teams, n));
    let rounds: Vec<_> = (0..REVIEWS).map(round).collect();
    let [with_few, with_many] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    table.row(
        "A review under a `tenantSchema` with 2,000 namespaces, beside 10",
        format!("{with_many:.2} ms against {with_few:.2} ms: {:.2} times", with_many / with_few),
        "at most 1.25 times",
        with_many <= 1.25 * with_few,
    );

    let (seconds, memory) = restart(&mut many);
    many.api
        .call("PATCH", MERGE_TARGET, &json!({"spec": {"data": {"policy.teams.csv": {"tenantSchema": null}}}}))
        .unwrap();
    let (seconds_without, memory_without) = restart(&mut many);
    table.row(
        "Peak memory at start-up with those 2,000, beside no schema",
        format!("{memory:.1} MiB against {memory_without:.1} MiB"),
        "at most 8 MiB more",
        memory <= memory_without + 8.,
    );
    table.remark(
        "The first merge of those 2,000, beside no schema",
        format!("{seconds:.2} s against {seconds_without:.2} s"),
    );
}
