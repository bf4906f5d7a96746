//! `mergegate diff`: who gains and loses what, by meaning and not by text.

mod changes;
mod rules;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::{Input, InputArgs, kustomization_in};
use super::live::{ClusterArgs, default_namespace};
use super::report::{Report, caveats};
use super::{EngineArgs, FAILED, UNUSABLE, print, print_findings};
use crate::engine::{ClusterState, Settings};
use crate::finding::{Code, printable};
use crate::k8s::ObjectRef;
use changes::Row;

#[derive(Args)]
pub struct Diff {
    /// Manifest files, folders of them, or - for standard input
    #[arg(required_unless_present = "kustomize", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Compare with these manifests and not with the cluster, so that a deleted file counts too. With -k, a kustomization here is built too. May be repeated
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
        let (before, after, report) = self.states()?;
        print_findings(&report);
        // What would be refused changes nothing, and a diff of the rest would mislead.
        if report.exit_code() != 0 {
            return Ok(UNUSABLE);
        }
        let merged = before.merges.values().chain(after.merges.values()).filter_map(|merge| merge.id.clone());
        let mut out = String::new();
        for id in merged.chain([ObjectRef::aws_auth()]).collect::<BTreeSet<_>>() {
            if let (Some(old), Some(new)) = (before.merge_of(&id), after.merge_of(&id)) {
                let title = format!("MergeTarget {}", new.target.name);
                out += &self.output.section(&title, &rules::changes(&old.target, &new.target));
            }
            let [old, new] = [&before, &after].map(|state| state.result(&id).unwrap_or_default());
            out += &self.output.section(&id.to_string(), &changes::of(&id, &old, &new));
        }
        print(&out)?;
        Ok(if out.is_empty() { 0 } else { FAILED })
    }

    fn states(&self) -> anyhow::Result<(ClusterState, ClusterState, Report)> {
        let settings = self.engine.local_settings()?;
        if !self.from.is_empty() {
            return self.between_files(Settings { merges_without_locked: true, ..settings });
        }
        let live = self.cluster.connect()?;
        let namespace = default_namespace(self.namespace.as_deref(), Some(&live));
        let input = Input::read(&self.paths, &self.input, namespace, &settings)?;
        let (before, after, mut report) = live.compare(settings, &input)?;
        refuse_differing_definitions(&mut report, &input, &after);
        Ok((before, after, report))
    }

    fn between_files(&self, settings: Settings) -> anyhow::Result<(ClusterState, ClusterState, Report)> {
        let namespace = default_namespace(self.namespace.as_deref(), None);
        let is_built = |path: &PathBuf| !self.input.kustomize.is_empty() && kustomization_in(path).is_some();
        let (kustomize, base_paths): (Vec<_>, Vec<_>) = self.from.iter().cloned().partition(is_built);
        let base = Input::read(&base_paths, &InputArgs { kustomize, ..self.input.clone() }, namespace, &settings)?;
        let input = Input::read(&self.paths, &self.input, namespace, &settings)?;
        let before = ClusterState::new(base.snapshot(settings.clone()));
        let after = ClusterState::new(input.snapshot(settings));
        let mut report = Report::on_files(&input, &after);
        refuse_differing_definitions(&mut report, &input, &after);
        refuse_differing_definitions(&mut report, &base, &before);
        report.0.extend(base.unusable);
        Ok((before, after, report))
    }
}

/// A later definition would hide a change to an earlier one.
fn refuse_differing_definitions(report: &mut Report, input: &Input, state: &ClusterState) {
    let errors = caveats::differing_definitions(input, &state.snapshot);
    if !errors.is_empty() {
        report.0.retain(|located| located.finding.is_error() || located.finding.code != Code::DefinedTwice);
    }
    report.0.extend(errors);
}

impl Output {
    fn section(self, title: &str, rows: &[Row]) -> String {
        match self {
            _ if rows.is_empty() => String::new(),
            Self::Text => text(title, rows),
            Self::Markdown => markdown(title, rows),
        }
    }
}

fn text(title: &str, rows: &[Row]) -> String {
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
    }
    out
}

fn markdown(title: &str, rows: &[Row]) -> String {
    // As entities inside <code>, nothing can end a cell, open a link or mention anyone.
    let code = |text: &str| {
        let safe = |c: char| if "&<>|`*_[]\\~$".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
        if text.is_empty() {
            String::new()
        } else {
            format!("<code>{}</code>", printable(text).chars().map(safe).collect::<String>())
        }
    };
    let mut out = format!("### {}\n\n| Change | What | Before | After |\n|---|---|---|---|\n", code(title));
    for row in rows {
        let [before, after] = [&row.before, &row.after].map(|value| code(value.as_deref().unwrap_or_default()));
        let _ = writeln!(
            out,
            "| {}{} | {} | {before} | {after} |",
            row.change().1,
            row.alarm.map(|alarm| format!(", **{alarm}**")).unwrap_or_default(),
            code(&row.subject)
        );
    }
    out + "\n"
}
