//! A short cut for the plain block style that nearly all fragments have, and that we write.
//! It gives the tree that libyaml would, several times faster, and declines any other text.

use super::{Content, Node, Style};

const DEEPEST: usize = 8;
const LONGEST_KEY: usize = 128;

/// `text` must hold only printable ASCII and newlines.
pub fn read(text: &str) -> Option<Node> {
    let mut lines = Lines { rest: text, number: 0, current: None };
    lines.advance();
    let root = lines.block(0)?;
    // A line that no level took is a continuation or a fault, and libyaml knows which.
    lines.current.is_none().then_some(root)
}

struct Lines<'a> {
    rest: &'a str,
    number: u32,
    /// The indent, and what follows it.
    current: Option<(usize, &'a str)>,
}

impl<'a> Lines<'a> {
    fn advance(&mut self) {
        self.current = None;
        while self.current.is_none() && !self.rest.is_empty() {
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            let indent = line.bytes().take_while(|b| *b == b' ').count();
            (self.rest, self.number) = (rest, self.number + 1);
            self.current =
                Some((indent, &line[indent..])).filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
        }
    }

    fn at(&self, indent: usize) -> Option<&'a str> {
        self.current.filter(|(own, _)| *own == indent).map(|(_, text)| text)
    }

    fn node(&self, content: Content) -> Node {
        Node { line: self.number, end_line: self.number, tag: None, content }
    }

    fn block(&mut self, depth: usize) -> Option<Node> {
        let (indent, first) = self.current.filter(|_| depth < DEEPEST)?;
        let start = self.node(Content::List(Vec::new()));
        let content = if first.starts_with("- ") { self.list(indent, depth) } else { self.map(indent, depth) }?;
        Some(Node { content, ..start })
    }

    fn list(&mut self, indent: usize, depth: usize) -> Option<Content> {
        let mut items = Vec::new();
        while let Some(item) = self.at(indent).and_then(|text| text.strip_prefix("- ")) {
            self.current = Some((indent + 2, item));
            items.push(if field(item).is_some() { self.block(depth + 1) } else { self.scalar(item) }?);
        }
        Some(Content::List(items))
    }

    fn map(&mut self, indent: usize, depth: usize) -> Option<Content> {
        let mut pairs = Vec::new();
        while let Some(text) = self.at(indent) {
            let (name, value) = field(text)?;
            let key = self.node(Content::Scalar(name.into(), Style::Plain));
            let value = match value {
                Some(text) => self.scalar(text)?,
                None => {
                    self.advance();
                    self.current
                        .filter(|(below, text)| *below > indent || (*below == indent && text.starts_with("- ")))?;
                    self.block(depth + 1)?
                }
            };
            pairs.push((key, value));
        }
        Some(Content::Map(pairs))
    }

    /// A scalar that fills the rest of its line and has no escape.
    fn scalar(&mut self, text: &str) -> Option<Node> {
        let (inner, style) = match text.as_bytes() {
            [open @ (b'"' | b'\''), inner @ .., close]
                if open == close && !inner.iter().any(|b| b == open || *b == b'\\') =>
            {
                (&text[1..text.len() - 1], Style::Quoted)
            }
            bytes @ [first, ..] if first.is_ascii_alphanumeric() && !bytes.contains(&b' ') && !text.ends_with(':') => {
                (text, Style::Plain)
            }
            _ => return None,
        };
        let node = self.node(Content::Scalar(inner.into(), style));
        self.advance();
        Some(node)
    }
}

/// `name: value`, or `name:` with the value below.
fn field(text: &str) -> Option<(&str, Option<&str>)> {
    let (name, rest) = text.split_at(
        text.bytes().position(|b| !b.is_ascii_alphanumeric()).filter(|length| (1..=LONGEST_KEY).contains(length))?,
    );
    if rest == ":" { Some((name, None)) } else { Some((name, Some(rest.strip_prefix(": ")?))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_it_reads_libyaml_reads_the_same() {
        let starts = ["", "", "- ", "- ", "  ", "  ", "  - ", "  - ", "    ", " ", "- - ", "-  ", "# "];
        let ends = [
            "a: b",
            "a: b",
            "a:",
            "a:",
            "k: 'x y'",
            "k: \"q: #\"",
            "arn:a::1:r/x",
            "b",
            "no: 012",
            "a: b # c",
            "a: b:",
            "a:  b",
            "a: 'it''s'",
            "a: \"\\n\"",
            "a: x#{y},[z]",
            "---",
            "",
            "a: *b",
            "a: |",
            "'",
        ];
        let (mut random, mut taken) = (fastrand::Rng::with_seed(6), 0);
        for _ in 0..60_000 {
            let lines: Vec<_> = (0..random.usize(1..6))
                .map(|_| format!("{}{}", random.choice(starts).unwrap(), random.choice(ends).unwrap()))
                .collect();
            let text = lines.join("\n");
            if let Some(node) = read(&text) {
                let full = crate::yaml::read::read_all(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
                assert_eq!(format!("{full:?}"), format!("{:?}", [node]), "{text:?}");
                taken += usize::from(lines.len() > 1);
            }
        }
        assert!(taken > 500, "{taken}");
    }
}
