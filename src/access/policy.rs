//! Who may grant what: a MergeTarget's `spec.policy`, and the rules that hold for every tenant.

use super::arn::{self, Arn, Principal};
use super::grant::{Grant, List, Mapping, RESERVED_PREFIXES};
use super::pattern::{self, Principals};
use super::template;
use crate::api::PolicySpec;
use crate::finding::{Code, Finding, cut, is_full, quote};
use crate::yaml::Node;

const ASK: &str = "ask a cluster admin to add it from a trusted namespace";

#[derive(Default)]
pub struct Policy {
    spec: PolicySpec,
    trusted: Vec<String>,
    allowed_arns: Option<Principals>,
    shared: Principals,
    protected: Principals,
    denied: Principals,
    adopted: Principals,
}

impl Policy {
    pub fn new(spec: &PolicySpec, target_namespace: &str) -> Self {
        Self {
            spec: spec.clone(),
            trusted: spec.trusted_namespaces.clone().unwrap_or_else(|| vec![target_namespace.to_owned()]),
            allowed_arns: spec.allowed_arns.as_deref().map(Principals::new),
            shared: Principals::new(&spec.shared_arns),
            protected: Principals::new(&spec.protected_arns),
            denied: Principals::new(&spec.denied_arns),
            adopted: Principals::new(&spec.adopt_arns),
        }
    }

    pub fn trusts(&self, namespace: &str) -> bool {
        pattern::any_matches(&self.trusted, "", namespace)
    }

    pub fn shares(&self, mapping: &impl Mapping) -> bool {
        mapping.grant().is_some_and(|grant| grant.list != List::Accounts && !grant.sso)
            && self.shared.has(mapping.identity(), "")
    }

    /// The grant of a mapping whose principal is in `sharedArns`.
    pub fn shared_grant<'a>(&self, mapping: &'a impl Mapping) -> Option<&'a Grant> {
        if self.shares(mapping) { mapping.grant() } else { None }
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
        self.denied.has(mapping.identity(), "")
            || (grant.list == List::Accounts && arn::PARTITIONS.into_iter().any(root))
    }

    /// Whether the lists let a tenant in `namespace` map this principal at all.
    pub fn may_map(&self, namespace: &str, mapping: &impl Mapping) -> bool {
        let Some(grant) = mapping.grant() else { return true };
        self.shares(mapping) || (self.allows_account(namespace, grant) && self.allows_arn(namespace, mapping))
    }

    fn allows_account(&self, namespace: &str, grant: &Grant) -> bool {
        let allowed = self.spec.allowed_accounts.as_ref();
        allowed.is_none_or(|allowed| pattern::any_matches(allowed, namespace, arn::account(&grant.arn)))
    }

    fn allows_arn(&self, namespace: &str, mapping: &impl Mapping) -> bool {
        self.allowed_arns.as_ref().is_none_or(|allowed| allowed.has(mapping.identity(), namespace))
    }

    /// Why a tenant in `namespace` may not have this mapping. `node` says on which lines its fields stand.
    pub fn check_tenant(&self, namespace: &str, mapping: &impl Mapping, node: &Node) -> Vec<Finding> {
        let Some(grant) = mapping.grant() else { return Vec::new() };
        let who = std::fmt::from_fn(|f| f.write_str(&quote(&grant.arn)));
        if let Some(what) = trusted_only(grant) {
            return vec![
                Finding::error(
                    Code::TrustedOnly,
                    format!("{who}: only a trusted namespace may {what}; map single roles instead, or {ASK}"),
                )
                .line(node.line),
            ];
        }
        let mut findings = Vec::new();
        let mut refuse = |code, at: Option<&Node>, message: String| {
            if !is_full(&mut findings) {
                findings.push(Finding::error(code, message).line(at.unwrap_or(node).line));
            }
        };
        let account = arn::account(&grant.arn);
        let shared = self.shares(mapping);
        let arn_node = node.get(grant.list.arn_field());
        if !shared && !self.allows_account(namespace, grant) {
            let allowed = self.spec.allowed_accounts.as_deref().unwrap_or_default();
            refuse(
                Code::AccountNotAllowed,
                arn_node,
                format!("the account of {who} is not in allowedAccounts; {}", choices(allowed, namespace)),
            );
        }
        if !shared && !self.allows_arn(namespace, mapping) {
            refuse(
                Code::ArnNotAllowed,
                arn_node,
                format!(
                    "{who} is not in allowedArns; {}",
                    choices(self.spec.allowed_arns.as_deref().unwrap_or_default(), namespace)
                ),
            );
        }
        let mut check_name = |what: &str, at: &Node, (code, field, allowed): (Code, &str, &Option<Vec<String>>)| {
            let text = at.spelling().unwrap_or_default();
            let outline = template::outline(text, account);
            let templated = outline.contains(template::HOLE);
            if let Some(prefix) = RESERVED_PREFIXES.iter().find(|prefix| template::could_begin(&outline, prefix)) {
                let verb =
                    if text.starts_with(prefix) { "begins" } else { "could begin, once its templates are filled in," };
                refuse(
                    Code::ReservedName,
                    Some(at),
                    format!(
                        "{what} {} for {who} {verb} with {prefix:?}, which tenants may not use; choose another, or {ASK}",
                        quote(text)
                    ),
                );
            } else if let Some(allowed) =
                allowed.as_ref().filter(|allowed| !pattern::any_matches(allowed, namespace, &outline))
            {
                let verb = if templated { "can expand to a name that is not" } else { "is not" };
                refuse(
                    code,
                    Some(at),
                    format!("{what} {} for {who} {verb} in {field}; {}", quote(text), choices(allowed, namespace)),
                );
            }
        };
        for group in node.get("groups").and_then(Node::as_list).unwrap_or_default() {
            check_name("the group", group, (Code::GroupNotAllowed, "allowedGroups", &self.spec.allowed_groups));
        }
        match (node.get("username"), &self.spec.allowed_usernames) {
            (Some(at), _) if shared => refuse(
                Code::SharedUsername,
                Some(at),
                format!("{who} is in sharedArns, so a trusted fragment gives its username; leave it out"),
            ),
            (Some(at), allowed) => {
                check_name("the username", at, (Code::UsernameNotAllowed, "allowedUsernames", allowed))
            }
            (None, Some(allowed)) if !shared => refuse(
                Code::UsernameNotAllowed,
                None,
                format!("{who} has no username, and allowedUsernames requires one; {}", choices(allowed, namespace)),
            ),
            (None, _) => {}
        }
        findings
    }
}

fn trusted_only(grant: &Grant) -> Option<&'static str> {
    if grant.list == List::Accounts {
        Some("use mapAccounts")
    } else if grant.sso {
        Some("use sso")
    } else {
        (grant.list == List::Users && Arn::parse(&grant.arn).is_ok_and(|arn| arn.principal == Principal::Root))
            .then_some("map an account root")
    }
}

fn choices(patterns: &[String], namespace: &str) -> String {
    if patterns.is_empty() {
        return format!("the list is empty, so {ASK}");
    }
    format!("this namespace may use {}", cut(&patterns.join(", ").replace(pattern::NAMESPACE, namespace), 300))
}
