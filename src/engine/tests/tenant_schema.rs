//! A key's `tenantSchema`.

use super::one_key::*;
use super::*;

const OWN_LINES: &str = "items: {pattern: '^{namespace}:'}";

fn held_to(format: &str, schema: &str) -> Sim {
    merging(json!({"format": format, "tenantSchema": schema}), None)
}

#[test]
fn each_format_holds_a_tenant_to_its_own_namespace() {
    let own_keys = "propertyNames: {const: '{namespace}'}";
    for (format, schema, text) in [
        ("Lines", OWN_LINES, "a:x"),
        ("Yaml", own_keys, "a: 1"),
        ("HelmValues", "{properties: {'{namespace}': true}, additionalProperties: false}", "a: 1"),
        ("Text", "pattern: '^{namespace}=.*\\n$'", "a=1\n"),
        ("Text", "{type: array, items: {enum: ['{namespace}']}}", "- a\n"),
        ("AwsAuthRoles", "items: {properties: {groups: {items: {const: '{namespace}'}}}}", &role("app", "a")),
        (
            "AwsAuthUsers",
            "items: {properties: {username: {const: '{namespace}'}}}",
            "- {userarn: 'arn:aws:iam::111122223333:user/u', username: a}",
        ),
    ] {
        let mut sim = held_to(format, schema);
        assert_denied(&sim.admit(part("b/x", text)), Code::Schema, "breaks the MergeTarget's tenantSchema");
        sim.slip(part("b/x", text));
        assert_eq!(out(&sim), None, "{format}");
        assert_clean(&sim.apply(part("a/x", text)));
        assert!(out(&sim).is_some(), "{format}");
    }
}

#[test]
fn a_class_holds_a_tenant_to_its_own_objects() {
    let key = json!({"tenantSchema": "items: {properties: {objectName: {pattern: '^{namespace}-'}}}"});
    let class = json!({"provider": "azure", "parameters": {"keyvaultName": "vault", "tenantId": "t"}});
    let spec =
        json!({"target": "out", "kind": "SecretProviderClass", "secretProviderClass": class, "data": {"objects": key}});
    let mut sim = Sim::empty();
    sim.put(source("objects"));
    sim.apply(custom("MergeTarget", "default/main", spec));
    assert_clean(&sim.admit(fragment_of("a/x", "objects", "- objectName: a-db")));
    assert_denied(&sim.admit(fragment_of("b/x", "objects", "- objectName: a-db")), Code::Schema, "\"^b-\"");
}

#[test]
fn another_spelling_of_a_field_does_not_get_round_it() {
    let sim = held_to("AwsAuthRoles", "items: {properties: {groups: {items: {const: '{namespace}'}}}}");
    for fields in ["Groups: [b]", "<<: {groups: [b]}"] {
        let text = format!("- rolearn: {}\n  username: app\n  {fields}", arn("app"));
        assert_denied(&sim.admit(part("a/x", &text)), Code::Schema, "\"groups\"");
    }
}

#[test]
fn trusted_fragments_and_init_are_not_held_to_it() {
    let mut sim = merging(json!({"format": "Lines", "tenantSchema": OWN_LINES, "init": "start"}), None);
    assert_clean(&sim.apply(part("default/x", "anything")));
    assert_eq!(out(&sim), Some("start\nanything\n"));
}

#[test]
fn a_namespace_that_looks_like_a_number_is_still_text() {
    assert_clean(&held_to("Lines", "items: {const: '{namespace}'}").admit(part("123/x", "123")));
}

#[test]
fn a_denial_names_the_line_and_gives_the_rules_description() {
    let described = "{pattern: '^{namespace}:', description: 'begin with {namespace}:'}";
    for schema in
        [format!("items: {described}"), format!("{{items: {{$ref: '#/$defs/a'}}, $defs: {{a: {described}}}}}")]
    {
        let verdict = held_to("Lines", &schema).admit(part("a/x", "# ours\na:fine\nb:theirs"));
        assert_denied(
            &verdict,
            Code::Schema,
            "line 3: breaks the MergeTarget's tenantSchema: \"b:theirs\" does not match \"^a:\"",
        );
        assert_denied(&verdict, Code::Schema, "; begin with a:");
    }
}

#[test]
fn a_denial_gives_no_value_of_a_secret() {
    let key = json!({"format": "Text", "tenantSchema": "pattern: '^{namespace}'"});
    let mut sim = merging(json!({}), None);
    sim.slip(with(spec(key), json!({"spec": {"kind": "Secret"}})));
    let verdict = sim.admit(part("a/x", "hunter2"));
    assert_denied(&verdict, Code::Schema, "does not match");
    assert!(!format!("{:?}", verdict.findings).contains("hunter2"));
}

#[test]
fn a_rule_on_the_whole_fragment_counts_too() {
    for schema in ["maxItems: 1", "{items: [true], additionalItems: false}", "not: {contains: {const: two}}"] {
        let mut sim = held_to("Lines", schema);
        sim.apply(part("a/x", "one"));
        sim.apply(part("b/x", "other"));
        assert_denied(&sim.admit(part("a/x", "one\ntwo")), Code::Schema, "tenantSchema");
        sim.slip(part("a/x", "one\ntwo"));
        assert_eq!(out(&sim), Some("one\nother\n"), "{schema}");
    }
}

/// With the live lines `old` and `a:one` from `a/x`, of which the schema then came to forbid the first.
fn tightened() -> Sim {
    let mut sim = held_to("Lines", "");
    sim.apply(part("a/x", "old\na:one"));
    let verdict = sim.apply(spec(json!({"format": "Lines", "tenantSchema": OWN_LINES})));
    assert_warned(&verdict, Code::NoLongerPasses, "a/x k line 1: no longer passes; its live entries stay");
    sim
}

#[test]
fn a_live_line_that_it_comes_to_forbid_stays_and_holds_up_no_good_edit() {
    let mut sim = tightened();
    sim.apply(part("a/x", "old\na:two"));
    assert_eq!(out(&sim), Some("old\na:two\n"));
    assert_eq!(sim.rejected(), [("a/x".into(), Code::Schema)]);
}

#[test]
fn a_forbidden_line_cannot_come_back_once_its_fragment_is_deleted() {
    let mut sim = tightened();
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    sim.slip(part("a/x", "old\na:one"));
    assert_eq!(out(&sim), None);
}

#[test]
fn a_new_line_cannot_hide_behind_many_forbidden_ones() {
    let old: String = (0..150).map(|n| format!("old {n}\n")).collect();
    let mut sim = held_to("Lines", "");
    sim.apply(part("a/x", &old));
    sim.apply(spec(json!({"format": "Lines", "tenantSchema": OWN_LINES})));
    sim.slip(part("a/x", &(old.clone() + "admin")));
    assert_eq!(out(&sim), Some(&*old));
}

#[test]
fn one_that_does_not_compile_is_denied() {
    for (schema, says) in [
        ("type: lines", "does not compile"),
        ("items: {pattern: '({namespace}'}", "does not compile"),
        ("items: {not: {const: {namespace}}}", "write \"{namespace}\""),
        ("$ref: 'https://127.0.0.1/{namespace}'", "nothing is fetched"),
        ("items: {pattern: '{namespace}\\pL{1000}'}", "too much memory"),
    ] {
        let verdict = Sim::empty().admit(spec(json!({"format": "Lines", "tenantSchema": schema})));
        assert_denied(&verdict, Code::InvalidSchema, says);
        assert_denied(&verdict, Code::InvalidSchema, "spec.data.k.tenantSchema");
    }
}

#[test]
fn while_it_does_not_compile_lines_are_only_taken_away() {
    let mut sim = held_to("Lines", OWN_LINES);
    sim.apply(part("a/x", "a:one\na:two"));
    sim.put(spec(json!({"format": "Lines", "tenantSchema": "type: lines"})));
    sim.slip(part("a/x", "a:one\nadmin"));
    assert_eq!(out(&sim), Some("a:one\n"));
    assert_eq!(codes(&sim.merge().blockers, true), [Code::InvalidSchema]);
}

#[test]
fn a_namespace_that_breaks_it_gets_nothing() {
    for (schema, name, says) in [
        ("{properties: {'{namespace}': true, admin: false}}", "admin/x", "two keys of one map become \"admin\""),
        ("propertyNames: {pattern: '[{namespace}]'}", "z-a/x", "with this namespace"),
    ] {
        assert_denied(&held_to("Yaml", schema).admit(part(name, "admin: 1")), Code::InvalidSchema, says);
    }
}

#[test]
fn many_namespaces_are_each_checked_by_their_own_name() {
    let mut sim = held_to("Lines", OWN_LINES);
    for n in 0..100 {
        sim.put(part(&format!("n{n}/own"), &format!("n{n}:x")));
        sim.put(part(&format!("n{n}/a-neighbours"), &format!("n{}:y", n + 1)));
    }
    sim.settle();
    assert_eq!(out(&sim).unwrap().matches(":x\n").count(), 100);
    assert_eq!(out(&sim).unwrap().lines().count(), 100);
}

#[test]
fn a_tenant_pays_for_those_of_its_own_merge_targets() {
    let patterns: Vec<_> = (0..150).map(|n| json!({"pattern": format!("^{n}")})).collect();
    let key = json!({"format": "Lines", "tenantSchema": json!({"items": {"anyOf": patterns}}).to_string()});
    let own = |name: &str| custom("MergeTarget", &format!("a/{name}"), json!({"target": name, "data": {"k": key}}));
    let mut sim = Sim::empty();
    sim.apply(own("one"));
    sim.apply(own("two"));
    assert_denied(&sim.admit(own("three")), Code::NamespaceBudget, "used up");
}

#[test]
fn a_pattern_with_the_namespace_in_it_means_what_it_would_with_the_name_written_out() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["{namespace}", "{namespace}", "^", "$", r"\b", r"\w+", "(?i)", ".", "é", "[^:]*", ":", "|", r"\pL"];
    let mut admitted = 0;
    for _ in 0..40 {
        let pattern: String = (0..4).map(|_| random.choice(pieces).unwrap()).collect();
        let schema = |pattern: &str| json!({"description": "-", "items": {"pattern": pattern}}).to_string();
        let templated = held_to("Lines", &schema(&pattern).replace('-', "{namespace}"));
        let written_out = held_to("Lines", &schema(&pattern.replace("{namespace}", "ab")));
        for _ in 0..8 {
            let line: String =
                (0..random.usize(1..4)).map(|_| random.choice(["ab", "AB", "é", ":", "x"]).unwrap()).collect();
            let [first, second] = [&templated, &written_out].map(|sim| sim.admit(part("ab/x", &line)));
            assert_eq!(first.findings, second.findings, "{pattern} on {line}");
            admitted += usize::from(first.allowed());
        }
    }
    assert!((30..290).contains(&admitted), "{admitted}");
}

#[test]
fn a_namespaces_name_cannot_make_it_costlier_than_was_paid_for() {
    let counted = "items: {pattern: '((a{{namespace}}){{namespace}}){{namespace}}'}";
    assert_denied(&held_to("Lines", counted).admit(part("999/x", "a")), Code::InvalidSchema, "too much memory");
}
