//! `mergegate diff`: who gains and loses what, by meaning and not by text.

mod changes;
mod principals;
mod row;
mod rules;
mod summary;
mod teams;

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::input::{Input, InputArgs, kustomization_in};
use super::live::{ClusterArgs, default_namespace};
use super::report::{Report, caveats};
use super::{EngineArgs, FAILED, UNUSABLE, print, print_findings};
use crate::engine::{ClusterState, Settings, Snapshot};
use crate::finding::{Code, printable};
use crate::k8s::{Name, ObjectRef};
use row::Row;
use summary::Summary;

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
    /// Text, Markdown for a pull request, or JSON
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
    Json,
}

struct Comparison {
    /// Its name. Absent if two sets of files are compared.
    cluster: Option<String>,
    before: ClusterState,
    after: ClusterState,
    report: Report,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<u8> {
        let Comparison { cluster, before, after, report } = self.compare()?;
        print_findings(&report);
        // What would be refused changes nothing, and a diff of the rest would mislead.
        if report.exit_code() != 0 {
            return Ok(UNUSABLE);
        }
        let merged = before.merges.values().chain(after.merges.values()).filter_map(|merge| merge.id.clone());
        let mut ids: Vec<_> = merged.chain([ObjectRef::aws_auth()]).collect::<BTreeSet<_>>().into_iter().collect();
        // Who may log in matters most, so aws-auth comes first.
        ids.sort_by_key(|id| !id.is_aws_auth());
        let mut sections = Vec::new();
        let mut concerns_logins = false;
        for id in ids {
            let mut rows = if id.is_aws_auth() { principals::changes(&before, &after) } else { Vec::new() };
            let [mut old, mut new] = [&before, &after].map(|state| state.result(&id).unwrap_or_default());
            for key in changes::keys_of_lines(&id, [&before, &after]) {
                rows.extend(changes::of_lines(key, old.remove(key).as_deref(), new.remove(key).as_deref()));
            }
            rows.extend(changes::of(&id, &old, &new));
            sections.push((id.to_string(), rows));
            if let (Some(old), Some(new)) = (before.merge_of(&id), after.merge_of(&id)) {
                sections.push((format!("MergeTarget {}", new.target.name), rules::changes(&old.target, &new.target)));
                sections.extend(sections_for_sources(&before.snapshot, &after.snapshot, &new.target.name));
            }
            sections.retain(|(_, rows)| !rows.is_empty());
            concerns_logins |= id.is_aws_auth() && !sections.is_empty();
        }
        let needs_pruning = deletes_a_fragment(&before.snapshot, &after.snapshot);
        print(&self.output.write(Summary { cluster, concerns_logins, needs_pruning }, &sections))?;
        Ok(if sections.is_empty() { 0 } else { FAILED })
    }

    fn compare(&self) -> anyhow::Result<Comparison> {
        let settings = Settings { only_judges: true, ..self.engine.local_settings()? };
        if !self.from.is_empty() {
            return self.between_files(Settings { merges_without_locked: true, ..settings });
        }
        let live = self.cluster.connect()?;
        let namespace = default_namespace(self.namespace.as_deref(), Some(&live));
        let input = Input::read(&self.paths, &self.input, namespace, &settings)?;
        let (before, after, mut report) = live.compare(settings, &input)?;
        refuse_differing_definitions(&mut report, &input, &after);
        Ok(Comparison { cluster: Some(live.name), before, after, report })
    }

    fn between_files(&self, settings: Settings) -> anyhow::Result<Comparison> {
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
        Ok(Comparison { cluster: None, before, after, report })
    }
}

/// One for each MergeSource of `target`, before or after.
fn sections_for_sources(before: &Snapshot, after: &Snapshot, target: &Name) -> Vec<(String, Vec<Row>)> {
    let sources: Vec<_> = before.sources_of(target).chain(after.sources_of(target)).collect();
    if sources.iter().any(|source| source.is_implied()) {
        return Vec::new();
    }
    let mut sections = Vec::new();
    for name in sources.iter().map(|source| &source.name).collect::<BTreeSet<_>>() {
        let [old, new] = [before, after].map(|snapshot| snapshot.sources.get(name).map(|source| &**source));
        sections.push((format!("MergeSource {name}"), rules::changes_to_source(old, new)));
    }
    sections
}

fn deletes_a_fragment(before: &Snapshot, after: &Snapshot) -> bool {
    let mut deleted = before.objects.values().filter(|object| !after.objects.contains_key(&object.id));
    deleted.any(|object| before.selecting(object).next().is_some())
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
    /// Each section comes with its title.
    fn write(self, mut summary: Summary, sections: &[(String, Vec<Row>)]) -> String {
        let all_rows: Vec<_> = sections.iter().flat_map(|(_, rows)| rows).collect();
        match self {
            Self::Json => {
                let changes = sections.iter().flat_map(|(title, rows)| rows.iter().map(|row| row.json(title)));
                format!("{:#}\n", json!({"cluster": summary.cluster, "changes": Vec::from_iter(changes)}))
            }
            _ if sections.is_empty() => String::new(),
            Self::Text => {
                let summary = printable(&summary.line(&all_rows));
                let details: String = sections.iter().map(|(title, rows)| row::text(title, rows)).collect();
                format!("{summary}\n\n{details}")
            }
            Self::Markdown => {
                summary.cluster = summary.cluster.as_deref().map(row::code);
                let summary = summary.line(&all_rows);
                let details: String = sections.iter().map(|(title, rows)| row::markdown(title, rows)).collect();
                format!("**{summary}**\n\n{details}")
            }
        }
    }
}
