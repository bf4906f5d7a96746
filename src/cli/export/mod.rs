//! `mergegate export access-entries`: the same mappings as EKS access entries.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::mappings::{MappingArgs, Mappings};
use super::{note, print, unique_name};
use crate::access::{AccessEntry, Grant, Translation, translate};
use crate::finding::{printable, quote};
use crate::format::Entry;
use crate::yaml::{self, Node};

#[derive(Subcommand)]
pub enum Export {
    /// Print the mappings as EKS access entries, with a list of what those cannot express
    AccessEntries(AccessEntries),
}

#[derive(Args)]
pub struct AccessEntries {
    /// The same as --filename
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The tool to write for
    #[arg(long, short, alias = "format", default_value = "eksctl")]
    output: Output,
    /// The EKS cluster's name
    #[arg(long, value_name = "NAME", default_value = "CLUSTER")]
    cluster_name: String,
    /// The EKS cluster's region, for eksctl
    #[arg(long, default_value = "REGION")]
    region: String,
    #[command(flatten)]
    source: MappingArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Eksctl,
    Terraform,
}

impl Export {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self::AccessEntries(command) = self;
        let mappings = command.source.read(&command.paths)?;
        mappings.require_readable()?;
        let mut entries = Vec::new();
        let mut remarks = Vec::new();
        for entry in mappings.table.entries() {
            let Some(grant) = &entry.grant else { continue };
            let who = quote(&grant.arn);
            match translate_with_path(&mappings, entry, grant) {
                Ok(translation) => {
                    remarks.extend(translation.changes.iter().map(|change| format!("Changed: {who}: {change}")));
                    entries.push(translation.entry);
                }
                Err(why) => remarks.push(format!("Not carried over: {who}: {why}")),
            }
        }
        let mut out = "# aws-auth keeps no role paths. Check that each role's ARN here is its full one.\n".to_owned();
        for remark in &remarks {
            note(remark);
            let _ = writeln!(out, "# {}", printable(remark));
        }
        out += &match command.output {
            Output::Eksctl => command.eksctl(&entries),
            Output::Terraform => command.terraform(&entries),
        };
        print(&out).map(|()| 0)
    }
}

/// Nobody asks IAM here, so a role that surely has a path needs a fragment or an entry that gives it.
fn translate_with_path(mappings: &Mappings, entry: &Entry, grant: &Grant) -> Result<Translation, &'static str> {
    let full_arn = mappings.full_arn(entry);
    if full_arn.is_none() && !grant.sso && grant.arn.contains(":role/AWSReservedSSO_") {
        return Err(
            "the role's path, which begins aws-reserved/sso.amazonaws.com, is not known; add its entry by hand",
        );
    }
    translate(grant, full_arn.as_deref())
}

impl AccessEntries {
    fn eksctl(&self, entries: &[AccessEntry]) -> String {
        let entry = |entry: &AccessEntry| {
            let mut fields = vec![("principalARN", Node::text(&entry.arn)), ("type", Node::text(entry.kind))];
            fields.extend(entry.username.as_ref().map(|username| ("kubernetesUsername", Node::text(username))));
            fields.extend(
                (!entry.groups.is_empty())
                    .then(|| ("kubernetesGroups", Node::list(entry.groups.iter().map(Node::text)))),
            );
            fields.extend(entry.policy.as_ref().map(|policy| {
                ("accessPolicies", Node::from_json(&json!([{"policyARN": policy, "accessScope": {"type": "cluster"}}])))
            }));
            Node::map(fields)
        };
        yaml::write(&Node::map([
            ("apiVersion", Node::text("eksctl.io/v1alpha5")),
            ("kind", Node::text("ClusterConfig")),
            ("metadata", Node::map([("name", Node::text(&self.cluster_name)), ("region", Node::text(&self.region))])),
            (
                "accessConfig",
                Node::map([
                    ("authenticationMode", Node::text("API_AND_CONFIG_MAP")),
                    ("accessEntries", Node::list(entries.iter().map(entry))),
                ]),
            ),
        ]))
    }

    fn terraform(&self, entries: &[AccessEntry]) -> String {
        let mut out = String::new();
        let mut names = HashSet::new();
        for entry in entries {
            let resource =
                entry.arn.splitn(6, ':').last().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let name = unique_name(&resource, '_', &mut names);
            let mut fields = vec![
                ("cluster_name", hcl(&self.cluster_name)),
                ("principal_arn", hcl(&entry.arn)),
                ("type", hcl(entry.kind)),
            ];
            fields.extend(entry.username.as_ref().map(|username| ("user_name", hcl(username))));
            fields.extend((!entry.groups.is_empty()).then(|| {
                (
                    "kubernetes_groups",
                    format!("[{}]", entry.groups.iter().map(|group| hcl(group)).collect::<Vec<_>>().join(", ")),
                )
            }));
            out += &block("aws_eks_access_entry", &name, &fields, "");
            if let Some(policy) = &entry.policy {
                let fields = [
                    ("cluster_name", hcl(&self.cluster_name)),
                    ("principal_arn", format!("aws_eks_access_entry.{name}.principal_arn")),
                    ("policy_arn", hcl(policy)),
                ];
                out += &block(
                    "aws_eks_access_policy_association",
                    &name,
                    &fields,
                    "\n  access_scope {\n    type = \"cluster\"\n  }\n",
                );
            }
        }
        out
    }
}

fn block(kind: &str, name: &str, fields: &[(&str, String)], rest: &str) -> String {
    let width = fields.iter().map(|(field, _)| field.len()).max().unwrap_or_default();
    let lines: String = fields.iter().map(|(field, value)| format!("  {field:width$} = {value}\n")).collect();
    format!("\nresource \"{kind}\" \"{name}\" {{\n{lines}{rest}}}\n")
}

/// A string in which Terraform finds no interpolation and no directive.
fn hcl(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '$' | '%' => format!("\\u{:04x}", u32::from(c)),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
