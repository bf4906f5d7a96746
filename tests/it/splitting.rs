//! `split` on an aws-auth that has a MergeTarget already, or has comments.

use serde_json::{Value, json};

use crate::harness::*;

fn with_team_in(namespace: &str) -> Value {
    let team = json!({"name": "a", "namespaces": [namespace], "arns": [arn("a-*")], "groups": ["a"]});
    json!({"policy": {"allowedGroups": [], "teams": [team]}})
}

fn add_by_hand(cluster: &Cluster, entries: &str) {
    cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": cluster.roles() + entries}})).unwrap();
}

/// The text of each ConfigMap that is printed, after its namespace and name.
fn fragments(split: &Ran) -> Vec<String> {
    let mut fragments = Vec::new();
    for item in split.json()["items"].as_array().unwrap().iter().filter(|item| item["kind"] == "ConfigMap") {
        let [namespace, name] = ["namespace", "name"].map(|field| item["metadata"][field].as_str().unwrap());
        fragments.push(format!("{namespace}/{name}\n{}", item["data"]["mapRoles"].as_str().unwrap()));
    }
    fragments
}

fn split_files(flag: &str, files: Vec<Value>) -> Ran {
    let mut arguments = vec!["split", "-o", "json", "-"];
    arguments.extend(flag.split_whitespace());
    mergegate(&arguments, list(files).to_string())
}

#[test]
fn what_is_still_foreign_is_adopted_and_the_policy_kept() {
    let cluster = Cluster::merging(json!({"policy": {"allowedGroups": ["a"]}}));
    cluster.merge_app();
    add_by_hand(&cluster, &role("later", "g"));

    let split = cluster.run("split -o json", "").ok();
    assert_eq!(fragments(&split), [format!("kube-system/aws-auth-entry-later\n{}", role("later", "g"))]);
    assert_eq!(cluster.run("diff -", &split.out).out.matches("\n+ spec.").count(), 1);
    cluster.kubectl("apply -f -", &split.out).ok();
    eventually_holds(|| cluster.run("explain", "").out, "kube-system/aws-auth-entry-later");
    cluster.kubectl("delete -n kube-system configmap aws-auth-entry-later", "").ok();
    eventually(|| cluster.roles(), NODE.to_owned() + &role("app", "a"));
    cluster.apply(&fragment("b/x", &role("other", "b"))).denied("allowedGroups");
}

#[test]
fn access_that_remains_is_not_given_a_fragment() {
    let cluster = Cluster::with_app();
    add_by_hand(&cluster, &role("app", "a"));
    cluster.apply(&target(json!({"policy": {"deniedArns": [arn("app")]}}))).ok();
    eventually(|| cluster.roles(), NODE.to_owned() + &role("app", "a"));

    let split = cluster.run("split -o json", "").ok();
    assert_eq!(fragments(&split), [""; 0]);
    assert_holds(&split.err, &["its access was taken away, and remains"]);
}

#[test]
fn an_entry_that_keeps_another_fragment_out_stays_foreign() {
    let shared = target(json!({"policy": {"sharedArns": [arn("ci")]}}));
    let share = json!([{"rolearn": arn("ci"), "groups": ["a"]}]).to_string();
    let split = split_files("", vec![shared, source("mapRoles"), aws_auth(&role("ci", "g")), fragment("a/x", &share)]);
    assert_eq!(fragments(&split), [""; 0]);
    assert_holds(&split.err, &["a/x mapRoles gives it something else"]);
}

#[test]
fn an_entry_that_a_trusted_fragment_repeats_gets_no_second_one() {
    let text = role("ops", "g");
    let split =
        split_files("", vec![target(json!({})), source("mapRoles"), aws_auth(&text), fragment("kube-system/x", &text)]);
    assert_eq!(fragments(&split), [""; 0]);
    assert_eq!(split.json()["items"][0]["spec"]["policy"]["adoptArns"], json!([arn("ops")]));
}

#[test]
fn a_saved_aws_auth_does_not_get_a_second_merge_target() {
    let annotations = json!({"config.cmmc.k8s.cash.app/managed-by-merge-target": "kube-system/kube-system-aws-auth"});
    let split =
        split_files("", vec![with(aws_auth(&role("ops", "g")), json!({"metadata": {"annotations": annotations}}))]);
    assert_eq!((split.code, split.out.as_str()), (2, ""));
}

#[test]
fn a_comment_goes_into_its_entrys_fragment_or_is_named_as_lost() {
    let text = format!("# for the nodes\n{NODE}# approved in SEC-7\n{}", role("ops", "g"));
    let split = split_files("", vec![aws_auth(&text)]).ok();
    assert_eq!(
        fragments(&split),
        [format!("kube-system/aws-auth-entry-ops\n# approved in SEC-7\n{}", role("ops", "g"))]
    );
    assert_holds(&split.err, &["mapRoles will lose it: \"# for the nodes\""]);
}

#[test]
fn by_team_a_mapping_leaves_its_trusted_fragment_with_no_gap() {
    let cluster = Cluster::merging(with_team_in("a"));
    let staying = format!("# why\n{}{}", role("a-root", "ops"), role("other", "g"));
    cluster.apply(&fragment("kube-system/all", &format!("# SEC-7\n{}{staying}", role("a-app", "a")))).ok();
    eventually_holds(|| cluster.roles(), "role/other");

    let split = cluster.run("split --by-team -o json", "").ok();
    assert_holds(&split.err, &["a-root\" stays in a trusted namespace: the group \"ops\""]);
    let moved = format!("a/aws-auth-entry-a-app\n# SEC-7\n{}", role("a-app", "a"));
    assert_eq!(fragments(&split), [moved, format!("kube-system/all\n{staying}")]);
    assert_eq!(cluster.run("diff -", &split.out).ok().out, "");
    assert!(!split.out.contains("MergeTarget"));

    let versions = cluster.versions_of_aws_auth();
    cluster.kubectl("apply -f -", &split.out).ok();
    eventually(|| cluster.status("a/aws-auth-entry-a-app"), "Merged");
    cluster.kubectl("annotate -n kube-system configmap aws-auth moved=yes", "").ok();
    for version in versions.take_while(|version| version["metadata"]["annotations"]["moved"].is_null()) {
        assert_holds(version["data"]["mapRoles"].as_str().unwrap(), &["role/a-app"]);
    }
    cluster.kubectl("delete -n a configmap aws-auth-entry-a-app", "").ok();
    eventually(|| cluster.roles().contains("role/a-app"), false);
}

#[test]
fn by_team_nothing_moves_to_a_namespace_that_does_not_exist() {
    let cluster = Cluster::merging(with_team_in("later"));
    cluster.apply(&fragment("kube-system/all", &role("a-app", "a"))).ok();
    eventually_holds(|| cluster.roles(), "role/a-app");
    let split = cluster.run("split --by-team -o json", "").ok();
    assert_eq!(fragments(&split), [""; 0]);
    assert_holds(&split.err, &["the namespace later does not exist yet"]);
}

#[test]
fn by_team_under_audit_a_team_gets_only_what_it_may_grant() {
    let audit = target(with(with_team_in("a"), json!({"policy": {"mode": "Audit"}})));
    let split = split_files("--by-team", vec![audit, source("mapRoles"), aws_auth(&role("a-root", "ops"))]).ok();
    assert_eq!(fragments(&split), [format!("kube-system/aws-auth-entry-a-root\n{}", role("a-root", "ops"))]);
}

#[test]
fn a_denial_that_was_patched_in_outlives_a_split_and_the_next_apply() {
    let cluster = Cluster::with_app();
    cluster.apply(&target(json!({}))).ok();
    add_by_hand(&cluster, &role("later", "g"));
    cluster.api.call("PATCH", MAIN, &json!({"spec": {"policy": {"deniedArns": [arn("app")]}}})).unwrap();
    eventually(|| cluster.roles().contains("role/app"), false);

    let split = cluster.run("split", "").ok();
    cluster.kubectl("apply -f -", &split.out).ok();
    let mut bash = cluster.plane.command("bash");
    bash.args(["-c", split.err.split("also run: ").nth(1).unwrap()]);
    Ran::of(bash, "").ok();
    cluster.apply(&target(json!({}))).ok();
    eventually_holds(|| cluster.run("explain", "").out, "kube-system/aws-auth-entry-later");
    assert_eq!(cluster.api.get(MAIN)["spec"]["policy"]["deniedArns"], json!([arn("app")]));
}

#[test]
fn a_policy_in_a_file_may_not_undo_the_clusters_denial() {
    let cluster = Cluster::merging(json!({"policy": {"deniedArns": [arn("a-gone")]}}));
    let split = cluster.run("split --by-team -", &target(with_team_in("a")).to_string());
    assert!(split.code == 2 && split.err.contains("the cluster's policy denies"), "{split:?}");
}

#[test]
fn without_the_record_the_status_says_what_remains() {
    let cluster = Cluster::merging(json!({}));
    cluster.apply(&fragment("kube-system/x", &role("last", "system:masters"))).ok();
    eventually_holds(|| cluster.roles(), "role/last");
    cluster.kubectl("delete -n kube-system configmap x", "").ok();
    eventually_holds(|| cluster.api.get(MAIN)["status"]["remaining"].to_string(), "role/last");

    let auditor = cluster.service_account("auditor");
    cluster
        .kubectl("create clusterrolebinding audit --clusterrole=mergegate-auditor --serviceaccount=default:auditor", "")
        .ok();
    assert_eq!(fragments(&cluster.run(&format!("split -o json {auditor}"), "").ok()), [""; 0]);
    assert_holds(&cluster.run(&format!("explain {auditor}"), "").out, &["access remains"]);
    assert_holds(&cluster.run(&format!("report {auditor}"), "").out, &["access remains"]);
}
