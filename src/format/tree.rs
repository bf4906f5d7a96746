//! Merges YAML values deeply. A branch is only opened where two parts meet, so a merge costs what the
//! parts have in common and not their whole size.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::{Merging, Part};
use crate::finding::{Code, Finding, MOST_FOUND, cut, quote};
use crate::yaml::{self, Content, Node};

/// What a format does with two lists at one path. Where lists are replaced, so is everything else but
/// maps. Where they are appended, any other clash is a conflict.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Appended,
    Replaced,
}

pub struct Tree<'a> {
    lists: Lists,
    root: Option<Branch<'a>>,
}

struct Branch<'a> {
    /// The fragment that first gave this path, and what it gave.
    owner: Arc<str>,
    node: &'a Node,
    /// The lists that are appended to `node`.
    appended: Vec<&'a Node>,
    /// The fields of a map, once another part has met it.
    fields: Option<Box<Fields<'a>>>,
}

#[derive(Default)]
struct Fields<'a> {
    in_order: Vec<(&'a Node, Branch<'a>)>,
    positions: HashMap<Cow<'a, str>, usize>,
}

impl Tree<'_> {
    pub fn new(lists: Lists) -> Self {
        Self { lists, root: None }
    }
}

impl<'a> Merging<'a> for Tree<'a> {
    fn add(&mut self, owner: &Arc<str>, part: &'a Part) -> Result<(), Vec<Finding>> {
        let Some(node) = &part.node else { return Ok(()) };
        let Some(root) = &mut self.root else {
            self.root = Some(Branch::new(owner, node));
            return Ok(());
        };
        if self.lists == Lists::Appended {
            let mut conflicts = Vec::new();
            root.conflicts(node, "", &mut conflicts);
            if !conflicts.is_empty() {
                return Err(conflicts);
            }
        }
        root.merge(owner, node, self.lists);
        Ok(())
    }

    fn text(&self) -> String {
        self.root.as_ref().map(|root| yaml::write(&root.to_node())).unwrap_or_default()
    }
}

impl<'a> Fields<'a> {
    fn push(&mut self, key: &'a Node, branch: Branch<'a>) {
        self.positions.insert(key.key_name(), self.in_order.len());
        self.in_order.push((key, branch));
    }

    fn get(&mut self, key: &Node) -> Option<&mut Branch<'a>> {
        let position = *self.positions.get(&*key.key_name())?;
        Some(&mut self.in_order[position].1)
    }
}

impl<'a> Branch<'a> {
    fn new(owner: &Arc<str>, node: &'a Node) -> Self {
        Self { owner: owner.clone(), node, appended: Vec::new(), fields: None }
    }

    fn fields(&mut self) -> &mut Fields<'a> {
        self.fields.get_or_insert_with(|| {
            let mut fields = Fields::default();
            if let Content::Map(pairs) = &self.node.content {
                pairs.iter().for_each(|(key, value)| fields.push(key, Self::new(&self.owner, value)));
            }
            Box::new(fields)
        })
    }

    fn conflicts(&mut self, node: &Node, path: &str, conflicts: &mut Vec<Finding>) {
        match (&self.node.content, &node.content) {
            _ if conflicts.len() >= MOST_FOUND => {}
            (Content::List(_), Content::List(_)) => {}
            (Content::Map(_), Content::Map(pairs)) => {
                for (key, value) in pairs {
                    let Some(branch) = self.fields().get(key) else { continue };
                    let name = cut(&key.key_name(), 200);
                    let path = if path.is_empty() { name } else { cut(&format!("{path}.{name}"), 400) };
                    branch.conflicts(value, &path, conflicts);
                }
            }
            _ if node.scalar().is_some() && self.node.scalar() == node.scalar() && self.node.tag == node.tag => {}
            _ => {
                let what = if path.is_empty() { "the whole value".to_owned() } else { quote(path) };
                let theirs = self.node.shape();
                let ours = node.shape();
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

    fn merge(&mut self, owner: &Arc<str>, node: &'a Node, lists: Lists) {
        match (&self.node.content, &node.content) {
            (Content::Map(_), Content::Map(pairs)) => {
                let fields = self.fields();
                for (key, value) in pairs {
                    match fields.get(key) {
                        Some(branch) => branch.merge(owner, value, lists),
                        None => fields.push(key, Self::new(owner, value)),
                    }
                }
            }
            _ if lists == Lists::Replaced => *self = Self::new(owner, node),
            (Content::List(_), Content::List(_)) => self.appended.push(node),
            _ => {}
        }
    }

    fn to_node(&self) -> Node {
        let content = match &self.fields {
            Some(fields) => {
                Content::Map(fields.in_order.iter().map(|(key, branch)| (Node::clone(key), branch.to_node())).collect())
            }
            None if self.appended.is_empty() => return self.node.clone(),
            None => {
                let lists = [self.node].into_iter().chain(self.appended.iter().copied());
                Content::List(lists.filter_map(Node::as_list).flatten().cloned().collect())
            }
        };
        Node { content, tag: self.node.tag.clone(), ..*self.node }
    }
}
