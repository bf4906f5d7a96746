//! What is wrong, where, and how to mend it. Every check reports through this one type.

mod code;
mod quoting;
mod secrecy;

use std::collections::HashMap;
use std::fmt;

use crate::k8s::Place;
use crate::yaml;
pub use code::Code;
pub use quoting::{cut, nearest, printable, quote, suggest};

/// How many findings a denial or a status lists before it gives a count.
pub const LISTED: usize = 20;
/// How many findings one text may have before it is no longer looked at.
pub const MOST_FOUND: usize = 10_000;
const LONGEST_MESSAGE: usize = 900;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    /// The cause and then the fix, on one line and without control characters.
    pub message: String,
    pub place: Option<Place>,
    /// Counted from 1 in the text of the place's key.
    pub line: Option<u32>,
}

impl Finding {
    pub fn error(code: Code, message: impl AsRef<str>) -> Self {
        let message = cut(&printable(message.as_ref()), LONGEST_MESSAGE);
        Self { severity: Severity::Error, code, message, place: None, line: None }
    }

    pub fn warning(code: Code, message: impl AsRef<str>) -> Self {
        Self::error(code, message).softened()
    }

    pub fn not_text() -> Self {
        Self::error(Code::NotText, "the key holds binary data; save the file as UTF-8 text")
    }

    /// As admission gives it: a key that cannot be reached now may be later, so that denies nothing.
    pub fn for_admission(self) -> Self {
        if self.code == Code::KeyUnreachable { self.softened() } else { self }
    }

    pub fn softened(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// Line zero, that of a node we made ourselves, is no line.
    pub fn line(self, line: u32) -> Self {
        Self { line: (line > 0).then_some(line), ..self }
    }

    pub fn at(self, place: &Place) -> Self {
        Self { place: Some(place.clone()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl From<yaml::Error> for Finding {
    fn from(error: yaml::Error) -> Self {
        let code = match error.problem {
            yaml::Problem::Syntax => Code::Syntax,
            yaml::Problem::Limit => Code::YamlLimit,
            yaml::Problem::ExtraDocument => Code::ExtraDocument,
        };
        Self::error(code, error.message).line(error.line)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if let Some(place) = &self.place {
            parts.push(place.object.to_string());
            parts.extend(place.key.clone());
        }
        parts.extend(self.line.map(|line| format!("line {line}")));
        if !parts.is_empty() {
            write!(f, "{}: ", cut(&printable(&parts.join(" ")), LONGEST_MESSAGE))?;
        }
        f.write_str(&self.message)
    }
}

pub fn any_error(findings: &[Finding]) -> bool {
    findings.iter().any(Finding::is_error)
}

/// Whether a check has found so much that it must stop. If so, an error says that it did.
pub fn is_full(findings: &mut Vec<Finding>) -> bool {
    if findings.len() < MOST_FOUND {
        return false;
    }
    if findings.last().is_none_or(|last| last.code != Code::TooManyFindings) {
        let message =
            format!("it has more than {MOST_FOUND} findings, so the rest was not looked at; mend these first");
        findings.push(Finding::error(Code::TooManyFindings, message));
    }
    true
}

/// Keeps `most` findings, errors before warnings, and a count of the rest.
pub fn keep_first(findings: &mut Vec<Finding>, most: usize) {
    if findings.len() <= most {
        return;
    }
    let more = findings.len() - most;
    findings.sort_by_key(|finding| finding.severity);
    findings.truncate(most);
    findings.push(Finding::warning(Code::TooManyFindings, format!("it has {more} more findings")));
    findings.shrink_to_fit();
}

/// Softens the errors that an object already had, so that it can be repaired one step at a time.
/// Lines are ignored, because an edit above a fault moves it.
pub fn soften_existing(findings: Vec<Finding>, before: impl FnOnce() -> Vec<Finding>) -> Vec<Finding> {
    if !any_error(&findings) {
        return findings;
    }
    let identity = |finding: &Finding| {
        (finding.code, finding.place.as_ref().and_then(|place| place.key.clone()), finding.message.clone())
    };
    let mut existing: HashMap<_, usize> = HashMap::new();
    for finding in before().iter().filter(|finding| finding.is_error()) {
        *existing.entry(identity(finding)).or_default() += 1;
    }
    let soften = |finding: Finding| match existing.get_mut(&identity(&finding)) {
        Some(left @ 1..) if finding.is_error() => {
            *left -= 1;
            finding.softened()
        }
        _ => finding,
    };
    findings.into_iter().map(soften).collect()
}

/// The first [`LISTED`] findings, then a count of the rest.
pub fn listed<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    let mut findings = findings.into_iter();
    let mut lines: Vec<String> = findings.by_ref().take(LISTED).map(Finding::to_string).collect();
    match findings.count() {
        0 => {}
        more => lines.push(format!("and {more} more")),
    }
    lines
}
