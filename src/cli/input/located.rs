//! A finding with its file and its line there.

use std::sync::Arc;

use super::document::Document;
use super::files::{File, Origin};
use crate::finding::Finding;

#[derive(Clone)]
pub struct Located {
    pub finding: Finding,
    pub file: Option<Arc<File>>,
    /// Counted in the file, or in the key of an object in a cluster.
    pub line: Option<u32>,
    /// The number and the text of the line in a value whose lines are not the file's.
    pub in_value: Option<(u32, String)>,
}

impl Located {
    pub fn in_file(file: &Arc<File>, finding: Finding) -> Self {
        let line = if file.origin == Origin::Built { None } else { finding.line };
        Self { line, file: Some(file.clone()), finding, in_value: None }
    }

    pub fn in_cluster(finding: Finding) -> Self {
        Self { line: finding.line, file: None, finding, in_value: None }
    }

    pub fn in_document(document: &Document, mut finding: Finding) -> Self {
        let position = document.position(&finding);
        let key = finding.place.as_ref().and_then(|place| place.key.as_ref());
        if let (Some((line, _)), Some(key)) = (&position.in_value, key) {
            finding.message += &format!(" (line {line} of {})", crate::finding::printable(key));
        }
        Self { line: position.line, file: Some(document.file.clone()), finding, in_value: position.in_value }
    }
}
