//! `Yaml`: lists are appended and maps merge deeply. Scalars keep their spelling, so `1.10` and
//! `0755` mean to the consumer what they meant in the fragment. Findings give paths, never values.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Merging, Part, WholeFormat};
use crate::finding::{Code, Finding, quote};
use crate::yaml::{self, Content, Node};

pub struct Yaml;

impl WholeFormat for Yaml {
    fn read(&self, text: &Arc<str>) -> Result<Part, Vec<Finding>> {
        let part = read_data(text)?;
        match &part.node {
            Some(node) if node.scalar().is_some() => {
                let message = format!("the text is {}; it must be a YAML list or map", node.shape());
                Err(vec![Finding::error(Code::WrongType, message).line(node.line)])
            }
            _ => Ok(part),
        }
    }

    fn matches(&self, present: &str, merged: &str) -> Result<bool, Finding> {
        same_data(present, merged)
    }

    fn start(&self) -> Box<dyn Merging> {
        Box::new(Tree::default())
    }
}

pub fn same_data(present: &str, merged: &str) -> Result<bool, Finding> {
    let meaning = |text| yaml::read_first(text)?.0.map(|node| node.to_json()).transpose();
    Ok(present == merged || meaning(present)? == meaning(merged)?)
}

pub fn read_data(text: &Arc<str>) -> Result<Part, Vec<Finding>> {
    if crate::bytes::is_binary(text) {
        return Err(vec![Finding::not_text()]);
    }
    let Some(root) = yaml::read_one(text).map_err(|error| vec![error.into()])? else {
        return Ok(Part { text: text.clone(), node: None, bytes: 0 });
    };
    root.to_json().map_err(|error| vec![error.into()])?;
    let (node, repeated) = root.flattened();
    if !repeated.is_empty() {
        let finding = |key: &Node| {
            let message =
                format!("the key {} is given twice and the first would be lost; keep one", quote(&key.key_name()));
            Finding::error(Code::RepeatedField, message).line(key.line)
        };
        return Err(repeated.into_iter().map(finding).collect());
    }
    Ok(Part { text: text.clone(), bytes: yaml::write(&node).len(), node: Some(node) })
}

#[derive(Default)]
struct Tree(Option<Branch>);

/// A node of the merged value, with the fragment that first gave it.
struct Branch {
    owner: Arc<str>,
    /// For a map, an empty one that only carries the tag.
    node: Node,
    fields: Vec<(Node, Branch)>,
    positions: HashMap<String, usize>,
}

impl Merging for Tree {
    fn add(&mut self, owner: &Arc<str>, part: &Part) -> Result<(), Vec<Finding>> {
        let Some(node) = &part.node else { return Ok(()) };
        let Some(root) = &mut self.0 else {
            self.0 = Some(Branch::new(owner, node));
            return Ok(());
        };
        let mut conflicts = Vec::new();
        root.conflicts(node, "", &mut conflicts);
        if !conflicts.is_empty() {
            return Err(conflicts);
        }
        root.merge(owner, node);
        Ok(())
    }

    fn text(&self) -> String {
        self.0.as_ref().map(|root| yaml::write(&root.to_node())).unwrap_or_default()
    }
}

impl Branch {
    fn new(owner: &Arc<str>, node: &Node) -> Self {
        let content = match &node.content {
            Content::Map(_) => Content::Map(Vec::new()),
            Content::List(_) => Content::List(Vec::new()),
            scalar => scalar.clone(),
        };
        let empty = Node { content, tag: node.tag.clone(), ..*node };
        let mut branch = Self { owner: owner.clone(), node: empty, fields: Vec::new(), positions: HashMap::new() };
        branch.merge(owner, node);
        branch
    }

    fn conflicts(&self, node: &Node, path: &str, conflicts: &mut Vec<Finding>) {
        match (&self.node.content, &node.content) {
            (Content::List(_), Content::List(_)) => {}
            (Content::Map(_), Content::Map(pairs)) => {
                for (key, value) in pairs {
                    let name = key.key_name();
                    if let Some(&position) = self.positions.get(&*name) {
                        let path = if path.is_empty() { name.into_owned() } else { format!("{path}.{name}") };
                        self.fields[position].1.conflicts(value, &path, conflicts);
                    }
                }
            }
            _ if node.scalar().is_some() && self.node.scalar() == node.scalar() && self.node.tag == node.tag => {}
            _ => {
                let what = if path.is_empty() { "the whole value".to_owned() } else { quote(path) };
                let (theirs, ours) = (self.node.shape(), node.shape());
                let clash = if theirs == ours {
                    "a different value".to_owned()
                } else {
                    format!("{theirs} where this gives {ours}")
                };
                let message =
                    format!("{what} is already set by {} to {clash}; make them agree or remove one", self.owner);
                conflicts.push(Finding::error(Code::Conflict, message).line(node.line));
            }
        }
    }

    fn merge(&mut self, owner: &Arc<str>, node: &Node) {
        match (&mut self.node.content, &node.content) {
            (Content::List(items), Content::List(more)) => items.extend(more.iter().cloned()),
            (Content::Map(_), Content::Map(pairs)) => {
                for (key, value) in pairs {
                    let position = *self.positions.entry(key.key_name().into_owned()).or_insert(self.fields.len());
                    match self.fields.get_mut(position) {
                        Some((_, branch)) => branch.merge(owner, value),
                        None => self.fields.push((key.clone(), Self::new(owner, value))),
                    }
                }
            }
            _ => {}
        }
    }

    fn to_node(&self) -> Node {
        let mut node = self.node.clone();
        if let Content::Map(pairs) = &mut node.content {
            pairs.extend(self.fields.iter().map(|(key, branch)| (key.clone(), branch.to_node())));
        }
        node
    }
}
