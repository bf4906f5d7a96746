//! The findings on a set of files, each with its line there, and the forms that they are printed in.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::input::{Document, File, Input};
use super::{FAILED, UNUSABLE};
use crate::api::Enforcement;
use crate::engine::admit::{self, Request};
use crate::engine::{Resource, World};
use crate::finding::{Code, Finding, Place, printable};

pub struct Located {
    pub finding: Finding,
    pub file: Option<Arc<File>>,
    /// Counted in the file.
    pub line: Option<u32>,
}

impl Located {
    pub fn in_file(file: &Arc<File>, finding: Finding) -> Self {
        Self { line: finding.line, file: Some(file.clone()), finding }
    }

    fn in_document(document: Option<&Document>, finding: Finding) -> Self {
        Self {
            line: document.map(|document| document.line(&finding)),
            file: document.map(|document| document.file.clone()),
            finding,
        }
    }
}

pub struct Report(pub Vec<Located>);

impl Report {
    /// What the webhook would say to each object if all the others were there already.
    pub fn new(input: &mut Input, world: &World) -> Self {
        let mut located = std::mem::take(&mut input.unusable);
        // Of two documents for one object the last is in the world, as after `kubectl apply`.
        let last: HashMap<Place, &Document> = input
            .documents
            .iter()
            .filter_map(|document| Some((document.resource.as_ref()?.place(), document)))
            .collect();
        for document in &input.documents {
            let verdict = document.resource.as_ref().map(|resource| {
                let request = Request { old: None, new: Some(resource), user: "" };
                let merged = last.get(&resource.place()).is_some_and(|last| std::ptr::eq(*last, document));
                if merged || !matches!(resource, Resource::Object(_)) {
                    admit::alone(world, &request)
                } else {
                    admit::admit(world, &request)
                }
            });
            let findings =
                document.findings.iter().cloned().chain(verdict.into_iter().flat_map(|verdict| verdict.findings));
            located.extend(findings.map(|finding| Located::in_document(Some(document), finding)));
        }
        for merge in world.merges.values() {
            let warn_only = merge.target.rules.spec.enforcement == Enforcement::Warn;
            // A MergeTarget's own verdict already covers its init and its schema, and a target's its syntax.
            let fragments = merge
                .fragments
                .iter()
                .filter(|fragment| !fragment.author.id.is_init())
                .flat_map(|fragment| fragment.findings(&merge.target));
            let problems = merge
                .problems
                .iter()
                .filter(|problem| !matches!(problem.code, Code::InvalidSchema | Code::UnreadableTarget))
                .cloned();
            for finding in fragments.chain(problems) {
                let document = finding
                    .place
                    .as_ref()
                    .and_then(|place| last.get(&Place { key: None, ..place.clone() }))
                    .or_else(|| last.get(&merge.target.place()));
                located.push(Located::in_document(
                    document.copied(),
                    if warn_only { finding.softened() } else { finding.for_admission() },
                ));
            }
        }
        located.sort_by(|a, b| {
            (a.file.as_ref().map(|file| &file.name), a.line).cmp(&(b.file.as_ref().map(|file| &file.name), b.line))
        });
        Self(located)
    }

    pub fn exit_code(&self) -> u8 {
        let code = |located: &Located| if located.finding.code == Code::UnreadableInput { UNUSABLE } else { FAILED };
        self.0.iter().filter(|located| located.finding.is_error()).map(code).max().unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        let finding = |Located { finding, file, line }: &Located| {
            let place = finding.place.as_ref();
            json!({
                "severity": finding.severity,
                "code": finding.code.name(),
                "message": finding.message,
                "file": file.as_ref().map(|file| &file.name),
                "line": line,
                "object": place.map(|place| place.object.to_string()),
                "key": place.and_then(|place| place.key.as_ref()),
            })
        };
        json!({"findings": self.0.iter().map(finding).collect::<Vec<_>>()})
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for Located { finding, file, line } in &self.0 {
            let position: String = file
                .iter()
                .map(|file| printable(&file.name))
                .chain(line.map(|line| line.to_string()))
                .map(|part| part + ":")
                .collect();
            let severity = if finding.is_error() { "error" } else { "warning" };
            let _ = writeln!(
                text,
                "{position} {severity}[{}]: {}",
                finding.code.name(),
                Finding { line: None, ..finding.clone() }
            );
        }
        text
    }
}
