//! `mergegate export access-entries`: the same mappings as EKS access entries.

mod select;

use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::mappings::MappingArgs;
use super::{note, print, unique_name};
use crate::access::AccessEntry;
use crate::finding::printable;
use crate::yaml::{self, Node};
use select::Selection;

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
    /// The EKS cluster's name. The default is that of --eks-cluster, or else CLUSTER
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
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
        let Selection { entries, remarks } = Selection::of(&mappings);
        // An empty aws-auth is no slip if its mappings have moved.
        if remarks.is_empty() || !mappings.unreadable.is_empty() {
            mappings.require_readable()?;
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

impl AccessEntries {
    fn cluster_name(&self) -> &str {
        self.cluster_name.as_deref().or(self.source.cluster.eks_cluster.as_deref()).unwrap_or("CLUSTER")
    }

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
            ("metadata", Node::map([("name", Node::text(self.cluster_name())), ("region", Node::text(&self.region))])),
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
                ("cluster_name", hcl(self.cluster_name())),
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
                    ("cluster_name", hcl(self.cluster_name())),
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
