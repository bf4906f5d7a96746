//! Reads one object's fields by a provider's table of them.

use crate::finding::{Code, Finding, MOST_FOUND, is_full, quote, suggest};
use crate::yaml::{Node, Scalar};

/// In the order in which they are written.
pub type Fields = &'static [(&'static str, Type)];

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Number,
    AnyMap,
    Map(Fields),
    List(Fields),
}

pub struct Item<'a> {
    line: u32,
    pub known: Vec<(&'static str, Node)>,
    /// Kept, since providers add fields.
    unknown: Vec<(Node, Node)>,
    fields: Fields,
    findings: &'a mut Vec<Finding>,
}

impl<'a> Item<'a> {
    pub fn read(node: &Node, fields: Fields, as_json: bool, findings: &'a mut Vec<Finding>) -> Option<Self> {
        if is_full(findings) {
            return None;
        }
        if !node.is_map() {
            findings.push(
                Finding::error(
                    Code::WrongType,
                    format!("an object must be a map with {}, but this is {}", fields[0].0, node.shape()),
                )
                .line(node.line),
            );
            return None;
        }
        let (flat, repeated) = node.flattened();
        let twice = |key: &Node| {
            Finding::error(
                Code::RepeatedField,
                format!(
                    "{} is given twice; remove one, or add the dash that starts the next object",
                    quote(&key.key_name())
                ),
            )
            .line(key.line)
        };
        findings.extend(repeated.into_iter().take(MOST_FOUND).map(twice));
        let mut item = Self { line: node.line, known: Vec::new(), unknown: Vec::new(), fields, findings };
        for field in flat.fields().into_iter().filter(|field| !field.value.is_null()) {
            if is_full(item.findings) {
                return None;
            }
            let name = field.key.spelling().unwrap_or_default();
            match fields.iter().find(|(known, _)| *known == name || (as_json && known.eq_ignore_ascii_case(name))) {
                Some(&(name, expected)) => {
                    let value = item.typed(name, field.value, expected, as_json);
                    item.known.extend(value.map(|value| (name, Node { line: field.value.line, ..value })));
                }
                None => {
                    // A known name in the wrong case is no new field, and its value is silently lost.
                    let miscased = fields.iter().any(|(known, _)| known.eq_ignore_ascii_case(name));
                    let finding = Finding::error(
                        Code::UnknownField,
                        format!(
                            "unknown field {}, which the provider may ignore{}",
                            quote(name),
                            suggest(name, fields.iter().map(|(known, _)| *known))
                        ),
                    );
                    item.findings.push(if miscased { finding } else { finding.softened() }.line(field.key.line));
                    item.unknown.push((field.key.clone(), field.value.clone()));
                }
            }
        }
        Some(item)
    }

    fn typed(&mut self, name: &str, value: &Node, expected: Type, as_json: bool) -> Option<Node> {
        let mut nested = |node: &Node, fields| Item::read(node, fields, as_json, self.findings).map(Item::tidy);
        let wanted = match (expected, value.scalar(), value.as_list()) {
            // Through JSON, 0644 becomes "420" and `no` becomes "false".
            (Type::Text, Some(_), _) if !as_json || value.key_name() == value.spelling()? => {
                return Some(Node::text(value.spelling()?));
            }
            (Type::Text, Some(_), _) => "quoted, or the provider reads another value",
            (Type::Text, ..) => "text",
            (Type::Number, Some(Scalar::Int(0..=0x7fff_ffff)), _) => return Some(value.clone()),
            (Type::Number, ..) => "a whole number without quotes",
            (Type::AnyMap, ..) if value.is_map() => return Some(value.clone()),
            (Type::Map(fields), ..) if value.is_map() => return nested(value, fields),
            (Type::AnyMap | Type::Map(_), ..) => "a map",
            (Type::List(fields), _, Some(items)) => {
                return Some(Node::list(items.iter().filter_map(|item| nested(item, fields))));
            }
            (Type::List(_), ..) => "a list",
        };
        self.findings.push(
            Finding::error(Code::WrongType, format!("{name} must be {wanted}; it is {}", value.shape()))
                .line(value.line),
        );
        None
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.known.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> String {
        text_of(self.node(name))
    }

    pub fn required(&mut self, name: &str) -> String {
        let text = self.text(name);
        if text.is_empty() {
            self.error(name, format!("the object has no {name}; add one"));
        }
        text
    }

    pub fn number(&self, name: &str) -> i128 {
        if let Some(Scalar::Int(number)) = self.node(name).and_then(Node::scalar) { number } else { 0 }
    }

    pub fn one_of(&mut self, name: &str, allowed: &[&str], any_case: bool) {
        let text = self.text(name);
        if !text.is_empty()
            && !allowed.iter().any(|known| *known == text || (any_case && known.eq_ignore_ascii_case(&text)))
        {
            self.error(name, format!("{name} is {}; it must be one of {}", quote(&text), allowed.join(", ")));
        }
    }

    /// A file mode given as a number, which is decimal unless it begins with a zero.
    pub fn mode(&mut self, name: &str) {
        if self.number(name) > 0o777 {
            self.error(name, format!("{name} is above 0777; write it in octal, with a leading zero"));
        }
    }

    /// Reports a problem on a field's line, or else on the object's.
    pub fn error(&mut self, name: &str, message: String) {
        let line = self.node(name).map(|node| node.line).filter(|line| *line > 0).unwrap_or(self.line);
        self.error_on_line(line, message);
    }

    pub fn error_on_line(&mut self, line: u32, message: String) {
        self.findings.push(Finding::error(Code::InvalidObject, message).line(line));
    }

    pub fn tidy(mut self) -> Node {
        self.known.sort_by_key(|(name, _)| self.fields.iter().position(|(known, _)| known == name));
        let known = self.known.into_iter().map(|(name, value)| (Node::text(name), value));
        Node { line: self.line, ..Node::new(crate::yaml::Content::Map(known.chain(self.unknown).collect())) }
    }
}

pub fn text_of(node: Option<&Node>) -> String {
    node.and_then(Node::spelling).unwrap_or_default().trim().to_owned()
}
