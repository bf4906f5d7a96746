//! One difference, and how a section of them is shown.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::finding::printable;

pub const LONGEST_SHOWN: usize = 500;
/// The alarm for a rule that may now let somebody grant more.
pub const LOOSENED: &str = "loosened";

#[derive(Default)]
pub struct Row {
    pub subject: String,
    /// Absent if there is nothing, and empty if there is something that may not be shown.
    pub before: Option<String>,
    pub after: Option<String>,
    /// A word for a change that a reviewer must not miss.
    pub alarm: Option<&'static str>,
    /// How the principal is an admin in effect afterwards.
    pub admin_paths: Vec<String>,
    /// Only for a principal.
    pub effect: Effect,
}

/// What a change does to a principal. One change can both give and take.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    /// It loses its mapping, a name or its admin rights.
    pub loses: bool,
    pub gains: bool,
    pub becomes_admin: bool,
}

impl Row {
    /// A sign and a word.
    fn change(&self) -> (char, &'static str) {
        match (&self.before, &self.after) {
            (None, _) => ('+', "added"),
            (_, None) => ('-', "removed"),
            _ => ('~', "changed"),
        }
    }

    /// `object` is the title of its section.
    pub fn json(&self, object: &str) -> Value {
        json!({
            "object": object,
            "subject": self.subject,
            "change": self.change().1,
            "before": self.before,
            "after": self.after,
            "alarm": self.alarm,
            "adminPaths": self.admin_paths,
        })
    }
}

pub fn text(title: &str, rows: &[Row]) -> String {
    let mut out = format!("{title}\n");
    for row in rows {
        let (sign, _) = row.change();
        let alarm = row.alarm.map(|alarm| format!("  {}", alarm.to_uppercase())).unwrap_or_default();
        let _ = writeln!(out, "{sign} {}{alarm}", printable(&row.subject));
        for (label, value) in [("was", &row.before), ("now", &row.after)] {
            if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
                let _ = writeln!(out, "    {label}: {}", printable(value));
            }
        }
        for path in &row.admin_paths {
            let _ = writeln!(out, "    admin: {}", printable(path));
        }
    }
    out
}

/// As entities inside `<code>`, nothing can end a cell, open a link or mention anyone.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let safe = |c: char| if "&<>|`*_[]\\~$".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
    format!("<code>{}</code>", printable(text).chars().map(safe).collect::<String>())
}

pub fn markdown(title: &str, rows: &[Row]) -> String {
    let mut out = format!("### {}\n\n| Change | What | Before | After |\n|---|---|---|---|\n", code(title));
    for row in rows {
        let [before, after] = [&row.before, &row.after].map(|value| code(value.as_deref().unwrap_or_default()));
        let paths: String = row.admin_paths.iter().map(|path| format!("<br>admin: {}", code(path))).collect();
        let _ = writeln!(
            out,
            "| {}{} | {} | {before} | {after}{paths} |",
            row.change().1,
            row.alarm.map(|alarm| format!(", **{alarm}**")).unwrap_or_default(),
            code(&row.subject)
        );
    }
    out + "\n"
}
