//! `HelmValues`: as Helm merges `-f` files. Later wins, lists are replaced, and nulls are kept,
//! since a null deletes a chart's default.

use std::collections::HashMap;
use std::sync::Arc;

use super::yaml::{Lists, read_data, same_data, unmerge};
use super::{Merging, Part, WholeFormat};
use crate::finding::{Code, Finding};
use crate::yaml::{self, Content, Node};

pub struct HelmValues;

impl WholeFormat for HelmValues {
    fn read(&self, text: &Arc<str>) -> Result<Part, Vec<Finding>> {
        let part = read_data(text)?;
        match part.node.as_ref().filter(|node| !node.is_map()) {
            Some(node) => Err(vec![
                Finding::error(
                    Code::WrongType,
                    format!("Helm values must be a YAML map, but this is {}", node.shape()),
                )
                .line(node.line),
            ]),
            None => Ok(part),
        }
    }

    fn matches(&self, present: &str, merged: &str) -> Result<bool, Finding> {
        same_data(present, merged)
    }

    fn start(&self) -> Box<dyn Merging> {
        Box::new(Values(None))
    }

    fn unmerge(&self, merged: &str, part: &Part) -> String {
        unmerge(merged, part, Lists::Replaced)
    }
}

struct Values(Option<Node>);

impl Merging for Values {
    fn add(&mut self, _: &Arc<str>, part: &Part) -> Result<(), Vec<Finding>> {
        if let Some(node) = &part.node {
            overlay(self.0.get_or_insert_with(|| Node::map([])), node);
        }
        Ok(())
    }

    fn text(&self) -> String {
        self.0.as_ref().map(yaml::write).unwrap_or_default()
    }
}

fn overlay(base: &mut Node, later: &Node) {
    let (Content::Map(pairs), Content::Map(more)) = (&mut base.content, &later.content) else {
        return *base = later.clone();
    };
    let positions: HashMap<String, usize> =
        pairs.iter().enumerate().map(|(position, (key, _))| (key.key_name().into_owned(), position)).collect();
    for (key, value) in more {
        match positions.get(&*key.key_name()) {
            Some(&position) => overlay(&mut pairs[position].1, value),
            None => pairs.push((key.clone(), value.clone())),
        }
    }
}
