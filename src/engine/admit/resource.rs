//! Checks a MergeTarget or a MergeSource.

use crate::access::List;
use crate::api::BindingsMode;
use crate::engine::decide::unread_bindings;
use crate::engine::fragment::{Circumstances, validate};
use crate::engine::limits::{memory, resources};
use crate::engine::model::{KnownRoles, MergeSource, MergeTarget, Resource, Snapshot, no_effect};
use crate::engine::record::EksRecord;
use crate::engine::stores::eks::{entries_remain, missing_flag};
use crate::finding::{Code, Finding, quote, soften_existing};
use crate::k8s::ObjectRef;

pub fn check(snapshot: &Snapshot, old: Option<&Resource>, new: &Resource) -> Vec<Finding> {
    let mut findings =
        soften_existing(own_findings(snapshot, new), || old.map(|old| own_findings(snapshot, old)).unwrap_or_default());
    findings.extend(check_access_entries(snapshot, old, new));

    let mut with = snapshot.clone();
    let mut without = snapshot.clone();
    with.put(new.clone());
    match old {
        Some(old) => without.put(old.clone()),
        None => without.remove(new),
    }
    if with.excess(&new.place()) > without.excess(&new.place()) {
        findings.push(resources::exceeded(&new.place()));
    }
    findings
}

fn own_findings(snapshot: &Snapshot, resource: &Resource) -> Vec<Finding> {
    match resource {
        Resource::MergeTarget(target) => check_target(snapshot, target),
        Resource::MergeSource(source) => check_source(snapshot, source),
        _ => Vec::new(),
    }
}

fn check_source(snapshot: &Snapshot, source: &MergeSource) -> Vec<Finding> {
    if !source.faults.is_empty() {
        return source.faults.clone();
    }
    let target = source.merge_target.as_ref().and_then(|name| snapshot.targets.get(name));
    let place = source.place().key("spec.target");
    if let Err(why) = snapshot.destination(source) {
        if target.is_some_and(|target| !source.may_feed(target)) {
            return vec![Finding::error(Code::SecretLeak, why).at(&place)];
        }
        return vec![Finding::warning(Code::MissingReference, why).at(&place)];
    }
    if source.spec.target.data.is_empty() && target.is_some_and(|target| target.has_cmmc_status()) {
        let message = format!(
            "cmmc merges nothing from a MergeSource without target.data, but mergegate takes {} for it, so its fragments will take effect; delete it, or set target.data if they should",
            quote(&source.target_key)
        );
        return vec![Finding::warning(Code::DormantSource, message).at(&place)];
    }
    Vec::new()
}

fn check_target(snapshot: &Snapshot, target: &MergeTarget) -> Vec<Finding> {
    let rules = &target.rules;
    let place = target.place();
    let mut findings = [&rules.faults[..], &rules.warnings, &rules.policy_findings].concat();
    let leaving =
        rules.object.as_ref().and_then(|object| snapshot.owner_of(object)).is_some_and(|owner| owner.meta.deleting());
    findings
        .extend(snapshot.second_merge_target(target).map(|finding| if leaving { finding.softened() } else { finding }));
    let recorded = snapshot.record(target).filter(|record| Some(&record.target) == rules.object.as_ref());
    let namespace = &target.name.namespace;
    let has_tenants = snapshot.settings.is_admin(namespace) || !rules.policy.trusts(namespace);
    let known_roles = recorded.map(|record| record.permission_sets()).unwrap_or_default();
    let is_aws_auth = rules.object.as_ref().is_some_and(|id| id.is_aws_auth());
    let roles = KnownRoles::new(snapshot, is_aws_auth.then_some(&known_roles));
    let circumstances = Circumstances { policy: &rules.policy, tenant: None, has_end: false, roles };
    for (name, key) in &rules.keys {
        findings
            .extend(recorded.and_then(|record| key.format_change(record.keys.get(name).filter(|key| !key.inherited)?)));
        match key.schema() {
            Err(finding) => findings.push(finding.clone()),
            Ok(_) => findings.extend(
                validate(key, circumstances, &key.init)
                    .findings
                    .into_iter()
                    .map(|finding| finding.at(&key.place("init"))),
            ),
        }
        findings.extend(no_effect::in_key(key, has_tenants));
        let is_aws_auth = rules.object.as_ref().is_some_and(ObjectRef::is_aws_auth);
        if is_aws_auth && List::of_key(name).is_some_and(|list| list.format() != key.format) {
            findings.push(Finding::warning(Code::OpenPolicy, "with this format no aws-auth rule applies, and other writers' entries are overwritten; leave it out").at(&key.place("format")));
        }
    }
    if !snapshot.memory_budget(target).has_room(namespace, rules.schemas.bytes()) {
        findings.push(memory::exceeded(namespace).at(&place));
    }
    let policy = &rules.spec.policy;
    let absent: Vec<_> = [("allowedGroups", &policy.allowed_groups), ("allowedUsernames", &policy.allowed_usernames)]
        .into_iter()
        .filter(|(_, list)| list.is_none())
        .map(|(field, _)| field)
        .collect();
    if rules.grants_access() && !absent.is_empty() {
        findings.push(
            Finding::warning(
                Code::OpenPolicy,
                format!("without {}, tenants may claim any name outside system: and eks:", absent.join(" and ")),
            )
            .at(&place.key("spec.policy")),
        );
    }
    if policy.bindings == BindingsMode::Deny {
        findings.extend(unread_bindings(snapshot, rules).map(|finding| finding.at(&place.key("spec.policy.bindings"))));
    }
    if rules.spec.suspend && !policy.denied_arns.is_empty() {
        findings.push(
            Finding::warning(Code::NoEffect, "deniedArns revokes nothing while suspend is true")
                .at(&place.key("spec.policy.deniedArns")),
        );
    }
    findings
}

/// Checks a change to a MergeTarget's `accessEntries`.
fn check_access_entries(snapshot: &Snapshot, old: Option<&Resource>, new: &Resource) -> Vec<Finding> {
    let Resource::MergeTarget(target) = new else { return Vec::new() };
    let mode = target.rules.spec.access_entries;
    let mut findings = Vec::new();
    if mode.is_some() && snapshot.settings.lacks_eks_cluster {
        findings.push(missing_flag(target).softened());
    }

    let Some(Resource::MergeTarget(old)) = old else { return findings };
    if mode >= old.rules.spec.access_entries {
        return findings;
    }
    let eks_record = snapshot.record(old).map_or_else(EksRecord::new, |record| EksRecord::of(record));
    let has_written = old.rules.policy.writes_access_entries();
    if has_written && (eks_record.api_only || snapshot.is_api_only()) {
        let message = "the cluster no longer reads aws-auth, so there is no going back to it; keep the value as it is";
        findings.push(Finding::error(Code::AwsAuthUnread, message).at(&target.place().key("spec.accessEntries")));
    } else if mode.is_none() && eks_record.count() > 0 {
        findings.push(entries_remain(target, &eks_record));
    }
    findings
}
