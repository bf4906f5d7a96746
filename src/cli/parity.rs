//! `mergegate parity`: whether the one-way step to `API` mode would change who anybody is.

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::live::ClusterArgs;
use super::mappings::{MappingArgs, Mappings};
use super::{EngineArgs, FAILED, TextOrJson, print};
use crate::access::why_inexpressible;
use crate::engine::RoleFault;
use crate::finding::printable;
use crate::format::Entry;

#[derive(Args)]
pub struct Parity {
    /// The form of the answer
    #[arg(long, short, default_value = "text")]
    output: TextOrJson,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

/// A principal that gets in through aws-auth alone.
#[derive(Serialize)]
struct Gap {
    principal: String,
    /// What it would lose.
    mapping: String,
    /// The fragments that give it. None for a foreign entry.
    from: Vec<String>,
    needs: String,
}

impl Parity {
    pub fn run(self) -> anyhow::Result<u8> {
        anyhow::ensure!(
            self.cluster.eks_cluster.is_some(),
            "give --eks-cluster, so that the access entries can be read"
        );
        let mappings = MappingArgs::of_cluster(self.cluster, self.engine).read(&[])?;
        if let Some(finding) = mappings.unreadable.first().filter(|_| !mappings.is_api_only()) {
            anyhow::bail!("mend this first: {finding}");
        }

        // A principal with an access entry is what that says already.
        let in_text_alone = mappings.effective.entries().filter(|entry| mappings.access_entry(entry).is_none());
        let mut gaps: Vec<_> = in_text_alone.filter_map(|entry| gap(&mappings, entry)).collect();
        gaps.extend(mappings.table.entries().filter_map(|entry| half_made_admin(&mappings, entry)));
        print(&match self.output {
            TextOrJson::Json => format!("{:#}\n", json!({"safe": gaps.is_empty(), "principals": gaps})),
            TextOrJson::Text => text(&mappings, &gaps),
        })?;
        Ok(if gaps.is_empty() { 0 } else { FAILED })
    }
}

fn gap(mappings: &Mappings, entry: &Entry) -> Option<Gap> {
    let grant = entry.grant.as_ref()?;
    let from = mappings.authors(entry);
    let fault = mappings.principal_in_eks(&entry.identity).and_then(|principal| principal.role_fault);
    // Nobody can lose the use of a role that does not exist.
    if fault == Some(RoleFault::Missing) {
        return None;
    }
    let writes = mappings.merge.as_ref().is_some_and(|merge| merge.target.rules.policy.writes_access_entries());
    let needs = if let Some(fault) = fault {
        fault.describe().to_owned()
    } else if let Some(why) = why_inexpressible(grant) {
        why
    } else if from.is_empty() {
        "an access entry: give the mapping in a fragment and list it in adoptArns, or make the entry by other means"
            .into()
    } else if writes {
        "its access entry is not there; see the status of its fragment and of the MergeTarget".into()
    } else {
        "accessEntries: Mirror on the MergeTarget".into()
    };
    Some(Gap { principal: grant.arn.clone(), mapping: grant.to_string(), from, needs })
}

/// It is cut off now, but aws-auth is what would let it in again if its entry cannot be finished.
fn half_made_admin(mappings: &Mappings, entry: &Entry) -> Option<Gap> {
    let grant = entry.grant.as_ref().filter(|grant| grant.is_for_admins() && !mappings.is_api_only())?;
    mappings.access_entry(entry).filter(|held| held.is_ours && !held.is_admin())?;
    let needs = "its access entry still lacks the admin policy; see the MergeTarget's status".into();
    Some(Gap { principal: grant.arn.clone(), mapping: grant.to_string(), from: mappings.authors(entry), needs })
}

fn text(mappings: &Mappings, gaps: &[Gap]) -> String {
    let mut lines = Vec::new();
    for gap in gaps {
        let from = if gap.from.is_empty() { "a foreign entry".to_owned() } else { gap.from.join(", ") };
        lines.extend([
            gap.principal.clone(),
            format!("  loses: {}", gap.mapping),
            format!("  from:  {from}"),
            format!("  needs: {}", gap.needs),
        ]);
    }
    lines.push(match gaps.len() {
        0 if mappings.is_api_only() => "The cluster is in API mode already.".into(),
        0 => "Safe: nobody depends on aws-auth.".into(),
        count => format!("Not safe: aws-auth alone lets in {count} of the principals."),
    });
    lines.iter().map(|line| printable(line) + "\n").collect()
}
