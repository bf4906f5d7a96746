//! Permission sets by name, and timed additions to them.

use super::*;

const SUFFIX: &str = "0123456789abcdef";
const TEAM: &str = "examples/on-call/team.yaml";

/// The account has so many other permission sets that the list takes pages.
fn in_account(account: &'static str, suffix: &str) -> (Both, String) {
    let mut both = Both::beside(Cluster::installed("deploy"));
    both.eks.state().account = account;
    (0..150).for_each(|n| _ = both.eks.state().assign(&format!("Other{n}"), suffix));
    both.eks.state().assign("Payments_Admin", suffix);
    let role = both.eks.state().assign("Payments", suffix);
    both.start();
    (both, role)
}

/// The groups of the one role that can log in beside the nodes.
fn login(both: &Both) -> Option<(String, Vec<String>)> {
    let mut logins = both.logins().into_iter().filter(|(arn, _)| !arn.ends_with("/node"));
    let only = logins.next().filter(|_| logins.next().is_none());
    only.map(|(arn, groups)| (arn, Vec::from_iter(groups)))
}

#[test]
fn one_file_gives_the_right_role_in_each_account_follows_it_and_is_revoked_while_iam_is_down() {
    let accounts =
        [("111122223333", SUFFIX, json!({})), ("444455556666", "aaaabbbbccccdddd", json!({"accessEntries": "Only"}))];
    for (account, suffix, spec) in accounts {
        let (mut both, role) = in_account(account, suffix);
        both.cluster.merge_aws_auth(spec);
        assert_eq!(both.count("ListRoles"), 0);
        let team = std::fs::read_to_string(xtask::root().join(TEAM)).unwrap().replace("aws-auth-map-roles", "mapRoles");
        both.cluster.kubectl("apply -f -", team).warned("has yet to be looked up");
        eventually(|| login(&both), Some((role, vec!["payments".to_owned()])));

        let role = both.eks.state().assign("Payments", "ffff0000ffff0000");
        eventually(|| login(&both), Some((role.clone(), vec!["payments".to_owned()])));
        eventually_holds(|| both.cluster.server().daemon.log(), r#""cause":"permissionSet""#);
        eventually(|| both.cluster.status("payments/roles"), "Merged");

        both.fail("ListRoles", Fault::ServerError, usize::MAX);
        both.fail("GetRole", Fault::ServerError, usize::MAX);
        both.start();
        eventually_holds(|| both.status("notes"), "IAM failed on iam:ListRoles");
        assert_eq!(login(&both), Some((role, vec!["payments".to_owned()])));
        both.cluster.kubectl("delete -n payments configmap roles", "").ok();
        eventually(|| both.logins().len() + both.eks.state().entries.len(), 1);
    }
}

#[test]
fn a_grant_falls_back_in_both_stores_although_the_server_was_down_at_its_end() {
    let (mut both, role) = in_account("111122223333", SUFFIX);
    both.cluster.kubectl("apply -f examples/on-call", "").ok();
    let mirror = json!({"spec": {"accessEntries": "Mirror"}});
    both.cluster
        .kubectl("patch -n kube-system mergetarget kube-system-aws-auth --type=merge --patch-file=/dev/stdin", mirror)
        .ok();
    eventually_holds(|| both.eks.state().summary(), "[payments]");
    let grant = both.run("grant Payments -n payments --group payments:on-call --for 6s --reason INC-7", "").ok().out;
    assert_eq!(both.cluster.kubectl("apply -f -", grant).ok().err, "");
    let granted = std::time::Instant::now();
    eventually_holds(|| both.eks.state().summary(), "[payments,payments:on-call]");
    eventually(|| both.cluster.server().daemon.log().matches(r#""reason":"INC-7""#).count(), 2);
    assert_holds(&both.run("export access-entries", "").ok().out, &["exists already"]);

    both.cluster.server = None;
    eventually(|| granted.elapsed().as_secs() >= 6, true);
    both.start();
    eventually(|| login(&both), Some((role, vec!["payments".to_owned()])));
    eventually(|| both.cluster.roles().contains("on-call"), false);
}

#[test]
fn a_thousand_names_cost_no_more_calls_than_one() {
    let mut both = Both::beside(Cluster::installed("deploy"));
    both.cluster.start_with(|command| both.eks.configure(command));
    both.cluster.merge_aws_auth(json!({"policy": {"maxBytesPerNamespace": 200_000}}));
    let started = std::time::Instant::now();
    for part in 0..4 {
        let text: String = (0..250).map(|n| format!("- {{permissionSet: S{part}x{n}, username: u}}\n")).collect();
        let name = format!("a/x{part}");
        both.cluster.api.put(&fragment(&name, &text)).unwrap();
        eventually_holds(|| both.cluster.status(&name), "has no role for it");
    }
    assert!(both.count("ListRoles") as u64 <= 1 + started.elapsed().as_secs() / 30);
}

#[test]
fn without_aws_check_and_diff_go_by_the_name_and_render_and_export_leave_it_out() {
    let policy = "examples/on-call/policy.yaml";
    mergegate(&["check", "--strict", "examples/on-call"], "").ok();
    let grant = |arguments: &str| {
        mergegate(&[&["grant", "Payments"], &Vec::from_iter(arguments.split(' '))[..]].concat(), "").ok().out
    };
    let checked = |grant: String| mergegate(&["check", "--strict", "examples/on-call", "-"], grant);
    checked(grant("-n payments-approvals --group prod-admin --for 1h")).ok();
    assert_holds(&checked(grant("-n payments --group payments:on-call --for 9h")).out, &["would pass"]);
    assert_holds(&checked(grant("-n other --group other --for 1h")).out, &["reserved for the team"]);

    assert_holds(
        &mergegate(&["diff", "--from", policy, "examples/on-call"], "").out,
        &["+ permission set Payments, whose role is not known"],
    );
    let raised = mergegate(
        &["diff", "--from", "examples/on-call", "examples/on-call", "-"],
        grant("-n payments-approvals --group prod-admin --for 1h"),
    );
    assert_holds(&raised.out, &["PRIVILEGED", "prod-admin until"]);
    assert_holds(
        &mergegate(&["explain", "Payments", "examples/on-call"], "").ok().out,
        &["the permission set Payments is mapped"],
    );

    let rendered = mergegate(&["render", "examples/on-call"], "").ok();
    assert!(rendered.err.contains("\"Payments\" is left out") && !rendered.out.contains("Payments"), "{rendered:?}");
    let exported = mergegate(&["export", "access-entries", "-f", "examples/on-call"], "");
    assert_holds(&(exported.out + &exported.err), &["Not carried over: \"Payments\""]);
}

#[test]
fn export_leaves_an_added_group_out() {
    let addition =
        expiring(fragment("a/grant", &json!([{"rolearn": arn("app"), "groups": ["on-call"]}]).to_string()), 600);
    let files = list([fragment("a/x", &role("app", "a")), addition]);
    let exported = mergegate(&["export", "access-entries", "-f", "-"], files.to_string()).ok();
    assert_holds(&exported.out, &["role/app", "the group \"on-call\" is left out"]);
    assert_eq!(exported.out.matches("on-call").count(), 1);
}

#[test]
fn each_grant_has_a_name_of_its_own_and_a_slip_is_refused() {
    let grant = |principal: &str, more: &[&str]| {
        mergegate(&[&["grant", principal, "-n", "a", "--group", "g"], more].concat(), "")
    };
    let fragment = |principal: &str| {
        serde_yaml::from_str::<serde_json::Value>(&grant(principal, &["--for", "4h"]).ok().out).unwrap()
    };
    assert_ne!(fragment("Payments")["metadata"]["name"], fragment("Payments")["metadata"]["name"]);
    assert_holds(&fragment("arn:aws:sts::111122223333:assumed-role/dev/kim").to_string(), &[&arn("dev")]);
    assert_holds(&fragment("arn:aws:iam::111122223333:user/kim").to_string(), &["aws-auth-map-users", "userarn"]);
    for (principal, more, says) in [
        ("Payments", &["--for", "4"][..], "with its unit"),
        ("Payments", &["--for", "4h", "--group", "a,b"], "once for each"),
        ("role/dev", &["--for", "4h"], "not an ARN"),
        ("AWSReservedSSO_Payments_0123456789abcdef", &["--for", "4h"], "write Payments"),
    ] {
        let refused = grant(principal, more);
        assert!(refused.code == 2 && refused.err.contains(says), "{refused:?}");
    }
}
