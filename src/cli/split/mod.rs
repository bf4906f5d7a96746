//! `mergegate split`: turns an aws-auth into fragments and the objects that merge them.

mod output;
mod teams;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use super::input::Input;
use super::mappings::{MappingArgs, Mappings};
use super::render::Manifests;
use super::{note, print};
use crate::access::{Grant, NODES};
use crate::engine::Resource;
use crate::finding::quote;
use crate::format::{Entry, EntryFormat};
use output::{SplitOutput, TRUSTED};
use teams::TeamPlaces;

#[derive(Args)]
pub struct Split {
    /// A saved aws-auth; the same as --filename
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
        let mut teams = if self.by_team { Some(TeamPlaces::new(&mappings)?) } else { None };
        let mut output = SplitOutput::new(&mappings, teams.as_ref().map(|teams| teams.target));

        let mut seen = HashSet::new();
        for entry in mappings.entries.iter().filter(|entry| seen.insert(&entry.identity)) {
            let who = if entry.identity.is_empty() { "an entry without an ARN".into() } else { quote(entry.label()) };
            let owners: Vec<_> = mappings.givers(entry).collect();
            // Files without a MergeTarget only seem to have owners.
            let is_merged = self.by_team && !owners.is_empty();
            if is_merged && owners.iter().any(|owner| !owner.origin.trusted) {
                continue;
            }
            let (counting, text) = match fragment_text(&mappings, entry) {
                Ok(found) => found,
                Err(_) if is_merged => continue,
                Err(why) => {
                    note(&format!("{who} stays a foreign entry: {why}"));
                    continue;
                }
            };
            if is_merged && mappings.expiry_of(counting).is_some() {
                note(&format!("{who} stays where it is, because its fragment expires"));
                continue;
            }

            let namespace = teams.as_mut().and_then(|teams| teams.namespace_for(counting, &output));
            if is_merged && namespace.is_none() {
                continue;
            }
            if !output.add(namespace.unwrap_or(TRUSTED), counting, &text, !is_merged) {
                note(&format!("{who} stays a foreign entry: no MergeSource would select its fragment"));
            } else if is_merged {
                note(&format!("once this is applied, remove {who} from {}", mappings.authors(counting).join(", ")));
            }
        }
        print(&self.output.write(output.manifests()))?;
        Ok(0)
    }

    fn read(&self) -> anyhow::Result<Mappings> {
        let mappings = if self.by_team {
            let has_aws_auth =
                |input: &Input| input.resources().filter_map(Resource::as_object).any(|own| own.id.is_aws_auth());
            self.source.read_from(&self.paths, |input| input.has_merge_target() && has_aws_auth(input))?
        } else {
            self.source.read(&self.paths)?
        };
        mappings.require_readable()?;
        ensure!(
            self.by_team || !mappings.managed,
            "aws-auth already has a MergeTarget; to take over more entries, list them in its adoptArns and repeat them in a fragment"
        );
        Ok(mappings)
    }
}

/// The entry that counts for one principal and the text of its fragment, or why taking it over could change somebody's access.
fn fragment_text<'a>(mappings: &'a Mappings, entry: &'a Entry) -> Result<(&'a Entry, String), String> {
    let counting = mappings.table.get(&entry.identity).ok_or("no caller can match it")?;
    let grant = counting.grant.as_ref().filter(|grant| !grant.sso).ok_or("it is an sso entry")?;
    if grant.has_group(NODES) {
        return Err("node roles are left to EKS".into());
    }
    if mappings.namesakes(entry).any(|other| {
        other.terms != counting.terms || other.grant.as_ref().is_some_and(|other| other.list != grant.list)
    }) {
        return Err("it has entries that differ; remove those that do not count, and split again".into());
    }
    let mut forms = HashSet::new();
    let entries: Vec<_> = mappings
        .namesakes(entry)
        .filter(|other| forms.insert(other.fingerprint))
        .filter_map(|other| other.grant.clone())
        .map(Grant::into_entry)
        .collect();
    let text = grant.list.join(&mut entries.iter());
    let mut findings = Vec::new();
    grant.list.read_fragment(&text, &mut findings);
    findings.into_iter().find(|finding| finding.is_error()).map_or(Ok((counting, text)), |finding| Err(finding.message))
}
