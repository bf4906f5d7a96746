//! What one edit and one RoleBinding cost in a large company's cluster, measured from outside the server.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::{fill, settle, wait_for_quiet};
use crate::harness::*;
use crate::measure::{Table, cpu, median};
use crate::merges::merge_time;

const NAMESPACES: usize = 2000;
const TEAMS: usize = 300;
const ROLE_BINDINGS: usize = 20_000;
const ROUNDS: usize = 15;
/// All that a change sets off is over by then, and the next edit is not gathered with this one.
const AFTERMATH: Duration = Duration::from_millis(2200);

fn team_of(n: usize) -> String {
    format!("team{}", n % TEAMS)
}

fn namespace(n: usize) -> String {
    format!("{}-{}", team_of(n), n / TEAMS)
}

fn team(n: usize) -> Value {
    let name = team_of(n);
    let names = [format!("{name}:*")];
    let arns = [format!("arn:aws:iam::*:role/{name}-*")];
    json!({"name": name, "namespaces": [format!("{name}-*")], "arns": arns, "groups": names, "usernames": names})
}

fn policy() -> Value {
    json!({
        "mode": "Revoke",
        "bindings": "Deny",
        "allowedAccounts": ["111122223333"],
        "allowedArns": ["arn:aws:iam::*:role/{namespace}.*"],
        "allowedGroups": ["{namespace}", "{namespace}:*"],
        "allowedUsernames": ["{namespace}:*"],
        "teams": Vec::from_iter((0..TEAMS).map(team)),
    })
}

/// Each namespace maps a role of its team, and one of its own. An edit changes the second one's group.
fn roles(n: usize, group: &str) -> Value {
    let (team, namespace) = (team_of(n), namespace(n));
    let text = format!(
        "- rolearn: arn:aws:iam::111122223333:role/{namespace}-dev
  username: \"{team}:{{{{SessionName}}}}\"
  groups: [\"{team}:dev\"]
- rolearn: arn:aws:iam::111122223333:role/{namespace}.ci
  username: \"{namespace}:ci\"
  groups: [\"{namespace}:{group}\"]
"
    );
    fragment(&format!("{namespace}/roles"), &text)
}

/// Each namespace binds the two groups that it maps, and eight that nobody maps.
fn role_binding(number: usize) -> Value {
    let (n, within) = (number % NAMESPACES, number / NAMESPACES);
    let group = match within {
        0 => format!("{}:dev", team_of(n)),
        1 => format!("{}:ci", namespace(n)),
        _ => format!("{}:group-{within}", namespace(n)),
    };
    binding(&format!("{}/b{within}", namespace(n)), &group, ["edit", "view"][within % 2])
}

fn start(policy: Value, role_bindings: usize) -> Cluster {
    let mut cluster = Cluster::installed("deploy");
    fill(&cluster, 0..NAMESPACES, |n| object("v1", "Namespace", &namespace(n), json!({})));
    fill(&cluster, 0..role_bindings, role_binding);
    cluster.start(&[]);
    cluster.merge_aws_auth(json!({"policy": policy}));
    fill(&cluster, 0..NAMESPACES, |n| roles(n, "ci"));
    settle(&cluster, 2 * NAMESPACES);
    cluster
}

pub fn run(table: &mut Table) {
    let company = start(policy(), ROLE_BINDINGS);
    let plain = start(json!({"bindings": "Ignore"}), 0);
    // As in the part about merges, a suspended target is planned in full and not written.
    plain.api.call("PATCH", &path(&target(json!({}))), &json!({"spec": {"suspend": true}})).unwrap();
    wait_for_quiet(&plain);

    let mut edits = Vec::new();
    let mut plain_merges = Vec::new();
    for round in 0..ROUNDS {
        let edited = roles(round, "edited");
        edits.push(cpu_after(&company, &edited));
        assert_holds(&company.roles(), &[&format!("{}:edited", namespace(round))]);
        plain_merges.push(merge_time(&plain, "", &edited));
    }
    // CPU time is counted in steps of 10 ms, so a mean says more than a median.
    let edit = edits.iter().sum::<f64>() / ROUNDS as f64;
    let plain_merge = median(plain_merges);
    table.row(
        "CPU for one edit in a company's cluster, beside one merge with no policy",
        format!("{edit:.0} ms against {plain_merge:.1} ms: {:.1} times", edit / plain_merge),
        "at most 3 times",
        edit <= 3. * plain_merge,
    );

    let merges_before = company.gauge("mergegate_merges_total");
    let unmapped = ROLE_BINDINGS..ROLE_BINDINGS + ROUNDS;
    let spent: f64 = unmapped.map(|number| cpu_after(&company, &role_binding(number))).sum();
    let merges = company.gauge("mergegate_merges_total") - merges_before;
    table.row(
        "A RoleBinding there that names nobody who is mapped",
        format!("{merges} merges for {ROUNDS}, and {:.0} ms of CPU for each", spent / ROUNDS as f64),
        "no merge",
        merges == 0.,
    );
}

/// The milliseconds of CPU that the server uses from just before an object is written until all is quiet again.
fn cpu_after(cluster: &Cluster, object: &Value) -> f64 {
    let server = cluster.server().daemon.id();
    let before = cpu(server);
    cluster.api.put(object).unwrap();
    sleep(AFTERMATH);
    cpu(server) - before
}
