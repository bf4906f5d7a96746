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

    fn unmerge(&self, merged: &str, part: &Part) -> String {
        unmerge(merged, part, Lists::Appended)
    }
}

/// What a format does with two lists at one path.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Appended,
    Replaced,
}

pub fn unmerge(merged: &str, part: &Part, lists: Lists) -> String {
    let (Ok((Some(root), _)), Some(given)) = (yaml::read_first(merged), &part.node) else { return merged.to_owned() };
    without(root, given, lists).map(|rest| yaml::write(&rest)).unwrap_or_default()
}

/// What is left of `node` once `given` is taken out. A path that `given` sets goes whatever its
/// value, since the fragment may have been edited.
fn without(mut node: Node, given: &Node, lists: Lists) -> Option<Node> {
    let is_empty = match (&mut node.content, &given.content) {
        (Content::Map(pairs), Content::Map(given)) => {
            let given: HashMap<_, _> = given.iter().map(|(key, value)| (key.key_name(), value)).collect();
            for (key, value) in std::mem::take(pairs) {
                let rest = match given.get(&*key.key_name()) {
                    Some(given) => without(value, given, lists),
                    None => Some(value),
                };
                pairs.extend(rest.map(|rest| (key, rest)));
            }
            pairs.is_empty()
        }
        (Content::List(items), Content::List(given)) if lists == Lists::Appended => {
            let mut copies: HashMap<String, usize> = HashMap::new();
            for item in given {
                *copies.entry(yaml::write(item)).or_default() += 1;
            }
            for item in std::mem::take(items).into_iter().rev() {
                match copies.get_mut(&yaml::write(&item)) {
                    Some(left @ 1..) => *left -= 1,
                    _ => items.push(item),
                }
            }
            items.reverse();
            items.is_empty()
        }
        _ => true,
    };
    (!is_empty).then_some(node)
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
        return Ok(Part { text: Arc::default(), node: None, bytes: 0 });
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
    let written = yaml::write(&node);
    Ok(Part { bytes: written.len(), text: written.into(), node: Some(node) })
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
