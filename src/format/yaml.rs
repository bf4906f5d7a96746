//! `Yaml`: lists are appended and maps merge deeply. Scalars keep their spelling, so `1.10` and
//! `0755` mean to the consumer what they meant in the fragment. Findings give paths, never values.

use std::collections::HashMap;
use std::sync::Arc;

use super::tree::{Lists, Tree};
use super::{Merging, Part, WholeFormat};
use crate::finding::{Code, Finding, MOST_FOUND, quote};
use crate::yaml::{self, Content, Node};

pub struct Yaml;

impl WholeFormat for Yaml {
    fn read(&self, text: &Arc<str>) -> Result<Part, Vec<Finding>> {
        let part = read_data(text)?;
        match &part.node {
            Some(node) if node.scalar().is_some() => {
                let message = format!(
                    "the text is {}; it must be a YAML list or map, unless the MergeTarget's key has format: Text",
                    node.shape()
                );
                Err(vec![Finding::error(Code::WrongType, message).line(node.line)])
            }
            _ => Ok(part),
        }
    }

    fn matches(&self, present: &str, merged: &str) -> Result<bool, Finding> {
        same_data(present, merged)
    }

    fn start<'a>(&self) -> Box<dyn Merging<'a> + 'a> {
        Box::new(Tree::new(Lists::Appended))
    }

    fn has_conflicts(&self) -> bool {
        true
    }

    fn unmerge(&self, merged: &str, parts: &[&Part]) -> String {
        unmerge(merged, parts, Lists::Appended)
    }
}

pub fn unmerge(merged: &str, parts: &[&Part], lists: Lists) -> String {
    let given: Vec<_> = parts.iter().filter_map(|part| part.node.as_ref()).collect();
    match yaml::read_first(merged) {
        Ok((Some(root), _)) if !given.is_empty() => {
            without(root, &given, lists).map(|rest| yaml::write(&rest)).unwrap_or_default()
        }
        _ => merged.to_owned(),
    }
}

/// What is left of `node` once all of `given` is taken out. A path that one of them sets goes whatever its
/// value, since the fragment may have been edited.
fn without(mut node: Node, given: &[&Node], lists: Lists) -> Option<Node> {
    let is_empty = match &mut node.content {
        Content::Map(pairs) if given.iter().all(|given| given.is_map()) => {
            let mut by_key: HashMap<_, Vec<&Node>> = HashMap::new();
            for field in given.iter().flat_map(|given| given.fields()) {
                by_key.entry(field.key.key_name()).or_default().push(field.value);
            }
            for (key, value) in std::mem::take(pairs) {
                let rest = match by_key.get(&*key.key_name()) {
                    Some(given) => without(value, given, lists),
                    None => Some(value),
                };
                pairs.extend(rest.map(|rest| (key, rest)));
            }
            pairs.is_empty()
        }
        Content::List(items) if lists == Lists::Appended && given.iter().all(|given| given.as_list().is_some()) => {
            let mut copies: HashMap<String, usize> = HashMap::new();
            for item in given.iter().filter_map(|given| given.as_list()).flatten() {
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
    if present == merged {
        return Ok(true);
    }
    let present = yaml::read_first(present)?.0;
    present.iter().try_for_each(Node::check_json)?;
    Ok(match (present, yaml::read_first(merged)?.0) {
        (Some(present), Some(merged)) => present.means_the_same(&merged),
        (present, merged) => present.is_none() && merged.is_none(),
    })
}

pub fn read_data(text: &Arc<str>) -> Result<Part, Vec<Finding>> {
    if crate::text::bytes::is_binary(text) {
        return Err(vec![Finding::not_text()]);
    }
    let Some(root) = yaml::read_one(text).map_err(|error| vec![error.into()])? else {
        return Ok(Part::of_node(None));
    };
    root.check_json().map_err(|error| vec![error.into()])?;
    let (node, repeated) = root.flattened();
    if !repeated.is_empty() {
        let finding = |key: &Node| {
            let message =
                format!("the key {} is given twice and the first would be lost; keep one", quote(&key.key_name()));
            Finding::error(Code::RepeatedField, message).line(key.line)
        };
        return Err(repeated.into_iter().take(MOST_FOUND).map(finding).collect());
    }
    drop(root);
    Ok(Part::of_node(Some(node)))
}
