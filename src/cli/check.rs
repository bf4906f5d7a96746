//! `mergegate check`: the webhook's verdict without a cluster.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::Input;
use super::report::Report;
use super::{EngineArgs, print};
use crate::engine::World;

#[derive(Args)]
pub struct Check {
    /// Manifest files, folders of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(long, short, default_value = "default")]
    namespace: String,
    /// The form of the findings
    #[arg(long, short, default_value = "text")]
    output: Output,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

impl Check {
    pub fn run(self) -> anyhow::Result<u8> {
        let settings = self.engine.local_settings()?;
        let mut input = Input::read(&self.paths, &self.namespace, &settings);
        let world = World::new(input.snapshot(settings));
        let report = Report::new(&mut input, &world);
        print(&match self.output {
            Output::Text => report.text(),
            Output::Json => format!("{:#}\n", report.json()),
        })?;
        Ok(report.exit_code())
    }
}
