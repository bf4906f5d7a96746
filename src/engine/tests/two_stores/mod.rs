//! Random interleavings across aws-auth and access entries.
//!
//! `ownership` has other writers, crashes and a frozen leader, in a cluster where no mapping is vital. `logins` has
//! vital entries, and knowledge that is stale, late or lost. `on_call` has timed additions to a permission set.

mod logins;
mod on_call;
mod ownership;

use serde_json::{Value, json};

use super::eks_sim::Logins;

const MASTERS: &str = "system:masters";
const MODES: [&str; 3] = ["Observe", "Mirror", "Only"];
const PRINCIPALS: [&str; 4] = ["p0", "p1", "p2", "p3"];

fn text_of(mappings: &Logins) -> Vec<Value> {
    mappings.iter().map(|(arn, groups)| json!({"rolearn": arn, "username": "u", "groups": groups})).collect()
}
