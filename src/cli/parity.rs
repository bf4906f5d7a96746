//! `mergegate parity`: whether the one-way step to `API` mode would change who anybody is.

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::live::ClusterArgs;
use super::mappings::{MappingArgs, Mappings};
use super::{EngineArgs, FAILED, TextOrJson, UNUSABLE, print};
use crate::access::{Grant, node_type, why_inexpressible};
use crate::engine::effective::{Access, Doubt};
use crate::engine::{HeldEntry, RoleFault};
use crate::finding::printable;
use crate::format::Entry;

#[derive(Args)]
#[command(mut_args = super::hide_if_for_secrets)]
pub struct Parity {
    /// The form of the answer
    #[arg(long, short, default_value = "text")]
    output: TextOrJson,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Default, Serialize)]
struct Answer {
    /// Its ARN.
    cluster: String,
    /// There is no gap, and everything was checked.
    safe: bool,
    principals: Vec<Gap>,
    unchecked: Vec<Unchecked>,
    #[serde(skip)]
    has_failed_call: bool,
}

/// A principal that needs aws-auth for what it is meant to have.
#[derive(Serialize)]
struct Gap {
    principal: String,
    /// What it would lose.
    mapping: String,
    /// The fragments that give it. None for a foreign entry.
    from: Vec<String>,
    needs: String,
}

/// A principal whose access entry may let nobody in.
#[derive(Serialize)]
struct Unchecked {
    principal: String,
    reason: String,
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

        let answer = Answer::new(&mappings);
        print(&match self.output {
            TextOrJson::Json => format!("{:#}\n", json!(answer)),
            TextOrJson::Text => answer.text(mappings.is_api_only()),
        })?;
        if answer.has_failed_call {
            return Ok(UNUSABLE);
        }
        Ok(if answer.principals.is_empty() { 0 } else { FAILED })
    }
}

impl Answer {
    fn new(mappings: &Mappings) -> Self {
        let cluster = mappings.access().eks.view.and_then(|view| view.cluster.as_ref());
        let mut answer = Self { cluster: cluster.map(|own| own.arn.clone()).unwrap_or_default(), ..Self::default() };

        if !mappings.is_api_only() {
            answer.add_mappings_in_aws_auth(mappings);
            answer.add_moved_mappings(mappings);
        }
        answer.safe = answer.principals.is_empty() && answer.unchecked.is_empty();
        answer
    }

    fn add_mappings_in_aws_auth(&mut self, mappings: &Mappings) {
        for entry in mappings.table.entries() {
            let (Some(grant), Some(access)) = (&entry.grant, mappings.access().get(&entry.identity)) else { continue };
            // Nobody can lose the use of a role that does not exist.
            if access.doubt == Some(Doubt::Gone) {
                continue;
            }
            let needs = match access.access_entry() {
                Some(held) => what_its_entry_lacks(held, grant),
                None => Some(what_gives_it_an_entry(mappings, entry, &access)),
            };
            match needs {
                Some(needs) => self.add_gap(mappings, entry, grant, needs),
                None => self.add_if_unchecked(&access),
            }
        }
    }

    /// Those that `Only` has taken out of aws-auth. If an entry does not work, aws-auth is their only way back in.
    fn add_moved_mappings(&mut self, mappings: &Mappings) {
        let outlook = mappings.merge.as_ref().and_then(|merge| merge.access_entries.outlook.as_ref());
        for goal in outlook.iter().flat_map(|outlook| outlook.goals.entries()) {
            let Some(grant) = goal.grant.as_ref().filter(|_| mappings.table.get(&goal.identity).is_none()) else {
                continue;
            };
            let fault = mappings.principal_in_eks(&goal.identity).and_then(|principal| principal.role_fault());
            match (fault, mappings.access().get(&goal.identity)) {
                (Some(fault), _) if fault == RoleFault::Recreated || grant.is_for_admins() => {
                    self.add_gap(mappings, goal, grant, fault.describe().to_owned());
                }
                (None, Some(access)) => self.add_if_unchecked(&access),
                _ => {}
            }
        }
    }

    fn add_gap(&mut self, mappings: &Mappings, entry: &Entry, grant: &Grant, needs: String) {
        let from = mappings.authors(entry);
        self.principals.push(Gap { principal: grant.arn.clone(), mapping: grant.to_string(), from, needs });
    }

    fn add_if_unchecked(&mut self, access: &Access<'_>) {
        let Some(reason) = access.why_unchecked() else { return };
        self.has_failed_call |= access.doubt != Some(Doubt::OtherAccount);
        self.unchecked.push(Unchecked { principal: access.arn().to_owned(), reason });
    }

    fn text(&self, is_api_only: bool) -> String {
        let mut lines = vec![format!("Cluster: {}", self.cluster)];
        for gap in &self.principals {
            let from = if gap.from.is_empty() { "a foreign entry".to_owned() } else { gap.from.join(", ") };
            lines.extend([
                gap.principal.clone(),
                format!("  loses: {}", gap.mapping),
                format!("  from:  {from}"),
                format!("  needs: {}", gap.needs),
            ]);
        }
        for Unchecked { principal, reason } in &self.unchecked {
            lines.extend([principal.clone(), format!("  not checked: {reason}")]);
        }
        lines.push(match (self.principals.len(), self.unchecked.len()) {
            _ if is_api_only => "The cluster is in API mode already.".into(),
            (0, 0) => "Safe: nobody depends on aws-auth.".into(),
            (0, count) => format!(
                "Not known: {count} of the access entries could not be checked. One that is older than its role lets nobody in."
            ),
            (count, _) => format!("Not safe: {count} of the principals need aws-auth."),
        });
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

/// Such an entry overrides aws-auth already. But aws-auth is what would let the principal in again if it were deleted.
fn what_its_entry_lacks(held: &HeldEntry, grant: &Grant) -> Option<String> {
    if grant.is_for_nodes() && !held.stands_in_for(grant) {
        return Some(format!("an access entry of the type {}, in place of its {} one", node_type(grant), held.kind));
    }
    if grant.is_for_admins() && held.is_ours && !held.is_admin() {
        return Some("its access entry still lacks the admin policy; see the MergeTarget's status".into());
    }
    None
}

fn what_gives_it_an_entry(mappings: &Mappings, entry: &Entry, access: &Access<'_>) -> String {
    if let Some(fault) = access.principal.and_then(|principal| principal.role_fault()) {
        return fault.describe().to_owned();
    }
    if let Some(why) = why_inexpressible(access.grant, mappings.full_arn(entry).as_deref()) {
        return why;
    }
    let writes = mappings.merge.as_ref().is_some_and(|merge| merge.target.rules.policy.writes_access_entries());
    let needs = if mappings.authors(entry).is_empty() {
        "an access entry: give the mapping in a fragment and list it in adoptArns, as mergegate split does, or make the entry by other means"
    } else if writes {
        "its access entry is not there; see the status of its fragment and of the MergeTarget"
    } else {
        "accessEntries: Mirror on the MergeTarget"
    };
    needs.into()
}
