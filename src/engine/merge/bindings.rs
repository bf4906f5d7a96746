//! The third stage: checks tenants' names against RBAC, and holds back the new mappings that it refuses.
//!
//! Anyone can bind another team's group. So a binding never takes a live entry away, and never holds back
//! more of a fragment than the one principal that is being given a new name.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::fragment::Fragment;
use super::inputs::Inputs;
use crate::access::{GivenName, Grant, Tenant};
use crate::engine::fragment::Content;
use crate::engine::model::{Rules, Snapshot};
use crate::finding::{Code, Finding, LISTED, any_error, keep_first, quote};
use crate::format::{EntryFormat, Merger};

pub fn check_bindings(inputs: &Inputs<'_>, mut fragments: Vec<Fragment>) -> Vec<Fragment> {
    let rules = &inputs.target.rules;
    if !rules.checks_bindings() {
        return fragments;
    }
    for (position, Checked { mut findings, refused }) in check_all(inputs, &fragments) {
        let fragment = &mut fragments[position];
        keep_first(&mut findings, LISTED);
        fragment.clashes.append(&mut findings);
        if let Some(Merger::Entries(format)) = rules.keys.get(&fragment.origin.key).map(|key| &key.merger)
            && !refused.is_empty()
        {
            hold_back(fragment, &**format, &refused);
        }
    }
    fragments
}

#[derive(Default)]
struct Checked {
    findings: Vec<Finding>,
    /// By identity.
    refused: HashSet<Arc<str>>,
}

/// The fragments that have findings, by position.
fn check_all(inputs: &Inputs<'_>, fragments: &[Fragment]) -> Vec<(usize, Checked)> {
    let live = LazyCell::new(|| live_grants(fragments));
    let strong = inputs.policy().strong_bindings(&inputs.snapshot.rbac);
    let mut all = Vec::new();
    for (position, fragment) in fragments.iter().enumerate() {
        let (Some(namespace), Some(content)) = (fragment.origin.tenant(), &fragment.content) else { continue };
        let tenant = Tenant::new(inputs.policy(), namespace);
        let mut checked = Checked::default();
        for (entry, line) in &content.entries {
            let Some(grant) = &entry.grant else { continue };
            let is_live = |name: &GivenName<'_>| {
                let own = live.get(&(&**namespace, &*entry.identity));
                own.into_iter().flatten().any(|grant| grant.gives(name))
            };
            let findings = tenant.check_bindings(&strong, grant, is_live);
            if any_error(&findings) {
                checked.refused.insert(entry.identity.clone());
            }
            checked.findings.extend(findings.into_iter().map(|finding| finding.line(*line)));
        }
        if !checked.findings.is_empty() {
            all.push((position, checked));
        }
    }
    all
}

/// By namespace and identity. It is the namespace that counts, so that a fragment can be renamed.
fn live_grants(fragments: &[Fragment]) -> HashMap<(&str, &str), Vec<&Grant>> {
    let mut live: HashMap<_, Vec<_>> = HashMap::new();
    for fragment in fragments {
        for (entry, _) in fragment.previous.iter().flat_map(|content| &content.entries) {
            live.entry((&**fragment.origin.namespace(), &*entry.identity)).or_default().extend(&entry.grant);
        }
    }
    live
}

/// Leaves each refused principal with what it had from this fragment.
fn hold_back(fragment: &mut Fragment, format: &dyn EntryFormat, refused: &HashSet<Arc<str>>) {
    let entries = |content: &Option<Arc<Content>>, is_refused: bool| -> Vec<_> {
        let all = content.iter().flat_map(|content| &content.entries);
        all.filter(|(entry, _)| refused.contains(&entry.identity) == is_refused).cloned().collect()
    };
    let old = entries(&fragment.previous, true);
    let keeps_nothing_old = old.is_empty();
    let content = Arc::new(Content::of_entries(format, [entries(&fragment.content, false), old].concat()));

    // What is only a part of the present text is renewed with it.
    if let Some(ending) = &mut fragment.ending
        && keeps_nothing_old
        && ending.renewed.as_ref().map(Arc::as_ptr) == fragment.content.as_ref().map(Arc::as_ptr)
    {
        ending.renewed = Some(content.clone());
    }
    fragment.content = Some(content);
}

/// Says so if tenants' names cannot be checked against all roles and bindings.
pub fn unread_bindings(snapshot: &Snapshot, rules: &Rules) -> Option<Finding> {
    if !rules.checks_bindings() {
        return None;
    }
    if let Some(why) = snapshot.rbac_failure() {
        let message = format!(
            "roles or bindings cannot be read, so tenants' names are not checked against all of them; give mergegate the right to list and watch them, or set bindings: Ignore ({why})"
        );
        return Some(Finding::warning(Code::BindingsUnread, message));
    }
    let first = snapshot.rbac.unread().next()?;
    let message = format!(
        "the namespace {} has more RoleBindings than are held for it, so other tenants may join the groups that the rest bind; delete some, and create {} again",
        first.namespace,
        quote(&first.name)
    );
    Some(Finding::warning(Code::BindingsUnread, message))
}
