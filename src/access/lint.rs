//! Finds the items of a policy that can never match, and so would silently allow or deny nothing.

use std::collections::HashSet;

use super::arn::{self, Arn};
use super::grant::RESERVED_PREFIXES;
use super::teams::{self, parse_lifetime};
use super::{pattern, template};
use crate::api::PolicySpec;
use crate::finding::{Code, Finding, is_full, quote};
use crate::k8s::{Place, name};

pub fn check_spec(spec: &PolicySpec, place: &Place) -> Vec<Finding> {
    let mut lint = Lint { place, findings: Vec::new() };
    lint.each("trustedNamespaces", spec.trusted_namespaces.iter().flatten(), namespace);
    lint.each("allowedAccounts", spec.allowed_accounts.iter().flatten(), account);
    lint.each("allowedGroups", spec.allowed_groups.iter().flatten(), name_pattern);
    lint.each("allowedUsernames", spec.allowed_usernames.iter().flatten(), name_pattern);
    lint.each("allowedArns", spec.allowed_arns.iter().flatten(), principal);
    lint.each("adoptArns", &spec.adopt_arns, principal);
    lint.each("sharedArns", &spec.shared_arns, principal_for_all);
    lint.each("protectedArns", &spec.protected_arns, principal_for_all);
    lint.each("deniedArns", &spec.denied_arns, denied_principal);

    let mut names = HashSet::new();
    for (position, team) in spec.teams.iter().enumerate() {
        let field = |name: &str| format!("teams[{position}].{name}");
        if team.name.is_empty() || !names.insert(&team.name) {
            lint.add(&field("name"), Finding::error(Code::InvalidSpec, "each team needs a name of its own"));
        }
        if team.namespaces.is_empty() {
            let message = "the team has no namespace, so no tenant may use what it lists";
            lint.add(&field("namespaces"), Finding::warning(Code::NoEffect, message));
        }
        lint.each(&field("namespaces"), &team.namespaces, namespace);
        lint.each(&field("accounts"), &team.accounts, account);
        lint.each(&field("arns"), &team.arns, principal);
        lint.each(&field("groups"), &team.groups, team_name_pattern);
        lint.each(&field("usernames"), &team.usernames, team_name_pattern);
        lint.each(&field("maxLifetime"), &team.max_lifetime, lifetime);
    }
    if teams::is_too_large(&spec.teams) {
        let message = "written out for each namespace, the patterns with {namespace} take over 1 MiB; move them to the allowed lists";
        lint.add("teams", Finding::error(Code::InvalidSpec, message));
    }
    lint.findings
}

struct Lint<'a> {
    place: &'a Place,
    findings: Vec<Finding>,
}

impl Lint<'_> {
    fn add(&mut self, field: &str, finding: Finding) {
        if !is_full(&mut self.findings) {
            self.findings.push(finding.at(&self.place.key(format!("spec.policy.{field}"))));
        }
    }

    fn each<'a>(
        &mut self,
        field: &str,
        items: impl IntoIterator<Item = &'a String>,
        check: fn(&str) -> Option<Finding>,
    ) {
        for finding in items.into_iter().filter_map(|item| check(item)) {
            self.add(field, finding);
        }
    }
}

fn invalid(item: &str, why: &str) -> Option<Finding> {
    Some(Finding::error(Code::InvalidSpec, format!("{}: {why}", quote(item))))
}

fn namespace(item: &str) -> Option<Finding> {
    if name::is_namespace(&item.replace('*', "a")) { None } else { invalid(item, "not a namespace's name") }
}

fn account(item: &str) -> Option<Finding> {
    if arn::is_account(item) || item.contains('*') { None } else { invalid(item, "an account ID is 12 digits") }
}

fn lifetime(item: &str) -> Option<Finding> {
    if parse_lifetime(item).is_some() { None } else { invalid(item, "not a length of time; write 90m, 8h or 30d") }
}

fn name_pattern(item: &str) -> Option<Finding> {
    if item.replace(pattern::NAMESPACE, "").contains(['{', '}', template::HOLE]) {
        return invalid(item, "a pattern knows only * and {namespace}; write * where a template stands");
    }
    None
}

fn team_name_pattern(item: &str) -> Option<Finding> {
    if RESERVED_PREFIXES.iter().any(|prefix| item.starts_with(prefix)) {
        let message = format!("no team may use {}; bind a group of the team's own to the role instead", quote(item));
        return Some(Finding::warning(Code::NoEffect, message));
    }
    name_pattern(item)
}

fn principal(item: &str) -> Option<Finding> {
    if pattern::has_wild_path(item) {
        let message = format!(
            "{} matches nothing, because a role's path is no part of its identity; match on the name",
            quote(item)
        );
        return Some(Finding::warning(Code::NoEffect, message));
    }
    if item.contains(['*', '{']) || arn::is_account(item) {
        return name_pattern(item);
    }
    Arn::parse(&arn::canonical(item)).err().and_then(|why| invalid(item, &why))
}

fn principal_for_all(item: &str) -> Option<Finding> {
    if item.contains(pattern::NAMESPACE) {
        return invalid(item, "this list holds for all namespaces alike; write * for {namespace}");
    }
    principal(item)
}

fn denied_principal(item: &str) -> Option<Finding> {
    if arn::is_account(item) {
        let message = format!(
            "a bare account ID covers only mapAccounts; to deny its roles and users too, write \"arn:aws:iam::{item}:*\""
        );
        return Some(Finding::warning(Code::NoEffect, message));
    }
    principal_for_all(item)
}
