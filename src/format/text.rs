//! `Text`: fragments joined byte for byte.

use std::sync::Arc;

use super::{Merging, Part, WholeFormat};
use crate::finding::Finding;

pub struct Text;

impl WholeFormat for Text {
    fn read(&self, text: &Arc<str>) -> Result<Part, Vec<Finding>> {
        Ok(Part { text: text.clone(), node: None, nodes: 0, bytes: crate::text::bytes::len(text) })
    }

    fn matches(&self, present: &str, merged: &str) -> Result<bool, Finding> {
        Ok(present == merged)
    }

    fn start<'a>(&self) -> Box<dyn Merging<'a> + 'a> {
        Box::new(String::new())
    }

    fn concatenates(&self) -> bool {
        true
    }

    fn unmerge(&self, merged: &str, parts: &[&Part]) -> String {
        let mut rest = merged;
        for part in parts.iter().rev() {
            rest = rest.strip_suffix(&*part.text).unwrap_or(rest);
        }
        rest.to_owned()
    }
}

impl Merging<'_> for String {
    fn add(&mut self, _: &Arc<str>, part: &Part) -> Result<(), Vec<Finding>> {
        self.push_str(&part.text);
        Ok(())
    }

    fn text(&self) -> String {
        self.clone()
    }
}
