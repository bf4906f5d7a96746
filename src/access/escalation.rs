//! Checks a tenant's names against what RBAC gives them.
//!
//! A mapping is in effect a binding that skips Kubernetes' own check for escalation. No message here
//! describes a binding, since a tenant may not read those of other namespaces.

use super::grant::Mapping;
use super::names::{GivenName, NameKind};
use super::policy::Policy;
use super::rbac::{BindingsWithin, Rbac};
use super::tenant::{Tenant, name_in_message};
use super::{pattern, template};
use crate::api::{BindingsMode, PolicyMode};
use crate::finding::{Code, Finding, LISTED, keep_first};

/// How many bindings one name is compared with before it counts as bound elsewhere.
const MOST_COMPARED: usize = 500;

impl Policy {
    /// The bindings that can make somebody an admin.
    pub fn strong_bindings<'a>(&'a self, rbac: &'a Rbac) -> BindingsWithin<'a> {
        rbac.within(&self.privileged)
    }
}

/// Whether a namespace already gives a principal a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Given {
    No,
    ForAShorterTime,
    Yes,
}

impl Tenant<'_> {
    /// A name that is `given` already only draws a warning, because anyone can bind another team's group. No tenant
    /// can make a name an admin's, so more time for such a name counts as a new mapping.
    pub fn check_bindings(
        &self,
        strong: &BindingsWithin<'_>,
        mapping: &impl Mapping,
        given: impl Fn(&GivenName<'_>) -> Given,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        let Some(grant) = mapping.grant() else { return findings };
        let identity = mapping.identity();
        for name in grant.names() {
            let Some((code, why)) = self.object_to(strong, &name, identity) else { continue };
            let given = given(&name);
            let is_live = given == Given::Yes || (given == Given::ForAShorterTime && code != Code::AdminName);
            // The lists have refused it already, and theirs is the finding that says what to write.
            let is_enforced = self.policy.spec.mode != PolicyMode::Audit;
            if is_enforced && !is_live && self.check_name(&name, identity, grant).is_some() {
                continue;
            }
            let verb = if name.is_templated() { "can expand to a name that" } else { "is a name that" };
            let fix =
                if given == Given::ForAShorterTime && !is_live { "keep its present end" } else { "choose another" };
            let message = format!(
                "{} {verb} {why}; {fix}, or ask a cluster admin to list it in full in the policy",
                name_in_message(&name, grant)
            );
            let finding = Finding::error(code, message);
            if is_live || self.policy.spec.bindings != BindingsMode::Deny {
                findings.push(finding.softened());
            } else if code == Code::AdminName {
                // Not even `mode: Audit` admits it, since it would be live from then on, and so never taken away.
                findings.push(finding);
            } else {
                findings.push(self.policy.staged(finding));
            }
        }
        keep_first(&mut findings, LISTED);
        findings
    }

    fn object_to(
        &self,
        strong: &BindingsWithin<'_>,
        name: &GivenName<'_>,
        identity: &str,
    ) -> Option<(Code, &'static str)> {
        let rbac = strong.rbac;
        let is_given = |subject: &str| {
            template::could_be(&name.outline, subject) && !self.has_consent(name.kind, subject, identity)
        };
        if strong.bound_near(name).any(|bound| is_given(&bound.subject) && rbac.makes_admin(&bound.binding)) {
            return Some((Code::AdminName, "RBAC makes an admin in effect"));
        }

        // An own name is never looked for in other tenants' bindings, so they cannot slow this down.
        if self.owns(name.kind, &name.outline) || self.has_consent(name.kind, &name.outline, identity) {
            return None;
        }
        for (count, bound) in rbac.bound_near(name).enumerate() {
            let is_foreign = !self.is_at_home_in(&bound.binding.namespace) && !self.owns(name.kind, &bound.subject);
            if is_foreign && is_given(&bound.subject) {
                return Some((Code::BoundName, "is bound outside this team's namespaces"));
            }
            if count == MOST_COMPARED {
                return Some((Code::BoundName, "is not this team's own, and has too many bindings to check"));
            }
        }
        None
    }

    /// Whether a pattern with `{namespace}`, or one of its teams' lists, covers the name.
    fn owns(&self, kind: NameKind, name: &str) -> bool {
        let covers = |patterns: &[String]| pattern::any_matches(patterns, self.namespace, name);
        let mut for_all = self.allowed(kind).unwrap_or_default().iter();
        for_all.any(|pattern| pattern.contains(pattern::NAMESPACE) && covers(std::slice::from_ref(pattern)))
            || self.teams.iter().any(|team| covers(team.names(kind)))
    }

    fn is_at_home_in(&self, namespace: &str) -> bool {
        let is_cluster_wide = namespace.is_empty();
        !is_cluster_wide && (namespace == self.namespace || self.teams.iter().any(|team| team.has_namespace(namespace)))
    }
}
