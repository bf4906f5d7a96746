//! Reads a key of aws-auth itself, as forgivingly as the authenticator does.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::fields::{self, Origin};
use super::{items, name_odd_spaces, without_backticks};
use crate::access::arn::Arn;
use crate::access::{Grant, List};
use crate::finding::{Code, Finding, quote};
use crate::format::entry::{Entry, Fingerprint, Table};
use crate::format::{Listing, MOST_ENTRIES, too_many_entries};
use crate::yaml::{self, Node};

pub fn read(list: List, text: &str) -> Result<Listing, Finding> {
    read_leniently(list, &yaml::respell_for_go(text)?)
}

pub fn fingerprints(list: List, text: &str) -> Result<Vec<Fingerprint>, Finding> {
    Ok(read_each(list, &yaml::respell_for_go(text)?, |entry| entry.fingerprint)?.0)
}

/// Also reads what only Go refuses, as a fragment may hold it.
pub fn read_leniently(list: List, text: &str) -> Result<Listing, Finding> {
    let (entries, rest) = read_each(list, text, Arc::new)?;
    let marker = if rest.is_empty() || rest.starts_with("---") || rest.starts_with("...") { "" } else { "---\n" };
    Ok(Listing { entries, rest: format!("{marker}{rest}") })
}

/// What `keep` makes of each entry, and the text after the first document.
fn read_each<T>(list: List, text: &str, keep: impl Fn(Entry) -> T) -> Result<(Vec<T>, &str), Finding> {
    let mut kept = Vec::new();
    let mut fault = None;
    let mut take = |item: Node| {
        if fault.is_some() {
            return;
        }
        if kept.len() == MOST_ENTRIES {
            fault = Some(too_many_entries(item.line));
            return;
        }
        match entry(list, &item) {
            Ok(entry) => kept.push(keep(entry)),
            Err(finding) => fault = Some(finding),
        }
    };
    let (root, rest) = yaml::read_first_by_item(without_backticks(text), &mut take)?;
    // Anything but a list is a fault too.
    items(list, root.as_ref())?;
    fault.map_or(Ok((kept, rest)), Err)
}

/// Findings for a direct write. Only what the authenticator would drop or misread is an error.
pub fn check(list: List, text: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(unreadable) = check_entries(list, without_backticks(text), &mut findings) {
        findings.push(unreadable);
    }
    name_odd_spaces(text, &mut findings);
    let read_as_meant = |finding: &Finding| matches!(finding.code, Code::WrongList | Code::NodeGroups);
    findings.into_iter().map(|finding| if read_as_meant(&finding) { finding.softened() } else { finding }).collect()
}

/// Fails if the authenticator would lose the whole key.
fn check_entries(list: List, text: &str, findings: &mut Vec<Finding>) -> Result<(), Finding> {
    let text = yaml::respell_for_go(text)?;
    let (root, rest) = yaml::read_first(&text)?;
    if !rest.is_empty()
        && let Err(error) = yaml::read_one(&text)
    {
        let mut finding = Finding::from(error);
        if finding.code != Code::ExtraDocument {
            finding.code = Code::ExtraDocument;
            finding.message.insert_str(0, "the authenticator stops reading before this, which is ");
        }
        findings.push(finding);
    }
    let items = items(list, root.as_ref())?;
    for item in items {
        fields::check(list, Origin::Target, item, findings);
    }
    Ok(items.iter().try_for_each(Node::check_json)?)
}

/// Warnings for the entries that the authenticator reads, but that never count.
pub fn idle_entries(list: List, text: &str) -> Vec<Finding> {
    let Ok(text) = yaml::respell_for_go(text) else { return Vec::new() };
    let (Ok(listing), Ok((Some(root), _))) = (read(list, &text), yaml::read_first(&text)) else { return Vec::new() };
    let table = Table::new(&listing.entries);
    let mut last_positions = HashMap::new();
    for (position, entry) in listing.entries.iter().enumerate() {
        last_positions.insert(entry.label().to_lowercase(), position);
    }
    let finding = |(position, (entry, node)): (usize, (&Arc<Entry>, &Node))| {
        let is_last = last_positions[&entry.label().to_lowercase()] == position;
        let who = quote(entry.label());
        let stripped = Arn::parse(entry.label()).ok().and_then(|arn| arn.without_path());
        let finding = match (table.get(&entry.identity), stripped) {
            (None, Some(stripped)) => Finding::warning(
                Code::RolePath,
                format!("{who} has a role path, so it never matches; add an entry for {stripped}"),
            ),
            (Some(last), None) if !is_last && last.terms != entry.terms => Finding::warning(
                Code::Shadowed,
                format!("{who} has a later, different entry, and only that counts; remove one"),
            ),
            (Some(_), None) if !is_last => Finding::warning(
                Code::Repeated,
                format!("{who} is listed again further down, so removing one entry revokes nothing"),
            ),
            _ => return None,
        };
        Some(finding.line(node.line))
    };
    listing.entries.iter().zip(root.as_list().unwrap_or_default()).enumerate().filter_map(finding).collect()
}

fn entry(list: List, item: &Node) -> Result<Entry, Finding> {
    if list == List::Accounts {
        return Ok(match item.spelling() {
            Some(id) if !item.is_null() => Grant::account(id).written_as(&Node::text(id)),
            _ => item.to_json().map(|_| Grant::account("").written_as(item))?,
        });
    }
    let value = item.to_json()?;
    let groups = field(&value, "groups", Value::as_array).map_or(&[][..], Vec::as_slice);
    let mut grant = Grant {
        list,
        arn: text(&value, list.arn_field()).to_owned(),
        username: text(&value, "username").into(),
        groups: groups.iter().map(|group| group.as_str().unwrap_or_default().into()).collect(),
        sso: false,
        full_arn: None,
    };
    if let Some(sso) = field(&value, "sso", |sso| (list == List::Roles && sso.is_object()).then_some(sso)) {
        grant.sso = grant.arn.is_empty();
        let partition = Some(text(sso, "partition")).filter(|name| !name.is_empty()).unwrap_or("aws");
        // An entry with both a rolearn and sso is dropped.
        grant.arn = if grant.sso {
            fields::sso_pattern(partition, text(sso, "accountid"), text(sso, "permissionsetname"))
        } else {
            String::new()
        };
    }
    Ok(grant.written_as(item))
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    field(object, name, Value::as_str).unwrap_or_default()
}

/// Go matches a field by Unicode case folding, meets keys in sorted order, and skips a value of
/// the wrong type.
fn field<'a, T>(object: &'a Value, name: &str, typed: impl Fn(&'a Value) -> Option<T>) -> Option<T> {
    let fold = |c: char| if c == 'ſ' { 's' } else { c.to_ascii_lowercase() };
    let matching = object.as_object()?.iter().filter(|(key, _)| key.chars().map(fold).eq(name.chars()));
    matching.filter_map(|(key, value)| Some((key, typed(value)?))).max_by_key(|(key, _)| *key).map(|(_, value)| value)
}
