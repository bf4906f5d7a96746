//! Access that was taken away is gone, or the status, the gauge and the reply say that it is not.

use std::time::Duration;

use serde_json::json;
use xtask::fake_eks::{Entry, Fault};

use super::Both;
use crate::harness::*;

const GAUGE: &str = "mergegate_remaining_access";

#[test]
fn denying_the_clusters_creator_is_not_synced_until_its_entry_is_deleted() {
    let both = Both::new("Observe");
    both.eks.state().entries.insert(arn("creator"), Entry::for_admin());
    eventually(|| both.count("GetRole") > 0, true);
    both.set_spec(json!({"accessEntries": "Observe", "policy": {"deniedArns": [arn("creator")]}}))
        .warned("aws eks delete-access-entry --cluster-name test");
    both.wait_until_synced("False accessRemains");
    assert_holds(&both.status("remaining"), &["role/creator", "denied"]);
    assert_eq!(both.cluster.gauge(GAUGE), 1.);

    both.eks.state().entries.clear();
    both.wait_until_synced("True");
    assert_eq!((both.status("remaining"), both.cluster.gauge(GAUGE)), ("null".into(), 0.));
}

#[test]
fn an_entry_that_lost_our_tag_is_named_after_its_expiry_and_across_a_restart() {
    let mut both = Both::with_app("Only");
    // Until our own write is read back, an entry is deleted without another look at its tag.
    eventually(|| both.count("ListAssociatedAccessPolicies") > 1, true);
    both.eks.state().entries.get_mut(&arn("app")).unwrap().tags.clear();
    both.cluster.apply(&expiring(fragment("a/x", &role("app", "a")), 2)).ok();
    eventually_holds(|| both.cluster.status("a/x"), "still has access");
    eventually_holds(|| both.status("remaining"), "role/app");

    both.cluster.delete_app();
    both.start();
    assert_eq!(both.cluster.gauge(GAUGE), 1.);
    assert!(both.logins().contains_key(&arn("app")));
}

#[test]
fn a_blocked_revocation_stays_loud_while_another_team_keeps_editing() {
    let both = Both::with_app("Mirror");
    both.wait_until_synced("True");
    both.fail("Delete", Fault::Forbid, usize::MAX);
    both.cluster.apply(&fragment("b/x", &role("busy", "b"))).ok();
    let mut edits = 0;
    let mut edit = || {
        edits += 1;
        let patch = json!({"data": {"mapRoles": role("busy", &format!("b{edits}"))}});
        both.cluster.api.call("PATCH", &path(&fragment("b/x", "")), &patch).unwrap();
    };
    both.cluster.delete_app();
    let after_an_edit = || {
        edit();
        both.cluster.condition(MAIN, "Synced") + &both.status("remaining")
    };
    eventually_holds(after_an_edit, "has yet to be revoked");
    for _ in 0..30 {
        edit();
        assert_eq!(both.cluster.gauge("mergegate_target_synced"), 0.);
    }
    both.wait_until_synced("False blocked");
}

#[test]
fn a_deleted_merge_target_outlasts_an_entry_that_reads_show_late() {
    let both = Both::new("Only");
    // With the short timers a write is read back after one second.
    both.eks.state().read_lag = Duration::from_secs(3);
    both.cluster.apply(&fragment("a/x", &role("app", "a"))).ok();
    eventually(|| both.count("DescribeAccessEntry") > 0, true);
    both.cluster.api.delete(MAIN).unwrap();
    eventually(|| both.cluster.api.get(MAIN).is_null(), true);
    assert_eq!(Vec::from_iter(both.logins().into_keys()), [arn("node")]);

    let log = both.cluster.server().daemon.log();
    assert!(!log.lines().any(|line| line.contains("revoked") && line.contains("role/node")), "{log}");
}

#[test]
fn an_arn_in_another_partition_makes_no_entry_for_the_real_role() {
    let both = Both::new("Mirror");
    both.set_spec(json!({"accessEntries": "Mirror", "policy": {"deniedArns": [arn("app")]}}));
    both.cluster.apply(&fragment("a/x", &role("app", "a").replace("arn:aws:", "arn:aws-cn:"))).ok();
    eventually_holds(|| both.cluster.status("a/x"), "does not exist");
    assert_eq!(Vec::from_iter(both.logins().into_keys()), [arn("node")]);
}

#[test]
fn a_revocation_that_gets_no_answer_is_never_synced_although_reads_work() {
    let both = Both::with_app("Only");
    both.wait_until_synced("True");
    both.fail("Delete", Fault::ServerError, usize::MAX);
    both.cluster.delete_app();
    both.wait_until_synced("False eksFailing");
    let calls = both.count("DeleteAccessEntry");
    let tried_again = || {
        assert_eq!(both.cluster.gauge("mergegate_target_synced"), 0.);
        both.count("DeleteAccessEntry") > calls + 3
    };
    eventually(tried_again, true);
}

#[test]
fn explain_without_eks_tells_of_what_the_status_says_remains() {
    let both = Both::with_app("Only");
    both.fail("Delete", Fault::Forbid, usize::MAX);
    both.cluster.delete_app();
    eventually_holds(|| both.status("remaining"), "role/app");
    assert_holds(&both.cluster.run(&format!("explain {}", arn("app")), "").ok().out, &["is mapped", "access remains"]);
}
