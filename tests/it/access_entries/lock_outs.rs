//! No step that the docs call safe locks everybody out.

use std::time::SystemTime;

use serde_json::json;
use xtask::fake_eks::{Entry, Fault};

use super::{APP, Both, MASTERS};
use crate::harness::*;

const USER: &str = "arn:aws:iam::111122223333:user/kim";

#[test]
fn a_server_with_another_clusters_name_writes_nothing_there_and_keeps_aws_auth() {
    let mut both = Both::beside(Cluster::installed("deploy"));
    let ours = std::mem::take(&mut both.eks.state().certificate);
    both.eks.state().mode = Some("API");
    both.start();
    both.cluster.merge_aws_auth(json!({}));
    both.cluster.merge_app();
    both.set_spec(json!({"accessEntries": "Only"}));
    both.wait_until_synced("False eksFailing");
    both.wait_until_synced("is not the cluster that Kubernetes calls reach");
    assert!(both.eks.state().calls.iter().all(|call| call.operation == "DescribeCluster"));
    assert_holds(&both.cluster.roles(), &["role/app"]);

    // Nothing is remembered of the other cluster's mode.
    both.eks.state().mode = Some("API_AND_CONFIG_MAP");
    both.eks.state().certificate = ours;
    both.set_spec(json!({"accessEntries": "Observe"}));
    both.wait_until_synced("True");
}

#[test]
fn the_server_knows_its_cluster_by_the_token_issuer_alone() {
    let mut both = Both::beside(Cluster::installed("deploy"));
    both.eks.state().certificate.clear();
    both.eks.state().issuer = "https://localhost".into();
    both.start();
    both.cluster.merge_aws_auth(json!({"accessEntries": "Only"}));
    both.cluster.apply(&fragment("a/x", &role("app", "a"))).ok();
    both.wait_for(APP);
}

#[test]
fn going_back_just_after_the_switch_to_api_mode_deletes_no_entry() {
    let mut both = Both::with_admin("Only");
    // With the usual timers the server does not hear of the switch by itself for half a minute.
    both.cluster.start_with(|command| both.eks.configure(command));
    let lists = both.count("ListAccessEntries");
    eventually(|| both.count("ListAccessEntries") > lists, true);
    both.eks.state().mode = Some("API");
    both.set_spec(json!({"accessEntries": "Observe"}));
    both.wait_until_synced("set accessEntries to Only");
    assert_eq!(both.admins(), ["admin"]);
}

#[test]
fn going_back_while_the_old_mode_is_still_reported_deletes_no_entry() {
    let both = Both::with_admin("Only");
    both.eks.state().reported_mode = Some("API_AND_CONFIG_MAP");
    both.eks.state().mode = Some("API");
    both.set_spec(json!({"accessEntries": "Observe"}));
    eventually_holds(|| both.cluster.roles(), "role/admin");
    let lists = both.count("ListAccessEntries");
    eventually(|| both.count("ListAccessEntries") > lists + 2, true);
    both.eks.state().reported_mode = None;
    both.wait_until_synced("set accessEntries to Only");
    assert_eq!(both.admins(), ["admin"]);
}

#[test]
fn an_admin_in_aws_auth_stays_until_its_replacement_works() {
    let both = Both::with_admin("Observe");
    both.fail("Create", Fault::ServerError, usize::MAX);
    both.set_spec(json!({"accessEntries": "Only"}));
    both.cluster.apply(&fragment("kube-system/x", &role("next", MASTERS))).ok();
    eventually_holds(|| both.status("remaining"), "stays an admin until another is known to work");
    assert_eq!(both.admins(), ["admin"]);

    both.eks.state().faults.clear();
    eventually(|| Some(both.admins()).filter(|admins| !admins.is_empty()).expect("a lock-out"), ["next"]);
}

#[test]
fn a_deleted_users_entry_is_not_the_admin_who_stays() {
    let both = Both::with_admin("Only");
    both.eks.state().roles.insert("kim".into(), None);
    both.eks.state().entries.insert(USER.into(), Entry::for_admin());
    eventually(|| both.count("GetUser") > 0, true);
    both.cluster.api.delete(&path(&fragment("kube-system/x", ""))).unwrap();
    eventually_holds(|| both.status("remaining"), "role/admin");
    assert_eq!(both.admins(), ["admin"]);
}

#[test]
fn without_iam_an_admin_whose_role_was_made_again_keeps_its_mapping() {
    let both = Both::with_admin("Mirror");
    both.fail("GetRole", Fault::Forbid, usize::MAX);
    both.eks.state().roles.insert("admin".into(), Some((arn("admin"), SystemTime::now())));
    both.set_spec(json!({"accessEntries": "Only"}));
    eventually_holds(|| both.status("notes"), "stays in aws-auth, because its access entry is not known to work");
    assert_eq!(both.admins(), ["admin"]);
}

#[test]
fn revocations_go_on_while_iam_hangs_and_both_the_log_and_the_status_name_it() {
    let mut both = Both::with_admin("Only");
    both.eks.state().entries.insert(USER.into(), Entry::for_admin());
    both.cluster.apply(&fragment("a/x", &(0..4).map(|n| role(&format!("r{n}"), "a")).collect::<String>())).ok();
    eventually(|| both.eks.state().entries.len(), 6);
    both.fail("Get", Fault::Hang, usize::MAX);
    let asked = both.count("GetRole");
    both.start();
    both.cluster.delete_app();
    both.cluster.api.delete(&path(&fragment("kube-system/x", ""))).unwrap();
    eventually(|| Vec::from_iter(both.logins().into_keys()), [arn("node"), USER.to_owned()]);
    assert!(both.count("GetRole") < asked + 4, "each revocation asked IAM");

    eventually_holds(|| both.status("notes"), "IAM failed");
    assert_holds(&both.cluster.server().daemon.log(), &["cannot ask IAM"]);
    eventually_holds(|| both.cluster.events("default"), "AdminsUnchecked");
}

#[test]
fn an_admins_policy_is_tried_again_soon_after_a_refusal() {
    let both = Both::new("Only");
    both.fail("Associate", Fault::Forbid, 4);
    both.cluster.apply(&fragment("kube-system/x", &role("admin", MASTERS))).ok();
    eventually(|| both.admins(), ["admin"]);
}

#[test]
fn the_guard_lets_an_admin_go_beside_one_in_an_access_entry() {
    let both = Both::new("Observe");
    both.cluster.apply(&aws_auth(&(NODE.to_owned() + &role("leaked", MASTERS)))).ok();
    both.cluster.apply(&aws_auth(NODE)).denied("last system:masters");
    both.eks.state().entries.insert(arn("creator"), Entry::for_admin());
    eventually(|| both.cluster.apply(&aws_auth(NODE)).code, 0);
    assert_eq!(both.admins(), ["creator"]);
}

#[test]
fn a_write_to_aws_auth_in_api_mode_is_told_that_it_counts_for_nothing() {
    let both = Both::new("Only");
    both.eks.state().mode = Some("API");
    let write = "apply --dry-run=server -f tests/cases/files/write-in-api-mode.yaml";
    eventually_holds(|| both.cluster.kubectl(write, "").ok().err, "EKS no longer reads aws-auth");
}

#[test]
fn an_admin_whose_policy_gets_no_answer_goes_back_to_aws_auth() {
    let both = Both::with_admin("Observe");
    both.fail("Associate", Fault::ServerError, usize::MAX);
    both.set_spec(json!({"accessEntries": "Mirror"}));
    eventually(|| both.count("CreateAccessEntry") > 0, true);
    eventually(|| both.count("DeleteAccessEntry") > 0 && both.admins() == ["admin"], true);
    both.wait_until_synced("role/admin");
}

#[test]
fn parity_looks_at_the_mappings_that_have_left_aws_auth() {
    let both = Both::with_admin("Only");
    both.eks.state().entries.insert(arn("node"), Entry::for_nodes());
    both.run("parity", "").ok();
    // IAM gives whole seconds, and the entry may have been made in this one.
    let later = SystemTime::now() + std::time::Duration::from_secs(2);
    both.eks.state().roles.insert("admin".into(), Some((arn("admin"), later)));
    let ran = both.run("parity", "");
    assert_eq!(ran.code, 1);
    assert_holds(&ran.out, &["role/admin", "made again"]);
}
