//! Checks that what was merged holds, and that there would be a way to act in an incident.

use serde_json::json;

use super::line::Line;
use crate::cluster::Cluster;
use crate::engine::effective::AccessTable;
use crate::engine::{ClusterState, MergeTarget};
use crate::format::Table;
use crate::k8s::{MERGE_TARGETS, ObjectRef};

const WAY_IN: &str = "that there is a way in besides aws-auth";

/// A tenant's own MergeTargets are not the install's health.
pub fn targets(state: &ClusterState) -> Vec<Line> {
    let snapshot = &state.snapshot;
    let mut lines = Vec::new();
    for target in snapshot.targets.values().filter(|target| snapshot.settings.is_admin(&target.name.namespace)) {
        lines.push(synced(target));
        for remaining in &target.status.remaining {
            lines.push(Line::failed(format!("access remains for {}", remaining.principal), &remaining.message));
        }
    }
    if snapshot.owner_of(&ObjectRef::aws_auth()).is_none() {
        lines.push(Line::not_checked("that aws-auth is synced", "no MergeTarget has it yet"));
    }
    lines
}

fn synced(target: &MergeTarget) -> Line {
    let name = &target.name;
    let is_current = target.status.observed_generation == target.meta.generation;
    match target.status.conditions.iter().find(|condition| condition.type_ == "Synced").filter(|_| is_current) {
        Some(synced) if synced.status == "True" && target.status.remaining.is_empty() => {
            Line::Passed(format!("the status of {name} says that it is synced, and that no access remains"))
        }
        Some(synced) if synced.status == "True" => Line::Passed(format!("the status of {name} says that it is synced")),
        Some(synced) => Line::failed(format!("{name} is not synced"), &synced.message),
        None => Line::failed(
            format!("the server has not yet answered the spec of {name}"),
            "wait a moment, or read its logs",
        ),
    }
}

/// Makes the runbook's patch as a dry run, for a role that cannot exist.
pub async fn incident(cluster: &Cluster, state: &ClusterState) -> Option<Line> {
    let id = ObjectRef::aws_auth();
    let target = state.snapshot.owner_of(&id)?;
    let mut denied = target.rules.spec.policy.denied_arns.clone();
    denied.push("arn:aws:iam::000000000000:role/mergegate-doctor".into());
    let patch = json!({"spec": {"policy": {"deniedArns": denied}}});
    Some(match cluster.try_patch(&MERGE_TARGETS, &target.name, &patch).await {
        Ok(_) => Line::Passed("you could list a principal in deniedArns in an incident".into()),
        Err(error) => Line::failed(
            format!("you could not list a principal in deniedArns in an incident: {error}"),
            "get the rights that this names, or make sure that whoever is on call has them",
        ),
    })
}

pub fn eks(state: &ClusterState) -> Vec<Line> {
    let Some(view) = &state.snapshot.eks else {
        return vec![Line::not_checked(WAY_IN, "it takes an --eks-cluster that can be read")];
    };
    let id = ObjectRef::aws_auth();
    let policy = state.snapshot.owner_of(&id).map(|target| &target.rules.policy);
    let writes_entries = policy.is_some_and(|policy| policy.writes_access_entries());
    let mode = if view.is_api_only() && policy.is_some() && !writes_entries {
        Line::failed("the cluster no longer reads aws-auth, so fragments grant nothing", "set accessEntries: Only")
    } else if view.is_config_map_only() && writes_entries {
        Line::failed("the cluster has no access entries to write", "set its authentication mode to API_AND_CONFIG_MAP")
    } else {
        Line::Passed("the cluster's authentication mode fits the MergeTarget".into())
    };

    let without_aws_auth = Table::default();
    let admins = AccessTable::new(&without_aws_auth, state.eks_facts()).admins(policy.unwrap_or(&Default::default()));
    let way_in = match admins.first() {
        Some(admin) => Line::Passed(format!("{} is an admin by its access entry, whatever aws-auth says", admin.arn())),
        None if view.is_config_map_only() => {
            Line::not_checked(WAY_IN, "only the cluster's creator has one, and EKS does not say who that is")
        }
        None => Line::failed(
            "no access entry has AmazonEKSClusterAdminPolicy, so a broken aws-auth could lock everybody out",
            "give one role such an entry; the runbook's \"Everybody is locked out\" has the commands",
        ),
    };
    vec![mode, way_in]
}
