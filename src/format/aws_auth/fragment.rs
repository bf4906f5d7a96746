//! Reads an aws-auth fragment: every entry checked, role paths stripped, each principal once.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::fields::{self, Origin};
use super::{items, live, without_backticks};
use crate::access::arn::{self, Arn};
use crate::access::{Grant, List, permission_set};
use crate::finding::{Code, Finding, is_full, nearest, quote};
use crate::format::entry::Fingerprint;
use crate::format::{RoleOf, Written, listed_twice};
use crate::yaml::{self, Content, Node};

pub fn read(list: List, text: &str, role_of: RoleOf<'_>, findings: &mut Vec<Finding>) -> Vec<Written> {
    let root = yaml::read_one(without_backticks(text)).map_err(Finding::from);
    let items = match root.as_ref().map_err(Finding::clone).and_then(|root| items(list, root.as_ref())) {
        Ok(items) => items,
        Err(finding) => {
            findings.push(finding);
            return Vec::new();
        }
    };
    let mut checked: Vec<_> =
        items.iter().filter_map(|item| fields::check(list, Origin::Fragment, item, findings)).collect();
    if list == List::Roles {
        strip_paths(&mut checked, findings);
        fill_in_roles(&mut checked, role_of);
    }
    let written = checked.into_iter().map(|(grant, mut node)| {
        let entry = grant.written_as(&node);
        if permission_set::is_stand_in(&entry.identity) {
            set_arn(&mut node, &permission_set::sample(entry.label()));
        }
        Written { entry, node }
    });
    without_repeats(written, findings)
}

/// Puts each permission set's role in the place of its stand-in.
fn fill_in_roles(entries: &mut [(Grant, Node)], role_of: RoleOf<'_>) {
    for (grant, node) in entries.iter_mut().filter(|(grant, _)| permission_set::is_stand_in(&grant.arn)) {
        let role = role_of(permission_set::of_role(&grant.arn).unwrap_or_default(), node.line);
        match Arn::parse(&role).ok().and_then(|arn| arn.without_path()) {
            Some(stripped) => (grant.arn, grant.full_arn) = (stripped, Some(role)),
            None => grant.arn = role,
        }
        set_arn(node, &grant.arn);
    }
}

/// The ARN is a tidy entry's first field.
fn set_arn(entry: &mut Node, arn: &str) {
    if let Content::Map(pairs) = &mut entry.content
        && let Some((_, value)) = pairs.first_mut()
    {
        *value = fields::text_at(arn, value);
    }
}

/// Whether what `mentioned` gave speaks of a principal, by its ARN or by its permission set.
pub fn is_mentioned(mentioned: &HashSet<Arc<str>>, identity: &str) -> bool {
    let by_name = |name| mentioned.contains(&*arn::identity(&permission_set::stand_in(name)));
    mentioned.contains(identity) || permission_set::of_role(identity).is_some_and(by_name)
}

/// The principals that a list names anywhere but in a comment. A slip such as `rolarn:` or a lost
/// dash must revoke nobody, so every word counts.
pub fn mentioned(list: List, text: &str) -> Option<HashSet<Arc<str>>> {
    let listing = live::read_leniently(list, text).ok()?;
    let mut mentioned: HashSet<Arc<str>> = listing.entries.iter().map(|entry| entry.identity.clone()).collect();
    let is_separator = |c: char| c.is_whitespace() || "\"'\\[]{}".contains(c);
    for text in listing.entries.iter().map(|entry| &*entry.text).chain([&*listing.rest]) {
        let mut previous = "";
        for word in text.split(is_separator).filter(|word| !word.is_empty() && *word != ":") {
            let word = word.trim_end_matches([',', ':']);
            // A name alone could be anything, so it counts only after a field that is meant as permissionSet.
            let (field, name) = word.split_once(':').unwrap_or((previous, word));
            if field.len() > 8 && nearest(field, [fields::BY_NAME]).is_some() {
                mentioned.insert(arn::identity(&permission_set::stand_in(name)).into());
            }
            previous = word;
            // The word may be glued to its field's name, as in `rolearn:arn:aws:...`.
            let start = word.rfind("arn:aws").unwrap_or_default();
            mentioned.insert(arn::identity(&arn::canonical(&word[start..])).into());
        }
    }
    Some(mentioned)
}

/// A role with a path never matches. EKS sometimes needs that form too, so it stays where the
/// fragment lists both.
fn strip_paths(entries: &mut [(Grant, Node)], findings: &mut Vec<Finding>) {
    let has_path = |grant: &Grant| grant.arn.bytes().filter(|b| *b == b'/').count() > 1;
    if !entries.iter().any(|(grant, _)| has_path(grant)) {
        return;
    }
    let listed: HashSet<String> = entries.iter().map(|(grant, _)| grant.arn.to_lowercase()).collect();
    for (grant, node) in entries {
        let stripped = Arn::parse(&grant.arn).ok().and_then(|arn| arn.without_path());
        let Some(stripped) = stripped.filter(|stripped| !listed.contains(&stripped.to_lowercase())) else { continue };
        if !is_full(findings)
            && let Content::Map(pairs) = &mut node.content
            && let Some((_, arn)) = pairs.first_mut()
        {
            findings.push(
                Finding::warning(
                    Code::RolePath,
                    format!("a role's path never matches, so this is written as {stripped}"),
                )
                .line(arn.line),
            );
            *arn = fields::text_at(&stripped, arn);
            grant.full_arn = Some(std::mem::replace(&mut grant.arn, stripped));
        }
    }
}

fn without_repeats(entries: impl Iterator<Item = Written>, findings: &mut Vec<Finding>) -> Vec<Written> {
    let mut terms: BTreeMap<Arc<str>, Fingerprint> = BTreeMap::new();
    let mut seen = BTreeSet::new();
    let keep = |Written { entry, node }: &Written| {
        if is_full(findings) {
            return false;
        }
        let finding = if *terms.entry(entry.identity.clone()).or_insert(entry.terms) != entry.terms {
            Finding::error(
                Code::Conflict,
                format!(
                    "{} is mapped twice here, in different ways, and only one can count; join the two entries",
                    quote(entry.label())
                ),
            )
        } else if !seen.insert(entry.fingerprint) {
            listed_twice(entry.label())
        } else {
            return true;
        };
        findings.push(finding.line(node.line));
        false
    };
    entries.filter(keep).collect()
}
