//! Picks the lines of the trail out of the server's logs, and puts them in order of time.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use super::notes::Notes;
use super::sort::Sorter;
use crate::cli::logs::{LogLine, read_lines};
use crate::engine::trail::{Action, Line, TARGET};

/// How each line of the server's JSON log begins.
const START_OF_A_LINE: &str = "{\"timestamp\":\"";

/// What says whether a line of the log belongs to the trail, and where.
#[derive(Deserialize)]
struct Head {
    target: Option<String>,
    action: Option<Action>,
    time: Option<String>,
    timestamp: Option<String>,
    #[serde(default)]
    seq: u64,
}

pub struct TrailLines(Sorter);

impl TrailLines {
    pub fn read(paths: &[PathBuf], server_namespace: &str, notes: &mut Notes) -> anyhow::Result<Self> {
        let mut lines = Self(Sorter::default());
        let mut total = 0;
        for path in paths {
            let (mut count, mut of_other_pods) = (0, 0);
            read_lines(path, TARGET, |line| {
                if line.namespace.is_some_and(|namespace| namespace != server_namespace) {
                    of_other_pods += u64::from(line.text.contains(TARGET));
                } else if lines.add(path, &line, notes)? {
                    count += 1;
                }
                Ok(())
            })?;
            if of_other_pods > 0 {
                let path = path.display();
                notes.add(format!(
                    "{of_other_pods} lines of {path} were passed over, since pods outside {server_namespace} wrote them"
                ));
            } else if count == 0 {
                notes.add(format!("{} holds no line of the trail", path.display()));
            }
            total += count;
        }
        ensure!(
            total > 0,
            "found no line of the audit trail; give unpacked logs, one record a line, of a server in {server_namespace} that runs with --log-format=json"
        );
        Ok(lines)
    }

    /// False for a line that is not of the trail.
    fn add(&mut self, path: &Path, line: &LogLine<'_>, notes: &mut Notes) -> std::io::Result<bool> {
        let text = line.text.trim_end_matches(',');
        if !text.starts_with('{') {
            return Ok(false);
        }
        let head = serde_json::from_str::<Head>(text);
        let Ok(Head { target, action, time, timestamp, seq }) = head else {
            // The target comes last, so a line that is cut short no longer says whether it was of the trail.
            let is_cut_short = head.is_err_and(|error| !error.is_data());
            if (is_cut_short && text.starts_with(START_OF_A_LINE)) || text.contains(&format!("\"{TARGET}\"")) {
                notes.add(format!("gap: line {} of {} is cut short or damaged", line.number, path.display()));
            }
            return Ok(false);
        };
        if target.as_deref() != Some(TARGET) || action.is_none() {
            return Ok(false);
        }
        // Log stores have a `time` of their own, and earlier releases wrote none.
        let time = time.filter(|_| seq > 0).or(timestamp).and_then(|time| time.parse::<Timestamp>().ok());
        let Some(time) = time.filter(|_| serde_json::from_str::<Line>(text).is_ok()) else {
            notes.add(format!("gap: line {} of {} is damaged", line.number, path.display()));
            return Ok(false);
        };
        self.0.add(format!("{time:.6} {seq:020} {}", text.replace(['\n', '\r'], " ")))?;
        Ok(true)
    }

    pub fn in_order(self, mut take: impl FnMut(Timestamp, Line) -> std::io::Result<()>) -> std::io::Result<()> {
        self.0.in_order(|sorted| {
            let (time, line) = parse(sorted).map_err(std::io::Error::other)?;
            take(time, line)
        })
    }
}

fn parse(sorted: &str) -> anyhow::Result<(Timestamp, Line)> {
    let (time, rest) = sorted.split_once(' ').context("a temporary file is damaged")?;
    let (_, json) = rest.split_once(' ').context("a temporary file is damaged")?;
    Ok((time.parse()?, serde_json::from_str(json)?))
}
