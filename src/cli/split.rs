//! `mergegate split`: turns an aws-auth into fragments and the objects that merge them.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use serde_json::{Value, json};

use super::mappings::{MappingArgs, Mappings};
use super::render::Manifests;
use super::{note, print, unique_name};
use crate::access::{Grant, List, NODES};
use crate::api::{API_VERSION, MERGE_LABEL};
use crate::finding::quote;
use crate::format::{Entry, EntryFormat};
use crate::k8s::Name;

const TARGET: &str = "kube-system-aws-auth";

#[derive(Args)]
pub struct Split {
    /// A saved aws-auth; the same as --filename
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// YAML documents, or a JSON List
    #[arg(long, short, default_value = "yaml")]
    output: Manifests,
    #[command(flatten)]
    source: MappingArgs,
}

impl Split {
    pub fn run(self) -> anyhow::Result<u8> {
        let mappings = self.source.read(&self.paths)?;
        mappings.require_readable()?;
        ensure!(
            !mappings.managed,
            "aws-auth already has a MergeTarget; to take over more entries, list them in its adoptArns and repeat them in a fragment"
        );
        let mut fragments = Vec::new();
        let mut adopted = Vec::new();
        let mut lists = BTreeSet::from([List::Roles, List::Users]);
        let mut seen = HashSet::new();
        let mut names = HashSet::new();
        for entry in mappings.entries.iter().filter(|entry| seen.insert(&entry.identity)) {
            match fragment_text(&mappings, entry) {
                Err(why) => note(&format!(
                    "{} stays a foreign entry: {why}",
                    if entry.identity.is_empty() { "an entry without an ARN".into() } else { quote(entry.label()) }
                )),
                Ok((grant, text)) => {
                    let name = unique_name(&object_name(&grant.arn), '-', &mut names);
                    // kube-system is trusted, so that no entry is held to the tenant rules.
                    let metadata =
                        json!({"name": name, "namespace": "kube-system", "labels": {MERGE_LABEL: label(grant.list)}});
                    fragments.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {grant.list.key(): text}}));
                    adopted.push(grant.arn.clone());
                    lists.insert(grant.list);
                }
            }
        }
        print(&self.output.write(merging(&lists, &adopted).chain(fragments).collect()))?;
        Ok(0)
    }
}

/// The fragment for one principal, or why taking it over could change somebody's access.
fn fragment_text<'a>(mappings: &'a Mappings, entry: &'a Entry) -> Result<(&'a Grant, String), String> {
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
    findings.into_iter().find(|finding| finding.is_error()).map_or(Ok((grant, text)), |finding| Err(finding.message))
}

fn label(list: List) -> String {
    format!("aws-auth-map-{}", list.key().trim_start_matches("map").to_lowercase())
}

fn object_name(arn: &str) -> String {
    let name = arn.rsplit(['/', ':']).next().unwrap_or_default().to_lowercase();
    ["aws-auth", "entry"]
        .into_iter()
        .chain(name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()))
        .collect::<Vec<_>>()
        .join("-")
}

/// With Orphan, so that deleting them again leaves everybody's access as it was.
fn merging(lists: &BTreeSet<List>, adopted: &[String]) -> impl Iterator<Item = Value> {
    let custom = |kind: &str, name: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec});
    let keys: Value = lists.iter().map(|list| (list.key(), json!({}))).collect();
    let policy = json!({"adoptArns": adopted, "allowedGroups": ["{namespace}", "{namespace}:*"], "allowedUsernames": ["{namespace}:*"]});
    let target = custom(
        "MergeTarget",
        TARGET,
        json!({"target": Name::aws_auth().to_string(), "deletionPolicy": "Orphan", "data": keys, "policy": policy}),
    );
    let source = move |list: &List| {
        let spec = json!({"selector": {MERGE_LABEL: label(*list)}, "source": {"data": list.key()}, "target": {"name": TARGET}, "deletionPolicy": "Orphan"});
        custom("MergeSource", &label(*list), spec)
    };
    [target].into_iter().chain(lists.iter().map(source))
}
