//! What findings say of a secret text, and what decrypting may cost.

use super::secret_key::*;
use super::sops_files::*;
use super::*;

const SCHEMA: &str = "properties: {name: {}}\npatternProperties: {'^n-': {type: integer}}\nadditionalProperties: false";

/// Texts whose fault is at a key that holds the word "hidden", each with its code.
const FAULTY: [(&str, Code); 5] = [
    ("hidden: 1", Code::Schema),
    ("n-hidden: x", Code::Schema),
    ("n-hidden: 1\nn-hidden: 2", Code::RepeatedField),
    ("name: {hidden: 2}", Code::Conflict),
    ("name: {hidden: *hidden}", Code::Syntax),
];

fn assert_hidden(sim: &mut Sim, fragment: Value, code: Code) {
    let verdict = sim.admit(fragment.clone());
    assert_denied(&verdict, code, "its keys are secret");
    sim.slip(fragment);
    let said = format!("{:?} {}", verdict.findings, everything_said(sim));
    assert!(!said.contains("hidden"), "{said}");
}

fn with_a_hidden_key() -> Sim {
    let mut sim = decrypting(json!({"format": "Yaml", "jsonSchema": SCHEMA}));
    sim.apply(file("a/first", &encrypted_binary("name: {hidden: 1}")));
    sim
}

#[test]
fn no_finding_quotes_a_key_from_inside_a_binary_file() {
    for (text, code) in FAULTY {
        assert_hidden(&mut with_a_hidden_key(), file("a/x", &encrypted_binary(text)), code);
    }
}

#[test]
fn no_finding_quotes_a_key_from_a_secret_source() {
    for (text, code) in FAULTY {
        let mut sim = with_a_hidden_key();
        let spec = json!({"selector": {"cmmc.k8s.cash.app/merge": "k"}, "source": {"data": "k", "kind": "Secret"}, "target": {"name": "main"}});
        sim.slip(custom("MergeSource", "default/secrets", spec));
        let fragment =
            with(secret("a/x", "k", text), json!({"metadata": {"labels": {"cmmc.k8s.cash.app/merge": "k"}}}));
        assert_hidden(&mut sim, fragment, code);
    }
}

#[test]
fn no_finding_on_the_merged_text_of_a_secret_quotes_a_key() {
    for key in [
        json!({"format": "Yaml", "jsonSchema": "additionalProperties: {required: [user]}"}),
        json!({"format": "Text", "jsonSchema": "additionalProperties: false"}),
    ] {
        let mut sim = decrypting(key);
        sim.slip(file("a/x", &encrypted_binary("hidden: {password: x}")));
        assert_eq!(codes(&sim.merge().blockers, true), [Code::SchemaWhole]);
        assert!(!everything_said(&sim).contains("hidden"), "{}", everything_said(&sim));
    }
}

#[test]
fn a_key_that_the_encrypted_file_shows_anyway_is_named() {
    let verdict = with_a_hidden_key().admit(file("a/x", &encrypted(json!({"n-shown": "x"}))));
    assert_denied(&verdict, Code::Schema, "at \"n-shown\"");
}

#[test]
fn only_so_many_identities_are_read() {
    for (others, is_read) in [(63, true), (64, false)] {
        let mut sim = decrypting(json!({"format": "Yaml"}));
        sim.put(keys(
            "a",
            &format!("{}\n", other_identity()).repeat(others).chars().chain(identity().chars()).collect::<String>(),
        ));
        sim.slip(file("a/x", &encrypted(json!({"x": "y"}))));
        assert_eq!(values(&sim) == json!({"x": "y"}), is_read);
        assert_eq!(everything_said(&sim).contains("only the first 64 age identities are read"), !is_read);
    }
}

#[test]
fn reading_identities_is_charged_to_the_namespace() {
    let mut sim = decrypting(json!({"format": "Yaml"}));
    sim.put(keys("a", &format!("{}\n{}", identity(), "#\n".repeat(500_000))));
    let content = encrypted(json!({"x": "y"}));
    (0..50).for_each(|n| sim.put(file(&format!("a/f{n}"), &content)));
    assert!(sim.rejected().contains(&("a/f49".into(), Code::NamespaceBudget)));
}

#[test]
fn a_wrapped_key_for_very_many_recipients_is_refused() {
    let mut content = encrypted(json!({"x": "y"}));
    content["sops"]["age"][0]["enc"] = "x".repeat(5000).into();
    let verdict = decrypting(json!({})).admit(file("a/x", &content));
    assert_denied(&verdict, Code::SopsInvalid, "longer than 4096 bytes");
}

#[test]
fn a_slow_pattern_on_long_keys_is_refused() {
    let long_keys: Value = (0..100).map(|n| (format!("{n}{}", "ab".repeat(400)), json!("x"))).collect();
    let content = with(encrypted(long_keys), json!({"sops": {"unencrypted_regex": "a[ab]{3000}c"}}));
    assert_denied(&decrypting(json!({})).admit(file("a/x", &content)), Code::SopsInvalid, "would take too long");
}
