//! Files made by the real sops, through `render` and on the real API server.

mod cluster;
mod files;
mod placeholders;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

/// A MergeTarget for the Secret `out`, and a decrypting source for the fragments that `fragment_of` makes.
fn decrypting(namespace: &str, key: &str, key_spec: Value) -> [Value; 2] {
    let source = json!({"selector": {"cmmc.k8s.cash.app/merge": key}, "source": {"data": key}, "target": {"name": key}, "decryption": {"secretName": "sops-keys"}});
    let name = format!("{namespace}/{key}");
    [
        custom("MergeTarget", &name, json!({"target": "out", "kind": "Secret", "data": {key: key_spec}})),
        custom("MergeSource", &name, source),
    ]
}

fn decoded(secret: &Value, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default()).unwrap()
}
