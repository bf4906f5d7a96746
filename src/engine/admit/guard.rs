//! Guards targets against direct writes: broken text anywhere, and lock-outs in aws-auth.

use std::collections::HashSet;
use std::sync::Arc;

use super::Verdict;
use crate::access::Table;
use crate::api::BREAK_GLASS;
use crate::engine::model::{KeyRules, MergeTarget};
use crate::engine::pipeline::{ClusterState, MergeResult};
use crate::finding::{Code, Finding, any_error, cut, nearest, printable, quote, soften_existing};
use crate::format::aws_auth::List;
use crate::format::{Entry, EntryFormat, Merger};
use crate::k8s::Object;

pub fn check(state: &ClusterState, old: Option<&Object>, new: Option<&Object>, user: &str) -> Verdict {
    let Some(object) = new.or(old) else { return Verdict::default() };
    let owner = state
        .snapshot
        .owner_of(&object.id)
        .filter(|target| !target.meta.deleting() && target.rules.object.as_ref() == Some(&object.id));
    let mut findings = Vec::new();
    if object.id.is_aws_auth() {
        match new {
            Some(new) => findings = check_aws_auth(owner, old, new),
            None => findings.push(
                Finding::error(Code::TargetDeletion, "deleting aws-auth locks every mapped user and node out")
                    .at(&object.id.place()),
            ),
        }
    }
    if let Some(new) = new.filter(|new| new.id.is_aws_auth() || owner.is_some()) {
        findings.extend(check_fields(old, new));
    }
    if let (Some(target), Some(new)) = (owner, new) {
        for (name, key) in
            target.rules.keys.iter().filter(|(name, _)| old.and_then(|old| old.text(name)) != new.text(name))
        {
            let write = KeyWrite {
                target,
                name,
                key,
                old: old.and_then(|old| old.data.get(&**name)),
                new: new.data.get(&**name),
                guarded: new.id.is_aws_auth(),
            };
            findings.extend(
                write.check(&state.merge(target)).into_iter().map(|finding| finding.at(&new.id.place().key(&**name))),
            );
        }
    }
    if !any_error(&findings) {
        return Verdict { findings, overridden: None };
    }
    let overridden = exemption(old, new, user);
    if overridden.is_some() {
        findings = findings.into_iter().map(Finding::softened).collect();
    } else if let Some(last) = findings.iter_mut().rfind(|finding| finding.is_error()) {
        let how = if new.is_some() { "set or change, in the same request," } else { "first set" };
        last.message += &format!(" (to go ahead anyway, {how} the annotation {BREAK_GLASS}: \"<reason>\")");
    }
    Verdict { findings, overridden }
}

/// EKS must never be blocked, and a person can break the glass. An annotation that was already
/// there does not count, or one emergency would switch the guard off for good.
fn exemption(old: Option<&Object>, new: Option<&Object>, user: &str) -> Option<String> {
    fn reason(object: Option<&Object>) -> Option<&str> {
        object?.meta.annotations.get(BREAK_GLASS).filter(|reason| !reason.trim().is_empty())
    }
    let broken = if new.is_some() { reason(new).filter(|now| Some(*now) != reason(old)) } else { reason(old) };
    let why = broken
        .map(|reason| format!("break-glass: {reason}"))
        .or_else(|| user.starts_with("eks:").then(|| format!("EKS user: {user}")))?;
    Some(cut(&printable(&why), 500))
}

/// What a request does to a target besides changing its keys.
fn check_fields(old: Option<&Object>, new: &Object) -> Vec<Finding> {
    let place = new.id.place();
    let mut findings = Vec::new();
    if new.immutable && !old.is_some_and(|old| old.immutable) {
        let message = "an immutable target can never be changed again, so nothing could be granted or revoked; leave the field out";
        let finding = Finding::error(Code::ImmutableTarget, message).at(&place.key("immutable"));
        findings.push(if new.id.is_aws_auth() { finding } else { finding.softened() });
    }
    if !new.id.is_aws_auth() {
        return findings;
    }
    let old_owners = old.map_or(&[][..], |old| &old.meta.owner_references);
    for owner in new.meta.owner_references.iter().filter(|owner| !old_owners.contains(owner)) {
        let message = format!(
            "with the owner {}, aws-auth is deleted when that goes, which locks every mapped user and node out; leave it out",
            quote(&format!("{} {}", owner.kind, owner.name))
        );
        findings.push(Finding::error(Code::TargetOwner, message).at(&place.key("metadata.ownerReferences")));
    }
    findings
}

fn check_aws_auth(owner: Option<&Arc<MergeTarget>>, old: Option<&Object>, new: &Object) -> Vec<Finding> {
    let place = new.id.place();
    let mut findings = soften_existing(misnamed_keys(new), || old.map(misnamed_keys).unwrap_or_default());
    let mut broken = false;
    for list in List::ALL {
        let (before, after) =
            (old.and_then(|old| old.text(list.key())).unwrap_or_default(), new.text(list.key()).unwrap_or_default());
        if before != after {
            broken |= list.read_target(after).is_err();
            findings
                .extend(introduced(&list, before, after).into_iter().map(|finding| finding.at(&place.key(list.key()))));
        }
    }
    if let Some(old) = old.filter(|old| old.data != new.data && !(broken && any_error(&findings))) {
        let protected = |old: &Entry, new: Option<&Entry>| {
            owner.is_some_and(|target| target.rules.policy.protects(old))
                && !new.is_some_and(|new| keeps_rights(old, new))
        };
        let key_of = |entry: &Entry| place.key(entry.grant.as_ref().map_or("", |grant| grant.list.key()));
        let (before, after) = (Table::of(&old.data), Table::of(&new.data));
        let vital_losses = before.vital_losses(&after, protected);
        for (entry, vital) in &vital_losses {
            let message = format!(
                "{} is {}, and this write takes it away; keep it, or add its replacement first",
                quote(entry.label()),
                vital.describe()
            );
            findings.push(Finding::error(Code::VitalEntry, message).at(&key_of(entry)));
        }
        for entry in before.node_mappings_lost(&after, &vital_losses) {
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
    old.grant
        .as_ref()
        .zip(new.grant.as_ref())
        .is_some_and(|(old, new)| old.username == new.username && old.group_set().is_subset(&new.group_set()))
}

/// Making an unparsable key parse again is a repair, whatever that brings to light.
fn introduced(format: &dyn EntryFormat, before: &str, after: &str) -> Vec<Finding> {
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

/// A direct write to one key that a MergeTarget merges into.
struct KeyWrite<'a> {
    target: &'a MergeTarget,
    name: &'a Arc<str>,
    key: &'a KeyRules,
    old: Option<&'a Arc<str>>,
    new: Option<&'a Arc<str>>,
    /// aws-auth's own guard has checked the format, and no schema may block its other writers.
    guarded: bool,
}

impl KeyWrite<'_> {
    fn check(&self, merge: &MergeResult) -> Vec<Finding> {
        let (old, new) = (self.old.cloned().unwrap_or_default(), self.new.cloned().unwrap_or_default());
        let when = if self.target.rules.spec.suspend { " once the MergeTarget is resumed" } else { "" };
        let mut findings = match &self.key.merger {
            Merger::Entries(format) => {
                let has_entries = |text: &str| {
                    self.key.has_whole_rules()
                        && format.read_target(text).is_ok_and(|listing| !listing.entries.is_empty())
                };
                let whole = |text: &str| {
                    has_entries(text)
                        .then(|| self.key.check_whole(text))
                        .into_iter()
                        .flatten()
                        .filter(|finding| finding.code == Code::SchemaWhole)
                        .collect::<Vec<_>>()
                };
                let mut findings = if self.guarded { Vec::new() } else { introduced(&**format, &old, &new) };
                findings.extend(soften_existing(whole(&new), || whole(&old)));
                findings.extend(self.owned_entries(&**format, merge, (&old, &new), when));
                findings
            }
            Merger::Whole(format) => {
                let check = |text: &Arc<str>| match (format.read(text), self.key.schema()) {
                    (Err(findings), _) => findings,
                    (_, Ok(Some(schema))) => schema.check_text(text),
                    _ => Vec::new(),
                };
                let mut findings = soften_existing(check(&new), || check(&old));
                if merge.stored.is_some()
                    && !merge.texts.get(self.name).is_some_and(|merged| format.matches(&new, merged).unwrap_or(false))
                {
                    findings.push(Finding::warning(
                        Code::OwnedContent,
                        format!(
                            "the MergeTarget {} writes this key and will undo the edit{when}; edit it or a fragment instead",
                            self.target.name
                        ),
                    ));
                }
                findings
            }
        };
        if self.guarded {
            findings = findings.into_iter().map(Finding::softened).collect();
        }
        findings
    }

    fn owned_entries(
        &self,
        format: &dyn EntryFormat,
        merge: &MergeResult,
        (old, new): (&str, &str),
        when: &str,
    ) -> Vec<Finding> {
        let (Ok(old), Ok(new)) = (format.read_target(old), format.read_target(new)) else { return Vec::new() };
        let mut settled: HashSet<_> = new.entries.iter().map(|entry| entry.fingerprint).collect();
        let mapped: HashSet<_> = new.entries.iter().map(|entry| &entry.identity).collect();
        let known: HashSet<_> = old.entries.iter().map(|entry| entry.fingerprint).collect();
        let removed = old
            .entries
            .iter()
            .filter(|entry| settled.insert(entry.fingerprint))
            .filter(|entry| !mapped.contains(&entry.identity));
        let rewritten = new.entries.iter().filter(|entry| !known.contains(&entry.fingerprint));
        let warning = |(entry, removed): (&Arc<Entry>, bool)| {
            let owner = merge
                .claims_by_identity
                .get(&entry.identity)?
                .claims
                .iter()
                .find(|claim| claim.live && (removed || claim.entry.terms != entry.terms))?;
            let sequel = if removed || format.undoes_edits() {
                format!("it will be restored{when}")
            } else {
                "this different entry becomes foreign and wins, and the fragment's is left out".to_owned()
            };
            Some(Finding::warning(
                Code::OwnedContent,
                format!(
                    "{} belongs to {}: {sequel}; edit the fragment instead",
                    quote(entry.label()),
                    owner.origin.label()
                ),
            ))
        };
        removed.map(|entry| (entry, true)).chain(rewritten.map(|entry| (entry, false))).filter_map(warning).collect()
    }
}
