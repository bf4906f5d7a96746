//! What a tenant can find out with rights in its own namespace alone: what its fragments say, and their status.

use std::collections::BTreeSet;

use anyhow::Context;

use super::answer::{Answer, MappingRow};
use super::caller::Caller;
use crate::access::{Grant, List, permission_set};
use crate::api::{self, Kind};
use crate::cli::live::LiveCluster;
use crate::engine::effective::Rights;
use crate::engine::status::FragmentStatus;
use crate::engine::{Resource, Snapshot};
use crate::format::EntryFormat;
use crate::k8s::{Object, RBAC_KINDS};

const NO_STATUS: &str = "Unknown: no MergeSource selects it, or mergegate has not seen it yet";
const SHOWN_AS_WRITTEN: &str = "a fragment that is Partial or Rejected is shown as it is written; some of that may not be live, and what it gave before may be";

pub fn explain_namespace(live: &LiveCluster, namespace: &str, caller: Option<&Caller>) -> anyhow::Result<Answer> {
    let config_maps = live.list_within(Kind::ConfigMap.endpoint(), namespace);
    let config_maps = config_maps.with_context(|| format!("cannot list the ConfigMaps in {namespace}"))?;
    let mut own = Snapshot::default();
    // Many tenants may not read even their own bindings, and the answer does without them.
    let mut has_read_bindings = false;
    for endpoint in RBAC_KINDS.iter().filter(|endpoint| endpoint.is_namespaced()) {
        let Ok(resources) = live.list_within(endpoint, namespace) else { continue };
        has_read_bindings |= endpoint.kind == "RoleBinding";
        resources.into_iter().for_each(|resource| own.put(resource));
    }
    let rights = Rights::new(&own);

    let mut answer = Answer { mapped: caller.is_none(), only_namespace: Some(namespace.into()), ..Answer::default() };
    let mut other_arns = Vec::new();
    let mut unbound = BTreeSet::new();
    for object in config_maps.iter().filter_map(Resource::as_object).filter(|object| is_fragment(object)) {
        let status = object.meta.annotations.get(api::STATUS).unwrap_or(NO_STATUS);
        let parsed = FragmentStatus::parse(status);
        let is_merged = parsed.as_ref().is_some_and(FragmentStatus::is_merged);
        answer.is_incomplete |= parsed.as_ref().is_some_and(FragmentStatus::may_differ_from_text);
        let mut has_unread_mapping = false;
        for (key, grant) in grants_in(object) {
            let grant = match caller {
                Some(caller) if caller.may_be(&grant.arn) => caller.filled(&grant),
                Some(_) => {
                    other_arns.push(grant.arn);
                    continue;
                }
                None => grant,
            };
            if parsed.as_ref().is_some_and(|parsed| !parsed.is_read(key)) {
                has_unread_mapping = true;
                continue;
            }
            answer.mapped |= is_merged;
            let names = rights.of(&grant);
            unbound.extend(names.iter().filter(|name| name.is_idle_group()).map(|name| name.name.clone()));
            answer.mappings.push(MappingRow {
                from: vec![format!("{} {key}", object.id.name)],
                expires: object.meta.annotations.get(api::EXPIRES).map(str::to_owned),
                names: rights.are_known.then_some(names),
                status: Some(status.to_owned()),
                ..MappingRow::of(&grant)
            });
        }
        let is_plain = parsed.as_ref().is_some_and(FragmentStatus::is_plain);
        if !is_merged || has_unread_mapping || (caller.is_none() && !is_plain) {
            answer.notes.push(format!("{}: {status}", object.id.name));
        }
    }
    if answer.is_incomplete && (caller.is_none() || !answer.mapped) {
        answer.notes.push(SHOWN_AS_WRITTEN.into());
    }
    if answer.mappings.iter().any(|row| permission_set::is_stand_in(&row.principal)) {
        answer.notes.push(
            "a ? stands for the account and the suffix of a permission set's role, which are not known here".into(),
        );
    }
    for group in unbound.iter().filter(|_| has_read_bindings) {
        answer.notes.push(format!("no RoleBinding in {namespace} names the group {group}"));
    }
    if let Some(caller) = caller {
        answer.caller = caller.name();
        if answer.mappings.is_empty() {
            let arns: Vec<_> = other_arns.iter().map(String::as_str).collect();
            answer.notes.extend(caller.earlier_identity_center_role(&arns).or_else(|| caller.nearest(&arns)));
            answer.notes.push(format!("only the fragments in {namespace} were read, so another namespace may map it"));
        }
    }
    Ok(answer)
}

fn is_fragment(object: &Object) -> bool {
    object.meta.labels.contains_key(api::MERGE_LABEL) || object.meta.annotations.get(api::WATCHED_BY).is_some()
}

/// A tenant cannot read which key its MergeSource takes, so every key is tried.
fn grants_in(object: &Object) -> Vec<(&str, Grant)> {
    let mut grants = Vec::new();
    for (key, text) in &object.data {
        for list in List::of_key(key).map_or(vec![List::Roles, List::Users], |list| vec![list]) {
            let entries = list.read_target(text).unwrap_or_default().entries;
            let named = entries.iter().filter_map(|entry| entry.grant.clone()).filter(|grant| !grant.arn.is_empty());
            let written =
                list.read_fragment(text, &mut Vec::new()).into_iter().filter_map(|written| written.entry.grant);
            let by_name = written.filter(|grant| permission_set::is_stand_in(&grant.arn));
            grants.extend(named.chain(by_name).map(|grant| (key.as_str(), grant)));
        }
    }
    grants
}
