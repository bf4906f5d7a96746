//! Takes items out of a top-level list and adds others, leaving the text of the rest as it is.

use std::ops::Range;

use super::events::{Event, Mark, Parser};

/// `text` with only the items that `keep` says, and then `added`, each of which is one line in flow
/// style. `None` if the text is no such list. An alias may have lost its anchor, so read the result back.
pub fn splice(text: &str, keep: &[bool], added: &[String]) -> Option<String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let list = List::find(text)?;
    if list.items.len() != keep.len() {
        return None;
    }
    if text.get(list.close.offset..)?.starts_with(']') {
        splice_flow(text, &list, keep, added)
    } else {
        splice_block(text, &list, keep, added)
    }
}

struct List {
    /// Where its items begin: in flow style, just after the bracket.
    open: Mark,
    items: Vec<Range<usize>>,
    /// The closing bracket, or whatever follows a block.
    close: Mark,
}

impl List {
    fn find(text: &str) -> Option<Self> {
        let mut parser = Parser::new(text);
        let open = loop {
            match parser.next().ok()? {
                (Event::StreamStart | Event::DocumentStart, ..) => {}
                (Event::ListStart(..), _, end) => break end,
                _ => return None,
            }
        };
        let mut items: Vec<Range<usize>> = Vec::new();
        let mut depth = 0;
        loop {
            let (event, start, end) = parser.next().ok()?;
            if depth == 0 {
                if matches!(event, Event::End) {
                    return Some(Self { open, items, close: start });
                }
                items.push(start.offset..end.offset);
            }
            match event {
                Event::ListStart(..) | Event::MapStart(..) => depth += 1,
                Event::End => depth -= 1,
                _ => {}
            }
            items.last_mut()?.end = end.offset;
        }
    }
}

fn splice_flow(text: &str, list: &List, keep: &[bool], added: &[String]) -> Option<String> {
    let mut items = Vec::new();
    for (range, _) in list.items.iter().zip(keep).filter(|(_, keep)| **keep) {
        items.push(text.get(range.clone())?);
    }
    items.extend(added.iter().map(String::as_str));
    Some([text.get(..list.open.offset)?, &items.join(","), text.get(list.close.offset..)?].concat())
}

fn splice_block(text: &str, list: &List, keep: &[bool], added: &[String]) -> Option<String> {
    let indent = " ".repeat(list.open.column as usize - 1);
    let dash = format!("{indent}-");
    let line_start = |offset: usize| Some(text.get(..offset)?.rfind('\n').map_or(0, |newline| newline + 1));
    // An item's text begins on the line of its dash, which may be above its first field.
    let mut starts = Vec::new();
    for item in &list.items {
        let mut start = line_start(item.start)?;
        while !text[start..].starts_with(&dash) {
            start = line_start(start.checked_sub(1)?)?;
        }
        starts.push(start);
    }
    starts.push(list.close.offset);
    let mut spliced = text.get(..starts[0])?.to_owned();
    for (bounds, _) in starts.windows(2).zip(keep).filter(|(_, keep)| **keep) {
        spliced += text.get(bounds[0]..bounds[1])?;
    }
    for item in added {
        if !spliced.is_empty() && !spliced.ends_with('\n') {
            spliced.push('\n');
        }
        spliced += &format!("{dash} {item}\n");
    }
    Some(spliced + text.get(list.close.offset..)?)
}

#[cfg(test)]
mod tests {
    use super::splice;

    #[test]
    fn the_other_items_keep_their_text() {
        for (text, expected) in [
            ("[{a: 1}, {b: [2]}, c]\n", "[{a: 1},c,{d: 4}]\n"),
            ("\u{feff}[\n  é,\n  b, # two\n  c,\n]", "[é,c,{d: 4}]"),
            ("# top\n- &x {a: 1}\n-\n  # - no\n  b:\n  - 2\n- *x", "# top\n- &x {a: 1}\n- *x\n- {d: 4}\n"),
            ("  - a\r\n  -\r\n  - c\r\n---\nrest", "  - a\r\n  - c\r\n  - {d: 4}\n---\nrest"),
        ] {
            assert_eq!(splice(text, &[true, false, true], &["{d: 4}".into()]).as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_is_no_list_of_that_length_is_not_spliced() {
        for text in ["", "a: 1", "[a]", "[a, b"] {
            assert_eq!(splice(text, &[true, true], &[]), None);
        }
    }
}
