//! Who may grant what: a MergeTarget's `spec.policy`, and the rules that hold for every tenant.

use super::arn::{self, Arn, Principal};
use super::pattern::{self, Principals};
use super::template;
use crate::api::PolicySpec;
use crate::finding::{Code, Finding, Place, cut, is_full, quote};
use crate::format::aws_auth::{Grant, List, RESERVED_PREFIXES};
use crate::format::{Entry, Written};
use crate::k8s::name;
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

    pub fn shares(&self, entry: &Entry) -> bool {
        entry.grant.as_ref().is_some_and(|grant| grant.list != List::Accounts && !grant.sso)
            && self.shared.has(&entry.identity, "")
    }

    pub fn protects(&self, entry: &Entry) -> bool {
        self.protected.has(&entry.identity, "")
    }

    pub fn adopts(&self, entry: &Entry, namespace: &str) -> bool {
        self.adopted.has(&entry.identity, namespace)
    }

    /// An account in `mapAccounts` is denied by its ID, or with its root.
    pub fn denies(&self, entry: &Entry) -> bool {
        let Some(grant) = entry.grant.as_ref().filter(|_| !self.spec.denied_arns.is_empty()) else { return false };
        let root = |partition| self.denied.has(&format!("arn:{partition}:iam::{}:root", grant.arn), "");
        self.denied.has(&entry.identity, "") || (grant.list == List::Accounts && arn::PARTITIONS.into_iter().any(root))
    }

    /// Whether the lists let a tenant in `namespace` map this principal at all.
    pub fn may_map(&self, namespace: &str, entry: &Entry) -> bool {
        let Some(grant) = &entry.grant else { return true };
        self.shares(entry) || (self.allows_account(namespace, grant) && self.allows_arn(namespace, entry))
    }

    fn allows_account(&self, namespace: &str, grant: &Grant) -> bool {
        let allowed = self.spec.allowed_accounts.as_ref();
        allowed.is_none_or(|allowed| pattern::any_matches(allowed, namespace, arn::account(&grant.arn)))
    }

    fn allows_arn(&self, namespace: &str, entry: &Entry) -> bool {
        self.allowed_arns.as_ref().is_none_or(|allowed| allowed.has(&entry.identity, namespace))
    }

    /// What forbids a tenant in `namespace` this entry.
    pub fn check_tenant(&self, namespace: &str, Written { entry, node }: &Written) -> Vec<Finding> {
        let Some(grant) = &entry.grant else { return Vec::new() };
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
        let (account, shared) = (arn::account(&grant.arn), self.shares(entry));
        let arn_node = node.get(grant.list.arn_field());
        if !shared && !self.allows_account(namespace, grant) {
            let allowed = self.spec.allowed_accounts.as_deref().unwrap_or_default();
            refuse(
                Code::AccountNotAllowed,
                arn_node,
                format!("the account of {who} is not in allowedAccounts; {}", choices(allowed, namespace)),
            );
        }
        if !shared && !self.allows_arn(namespace, entry) {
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

/// Items of a policy that can never match, and so would silently allow or deny nothing.
pub fn check_spec(spec: &PolicySpec, place: &Place) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut each = |field: &str, items: Option<&Vec<String>>, check: &dyn Fn(&str) -> Option<Finding>| {
        let found = items.into_iter().flatten().filter_map(|item| check(item));
        findings.extend(found.map(|finding| finding.at(&place.key(format!("spec.policy.{field}")))));
    };
    let invalid = |item: &str, why: &str| Some(Finding::error(Code::InvalidSpec, format!("{}: {why}", quote(item))));
    each("trustedNamespaces", spec.trusted_namespaces.as_ref(), &|item| {
        if name::is_namespace(&item.replace('*', "a")) { None } else { invalid(item, "not a namespace's name") }
    });
    each("allowedAccounts", spec.allowed_accounts.as_ref(), &|item| {
        if arn::is_account(item) || item.contains('*') { None } else { invalid(item, "an account ID is 12 digits") }
    });
    let name_pattern = |item: &str| {
        let stray = item.replace(pattern::NAMESPACE, "").contains(['{', '}', template::HOLE]);
        if stray {
            invalid(item, "a pattern knows only * and {namespace}; write * where a template stands")
        } else {
            None
        }
    };
    each("allowedGroups", spec.allowed_groups.as_ref(), &name_pattern);
    each("allowedUsernames", spec.allowed_usernames.as_ref(), &name_pattern);
    let arn_lists = [
        ("allowedArns", spec.allowed_arns.as_ref(), true),
        ("adoptArns", Some(&spec.adopt_arns), true),
        ("sharedArns", Some(&spec.shared_arns), false),
        ("protectedArns", Some(&spec.protected_arns), false),
        ("deniedArns", Some(&spec.denied_arns), false),
    ];
    for (field, items, by_namespace) in arn_lists {
        each(field, items, &|item| {
            if !by_namespace && item.contains(pattern::NAMESPACE) {
                invalid(item, "this list holds for all namespaces alike; write * for {namespace}")
            } else if pattern::has_wild_path(item) {
                Some(Finding::warning(
                    Code::NoEffect,
                    format!(
                        "{} matches nothing, because a role's path is no part of its identity; match on the name",
                        quote(item)
                    ),
                ))
            } else if field == "deniedArns" && arn::is_account(item) {
                Some(Finding::warning(
                    Code::NoEffect,
                    format!(
                        "a bare account ID covers only mapAccounts; to deny its roles and users too, write \"arn:aws:iam::{item}:*\""
                    ),
                ))
            } else if item.contains(['*', '{']) || arn::is_account(item) {
                name_pattern(item)
            } else {
                Arn::parse(&arn::canonical(item)).err().and_then(|why| invalid(item, &why))
            }
        });
    }
    findings
}
