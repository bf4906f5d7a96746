//! The aws-auth rules, case by case.

use super::*;

#[test]
fn every_case_gives_its_verdict() {
    for file in ["aws-auth.yaml", "aws-auth-more.yaml"] {
        let cases: Vec<Value> =
            serde_yaml::from_str(&std::fs::read_to_string(xtask::root().join("tests/cases").join(file)).unwrap())
                .unwrap();
        assert!(cases.len() > 40);
        for case in cases {
            let field = |name: &str| case[name].as_str().unwrap();
            let object = fragment_of(&format!("{}/case", field("namespace")), field("key"), field("text"));
            let mut sim = Sim::new(json!({}));
            let findings = sim.admit(object.clone()).findings;
            let context = format!("{}: {findings:#?}", field("name"));
            let verdict = if findings.is_empty() {
                "allow"
            } else if findings.iter().any(Finding::is_error) {
                "deny"
            } else {
                "warn"
            };
            assert_eq!(verdict, field("verdict"), "{context}");
            let codes: std::collections::BTreeSet<_> = findings.iter().map(|finding| finding.code.name()).collect();
            assert_eq!(&json!(codes), case.get("codes").unwrap_or(&json!([])), "{context}");
            for says in case["says"].as_array().into_iter().flatten() {
                assert!(
                    findings
                        .iter()
                        .any(|finding| finding.message.to_lowercase().contains(&says.as_str().unwrap().to_lowercase())),
                    "{says} in {context}"
                );
            }
            assert!(
                case["line"].is_null() || findings.iter().any(|finding| json!(finding.line) == case["line"]),
                "{context}"
            );
            sim.slip(object);
            let merged: Value =
                serde_yaml::from_str(sim.text("kube-system/aws-auth", field("key")).unwrap_or("[]")).unwrap();
            assert_eq!(&merged, case.get("merged").unwrap_or(&json!([])), "{context}");
        }
    }
}

#[test]
fn a_denial_names_object_key_line_cause_and_fix() {
    let verdict = Sim::new(json!({}))
        .admit(fragment("team-a/roles", &format!("# ours\n{}", role("app", "a").replace("groups", "group"))));
    assert_eq!(
        verdict.findings.iter().map(Finding::to_string).collect::<Vec<_>>(),
        [r#"team-a/roles mapRoles line 4: unknown field "group"; did you mean "groups"?"#]
    );
}

#[test]
fn depth_and_alias_expansion_are_limited() {
    let sim = Sim::new(json!({}));
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(codes(&sim.admit(fragment("a/x", &nested(64))).findings, true), [Code::WrongType]);
    assert_denied(&sim.admit(fragment("a/x", &nested(65))), Code::YamlLimit, "64 levels");
    assert_denied(&sim.admit(fragment("a/x", &"[".repeat(500_000))), Code::YamlLimit, "64 levels");
    assert_denied(
        &sim.admit(fragment("a/x", &format!("- &a {}\n- [[[[[[*a]]]]]]\n", nested(60)))),
        Code::YamlLimit,
        "64 levels",
    );
    let laughs: String =
        (1..12).map(|level| format!("- &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","))).collect();
    assert_denied(&sim.admit(fragment("a/x", &format!("- &a0 lol\n{laughs}"))), Code::YamlLimit, "aliases expand");
}

#[test]
fn text_from_a_fragment_is_escaped_and_cut() {
    let text = format!(
        "- \"\\e[2J\\n\\u202e{}\": x\n  rolearn: \"arn:aws:sts::111122223333:assumed-role/\\a\"\n",
        "z".repeat(900)
    );
    let findings = Sim::new(json!({})).admit(fragment("a/x", &text)).findings;
    assert_eq!(codes(&findings, true), [Code::UnknownField, Code::InvalidArn]);
    assert!(findings[0].message.contains(r"\u{1b}[2J\n\u{202e}zzz") && findings[0].message.len() < 400, "{findings:?}");
    assert!(findings.iter().all(|finding| finding.message.chars().all(|c| c == ' ' || c.is_ascii_graphic())));
}

#[test]
fn only_what_a_request_introduces_is_denied() {
    let mut sim = Sim::new(json!({}));
    let bad = role("one", "system:masters") + &role("two", "system:masters");
    sim.slip(fragment("a/x", &bad));
    assert_warned(
        &sim.admit(with(fragment("a/x", &bad), json!({"metadata": {"labels": {"more": "x"}}}))),
        Code::ReservedName,
        "role/one",
    );
    assert_warned(
        &sim.admit(fragment("a/x", &(role("fine", "a") + &role("two", "system:masters")))),
        Code::ReservedName,
        "role/two",
    );
    assert_denied(
        &sim.admit(fragment("a/x", &(bad.clone() + &role("three", "system:masters")))),
        Code::ReservedName,
        "role/three",
    );
    assert_clean(&sim.admit(config_map("a/x", json!({"mapRoles": bad}))));
    assert_clean(&sim.admit_deletion("someone", "ConfigMap", "a/x"));
    // Labelling is what introduces an unlabelled object's faults.
    sim.put(config_map("a/y", json!({"mapRoles": bad})));
    assert_denied(&sim.admit(fragment("a/y", &bad)), Code::ReservedName, "role/one");
}

#[test]
fn warn_admits_a_bad_fragment_and_does_not_merge_it() {
    let mut sim = Sim::new(json!({"enforcement": "Warn"}));
    assert_warned(
        &sim.apply(fragment("a/x", &(role("fine", "a") + &role("app", "system:masters")))),
        Code::ReservedName,
        "system:masters",
    );
    assert_eq!((sim.roles(), sim.rejected()), ("", vec![("a/x".into(), Code::ReservedName)]));
}

#[test]
fn an_object_that_is_merged_nowhere_draws_a_warning() {
    let mut sim = Sim::new(json!({}));
    assert_warned(
        &sim.admit(with(fragment("a/x", ""), json!({"data": {"mapRoles": null, "maproles": "[]"}}))),
        Code::NotMerged,
        "rename \"maproles\"",
    );
    assert_warned(&sim.admit(fragment_of("a/x", "other", "")), Code::NotMerged, "no MergeSource selects");
    assert_denied(
        &sim.admit(with(fragment("a/x", ""), json!({"data": null, "binaryData": {"mapRoles": "//4="}}))),
        Code::NotText,
        "UTF-8",
    );
    sim.remove("MergeTarget", "default/main");
    assert_warned(&sim.admit(fragment("a/x", "not a list")), Code::NotMerged, "default/main does not exist yet");
}

#[test]
fn a_schema_is_checked_by_entry_and_never_on_foreign_ones() {
    let schema = r##"{"$schema": "http://json-schema.org/draft-07/schema#", "type": "array", "minItems": 2, "items": {"$ref": "#/$defs/role"},
        "$defs": {"role": {"required": ["groups"], "properties": {"username": {"pattern": "^[a-z]+$"}}}}}"##;
    let mut sim = Sim::new(json!({"data": {"mapRoles": {"jsonSchema": schema}}}));
    sim.slip(aws_auth(NODE));
    assert_eq!(codes(&sim.merge().problems, true), [Code::SchemaWhole]);
    assert_denied(
        &sim.admit(fragment("a/x", &(role("app", "a") + &role("app2", "a")))),
        Code::Schema,
        "line 6: breaks the MergeTarget's jsonSchema at \"username\"",
    );
    assert_clean(&sim.apply(fragment("a/x", &role("app", "a"))));
    assert_eq!(sim.merge().problems, []);
    assert_denied(&sim.admit(fragment("a/x", "[]")), Code::SchemaWhole, "2 items");
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(sim.roles(), NODE);
}
