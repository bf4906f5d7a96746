//! The operator's commands, from a hand-kept aws-auth to access entries.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::*;

const MESSY_ROLES: &str = r#"# kept by hand
- {rolearn: "arn:aws:iam::111122223333:role/node", username: "system:node:{{EC2PrivateDNSName}}", groups: [system:nodes, system:bootstrappers, extra]}
- roleARN: arn:aws:iam::111122223333:role/Admin
  username: admin:{{SessionName}}
  groups: [system:masters]
- &dev {rolearn: "arn:aws:iam::111122223333:role/dev", username: "{{SessionNameRaw}}", groups: [dev], note: old}
- *dev
- {rolearn: "arn:aws:iam::111122223333:role/ci/deployer", username: deployer, groups: [ci]}
- {rolearn: "arn:aws:iam::111122223333:role/twice", username: twice, groups: [first]}
- {rolearn: "arn:aws:iam::111122223333:role/twice", username: twice, groups: [last]}
- {username: nobody}
"#;

fn messy() -> Value {
    let users = r#"[{"userarn": "arn:aws:iam::111122223333:user/staff/u1", "username": "u1 \"%\\", "groups": ["system:monitoring", "ops"]}]"#;
    config_map(
        "kube-system/aws-auth",
        json!({"mapRoles": MESSY_ROLES, "mapUsers": users, "mapAccounts": "- '012345671234'"}),
    )
}

/// As the authenticator builds it: by ARN in lower case, the last winning.
pub fn effective(data: &Value) -> BTreeMap<String, Value> {
    let entries = ["mapRoles", "mapUsers", "mapAccounts"]
        .into_iter()
        .flat_map(|key| serde_yaml::from_str::<Vec<Value>>(data[key].as_str().unwrap()).unwrap());
    let keyed = |entry: Value| {
        Some((
            ["rolearn", "roleARN", "userarn"]
                .iter()
                .find_map(|field| entry[field].as_str())
                .or(entry.as_str())?
                .to_lowercase(),
            json!([entry["username"], entry["groups"]]),
        ))
    };
    entries.filter_map(keyed).collect()
}

fn with_messy_aws_auth() -> Cluster {
    let cluster = Cluster::bare();
    cluster.api.create(&messy()).unwrap();
    cluster
}

/// Installs mergegate, and applies what `split` prints.
fn adopt(cluster: &mut Cluster) {
    let split = cluster.run("split", "").ok();
    cluster.plane.install("deploy", cluster.port).unwrap();
    cluster.start(&[]);
    cluster.kubectl("apply -f -", &split.out).ok();
    eventually(|| cluster.run("explain", "").ok().out.matches("kube-system/aws-auth-entry-").count(), 4);
    eventually(|| cluster.roles().matches("role/dev").count(), 1);
}

fn adopted() -> Cluster {
    let mut cluster = Cluster::with_crds();
    cluster.api.create(&messy()).unwrap();
    adopt(&mut cluster);
    cluster
}

fn roles(name: &str, text: &str) -> Value {
    labelled(config_map(name, json!({"mapRoles": text})), json!({"cmmc.k8s.cash.app/merge": "aws-auth-map-roles"}))
}

fn team() -> Value {
    roles("a/x", &format!("- {{rolearn: '{}', username: 'a:{{{{SessionName}}}}', groups: [a]}}", arn("teams/a/app")))
}

/// Adopted, with a team's fragment and one that got past the webhook.
fn in_use() -> Cluster {
    let cluster = adopted();
    cluster.apply(&team()).ok();
    cluster.remove_webhooks();
    cluster.apply(&roles("b/x", &role("rejected", "system:masters"))).ok();
    eventually_holds(|| cluster.roles(), "role/app");
    cluster
}

#[test]
fn an_audit_finds_what_is_wrong_with_a_hand_kept_aws_auth() {
    let cluster = with_messy_aws_auth();
    let audit = cluster.run("check --cluster --context=local", "");
    assert_eq!(audit.code, 1);
    assert_holds(
        &audit.out,
        &[
            "error[missing-arn]",
            "aws-auth mapRoles line 11",
            "warning[role-path]",
            "warning[shadowed]",
            "warning[unknown-field]",
        ],
    );
}

#[test]
fn split_leaves_out_what_it_cannot_take_over_safely() {
    let cluster = with_messy_aws_auth();
    let split = cluster.run("split", "").ok();
    assert_holds(
        &split.err,
        &[
            "role/node\" stays a foreign entry: node roles are left to EKS",
            "role/twice\" stays",
            "role/ci/deployer\" stays",
        ],
    );
    assert_eq!(cluster.run("split -", &messy().to_string()).out, split.out);
    assert_eq!(cluster.run("diff -", &split.out).ok().out, "");
}

#[test]
fn adopting_changes_nobodys_access_at_any_moment() {
    let mut cluster = with_messy_aws_auth();
    let versions = cluster.versions_of_aws_auth();
    adopt(&mut cluster);
    cluster.kubectl("annotate -n kube-system configmap aws-auth split=done", "").ok();
    let seen = versions
        .take_while(|version| version["metadata"]["annotations"]["split"].is_null())
        .inspect(|version| assert_eq!(effective(&version["data"]), effective(&messy()["data"])));
    assert!(seen.count() >= 2);

    // The entries were really handed over.
    cluster.kubectl("delete -n kube-system configmap aws-auth-entry-dev", "").ok();
    eventually(|| cluster.roles().contains("role/dev"), false);
}

#[test]
fn a_change_under_review_is_compared_with_the_cluster() {
    let cluster = adopted();
    let change = list([
        team(),
        roles("kube-system/aws-auth-entry-dev", &role("dev", "system:masters")),
        fragment_of("kube-system/aws-auth-entry-u1", "mapUsers", "[]"),
    ]);
    let (before, diff) = (cluster.api.get(AWS_AUTH), cluster.run("diff -", &change.to_string()));
    assert_eq!((diff.code, cluster.api.get(AWS_AUTH)), (1, before));
    assert_holds(
        &diff.out,
        &[
            &format!("+ {}\n", arn("app")),
            &format!("~ {}  PRIVILEGED", arn("dev")),
            "- arn:aws:iam::111122223333:user/staff/u1",
        ],
    );
    assert_holds(
        &cluster.run("check --cluster -", &roles("b/x", &role("twice", "b")).to_string()).out,
        &["not in allowedUsernames", "different, foreign entry"],
    );
    assert_eq!(cluster.run("diff -", &roles("b/x", &role("twice", "b")).to_string()).code, 2);
}

#[test]
fn explain_says_what_a_caller_becomes_or_why_not() {
    let cluster = in_use();
    let caller = |role: &str| {
        json!({"UserId": "AROA:x", "Account": "111122223333", "Arn": format!("arn:aws:sts::111122223333:assumed-role/{role}/dev@example.com")}).to_string()
    };
    for (role, code, says) in [
        ("app", 0, &["username: a:dev-example.com", "the fragment a/x mapRoles"][..]),
        ("DEV", 0, &["username: dev@example.com", "aws-auth-entry-dev"]),
        ("twice", 0, &["groups:   last", "a foreign entry", "groups first is shadowed"]),
        ("deployer", 1, &["has a role path"]),
        ("rejected", 1, &["rejected: b/x mapRoles line 4"]),
        ("admn", 1, &["nearest spelling is arn:aws:iam::111122223333:role/Admin"]),
    ] {
        let explained = cluster.run("explain -", &caller(role));
        assert_holds(&explained.out, says);
        assert_eq!(explained.code, code);
    }
    assert_holds(
        &cluster.run("explain arn:aws:iam::012345671234:user/anyone", "").ok().out,
        &["username: arn:aws:iam::012345671234:user/anyone"],
    );
}

#[test]
fn someone_who_may_not_read_secrets_gets_the_same_answer_and_is_told_what_it_rests_on() {
    let cluster = in_use();
    cluster.kubectl("create serviceaccount reader", "").ok();
    cluster.api.grant("system:serviceaccount:default:reader", None, json!([{"apiGroups": ["", "config.cmmc.k8s.cash.app"], "resources": ["configmaps", "namespaces", "mergetargets", "mergesources"], "verbs": ["list"]}]));
    let reader =
        cluster.plane.write_kubeconfig("reader", cluster.kubectl("create token reader", "").out.trim()).unwrap();
    let guessed = cluster.run(&format!("explain --kubeconfig={}", reader.display()), "").ok();
    assert_eq!((guessed.out, guessed.err.contains("cannot be read")), (cluster.run("explain", "").out, true));
}

#[test]
fn export_carries_over_what_it_can_and_notes_the_rest() {
    let cluster = in_use();
    let export = cluster.run("export access-entries --cluster-name=c --region=r", "").ok();
    assert_holds(
        &export.err,
        &[
            "mapAccounts has no equivalent",
            "extra group \"extra\"",
            "\"system:monitoring\" is reserved",
            "no colon before",
        ],
    );
    let admin = json!([{"policyARN": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", "accessScope": {"type": "cluster"}}]);
    let expected = json!([
        {"principalARN": arn("Admin"), "type": "STANDARD", "kubernetesUsername": "admin:{{SessionName}}", "accessPolicies": admin},
        {"principalARN": arn("teams/a/app"), "type": "STANDARD", "kubernetesUsername": "a:{{SessionName}}", "kubernetesGroups": ["a"]},
        {"principalARN": arn("dev"), "type": "STANDARD", "kubernetesGroups": ["dev"]},
        {"principalARN": arn("node"), "type": "EC2_LINUX"},
        {"principalARN": arn("twice"), "type": "STANDARD", "kubernetesUsername": "twice", "kubernetesGroups": ["last"]},
        {"principalARN": "arn:aws:iam::111122223333:user/staff/u1", "type": "STANDARD", "kubernetesUsername": "u1 \"%\\", "kubernetesGroups": ["ops"]},
    ]);
    assert_eq!(serde_yaml::from_str::<Value>(&export.out).unwrap()["accessConfig"]["accessEntries"], expected);
}

#[test]
fn users_text_stays_text_in_terraform_and_markdown() {
    let hostile = |group: &str| {
        aws_auth(&json!([{"rolearn": arn("a.b"), "username": "a\"\\${x}%{y}é", "groups": [group, "system:masters"]}, {"rolearn": arn("a-b"), "username": "u"}]).to_string())
    };
    let terraform = mergegate(&["export", "access-entries", "-o", "terraform", "-"], hostile("g").to_string()).ok().out;
    assert_holds(
        &terraform,
        &[
            r#"= "a\"\\\u0024{x}\u0025{y}\U000000e9""#,
            "\"role_a_b\" {",
            "aws_eks_access_entry.role_a_b_2.principal_arn",
        ],
    );

    let folder = tempfile::tempdir().unwrap();
    let secret = |values: &str| {
        [
            custom(
                "MergeTarget",
                "a/t",
                json!({"target": "t", "kind": "Secret", "data": {"v.yaml": {"init": values}}}),
            ),
            target(json!({})),
        ]
    };
    std::fs::write(folder.path().join("base.json"), list(secret("db: {password: before-1, gone: 1}")).to_string())
        .unwrap();
    let head = list(
        secret("db: {password: after-2}")
            .into_iter()
            .chain([source("mapRoles"), fragment("a/x", &role("app", "'|`[x](y)*'"))]),
    );
    let diff = |output: &str| {
        mergegate(&["diff", "--from", folder.path().to_str().unwrap(), "-o", output, "-"], head.to_string()).out
    };
    assert!(diff("text").ends_with("Secret a/t\n- v.yaml: db.gone\n~ v.yaml: db.password\n"), "{}", diff("text"));
    assert_holds(
        &diff("markdown"),
        &[
            "| added | <code>arn:aws:iam::111122223333:role/app</code> |  | <code>username app; groups &#124;&#96;&#91;x&#93;(y)&#42;</code> |",
        ],
    );
}

#[test]
fn check_writes_for_people_and_for_ci() {
    let folder = tempfile::tempdir().unwrap();
    let warning = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: x}}\ndata:\n  mapRoles: |\n    - rolearn: {}\n",
        arn("a")
    );
    std::fs::write(folder.path().join("a, b.yaml"), warning.clone() + "      \"100%\": \"\u{202e}\"\n").unwrap();
    let check = |flags: &[&str]| {
        let mut command = mergegate_command(&[&["check", "."], flags].concat());
        command.current_dir(folder.path());
        Ran::of(command, "").out
    };
    assert_holds(
        &check(&[]),
        &[
            "  --> ./a, b.yaml:7, default/x mapRoles\n   7 |       \"100%\": \"\\u{202e}\"\n     |       ^^^^^^^^^^^^^^^^^^\n",
            "1 error, 1 warning\n",
        ],
    );
    assert!(!check(&[]).contains('\x1b'));
    assert_holds(
        &check(&["-o", "github"]),
        &["::error file=a%2C b.yaml,line=7,title=unknown-field::default/x mapRoles: unknown field \"100%25\""],
    );
    assert_eq!(
        [&["check", "-"][..], &["check", "--strict", "-"]].map(|arguments| mergegate(arguments, &warning).code),
        [0, 1]
    );

    let mut metadata = std::process::Command::new(env!("CARGO"));
    metadata.args(["metadata", "--locked", "--format-version=1"]).current_dir(xtask::root());
    let packages = Ran::of(metadata, "").ok().json()["packages"].take();
    let holder = packages.as_array().unwrap().iter().find(|package| package["name"] == "serde-sarif").unwrap();
    let schema = std::fs::read(
        std::path::Path::new(holder["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json"),
    )
    .unwrap();
    // The published schema has a stray bracket in its pattern for language tags.
    let schema = String::from_utf8(schema).unwrap().replace("{2}]?$", "{2}$");
    let validator =
        jsonschema::options().should_validate_formats(true).build(&serde_json::from_str(&schema).unwrap()).unwrap();
    let sarif: Value = serde_json::from_str(&check(&["-o", "sarif"])).unwrap();
    for report in [
        &sarif,
        &mergegate(&["check", "-o", "sarif", "-"], "a: [").json(),
        &mergegate(&["check", "-o", "sarif", "examples/hypershift"], "").json(),
    ] {
        validator.validate(report).unwrap();
    }
    assert!(!validator.is_valid(&with(sarif.clone(), json!({"version": "3"}))));
    assert_eq!(
        sarif["runs"][0]["results"][1]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "a%2C%20b.yaml"}, "region": {"startLine": 7}})
    );

    assert_eq!(mergegate(&["--version"], "").out, format!("mergegate {}\n", env!("CARGO_PKG_VERSION")));
    assert_holds(&mergegate(&["completions", "bash"], "").ok().out, &["access-entries", "--strict"]);
}

#[test]
fn sarif_gives_every_result_a_file_and_doubles_braces() {
    let sarif = mergegate(&["check", "-o", "sarif", "-"], fragment("a/x", &role("app", "'{{x}}'")).to_string()).json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let result = results.iter().find(|result| result["ruleId"] == "invalid-template").unwrap();
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "standard-input");
    assert_holds(result["message"]["text"].as_str().unwrap(), &["\"{{{{x}}}}\""]);
}

fn explained(caller: &str, roles: &str) -> Ran {
    let caller = format!("arn:aws:sts::111122223333:assumed-role/{caller}");
    mergegate(&["explain", &caller, "-f", "-"], aws_auth(roles).to_string())
}

#[test]
fn a_node_role_lets_only_instances_log_in() {
    assert_holds(&explained("node/i-0123456789abcdef0", NODE).ok().out, &["is mapped"]);
    let person = explained("node/dev", NODE);
    assert_eq!(person.code, 1);
    assert_holds(&person.out, &["cannot log in", "an EC2 instance's ID"]);
}

#[test]
fn an_identity_center_role_with_a_new_suffix_is_traced_to_its_old_entry() {
    let ran = explained(
        "AWSReservedSSO_Ops_Admin_fedcba9876543210/dev",
        &role("AWSReservedSSO_Ops_Admin_0123456789abcdef", "a"),
    );
    assert_eq!(ran.code, 1);
    assert_holds(&ran.out, &["Ops_Admin_0123456789abcdef is for the same permission set"]);
}

#[test]
fn export_gives_a_user_no_node_type() {
    let user = "- {userarn: 'arn:aws:iam::111122223333:user/u', username: u, groups: [system:nodes]}";
    let saved = config_map("kube-system/aws-auth", json!({"mapUsers": user})).to_string();
    assert_holds(&mergegate(&["export", "access-entries", "-"], saved).ok().out, &["type: STANDARD", "# Changed: "]);
}

#[test]
fn export_does_not_emit_what_it_lists_as_not_carried_over() {
    let saved = aws_auth(&(NODE.to_owned() + &role("AWSReservedSSO_Ops_0123456789abcdef", "a"))).to_string();
    let out = mergegate(&["export", "access-entries", "-"], saved).ok().out;
    let mentions: Vec<_> = out.lines().filter(|line| line.contains("AWSReservedSSO_Ops")).collect();
    assert!(matches!(mentions[..], [only] if only.starts_with("# Not carried over")), "{out}");
}
