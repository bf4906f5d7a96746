//! The audit trail, `history`, `report` and the dashboard.

mod both_stores;
mod history;
mod monitoring;
mod report;
mod trail;

use serde_json::Value;

use crate::harness::*;

fn history(log: &str, flags: &[&str]) -> Value {
    mergegate(&[&["history", "-", "-o", "json"], flags].concat(), log).ok().json()
}

/// Some fields of each row, on one line.
fn brief(answer: &Value, fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned).replace(&arn(""), "");
    let line = |row: &Value| Vec::from_iter(fields.iter().map(|field| text(&row[field]))).join(" ");
    answer["rows"].as_array().unwrap().iter().map(line).collect()
}
