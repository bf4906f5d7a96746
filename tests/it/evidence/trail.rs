//! What a real server logs, as `history` reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use xtask::process::free_port;
use xtask::server::Server;

use super::*;

fn changes(cluster: &Cluster, fields: &[&str]) -> Vec<String> {
    let log = cluster.server().daemon.log();
    if log.contains("mergegate::audit") { brief(&history(&log, &[]), fields) } else { Vec::new() }
}

fn logs(cluster: &Cluster, fields: &[&str], change: &str) {
    eventually(|| changes(cluster, fields).pop().unwrap_or_default(), change);
}

#[test]
fn setting_and_removing_an_end_are_renewals() {
    let cluster = Cluster::with_app();
    let timed = expiring(fragment("a/x", &role("app", "a")), 3600);
    cluster.apply(&timed).ok();
    let end = timed["metadata"]["annotations"]["mergegate.io/expires"].as_str().unwrap();
    let fields = ["action", "principal", "expires", "fragment", "user"];
    logs(&cluster, &fields, &format!("renewed app {end} a/x admin"));
    cluster.kubectl("annotate -n a configmap x mergegate.io/expires-", "").ok();
    logs(&cluster, &fields, "renewed app null a/x admin");
}

#[test]
fn a_change_of_policy_is_logged_with_the_spec() {
    let cluster = Cluster::with_app();
    cluster.api.call("PATCH", MAIN, &json!({"spec": {"policy": {"deniedArns": [arn("app")]}}})).unwrap();
    logs(&cluster, &["action", "cause"], "revoked denied");
    let all = changes(&cluster, &["action", "spec"]);
    assert_holds(&all[all.len() - 2], &["policy ", r#""deniedArns":["app"]"#]);
}

#[test]
fn a_binding_that_makes_an_admin_is_a_change() {
    let cluster = Cluster::with_app();
    cluster.apply(&binding("strong", "a", "cluster-admin")).ok();
    logs(&cluster, &["action", "principal", "admin", "cause"], "changed app true rbac");
    assert_eq!([cluster.gauge("mergegate_new_admins_total"), cluster.gauge("mergegate_admins")], [1., 1.]);
}

#[test]
fn a_lost_record_shows_as_a_gap() {
    let mut cluster = Cluster::with_app();
    let before = cluster.server.take().unwrap().daemon.log();
    cluster.kubectl("delete secrets -n mergegate-system -l mergegate.io/record", "").ok();
    cluster.start(&[]);
    let notes = || history(&(before.clone() + &cluster.server().daemon.log()), &[])["notes"].to_string();
    eventually_holds(notes, "the record was lost");
}

#[test]
fn lines_are_in_the_trail_unless_the_merge_target_is_a_tenants() {
    let cluster = Cluster::with_app();
    for namespace in ["b", "default"] {
        let spec = json!({"target": "rules", "data": {"policy.csv": {"format": "Lines"}}});
        let reading =
            json!({"selector": {"for": namespace}, "source": {"data": "policy.csv"}, "target": {"name": "rules"}});
        let text = json!({"policy.csv": format!("g, {namespace}, role:admin\n")});
        let own = labelled(config_map(&format!("{namespace}/own"), text), json!({"for": namespace}));
        let name = format!("{namespace}/rules");
        cluster.apply(&list([custom("MergeTarget", &name, spec), custom("MergeSource", &name, reading), own])).ok();
        eventually_holds(|| cluster.text(&name, "policy.csv"), "role:admin");
    }
    let fields = ["action", "principal", "store", "cause", "fragment"];
    logs(&cluster, &fields, "granted g, default, role:admin lines fragment default/own");
    cluster.kubectl("delete -n default configmap own", "").ok();
    logs(&cluster, &fields, "revoked g, default, role:admin lines removed default/own");
    assert!(!cluster.server().daemon.log().contains("g, b,"));
}

/// The test's own record of who has what.
#[derive(Default)]
struct World {
    /// By role: its group and its end.
    roles: BTreeMap<String, (String, Value)>,
    admin_groups: BTreeSet<String>,
}

impl World {
    fn rows(&self) -> Vec<String> {
        let row = |(name, (group, end)): (&String, &(String, Value))| {
            format!(
                "{name} {} {} {}",
                json!([group]),
                self.admin_groups.contains(group),
                end.as_str().unwrap_or("null")
            )
        };
        self.roles.iter().map(row).collect()
    }

    /// Gives the role, if it has lost its mapping.
    fn change(&mut self, cluster: &Cluster, random: &mut fastrand::Rng) -> Option<String> {
        let (number, group) = (random.u8(..4), format!("g{}", random.u8(..3)));
        match random.u8(..8) {
            0..=3 => {
                let name = format!("own{number}");
                let group = self.roles.get(&name).filter(|_| random.bool()).map_or(group, |(same, _)| same.clone());
                let mut object = fragment(&format!("a/{name}"), &role(&name, &group));
                object = if random.bool() { expiring(object, random.i64(5000..9000)) } else { object };
                let end = object["metadata"]["annotations"]["mergegate.io/expires"].clone();
                cluster.apply(&object).ok();
                self.roles.insert(name, (group, end));
            }
            4 | 5 => {
                let name = self.roles.keys().find(|name| name.starts_with("own"))?.clone();
                cluster.api.delete(&path(&fragment(&format!("a/{name}"), ""))).unwrap();
                return self.roles.remove(&name).map(|_| name);
            }
            6 if self.admin_groups.remove(&group) => {
                _ = cluster.kubectl(&format!("delete clusterrolebinding {group}"), "").ok()
            }
            6 => {
                cluster.apply(&binding(&group, &group, "cluster-admin")).ok();
                self.admin_groups.insert(group);
            }
            _ => {
                let name = format!("foreign{number}");
                if self.roles.remove(&name).is_none() {
                    self.roles.insert(name, (group, Value::Null));
                }
                let foreign = self.roles.iter().filter(|(name, _)| name.starts_with("foreign"));
                let user = |(name, (group, _)): (&String, &(String, Value))| json!({"userarn": arn(name), "username": name, "groups": [group]});
                let users = json!(Vec::from_iter(foreign.map(user))).to_string();
                cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapUsers": users}})).unwrap();
            }
        }
        None
    }
}

fn in_effect(log: &str, at: Timestamp) -> Vec<String> {
    let mut rows = brief(&history(log, &["--at", &at.to_string()]), &["principal", "groups", "admin", "expires"]);
    rows.retain(|row| !row.starts_with("node "));
    rows
}

/// `MERGEGATE_PROPERTY_RUNS` sets the number of rounds.
#[test]
fn after_kills_and_other_writers_history_agrees_with_what_was_at_every_quiet_moment() {
    let mut cluster = Cluster::merging(json!({}));
    cluster.remove_webhooks();
    let mut dead = cluster.server.take().unwrap().daemon.log();
    let replica = || {
        let flags = ["--leader-elect", "--leader-elect-lease-duration=2s"];
        Server::start(&cluster.plane, BINARY.as_ref(), free_port().unwrap(), |command| _ = command.args(flags)).unwrap()
    };
    let mut replicas = vec![replica(), replica()];
    let whole_log =
        |dead: &str, replicas: &[Server]| dead.to_owned() + &replicas[0].daemon.log() + &replicas[1].daemon.log();

    let mut random = fastrand::Rng::with_seed(1);
    let (mut world, mut quiet_moments) = (World::default(), Vec::new());
    let rounds = std::env::var("MERGEGATE_PROPERTY_RUNS").map_or(16, |runs| runs.parse().unwrap());
    for round in 0..rounds {
        let began = Timestamp::now();
        let had: BTreeSet<_> = world.roles.keys().cloned().collect();
        let revoked: Vec<_> = (0..3).filter_map(|_| world.change(&cluster, &mut random)).collect();
        let leader = replicas.iter().position(|replica| replica.metric("mergegate_leader").unwrap() == 1.);
        if let Some(leader) = leader.filter(|_| round % 4 == 3) {
            std::thread::sleep(Duration::from_millis(random.u64(..30)));
            let mut killed = replicas.remove(leader);
            killed.daemon.signal(xtask::process::Signal::KILL).unwrap();
            killed.daemon.wait().unwrap();
            dead += &killed.daemon.log();
            replicas.push(replica());
        }
        for name in revoked.iter().filter(|name| had.contains(*name) && !world.roles.contains_key(*name)) {
            let all = || brief(&history(&whole_log(&dead, &replicas), &[]), &["time", "action", "principal", "cause"]);
            let is_its_line =
                |line: &String| *line > format!("{began:.3}") && line.ends_with(&format!("revoked {name} removed"));
            eventually(|| all().iter().any(is_its_line), true);
        }
        let mut quiet = began;
        let answer = || {
            quiet = Timestamp::now();
            // A line is written a moment after the time that it gives.
            std::thread::sleep(Duration::from_millis(50));
            in_effect(&whole_log(&dead, &replicas), quiet)
        };
        eventually(answer, world.rows());
        quiet_moments.push((quiet, world.rows()));
    }

    let log = whole_log(&dead, &replicas).repeat(2);
    let mut lines: Vec<_> = log.lines().collect();
    random.shuffle(&mut lines);
    let log = lines.join("\n");
    for (at, rows) in quiet_moments {
        assert_eq!(in_effect(&log, at), rows, "at {at}");
    }
    assert!(!history(&log, &[])["notes"].to_string().contains("gap"), "{}", history(&log, &[])["notes"]);
}

fn now_in_effect(cluster: &Cluster, fields: &[&str]) -> Vec<String> {
    brief(&history(&cluster.server().daemon.log(), &["--at", &Timestamp::now().to_string()]), fields)
}

#[test]
fn a_mapping_has_the_reasons_of_all_its_grants() {
    let cluster = Cluster::with_app();
    for (group, reason) in [("strong", "FIRST"), ("weak", "SECOND")] {
        let text = json!([{"rolearn": arn("app"), "groups": [group]}]).to_string();
        let grant = expiring(fragment(&format!("a/{group}"), &text), 3600);
        cluster.apply(&with(grant, json!({"metadata": {"annotations": {"mergegate.io/reason": reason}}}))).ok();
    }
    eventually(|| now_in_effect(&cluster, &["user", "reason"]).remove(0), "admin FIRST; SECOND");
}

#[test]
fn a_fragment_that_takes_over_the_same_mapping_is_named() {
    let cluster = Cluster::with_app();
    cluster.apply(&fragment("a/y", &role("app", "a"))).ok();
    cluster.delete_app();
    eventually(|| now_in_effect(&cluster, &["from"]).remove(0), "a/y");
}

#[test]
fn access_that_a_new_policy_lets_back_in_is_not_put_down_to_the_fragments_author() {
    let cluster = Cluster::with_app();
    let deny =
        |arns: Value| cluster.api.call("PATCH", MAIN, &json!({"spec": {"policy": {"deniedArns": arns}}})).unwrap();
    deny(json!([arn("app")]));
    eventually_holds(|| cluster.status("a/x"), "deniedArns");
    deny(json!([]));
    logs(&cluster, &["action", "cause", "user"], "granted policy null");
}

#[test]
fn the_time_without_a_merge_target_is_a_gap_and_a_baseline_ends_it() {
    let cluster = Cluster::with_app();
    cluster.kubectl("delete mergetarget -n default main", "").ok();
    cluster.apply(&target(json!({}))).ok();
    logs(&cluster, &["action", "principal"], "granted app");
    let notes = history(&cluster.server().daemon.log(), &["--at", &Timestamp::now().to_string()])["notes"].to_string();
    assert!(notes.contains("had no MergeTarget") && !notes.contains("not certain"), "{notes}");
}
