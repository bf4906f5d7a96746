//! Judges the fragment in a request beside the fragments that are merged already.
//!
//! The rules are those of the merge. They get their answers from the last merge's index, so a review takes no longer
//! as the target grows.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::vital_losses::Edit;
use crate::access::GivenName;
use crate::api::BindingsMode;
use crate::engine::decide::conflicts::{self, contribution};
use crate::engine::decide::mounts::TakenFiles;
use crate::engine::decide::placeholders::{self, SecretKey};
use crate::engine::decide::{self, Context, Decision, Fragment, FragmentInput, Judgement, Neighbours, Overlap};
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::merge::{Claim, Claims, run_ons, shared_without_owner};
use crate::engine::model::{KeyRules, MergeTarget};
use crate::engine::pipeline::MergeResult;
use crate::finding::{Code, Finding, quote, soften_existing};
use crate::format::{Entry, EntryFormat, Merger, WholeFormat};

pub struct LastMerge<'a> {
    pub context: &'a Context<'a>,
    pub target: &'a MergeTarget,
    pub key: &'a KeyRules,
    pub merge: &'a MergeResult,
    /// How many bytes the same object adds to the target through its other keys.
    pub sibling_growth: usize,
}

impl Neighbours for LastMerge<'_> {
    fn check_size(&self, input: &FragmentInput, content: &Content) -> Option<Finding> {
        let counted = input.recorded.as_deref().map_or(0, Content::bytes);
        let growth = content.bytes().saturating_sub(counted) + self.sibling_growth;
        let overlap = || {
            let mut overlap = Overlap::new(self.context.policy());
            for other in &self.merge.fragments {
                if other.origin.namespace() == input.origin.namespace()
                    && !other.origin.is(&input.origin)
                    && let Some(content) = other.content()
                {
                    overlap.add(other, content);
                }
            }
            overlap.bytes_with(input, content)
        };
        self.merge.size.check(input.origin.tenant(), growth, overlap)
    }

    fn ends_of(&self, namespace: &str, identity: &str, name: &GivenName<'_>) -> Vec<Option<Timestamp>> {
        let mut ends = Vec::new();
        for Claim { origin, entry, .. } in self.live_claims(identity) {
            if &**origin.namespace() == namespace && entry.grant.as_ref().is_some_and(|grant| grant.gives(name)) {
                ends.extend(self.merge.fragment(&origin.key, &origin.id).map(Fragment::expires));
            }
        }
        ends
    }
}

impl LastMerge<'_> {
    /// `decision` is what the rules make of the fragment by itself.
    pub fn judge(&self, input: FragmentInput, mut decision: Decision) -> Fragment {
        let Some(asked) = decision.content().cloned() else { return Fragment::new(input, decision) };
        decide::judge_beside_others(self.context, &input, &mut decision, self);
        let mut fragment = Fragment::new(input, decision);
        let merged_text = match &self.key.merger {
            Merger::Entries(format) => self.judge_entries(&**format, &mut fragment, &asked),
            Merger::Whole(format) => self.judge_part(*format, &mut fragment),
        };
        if let Some(merged_text) = merged_text {
            let present = self.merge.texts.get(&fragment.origin.key);
            let faults_now = || present.map(|text| self.key.check_whole(text)).unwrap_or_default();
            report(&mut fragment, soften_existing(self.key.check_whole(&merged_text), faults_now));
        }
        fragment
    }

    /// Gives the key's merged text, if a schema needs that.
    fn judge_entries(&self, format: &dyn EntryFormat, fragment: &mut Fragment, asked: &Content) -> Option<String> {
        if format.entries_interact() {
            self.judge_clashes(fragment, |fragment, others| self.files_taken_by(fragment, others).judge(fragment));
        }
        let mut findings = self.rank(fragment, asked);
        findings.extend(self.unread_bindings(fragment));
        findings.extend(self.too_many_access_entries(fragment, asked));
        if let Some(old) = &fragment.recorded {
            let edit = Edit { target: self.target, merge: self.merge, origin: &fragment.origin, old, new: asked };
            findings.extend(edit.vital_losses(self.context.snapshot));
        }
        if fragment.validation.forbidden.is_empty() {
            findings.extend(self.shared_without_owners(fragment, asked));
        }
        report(fragment, findings);

        if !self.key.has_whole_rules() || fragment.decision.holds_the_text() {
            return None;
        }
        self.entries_with(format, fragment)
    }

    /// Gives the key's merged text, if a schema needs that.
    fn judge_part(&self, format: &dyn WholeFormat, fragment: &mut Fragment) -> Option<String> {
        if format.concatenates() {
            let findings = run_ons(&self.merge.fragments, fragment);
            report(fragment, findings);
        }
        if format.overrides() && self.target.rules.spec.kind.is_secret() {
            self.hold_placeholders(fragment);
        }
        if format.has_conflicts() {
            self.judge_clashes(fragment, |fragment, others| {
                conflicts::judge(format, fragment, others.iter().map(|other| contribution(other)))
            });
        }
        if !self.key.has_whole_rules() || fragment.decision.holds_the_text() {
            return None;
        }
        let (_, mut all) = self.predecessors_and_others(&fragment.origin);
        all.insert(all.partition_point(|other| other.origin.id < fragment.origin.id), fragment);
        Some(conflicts::combine(format, all.into_iter().map(contribution)).merged.text())
    }

    fn hold_placeholders(&self, fragment: &mut Fragment) {
        let name = &fragment.origin.key;
        let record = self.context.snapshot.record(self.target).and_then(|record| record.keys.get(name));
        let key = SecretKey {
            present: self.merge.texts.get(name).map_or("", |text| text),
            unclaimed: record.and_then(|record| record.unclaimed.as_ref()).map(|unclaimed| &*unclaimed.text),
            has_tenant_schema: self.key.tenant_schema().is_some(),
        };
        let is_later = |other: &&Fragment| other.origin.key == *name && other.origin.id > fragment.origin.id;
        let from_this_on: Vec<_> =
            [&*fragment].into_iter().chain(self.merge.fragments.iter().filter(is_later)).collect();
        if let Some((0, judgement)) = placeholders::judge_all(&key, &from_this_on).pop() {
            fragment.add(self.context, judgement);
        }
    }

    /// A clash with an earlier version of the same fragment is no fault, because a generator is about to prune that.
    fn judge_clashes(&self, fragment: &mut Fragment, judge: impl Fn(&Fragment, &[&Fragment]) -> Judgement) {
        if fragment.decision.holds_the_text() {
            return;
        }
        let (predecessors, others) = self.predecessors_and_others(&fragment.origin);
        let judgement = judge(fragment, &others);
        if !judgement.holds.is_empty() {
            fragment.add(self.context, judgement);
        } else if let Some(predecessor) = predecessors.first()
            && !judge(fragment, &predecessors).holds.is_empty()
        {
            let label = predecessor.origin.label();
            let message = format!("it differs from {label}, so it waits, and is merged when that one is removed");
            fragment.decision.report(Finding::warning(Code::Waiting, message));
        }
    }

    /// The other fragments of the same key: the earlier versions of this one, and the rest.
    fn predecessors_and_others(&self, origin: &FragmentOrigin) -> (Vec<&Fragment>, Vec<&Fragment>) {
        let is_beside = |other: &&Fragment| other.origin.key == origin.key && other.origin.id != origin.id;
        self.merge.fragments.iter().filter(is_beside).partition(|other| origin.is_regenerated_from(&other.origin))
    }

    fn files_taken_by(&self, fragment: &Fragment, others: &[&Fragment]) -> TakenFiles {
        let foreign = self.merge.claims_by_identity.values().flat_map(|claims| &claims.foreign);
        let mut taken = TakenFiles::new(foreign.filter(|(key, _)| *key == fragment.origin.key).map(|(_, entry)| entry));
        for other in others {
            if let Some(content) = other.content() {
                taken.add(&other.origin, content);
            }
        }
        taken
    }

    fn live_claims(&self, identity: &str) -> impl Iterator<Item = &Claim> {
        let claims = self.merge.claims_by_identity.get(identity);
        claims.into_iter().flat_map(|claims| &claims.ranked).filter(|claim| claim.is_live)
    }

    fn rank(&self, fragment: &Fragment, asked: &Content) -> Vec<Finding> {
        let policy = self.context.policy();
        let origin = &fragment.origin;
        let passes_policy = fragment.validation.forbidden.is_empty();
        let uncontested = Claims::default();
        let mut findings = Vec::new();
        for (entry, line) in &asked.entries {
            let claims = self.merge.claims_by_identity.get(&entry.identity).unwrap_or(&uncontested);
            let live = claims.ranked.iter().filter(|claim| claim.is_live && claim.origin.is(origin));
            let claim =
                Claim::new(fragment, entry, live.map(|own| &own.entry), passes_policy, (policy, self.context.now));
            let claims = claims.with(&claim, policy);
            if let Some(finding) = claims.verdict(&claim, policy) {
                findings.push(finding.line(*line));
            } else if let Some(other) = claims.displaced_by(&claim, policy) {
                let message = format!(
                    "{} has a different entry in {}, which this one outranks and replaces",
                    quote(entry.label()),
                    other.origin.label()
                );
                findings.push(Finding::warning(Code::Outranks, message).line(*line));
            }
        }
        findings
    }

    fn unread_bindings(&self, fragment: &Fragment) -> Option<Finding> {
        let is_checked = self.context.strong_bindings.is_some() && !fragment.origin.trusted;
        if !is_checked || self.context.policy().spec.bindings != BindingsMode::Deny {
            return None;
        }
        self.context.snapshot.rbac_failure()?;
        let message = "its names were not checked against all roles and bindings, because those cannot be read";
        Some(Finding::warning(Code::BindingsUnread, message))
    }

    /// It is only a warning while aws-auth takes the mappings all the same.
    fn too_many_access_entries(&self, fragment: &Fragment, asked: &Content) -> Option<Finding> {
        let policy = self.context.policy();
        let view = self.context.snapshot.eks.as_ref().filter(|_| policy.writes_access_entries())?;
        let is_new =
            |entry: &Entry| self.live_claims(&entry.identity).next().is_none() && !view.has_entry(&entry.identity);
        let added = asked.entries.iter().filter(|(entry, _)| is_new(entry)).count();
        let kept = asked.entries.len() - added;
        let freed = fragment.live_entries().count().saturating_sub(kept);
        if added <= freed {
            return None;
        }
        let finding = self.merge.access_entries.budget.check(fragment.origin.tenant()?, added - freed)?;
        Some(if policy.leaves_aws_auth() { finding } else { finding.softened() })
    }

    /// Warns of each shared principal that this fragment maps or drops, and that only tenants would map.
    fn shared_without_owners(&self, fragment: &Fragment, asked: &Content) -> Vec<Finding> {
        let policy = self.context.policy();
        if policy.spec.shared_arns.is_empty() {
            return Vec::new();
        }
        let origin = &*fragment.origin;
        let given = asked.entries.iter().map(|(entry, _)| (entry, Some(origin)));
        let earlier = fragment.live_entries().map(|entry| (entry, None));
        let mut seen = HashSet::new();
        let mut findings = Vec::new();
        for (entry, author) in given.chain(earlier).filter(|(entry, _)| policy.shares(entry)) {
            let claims = self.merge.claims_by_identity.get(&entry.identity);
            let has_foreign = claims.is_some_and(|claims| !claims.foreign.is_empty());
            if has_foreign || policy.denies(entry) || !seen.insert(&entry.identity) {
                continue;
            }
            let others = self.live_claims(&entry.identity).filter(|claim| !claim.origin.is(origin));
            findings.extend(shared_without_owner(entry, others.map(|claim| &*claim.origin).chain(author)));
        }
        findings
    }

    /// The key's text with the fragment's entries in place of those that they replace, unless that is empty.
    fn entries_with(&self, format: &dyn EntryFormat, fragment: &Fragment) -> Option<String> {
        let text = self.merge.texts.get(&fragment.origin.key).map_or("", |text| text);
        let listing = format.read_target(text).ok()?;
        let (predecessors, _) = self.predecessors_and_others(&fragment.origin);
        let mut replaced: HashSet<_> = fragment.live_entries().map(|entry| entry.fingerprint).collect();
        for version in predecessors.into_iter().chain([fragment]) {
            replaced.extend(version.entries().iter().map(|(entry, _)| entry.fingerprint));
        }
        let mut entries: Vec<&Arc<Entry>> =
            listing.entries.iter().filter(|entry| !replaced.contains(&entry.fingerprint)).collect();
        entries.extend(fragment.entries().iter().map(|(entry, _)| entry));
        if entries.is_empty() {
            return None;
        }
        Some(format.join(&mut entries.into_iter().map(|entry| &**entry)))
    }
}

fn report(fragment: &mut Fragment, findings: Vec<Finding>) {
    for finding in findings {
        fragment.decision.report(finding);
    }
}
