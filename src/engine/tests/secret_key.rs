//! A MergeTarget for the one key `k` of the Secret `default/out`, with a source that decrypts.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::sops_files::identity;
use super::*;

/// The namespaces a and b have the key.
pub fn decrypting(key: Value) -> Sim {
    let mut sim = Sim::empty();
    sim.put(custom("MergeTarget", "default/main", json!({"target": "out", "kind": "Secret", "data": {"k": key}})));
    sim.put(with(source("k"), json!({"spec": {"decryption": {"secretName": "keys"}}})));
    sim.put(keys("a", &identity()));
    sim.slip(keys("b", &identity()));
    sim
}

pub fn secret(name: &str, key: &str, text: &str) -> Value {
    with(config_map(name, json!({key: BASE64_STANDARD.encode(text)})), json!({"kind": "Secret"}))
}

pub fn keys(namespace: &str, identities: &str) -> Value {
    secret(&format!("{namespace}/keys"), "id.agekey", identities)
}

pub fn file(name: &str, content: &Value) -> Value {
    fragment_of(name, "k", &content.to_string())
}

pub fn text(sim: &Sim) -> Option<String> {
    let encoded = sim.get("Secret", "default/out")?["data"]["k"].as_str()?;
    Some(String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
}

/// Null if the key is not there.
pub fn values(sim: &Sim) -> Value {
    text(sim).map_or(Value::Null, |text| serde_yaml::from_str(&text).unwrap())
}

/// Every finding of the last merge.
pub fn everything_said(sim: &Sim) -> String {
    let merge = sim.merge();
    let on_fragments = merge.fragments.iter().flat_map(|fragment| fragment.findings(&merge.target));
    on_fragments.chain(merge.problems.clone()).map(|finding| format!("{finding}\n")).collect()
}
