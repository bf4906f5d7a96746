//! Builds trees from parser events, within the limits on depth, nodes and alias expansion.
//!
//! No message here quotes the input, which may be a secret.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::error::{Error, Problem};
use super::events::{Event, Mark, Parser, Properties};
use super::hints::explain;
use super::node::{BINARY, Content, MAP_NODES, Node, Style};
use super::scalar::Scalar;
use crate::text::ascii::all_bytes;

pub(super) const MAX_DEPTH: usize = 64;
const EXPANSION_FACTOR: usize = 10;
const EXPANSION_FLOOR: usize = 1 << 20;
/// What a node adds to written text besides its scalar: a dash or colon, a space and a newline.
const NODE_BYTES: usize = 3;
/// A values file of 1 MB has about a quarter of this.
pub const MOST_NODES: usize = 500_000;
/// In a longer text, the spare room in its many small maps and lists would be half of the tree.
const LONGEST_LOOSE: usize = 8 << 10;
/// libyaml compares each such directive with all before it.
const MOST_TAG_DIRECTIVES: usize = 100;

/// Every document that is not empty.
pub fn read_all(text: &str) -> Result<Vec<Node>, Error> {
    let mut reader = Reader::new(text)?;
    let mut documents = Vec::new();
    while let Some((document, _)) = reader.document()? {
        documents.extend(Some(document).filter(|document| !document.is_null()));
    }
    Ok(documents)
}

/// The only document. Go would ignore a second one without a word, so that is an error.
pub fn read_one(text: &str) -> Result<Option<Node>, Error> {
    let mut reader = Reader::new(text)?;
    let first = reader.document()?;
    while let Some((extra, _)) = reader.document()? {
        if !extra.is_null() {
            let message = "a second YAML document starts here and would be ignored; remove the --- before it";
            return Err(Error::new(Problem::ExtraDocument, extra.line, message));
        }
    }
    Ok(first.map(|(document, _)| document).filter(|document| !document.is_null()))
}

/// The first document, which is all that Go reads, and the text after it if that holds anything.
pub fn read_first(text: &str) -> Result<(Option<Node>, &str), Error> {
    first_document(Reader::new(text)?)
}

/// As [`read_first`], but if the document is a list, each item goes to `each` and the list is left empty.
/// A long list is then never in memory at once.
pub fn read_first_by_item<'a>(text: &'a str, each: &mut dyn FnMut(Node)) -> Result<(Option<Node>, &'a str), Error> {
    first_document(Reader { each_item: Some(each), ..Reader::new(text)? })
}

fn first_document<'a>(mut reader: Reader<'a, '_>) -> Result<(Option<Node>, &'a str), Error> {
    let Some((document, end)) = reader.document()? else { return Ok((None, "")) };
    reader.each_item = None;
    let rest = loop {
        match reader.document() {
            Ok(None) => break "",
            Ok(Some((extra, _))) if extra.is_null() => {}
            _ => break reader.text.get(end.offset..).unwrap_or_default(),
        }
    };
    Ok((Some(document).filter(|document| !document.is_null()), rest))
}

/// How many nodes reading `text` makes, with aliases written out, as far as the reader would get.
pub fn count_nodes(text: &str) -> usize {
    let Ok(mut reader) = Reader::new(text) else { return 0 };
    reader.builds = false;
    let allowed = reader.nodes_left;
    while let Ok(Some(_)) = reader.document() {}
    allowed - reader.nodes_left
}

pub fn too_many_nodes(line: u32) -> Error {
    let message = format!(
        "with its aliases written out it has more than {MOST_NODES} nodes, where a map counts as {MAP_NODES}; split it up"
    );
    Error::new(Problem::Limit, line, message)
}

fn is_printable_ascii(text: &str) -> bool {
    all_bytes(text, |b| matches!(b, b' '..=b'~' | b'\n'))
}

/// `text` without its byte order mark, unless it must not be given to the parser at all.
pub(super) fn parsable(text: &str) -> Result<&str, Error> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let is_forbidden = |c: char| {
        (c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')) || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    if !is_printable_ascii(text)
        && let Some(offset) = text.find(is_forbidden)
    {
        let line = text[..offset].matches('\n').count() as u32 + 1;
        return Err(Error::new(Problem::Syntax, line, "YAML does not allow control characters; remove it"));
    }
    if text.contains('%') && text.matches("%TAG").count() > MOST_TAG_DIRECTIVES {
        let message = format!("it has more than {MOST_TAG_DIRECTIVES} %TAG directives; remove them");
        return Err(Error::new(Problem::Limit, 1, message));
    }
    Ok(text)
}

/// A node with its sizes and its depth, which an alias to it brings along.
#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: usize,
    nodes: usize,
    depth: usize,
}

struct Reader<'a, 'b> {
    text: &'a str,
    parser: Parser<'a>,
    anchors: HashMap<String, Measured>,
    /// How many more bytes anchors and aliases may copy.
    budget: usize,
    nodes_left: usize,
    /// False if the nodes are only counted, and each collection is left empty.
    builds: bool,
    /// Takes the items of a list at the top.
    each_item: Option<&'b mut dyn FnMut(Node)>,
}

impl<'a> Reader<'a, '_> {
    fn new(text: &'a str) -> Result<Self, Error> {
        let text = parsable(text)?;
        let budget = (text.len() * EXPANSION_FACTOR).max(EXPANSION_FLOOR);
        // Only a user's own file can be long enough to raise the limit; no object in a cluster is.
        let nodes_left = MOST_NODES.max(text.len() / 3);
        Ok(Self {
            text,
            parser: Parser::new(text),
            anchors: HashMap::new(),
            budget,
            nodes_left,
            builds: true,
            each_item: None,
        })
    }

    fn next(&mut self) -> Result<(Event, Mark, Mark), Error> {
        self.parser.next().map_err(|error| explain(self.text, &error))
    }

    /// The next document and where it ends.
    fn document(&mut self) -> Result<Option<(Node, Mark)>, Error> {
        self.anchors.clear();
        loop {
            match self.next()?.0 {
                Event::StreamStart => {}
                Event::DocumentStart => break,
                _ => return Ok(None),
            }
        }
        let root = self.node(0)?;
        let (_, end, _) = self.next()?;
        Ok(root.map(|root| (root.node, end)))
    }

    /// The next node, or `None` at the end of the collection that holds it.
    fn node(&mut self, above: usize) -> Result<Option<Measured>, Error> {
        let (event, start, end) = self.next()?;
        let line = start.line;
        let (content, nodes, Properties { anchor, tag }) = match event {
            Event::Alias(name) => return self.alias(&name, above, line).map(Some),
            Event::Scalar(text, style, properties) => (Content::Scalar(text, style), 1, properties),
            Event::ListStart(_, properties) => (Content::List(Vec::new()), 1, properties),
            Event::MapStart(_, properties) => (Content::Map(Vec::new()), MAP_NODES, properties),
            _ => return Ok(None),
        };
        self.spend(0, nodes, line)?;
        let node = Node { line, end_line: end.line, tag: None, content };
        let mut measured = Measured { bytes: NODE_BYTES + node.spelling().map_or(0, str::len), nodes, depth: 0, node };
        // A name means its latest anchor from where that begins, even inside the anchor's own node.
        if let Some(anchor) = &anchor {
            self.anchors.remove(anchor);
        }
        if measured.node.spelling().is_none() {
            self.fill(&mut measured, above)?;
        }
        if let Some(tag) = tag {
            // A %TAG directive can make a long tag of a short one.
            self.spend(tag.len(), 0, line)?;
            measured.bytes += tag.len();
            apply_tag(&mut measured.node, &tag)?;
        }
        if let Some(anchor) = anchor {
            self.spend(measured.bytes, measured.nodes, line)?;
            self.anchors.entry(anchor).or_insert_with(|| measured.clone());
        }
        Ok(Some(measured))
    }

    /// Reads the children of a list or a map.
    fn fill(&mut self, parent: &mut Measured, above: usize) -> Result<(), Error> {
        if above == MAX_DEPTH {
            return Err(too_deep(parent.node.line));
        }
        let mut waiting_key = None;
        while let Some(child) = self.node(above + 1)? {
            parent.bytes += child.bytes;
            parent.nodes += child.nodes;
            parent.depth = parent.depth.max(child.depth);
            match (&mut parent.node.content, waiting_key.take()) {
                _ if !self.builds => {}
                (Content::List(items), _) => match &mut self.each_item {
                    Some(each) if above == 0 => each(child.node),
                    _ => items.push(child.node),
                },
                (Content::Map(pairs), Some(key)) => pairs.push(pair(key, child.node)?),
                _ => waiting_key = Some(child.node),
            }
        }
        parent.depth += 1;
        if self.text.len() > LONGEST_LOOSE {
            match &mut parent.node.content {
                Content::List(items) => items.shrink_to_fit(),
                Content::Map(pairs) => pairs.shrink_to_fit(),
                Content::Scalar(..) => {}
            }
        }
        Ok(())
    }

    fn alias(&mut self, name: &str, above: usize, line: u32) -> Result<Measured, Error> {
        let Some(&Measured { bytes, nodes, depth, .. }) = self.anchors.get(name) else {
            return Err(Error::new(
                Problem::Syntax,
                line,
                "an alias names no earlier anchor; quote a value that begins with *",
            ));
        };
        self.spend(bytes, nodes, line)?;
        if above + depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        Ok(self.anchors[name].clone())
    }

    fn spend(&mut self, bytes: usize, nodes: usize, line: u32) -> Result<(), Error> {
        let message = "aliases expand to more than 10 times the text's size or 1 MiB; write the values out";
        self.budget = self.budget.checked_sub(bytes).ok_or_else(|| Error::new(Problem::Limit, line, message))?;
        self.nodes_left = self.nodes_left.checked_sub(nodes).ok_or_else(|| too_many_nodes(line))?;
        Ok(())
    }
}

fn too_deep(line: u32) -> Error {
    Error::new(Problem::Limit, line, format!("nested deeper than {MAX_DEPTH} levels; flatten it"))
}

fn pair(key: Node, value: Node) -> Result<(Node, Node), Error> {
    if key.is_merge_key() && !value.as_list().map_or(value.is_map(), |bases| bases.iter().all(Node::is_map)) {
        return Err(Error::new(Problem::Syntax, key.line, "<< takes a map or a list of maps"));
    }
    Ok((key, value))
}

fn apply_tag(node: &mut Node, tag: &str) -> Result<(), Error> {
    let mismatch = Error::new(Problem::Syntax, node.line, "the value does not fit its !! tag; remove the tag");
    let standard = tag.strip_prefix("tag:yaml.org,2002:");
    if standard.is_none() && tag != "!" {
        node.tag = Some(tag.into());
    }
    let Content::Scalar(text, style) = &mut node.content else { return Ok(()) };
    match (standard.unwrap_or_default(), Scalar::resolve(text)) {
        ("null", Scalar::Null)
        | ("bool", Scalar::Bool(_))
        | ("int" | "float", Scalar::Int(_))
        | ("float", Scalar::Float(_))
        | ("merge", Scalar::Text("<<")) => *style = Style::Plain,
        ("null" | "bool" | "int" | "float", _) => return Err(mismatch),
        ("binary", _) => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| mismatch)?;
            *text = crate::text::bytes::to_text(&bytes).into();
            *style = Style::Quoted;
            node.tag = Some(BINARY.into());
        }
        _ if *style == Style::Plain => *style = Style::Quoted,
        _ => {}
    }
    Ok(())
}
