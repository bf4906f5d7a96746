//! `mergegate report`: the access review of one cluster, or of several whose reviews were saved.

mod gather;
mod html;
mod logins;
mod row;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use encoding_rs_io::DecodeReaderBytes;
use k8s_openapi::jiff::Timestamp;

use super::mappings::MappingArgs;
use super::print;
use super::rows::{RowFormat, print_rows};
use logins::Logins;
use row::Review;

#[derive(Args)]
pub struct AccessReview {
    /// Reports that were saved with --output json, to show together. Without any, the cluster is read
    #[arg(value_name = "FILE", conflicts_with_all = ["logins", "filename"])]
    saved: Vec<PathBuf>,
    /// The authenticator's log, to add when each principal was last seen and who was refused. May be repeated
    #[arg(long, value_name = "FILE")]
    logins: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, short, default_value = "table")]
    output: Output,
    #[command(flatten)]
    source: MappingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Csv,
    Html,
}

impl AccessReview {
    pub fn run(mut self) -> anyhow::Result<u8> {
        let mut review = if self.saved.is_empty() { self.read_cluster()? } else { read_fleet(&self.saved)? };
        review.sort();
        match self.output {
            Output::Table => print_as(RowFormat::Table, &review)?,
            Output::Csv => print_as(RowFormat::Csv, &review)?,
            Output::Json => print(&(serde_json::to_string_pretty(&review)? + "\n"))?,
            Output::Html => print(&html::page(&review))?,
        }
        Ok(0)
    }

    fn read_cluster(&mut self) -> anyhow::Result<Review> {
        let logins = Logins::read(&self.logins)?;
        self.source.cluster.keeps_caveats = true;
        let mut review = gather::review(&self.source.read(&[])?, Timestamp::now());
        logins.add_to(&mut review);
        Ok(review)
    }
}

/// Each note keeps the name of its cluster.
fn read_fleet(paths: &[PathBuf]) -> anyhow::Result<Review> {
    let mut fleet = Review::default();
    for path in paths {
        let mut review = read_saved(path).with_context(|| format!("reading {}", path.display()))?;
        if let [cluster] = &review.clusters[..] {
            let has_namesake = fleet.clusters.iter().any(|other| other.name == cluster.name);
            review.notes.extend(has_namesake.then(|| "several reports have this name, and all are shown".to_owned()));
            review.notes.iter_mut().for_each(|note| *note = format!("{}: {note}", cluster.name));
        }
        fleet.rows.append(&mut review.rows);
        fleet.notes.append(&mut review.notes);
        fleet.refused.append(&mut review.refused);
        fleet.clusters.append(&mut review.clusters);
    }
    Ok(fleet)
}

fn read_saved(path: &Path) -> anyhow::Result<Review> {
    let mut json = String::new();
    DecodeReaderBytes::new(std::fs::File::open(path)?).read_to_string(&mut json)?;
    serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .context("it is not what mergegate report --output json prints; give manifests with --filename")
}

fn print_as(format: RowFormat, review: &Review) -> anyhow::Result<()> {
    let columns = if review.clusters.len() > 1 { &row::FLEET_COLUMNS } else { &row::COLUMNS };
    print_rows(format, columns, |rows| {
        review.rows.iter().try_for_each(|row| rows.row(row))?;
        let mut notes = Vec::new();
        for cluster in &review.clusters {
            notes.push(format!("{} was read at {}", cluster.name, cluster.time));
        }
        for row::Refusal { principal, cluster, times, last_refused } in &review.refused {
            notes.push(format!("{cluster} refused {principal}, last at {last_refused} ({times} in all)"));
        }
        notes.extend(review.notes.iter().cloned());
        Ok(notes)
    })
}
