//! What the commands say with `--eks-cluster`. No server runs.

use std::time::SystemTime;

use serde_json::json;
use xtask::fake_eks::{Entry, Fault};

use super::Both;
use crate::harness::*;

/// The node role and `app` are in aws-auth, and each has its access entry.
fn ready_to_move() -> Both {
    let both = Both::beside(Cluster::with_crds());
    both.cluster.api.put(&aws_auth(&(NODE.to_owned() + &role("app", "a")))).unwrap();
    both.eks.state().entries.extend([(arn("node"), Entry::for_nodes()), (arn("app"), Entry::new("app", &["a"]))]);
    both
}

fn with_case(name: &str) -> Both {
    let both = Both::beside(Cluster::with_crds());
    both.cluster.kubectl(&format!("apply -f tests/cases/files/{name}.yaml"), "").ok();
    both
}

#[test]
fn every_command_refuses_another_clusters_name() {
    let both = ready_to_move();
    assert_holds(&both.run("parity", "").ok().out, &["cluster/test", "Safe"]);
    both.eks.state().certificate.clear();
    for command in ["parity", "explain", "check --cluster", "export access-entries"] {
        let ran = both.run(command, "");
        assert_eq!((ran.code, &*ran.out), (2, ""), "{ran:?}");
        assert_holds(&ran.err, &["is not the cluster that Kubernetes calls reach"]);
    }
    both.run("parity --eks-skip-identity-check", "").ok();
}

#[test]
fn the_endpoint_alone_shows_which_cluster_it_is() {
    let both = ready_to_move();
    both.eks.state().certificate.clear();
    both.eks.state().endpoint = format!("https://127.0.0.1:{}", both.cluster.plane.port);
    both.run("parity", "").ok();
}

#[test]
fn behind_a_proxy_the_clusters_own_ca_shows_which_it_is() {
    let both = ready_to_move();
    // The kubeconfig has another CA, as it would for a proxy.
    let own = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";
    both.eks.state().certificate = own.into();
    both.cluster.api.put(&config_map("kube-system/kube-root-ca.crt", json!({"ca.crt": own}))).unwrap();
    both.run("parity", "").ok();
}

#[test]
fn parity_is_not_safe_if_iam_does_not_answer() {
    for fault in [Fault::Forbid, Fault::Throttle] {
        let both = ready_to_move();
        both.fail("GetRole", fault, usize::MAX);
        let ran = both.run("parity --output=json", "");
        assert_eq!((ran.code, &ran.json()["safe"]), (2, &json!(false)));
        assert_holds(&ran.json()["unchecked"].to_string(), &["role/app", "iam:GetRole"]);
    }
}

#[test]
fn parity_names_a_role_that_was_made_again() {
    let both = ready_to_move();
    let later = SystemTime::now() + std::time::Duration::from_secs(2);
    both.eks.state().roles.insert("app".into(), Some((arn("app"), later)));
    let ran = both.run("parity", "");
    assert_eq!(ran.code, 1);
    assert_holds(&ran.out, &["role/app", "made again"]);
}

#[test]
fn parity_names_a_role_in_another_account_as_not_checked() {
    let both = ready_to_move();
    let other = role("app", "a").replace("111122223333", "444455556666");
    both.cluster.api.call("PATCH", AWS_AUTH, &json!({"data": {"mapRoles": other}})).unwrap();
    both.eks.state().entries.insert(arn("app").replace("111122223333", "444455556666"), Entry::new("app", &["a"]));
    let out = both.run("parity", "").ok().out;
    assert_holds(&out, &["444455556666:role/app", "not checked: it is in another account"]);
    assert!(!out.contains("Safe"), "{out}");
}

#[test]
fn a_node_entry_of_the_wrong_type_fails_parity_and_draws_a_warning() {
    let both = with_case("node-entry-type");
    both.eks.state().entries.insert(arn("windows"), Entry::for_nodes());
    let ran = both.run("parity", "");
    assert_eq!(ran.code, 1);
    assert_holds(&ran.out, &["of the type EC2_WINDOWS"]);
    assert_holds(&both.run("check --cluster", "").out, &["overridden", "role/windows"]);
}

#[test]
fn export_leaves_out_an_entry_that_exists() {
    let both = with_case("export-existing");
    both.eks.state().entries.insert(arn("workers"), Entry::for_nodes());
    let out = both.run("export access-entries --output terraform", "").ok().out;
    assert_holds(&out, &["role/workers\": its access entry exists already", "role/ops", "\"test\""]);
    assert_eq!(out.matches("resource \"aws_eks_access_entry\"").count(), 1);
}

#[test]
fn export_takes_a_roles_path_from_iam() {
    let both = with_case("export-known-path");
    both.eks.state().roles.insert("builder".into(), Some((arn("service-role/builder"), SystemTime::UNIX_EPOCH)));
    assert_holds(
        &both.run("export access-entries", "").ok().out,
        &["principalARN: arn:aws:iam::111122223333:role/service-role/builder"],
    );
}

/// Runs `parity` with no credentials but those of a profile, whose token is in `cache`.
fn parity_with_profile(both: &Both, profile: &str, (cache, token): (&str, serde_json::Value)) -> Ran {
    let home = tempfile::tempdir().unwrap();
    let cache = home.path().join(".aws").join(cache);
    std::fs::create_dir_all(cache.parent().unwrap()).unwrap();
    std::fs::write(cache, token.to_string()).unwrap();
    std::fs::write(home.path().join(".aws/config"), format!("[default]\n{profile}")).unwrap();
    let mut command = mergegate_command(&["parity"]);
    both.eks.configure(command.env("KUBECONFIG", both.cluster.plane.kubeconfig()).env("HOME", home.path()));
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    Ran::of(command, "")
}

#[test]
fn a_command_uses_an_identity_center_profile() {
    let both = ready_to_move();
    let profile = "sso_start_url = https://sso.example\nsso_region = us-east-1\nsso_account_id = 111122223333\nsso_role_name = Auditor\n";
    // The file is named after the SHA-1 of the start URL.
    let cache = "sso/cache/bbbbf962e4811fc6b79fc75e9d174bfa327501b5.json";
    parity_with_profile(&both, profile, (cache, json!({"accessToken": "t", "expiresAt": "2100-01-01T00:00:00Z"}))).ok();
    assert!(both.count("GetRoleCredentials") > 0);
}

#[test]
fn a_command_uses_a_session_from_aws_login() {
    let credentials = json!({"accessKeyId": "a", "secretAccessKey": "s", "sessionToken": "t", "accountId": "111122223333", "expiresAt": "2100-01-01T00:00:00Z"});
    let token = json!({"accessToken": credentials, "tokenType": "aws_sigv4", "refreshToken": "r", "idToken": "i", "clientId": "c", "dpopKey": "k"});
    // The file is named after the SHA-256 of the session's name.
    let cache = "login/cache/beaf5e3d7cb90c89a9c013960135e4a3cf8006d50e3f9f4dca33a455abf0d73f.json";
    parity_with_profile(&ready_to_move(), "login_session = arn:aws:iam::111122223333:user/kim\n", (cache, token)).ok();
}
