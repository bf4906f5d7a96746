//! Admission under a large company's policy and RBAC, beside the same load without them.

use serde_json::{Value, json};

use crate::admission::{Load, MERGE_TARGET};
use crate::cluster::{fill, wait_for_quiet};
use crate::harness::*;
use crate::measure::Table;
use crate::reviews::{self, namespace};

const TEAMS: usize = 500;
const ROLE_BINDINGS: usize = 20_000;

fn team(n: usize) -> Value {
    let name = namespace(n);
    let names = [format!("{name}:*")];
    let arns = [format!("arn:aws:iam::*:role/AWSReservedSSO_Team{n}_*")];
    json!({"name": name, "namespaces": [name, format!("{name}-*")], "arns": arns, "groups": names, "usernames": names})
}

/// Each team binds its own groups and users, those in the reviews among them.
fn role_binding(n: usize) -> Value {
    let team = namespace(n % TEAMS);
    let within = n / TEAMS;
    let subjects = json!([
        {"kind": "Group", "name": format!("{team}:role-{within}")},
        {"kind": "User", "name": format!("{team}:user-{within}")},
    ]);
    with(binding(&format!("{team}/b{within}"), "", ["edit", "view"][within % 2]), json!({"subjects": subjects}))
}

pub fn run(table: &mut Table) {
    let load = Load::new();
    let none = load.mergegate(reviews::TEAMS);
    let many = load.mergegate(reviews::TEAMS);
    let set_teams = |cluster: &Cluster, teams: Vec<Value>| {
        cluster.api.call("PATCH", MERGE_TARGET, &json!({"spec": {"policy": {"teams": teams}}})).unwrap();
        eventually_holds(|| cluster.condition(MERGE_TARGET, "Ready"), "True");
    };
    set_teams(&none, Vec::new());
    (0..TEAMS).for_each(|n| _ = many.api.create(&object("v1", "Namespace", &namespace(n), json!({}))));
    fill(&many, 0..TEAMS, |n| binding(&namespace(n), &namespace(n), "view"));
    fill(&many, 0..ROLE_BINDINGS, role_binding);
    set_teams(&many, (0..TEAMS).map(team).collect());
    wait_for_quiet(&many);
    load.verify(many.port, "/validate");

    let [(without, _), (with_teams, _)] = load.compare([(none.port, "/validate"), (many.port, "/validate")]);
    table.row(
        "Updates a second with 500 teams and 20,000 RoleBindings",
        format!("{with_teams:.0} against {without:.0} with none: {:.2}", with_teams / without),
        "at least 0.8",
        with_teams >= 0.8 * without,
    );

    // A new process has to list them all at once.
    let mut many = many;
    let running = many.server().daemon.peak_memory().unwrap();
    many.start(&[]);
    let restarted = many.server().daemon.peak_memory().unwrap();
    table.row(
        "Peak memory with them",
        format!("{running:.1} MiB, and {restarted:.1} MiB after a restart"),
        "at most 128 MiB",
        running.max(restarted) <= 128.,
    );
}
