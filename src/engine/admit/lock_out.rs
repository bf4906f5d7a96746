//! Guards aws-auth against a direct write that the authenticator would misread, or that locks somebody out.

use std::sync::Arc;

use crate::access::List;
use crate::access::vital::{self, Loss};
use crate::engine::model::MergeTarget;
use crate::finding::{Code, Finding, any_error, nearest, quote, soften_existing};
use crate::format::{Entry, EntryFormat, aws_auth};
use crate::k8s::Object;

pub fn check_aws_auth(owner: Option<&Arc<MergeTarget>>, old: Option<&Object>, new: &Object) -> Vec<Finding> {
    let place = new.id.place();
    let mut findings = soften_existing(misnamed_keys(new), || old.map(misnamed_keys).unwrap_or_default());
    let mut broken = false;
    for list in List::ALL {
        let before = old.and_then(|old| old.text(list.key())).unwrap_or_default();
        let after = new.text(list.key()).unwrap_or_default();
        if before != after {
            broken |= list.read_target(after).is_err();
            findings
                .extend(introduced(&list, before, after).into_iter().map(|finding| finding.at(&place.key(list.key()))));
        }
    }
    if let Some(old) = old.filter(|old| old.data != new.data && !(broken && any_error(&findings))) {
        let before = aws_auth::table_of(&old.data);
        let after = aws_auth::table_of(&new.data);
        let harms_protected = |old: &Entry| {
            let is_protected = owner.is_some_and(|target| target.rules.policy.protects(old));
            is_protected && !after.get(&old.identity).is_some_and(|new| keeps_rights(old, new))
        };
        let key_of = |entry: &Entry| place.key(entry.grant.as_ref().map_or("", |grant| grant.list.key()));
        let losses = vital::losses(&before, &after, |_| true, harms_protected);
        for Loss { mapping: entry, vital } in &losses {
            let message = format!(
                "{} is {}, and this write takes it away; keep it, or add its replacement first",
                quote(entry.label()),
                vital.describe()
            );
            findings.push(Finding::error(Code::VitalEntry, message).at(&key_of(entry)));
        }
        for entry in vital::other_node_losses(&before, &after, &losses) {
            findings.push(node_mapping_lost(entry).at(&key_of(entry)));
        }
    }
    findings
}

pub fn node_mapping_lost(entry: &Entry) -> Finding {
    let message = format!(
        "{} is a node mapping, and this write takes it away; any node that still uses it will be cut off",
        quote(entry.label())
    );
    Finding::warning(Code::NodeMapping, message)
}

fn keeps_rights(old: &Entry, new: &Entry) -> bool {
    old.grant.as_ref().zip(new.grant.as_ref()).is_some_and(|(old, new)| old.gives_no_more_than(new))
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
