//! The patterns of a policy: `*` is any text, and `{namespace}` the fragment's namespace.

use std::collections::BTreeSet;

use compact_str::CompactString;
use memchr::{memchr, memmem};

use super::arn;

pub const NAMESPACE: &str = "{namespace}";

/// Whether one of `patterns` matches. A template's hole is in no pattern, so only `*` covers it,
/// and a match therefore holds for every filling.
pub fn any_matches(patterns: &[String], namespace: &str, text: &str) -> bool {
    patterns.iter().any(|pattern| matches_in(pattern, namespace, text))
}

/// Most patterns have `{namespace}` at their start or not at all, and those need not be copied to be filled in.
fn matches_in(pattern: &str, namespace: &str, text: &str) -> bool {
    if let Some(rest) = pattern.strip_prefix(NAMESPACE)
        && !rest.contains('{')
    {
        return text.strip_prefix(namespace).is_some_and(|text| matches(rest, text));
    }
    if !pattern.contains('{') {
        return matches(pattern, text);
    }
    matches(&filled(pattern, namespace), text)
}

/// The same as `replace`, which takes several times as long for texts this short.
fn filled(mut pattern: &str, namespace: &str) -> CompactString {
    let mut filled = CompactString::with_capacity(pattern.len());
    while let Some(at) = memchr(b'{', pattern.as_bytes()) {
        let (written, meant) = if pattern[at..].starts_with(NAMESPACE) { (NAMESPACE, namespace) } else { ("{", "{") };
        filled.push_str(&pattern[..at]);
        filled.push_str(meant);
        pattern = &pattern[at + written.len()..];
    }
    filled + pattern
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.as_bytes().split(|byte| *byte == b'*');
    let (Some(first), Some(last)) = (pieces.next(), pieces.next_back()) else { return pattern == text };
    let Some(mut rest) = text.as_bytes().strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    for piece in pieces {
        let Some(at) = memmem::find(rest, piece) else { return false };
        rest = &rest[at + piece.len()..];
    }
    true
}

/// ARNs and ARN patterns, compared by identity.
#[derive(Default)]
pub struct Principals {
    exact: BTreeSet<String>,
    patterns: Vec<String>,
}

impl Principals {
    pub fn new(arns: &[String]) -> Self {
        let mut principals = Self::default();
        for text in arns {
            let identity = as_identity(text);
            if !is_plain(&identity) {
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

/// An ARN or a pattern of ARNs, in the form that identities have.
pub fn as_identity(text: &str) -> String {
    // Dropping the path from role/ci/* would turn it into every role.
    if has_wild_path(text) { text.to_lowercase() } else { arn::identity(&arn::canonical(text)).into() }
}

/// Whether it is one name, written in full.
pub fn is_plain(pattern: &str) -> bool {
    !pattern.contains(['*', '{'])
}

/// What every match of a pattern begins with.
pub fn fixed_start(pattern: &str) -> &str {
    pattern.split(['*', '{']).next().unwrap_or_default()
}

/// Whether a pattern tries to pick roles by their path, which no identity has.
pub fn has_wild_path(pattern: &str) -> bool {
    pattern.to_lowercase().split_once(":role/").is_some_and(|(_, rest)| rest.contains('/') && rest.contains(['*', '{']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_what_the_same_regular_expression_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut matched = 0;
        for _ in 0..2000 {
            let mut join = |pieces: &[&str]| -> String {
                (0..random.usize(..5)).map(|_| *random.choice(pieces).unwrap()).collect()
            };
            let pattern = join(&["a", ":", "*", "{", NAMESPACE]);
            let text = join(&["a", ":", "{", "ab"]);
            let written_out = regex::escape(&pattern.replace(NAMESPACE, "ab")).replace(r"\*", ".*");
            let expected = regex::Regex::new(&format!("^{written_out}$")).unwrap().is_match(&text);
            assert_eq!(any_matches(std::slice::from_ref(&pattern), "ab", &text), expected, "{pattern} {text}");
            matched += usize::from(expected);
        }
        assert!(matched > 100, "{matched}");
    }
}
