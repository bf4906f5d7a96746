//! Findings for people, in a compiler's style.

use std::fmt::Write;

use super::Report;
use crate::api::Kind;
use crate::cli::input::Located;
use crate::finding::{Code, printable};

const LONGEST_SHOWN: usize = 200;

impl Located {
    /// As `file:line`.
    fn position(&self) -> Option<String> {
        let file = printable(&self.file.as_ref()?.name);
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }

    /// The object and its key.
    pub(super) fn subject(&self) -> Option<String> {
        let place = self.finding.place.as_ref()?;
        let key = place.key.as_ref().map(|key| format!(" {key}")).unwrap_or_default();
        let line = match (self.line, &self.file) {
            (Some(line), None) => format!(" line {line}"),
            _ => String::new(),
        };
        Some(printable(&format!("{}{key}{line}", place.object)))
    }

    /// A line of a Secret, or of a file that could not be read and so may be one, is never shown.
    fn may_show_line(&self) -> bool {
        let is_secret = |name| Kind::ALL.into_iter().any(|kind| kind.is_secret() && kind.name() == name);
        self.finding.code != Code::UnreadableInput && !self.finding.place.as_ref().is_some_and(|at| is_secret(at.kind))
    }
}

impl Report {
    pub fn text(&self, colour: bool) -> String {
        let paint =
            |code: &str, text: &str| if colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() };
        let mut out = String::new();
        let mut lines = (None, Vec::new());
        for located in &self.0 {
            let finding = &located.finding;
            let (severity, hue) = if finding.is_error() { ("error", "1;31") } else { ("warning", "1;33") };
            let _ = writeln!(
                out,
                "{}: {}",
                paint(hue, &format!("{severity}[{}]", finding.code.name())),
                paint("1", &finding.message)
            );
            let place: Vec<_> = located.position().into_iter().chain(located.subject()).collect();
            let _ = writeln!(out, "  {} {}", paint("1;34", "-->"), place.join(", "));
            if let Some(file) = located.file.as_ref().filter(|file| lines.0 != Some(&file.name)) {
                lines = (Some(&file.name), file.text.lines().collect());
            }
            let in_file = || Some((located.line?, *lines.1.get(located.line? as usize - 1)?));
            let in_value = located.in_value.as_ref().map(|(line, text)| (*line, text.as_str()));
            if located.file.is_some()
                && located.may_show_line()
                && let Some((number, source)) = in_value.or_else(in_file)
                && (1..=LONGEST_SHOWN).contains(&source.trim().len())
            {
                let shown = printable(source.trim_start_matches('\u{feff}').trim_end());
                let width = shown.chars().count();
                let indent = shown.len() - shown.trim_start().len();
                let _ = writeln!(out, "{} {shown}", paint("1;34", &format!("{number:>4} |")));
                let _ = writeln!(
                    out,
                    "{} {}{}",
                    paint("1;34", "     |"),
                    " ".repeat(indent),
                    paint(hue, &"^".repeat(width - indent))
                );
            }
            out.push('\n');
        }
        let errors = self.0.iter().filter(|located| located.finding.is_error()).count();
        let count = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        if !self.0.is_empty() {
            let _ = writeln!(out, "{}, {}", count(errors, "error"), count(self.0.len() - errors, "warning"));
        }
        out
    }

    /// The first finding, on one line.
    pub fn brief(&self) -> String {
        self.0
            .first()
            .map(|first| format!("{}: {}", first.position().unwrap_or_default(), first.finding.message))
            .unwrap_or_default()
    }
}
