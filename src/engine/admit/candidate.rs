//! One fragment of a request, beside the fragments that are merged already.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::neighbours::run_ons;
use super::vital_losses::Edit;
use crate::access::{GivenName, Tenant};
use crate::api::BindingsMode;
use crate::engine::fragment::{Content, FragmentOrigin, Validation, growth};
use crate::engine::limits::memory;
use crate::engine::merge::{Claim, Claims, Deadline, Fragment, overlap, shared_without_owner, whole};
use crate::engine::model::{KeyRules, MergeTarget, Snapshot};
use crate::engine::pipeline::MergeResult;
use crate::finding::{Code, Finding, cut, quote, soften_existing};
use crate::format::{Entry, EntryFormat, Merger, WholeFormat};

pub struct Candidate<'a> {
    pub target: &'a MergeTarget,
    pub origin: Arc<FragmentOrigin>,
    /// How many bytes it adds to the target.
    pub growth: usize,
    /// How much more it takes of its namespace's memory budget.
    pub cost: usize,
    key: &'a KeyRules,
    merge: Arc<MergeResult>,
    /// What is merged from this fragment now.
    current: Option<Arc<Content>>,
    current_cost: usize,
    /// It is too large, or clashes with others in a way that keeps all of it out.
    is_crowded_out: bool,
}

impl<'a> Candidate<'a> {
    pub fn new(target: &'a MergeTarget, key: &'a KeyRules, merge: Arc<MergeResult>, origin: FragmentOrigin) -> Self {
        let merged = merge.fragment(&origin.key, &origin.id);
        let current = merged.and_then(|fragment| fragment.content.clone());
        let current_cost = merged.map_or(0, |fragment| fragment.memory_cost);
        let origin = Arc::new(origin);
        Self { target, origin, growth: 0, cost: 0, key, merge, current, current_cost, is_crowded_out: false }
    }

    /// Adds the findings that arise only beside other fragments.
    pub fn beside_others(
        &mut self,
        snapshot: &Snapshot,
        validation: &Validation,
        sibling_growth: usize,
        findings: &mut Vec<Finding>,
    ) {
        let Some(content) = &validation.content else { return };
        self.growth = growth(self.current.as_deref(), Some(content));
        if let Some(refusal) = self.size_refusal(content, sibling_growth) {
            self.is_crowded_out = true;
            findings.push(refusal);
        }
        let merged = match &self.key.merger {
            Merger::Entries(format) => {
                self.rank(content, validation.forbidden.is_empty(), findings);
                if !self.is_crowded_out && self.target.rules.checks_bindings() {
                    self.check_bindings(snapshot, content, findings);
                }
                findings.extend(self.beyond_share(snapshot, content));
                if let Some(old) = &self.current {
                    let edit =
                        Edit { target: self.target, merge: &self.merge, origin: &self.origin, old, new: content };
                    findings.extend(edit.vital_losses(snapshot));
                }
                findings.extend(self.shared_without_owners(content));
                if self.key.has_whole_rules() { self.entries_with(&**format, content) } else { None }
            }
            Merger::Whole(format) => {
                if format.concatenates() {
                    findings.extend(run_ons(&self.merge, &self.origin, content));
                }
                self.whole_with(*format, content, findings)
            }
        };
        if let Some(merged) = merged {
            let now =
                || self.merge.texts.get(&self.origin.key).map(|text| self.key.check_whole(text)).unwrap_or_default();
            findings.extend(soften_existing(self.key.check_whole(&merged), now));
        }
        findings.sort_by_key(|finding| finding.line);
    }

    /// Denies the fragment if its namespace cannot pay for it beside the `spent` of its siblings.
    pub fn pay(&mut self, snapshot: &Snapshot, validation: &Validation, spent: usize) -> Option<Finding> {
        self.cost = validation.cost.saturating_sub(self.current_cost);
        let namespace = self.origin.namespace();
        if self.cost == 0 || snapshot.has_memory_for(self.target, &self.merge.memory, namespace, self.cost + spent) {
            return None;
        }
        self.is_crowded_out = true;
        Some(memory::exceeded(namespace))
    }

    /// Whether it draws on the same memory budget as a fragment for `target`.
    pub fn shares_memory_with(&self, snapshot: &Snapshot, target: &MergeTarget) -> bool {
        let is_tenants = |target: &MergeTarget| !snapshot.settings.is_admin(&target.name.namespace);
        self.target.name == target.name || (is_tenants(self.target) && is_tenants(target))
    }

    /// What becomes of the fragment if its faults keep it from being merged.
    pub fn refusal(&self, validation: &Validation, deadline: &Deadline) -> Option<String> {
        let is_accepted = !self.is_crowded_out && deadline.accepted(validation, self.current.as_ref()).is_some();
        if is_accepted {
            return None;
        }
        let Some(current) = &self.current else { return Some("not merged until its faults are mended".into()) };
        let kept = validation.last_good(&self.key.merger, current);
        let kept: HashSet<_> = kept.entries.iter().map(|(entry, _)| &entry.identity).collect();
        let dropped = current.entries.iter().filter(|(entry, _)| !kept.contains(&entry.identity));
        let dropped: Vec<_> = dropped.map(|(entry, _)| entry.label()).collect();
        let fate = "not merged until its faults are mended, and what is live stays as it is";
        if dropped.is_empty() {
            return Some(fate.into());
        }
        Some(format!("{fate}, but for what it no longer mentions, which is revoked: {}", cut(&dropped.join(", "), 400)))
    }

    /// When its live content ends, if the request asks for longer and its faults keep that from counting.
    pub fn unrenewed_end(&self, validation: &Validation, deadline: &Deadline) -> Option<Timestamp> {
        if deadline.renews(validation) && !self.is_crowded_out {
            return None;
        }
        let end = self.merge.fragment(&self.origin.key, &self.origin.id)?.expires()?;
        deadline.at.is_none_or(|asked| asked > end).then_some(end)
    }

    /// Why even a good fragment would not reach the target for now.
    pub fn delay(&self) -> Option<String> {
        let name = &self.target.name;
        if self.target.rules.spec.suspend {
            return Some(format!("not merged while the MergeTarget {name} is suspended"));
        }
        // The blocker's own message may quote the target, which a tenant may not read.
        let is_about_this_key = |blocker: &&Finding| {
            let key = blocker.place.as_ref().and_then(|place| place.key.as_deref());
            let has_no_store = blocker.code == Code::AwsAuthUnread
                || (blocker.code == Code::AccessEntriesUnusable && self.target.rules.policy.leaves_aws_auth());
            has_no_store
                || blocker.code == Code::ImmutableTarget
                || (blocker.code != Code::SchemaWhole && key == Some(&self.origin.key))
        };
        if let Some(blocker) = self.merge.blockers.iter().find(is_about_this_key) {
            if blocker.code == Code::KeyUnreachable {
                return Some(format!("not merged until every fragment for this key of {name} can be decrypted"));
            }
            return Some(format!("not merged until the target of {name} is mended ({})", blocker.code.name()));
        }
        let stuck = self.target.status.conditions.iter().find(|condition| condition.type_ == "Synced")?;
        let is_eks_stuck = stuck.reason == "eksFailing" && self.target.rules.policy.writes_access_entries();
        let is_stuck = stuck.status == "False"
            && (is_eks_stuck || ["writeFailed", "watchFailing", "behind"].contains(&&*stuck.reason));
        is_stuck.then(|| format!("not merged until the MergeTarget {name} is synced again ({})", stuck.reason))
    }

    fn others(&self) -> impl Iterator<Item = &Fragment> {
        self.merge.fragments.iter().filter(|fragment| !fragment.origin.is(&self.origin))
    }

    fn size_refusal(&self, content: &Arc<Content>, sibling_growth: usize) -> Option<Finding> {
        if self.growth == 0 {
            return None;
        }
        let rules = &self.target.rules;
        let overlap = || {
            let neighbours = self.others().filter(|other| other.origin.namespace() == self.origin.namespace());
            overlap(&rules.policy, neighbours.filter_map(|other| other.content.as_ref()).chain([content]))
        };
        self.merge.size.check(self.origin.tenant(), self.growth + sibling_growth, overlap)
    }

    fn rank(&self, content: &Content, passes_policy: bool, findings: &mut Vec<Finding>) {
        let policy = &self.target.rules.policy;
        let uncontested = Claims::default();
        for (entry, line) in &content.entries {
            let claims = self.merge.claims_by_identity.get(&entry.identity).unwrap_or(&uncontested);
            let live = claims.ranked.iter().filter(|claim| claim.is_live && claim.origin.is(&self.origin));
            let claim = Claim::new(&self.origin, entry, live.map(|own| &own.entry), passes_policy, policy);
            let outranks = || {
                let other = claims.displaced_by(&claim, policy)?;
                let message = format!(
                    "{} has a different entry in {}, which this one outranks and replaces",
                    quote(entry.label()),
                    other.origin.label()
                );
                Some(Finding::warning(Code::Outranks, message))
            };
            findings.extend(claims.verdict(&claim, policy).or_else(outranks).map(|finding| finding.line(*line)));
        }
    }

    /// Only a warning while aws-auth takes the mappings all the same.
    fn beyond_share(&self, snapshot: &Snapshot, content: &Content) -> Option<Finding> {
        let policy = &self.target.rules.policy;
        let view = snapshot.eks.as_ref().filter(|_| policy.writes_access_entries())?;
        let is_new = |entry: &Entry| {
            let claims = self.merge.claims_by_identity.get(&entry.identity);
            let is_granted = claims.is_some_and(|claims| claims.ranked.iter().any(|claim| claim.is_live));
            !is_granted && !view.principals.contains_key(&entry.identity)
        };
        let count = |content: &Content| content.entries.iter().filter(|(entry, _)| is_new(entry)).count();
        let kept = content.entries.len() - count(content);
        let freed = self.current.as_ref().map_or(0, |current| current.entries.len().saturating_sub(kept));
        let more = count(content).checked_sub(freed).filter(|more| *more > 0)?;
        let refusal = self.merge.access_entries.budget.check(self.origin.tenant()?, more)?;
        Some(if policy.leaves_aws_auth() { refusal } else { refusal.softened() })
    }

    fn check_bindings(&self, snapshot: &Snapshot, content: &Content, findings: &mut Vec<Finding>) {
        let Some(namespace) = self.origin.tenant() else { return };
        let policy = &self.target.rules.policy;
        let tenant = Tenant::new(policy, namespace);
        let strong = policy.strong_bindings(&snapshot.rbac);
        for (entry, line) in &content.entries {
            let Some(grant) = &entry.grant else { continue };
            let is_live = |name: &GivenName<'_>| {
                let claims = self.merge.claims_by_identity.get(&entry.identity).into_iter().flat_map(|own| &own.ranked);
                let live = claims.filter(|claim| claim.is_live && claim.origin.namespace() == namespace);
                live.filter_map(|claim| claim.entry.grant.as_ref()).any(|grant| grant.gives(name))
            };
            let found = tenant.check_bindings(&strong, grant, is_live);
            findings.extend(found.into_iter().map(|finding| finding.line(*line)));
        }
        if policy.spec.bindings == BindingsMode::Deny && snapshot.rbac_failure().is_some() {
            let message = "its names were not checked against all roles and bindings, because those cannot be read";
            findings.push(Finding::warning(Code::BindingsUnread, message));
        }
    }

    /// Warns of each shared principal that this fragment maps or drops, and that only tenants would map.
    fn shared_without_owners(&self, content: &Content) -> Vec<Finding> {
        let rules = &self.target.rules;
        if rules.spec.policy.shared_arns.is_empty() {
            return Vec::new();
        }
        let given = content.entries.iter().map(|(entry, _)| (entry, true));
        let earlier = self.current.iter().flat_map(|current| &current.entries).map(|(entry, _)| (entry, false));
        let mut seen = HashSet::new();
        let mut findings = Vec::new();
        for (entry, is_given) in given.chain(earlier).filter(|(entry, _)| rules.policy.shares(entry)) {
            let claims = self.merge.claims_by_identity.get(&entry.identity);
            let has_foreign = claims.is_some_and(|claims| !claims.foreign.is_empty());
            if has_foreign || rules.policy.denies(entry) || !seen.insert(&entry.identity) {
                continue;
            }
            let claims = claims.into_iter().flat_map(|claims| &claims.ranked);
            let others = claims.filter(|claim| claim.is_live && !claim.origin.is(&self.origin));
            let authors = others.map(|claim| &*claim.origin).chain(is_given.then_some(&*self.origin));
            findings.extend(shared_without_owner(entry, authors));
        }
        findings
    }

    /// The earlier versions of this fragment, which a generator's pruning is about to delete.
    fn predecessors(&self) -> impl Iterator<Item = &Fragment> {
        self.others()
            .filter(|other| other.origin.key == self.origin.key && self.origin.is_regenerated_from(&other.origin))
    }

    /// The key's text with `content` in place of what it replaces, unless that is empty.
    fn entries_with(&self, format: &dyn EntryFormat, content: &Arc<Content>) -> Option<String> {
        let listing = format.read_target(self.merge.texts.get(&self.origin.key).map_or("", |text| text)).ok()?;
        let earlier = self.predecessors().filter_map(|other| other.content.as_ref()).chain(&self.current);
        let replaced: HashSet<_> =
            earlier.chain([content]).flat_map(|content| &content.entries).map(|(entry, _)| entry.fingerprint).collect();
        let others = listing.entries.iter().filter(|entry| !replaced.contains(&entry.fingerprint));
        let entries: Vec<&Entry> =
            others.chain(content.entries.iter().map(|(entry, _)| entry)).map(|entry| &**entry).collect();
        (!entries.is_empty()).then(|| format.join(&mut entries.into_iter()))
    }

    /// Reports conflicts, and gives the merged text if the schema needs it.
    fn whole_with(
        &mut self,
        format: &dyn WholeFormat,
        content: &Arc<Content>,
        findings: &mut Vec<Finding>,
    ) -> Option<String> {
        if !format.has_conflicts() && !self.key.has_whole_rules() {
            return None;
        }
        let merge = self.merge.clone();
        let others = merge
            .fragments
            .iter()
            .filter(|other| other.origin.key == self.origin.key && other.origin.id != self.origin.id);
        let (predecessors, mut parts): (Vec<_>, Vec<_>) = others
            .map(|fragment| (&*fragment.origin, fragment.content.as_ref()))
            .partition(|(other, _)| self.origin.is_regenerated_from(other));
        let clashes = |parts: &[whole::Share<'_>]| {
            whole::add(&mut *whole::combine(format, parts.iter().copied()).0, &self.origin, Some(content)).err()
        };
        if let Some(conflicts) = clashes(&parts) {
            findings.extend(conflicts);
            self.is_crowded_out = true;
            return None;
        }
        if let Some((predecessor, _)) = predecessors.first()
            && clashes(&predecessors).is_some()
        {
            let message =
                format!("it differs from {}, so it waits, and is merged when that one is removed", predecessor.label());
            findings.push(Finding::warning(Code::Waiting, message));
        }
        parts.insert(parts.partition_point(|(other, _)| other.id < self.origin.id), (&self.origin, Some(content)));
        self.key.has_whole_rules().then(|| whole::combine(format, parts.into_iter()).0.text())
    }
}
