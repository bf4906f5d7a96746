//! The patterns of a policy: `*` is any text, and `{namespace}` the fragment's namespace.

use std::collections::BTreeSet;

use compact_str::CompactString;
use memchr::{memchr, memmem};

use super::{arn, permission_set};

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
    /// In lower case. Each stands for its role, whatever the account and the suffix.
    permission_sets: BTreeSet<String>,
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

    pub fn with_permission_sets(self, names: &[String]) -> Self {
        Self { permission_sets: names.iter().map(|name| name.to_lowercase()).collect(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.patterns.is_empty() && self.permission_sets.is_empty()
    }

    /// A stand-in is among them only if its role is, whatever the suffix.
    pub fn has(&self, identity: &str, namespace: &str) -> bool {
        if !self.permission_sets.is_empty()
            && permission_set::of_role(identity).is_some_and(|name| self.permission_sets.contains(name))
        {
            return true;
        }
        if permission_set::is_stand_in(identity) {
            return self.patterns.iter().any(|own| matches_every_suffix(&filled(own, namespace), identity));
        }
        self.exact.contains(identity) || any_matches(&self.patterns, namespace, identity)
    }

    /// For a list that forbids. A stand-in is among them if its role could be.
    pub fn could_have(&self, identity: &str) -> bool {
        if permission_set::is_stand_in(identity) {
            return self.exact.iter().chain(&self.patterns).any(|own| matches_some_suffix(own, identity));
        }
        self.has(identity, "")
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

/// The account, and the rest, of a pattern of identities. The account of a stand-in is judged once it is known.
fn account_and_resource(pattern: &str) -> Option<(&str, &str)> {
    let [_, _, _, _, account, resource] = pattern.splitn(6, ':').collect::<Vec<_>>()[..] else { return None };
    Some((account, resource))
}

/// Whether `pattern` matches the role whatever its suffix is. `stand_in` is an identity.
pub fn matches_every_suffix(pattern: &str, stand_in: &str) -> bool {
    match (account_and_resource(pattern), account_and_resource(stand_in)) {
        (Some((_, pattern)), Some((_, resource))) => matches(pattern, resource),
        _ => matches(pattern, stand_in),
    }
}

/// Whether `pattern` matches the role with some suffix. One for all roles of a named account is taken to mean another.
pub fn matches_some_suffix(pattern: &str, stand_in: &str) -> bool {
    let (Some((account, pattern)), Some((_, resource))) =
        (account_and_resource(pattern), account_and_resource(stand_in))
    else {
        return matches(pattern, stand_in);
    };
    if arn::is_account(account) && permission_set::after_prefix(&format!(":{pattern}")).is_none() {
        return false;
    }
    let text = resource.replace('?', &"?".repeat(permission_set::SUFFIX_LENGTH));
    // For each length of the text, whether the pattern so far can match that much of it.
    let mut matched: Vec<bool> = (0..=text.len()).map(|length| length == 0).collect();
    for wanted in pattern.bytes() {
        let before = std::mem::replace(&mut matched, vec![false; text.len() + 1]);
        matched[0] = wanted == b'*' && before[0];
        for (at, given) in text.bytes().enumerate() {
            matched[at + 1] = match wanted {
                b'*' => before[at + 1] || matched[at],
                _ => before[at] && (wanted == given || (given == b'?' && wanted.is_ascii_hexdigit())),
            };
        }
    }
    matched[text.len()]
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

    #[test]
    fn a_stand_in_matches_always_sometimes_or_never() {
        let identity = arn::identity(&permission_set::stand_in("Payments")).into_owned();
        for (pattern, always, sometimes) in [
            ("arn:aws:iam::*:role/awsreservedsso_payments_*", true, true),
            ("arn:aws:iam::111122223333:role/awsreservedsso_pay*", true, true),
            ("arn:aws:iam::111122223333:role/awsreservedsso_payments_0123456789abcdef", false, true),
            ("arn:aws:iam::*:role/awsreservedsso_payments_a*", false, true),
            ("arn:aws:iam::*:role/awsreservedsso_payments_admin_*", false, false),
            ("arn:aws:iam::*:role/payments-*", false, false),
            ("arn:aws:iam::444455556666:*", true, false),
            ("*", true, true),
        ] {
            assert_eq!(
                (matches_every_suffix(pattern, &identity), matches_some_suffix(pattern, &identity)),
                (always, sometimes),
                "{pattern}"
            );
        }
    }
}
