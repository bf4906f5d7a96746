//! Teams, modes, bindings and expiry on the real API server.

use serde_json::{Value, json};

use crate::harness::*;
use crate::operator::effective;

const MESSY_ROLES: &str = r#"# years of hand edits
- {rolearn: "arn:aws:iam::111122223333:role/node", username: "system:node:{{EC2PrivateDNSName}}", groups: [system:bootstrappers, system:nodes]}
- {rolearn: "arn:aws:iam::111122223333:role/AWSReservedSSO_Admin_00aa", username: "admin:{{SessionName}}", groups: [system:masters]}
- {rolearn: "arn:aws:iam::111122223333:role/aws-reserved/sso.amazonaws.com/AWSReservedSSO_Payments_11bb", username: "payments:{{SessionName}}", groups: ["payments:dev"]}
- roleARN: arn:aws:iam::111122223333:role/AWSReservedSSO_Payments_11bb
  username: payments:{{SessionName}}
  groups: ["payments:dev"]
- {rolearn: "arn:aws:iam::111122223333:role/AWSReservedSSO_Search_22cc", username: "search:{{SessionName}}", groups: ["search:dev"]}
- {rolearn: "arn:aws:iam::111122223333:role/AWSReservedSSO_SearchOld_33dd", username: "search:{{SessionName}}", groups: ["search:dev", legacy-ops]}
- {rolearn: "arn:aws:iam::444455556666:role/AWSReservedSSO_Data_44ee", username: "data:{{SessionName}}", groups: ["data:dev"]}
- {rolearn: "arn:aws:iam::111122223333:role/jenkins", username: jenkins, groups: [deployers]}
- {rolearn: "arn:aws:iam::111122223333:role/jenkins", username: jenkins, groups: [deployers]}
"#;

fn company_policy() -> Value {
    let team = |name: &str, permission_set: &str| {
        let arns = [format!("arn:aws:iam::*:role/AWSReservedSSO_{permission_set}*")];
        json!({"name": name, "namespaces": [name], "arns": arns, "groups": [format!("{name}:*")], "usernames": [format!("{name}:*")]})
    };
    let teams = [
        team("payments", "Payments"),
        team("search", "Search"),
        with(team("data", "Data"), json!({"accounts": ["444455556666"]})),
        json!({"name": "on-call", "namespaces": ["payments"], "groups": ["prod-admin"], "maxLifetime": "8h"}),
    ];
    let policy = json!({
        "mode": "Audit", "bindings": "Deny", "teams": teams,
        "allowedAccounts": ["111122223333"], "allowedArns": [], "allowedGroups": [], "allowedUsernames": [],
    });
    custom(
        "MergeTarget",
        "kube-system/company",
        json!({"target": "aws-auth", "data": {"mapRoles": {}}, "policy": policy}),
    )
}

#[test]
fn a_messy_aws_auth_goes_through_split_audit_enforce_and_revoke_to_three_teams() {
    let cluster = Cluster::running();
    for namespace in ["payments", "search", "data"] {
        cluster.api.create(&object("v1", "Namespace", namespace, json!({}))).unwrap();
        cluster.tenant(namespace);
    }
    let messy = with(aws_auth(MESSY_ROLES), json!({"data": {"mapUsers": "[]", "mapAccounts": "[]"}}));
    cluster.api.create(&messy).unwrap();
    cluster.api.create(&binding("on-call", "prod-admin", "cluster-admin")).unwrap();
    let access = || effective(&cluster.api.get(AWS_AUTH)["data"]);
    let set_mode = |mode: &str| {
        let patch = json!({"spec": {"policy": {"mode": mode}}});
        cluster.kubectl("patch -n kube-system mergetarget company --type=merge --patch-file=/dev/stdin", patch)
    };
    let roles = |name: &str, text: &str| {
        labelled(fragment(name, text), json!({"cmmc.k8s.cash.app/merge": "aws-auth-map-roles"}))
    };
    let legacy = "search/legacy";

    // Split. It gives a team nothing that only Audit would let pass, so that entry is moved by hand.
    let split = cluster.run("split --by-team -", &company_policy().to_string()).ok();
    cluster.kubectl("apply -f -", &split.out).ok();
    let homes = || {
        let mappings = cluster.run("explain -o json", "").ok().json()["mappings"].as_array().unwrap().clone();
        let home = |row: &Value| row["from"][0].as_str().unwrap_or("foreign").split('/').next().unwrap().to_owned();
        mappings.iter().map(home).collect::<Vec<_>>()
    };
    eventually(homes, ["kube-system", "payments", "search", "kube-system", "kube-system", "foreign", "data"]);
    cluster.apply(&roles(legacy, MESSY_ROLES.lines().find(|line| line.contains("SearchOld")).unwrap())).ok();
    cluster.kubectl("delete -n kube-system configmap aws-auth-entry-awsreservedsso-searchold-33dd", "").ok();
    eventually(homes, ["kube-system", "payments", "search", "search", "kube-system", "foreign", "data"]);
    eventually_holds(|| cluster.status(legacy), "Merged: search/legacy mapRoles line 1: the group \"legacy-ops\"");
    assert_eq!(access(), effective(&messy["data"]));

    // Enforce.
    set_mode("Enforce").warned("no longer passes; its live entries stay");
    eventually_holds(|| cluster.status(legacy), "Partial: ");
    let stolen = entry(&arn("AWSReservedSSO_Search_55ff"), "search:x", "payments:dev");
    cluster.apply_as("dev-search", &roles("search/more", &stolen)).denied("reserved for the team \"payments\"");
    assert_eq!(access(), effective(&messy["data"]));

    // Revoke.
    set_mode("Revoke").warned("loses an entry");
    let mut finished = effective(&messy["data"]);
    finished.remove(&arn("awsreservedsso_searchold_33dd")).unwrap();
    eventually(access, finished.clone());

    // On call.
    let on_call = roles(
        "payments/on-call",
        &entry(&arn("AWSReservedSSO_PaymentsOnCall_66aa"), "payments:{{SessionName}}", "prod-admin"),
    );
    cluster.apply_as("dev-payments", &on_call).denied("must expire within 8h");
    cluster.apply_as("dev-payments", &expiring(on_call.clone(), 1800)).ok();
    eventually_holds(
        || cluster.run("explain --admins", "").out,
        "ClusterRoleBinding on-call to ClusterRole cluster-admin",
    );
    eventually_holds(|| cluster.events("payments"), "on-call AccessExpiring");
    cluster.apply_as("dev-payments", &expiring(on_call, 4)).ok();
    eventually_holds(|| cluster.status("payments/on-call"), "Expired: at ");
    assert_eq!(access(), finished);
    assert_holds(&cluster.server().daemon.log(), &[r#""cause":"policy""#, r#""cause":"expired""#]);
    assert_eq!(cluster.gauge("mergegate_expired_fragments"), 1.);
}

#[test]
fn an_expiry_holds_across_a_restart_although_the_fragment_was_broken_and_its_annotation_dropped() {
    let mut cluster = Cluster::merging(json!({}));
    cluster.apply(&expiring(fragment("a/x", &role("app", "a")), 30)).ok();
    eventually_holds(|| cluster.status("a/x"), "Merged: until ");
    assert!(cluster.gauge("mergegate_next_expiry_timestamp_seconds") > 1.7e9);
    cluster.server = None;
    cluster.remove_webhooks();
    cluster.api.put(&fragment("a/x", "- oops: [")).unwrap();
    cluster.start(&[]);
    eventually(|| cluster.roles(), NODE);
}

#[test]
fn names_are_judged_again_when_a_binding_changes() {
    let cluster = Cluster::merging(json!({"policy": {"bindings": "Deny"}}));
    cluster.merge_app();
    eventually(|| cluster.status("a/x"), "Merged");
    cluster.api.create(&binding("ops", "a", "cluster-admin")).unwrap();
    eventually_holds(|| cluster.status("a/x"), "an admin in effect");
    eventually_holds(|| cluster.api.get(MAIN)["status"]["notes"].to_string(), "a/x mapRoles line 1");
    cluster.apply(&fragment("a/y", &role("more", "a"))).denied("an admin in effect");
    assert!(cluster.roles().contains("role/app"));

    cluster.api.delete(&path(&binding("ops", "", ""))).unwrap();
    eventually(|| cluster.status("a/x"), "Merged");
}

#[test]
fn without_the_right_to_read_bindings_everything_else_works_and_the_status_says_so() {
    let mut cluster = Cluster::installed("deploy");
    let mut own = cluster.api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/mergegate");
    own["rules"].as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "rbac.authorization.k8s.io");
    cluster.api.put(&own).unwrap();
    cluster.start(&[]);
    cluster.merge_aws_auth(json!({"policy": {"bindings": "Deny"}}));
    cluster.merge_app();
    eventually_holds(|| cluster.api.get(MAIN)["status"]["notes"].to_string(), "roles or bindings cannot be read");
    eventually_holds(|| cluster.condition(MAIN, "Synced"), "True");
}

#[test]
fn a_forged_status_is_corrected_and_a_former_fragment_loses_its_own() {
    let cluster = Cluster::with_app();
    eventually(|| cluster.status("a/x"), "Merged");
    cluster.kubectl("annotate -n a configmap x --overwrite mergegate.io/status=Expired", "").ok();
    eventually(|| cluster.status("a/x"), "Merged");
    cluster.kubectl("label -n a configmap x cmmc.k8s.cash.app/merge-", "").ok();
    eventually(|| cluster.status("a/x"), "");
}

#[test]
fn the_tenant_role_lets_a_namespaces_admin_merge_its_own_objects() {
    let mut cluster = Cluster::running();
    cluster.aggregate_roles();
    cluster.kubectl("create rolebinding own -n a --clusterrole=admin --user=lead", "").ok();
    let own = custom("MergeTarget", "a/t", json!({"target": "out", "data": {"k": {"init": "x"}}}));
    assert_holds(&cluster.apply_as("lead", &own).err, &["cannot get resource \"mergetargets\""]);
    cluster.kubectl("apply -k deploy/tenant-role", "").ok();
    eventually(|| cluster.apply_as("lead", &own).code, 0);
    eventually(|| cluster.text("a/out", "k"), "x");
}
