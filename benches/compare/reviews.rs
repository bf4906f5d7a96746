//! The load that teams send: edits to their merged fragments, written as people write them.

use serde_json::{Value, json};

use crate::harness::*;

pub const TEAMS: usize = 10;
pub const ENTRIES_PER_TEAM: usize = 3;

pub fn namespace(team: usize) -> String {
    format!("n{team}")
}

pub fn team_role(team: usize, entry: usize) -> String {
    arn(&format!("{}.role-{entry}", namespace(team)))
}

fn text(team: usize) -> String {
    let namespace = namespace(team);
    let entry = |entry| {
        let role = team_role(team, entry);
        let groups = format!("[{namespace}, \"{namespace}:role-{entry}\"]");
        format!("- rolearn: {role}\n  username: \"{namespace}:{{{{SessionName}}}}\"\n  groups: {groups}\n")
    };
    (0..ENTRIES_PER_TEAM).map(entry).collect()
}

fn with_text(team: usize, text: &str) -> Value {
    let fragment = fragment(&format!("{}/roles", namespace(team)), text);
    labelled(fragment, json!({"cmmc.k8s.cash.app/merge": "aws-auth-map-roles"}))
}

/// What the team has merged before any edit.
pub fn team_fragment(team: usize) -> Value {
    with_text(team, &text(team))
}

/// The object as the API server holds it after `kubectl apply`.
fn stored(applied: Value, team: usize) -> Value {
    let fields = json!({"f:data": {".": {}, "f:mapRoles": {}}, "f:metadata": {"f:annotations": {".": {}, "f:kubectl.kubernetes.io/last-applied-configuration": {}}, "f:labels": {".": {}, "f:cmmc.k8s.cash.app/merge": {}}}});
    let managed = json!([{"manager": "kubectl-client-side-apply", "operation": "Update", "apiVersion": "v1", "time": "2030-01-01T00:00:00Z", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": applied.to_string(),
        "config.cmmc.k8s.cash.app/watched-by-merge-source": "kube-system/aws-auth-map-roles",
        "mergegate.io/changed-by": format!("dev-{team}"),
    });
    let metadata = json!({"uid": format!("{team:036}"), "resourceVersion": "1000", "creationTimestamp": "2030-01-01T00:00:00Z", "managedFields": managed, "annotations": annotations});
    with(applied, json!({"metadata": metadata}))
}

/// The review of a change to a ConfigMap. `new` is null in a deletion.
pub fn review(uid: usize, user: &str, old: Value, new: Value) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": "ConfigMap"});
    let resource = json!({"group": "", "version": "v1", "resource": "configmaps"});
    let request = json!({
        "uid": format!("{uid:036}"), "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "name": old["metadata"]["name"], "namespace": old["metadata"]["namespace"], "operation": if new.is_null() { "DELETE" } else { "UPDATE" },
        "userInfo": {"username": user, "groups": ["system:authenticated"]}, "object": new, "oldObject": old, "dryRun": false,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// An edit that changes one group, and whether it is good. One in five is bad, in one of ten ways.
pub fn update(n: usize) -> (Value, bool) {
    let team = n / 5 % TEAMS;
    let mut edited = text(team).replacen("role-2\"", &format!("project-{n}\""), 1);
    let faults = [
        ("groups", "group"),
        ("  username", "username"),
        (":role/", ":rol/"),
        ("[", "[\"system:masters\", "),
        ("SessionName", "Session"),
        ("role-1\n", "role-0\n"),
        ("[", "[12, "),
        ("[", "[another-team, "),
        (":role/", ":role/another-"),
        ("111122223333", "444455556666"),
    ];
    let is_good = !n.is_multiple_of(5);
    if !is_good {
        let (from, to) = faults[n / 5 / TEAMS % faults.len()];
        edited = edited.replacen(from, to, 1);
    }
    let old = stored(team_fragment(team), team);
    let new = stored(with_text(team, &edited), team);
    (review(n, &format!("dev-{team}"), old, new), is_good)
}
