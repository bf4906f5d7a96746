//! The formats that own a key's whole value.

use super::one_key::*;
use super::*;

#[test]
fn text_is_joined_in_order_and_goes_back_to_its_first_content() {
    for (first, start, dropped, deleted) in
        [(Some("first,"), "first,", Some("first,"), Some("first,")), (None, "init,", Some("init,"), None)]
    {
        let mut sim = merging(json!({"init": "init,"}), first);
        sim.apply(part("b/x", "b\r\n"));
        sim.apply(part("a/x", "a"));
        assert_warned(&sim.apply(config_map("default/out", json!({"k": "drift"}))), Code::OwnedContent, "undo");
        assert_eq!(out(&sim), Some(&*format!("{start}ab\r\n")));
        let mut other = sim.clone();
        other.apply(with(spec(json!({})), json!({"spec": {"data": {"k": null}}})));
        assert_eq!(out(&other), dropped);
        sim.begin_deleting("MergeTarget", "default/main");
        sim.settle();
        assert_eq!(out(&sim), deleted);
    }
}

#[test]
fn yaml_merges_deeply_and_keeps_spellings() {
    let mut sim = merging(json!({"format": "Yaml"}), None);
    sim.apply(part("z/x", "db: {port: 0755, hosts: [z]}\nversion: 1.10\nref: !Ref x"));
    sim.apply(part("a/x", "base: &b {hosts: [a], 'no': 'on'}\ndb: {<<: *b, port: 0755}\nscript: \"one\\ntwo\\n\""));
    let expected = "base:\n  hosts:\n  - a\n  \"no\": \"on\"\ndb:\n  hosts:\n  - a\n  - z\n  \"no\": \"on\"\n  port: 0755\nscript: |\n  one\n  two\nversion: 1.10\nref: !Ref x\n";
    assert_eq!(out(&sim), Some(expected));
    assert_denied(
        &sim.admit(part("b/x", "\ndb: {port: 1}")),
        Code::Conflict,
        "line 2: \"db.port\" is already set by a/x k",
    );
    assert_denied(&sim.admit(part("b/x", "[list]")), Code::Conflict, "the whole value");
    assert_denied(&sim.admit(part("b/x", "a: 1\na: 2")), Code::RepeatedField, "line 2");
    assert_denied(&sim.admit(config_map("default/out", json!({"k": "a: ["}))), Code::Syntax, "not valid YAML");
    // Past the webhook, live content wins and everyone else goes on.
    sim.put(part("a/x", "version: 2"));
    sim.put(part("b/x", "ref: other"));
    sim.slip(part("c/x", "more: c"));
    assert_eq!(out(&sim), Some(&*expected.replace("version", "more: c\nversion")));
    assert_eq!(sim.rejected(), [("a/x".into(), Code::Conflict), ("b/x".into(), Code::Conflict)]);
}

#[test]
fn a_schema_charges_the_fragment_or_else_holds_the_key() {
    let mut sim = merging(json!({"jsonSchema": "required: [name]\nproperties: {port: {type: integer}}"}), None);
    assert_eq!(sim.merge().problems, []);
    assert_denied(&sim.admit(part("a/x", "port: 1")), Code::SchemaWhole, "\"name\" is a required property");
    sim.apply(part("a/x", "name: a"));
    sim.apply(part("b/x", "port: 1"));
    assert_denied(&sim.admit(part("b/x", "port: one")), Code::Schema, "\"port\"");
    assert_denied(&sim.admit(config_map("default/out", json!({"k": "port: 1"}))), Code::Schema, "required");
    sim.put(part("b/x", "port: one"));
    sim.slip(part("c/x", "more: c"));
    assert_eq!(out(&sim), Some("name: a\nport: 1\nmore: c\n"));
    sim.remove("ConfigMap", "a/x");
    sim.settle();
    assert_eq!(
        (out(&sim), codes(&sim.merge().problems, true)),
        (Some("name: a\nport: 1\nmore: c\n"), vec![Code::SchemaWhole])
    );
}

#[test]
fn a_schema_on_text_holds_for_the_joined_text() {
    let mut sim = merging(json!({"format": "Text", "jsonSchema": "items: {type: integer}"}), None);
    sim.apply(part("a/x", "- 1\n"));
    assert_denied(&sim.admit(part("b/x", "- two\n")), Code::SchemaWhole, "integer");
    assert_denied(&sim.admit(part("b/x", "[]")), Code::SchemaWhole, "not valid YAML");
}

#[test]
fn a_format_changes_in_place_only_between_whole_ones() {
    let mut sim = merging(json!({}), Some("- first\n"));
    sim.apply(part("a/x", "- a"));
    sim.apply(spec(json!({"format": "Yaml"})));
    assert_eq!(out(&sim), Some("- first\n- a"));
    assert_denied(&sim.admit(spec(json!({"format": "AwsAuthRoles"}))), Code::FormatChange, "remove the key");
}

#[test]
fn retargeting_gives_the_old_target_back() {
    let mut sim = merging(json!({}), Some("first"));
    sim.apply(part("a/x", "a"));
    sim.apply(with(spec(json!({})), json!({"spec": {"target": "next"}})));
    assert_eq!((out(&sim), sim.text("default/next", "k")), (Some("first"), Some("a")));
}

#[test]
fn a_target_never_feeds_itself_even_through_another() {
    let mut sim = Sim::empty();
    for (name, reads) in [("one", "two"), ("two", "one")] {
        sim.put(custom(
            "MergeTarget",
            &format!("a/{name}"),
            json!({"target": name, "labels": {"is": name}, "data": {"k": {"init": name}}}),
        ));
        sim.put(custom(
            "MergeSource",
            &format!("a/{name}"),
            json!({"selector": {"is": reads}, "source": {"data": "k"}, "target": {"name": name}}),
        ));
    }
    sim.slip(custom("MergeSource", "a/self", json!({"source": {"data": "k"}, "target": {"name": "one"}})));
    assert_eq!((sim.text("a/one", "k"), sim.text("a/two", "k")), (Some("one"), Some("two")));
}

#[test]
fn a_schemas_pattern_is_read_as_go_reads_it() {
    let mut sim = Sim::empty();
    let schema = json!({"additionalProperties": {"pattern": r"(?i)^A[\w-.]*{{\z"}}).to_string();
    sim.apply(custom("MergeTarget", "default/main", json!({"target": "t", "data": {"k": {"jsonSchema": schema}}})));
    sim.apply(source("k"));
    assert_clean(&sim.admit(fragment_of("a/x", "k", "name: a-b.{{")));
    assert_denied(&sim.admit(fragment_of("a/x", "k", "name: aé{{")), Code::Schema, r"[\w-.]");
}

#[test]
fn a_schema_with_many_properties_still_lists_every_fault_in_a_large_value() {
    let properties: Value = (0..500).map(|n| (format!("p{n}"), json!({"anyOf": [{"type": "integer"}]}))).collect();
    let sim = merging(json!({"jsonSchema": json!({"properties": properties}).to_string()}), None);
    let text: String = (0..1000).map(|n| format!("p{n}: {}\n", if n == 3 || n == 400 { "x" } else { "1" })).collect();
    let lines: Vec<_> = sim.admit(part("a/x", &text)).findings.iter().filter_map(|finding| finding.line).collect();
    assert_eq!(lines, [4, 401]);
}

#[test]
fn a_name_that_is_also_a_keyword_hides_no_reference() {
    for keyword in ["patternProperties", "dependencies", "dependentSchemas"] {
        let key = json!({"jsonSchema": json!({keyword: {"properties": {"$ref": "#"}}}).to_string()});
        let own = custom("MergeTarget", "a/own", json!({"target": "out", "data": {"k": key}}));
        assert_denied(&Sim::empty().admit(own), Code::InvalidSchema, "a recursive $ref");
    }
}

#[test]
fn a_name_that_is_also_a_keyword_hides_no_errors() {
    for name in ["enum", "const", "definitions"] {
        let schema = json!({"patternProperties": {name: {"anyOf": vec![json!({"items": false}); 300]}}});
        let sim = merging(json!({"jsonSchema": schema.to_string()}), None);
        let verdict = sim.admit(part("a/x", &format!("{name}: [{}1]", "1,".repeat(4000))));
        assert_denied(&verdict, Code::Schema, "too large for the place to be found");
    }
}
