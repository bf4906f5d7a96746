//! `check` and `render` on files, as people save them.

use serde_json::{Value, json};

use crate::harness::*;

const BAD: &str = "# roles\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: x\n  namespace: a\ndata:\n  mapRoles: |\n    - rolearn: arn:aws:iam::111122223333:role/app\n      username: app\n      group: [a]\n";

pub fn cases(file: &str) -> Vec<Value> {
    serde_yaml::from_str(&std::fs::read_to_string(xtask::root().join("tests/cases").join(file)).unwrap()).unwrap()
}

/// The exit code, and each finding as "code line".
pub fn check(input: impl AsRef<[u8]>) -> (i32, Vec<String>) {
    let ran = mergegate(&["check", "--output", "json", "-"], input);
    (
        ran.code,
        ran.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| format!("{} {}", finding["code"].as_str().unwrap(), finding["line"]))
            .collect(),
    )
}

/// Asserts a case's verdict, its codes and what it says, and gives the findings.
pub fn assert_verdict(case: &Value, manifest: &str) -> Vec<Value> {
    let ran = mergegate(&["check", "--output", "json", "-"], manifest);
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    let verdict = [["warn", "allow"][usize::from(findings.is_empty())], "deny", "unusable"][ran.code as usize];
    assert_eq!(verdict, case["verdict"], "{}: {findings:#?}", case["name"]);
    let mut codes: Vec<_> = findings.iter().map(|finding| finding["code"].as_str().unwrap()).collect();
    codes.sort_unstable();
    codes.dedup();
    assert_eq!(&json!(codes), case.get("codes").unwrap_or(&json!([])), "{}", case["name"]);
    let messages =
        findings.iter().map(|finding| finding["message"].as_str().unwrap().to_lowercase()).collect::<String>();
    assert!(
        case["says"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|says| messages.contains(&says.as_str().unwrap().to_lowercase())),
        "{}: {messages}",
        case["name"]
    );
    findings
}

#[test]
fn every_case_gives_its_verdict_and_its_line_in_the_file() {
    for case in [cases("aws-auth.yaml"), cases("aws-auth-more.yaml")].concat() {
        let field = |name: &str| case[name].as_str().unwrap();
        let fits_a_block = !field("text").contains(['\u{feff}', '\u{1b}']);
        let value = if fits_a_block {
            format!("|2\n    {}", field("text").replace('\n', "\n    "))
        } else {
            case["text"].to_string()
        };
        let manifest = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: case, namespace: {}}}\ndata:\n  {}: {value}\n",
            field("namespace"),
            field("key")
        );
        let findings = assert_verdict(&case, &manifest);
        if let Some(line) = case["line"].as_u64().filter(|_| fits_a_block) {
            assert!(findings.iter().any(|finding| finding["line"] == line + 5), "{}: {findings:#?}", case["name"]);
        }
        let rendered = mergegate(&["render", "--output", "json", "-"], &manifest).json();
        let merged: Value =
            serde_yaml::from_str(rendered["items"][0]["data"][field("key")].as_str().unwrap_or("[]")).unwrap();
        assert_eq!(&merged, case.get("merged").unwrap_or(&json!([])), "{}", case["name"]);
    }
}

#[test]
fn the_json_output_has_its_fields() {
    let finding = json!({"severity": "error", "code": "unknown-field", "message": "unknown field \"group\"; did you mean \"groups\"?", "file": "-", "line": 11, "object": "a/x", "key": "mapRoles"});
    assert_eq!(mergegate(&["check", "-o", "json", "-"], BAD).json(), json!({"findings": [finding]}));
}

#[test]
fn files_are_read_however_they_were_saved() {
    let utf16 = |unit: fn(u16) -> [u8; 2], mark: &str| {
        format!("{mark}{}", BAD.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    let json: Value = with(serde_yaml::from_str(BAD).unwrap(), json!({"metadata": {"annotations": {"note": "EMOJI"}}}));
    let json_text = |value: &Value| format!("{value:#}").replace("\n  ", "\n\t").replace("EMOJI", r"\\\ud83d\ude00");
    let unrelated = "apiVersion: apps/v1\nkind: Deployment\ndata: [1]\n---\n---\nplain: !Ref values\n---\n";
    let in_list = format!("apiVersion: v1\nkind: List\nitems:\n- {}", BAD.replace('\n', "\n  "));
    let typed_list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [with(json.clone(), json!({"kind": null, "apiVersion": null}))]});
    for (input, line) in [
        (BAD.replace('\n', "\r\n").into_bytes(), 11),
        (format!("\u{feff}{}", BAD.trim_end()).into_bytes(), 11),
        (utf16(u16::to_le_bytes, "\u{feff}"), 11),
        (utf16(u16::to_be_bytes, "\u{feff}"), 11),
        (format!("{unrelated}\u{feff}{BAD}").into_bytes(), 18),
        (in_list.into_bytes(), 14),
        (json_text(&json).into_bytes(), 4),
        (format!("{{\"kind\": \"Pod\"}}\n{}", json_text(&json)).into_bytes(), 5),
        (typed_list.to_string().into_bytes(), 1),
    ] {
        assert_eq!(check(&input), (1, vec![format!("unknown-field {line}")]), "{}", String::from_utf8_lossy(&input));
    }
}

#[test]
fn utf_16_without_a_byte_order_mark_is_refused_as_kubectl_refuses_it() {
    let ran = mergegate(&["check", "-"], BAD.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert!(ran.code == 2 && ran.out.contains("UTF-16 without a byte order mark"), "{ran:?}");
}

#[test]
fn slips_in_the_manifest_itself_are_found() {
    assert_eq!(check(BAD.replace("mapRoles: |", "mapRoles:")), (1, vec!["wrong-type 8".into()]));
    assert_eq!(check(BAD.to_owned() + "  mapRoles: ''\n"), (1, vec!["repeated-field 12".into()]));
    assert_eq!(check(BAD.replace("mapRoles", "maproles")), (0, vec!["not-merged 2".into()]));
    let typo = "apiVersion: config.cmmc.k8s.cash.app/v1beta1\nkind: MergeTarget\nmetadata: {name: t}\nspec:\n  target: t\n  policy:\n    allowedGroup: []\n";
    assert_eq!(check(typo), (1, vec!["unknown-field 7".into()]));
    for unusable in [&b""[..], b"a: [", b"- rolearn: x", b"kind: \xe9", b"kind: configmap"] {
        assert_eq!(check(unusable).0, 2);
    }
    for kind in ["ConfigMap.", "' ConfigMap'", "null"] {
        assert_eq!(check(BAD.replace("ConfigMap", kind)), (2, vec!["unreadable-input 2".into()]));
    }
    assert_eq!(mergegate(&["check", "no/such/path"], "").code, 2);
}

#[test]
fn aws_auth_in_a_folder_is_the_target() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, object: Value| std::fs::write(folder.path().join(name), object.to_string()).unwrap();
    std::fs::create_dir(folder.path().join("teams")).unwrap();
    save("aws-auth.JSON", aws_auth(&(NODE.to_owned() + &role("path/taken", "x"))));
    save("teams/a.yml", config_map("a/x", json!({"mapRoles": role("app", "a")})));
    save("notes.txt", json!("not a manifest"));
    let folder_name = folder.path().to_str().unwrap();
    let rendered = mergegate(&["render", folder_name], "").ok();
    let target: Value = serde_yaml::from_str(&rendered.out).unwrap();
    assert_eq!(
        (rendered.err.as_str(), &target["data"]),
        ("", &json!({"mapRoles": NODE.to_owned() + &role("path/taken", "x") + &role("app", "a")}))
    );
    save("teams/b.yaml", config_map("b/x", json!({"mapRoles": role("taken", "b") + &role("app", "b")})));
    let findings = mergegate(&["check", "-o", "json", folder_name], "").json()["findings"].clone();
    let codes: Vec<_> = findings.as_array().unwrap().iter().map(|finding| &finding["code"]).collect();
    assert_eq!(codes, ["role-path", "conflict", "conflict"]);
    assert!(findings[2]["file"].as_str().unwrap().ends_with("teams/b.yaml"), "{findings}");
}

#[test]
fn text_that_runs_into_the_next_fragment_draws_one_warning() {
    let text = custom("MergeTarget", "kube-system/t", json!({"target": "t", "data": {"k": {}}}));
    let source = with(source("k"), json!({"spec": {"target": {"name": "kube-system/t"}}}));
    let files = list([text, source, fragment_of("a/x", "k", "one"), fragment_of("b/x", "k", "two")]);
    let findings = mergegate(&["check", "-o", "json", "-"], files.to_string()).ok().json()["findings"].clone();
    assert_eq!(
        (&findings[0]["code"], &findings[0]["object"], &findings[1]),
        (&json!("run-on"), &json!("a/x"), &json!(null))
    );
}

fn messages(manifest: impl ToString) -> String {
    let findings = mergegate(&["check", "-o", "json", "-"], manifest.to_string()).json()["findings"].clone();
    findings.as_array().unwrap().iter().map(|finding| format!("{}\n", finding["message"].as_str().unwrap())).collect()
}

#[test]
fn a_fence_from_markdown_is_named_wherever_it_stands() {
    let entry = role("app", "a");
    for fence in ["```", "~~~"] {
        let fenced = |text: &str| format!("{fence}yaml\n{text}{fence}\n");
        for manifest in [
            fenced(BAD),
            fragment("a/x", &fenced(&entry)).to_string(),
            fragment("a/x", &format!("{entry}{fence}\n")).to_string(),
            aws_auth(&fenced(&entry)).to_string(),
        ] {
            assert_holds(&messages(manifest), &["code fence from Markdown"]);
        }
    }
}

#[test]
fn a_permission_sets_arn_gets_advice_that_works_where_it_stands() {
    let set = "arn:aws:sso:::permissionSet/ssoins-1234567890abcdef/ps-1234567890abcdef";
    let mapping = entry(set, "a", "a");
    assert_holds(&messages(fragment("a/x", &mapping)), &["write permissionSet: NAME in place of rolearn"]);
    let team = json!({"name": "a", "namespaces": ["a"], "arns": [set]});
    assert_holds(&messages(target(json!({"policy": {"teams": [team]}}))), &["in a team's permissionSets"]);
    for manifest in [aws_auth(&mapping), target(json!({"policy": {"deniedArns": [set]}}))] {
        let said = messages(manifest);
        assert!(said.contains("give the role's ARN") && !said.contains("permissionSet:"), "{said}");
    }
}

#[test]
fn a_field_at_the_wrong_depth_is_told_where_it_belongs() {
    let class = |more: Value| {
        let spec = with(json!({"provider": "other"}), more);
        object("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass", "a/x", json!({"spec": spec}))
    };
    let secret =
        |more: Value| class(json!({"secretObjects": [with(json!({"secretName": "s", "type": "Opaque"}), more)]}));
    let good = fragment("a/x", &role("app", "a"));
    for (manifest, says) in [
        (secret(json!({"key": "k"})), "belongs under spec.secretObjects.data,"),
        (secret(json!({"data": [{"key": "k", "type": "Opaque"}]})), "belongs under spec.secretObjects,"),
        (secret(json!({"data": {"key": "k"}})), "spec.secretObjects.data must be a list"),
        (class(json!({"secretObjects": {"secretName": "s"}})), "spec.secretObjects must be a list"),
        (class(json!({"parameters": {"secretObjects": []}})), "belongs under spec,"),
        (class(json!({"objects": "array: []"})), "belongs under spec.parameters,"),
        (with(good.clone(), json!({"labels": {}})), "belongs under metadata,"),
        (with(good.clone(), json!({"metadata": {"data": {}}})), "belongs at the top level,"),
        (with(good, json!({"metadata": {"mergegate.io/expires": "x"}})), "belongs under metadata.annotations,"),
        (
            target(json!({"teams": [], "policy": {"allowedGroups": [], "allowedUsernames": []}})),
            "belongs under spec.policy,",
        ),
        (with(target(json!({})), json!({"policy": {}})), "belongs under spec,"),
    ] {
        let said = messages(&manifest);
        assert!(said.contains(says) && said.lines().count() == 1, "{manifest}: {said}");
    }
}

#[test]
fn a_stray_field_in_an_unrelated_object_is_passed_over() {
    assert_eq!(messages(with(config_map("a/x", json!({"a": "b"})), json!({"type": "Opaque"}))), "");
}

#[test]
fn explain_does_not_answer_from_a_file_that_kubectl_refuses() {
    let ran = mergegate(&["explain", "-f", "-"], with(aws_auth(NODE), json!({"mapUsers": "[]"})).to_string());
    assert!(ran.code == 2 && ran.err.contains("belongs under data"), "{ran:?}");
}

#[test]
fn a_refusal_says_that_the_namespace_was_assumed() {
    assert_holds(&messages(fragment("x", &role("app", "system:masters"))), &["its file names no namespace"]);
}

#[test]
fn the_flags_for_secrets_are_kept_out_of_the_way_and_still_taken() {
    let help = |arguments: &[&str]| mergegate(arguments, "").ok().out;
    assert_holds(&help(&["check", "--help"]), &["SOPS and SecretProviderClasses:\n      --ciphertext"]);
    for arguments in [["check", "-h"], ["explain", "--help"], ["doctor", "--help"], ["parity", "--help"]] {
        assert!(!help(&arguments).contains("azure"), "{arguments:?}");
    }
    mergegate(&["explain", "--ciphertext=off", "-f", "-"], aws_auth(NODE).to_string()).ok();
}
