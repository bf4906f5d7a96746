//! Fragments reach access entries, whatever fails on the way.

use std::time::{Duration, SystemTime};

use serde_json::json;
use xtask::fake_eks::{Entry, Fault};

use super::{APP, Both};
use crate::harness::*;

#[test]
fn a_fragments_creation_edit_expiry_and_deletion_reach_eks_and_the_audit_trail() {
    let both = Both::with_app("Mirror");
    both.cluster.apply(&fragment("a/x", &role("app", "a2"))).ok();
    both.wait_for("role/app: app [a2]\n");
    both.cluster.delete_app();
    both.wait_for("");

    both.cluster.apply(&fragment("b/x", &role("oncall", "b"))).ok();
    both.wait_for("role/oncall: oncall [b]\n");
    both.cluster.apply(&expiring(fragment("b/x", &role("oncall", "b")), 3)).ok();
    both.wait_for("");
    assert_eq!(both.cluster.roles(), NODE);
    eventually_holds(|| both.cluster.events("b"), "; in its access entry; expired");
    assert_holds(&both.cluster.server().daemon.log(), &[r#""cause":"removed","store":"accessEntries""#]);
}

#[test]
fn what_happened_while_the_server_was_dead_reaches_eks() {
    let mut both = Both::with_app("Only");
    both.cluster.apply(&list([fragment("b/x", &role("b", "b")), fragment("c/x", &role("c", "c"))])).ok();
    eventually(|| both.eks.state().entries.len(), 3);
    both.cluster.server = None;
    both.cluster.remove_webhooks();
    both.cluster.delete_app();
    let changes = [
        fragment("a/y", &role("new", "a")),
        fragment("b/x", &role("b", "b2")),
        expiring(fragment("c/x", &role("c", "c")), 1),
    ];
    both.cluster.apply(&list(changes)).ok();
    both.start();
    both.wait_for("role/b: b [b2]\nrole/new: new [a]\n");
}

#[test]
fn a_second_pass_writes_nothing_although_eks_fills_in_a_username() {
    let mut both = Both::with_app("Only");
    let admin = json!([{"rolearn": arn("admin"), "groups": ["system:masters"]}]).to_string();
    both.cluster.apply(&fragment("kube-system/x", &admin)).ok();
    both.wait_for(&format!("role/admin:  [] admin\n{APP}"));
    eventually(|| both.cluster.status("kube-system/x"), "Merged");
    both.wait_until_synced("True");
    let written = |both: &Both| {
        let calls = both.eks.state().writes();
        (calls, both.cluster.api.get(AWS_AUTH))
    };
    let before = written(&both);

    both.start();
    let reads = both.count("ListAssociatedAccessPolicies");
    eventually(|| both.count("ListAssociatedAccessPolicies") >= reads + 6, true);
    assert_eq!(written(&both), before);
}

#[test]
fn an_admin_is_finished_after_a_kill_between_its_two_calls() {
    let mut both = Both::new("Mirror");
    both.fail("Associate", Fault::ServerError, usize::MAX);
    both.cluster.apply(&fragment("kube-system/x", &role("admin", "system:masters"))).ok();
    both.wait_for("role/admin: admin []\n");
    both.cluster.server = None;
    both.eks.state().faults.clear();
    both.start();
    both.wait_for("role/admin: admin [] admin\n");
    assert_eq!((both.count("CreateAccessEntry"), both.count("DeleteAccessEntry")), (1, 0));
}

#[test]
fn lost_replies_late_reads_and_throttling_only_delay_a_change() {
    let mut both = Both::new("Only");
    // The short timers would allow EKS less time to show a write than it takes here.
    both.cluster.start_with(|command| both.eks.configure(command.arg("--eks-refresh=2s")));
    both.eks.state().read_lag = Duration::from_secs(2);
    for operation in ["Create", "Update", "Delete"] {
        both.fail(operation, Fault::Throttle, 1);
        both.fail(operation, Fault::LoseReply, 2);
    }
    for group in ["a", "b"] {
        both.cluster.apply(&fragment("a/x", &role("app", group))).ok();
        both.wait_for(&format!("role/app: app [{group}]\n"));
    }
    both.cluster.delete_app();
    both.wait_for("");
    eventually(|| both.eks.state().faults.iter().map(|(.., left)| left).sum::<usize>(), 0);
    both.wait_until_synced("True");
    assert_eq!(both.eks.state().summary(), "");
}

#[test]
fn a_call_that_a_frozen_leader_lands_late_is_undone() {
    let both = Both::with_app("Only");
    let late = both.eks.state().entries.clone();
    both.cluster.delete_app();
    both.wait_for("");
    both.wait_until_synced("True");
    both.eks.state().entries = late;
    both.wait_for("");
}

#[test]
fn an_outage_of_eks_is_reported_and_stops_neither_admission_nor_aws_auth() {
    let both = Both::with_app("Mirror");
    both.fail("", Fault::ServerError, usize::MAX);
    both.cluster.delete_app();
    both.cluster.apply(&fragment("b/x", &role("other", "b"))).ok();
    eventually(|| both.cluster.roles(), NODE.to_owned() + &role("other", "b"));
    both.wait_until_synced("False eksFailing");
    eventually_holds(|| both.cluster.status("b/x"), "Partial");

    both.eks.state().faults.clear();
    both.wait_for("role/other: other [b]\n");
    both.wait_until_synced("True");
}

#[test]
fn a_missing_cluster_is_not_taken_for_a_revoked_entry() {
    let both = Both::with_app("Only");
    both.eks.state().mode = None;
    both.cluster.api.delete(MAIN).unwrap();
    both.wait_until_synced("cannot describe the cluster");
    assert!(!both.cluster.records().is_empty());

    both.eks.state().mode = Some("API");
    both.wait_for("");
    eventually(|| both.cluster.api.get(MAIN).is_null(), true);
}

#[test]
fn a_revocation_that_iam_forbids_is_said_loudly() {
    let both = Both::with_app("Only");
    both.fail("Delete", Fault::Forbid, usize::MAX);
    both.cluster.delete_app();
    both.wait_until_synced("EKS refused to take access away from");
}

#[test]
fn deleting_the_crds_deletes_no_entry() {
    let both = Both::with_app("Only");
    both.cluster.kubectl("delete -f crds", "").ok();
    assert_eq!(both.eks.state().writes(), ["CreateAccessEntry"]);
}

#[test]
fn iam_gives_a_roles_path_and_tells_of_roles_that_are_missing_or_new() {
    let both = Both::with_app("Only");
    let with_path = arn("aws-reserved/sso.amazonaws.com/AWSReservedSSO_Dev_1");
    both.eks.state().roles.extend([
        ("AWSReservedSSO_Dev_1".into(), Some((with_path.clone(), SystemTime::UNIX_EPOCH))),
        ("gone".into(), None),
        ("app".into(), Some((arn("app"), SystemTime::now() + Duration::from_secs(2)))),
    ]);
    both.cluster
        .apply(&list([fragment("b/x", &role("gone", "b")), fragment("c/x", &role("AWSReservedSSO_Dev_1", "c"))]))
        .ok();
    eventually_holds(|| both.cluster.status("b/x"), "the role does not exist");
    eventually_holds(|| both.cluster.status("a/x"), "made again");
    eventually(|| both.eks.state().entries.contains_key(&with_path), true);
    assert_eq!(both.eks.state().writes(), ["CreateAccessEntry"; 2]);
}

#[test]
fn a_cluster_moves_from_aws_auth_to_access_entries_as_parity_says() {
    let both = Both::new("Observe");
    let Both { cluster, eks } = &both;
    eks.state().entries.insert(arn("old"), Entry::new("old", &["b"]));
    cluster.merge_app();
    let gaps = both.run("parity --output=json", "");
    assert_eq!((gaps.code, gaps.json()["principals"].as_array().unwrap().len()), (1, 2));
    assert_holds(&gaps.out, &["accessEntries: Mirror", "EC2_LINUX"]);

    eks.state().entries.insert(arn("node"), Entry::for_nodes());
    cluster.apply(&target(json!({"accessEntries": "Only", "policy": {"adoptArns": [arn("old")]}}))).ok();
    cluster.apply(&fragment("b/x", &role("old", "b"))).ok();
    eventually(|| eks.state().entries[&arn("old")].tags.len(), 1);
    eventually(|| cluster.roles(), NODE);
    assert_holds(&both.run("parity", "").ok().out, &["Safe"]);
    assert!(!cluster.events("a").contains("AccessRevoked"));

    eks.state().mode = Some("API");
    let back = || cluster.kubectl("apply --dry-run=server -f -", target(json!({"accessEntries": "Mirror"})));
    eventually_holds(|| back().err, "no going back");
    cluster.api.delete(&path(&fragment("b/x", ""))).unwrap();
    eventually(|| eks.state().entries.contains_key(&arn("old")), false);
}

#[test]
fn the_commands_see_access_entries_on_every_page() {
    let mut both = Both::beside(Cluster::with_app());
    both.cluster.server = None;
    both.eks.state().entries.insert(arn("app"), Entry::new("app", &["theirs"]));
    let explained = both.run(&format!("explain {}", arn("app")), "").ok().out;
    assert_holds(&explained, &["groups:   theirs", "a foreign entry in accessEntries", "overrides aws-auth"]);
    let edit = fragment("a/x", &role("app", "a2")).to_string();
    assert!(!both.run("diff -", &edit).out.contains("role/app"), "an overridden edit changes nobody's access");

    assert_holds(
        &both.run("diff -", &target(json!({"accessEntries": "Observe"})).to_string()).out,
        &["+ spec.accessEntries"],
    );

    both.eks.state().entries.extend((0..100).map(|n| (arn(&format!("a{n:03}")), Entry::new("u", &[]))));
    assert_holds(&both.run("check --cluster", "").out, &["a/x", "different, foreign access entry"]);
}

#[test]
fn without_the_field_eks_is_never_called() {
    let mut both = Both::beside(Cluster::installed("deploy"));
    both.start();
    both.cluster.merge_aws_auth(json!({}));
    both.cluster.merge_app();
    assert_eq!(both.eks.state().calls.len(), 0);
}

#[test]
fn without_the_flag_the_merge_target_says_so_and_aws_auth_is_written() {
    let cluster = Cluster::merging(json!({}));
    cluster.apply(&target(json!({"accessEntries": "Mirror"}))).warned("--eks-cluster");
    cluster.merge_app();
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "without --eks-cluster");
}

#[test]
fn the_field_takes_the_right_to_do_everything() {
    let cluster = Cluster::merging(json!({}));
    cluster.api.grant(
        "operator",
        None,
        json!([{"apiGroups": ["", "config.cmmc.k8s.cash.app"], "resources": ["*"], "verbs": ["*"]}]),
    );
    eventually(|| cluster.apply_as("operator", &target(json!({"enforcement": "Warn"}))).code, 0);
    cluster.apply_as("operator", &target(json!({"accessEntries": "Observe"}))).denied("may not do everything");
}
