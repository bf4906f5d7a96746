//! Finds the items of a policy that can never match.

use super::arn::{self, Arn};
use super::{pattern, template};
use crate::api::PolicySpec;
use crate::finding::{Code, Finding, quote};
use crate::k8s::{Place, name};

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
