//! What `explain`, `diff` and `check` say about roles and bindings, to auditors and to tenants.

use serde_json::{Value, json};

use crate::harness::*;

fn mapping(role: &str, username: &str, group: &str) -> Value {
    json!({"rolearn": arn(role), "username": username, "groups": [group]})
}

fn to_subject(binding: Value, subject: Value) -> Value {
    with(binding, json!({"subjects": [subject]}))
}

/// Four admins, of whom only one is in system:masters, and two who are none.
fn company() -> Vec<Value> {
    let roles = json!([
        mapping("root", "root", "system:masters"),
        mapping("ops", "ops", "system-editors"),
        mapping("sso", "{{SessionName}}", "nothing"),
        mapping("ci", "ci", "builders"),
        mapping("dev", "dev", "devs"),
        mapping("viewer", "viewer", "viewers"),
    ]);
    vec![
        aws_auth(&roles.to_string()),
        binding("kube-system/editors", "system-editors", "cluster-admin"),
        to_subject(binding("founder", "", "cluster-admin"), json!({"kind": "User", "name": "founder"})),
        binding("b/builders", "builders", "cluster-admin"),
        to_subject(
            binding("deployer", "", "cluster-admin"),
            json!({"kind": "ServiceAccount", "namespace": "b", "name": "deployer"}),
        ),
        binding("a/devs", "devs", "cluster-admin"),
        binding("viewers", "viewers", "view"),
    ]
}

fn on_files(arguments: &str, objects: Vec<Value>) -> Ran {
    mergegate(&arguments.split(' ').collect::<Vec<_>>(), list(objects).to_string())
}

#[test]
fn admins_are_listed_with_their_paths() {
    let out = on_files("explain --admins -f -", company()).ok().out;
    assert_holds(
        &out,
        &[
            "group system:masters",
            "group system-editors: RoleBinding kube-system/editors to ClusterRole cluster-admin, which may do anything in kube-system",
            "username founder: ClusterRoleBinding founder",
            "may act as the ServiceAccount b/deployer",
        ],
    );
    assert_eq!(out.matches("arn:aws").count(), 4);
}

#[test]
fn a_callers_bindings_and_idle_groups_are_shown() {
    let explain = |role: &str| {
        on_files(&format!("explain -f - arn:aws:sts::111122223333:assumed-role/{role}/dev1"), company()).ok().out
    };
    assert_holds(&explain("dev"), &["bound:    group devs: RoleBinding a/devs to ClusterRole cluster-admin\n"]);
    assert!(explain("sso").contains("the group nothing is bound to nothing") && !explain("sso").contains("admin:"));
}

#[test]
fn diff_marks_a_binding_that_makes_a_mapped_role_an_admin() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().join("base.json");
    std::fs::write(&base, list(company()).to_string()).unwrap();
    let head = [company(), vec![binding("oops", "viewers", "edit")]].concat();
    let diff = on_files(&format!("diff -o json --from {} -", base.display()), head);
    let changes = diff.json()["changes"].as_array().unwrap().clone();
    assert_eq!(
        (diff.code, changes.len(), &changes[0]["subject"], &changes[0]["alarm"]),
        (1, 1, &json!(arn("viewer")), &json!("privileged"))
    );
    assert_holds(&changes[0]["adminPaths"].to_string(), &["ClusterRoleBinding oops"]);
}

#[test]
fn diff_shows_a_later_end_and_a_looser_policy() {
    let folder = tempfile::tempdir().unwrap();
    let files = |mode: &str, seconds| {
        let policy =
            json!({"mode": mode, "teams": [{"name": "t", "namespaces": ["a"], "maxLifetime": format!("{seconds}s")}]});
        vec![
            target(json!({"policy": policy})),
            source("mapRoles"),
            expiring(fragment("a/x", &role("app", "a")), seconds),
        ]
    };
    let base = folder.path().join("base.json");
    std::fs::write(&base, list(files("Enforce", 3600)).to_string()).unwrap();
    let out = on_files(&format!("diff --from {} -", base.display()), files("Audit", 7200)).out;
    assert_holds(
        &out,
        &[
            "spec.policy.mode  LOOSENED",
            "spec.policy.teams.t.maxLifetime  LOOSENED",
            &format!("~ {}", arn("app")),
            "; until 20",
        ],
    );
}

#[test]
fn check_judges_names_by_the_bindings_among_the_files() {
    let objects = vec![
        target(json!({"policy": {"bindings": "Deny"}})),
        source("mapRoles"),
        fragment("a/x", &role("app", "ops")),
        binding("ops", "ops", "admin"),
    ];
    let ran = on_files("check -", objects);
    assert_eq!(ran.code, 1);
    assert_holds(&ran.out, &["error[admin-name]"]);
}

#[test]
fn an_unquoted_time_in_a_file_is_read_as_kubectl_reads_it() {
    let manifest = |time: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: x\n  annotations:\n    mergegate.io/expires: {time}\ndata:\n  mapRoles: '[]'\n"
        )
    };
    assert_eq!(mergegate(&["check", "--strict", "-"], manifest("2999-01-08T17:00:00+01:00")).ok().out, "");
    assert_holds(
        &mergegate(&["check", "-"], manifest("2999-01-08")).out,
        &["error[invalid-expiry]", "2999-01-08T17:00:00Z"],
    );
}

#[test]
fn the_auditors_role_is_enough_and_reads_no_secret() {
    let cluster = Cluster::with_app();
    cluster.api.create(&binding("ops", "a", "cluster-admin")).unwrap();
    let auditor = cluster.service_account("auditor");
    cluster
        .kubectl(
            "create clusterrolebinding auditor --clusterrole=mergegate-auditor --serviceaccount=default:auditor",
            "",
        )
        .ok();
    let admins = cluster.run("explain --admins", "").ok().out;
    assert_holds(&admins, &["role/app   a/x mapRoles"]);
    eventually(|| cluster.run(&format!("explain --admins {auditor}"), "").out, admins);
    assert_holds(&cluster.run(&format!("check --cluster {auditor}"), "").ok().out, &["warning[admin-name]"]);
    assert_holds(
        &cluster.run(&format!("diff {auditor} -"), &fragment("a/y", &role("more", "a")).to_string()).out,
        &["PRIVILEGED", "admin: group a"],
    );
    assert_eq!(
        cluster
            .kubectl("auth can-i list secrets -n mergegate-system --as=system:serviceaccount:default:auditor", "")
            .out,
        "no\n"
    );
}

#[test]
fn a_tenant_explains_its_own_namespace_with_rights_only_there() {
    let cluster = Cluster::with_app();
    cluster.remove_webhooks();
    cluster.apply(&fragment("a/bad", &role("root", "system:masters"))).ok();
    let tenant = cluster.service_account("tenant");
    cluster.api.grant(
        "system:serviceaccount:default:tenant",
        Some("a"),
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]),
    );
    let explain = |more: &str| cluster.run(&format!("explain -n a {tenant}{more}"), "");
    eventually_holds(|| explain("").out, "a/x mapRoles (Merged)");
    eventually_holds(|| explain("").out, "note: a/bad: Rejected: a/bad mapRoles line 4");
    assert_eq!([explain(&format!(" {}", arn("app"))).code, explain(&format!(" {}", arn("root"))).code], [0, 1]);
    assert_eq!(cluster.run(&format!("explain {tenant}"), "").code, 2);
}

#[test]
fn a_user_under_a_key_that_nothing_reads_is_not_called_mapped() {
    let cluster = Cluster::with_app();
    let user = "arn:aws:iam::111122223333:user/kim";
    let users = format!("- {{userarn: {user}, username: kim, groups: [a]}}");
    let both = with(fragment("a/x", &role("app", "a")), json!({"data": {"mapUsers": users}}));
    cluster.apply(&both).warned("no MergeSource that selects this object reads its key \"mapUsers\"");
    eventually(|| cluster.status("a/x"), "Partial: no MergeSource reads mapUsers; the rest is Merged");
    let explain = |caller: &str| cluster.run(&format!("explain -n a {caller}"), "").code;
    assert_eq!([explain(user), explain(&arn("app"))], [1, 0]);
}

#[test]
fn a_tenant_is_not_told_that_another_namespaces_role_is_unmapped() {
    let cluster = Cluster::with_app();
    let out = cluster.run(&format!("explain -n b {}", arn("app")), "").out;
    assert_holds(&out, &["is in no fragment in b\n", "another namespace may map it"]);
}

#[test]
fn a_tenant_is_told_of_a_changed_suffix() {
    let cluster = Cluster::merging(json!({}));
    cluster.apply(&fragment("a/x", &role("AWSReservedSSO_Dev_00aa", "a"))).ok();
    let out = cluster.run(&format!("explain -n a {}", arn("AWSReservedSSO_Dev_11bb")), "").out;
    assert_holds(&out, &["Dev_00aa is for the same permission set"]);
}

#[test]
fn a_tenant_is_told_of_a_group_that_no_binding_of_its_own_names() {
    let cluster = Cluster::with_app();
    let is_noted = || cluster.run("explain -n a", "").out.contains("no RoleBinding in a names the group a");
    assert!(is_noted());
    cluster.kubectl("create rolebinding edit -n a --clusterrole=edit --group=a", "").ok();
    assert!(!is_noted());
}

#[test]
fn a_diff_names_the_cluster() {
    let cluster = Cluster::with_app();
    let out = cluster.run("diff -", &fragment("a/x", "[]").to_string()).out;
    assert_eq!(out.lines().next(), Some("In the cluster local: 1 principal loses all access"));
}

#[test]
fn a_tenant_is_not_told_that_a_broken_fragments_role_is_unmapped() {
    let cluster = Cluster::with_app();
    cluster.remove_webhooks();
    cluster.apply(&fragment("a/x", "- oops: [")).ok();
    eventually_holds(|| cluster.status("a/x"), "Rejected");
    assert_holds(&cluster.run(&format!("explain -n a {}", arn("app")), "").out, &["may still be mapped"]);
}

#[test]
fn an_entry_that_a_suspension_keeps_is_not_called_foreign() {
    let cluster = Cluster::with_app();
    cluster.apply(&target(json!({"suspend": true, "policy": {"deniedArns": [arn("app")]}}))).ok();
    let out = cluster.run(&format!("explain {}", arn("app")), "").out;
    assert_holds(&out, &["is mapped", "the fragment a/x mapRoles", "suspended"]);
}
