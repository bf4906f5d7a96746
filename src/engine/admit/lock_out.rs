//! Guards aws-auth against a direct write that the authenticator would misread, or that locks somebody out.

use std::sync::Arc;

use crate::access::{Grant, List, Policy};
use crate::engine::effective::vital::{self, Change, Loss};
use crate::engine::effective::{Access, AccessTable, Doubt, only_unchecked_admins};
use crate::engine::pipeline::ClusterState;
use crate::finding::{Code, Finding, any_error, nearest, quote, soften_existing};
use crate::format::{Entry, EntryFormat, Table, aws_auth};
use crate::k8s::{Object, ObjectRef};

pub fn check_aws_auth(state: &ClusterState, policy: &Policy, old: Option<&Object>, new: &Object) -> Vec<Finding> {
    let place = new.id.place();
    let mut findings = soften_existing(misnamed_keys(new), || old.map(misnamed_keys).unwrap_or_default());
    let mut broken = false;
    for list in List::ALL {
        let before = old.and_then(|old| old.text(list.key())).unwrap_or_default();
        let after = new.text(list.key()).unwrap_or_default();
        if before != after {
            broken |= list.read_target(after).is_err();
            let found = [introduced(&list, before, after), denied_entries(policy, list, before, after)].concat();
            findings.extend(found.into_iter().map(|finding| finding.at(&place.key(list.key()))));
        }
    }
    if old.is_some_and(|old| old.data == new.data) {
        return findings;
    }
    if state.eks_facts().is_api_only {
        let message = "the cluster's authentication mode is API, so EKS no longer reads aws-auth: this write lets no user or node in, and takes nothing away; use access entries";
        findings.push(Finding::warning(Code::AwsAuthUnread, message).at(&place));
    } else if let Some(old) = old.filter(|_| !(broken && any_error(&findings))) {
        let tables = [&old.data, &new.data].map(aws_auth::table_of);
        findings.extend(lock_outs(state, policy, &tables, new));
        findings.extend(moves_undone(state, policy, &tables).into_iter().map(|finding| finding.at(&place)));
    }
    findings
}

/// The entries for principals in `deniedArns` that a write adds or widens.
fn denied_entries(policy: &Policy, list: List, before: &str, after: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    if policy.spec.denied_arns.is_empty() {
        return findings;
    }
    let old = list.read_target(before);
    for entry in list.read_target(after).unwrap_or_default().entries.iter().filter(|entry| policy.denies(entry)) {
        let mut namesakes = old.iter().flat_map(|old| &old.entries).filter(|own| own.label() == entry.label());
        let was_there =
            namesakes.any(|own| entry.grant.iter().zip(&own.grant).any(|(new, old)| new.gives_no_more_than(old)));
        if was_there {
            continue;
        }
        let message = format!("{} is in the MergeTarget's deniedArns; leave the entry out", quote(entry.label()));
        let finding = Finding::error(Code::DeniedArn, message);
        // A repair is always admitted.
        findings.push(if old.is_err() { finding.softened() } else { finding });
    }
    findings
}

fn lock_outs(state: &ClusterState, policy: &Policy, [old, new]: &[Table; 2], object: &Object) -> Vec<Finding> {
    let [before, after] = [old, new].map(|text| AccessTable::new(text, state.eks_facts()));
    let planned = state.planned_access(new);
    let mut admins_left = after.admins(policy);
    // An access entry is no way in if it has only just been written, or is about to be revoked.
    admins_left.retain(|admin| admin.doubt != Some(Doubt::JustWritten) && planned.is_admin(admin.identity));

    let change = Change { before, after, admins_left: &admins_left, policy };
    let is_taken =
        |old: &Access<'_>| !after.get(old.identity).is_some_and(|new| old.grant.gives_no_more_than(new.grant));
    let can_keep = |old: &Access<'_>| old.in_aws_auth().is_some() && is_taken(old) && !policy.denies(old);
    let losses = vital::losses(&change, can_keep, is_taken);

    let place = object.id.place();
    let mut findings = Vec::new();
    for Loss { access, vital } in &losses {
        let message = format!(
            "{} is {}, and this write takes it away; keep it, or add its replacement first",
            quote(access.arn()),
            vital.describe()
        );
        findings.push(Finding::error(Code::VitalEntry, message).at(&place.key(access.grant.list.key())));
    }
    for node in vital::other_node_losses(&change, &losses) {
        findings.push(node_mapping_lost(&node).at(&place.key(node.grant.list.key())));
    }
    // An admin may depend on its mapping even beside an access entry, if that could not be checked.
    let is_unmapped = |admin: &Arc<Entry>| !new.grant(&admin.identity).is_some_and(Grant::is_for_admins);
    if old.matching(Grant::is_for_admins).any(is_unmapped) {
        findings.extend(only_unchecked_admins(&admins_left).map(|finding| finding.at(&place)));
    }
    findings
}

/// Warns of each mapping that has moved to its access entry, and that a write copies back, as an old manifest does.
fn moves_undone(state: &ClusterState, policy: &Policy, [old, new]: &[Table; 2]) -> Vec<Finding> {
    let merge = state.merge_of(&ObjectRef::aws_auth()).filter(|_| policy.leaves_aws_auth());
    let Some(outlook) = merge.and_then(|merge| merge.access_entries.outlook.as_ref()) else { return Vec::new() };
    let mut findings = Vec::new();
    for entry in new.entries().filter(|entry| old.get(&entry.identity).is_none()) {
        if outlook.goals.get(&entry.identity).is_some_and(|goal| goal.terms == entry.terms) {
            let message = format!(
                "{} has moved to an access entry; this copy is foreign, so that entry will be deleted and it will depend on aws-auth again; leave it out",
                quote(entry.label())
            );
            findings.push(Finding::warning(Code::OwnedContent, message));
        }
    }
    findings
}

pub fn node_mapping_lost(node: &Access<'_>) -> Finding {
    let message = format!(
        "{} is a node mapping, and this write takes it away; any node that still uses it will be cut off",
        quote(node.arn())
    );
    Finding::warning(Code::NodeMapping, message)
}

/// Making an unparsable key parse again is a repair, whatever that brings to light.
pub fn introduced(format: &dyn EntryFormat, before: &str, after: &str) -> Vec<Finding> {
    let findings = format.check_target(after);
    if findings.is_empty() || (format.read_target(before).is_err() && format.read_target(after).is_ok()) {
        return findings.into_iter().map(Finding::softened).collect();
    }
    soften_existing(findings, || format.check_target(before))
}

fn misnamed_keys(object: &Object) -> Vec<Finding> {
    let known = List::ALL.map(List::key);
    let misspelt = object.data.keys().filter(|key| !known.contains(&key.as_str())).filter_map(|key| {
        let meant = nearest(key, known).filter(|meant| meant.len().abs_diff(key.len()) <= 1)?;
        Some((key, format!("the authenticator does not read this key; did you mean {meant:?}?")))
    });
    let binary = object
        .binary
        .iter()
        .filter(|key| known.contains(&key.as_str()))
        .map(|key| (key, "the authenticator does not read binaryData; put UTF-8 text under data".to_owned()));
    misspelt
        .chain(binary)
        .map(|(key, message)| Finding::error(Code::MisnamedKey, message).at(&object.id.place().key(key)))
        .collect()
}
