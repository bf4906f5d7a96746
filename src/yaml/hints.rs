//! Turns libyaml's terse complaints into messages that name the likely cause.
//!
//! No message here quotes a value, which may be a secret.

use super::error::{Error, Problem};
use super::events::SyntaxError;

const LONGEST_NAMED_FIELD: usize = 40;

pub(super) fn explain(text: &str, error: &SyntaxError) -> Error {
    let problem = error.problem.as_str();
    let is_unfinished =
        problem.contains("end of stream") || problem.contains("expected ':'") || problem.contains("expected ','");
    let mark = match error.opened {
        Some(opened) if is_unfinished => opened,
        _ => error.mark,
    };
    let fence = text.lines().zip(1..).find(|(source, _)| is_markdown_fence(source));
    // A fence inside a block of text is indented, and does no harm.
    if let Some((_, line)) = fence.filter(|(source, line)| *line == error.mark.line || !source.starts_with(' ')) {
        let message = "not valid YAML: this line is a code fence from Markdown; remove each such line";
        return Error::new(Problem::Syntax, line, message);
    }
    // An odd space joins its line to the next, so the parser may complain one line too late.
    let nearby = text.lines().zip(1..).skip(mark.line.saturating_sub(2) as usize).take(2);
    for (source, line) in nearby {
        if let Some(cause) = odd_space(source) {
            return Error::new(Problem::Syntax, line, format!("not valid YAML ({problem}); {cause}"));
        }
    }
    let source = text.lines().nth(mark.line as usize - 1).unwrap_or_default();
    let last_line = text.lines().count().max(1) as u32;
    let message = format!("not valid YAML ({problem}, column {}); {}", mark.column, likely_fix(source, problem));
    Error::new(Problem::Syntax, mark.line.min(last_line), message)
}

fn is_markdown_fence(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("```") || line.starts_with("~~~")
}

fn likely_fix(source: &str, problem: &str) -> &'static str {
    let indent = &source[..source.len() - source.trim_start_matches([' ', '\t', '-']).len()];
    if indent.contains('\t') || problem.contains("tab") {
        "YAML cannot be indented with a tab; use spaces"
    } else if source.contains('\u{a0}') {
        "the line holds a no-break space (U+00A0); use plain spaces"
    } else if source.contains("{{") && !source.contains(['"', '\'']) {
        "quote a value that begins with {{"
    } else if problem.contains("end of stream") {
        "close the quote that opens here"
    } else if problem.contains("expected ','") {
        "close the bracket that opens here, or add the missing comma"
    } else if problem.contains("cannot start any token") || problem.contains("escape") {
        "put the value in single quotes"
    } else {
        "check the indentation, the dash before each list item and the colon after each field"
    }
}

/// The cause and the fix, if `line` has a character that only looks like a space where YAML needs a
/// real one. Text that was pasted from a web page or a chat often does.
pub fn odd_space(line: &str) -> Option<String> {
    let is_odd = |c: char| c == '\u{200b}' || (c.is_whitespace() && !c.is_ascii());
    let (offset, space) = line.char_indices().find(|(_, c)| is_odd(*c))?;
    let before = line[..offset].trim_start_matches([' ', '-']);
    let is_field = |name: &str| name.len() <= LONGEST_NAMED_FIELD && name.chars().all(|c| c.is_ascii_alphanumeric());
    let place = if before.is_empty() {
        "in the indent".to_owned()
    } else if before.strip_suffix(':').is_some_and(is_field) {
        format!("after {before:?}")
    } else {
        return None;
    };
    let name = if matches!(space, '\u{a0}' | '\u{202f}') { "a no-break space" } else { "an unusual space" };
    Some(format!("{name} (U+{:04X}) stands {place}; use plain spaces", u32::from(space)))
}
