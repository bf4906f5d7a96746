//! Estimates the memory that a fragment takes, in bytes. It is charged to the fragment's namespace.

use super::content::Content;
use super::validate::Validation;
use crate::format::Entry;
use crate::yaml;

const PER_FRAGMENT: usize = 1024;
const PER_BYTE_READ: usize = 4;
const PER_NODE: usize = 64;
const PER_ENTRY: usize = 512;
const PER_FINDING: usize = 200;
pub fn of_entry(entry: &Entry) -> usize {
    PER_ENTRY + entry.text.len() * PER_BYTE_READ
}

pub fn of_content(content: &Content) -> usize {
    let part = content.part.as_ref().map_or(0, |part| part.text.len() + part.nodes * PER_NODE);
    part + content.entries.iter().map(|(entry, _)| of_entry(entry)).sum::<usize>()
}

/// What it cost to reach `validation` from `text`.
pub fn of_fragment(text: &str, validation: &Validation) -> usize {
    let kept = validation.content.as_deref().map_or(0, of_content);
    // Aliases can make a short text long work, even if nothing of it is kept.
    let expanded = if text.contains('&') { yaml::count_nodes(text) * PER_NODE } else { 0 };
    let findings: usize = validation.findings.iter().map(|finding| PER_FINDING + finding.message.len()).sum();
    PER_FRAGMENT + text.len() * PER_BYTE_READ + kept.max(expanded) + findings
}
