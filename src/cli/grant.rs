//! `mergegate grant`: a fragment that adds groups to a principal's mapping for a time.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::print;
use crate::access::arn::{self, Arn, Principal};
use crate::access::{List, parse_lifetime, permission_set};
use crate::api;
use crate::finding::{Code, quote};
use crate::format::EntryFormat;
use crate::k8s::name;
use crate::yaml::{self, Node};

#[derive(Args)]
pub struct Grant {
    /// A role's or a user's ARN, or a permission set's name
    principal: String,
    /// The namespace of the fragment
    #[arg(long, short)]
    namespace: String,
    /// A group to add. May be repeated
    #[arg(long, value_name = "NAME", required = true)]
    group: Vec<String>,
    /// For how long from now, such as 90m or 4h
    #[arg(long = "for", value_name = "DURATION", value_parser = lifetime)]
    lifetime: Duration,
    /// Why, for the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    parse_lifetime(text)
        .filter(|lifetime| lifetime.as_secs() > 0)
        .ok_or("give a length of time with its unit, such as 90m or 4h")
}

impl Grant {
    pub fn run(self) -> anyhow::Result<u8> {
        ensure!(name::is_namespace(&self.namespace), "{} is not a namespace's name", quote(&self.namespace));
        if let Some(joined) = self.group.iter().find(|group| group.contains(',')) {
            bail!("{} would be one group; give --group once for each", quote(joined));
        }
        let (list, field, principal) = self.principal()?;
        let text = yaml::write(&Node::from_json(&json!([{field: principal, "groups": self.group}])));
        let mut findings = Vec::new();
        list.read_fragment(&text, &mut findings);
        if let Some(fault) = findings.iter().find(|finding| finding.is_error() || finding.code == Code::MisspeltGroup) {
            bail!("{}", fault.message);
        }

        let now = Timestamp::now();
        let end = now.checked_add(self.lifetime).context("that is too long a time")?;
        let mut annotations = json!({api::EXPIRES: format!("{end:.0}")});
        if let Some(reason) = &self.reason {
            annotations[api::REASON] = Value::from(reason.as_str());
        }
        let label = if list == List::Roles { "aws-auth-map-roles" } else { "aws-auth-map-users" };
        let metadata = json!({
            "name": object_name(&principal, now),
            "namespace": self.namespace,
            "labels": {api::MERGE_LABEL: label},
            "annotations": annotations,
        });
        let fragment =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {list.key(): text}});
        print(&yaml::write(&Node::from_json(&fragment)))?;
        Ok(0)
    }

    /// Its list, its field there, and that field's value.
    fn principal(&self) -> anyhow::Result<(List, &'static str, String)> {
        if !self.principal.contains([':', '/']) {
            return Ok((List::Roles, "permissionSet", self.principal.clone()));
        }
        let canonical = arn::canonical(&self.principal);
        let parsed = Arn::parse(&canonical).map_err(|why| anyhow::anyhow!("{}: {why}", quote(&self.principal)))?;
        let list = if parsed.principal == Principal::Role { List::Roles } else { List::Users };
        Ok((list, list.arn_field(), parsed.without_path().unwrap_or(canonical)))
    }
}

/// A name of its own, so that a second grant overlaps the first and does not replace it.
fn object_name(principal: &str, now: Timestamp) -> String {
    let own_name = permission_set::of_role(principal).or(principal.rsplit('/').next()).unwrap_or_default();
    let words = own_name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = ["grant"].into_iter().chain(words).collect::<Vec<_>>().join("-").to_lowercase();
    format!("{stem}-{}-{:06}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_microsecond())
}
