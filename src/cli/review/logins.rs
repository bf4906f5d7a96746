//! Reads the authenticator's log, to say when each principal was last seen and who was refused.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use regex::Regex;

use super::row::{ProblemKind, Refusal, Review};
use crate::access::arn;
use crate::cli::logs::read_lines;

/// A value in quotes is taken whole, so that text within it cannot pass for a field.
static FIELD: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r#"([\w.-]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))"#));

#[derive(Default)]
pub struct Logins {
    /// By identity.
    last_granted: HashMap<String, Timestamp>,
    /// By identity: the ARN, how often, and the last time.
    refused: BTreeMap<String, (String, u64, Timestamp)>,
    span: Option<(Timestamp, Timestamp)>,
}

impl Logins {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let field = FIELD.as_ref().map_err(Clone::clone)?;
        let mut logins = Self::default();
        for path in paths {
            let mut has_any = false;
            read_lines(path, "msg=", |line| {
                has_any |= logins.take(field, line.text).is_some();
                Ok(())
            })?;
            has_any.then_some(()).with_context(|| {
                format!(
                    "{} holds no line of the authenticator's log; give it unpacked, one record a line",
                    path.display()
                )
            })?;
        }
        Ok(logins)
    }

    /// Nothing for a line that is not the authenticator's.
    fn take(&mut self, field: &Regex, line: &str) -> Option<()> {
        let mut fields = HashMap::new();
        for found in field.captures_iter(line) {
            fields.entry(found.get(1)?.as_str()).or_insert(found.get(2).or(found.get(3))?.as_str());
        }
        let time: Timestamp = fields.get("time")?.parse().ok()?;
        let message = *fields.get("msg")?;
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));

        let Some(caller) = fields.get("arn").filter(|caller| caller.starts_with("arn:")) else { return Some(()) };
        let caller = arn::canonical(caller);
        let identity = arn::identity(&caller).into_owned();
        if message == "access granted" {
            let last = self.last_granted.entry(identity).or_insert(time);
            *last = time.max(*last);
        } else if message == "access denied" {
            let (_, times, last) = self.refused.entry(identity).or_insert((caller, 0, time));
            *times += 1;
            *last = time.max(*last);
        }
        Some(())
    }

    pub fn add_to(self, review: &mut Review) {
        let Some((first, last)) = self.span else { return };
        let mapped: HashSet<_> = review.rows.iter().map(|row| arn::identity(&row.principal).into_owned()).collect();
        let mut last_granted = self.last_granted.clone();
        // Whoever got in without a mapping of its own may have come through mapAccounts.
        for (identity, time) in self.last_granted.iter().filter(|(identity, _)| !mapped.contains(*identity)) {
            let last = last_granted.entry(arn::account(identity).to_owned()).or_insert(*time);
            *last = (*time).max(*last);
        }
        for row in &mut review.rows {
            row.last_seen = last_granted.get(&*arn::identity(&row.principal)).map(|time| format!("{time:.0}"));
            // The log names the role that matched a pattern, and not the pattern.
            if row.last_seen.is_none() && !row.principal.contains('*') {
                row.add_problem(ProblemKind::NotSeen, format!("not seen since {first:.0}"));
            }
        }
        let cluster = review.clusters.first().map(|cluster| cluster.name.clone()).unwrap_or_default();
        for (principal, times, time) in self.refused.into_values() {
            review.refused.push(Refusal {
                principal,
                cluster: cluster.clone(),
                times,
                last_refused: format!("{time:.0}"),
            });
        }
        review.notes.push(format!(
            "the log of logins runs from {first:.0} to {last:.0}; AWS may drop lines, so a principal that is not seen may still be in use"
        ));
    }
}
