//! Finds the team's namespace for an entry, for `split --by-team`.

use std::collections::HashMap;

use anyhow::Context;

use super::output::SplitOutput;
use crate::access::{Given, Grant, Team, Tenant, template};
use crate::cli::mappings::Mappings;
use crate::cli::note;
use crate::engine::limits::over_namespace_limit;
use crate::engine::{MergeTarget, Snapshot};
use crate::finding::{Code, Finding, any_error, quote};
use crate::format::Entry;

pub struct TeamPlaces<'a> {
    target: &'a MergeTarget,
    snapshot: &'a Snapshot,
    /// How many bytes of the target each namespace will fill.
    bytes: HashMap<&'a str, usize>,
}

impl<'a> TeamPlaces<'a> {
    pub fn new(mappings: &'a Mappings) -> anyhow::Result<Self> {
        let merge = mappings.merge.as_ref().filter(|merge| !merge.target.rules.spec.policy.teams.is_empty());
        let merge =
            merge.context("--by-team needs a MergeTarget for aws-auth that has spec.policy.teams; give its file")?;
        let mut bytes: HashMap<&str, usize> = HashMap::new();
        for fragment in &merge.fragments {
            *bytes.entry(fragment.origin.namespace()).or_default() += fragment.decision.bytes();
        }
        Ok(Self { target: &merge.target, snapshot: &mappings.state.snapshot, bytes })
    }

    pub fn has_team(&self, entry: &Entry) -> bool {
        entry.grant.as_ref().is_some_and(|grant| !self.teams_of(entry, grant).is_empty())
    }

    /// `None` if the entry has no team. If it has one and cannot go there, a note says why.
    pub fn namespace_for(&mut self, entry: &Entry, output: &SplitOutput<'_>) -> Option<&'a str> {
        let grant = entry.grant.as_ref()?;
        let stays = |why: &str| note(&format!("{} stays in a trusted namespace: {why}", quote(&grant.arn)));
        let teams = self.teams_of(entry, grant);
        let first = teams.first()?;
        // A namespace that is in all of those teams settles which one is meant.
        let named = first.spec.namespaces.iter().map(String::as_str).filter(|namespace| !namespace.contains('*'));
        let candidates: Vec<_> =
            named.filter(|namespace| teams.iter().all(|team| team.has_namespace(namespace))).collect();
        if candidates.is_empty() {
            let names: Vec<_> = teams.iter().map(|team| quote(&team.spec.name)).collect();
            stays(&format!("no one namespace is named by {}", names.join(" and ")));
            return None;
        }

        let checked =
            candidates.into_iter().map(|namespace| (namespace, self.findings(namespace, entry, grant, output)));
        let (namespace, findings) = checked.min_by_key(|(_, findings)| (any_error(findings), findings.len()))?;
        if let Some(error) = findings.iter().find(|finding| finding.is_error()) {
            stays(&error.message);
            return None;
        }
        if let Some(warning) = findings.first() {
            note(&format!("in {namespace}, {}", warning.message));
        }
        *self.bytes.entry(namespace).or_default() += entry.text.len();
        Some(namespace)
    }

    /// The teams that list its principal, or else those that list one of its names.
    fn teams_of(&self, entry: &Entry, grant: &Grant) -> Vec<&'a Team> {
        let all = &self.target.rules.policy.teams;
        let mut teams: Vec<_> = all.reserving_principal(&entry.identity).collect();
        if teams.is_empty() {
            for name in grant.names().filter(|name| !template::fixed_start(&name.outline).is_empty()) {
                teams.extend(all.reserving_name(&name));
            }
        }
        teams.sort_by_key(|team| &team.spec.name);
        teams.dedup_by_key(|team| &team.spec.name);
        teams
    }

    /// What the webhook would say to the entry in `namespace`. What `Audit` lets pass for now is still an error here.
    fn findings(&self, namespace: &str, entry: &Entry, grant: &Grant, output: &SplitOutput<'_>) -> Vec<Finding> {
        let rules = &self.target.rules;
        if output.selector(namespace, grant.list).is_none() {
            let message = format!("no MergeSource takes {} from {namespace}", grant.list.key());
            return vec![Finding::error(Code::NotMerged, message)];
        }
        if rules.policy.trusts(namespace) {
            return Vec::new();
        }
        let tenant = Tenant::new(&rules.policy, namespace);
        let mut findings: Vec<_> = tenant.objections(entry, false).into_iter().map(|own| own.finding).collect();
        let strong = rules.checks_bindings().then(|| rules.policy.strong_bindings(&self.snapshot.rbac));
        if let Some(limit) = tenant.time_limits(entry).iter().find(|limit| limit.counts(strong.as_ref())) {
            let message = format!("it needs the team {}, whose entries expire", quote(&limit.team));
            findings.push(Finding::error(Code::Lifetime, message));
        }
        if let Some(strong) = &strong {
            findings.extend(tenant.check_bindings(strong, entry, |_| Given::No));
        }
        let bytes = self.bytes.get(namespace).copied().unwrap_or_default() + entry.text.len();
        if let Some(limit) = rules.size_limits().per_namespace.filter(|limit| bytes > *limit) {
            findings.push(over_namespace_limit(namespace, limit));
        }
        findings
    }
}
