//! Makes users' text safe to echo in a message, and suggests what a misspelt name was meant to be.

use std::fmt::Write;

use crate::text::ascii::all_bytes;

const LONGEST_QUOTE: usize = 200;
/// A user's text, escaped and cut to a length that suits a message.
pub fn quote(text: &str) -> String {
    format!("{:?}", cut(text, LONGEST_QUOTE))
}

/// Escapes whatever could move a terminal's cursor, break a log line or hide from the reader.
pub fn printable(text: &str) -> String {
    if all_bytes(text, |byte| byte == b' ' || byte.is_ascii_graphic()) {
        return text.to_owned();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c == ' ' || c.is_ascii_graphic() {
            out.push(c);
        } else {
            let _ = write!(out, "{}", c.escape_debug());
        }
    }
    out
}

/// At most `bytes` of `text`, with a mark where it was cut.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes.saturating_sub(3))])
}

/// The known name that `text` is most likely a slip for.
pub fn nearest<'a>(text: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let text = cut(text, LONGEST_QUOTE).to_lowercase();
    let distance = |name: &'a str| (strsim::damerau_levenshtein(&text, &name.to_lowercase()), name);
    let (distance, name) = known.into_iter().map(distance).min()?;
    (distance <= (name.len() / 3).clamp(1, 4)).then_some(name)
}

/// `; did you mean "name"?`, or nothing.
pub fn suggest<'a>(text: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(text, known).map(|name| format!("; did you mean {}?", quote(name))).unwrap_or_default()
}
