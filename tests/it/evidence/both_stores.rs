//! The trail and the report where there are access entries.

use serde_json::json;

use super::*;
use crate::access_entries::Both;

#[test]
fn the_trail_and_the_report_follow_access_entries() {
    let both = Both::with_app("Only");
    eventually(|| both.cluster.roles(), NODE);
    let now = || k8s_openapi::jiff::Timestamp::now().to_string();
    let in_effect =
        || brief(&history(&both.cluster.server().daemon.log(), &["--at", &now()]), &["principal", "store", "from"]);
    eventually(in_effect, ["app accessEntries a/x", "node aws-auth null"]);
    let review = both.run("report -o json", "").ok().json();
    assert_holds(&brief(&review, &["principal", "store", "origin"]).join("\n"), &["app accessEntries fragment"]);
    both.cluster.delete_app();
    eventually(in_effect, ["node aws-auth null"]);
}

#[test]
fn an_access_entry_that_a_direct_write_displaces_is_not_put_down_to_the_fragments_author() {
    let both = Both::with_app("Only");
    eventually(|| both.cluster.roles(), NODE);
    let roles = json!({"data": {"mapRoles": NODE.to_owned() + &role("app", "other")}});
    both.cluster.api.call("PATCH", AWS_AUTH, &roles).unwrap();
    let changes = || brief(&history(&both.cluster.server().daemon.log(), &[]), &["action", "store", "cause", "user"]);
    eventually(|| changes().pop().unwrap(), "revoked accessEntries foreign null");
}

#[test]
fn the_report_names_a_role_that_no_longer_exists() {
    let both = Both::with_app("Mirror");
    both.eks.state().roles.insert("app".into(), None);
    let review = both.run("report -o json", "").ok().json();
    assert_eq!(review["rows"][0]["principal"], arn("app"));
    assert_eq!(review["rows"][0]["problems"][0], json!({"kind": "gone", "message": "the role no longer exists"}));
}
