//! Writes block-style YAML that means the same to YAML 1.1 and 1.2 readers, and never folds.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::node::{Content, Node};
use super::scalar::Scalar;
use crate::text::ascii::is_graphic;

/// libyaml looks no further than 1,024 characters for the colon after a key.
const LONGEST_SIMPLE_KEY: usize = 1000;

pub fn write(node: &Node) -> String {
    let mut out = String::new();
    value(&mut out, node, 0, After::Nothing);
    out
}

/// Writes `node` as one item of a top-level list. Items written this way can be concatenated.
pub fn write_item(node: &Node) -> String {
    let mut out = String::with_capacity(192);
    out.push('-');
    value(&mut out, node, 0, After::Dash);
    out
}

/// What stands on the line before a value.
#[derive(Clone, Copy, PartialEq)]
enum After {
    Nothing,
    Dash,
    Key,
}

/// `indent` is the column of the dash or key that the value follows.
fn value(out: &mut String, node: &Node, indent: usize, after: After) {
    let gap = if after == After::Nothing { "" } else { " " };
    let nested = match &node.content {
        Content::List(items) => !items.is_empty(),
        Content::Map(pairs) => !pairs.is_empty(),
        Content::Scalar(text, _) => {
            if after != After::Nothing && node.tag.is_none() && fits_literal(text) {
                return literal(out, text, indent + 2);
            }
            false
        }
    };
    if !nested {
        out.push_str(gap);
        inline(out, node);
        return out.push('\n');
    }
    let indent = match (after, &node.content) {
        (After::Nothing, _) | (After::Key, Content::List(_)) => indent,
        _ => indent + 2,
    };
    let mut same_line = after != After::Key;
    if let Some(name) = &node.tag {
        out.push_str(gap);
        tag(out, name);
        same_line = false;
    }
    out.push_str(if same_line { gap } else { "\n" });
    let mut start = |out: &mut String| {
        if !std::mem::take(&mut same_line) {
            pad(out, indent);
        }
    };
    match &node.content {
        Content::List(items) => items.iter().for_each(|item| {
            start(out);
            out.push('-');
            value(out, item, indent, After::Dash);
        }),
        Content::Map(pairs) => pairs.iter().for_each(|(name, field)| {
            start(out);
            key(out, name, indent);
            value(out, field, indent, After::Key);
        }),
        Content::Scalar(..) => {}
    }
}

fn key(out: &mut String, name: &Node, indent: usize) {
    let start = out.len();
    inline(out, name);
    if out.len() - start > LONGEST_SIMPLE_KEY {
        out.insert_str(start, "? ");
        out.push('\n');
        pad(out, indent);
    }
    out.push(':');
}

/// A scalar or an empty collection. Nothing else stands as a key once `to_json` has passed.
fn inline(out: &mut String, node: &Node) {
    if node.is_binary() {
        out.push_str("!!binary ");
        return quoted(
            out,
            &BASE64_STANDARD.encode(crate::text::bytes::from_text(node.spelling().unwrap_or_default())),
        );
    }
    if let Some(name) = &node.tag {
        tag(out, name);
        out.push(' ');
    }
    match (&node.content, node.scalar()) {
        (Content::List(_), _) => out.push_str("[]"),
        (Content::Map(_), _) => out.push_str("{}"),
        (_, Some(Scalar::Null)) => out.push_str("null"),
        (_, Some(Scalar::Text(text))) if !node.is_merge_key() && !fits_plain(text) => quoted(out, text),
        (Content::Scalar(text, _), _) => out.push_str(text),
    }
}

fn tag(out: &mut String, name: &str) {
    let (open, rest, close) = name.strip_prefix('!').map_or(("!<", name, ">"), |local| ("!", local, ""));
    out.push_str(open);
    for byte in rest.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte) {
            out.push(byte.into());
        } else {
            let _ = write!(out, "%{byte:02X}");
        }
    }
    out.push_str(close);
}

/// Every number, date and time begins with a digit, sign or dot, so those are always quoted.
fn fits_plain(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && (is_graphic(text) || (text.chars().all(visible) && !text.contains(": ") && !text.contains(" #")))
        && !text.ends_with([' ', ':'])
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn fits_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && line.chars().all(visible))
}

fn visible(c: char) -> bool {
    c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric()
}

fn literal(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { " |\n" } else { " |-\n" });
    for line in text.lines() {
        if !line.is_empty() {
            pad(out, indent);
        }
        out.push_str(line);
        out.push('\n');
    }
}

fn quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(out, "\\{c}"),
            '\n' => write!(out, "\\n"),
            '\t' => write!(out, "\\t"),
            _ if visible(c) => write!(out, "{c}"),
            ..='\u{ffff}' => write!(out, "\\u{:04X}", u32::from(c)),
            _ => write!(out, "\\U{:08X}", u32::from(c)),
        };
    }
    out.push('"');
}

fn pad(out: &mut String, indent: usize) {
    out.extend(std::iter::repeat_n(' ', indent));
}

/// JSON with the fields in their order, indented by tabs as sops writes it.
pub fn write_json(node: &Node) -> String {
    json(node, "\n") + "\n"
}

fn json(node: &Node, newline: &str) -> String {
    let inner = format!("{newline}\t");
    let string = |text: &str| serde_json::Value::from(text).to_string();
    let ((open, close), parts): (_, Vec<_>) = match (&node.content, node.scalar()) {
        (Content::List(items), _) => (('[', ']'), items.iter().map(|item| json(item, &inner)).collect()),
        (Content::Map(_), _) => (
            ('{', '}'),
            node.fields()
                .iter()
                .map(|field| format!("{}: {}", string(&field.key.key_name()), json(field.value, &inner)))
                .collect(),
        ),
        _ => return node.to_json().unwrap_or_default().to_string(),
    };
    if parts.is_empty() {
        format!("{open}{close}")
    } else {
        format!("{open}{inner}{}{newline}{close}", parts.join(&format!(",{inner}")))
    }
}
