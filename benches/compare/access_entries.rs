//! What a change costs in calls to EKS, and how soon a revocation is sent, with 1,000 entries and the default pace.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use xtask::fake_eks::{Entry, FakeEks, Received};

use crate::cluster::{fill, numbered, settle};
use crate::harness::*;
use crate::measure::Table;

const ENTRIES: usize = 1000;
const REVOCATIONS: usize = 10;

pub fn run(table: &mut Table) {
    // The entries are there already, as after a restart, so that the server begins with a full read.
    let mut cluster = Cluster::installed("deploy");
    let eks = FakeEks::start(&cluster.plane).unwrap();
    for name in (0..ENTRIES).map(|n| format!("r{n}")) {
        let tags = [("mergegate.io/managed".into(), "true".into())].into();
        eks.state().entries.insert(arn(&name), Entry { tags, ..Entry::new(&name, &["g"]) });
    }
    cluster.start_with(|command| eks.configure(command.arg("--eks-calls-per-second=1000")));
    cluster.merge_aws_auth(json!({}));
    fill(&cluster, 0..ENTRIES, numbered);
    settle(&cluster, ENTRIES);
    cluster.apply(&target(json!({"accessEntries": "Mirror"}))).ok();
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");

    cluster.start_with(|command| eks.configure(command));
    eks.state().calls.clear();
    let reads = || eks.state().calls.iter().filter(|call| call.operation == "ListAssociatedAccessPolicies").count();
    eventually(|| reads() > 10, true);
    // These come last in the read, so each has to be read out of turn.
    let slowest = (ENTRIES - REVOCATIONS..ENTRIES).map(|n| time_revocation(&cluster, &eks, n)).max().unwrap();
    assert!(reads() < ENTRIES - REVOCATIONS, "the full read ended too soon");
    let result = format!("{} ms, the slowest of {REVOCATIONS}", slowest.as_millis());
    table.row(
        "A revocation is sent, during a full read of 1,000 access entries",
        result,
        "within 2 s",
        slowest.as_secs() < 2,
    );

    eventually(|| reads() >= ENTRIES / 2, true);
    eventually(|| reads() >= ENTRIES - REVOCATIONS, true);
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
    // IAM is asked about each entry apart from the read, and has to be done too.
    let asked = || eks.state().calls.iter().filter(|call| call.operation == "GetRole").count();
    eventually(|| asked() >= ENTRIES - REVOCATIONS, true);
    sleep(Duration::from_secs(6));
    let edits = [role("r1", "other"), role("r1", "other") + &role("added", "g"), role("r1", "other")];
    let [changed, added, removed] = edits.map(|text| count_calls(&cluster, &eks, &text));
    let result = format!("{changed} to change a mapping, {added} to add one, {removed} to remove one");
    table.row("Calls to AWS for one edit", result, "at most 5", changed.max(added).max(removed) <= 5);
}

/// From before the fragment's deletion is sent until EKS gets the call.
fn time_revocation(cluster: &Cluster, eks: &FakeEks, n: usize) -> Duration {
    let started = Instant::now();
    cluster.api.delete(&path(&numbered(n))).unwrap();
    let principal = arn(&format!("r{n}"));
    eventually(|| eks.state().entries.contains_key(&principal), false);
    let sent = eks.state().calls.iter().find(|call| call.is_write() && call.principal == principal).unwrap().at;
    sent - started
}

/// With the read that confirms it, and without the list that is made every half minute in any case.
fn count_calls(cluster: &Cluster, eks: &FakeEks, text: &str) -> usize {
    eks.state().calls.clear();
    cluster.api.call("PATCH", &path(&numbered(1)), &json!({"data": {"mapRoles": text}})).unwrap();
    sleep(Duration::from_secs(9));
    let calls = eks.state().calls.clone();
    assert!(calls.iter().any(Received::is_write), "the edit never reached EKS");
    let is_page = |at: usize| calls.get(at).is_some_and(|call| call.operation == "ListAccessEntries");
    let begins_list = |at: usize| calls[at].operation == "DescribeCluster" && is_page(at + 1);
    (0..calls.len()).filter(|at| !is_page(*at) && !begins_list(*at)).count()
}
