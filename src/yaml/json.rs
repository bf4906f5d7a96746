//! Reads JSON through the YAML parser, for its positions.

use std::fmt::Write;

use super::error::Error;
use super::node::Node;
use super::read::read_all;

/// The documents in a file that may be JSON. JSON is YAML but for a few things: several values
/// in a row, a tab before a value, surrogate pairs, and raw characters that YAML forbids or takes
/// for line breaks. Those are rewritten, and lines stay where they are.
pub fn read_file(text: &str) -> Result<Vec<Node>, Error> {
    let text = text.trim_start_matches('\u{feff}');
    match as_one_list(text) {
        Some(list) => Ok(read_all(&respelt(&list))?.iter().filter_map(Node::as_list).flatten().cloned().collect()),
        None => read_all(text),
    }
}

fn as_one_list(text: &str) -> Option<String> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut list = String::from("[");
    let mut start = 0;
    while let Some(value) = values.next() {
        value.ok()?;
        list.extend([&text[start..values.byte_offset()], ","]);
        start = values.byte_offset();
    }
    Some(list + "]")
}

fn respelt(json: &str) -> String {
    let awkward = |c: char| matches!(c, '\\' | '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}');
    let mut yaml = String::with_capacity(json.len());
    let mut rest = json;
    while let Some((at, found)) = rest.char_indices().find(|(_, c)| awkward(*c)) {
        yaml.push_str(&rest[..at]);
        rest = &rest[at..];
        let pair = rest.get(..12).filter(|pair| pair.to_ascii_lowercase().starts_with("\\ud"));
        let (c, length) = match pair.and_then(|pair| serde_json::from_str::<char>(&format!("\"{pair}\"")).ok()) {
            Some(c) => (c, 12),
            None if rest.starts_with("\\\\") => ('\\', 2),
            None if found == '\\' => {
                yaml.push('\\');
                rest = &rest[1..];
                continue;
            }
            None => (found, found.len_utf8()),
        };
        let _ = write!(yaml, "\\U{:08X}", u32::from(c));
        rest = &rest[length..];
    }
    yaml + rest
}
