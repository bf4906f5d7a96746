//! `Lines`: each line is an entry, as in Argo CD's `policy.csv`.
//!
//! Two lines are the same entry if they differ only in the space around them. The target's own comments and
//! blank lines are foreign entries without an identity, so they stay where they are.

use std::collections::HashSet;
use std::sync::Arc;

use super::entry::{Entry, Fingerprint};
use super::{EntryFormat, Listing, MOST_ENTRIES, Written, listed_twice, too_many_entries};
use crate::finding::{Code, Finding, is_full};
use crate::yaml::{self, Node};

pub struct Lines;

impl EntryFormat for Lines {
    fn read_fragment(&self, text: &str, findings: &mut Vec<Finding>) -> Vec<Written> {
        if !is_text(text) {
            findings.push(Finding::not_text());
            return Vec::new();
        }
        let mut seen = HashSet::new();
        let mut written = Vec::new();
        for (line, number) in text.lines().map(trimmed).zip(1..) {
            if is_full(findings) {
                break;
            }
            // Comments are looked at too: with carriage returns alone, a whole file would pass for one comment.
            if let Some(control) = line.chars().find(|c| is_forbidden(*c)) {
                findings.push(control_character(control).line(number));
                continue;
            }
            if says_nothing(line) {
                continue;
            }
            if !seen.insert(line) {
                findings.push(listed_twice(line).line(number));
                continue;
            }
            if written.len() == MOST_ENTRIES {
                findings.push(too_many_entries(number));
                break;
            }
            written.push(Written { entry: entry(line), node: Node { line: number, ..Node::text(line) } });
        }
        if written.is_empty() && findings.is_empty() {
            findings.extend(only_comments(text));
        }
        written
    }

    fn read_target(&self, text: &str) -> Result<Listing, Finding> {
        if let Some(finding) = self.check_target(text).pop() {
            return Err(finding);
        }
        let entries = text.split_terminator('\n').map(|line| Arc::new(entry(line))).collect();
        Ok(Listing { entries, rest: String::new() })
    }

    /// What a line must look like is for a schema to say.
    fn check_target(&self, text: &str) -> Vec<Finding> {
        let first_extra = text.lines().zip(1..).nth(MOST_ENTRIES);
        first_extra.map(|(_, number)| too_many_entries(number)).into_iter().collect()
    }

    fn join(&self, entries: &mut dyn Iterator<Item = &Entry>) -> String {
        entries.map(|entry| &*entry.text).collect()
    }

    fn mentioned(&self, text: &str) -> Option<HashSet<Arc<str>>> {
        if !is_text(text) {
            return None;
        }
        Some(text.split(is_forbidden).flat_map(meaningful_lines).map(Arc::from).collect())
    }

    fn as_plain_list(&self, text: &str) -> Option<String> {
        Some(yaml::write(&Node::list(meaningful_lines(text).map(Node::text))))
    }
}

/// The lines of a text that are neither blank nor comments.
pub fn meaningful_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(trimmed).filter(|line| !says_nothing(line))
}

/// What a line has in common with its copies after another writer has changed their spacing. All space is dropped,
/// but for one between two words.
pub fn without_spacing(line: &str) -> String {
    let mut text = String::with_capacity(line.len());
    for word in line.split_whitespace() {
        if text.ends_with(char::is_alphanumeric) && word.starts_with(char::is_alphanumeric) {
            text.push(' ');
        }
        text += word;
    }
    text
}

/// The lines of `after` that `before` does not have, each with its number. We write nothing of these, so a byte
/// order mark stays in them and counts.
pub fn added_lines<'a>(before: &'a str, after: &'a str) -> impl Iterator<Item = Node> + 'a {
    let known: HashSet<_> = before.lines().map(str::trim).collect();
    let lines = after.lines().map(str::trim).zip(1..);
    let added = lines.filter(move |(line, _)| !says_nothing(line) && !known.contains(line));
    added.map(|(line, number)| Node { line: number, ..Node::text(line) })
}

/// The warning for a text that gives no line, unless it is blank.
fn only_comments(text: &str) -> Option<Finding> {
    let (_, number) = text.lines().zip(1..).find(|(line, _)| !trimmed(line).is_empty())?;
    let message = "the fragment gives no line, because all of it is a comment; if its text begins with >, which joins lines, write | there";
    Some(Finding::warning(Code::NoEffect, message).line(number))
}

/// `line` keeps its spelling, and has no line feed.
fn entry(line: &str) -> Entry {
    let meaning = trimmed(line);
    let fingerprint = Fingerprint::of(["line", meaning]);
    Entry {
        text: format!("{line}\n").into(),
        identity: if says_nothing(meaning) { Arc::default() } else { meaning.into() },
        fingerprint,
        terms: fingerprint,
        grant: None,
        files: Box::default(),
    }
}

/// A byte order mark counts as space, since editors put one before the first line.
fn trimmed(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

fn says_nothing(line: &str) -> bool {
    line.is_empty() || line.starts_with('#')
}

/// UTF-16 without a byte order mark is valid UTF-8, with a zero beside each letter.
fn is_text(text: &str) -> bool {
    !crate::text::bytes::is_binary(text) && !text.contains('\0')
}

/// Some consumers break a line at these, and would then read a line that no schema has seen.
fn is_forbidden(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}')
}

fn control_character(character: char) -> Finding {
    let fix = if character == '\r' { "save the file with LF or CRLF line endings" } else { "remove it" };
    let message = format!("the line holds the control character U+{:04X}; {fix}", u32::from(character));
    Finding::error(Code::ControlCharacter, message)
}
