//! A MergeTarget's `spec.policy`, and what it says of a principal whoever maps it. `tenant` has the rest.

use std::collections::BTreeSet;

use super::arn;
use super::grant::{List, Mapping};
use super::pattern::{self, Principals};
use super::teams::Teams;
use crate::api::{AccessEntriesMode, PolicyMode, PolicySpec};
use crate::finding::Finding;

#[derive(Default)]
pub struct Policy {
    pub spec: PolicySpec,
    pub teams: Teams,
    /// Access entries limit what can be granted, so a verdict needs this too.
    pub access_entries: Option<AccessEntriesMode>,
    trusted: Vec<String>,
    /// The patterns of the namespaces in which a strong right amounts to cluster-admin.
    pub(super) privileged: Vec<String>,
    pub(super) allowed_arns: Option<Principals>,
    shared: Principals,
    /// Those of `shared` whose account is written in full.
    shared_in_named_accounts: Principals,
    protected: Principals,
    denied: Principals,
    adopted: Principals,
}

impl Policy {
    /// The team that a namespace is known by. One that serves every namespace says nothing about whose it is.
    pub fn team_name(&self, namespace: &str) -> Option<&str> {
        let teams = self.teams.of_namespace(namespace);
        let own = teams.into_iter().find(|team| team.spec.namespaces.iter().all(|pattern| pattern != "*"))?;
        Some(&own.spec.name)
    }

    /// `privileged` are the namespaces that are so whatever the policy says, such as the server's.
    pub fn new(spec: &PolicySpec, target_namespace: &str, privileged: &[String]) -> Self {
        let trusted = spec.trusted_namespaces.clone().unwrap_or_else(|| vec![target_namespace.to_owned()]);
        let privileged: BTreeSet<_> = trusted.iter().chain(privileged).cloned().collect();
        let mut named_accounts = spec.shared_arns.clone();
        named_accounts.retain(|pattern| arn::is_account(arn::account(pattern)));
        Self {
            // The teams are kept in their compiled form only.
            spec: PolicySpec { teams: Vec::new(), ..spec.clone() },
            teams: Teams::new(&spec.teams),
            access_entries: None,
            privileged: privileged.into_iter().collect(),
            trusted,
            allowed_arns: spec.allowed_arns.as_deref().map(Principals::new),
            shared: Principals::new(&spec.shared_arns),
            shared_in_named_accounts: Principals::new(&named_accounts),
            protected: Principals::new(&spec.protected_arns),
            denied: Principals::new(&spec.denied_arns),
            adopted: Principals::new(&spec.adopt_arns),
        }
    }

    pub fn trusts(&self, namespace: &str) -> bool {
        pattern::any_matches(&self.trusted, "", namespace)
    }

    pub fn trusted_namespaces(&self) -> &[String] {
        &self.trusted
    }

    pub fn writes_access_entries(&self) -> bool {
        self.access_entries >= Some(AccessEntriesMode::Mirror)
    }

    pub fn leaves_aws_auth(&self) -> bool {
        self.access_entries == Some(AccessEntriesMode::Only)
    }

    pub fn shares(&self, mapping: &impl Mapping) -> bool {
        mapping.grant().is_some_and(|grant| grant.list != List::Accounts && !grant.sso)
            && self.shared.has(mapping.identity(), "")
    }

    /// Whether `sharedArns` opens the principal's account to every tenant. A wildcard for the account does not.
    pub(super) fn shares_in_its_account(&self, mapping: &impl Mapping) -> bool {
        self.shared_in_named_accounts.has(mapping.identity(), "")
    }

    pub fn protects(&self, mapping: &impl Mapping) -> bool {
        self.protected.has(mapping.identity(), "")
    }

    pub fn adopts(&self, mapping: &impl Mapping, namespace: &str) -> bool {
        self.adopted.has(mapping.identity(), namespace)
    }

    /// An account in `mapAccounts` is denied by its ID, or with its root.
    pub fn denies(&self, mapping: &impl Mapping) -> bool {
        if self.spec.denied_arns.is_empty() {
            return false;
        }
        let Some(grant) = mapping.grant() else { return false };
        let root = |partition| self.denied.has(&format!("arn:{partition}:iam::{}:root", grant.arn), "");
        self.denied.could_have(mapping.identity())
            || (grant.list == List::Accounts && arn::PARTITIONS.into_iter().any(root))
    }

    /// A finding of the lists, the teams or the bindings, as severe as `mode` makes it.
    pub fn staged(&self, mut finding: Finding) -> Finding {
        if self.spec.mode == PolicyMode::Audit && finding.is_error() && finding.code.is_staged() {
            finding.message += " (allowed only while mode is Audit)";
            return finding.softened();
        }
        finding
    }

    /// Whether a strong right in this namespace amounts to cluster-admin.
    pub fn is_privileged(&self, namespace: &str) -> bool {
        pattern::any_matches(&self.privileged, "", namespace)
    }
}
