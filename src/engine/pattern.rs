//! The patterns of a policy: `*` is any text, and `{namespace}` the fragment's namespace.

use std::collections::HashSet;

use crate::format::aws_auth::arn;

pub const NAMESPACE: &str = "{namespace}";

/// Whether one of `patterns` matches. A template's hole is in no pattern, so only `*` covers it,
/// and a match therefore holds for every filling.
pub fn any_matches(patterns: &[String], namespace: &str, text: &str) -> bool {
    patterns.iter().any(|pattern| {
        if pattern.contains('{') {
            matches(&pattern.replace(NAMESPACE, namespace), text)
        } else {
            matches(pattern, text)
        }
    })
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let Some(inner) = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else { return false };
    middle.split('*').try_fold(inner, |rest, part| rest.find(part).map(|at| &rest[at + part.len()..])).is_some()
}

/// ARNs and ARN patterns, compared by identity.
#[derive(Default)]
pub struct Principals {
    exact: HashSet<String>,
    patterns: Vec<String>,
}

impl Principals {
    pub fn new(arns: &[String]) -> Self {
        let mut principals = Self::default();
        for text in arns {
            // Dropping the path from role/ci/* would turn it into every role.
            let identity =
                if has_wild_path(text) { text.to_lowercase() } else { arn::identity(&arn::canonical(text)).into() };
            if identity.contains(['*', '{']) {
                principals.patterns.push(identity);
            } else {
                principals.exact.insert(identity);
            }
        }
        principals
    }

    pub fn has(&self, identity: &str, namespace: &str) -> bool {
        self.exact.contains(identity) || any_matches(&self.patterns, namespace, identity)
    }
}

/// Whether a pattern tries to pick roles by their path, which no identity has.
pub fn has_wild_path(pattern: &str) -> bool {
    pattern.to_lowercase().split_once(":role/").is_some_and(|(_, rest)| rest.contains('/') && rest.contains(['*', '{']))
}
