//! The tree that reading gives: positions, scalar styles and repeated keys are all kept.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use compact_str::CompactString;
use serde_json::Value;

use super::error::{Error, Problem};
use super::scalar::Scalar;

/// A map takes about as much memory as this many scalars.
pub(super) const MAP_NODES: usize = 4;

/// The tag of a `!!binary` scalar. Its text is the decoded bytes, as [`crate::text::bytes`] carries them.
pub const BINARY: &str = "tag:yaml.org,2002:binary";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Quoted,
    Literal,
    Folded,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Counted from 1. Zero for a node that we made.
    pub line: u32,
    pub end_line: u32,
    /// An application's own tag, such as `!Ref`, or [`BINARY`]. The other standard ones are applied while reading.
    pub tag: Option<Box<str>>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// Most scalars are short enough to need no allocation.
    Scalar(CompactString, Style),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// One field of a map, after `<<` is applied.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a Node,
    pub value: &'a Node,
    /// Whether it came through `<<`.
    pub inherited: bool,
}

impl Node {
    pub fn new(content: Content) -> Self {
        Self { line: 0, end_line: 0, tag: None, content }
    }

    pub fn text(text: impl Into<CompactString>) -> Self {
        Self::new(Content::Scalar(text.into(), Style::Quoted))
    }

    /// A number, boolean or null, spelt as given.
    pub fn plain(text: impl Into<CompactString>) -> Self {
        Self::new(Content::Scalar(text.into(), Style::Plain))
    }

    pub fn list(items: impl IntoIterator<Item = Node>) -> Self {
        Self::new(Content::List(items.into_iter().collect()))
    }

    pub fn map<'a>(fields: impl IntoIterator<Item = (&'a str, Node)>) -> Self {
        Self::new(Content::Map(fields.into_iter().map(|(key, value)| (Self::text(key), value)).collect()))
    }

    pub fn from_json(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::text(text),
            Value::Array(items) => Self::list(items.iter().map(Self::from_json)),
            Value::Object(fields) => {
                Self::map(fields.iter().map(|(key, value)| (key.as_str(), Self::from_json(value))))
            }
            other => Self::plain(other.to_string()),
        }
    }

    /// For a tree that was read from text inside other text.
    pub fn move_lines(&mut self, to: &impl Fn(u32) -> u32) {
        self.line = to(self.line);
        self.end_line = to(self.end_line);
        match &mut self.content {
            Content::Scalar(..) => {}
            Content::List(items) => items.iter_mut().for_each(|item| item.move_lines(to)),
            Content::Map(pairs) => {
                pairs.iter_mut().flat_map(|(key, value)| [key, value]).for_each(|node| node.move_lines(to))
            }
        }
    }

    pub fn scalar(&self) -> Option<Scalar<'_>> {
        match &self.content {
            Content::Scalar(text, Style::Plain) if self.tag.is_none() => Some(Scalar::resolve(text)),
            Content::Scalar(text, _) => Some(Scalar::Text(text)),
            _ => None,
        }
    }

    /// A scalar's spelling, whatever its type.
    pub fn spelling(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self.scalar()? {
            Scalar::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.scalar() == Some(Scalar::Null)
    }

    pub fn is_binary(&self) -> bool {
        self.tag.as_deref() == Some(BINARY)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub(super) fn is_merge_key(&self) -> bool {
        matches!(&self.content, Content::Scalar(text, Style::Plain) if text == "<<" && self.tag.is_none())
    }

    /// What this is, for a message: "a list", "a number".
    pub fn shape(&self) -> &'static str {
        match (&self.content, self.scalar()) {
            (Content::List(_), _) => "a list",
            (Content::Map(_), _) => "a map",
            (_, Some(Scalar::Null)) => "empty",
            (_, Some(Scalar::Bool(_))) => "a boolean",
            (_, Some(Scalar::Int(_) | Scalar::Float(_))) => "a number",
            _ => "a string",
        }
    }

    /// The string that Go makes of this node as a map key.
    pub fn key_name(&self) -> Cow<'_, str> {
        match self.scalar() {
            Some(Scalar::Bool(value)) => value.to_string().into(),
            Some(Scalar::Int(value)) => value.to_string().into(),
            Some(Scalar::Float(value)) => (value as f32).to_string().into(),
            _ => self.spelling().unwrap_or_default().into(),
        }
    }

    /// A map's fields in the order that Go assigns them, so that of two equal keys the last wins.
    pub fn fields(&self) -> Vec<Field<'_>> {
        let mut fields = Vec::new();
        self.collect_fields(false, &mut fields);
        fields
    }

    fn collect_fields<'a>(&'a self, inherited: bool, fields: &mut Vec<Field<'a>>) {
        let Content::Map(pairs) = &self.content else { return };
        for (key, value) in pairs {
            if key.is_merge_key() {
                let bases = value.as_list().unwrap_or(std::slice::from_ref(value));
                bases.iter().rev().for_each(|base| base.collect_fields(true, fields));
            } else {
                fields.push(Field { key, value, inherited });
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        if let Content::Map(pairs) = &self.content
            && !pairs.iter().any(|(key, _)| key.is_merge_key())
        {
            return pairs.iter().rfind(|(key, _)| key.spelling() == Some(name)).map(|(_, value)| value);
        }
        self.fields().into_iter().rfind(|field| field.key.spelling() == Some(name)).map(|field| field.value)
    }

    /// The same data with `<<` applied and every key once. Also gives the keys that overrode a
    /// written one, which is nearly always a slip.
    pub fn flattened(&self) -> (Node, Vec<&Node>) {
        let mut repeated = Vec::new();
        (self.flatten(&mut repeated), repeated)
    }

    fn flatten<'a>(&'a self, repeated: &mut Vec<&'a Node>) -> Node {
        let content = match &self.content {
            Content::Scalar(..) => self.content.clone(),
            Content::List(items) => Content::List(items.iter().map(|item| item.flatten(repeated)).collect()),
            Content::Map(_) => {
                let fields = self.fields();
                let mut pairs: Vec<(Node, Node)> = Vec::with_capacity(fields.len());
                let mut seen = HashMap::new();
                for field in fields {
                    let value = field.value.flatten(repeated);
                    let (index, inherited) = seen.entry(field.key.key_name()).or_insert((pairs.len(), true));
                    if !std::mem::replace(inherited, field.inherited) {
                        repeated.push(field.key);
                    }
                    match pairs.get_mut(*index) {
                        Some(pair) => pair.1 = value,
                        None => pairs.push((field.key.clone(), value)),
                    }
                }
                Content::Map(pairs)
            }
        };
        Node { content, tag: self.tag.clone(), ..*self }
    }

    /// Its size as the limit on nodes counts it.
    pub fn nodes(&self) -> usize {
        match &self.content {
            Content::Scalar(..) => 1,
            Content::List(items) => 1 + items.iter().map(Self::nodes).sum::<usize>(),
            Content::Map(pairs) => {
                MAP_NODES + pairs.iter().map(|(key, value)| key.nodes() + value.nodes()).sum::<usize>()
            }
        }
    }

    /// Why Go could not make JSON of this.
    pub fn check_json(&self) -> Result<(), Error> {
        let fail = |node: &Node, why: &str| Err(Error::new(Problem::Syntax, node.line, why));
        match (&self.content, self.scalar()) {
            (Content::List(items), _) => items.iter().try_for_each(Self::check_json),
            (Content::Map(_), _) => self.fields().iter().try_for_each(|field| match field.key.scalar() {
                None => fail(field.key, "a map or list stands as a key; quote a value that begins with {{"),
                Some(Scalar::Null) => fail(field.key, "a key is null; quote it"),
                Some(Scalar::Int(key)) if i64::try_from(key).is_err() => {
                    fail(field.key, "a key is too large a number; quote it")
                }
                Some(_) => field.value.check_json(),
            }),
            (_, Some(Scalar::Float(value))) if !value.is_finite() => {
                fail(self, "infinity and NaN cannot be read as JSON; quote the value")
            }
            _ => Ok(()),
        }
    }

    /// The JSON that Go makes of this, or why it fails.
    pub fn to_json(&self) -> Result<Value, Error> {
        self.check_json()?;
        Ok(self.json())
    }

    fn json(&self) -> Value {
        match (&self.content, self.scalar()) {
            (Content::List(items), _) => items.iter().map(Self::json).collect(),
            (Content::Map(_), _) => {
                self.fields().iter().map(|field| (field.key.key_name().into_owned(), field.value.json())).collect()
            }
            (_, Some(Scalar::Bool(value))) => value.into(),
            (_, Some(Scalar::Int(value))) => serde_json::Number::from_i128(value).into(),
            (_, Some(Scalar::Float(value))) => value.into(),
            (_, Some(Scalar::Text(text))) if self.is_binary() => {
                String::from_utf8_lossy(&crate::text::bytes::from_text(text)).into()
            }
            (_, Some(Scalar::Text(text))) => text.into(),
            _ => Value::Null,
        }
    }

    /// Whether no reader could tell the two apart. Tags count, and so does a number's spelling: `1.10` is
    /// not `1.1` to a reader that wants a version.
    pub fn means_the_same(&self, other: &Self) -> bool {
        fn by_name(map: &Node) -> BTreeMap<Cow<'_, str>, Field<'_>> {
            map.fields().into_iter().map(|field| (field.key.key_name(), field)).collect()
        }
        if self.tag != other.tag {
            return false;
        }
        match (&self.content, &other.content) {
            (Content::Scalar(ours, _), Content::Scalar(theirs, _)) => {
                self.scalar() == other.scalar() && (ours == theirs || self.is_null())
            }
            (Content::List(ours), Content::List(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.means_the_same(b))
            }
            (Content::Map(_), Content::Map(_)) => {
                let ours = by_name(self);
                let theirs = by_name(other);
                let is_same =
                    |(a, b): (&Field<'_>, &Field<'_>)| a.key.means_the_same(b.key) && a.value.means_the_same(b.value);
                ours.len() == theirs.len() && ours.values().zip(theirs.values()).all(is_same)
            }
            _ => false,
        }
    }
}
