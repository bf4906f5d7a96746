//! The access review, and finding a principal by its names.

use serde_json::json;

use super::*;

const TRICKY: &str = "=1+1<script>alert(1)</script>";

fn files() -> String {
    let reason = json!({"metadata": {"annotations": {"mergegate.io/reason": TRICKY}}});
    let session = entry(&arn("b-used"), "b:{{SessionName}}", "bound");
    let objects = [
        aws_auth(NODE),
        with(fragment("a/x", &role("a-idle", "idle")), reason),
        fragment("b/x", &session),
        fragment("c/x", &role("z-admin", "strong")),
        binding("bound", "bound", "view"),
        binding("strong", "strong", "cluster-admin"),
        object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "cluster-admin",
            json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}),
        ),
    ];
    list(objects).to_string()
}

fn report(flags: &[&str]) -> Ran {
    mergegate(&[&["report", "-f", "-"], flags].concat(), files()).ok()
}

#[test]
fn admins_and_problems_come_first() {
    let rows = brief(&report(&["-o", "json"]).json(), &["principal", "admin", "origin", "team"]);
    assert_eq!(
        rows,
        ["z-admin true fragment c", "a-idle false fragment a", "b-used false fragment b", "node false foreign null"]
    );
}

#[test]
fn a_tenants_text_is_no_formula_and_no_markup() {
    assert_holds(&report(&["-o", "csv"]).out, &[&format!(",'{TRICKY},")]);
    let page = report(&["-o", "html"]).out;
    assert!(page.contains("=1+1&lt;script&gt;") && !page.contains("<script"), "{page}");
}

#[test]
fn every_form_says_what_was_not_seen() {
    for form in ["table", "json", "csv", "html"] {
        assert_holds(&report(&["-o", form]).out, &["AWS was not asked"]);
    }
}

#[test]
fn only_a_granted_login_counts_as_being_seen() {
    let line = |time: &str, message: &str, name: &str| {
        let text = format!(
            r#"time="2026-03-02T{time}:00Z" level=info msg="{message}" arn="{}" path=/authenticate"#,
            arn(name)
        );
        json!({"message": text}).to_string() + "\n"
    };
    let log = [
        line("09:00", "STS response", "a-idle"),
        line("11:00", "access granted", "B-Used"),
        line("10:00", "access granted", "b-used"),
        line("12:00", "access denied", "stranger"),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log.concat()).unwrap();
    let review = report(&["-o", "json", "--logins", file.path().to_str().unwrap()]).json();
    assert_eq!(
        brief(&review, &["principal", "lastSeen"]),
        ["z-admin null", "a-idle null", "node null", "b-used 2026-03-02T11:00:00Z"]
    );
    assert_holds(&review["rows"][2]["problems"].to_string(), &["not seen since 2026-03-02T09:00:00Z"]);
    assert_eq!(review["refused"][0]["principal"], arn("stranger"));
}

#[test]
fn saved_reports_are_shown_together() {
    let folder = tempfile::tempdir().unwrap();
    let saved = report(&["-o", "json"]).out;
    let paths = ["prod", "test"].map(|name| {
        let path = folder.path().join(name);
        std::fs::write(&path, saved.replace("\"files\"", &format!("\"{name}\""))).unwrap();
        path.to_str().unwrap().to_owned()
    });
    let fleet = mergegate(&["report", &paths[0], &paths[1], "-o", "json"], "").ok().json();
    assert_eq!(brief(&fleet, &["cluster", "principal"])[..3], ["prod z-admin", "test z-admin", "prod a-idle"]);
    assert_holds(&fleet["notes"].to_string(), &["test: AWS was not asked"]);
}

#[test]
fn the_auditors_role_is_enough_for_the_same_rows() {
    let cluster = Cluster::with_app();
    cluster.apply(&binding("strong", "a", "cluster-admin")).ok();
    let auditor = cluster.service_account("auditor");
    cluster
        .kubectl("create clusterrolebinding audit --clusterrole=mergegate-auditor --serviceaccount=default:auditor", "")
        .ok();
    let rows = |flags: &str| {
        brief(&cluster.run(&format!("report -o json{flags}"), "").ok().json(), &["principal", "admin", "fragments"])
    };
    assert_eq!(rows("")[0], r#"app true ["a/x mapRoles"]"#);
    eventually(|| cluster.run(&format!("report {auditor}"), "").code, 0);
    assert_eq!(rows(&format!(" {auditor}")), rows(""));
}

#[test]
fn explain_finds_principals_by_group_or_username() {
    for (flag, name, found) in [("--group", "strong", 1), ("--username", "b:kim", 1), ("--username", "kim", 0)] {
        let ran = mergegate(&["explain", "-f", "-", "-o", "json", flag, name], files());
        assert_eq!((ran.json()["mappings"].as_array().unwrap().len(), ran.code == 0), (found, found > 0), "{name}");
    }
}

#[test]
fn explains_json_has_the_caveats() {
    let ran = mergegate(&["explain", "-f", "-", "-o", "json", "--eks-cluster", "prod"], files()).ok();
    assert_holds(&ran.json()["notes"].to_string(), &["access entries are left out", "idle is bound to nothing"]);
}
