//! `mergegate check`: the webhook's verdict on files, or an audit of a cluster.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::{Input, InputArgs};
use super::live::{ClusterArgs, default_namespace};
use super::report::{Report, caveats};
use super::{EngineArgs, FAILED, note, print, wants_colour};
use crate::engine::{ClusterState, Settings};

const NO_POLICY_IN_FILES: &str =
    "no policy is among the files, so nearly any group and username passes; add --cluster for the real verdict";
const NO_POLICY_IN_CLUSTER: &str =
    "neither the cluster nor the files have a MergeTarget, so no policy was applied and nothing would be merged";

#[derive(Args)]
pub struct Check {
    /// Manifest files, folders of them, or - for standard input
    #[arg(required_unless_present_any = ["cluster", "kustomize"], value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// The namespace of objects that name none. The default is "default", or the context's with --cluster
    #[arg(long, short)]
    namespace: Option<String>,
    /// The form of the findings
    #[arg(long, short, default_value = "text")]
    output: Output,
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Judge the files against the live policy and entries. With no files, audit the cluster
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    connection: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
    Sarif,
    Github,
}

impl Check {
    pub fn run(self) -> anyhow::Result<u8> {
        let observes_eks = self.cluster && self.connection.eks_cluster.is_some();
        let has_files = !self.paths.is_empty() || !self.input.kustomize.is_empty();
        let settings = Settings { observes_eks, only_judges: has_files, ..self.engine.local_settings()? };
        let live = self.cluster.then(|| self.connection.connect()).transpose()?;
        let namespace = default_namespace(self.namespace.as_deref(), live.as_ref());
        let input = Input::read(&self.paths, &self.input, namespace, &settings)?;
        let (state, report) = match live {
            None => {
                let state = ClusterState::new(input.snapshot(settings));
                let report = Report::on_files(&input, &state).with_idle_entries(&input);
                (state, report)
            }
            Some(live) if has_files => {
                let (_, after, report) = live.compare(settings, &input)?;
                (after, report.with_idle_entries(&input))
            }
            Some(live) => {
                let state = ClusterState::new(live.snapshot(settings, &input)?);
                let report = Report::on_cluster(&state);
                (state, report)
            }
        };
        if caveats::lacks_policy(&state.snapshot) {
            note(if self.cluster { NO_POLICY_IN_CLUSTER } else { NO_POLICY_IN_FILES });
        }
        print(&match self.output {
            Output::Text => report.text(wants_colour(&std::io::stdout())),
            Output::Json => format!("{:#}\n", report.json()),
            Output::Sarif => format!("{:#}\n", report.sarif()),
            Output::Github => report.github(),
        })?;
        Ok(report.exit_code().max(if self.strict && !report.0.is_empty() { FAILED } else { 0 }))
    }
}
