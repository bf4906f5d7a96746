//! Fragments and a foreign writer that keep changing, and a watcher that judges every version.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

#[derive(Default)]
pub struct Load {
    /// Held for writing to pause the writers.
    pub turn: RwLock<()>,
    pub stopped: AtomicBool,
    pub fragment_writes: AtomicUsize,
    pub versions_seen: AtomicUsize,
    pub failed_requests: Mutex<Vec<String>>,
    pub violations: Mutex<Vec<String>>,
}

/// The roles in aws-auth, or why it is invalid.
pub fn names(object: &Value) -> Result<Vec<String>, String> {
    let text = object["data"]["mapRoles"].as_str().unwrap_or("[]");
    let entries: Vec<Value> = serde_yaml::from_str(text).map_err(|error| format!("{error} in {text}"))?;
    let name = |entry: &Value| {
        entry["rolearn"]
            .as_str()?
            .strip_prefix(&arn(""))
            .filter(|name| entry["username"] == *name && entry["groups"] == json!(["g"]))
            .map(str::to_owned)
    };
    let names: Vec<_> = entries.iter().map(name).collect::<Option<_>>().ok_or(format!("a damaged entry in {text}"))?;
    // The foreign writer lists its entries in a key of its own, in the same write.
    let foreign: Vec<_> = names.iter().filter(|name| name.starts_with("foreign")).cloned().collect();
    if foreign.join(" ") != object["data"]["foreign"].as_str().unwrap_or_default()
        || BTreeSet::from_iter(&names).len() != names.len()
    {
        return Err(format!("entries are lost, repeated or out of order in {}", object["data"]));
    }
    Ok(names)
}

pub fn with_names(object: Value, names: &[String]) -> Value {
    let entries: Value =
        names.iter().map(|name| json!({"rolearn": arn(name), "username": name, "groups": ["g"]})).collect();
    let foreign: Vec<_> = names.iter().filter(|name| name.starts_with("foreign")).cloned().collect();
    with(object, json!({"data": {"mapRoles": entries.to_string(), "foreign": foreign.join(" ")}}))
}

impl Load {
    pub fn start(api: &Api) -> Arc<Self> {
        let load = Arc::new(Self::default());
        load.repeat(api, 25, |load, api, random, round| {
            let object = fragment(
                &format!("{}/f{}", ["a", "b", "c"][random.usize(..3)], random.u8(..4)),
                &role(&format!("team-{round}"), "g"),
            );
            match if random.u8(..4) == 0 { api.delete(&path(&object)) } else { api.put(&object) } {
                Err((code, message)) if code != 404 => load.failed_requests.lock().unwrap().push(message),
                _ => _ = load.fragment_writes.fetch_add(1, SeqCst),
            }
        });
        load.repeat(api, 120, |_, api, random, round| {
            let object = api.get(AWS_AUTH);
            let Some(mut names) = names(&object).ok().filter(|_| !object.is_null()) else { return };
            match random.usize(..names.len().max(8)) {
                index if index < names.len() && random.bool() => _ = names.remove(index),
                _ => names.push(format!("foreign-{round}")),
            }
            let _ = api.call("PUT", AWS_AUTH, &with_names(object, &names));
        });
        let (watching, api) = (load.clone(), api.clone());
        std::thread::spawn(move || {
            while !watching.stopped.load(SeqCst) {
                for event in api
                    .watch("/api/v1/namespaces/kube-system/configmaps", "fieldSelector=metadata.name%3Daws-auth")
                    .filter(|event| event["type"] != "ERROR")
                {
                    watching.versions_seen.fetch_add(1, SeqCst);
                    watching.violations.lock().unwrap().extend(names(&event["object"]).err());
                }
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        load
    }

    fn repeat(self: &Arc<Self>, api: &Api, pause: u64, step: fn(&Self, &Api, &mut fastrand::Rng, usize)) {
        let (load, api, mut random) = (self.clone(), api.clone(), fastrand::Rng::with_seed(pause));
        std::thread::spawn(move || {
            for round in (0..20_000).take_while(|_| !load.stopped.load(SeqCst)) {
                let turn = load.turn.read();
                step(&load, &api, &mut random, round);
                drop(turn);
                std::thread::sleep(Duration::from_millis(pause));
            }
        });
    }

    /// Returns once more fragments have been written.
    pub fn go_on(&self) {
        let before = self.fragment_writes.load(SeqCst);
        eventually(|| self.fragment_writes.load(SeqCst) > before + 25, true);
    }
}
