//! `mergegate split`: turns the foreign entries of aws-auth into fragments, and prints the objects that merge them.

mod comments;
mod foreign;
mod moving;
mod output;
mod teams;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Args;

use super::input::Input;
use super::mappings::{MappingArgs, Mappings};
use super::render::Manifests;
use super::{note, print};
use crate::api;
use crate::engine::{MergeResult, Resource};
use crate::finding::quote;
use crate::format::Entry;
use crate::k8s::{MERGE_TARGETS, ObjectRef};
use foreign::ForeignEntries;
use moving::Moves;
use output::SplitOutput;
use teams::TeamPlaces;

#[derive(Args)]
pub struct Split {
    /// A saved aws-auth, or a MergeTarget; the same as --filename
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Put each entry in its team's namespace, by the teams of a MergeTarget among the files or in the cluster
    #[arg(long)]
    by_team: bool,
    /// YAML documents, or a JSON List
    #[arg(long, short, default_value = "yaml")]
    output: Manifests,
    #[command(flatten)]
    source: MappingArgs,
}

impl Split {
    pub fn run(self) -> anyhow::Result<u8> {
        let mappings = self.read()?;
        let merge = users_own_merge(&mappings);
        let mut teams = if self.by_team { Some(TeamPlaces::new(&mappings)?) } else { None };
        let mut output = SplitOutput::new(&mappings, merge.map(|merge| &*merge.target))?;
        let mut foreign = ForeignEntries::new(&mappings, merge);
        let mut moves = Moves::new(&mappings);

        let mut seen = HashSet::new();
        for entry in mappings.entries.iter().filter(|entry| seen.insert(&entry.identity)) {
            let counting = mappings.table.get(&entry.identity).unwrap_or(entry);
            if let Some(merge) = merge.filter(|merge| is_ours(merge, counting)) {
                if let Some(teams) = &mut teams {
                    moves.move_to_team(merge, counting, teams, &mut output);
                }
                continue;
            }
            if let Err(why) = foreign.adopt(entry, teams.as_mut(), &mut output) {
                let who =
                    if entry.identity.is_empty() { "an entry without an ARN".into() } else { quote(entry.label()) };
                note(&format!("{who} stays a foreign entry: {why}"));
            }
        }
        foreign.note_lost_comments();
        moves.rewrite_old_fragments(&mut output);
        let manifests = output.manifests();
        if manifests.is_empty() {
            note("there is nothing to apply");
        }
        print(&self.output.write(manifests))?;
        Ok(0)
    }

    fn read(&self) -> anyhow::Result<Mappings> {
        let mappings = self.source.read_from(&self.paths, |input| self.needs_no_cluster(input))?;
        mappings.require_readable()?;
        let aws_auth = mappings.state.snapshot.objects.get(&ObjectRef::aws_auth());
        let is_merged_into = aws_auth.is_some_and(|object| object.meta.annotations.get(api::MANAGED_BY).is_some());
        // A new MergeTarget of the same name would replace that one's policy.
        ensure!(
            !is_merged_into || mappings.live.is_some() || users_own_merge(&mappings).is_some(),
            "this aws-auth has a MergeTarget, which is not among the files; run split against the cluster"
        );
        compare_with_the_clusters_policy(&mappings)?;
        Ok(mappings)
    }

    fn needs_no_cluster(&self, input: &Input) -> bool {
        if !input.has_merge_target() {
            return !self.by_team;
        }
        input.resources().filter_map(Resource::as_object).any(|object| object.id.is_aws_auth())
    }
}

/// A MergeTarget from a file is printed too, and so replaces the cluster's.
fn compare_with_the_clusters_policy(mappings: &Mappings) -> anyhow::Result<()> {
    let (Some(live), Some(merge)) = (&mappings.live, users_own_merge(mappings)) else { return Ok(()) };
    let ours = &merge.target;
    if !ours.meta.from_file {
        return Ok(());
    }
    for resource in live.list_within(&MERGE_TARGETS, &ours.name.namespace)? {
        let Resource::MergeTarget(theirs) = resource else { continue };
        if theirs.name != ours.name || theirs.rules.spec == ours.rules.spec {
            continue;
        }
        let denied = &ours.rules.spec.policy.denied_arns;
        if let Some(lost) = theirs.rules.spec.policy.denied_arns.iter().find(|arn| !denied.contains(arn)) {
            bail!("the cluster's policy denies {}, and the file's does not; add it to deniedArns there", quote(lost));
        }
        note(
            "the file's policy differs from the cluster's, and replaces it; see with diff who gains and loses by that",
        );
    }
    Ok(())
}

/// Files without a MergeTarget are merged under an assumed one, and only seem to have owners.
fn users_own_merge(mappings: &Mappings) -> Option<&MergeResult> {
    let is_assumed = mappings.state.snapshot.sources.values().any(|source| source.is_implied());
    mappings.merge.as_deref().filter(|_| !is_assumed)
}

fn is_ours(merge: &MergeResult, entry: &Entry) -> bool {
    merge.givers(entry).next().is_some() || merge.earlier_givers(entry).next().is_some()
}
