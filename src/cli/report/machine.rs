//! Findings for programs: JSON, SARIF, and GitHub's workflow commands.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Report;
use crate::cli::input::Located;
use crate::finding::Code;

impl Located {
    fn sentence(&self) -> String {
        self.subject()
            .map_or_else(|| self.finding.message.clone(), |subject| format!("{subject}: {}", self.finding.message))
    }

    /// Without a leading `./`, which GitHub would not match with a file.
    fn path(&self) -> Option<&str> {
        self.file.as_ref().map(|file| file.name.trim_start_matches("./")).filter(|name| *name != "-")
    }

    /// GitHub refuses a whole upload if one result has no file, so what is in none gets a made-up path.
    fn sarif_location(&self) -> Value {
        let path = match (self.path(), &self.file, &self.finding.place) {
            (Some(path), ..) => path.to_owned(),
            (None, Some(_), _) => "standard-input".to_owned(),
            (None, None, Some(place)) => format!("cluster/{}/{}", place.kind, place.object),
            (None, None, None) => "cluster".to_owned(),
        };
        let uri = encoded(&path, |byte| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte));
        json!({
            "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": self.line.unwrap_or(1)}},
            "logicalLocations": Vec::from_iter(self.subject().map(|subject| json!({"fullyQualifiedName": subject}))),
        })
    }
}

/// In SARIF a single brace begins a placeholder.
fn sarif_message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

/// Percent-encodes each byte that `keep` refuses.
fn encoded(text: &str, keep: impl Fn(u8) -> bool) -> String {
    let bytes = text.bytes().flat_map(|byte| if keep(byte) { vec![byte] } else { format!("%{byte:02X}").into_bytes() });
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

impl Report {
    pub fn json(&self) -> Value {
        let finding = |Located { finding, file, line, .. }: &Located| {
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

    pub fn sarif(&self) -> Value {
        let codes: BTreeSet<_> = self.0.iter().map(|located| located.finding.code).collect();
        let rule = |code: &Code| json!({"id": code.name(), "shortDescription": sarif_message(code.example()), "help": sarif_message(code.fix())});
        let rules: Vec<_> = codes.iter().map(rule).collect();
        let result = |located: &Located| {
            json!({
                "ruleId": located.finding.code.name(),
                "level": located.finding.severity,
                "message": sarif_message(&located.sentence()),
                "locations": [located.sarif_location()],
            })
        };
        let tool = json!({"driver": {"name": "mergegate", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
        json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [{"tool": tool, "results": self.0.iter().map(result).collect::<Vec<_>>()}]})
    }

    pub fn github(&self) -> String {
        let command = |located: &Located| {
            let file = located.path().map(|path| {
                format!(
                    "file={},line={},",
                    encoded(path, |byte| !b"%\r\n:,".contains(&byte)),
                    located.line.unwrap_or(1)
                )
            });
            let level = if located.finding.is_error() { "error" } else { "warning" };
            format!(
                "::{level} {}title={}::{}\n",
                file.unwrap_or_default(),
                located.finding.code.name(),
                encoded(&located.sentence(), |byte| !b"%\r\n".contains(&byte))
            )
        };
        self.0.iter().map(command).collect()
    }
}
