//! `mergegate history`: who had what at some time, and what changed, from the server's logs.

mod notes;
mod read;
mod replay;
mod row;
mod sort;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Args;
use k8s_openapi::jiff::Timestamp;

use super::rows::{RowFormat, print_rows};
use crate::access::{arn, permission_set};
use crate::engine::trail::Line;
use notes::Notes;
use read::TrailLines;
use replay::Replay;
use row::Row;

#[derive(Args)]
pub struct History {
    /// The server's JSON logs, from any replicas and clusters and in any order, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// List the mappings in effect at this time, such as 2027-01-05T09:00:00Z, and not the changes
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<Timestamp>,
    /// Only this ARN, or the role of this permission set
    #[arg(long, value_name = "ARN", value_parser = principal)]
    principal: Option<String>,
    /// Only admins in effect
    #[arg(long)]
    admins: bool,
    /// The form of the answer
    #[arg(long, short, default_value = "table")]
    output: RowFormat,
    /// The server's namespace. Lines that a log store puts down to pods elsewhere are passed over
    #[arg(long, env = "MERGEGATE_NAMESPACE", value_name = "NAME", default_value = "mergegate-system")]
    server_namespace: String,
}

/// Each target of each cluster has a trail of its own.
type TrailName = (String, String);

impl History {
    pub fn run(self) -> anyhow::Result<u8> {
        let mut notes = Notes::default();
        let lines = TrailLines::read(&self.files, &self.server_namespace, &mut notes)?;
        let mut unjudged = 0;
        let mut has_seen_principal = false;
        let columns = if self.at.is_some() { &row::MAPPINGS } else { &row::CHANGES };
        print_rows(self.output, columns, |rows| {
            let mut print = |row: Row| {
                if !self.is_of_principal(&row) {
                    return Ok(());
                }
                has_seen_principal = true;
                let was_admin = self.at.is_none() && row.admin_before == Some(true);
                if self.admins && row.admin != Some(true) && !was_admin {
                    unjudged += u64::from(row.may_be_admin());
                    return Ok(());
                }
                rows.row(&row)
            };
            let mut all = match self.at {
                Some(at) => mappings_at(at, lines, &mut notes, &mut print)?,
                None => changes(lines, &mut notes, &mut print)?,
            };
            if let Some(asked) = self.principal.as_ref().filter(|_| !has_seen_principal) {
                let what = if asked.contains(':') { "the principal" } else { "a permission set named" };
                all.push(format!("nothing was found for {what} {asked}; give a role or a user by its whole ARN"));
            }
            if unjudged > 0 {
                all.push(format!(
                    "{unjudged} more may be admins: the server could not tell; leave out --admins to see them"
                ));
            }
            all.extend(notes.into_list());
            Ok(all)
        })?;
        Ok(0)
    }

    fn is_of_principal(&self, row: &Row) -> bool {
        let Some(asked) = &self.principal else { return true };
        let identity = arn::identity(&row.principal);
        // A row of mapAccounts lets every principal of the account in.
        identity == *asked || identity == arn::account(asked) || permission_set::of_role(&identity) == Some(asked)
    }
}

type Print<'a> = &'a mut dyn FnMut(Row) -> std::io::Result<()>;

/// Gives the notes that must not be left out.
fn changes(lines: TrailLines, notes: &mut Notes, print: Print<'_>) -> std::io::Result<Vec<String>> {
    let mut replays: BTreeMap<TrailName, Replay> = BTreeMap::new();
    lines.in_order(|time, line| {
        let replay = replays.entry(trail_name(&line)).or_insert_with(|| Replay::new(time, &line));
        replay.take(time, line, notes).map_or(Ok(()), &mut *print)
    })?;
    Ok(replays.values().map(Replay::span).collect())
}

/// Gives the notes that must not be left out.
fn mappings_at(at: Timestamp, lines: TrailLines, notes: &mut Notes, print: Print<'_>) -> std::io::Result<Vec<String>> {
    let mut replays: BTreeMap<TrailName, Replay> = BTreeMap::new();
    let mut answered: BTreeSet<TrailName> = BTreeSet::new();
    let (mut rows, mut caveats) = (Vec::new(), Vec::new());
    lines.in_order(|time, line| {
        let name = trail_name(&line);
        let replay = replays.entry(name.clone()).or_insert_with(|| Replay::new(time, &line));
        if time > at && answered.insert(name) {
            rows.extend(replay.in_effect());
            caveats.extend(replay.caveats(at, Some((time, &line))));
        }
        if let Some(note) = replay.take(time, line, notes).and_then(|row| replay.late_change(at, &row)) {
            notes.add(note);
        }
        Ok(())
    })?;
    for (_, replay) in replays.iter().filter(|(name, _)| !answered.contains(name)) {
        rows.extend(replay.in_effect());
        caveats.extend(replay.caveats(at, None));
    }
    rows.sort_by(|a, b| (&a.cluster, &a.principal).cmp(&(&b.cluster, &b.principal)));
    rows.into_iter().try_for_each(print)?;
    Ok(caveats)
}

fn trail_name(line: &Line) -> TrailName {
    // An earlier release named neither the cluster nor the object.
    let target = if line.object.is_empty() { &line.merge_target } else { &line.object };
    (line.cluster_id.clone(), target.clone())
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.trim().parse().map_err(|_| "give a date, a time and its zone, as in 2027-01-05T09:00:00Z")
}

/// An identity, or a permission set's name in lower case.
fn principal(text: &str) -> Result<String, String> {
    if arn::is_permission_set_name(text) {
        return Ok(text.to_lowercase());
    }
    let canonical = arn::canonical(text);
    arn::Arn::parse(&canonical).map_err(|why| why.to_string())?;
    Ok(arn::identity(&canonical).into_owned())
}
