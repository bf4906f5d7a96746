//! Guards any target against a direct write that breaks a merged key. `lock_out` adds the rules for aws-auth.

use std::collections::HashSet;
use std::sync::Arc;

use super::Verdict;
use super::lock_out::{check_aws_auth, introduced};
use crate::access::Policy;
use crate::api::{BREAK_GLASS, Format};
use crate::engine::model::{KeyRules, MergeTarget};
use crate::engine::pipeline::{ClusterState, MergeResult};
use crate::finding::{Code, Finding, any_error, cut, printable, quote, soften_existing};
use crate::format::{Entry, EntryFormat, Merger, lines};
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
            Some(new) => {
                let none = Policy::default();
                findings = check_aws_auth(state, owner.map_or(&none, |owner| &owner.rules.policy), old, new);
            }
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
        return Verdict { findings, ..Verdict::default() };
    }
    let overridden = exemption(old, new, user);
    if overridden.is_some() {
        findings = findings.into_iter().map(Finding::softened).collect();
    } else if let Some(last) = findings.iter_mut().rfind(|finding| finding.is_error()) {
        let how = if new.is_some() { "set or change, in the same request," } else { "first set" };
        last.message += &format!(" (to go ahead anyway, {how} the annotation {BREAK_GLASS}: \"<reason>\")");
    }
    Verdict { findings, overridden, grants: Vec::new() }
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
        let old = self.old.cloned().unwrap_or_default();
        let new = self.new.cloned().unwrap_or_default();
        let when = if self.target.rules.spec.suspend { " once the MergeTarget is resumed" } else { "" };
        let mut findings = match &self.key.merger {
            Merger::Entries(format) => {
                let has_entries = |text: &str| {
                    self.key.has_whole_rules()
                        && format.read_target(text).is_ok_and(|listing| !listing.entries.is_empty())
                };
                let whole = |text: &str| {
                    let mut findings = if has_entries(text) { self.key.check_whole(text) } else { Vec::new() };
                    findings.retain(|finding| finding.code == Code::SchemaWhole);
                    findings
                };
                let mut findings = if self.guarded { Vec::new() } else { introduced(&**format, &old, &new) };
                findings.extend(soften_existing(whole(&new), || whole(&old)));
                findings.extend(self.bad_lines(&old, &new));
                findings.extend(self.owned_entries(&**format, merge, (&old, &new), when));
                findings
            }
            Merger::Whole(format) => {
                let check = |text: &Arc<str>| match (format.read(text), self.key.schema()) {
                    (Err(findings), _) if self.target.rules.spec.kind.is_secret() => {
                        findings.into_iter().map(Finding::without_keys).collect()
                    }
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
                            "the MergeTarget {} writes this key and will undo the edit{when}; edit a fragment instead, or set its init and forceInit",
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

    /// A consumer may fail on one bad line, whoever wrote it. Those that were there already can stay.
    fn bad_lines(&self, old: &str, new: &str) -> Vec<Finding> {
        match self.key.schema() {
            Ok(Some(schema)) if self.key.format == Format::Lines => schema.check_items(lines::added_lines(old, new)),
            _ => Vec::new(),
        }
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
                .ranked
                .iter()
                .find(|claim| claim.is_live && (removed || claim.entry.terms != entry.terms))?;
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
