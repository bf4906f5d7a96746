//! Reads and deletes keys in etcd itself, where no finalizer or webhook can hold a deletion up.

use std::collections::BTreeMap;
use std::io::BufReader;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// The revision at which each key last changed.
pub type Keys = BTreeMap<String, String>;

/// The API server renews its own Lease, which no test reads.
const OWN_LEASE: &str = "/registry/leases/kube-system/apiserver-";

pub struct Etcd {
    pub port: u16,
}

impl Etcd {
    pub fn keys(&self) -> Keys {
        let answer = self.call("range", "/registry/", "/registry0");
        let mut keys = Keys::new();
        for item in answer["kvs"].as_array().unwrap() {
            let key = String::from_utf8(BASE64_STANDARD.decode(item["key"].as_str().unwrap()).unwrap()).unwrap();
            if !key.starts_with(OWN_LEASE) {
                keys.insert(key, item["mod_revision"].to_string());
            }
        }
        keys
    }

    pub fn delete_all_but(&self, kept: &Keys) {
        let present = Vec::from_iter(self.keys().into_keys());
        // One call deletes a whole run of neighbouring keys. A run has one kind, so the API server's Lease is in none.
        let folder = |key: &str| key.split('/').nth(2).unwrap_or_default().to_owned();
        let is_one_run = |a: &String, b: &String| {
            kept.contains_key(a) == kept.contains_key(b) && folder(a) == folder(b) && folder(a) != "leases"
        };
        for run in present.chunk_by(is_one_run) {
            if !kept.contains_key(&run[0]) {
                self.call("deleterange", &run[0], &format!("{}\0", run[run.len() - 1]));
            }
        }
    }

    /// Acts on the keys from `first` up to, and not including, `end`.
    fn call(&self, method: &str, first: &str, end: &str) -> Value {
        let mut request = json!({"key": BASE64_STANDARD.encode(first), "range_end": BASE64_STANDARD.encode(end)});
        if method == "range" {
            request["keys_only"] = true.into();
        }
        let agent: ureq::Agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(xtask::longest_wait())).build().into();
        let url = format!("http://127.0.0.1:{}/v3/kv/{method}", self.port);
        let mut response = agent.post(url).send(request.to_string()).unwrap();
        serde_json::from_reader(BufReader::new(response.body_mut().as_reader())).unwrap()
    }
}
