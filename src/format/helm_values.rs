//! `HelmValues`: as Helm merges `-f` files. Later wins, lists are replaced, and nulls are kept,
//! since a null deletes a chart's default.

use std::sync::Arc;

use super::tree::{Lists, Tree};
use super::yaml::{read_data, same_data, unmerge};
use super::{Merging, Part, WholeFormat};
use crate::finding::{Code, Finding};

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

    fn start<'a>(&self) -> Box<dyn Merging<'a> + 'a> {
        Box::new(Tree::new(Lists::Replaced))
    }

    fn overrides(&self) -> bool {
        true
    }

    fn unmerge(&self, merged: &str, parts: &[&Part]) -> String {
        unmerge(merged, parts, Lists::Replaced)
    }
}
