//! A MergeTarget for the one key `k` of the ConfigMap `default/out`.

use super::*;

/// `first` is what the key holds beforehand.
pub fn merging(key: Value, first: Option<&str>) -> Sim {
    let mut sim = Sim::empty();
    first.into_iter().for_each(|first| sim.put(config_map("default/out", json!({"k": first}))));
    sim.put(source("k"));
    sim.apply(spec(key));
    sim
}

pub fn spec(key: Value) -> Value {
    custom("MergeTarget", "default/main", json!({"target": "out", "data": {"k": key}}))
}

pub fn part(name: &str, text: &str) -> Value {
    fragment_of(name, "k", text)
}

pub fn out(sim: &Sim) -> Option<&str> {
    sim.text("default/out", "k")
}
