//! `mergegate diff`: who gains and loses what, by meaning and not by text.

mod changes;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use changes::Row;
use clap::{Args, ValueEnum};

use super::input::Input;
use super::live::{ClusterArgs, default_namespace};
use super::report::Report;
use super::{EngineArgs, FAILED, UNUSABLE, print, print_findings};
use crate::engine::World;
use crate::finding::printable;
use crate::object::ObjectRef;

#[derive(Args)]
pub struct Diff {
    /// Manifest files, folders of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Compare with these manifests and not with the cluster, so that a deleted file counts too. May be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// The namespace of objects that name none. The default is the context's
    #[arg(long, short)]
    namespace: Option<String>,
    /// Text, or Markdown for a pull request
    #[arg(long, short, default_value = "text")]
    output: Output,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Markdown,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<u8> {
        let (before, after, report) = self.worlds()?;
        print_findings(&report);
        // What would be refused changes nothing, and a diff of the rest would mislead.
        if report.exit_code() != 0 {
            return Ok(UNUSABLE);
        }
        let merged = before.merges.values().chain(after.merges.values()).filter_map(|merge| merge.id.clone());
        let mut out = String::new();
        for id in merged.chain([ObjectRef::aws_auth()]).collect::<BTreeSet<_>>() {
            let rows =
                changes::of(&id, &before.result(&id).unwrap_or_default(), &after.result(&id).unwrap_or_default());
            if !rows.is_empty() {
                out += &match self.output {
                    Output::Text => text(&id, &rows),
                    Output::Markdown => markdown(&id, &rows),
                };
            }
        }
        print(&out)?;
        Ok(if out.is_empty() { 0 } else { FAILED })
    }

    fn worlds(&self) -> anyhow::Result<(World, World, Report)> {
        let settings = self.engine.local_settings()?;
        let live = self.from.is_empty().then(|| self.cluster.connect()).transpose()?;
        let namespace = default_namespace(self.namespace.as_deref(), live.as_ref());
        let (mut input, base) =
            (Input::read(&self.paths, namespace, &settings), Input::read(&self.from, namespace, &settings));
        input.unusable.extend(base.unusable.iter().cloned());
        let Some(live) = live else {
            let (before, after) = (World::new(base.snapshot(settings.clone())), World::new(input.snapshot(settings)));
            let report = Report::on_files(&mut input, &after);
            return Ok((before, after, report));
        };
        live.compare(settings, &mut input)
    }
}

fn text(id: &ObjectRef, rows: &[Row]) -> String {
    let mut out = format!("{id}\n");
    for row in rows {
        let (sign, _) = row.change();
        let _ = writeln!(out, "{sign} {}{}", printable(&row.subject), if row.privileged { "  PRIVILEGED" } else { "" });
        for (label, value) in [("was", &row.before), ("now", &row.after)] {
            value
                .iter()
                .filter(|value| !value.is_empty())
                .for_each(|value| _ = writeln!(out, "    {label}: {}", printable(value)));
        }
    }
    out
}

fn markdown(id: &ObjectRef, rows: &[Row]) -> String {
    // As entities inside <code>, nothing can end a cell, open a link or mention anyone.
    let code = |text: &str| {
        let safe = |c: char| if "&<>|`*_[]\\~$".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
        if text.is_empty() {
            String::new()
        } else {
            format!("<code>{}</code>", printable(text).chars().map(safe).collect::<String>())
        }
    };
    let mut out = format!("### {}\n\n| Change | What | Before | After |\n|---|---|---|---|\n", code(&id.to_string()));
    for row in rows {
        let [before, after] = [&row.before, &row.after].map(|value| code(value.as_deref().unwrap_or_default()));
        let _ = writeln!(
            out,
            "| {}{} | {} | {before} | {after} |",
            row.change().1,
            if row.privileged { ", **privileged**" } else { "" },
            code(&row.subject)
        );
    }
    out + "\n"
}
