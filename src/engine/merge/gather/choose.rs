//! Gives one fragment the content that it would have if it were alone.

use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;

use crate::access::Tenant;
use crate::api::PolicyMode;
use crate::engine::merge::expiry::{self, Deadline};
use crate::engine::merge::fragment::{Fragment, FragmentState};
use crate::engine::merge::inputs::{GatheredKey, Inputs, Scope};
use crate::finding::{Code, Finding, quote};
use crate::format::{Entry, Merger};

pub fn choose_content(inputs: &Inputs<'_>, key: &GatheredKey<'_>, fragment: &mut Fragment) {
    let now = inputs.snapshot.now;
    let mut deadline = Deadline::check(fragment.object.as_deref(), &fragment.validation, inputs.policy(), now);
    fragment.clashes.append(&mut deadline.findings);
    if let Some(ending) = &mut fragment.ending
        && ending.recorded.is_some_and(|end| end <= now)
    {
        ending.lapsed = fragment.previous.take();
    }

    let has_entries = matches!(key.merger, Merger::Entries(_));
    fragment.content = match fragment.state {
        _ if key.is_frozen || deadline.has_passed => None,
        FragmentState::Revoked => None,
        FragmentState::Released if has_entries => None,
        // Removing the key is how a person gets rid of orphaned text.
        FragmentState::Orphaned if key.present.is_none() => None,
        _ => deadline
            .accepted(&fragment.validation, fragment.previous.as_ref())
            .or_else(|| fragment.last_good(&key.merger)),
    };
    if deadline.at.is_some() || fragment.ending.is_some() {
        note_ending(fragment, &deadline);
    }

    // In a key without entries, only a fragment that has not grown can count as taking something away.
    let only_takes_away = inputs.scope == Scope::Revocations && !has_entries && !fragment.origin.id.is_init();
    if only_takes_away && fragment.growth() > 0 {
        fragment.content = fragment.previous.clone();
    }
    let is_in_order = fragment.is_merged_as_written() && deadline.too_lasting.is_empty();
    if inputs.policy().spec.mode == PolicyMode::Revoke && !is_in_order {
        revoke_forbidden(inputs, key, fragment);
    }
}

fn note_ending(fragment: &mut Fragment, deadline: &Deadline) {
    let ending = fragment.ending.get_or_insert_default();
    ending.annotated = deadline.at;
    ending.is_over = deadline.has_passed || (ending.lapsed.is_some() && fragment.content.is_none());
    if deadline.renews(&fragment.validation) {
        ending.renewed = fragment.validation.content.clone();
    }
}

/// Checks what stays, and not what the fragment says now, so that breaking or deleting it keeps nothing alive.
fn revoke_forbidden(inputs: &Inputs<'_>, key: &GatheredKey<'_>, fragment: &mut Fragment) {
    let (Some(namespace), Some(content)) = (fragment.origin.tenant(), &fragment.content) else { return };
    let tenant = Tenant::new(inputs.policy(), namespace);
    let mut forbidden = HashSet::new();
    let mut identities = Vec::new();
    let mut findings = Vec::new();
    for (entry, line) in &content.entries {
        // A mark names one namespace for a shared entry, which holds the groups of all.
        if fragment.origin.id.is_nameless() && inputs.policy().shares(entry) {
            continue;
        }
        let Some(why) = objection(&tenant, entry, fragment.expires(), inputs.snapshot.now) else { continue };
        forbidden.insert(entry.fingerprint);
        identities.push(entry.identity.clone());
        let message = format!("{} is revoked, because mode is Revoke and {}", quote(entry.label()), why.message);
        findings.push(Finding::error(Code::Revoked, message).line(*line));
    }
    fragment.content = Some(content.filtered(&key.merger, |entry| !forbidden.contains(&entry.fingerprint)));
    fragment.clashes.append(&mut findings);
    identities.sort();
    fragment.revoked_by_policy = identities.into();
}

fn objection(tenant: &Tenant<'_>, entry: &Entry, end: Option<Timestamp>, now: Timestamp) -> Option<Finding> {
    if let Some(first) = tenant.objections(entry).into_iter().next() {
        return Some(first.finding);
    }
    let team = tenant.limiting_team(entry)?;
    let lifetime = team.max_lifetime?;
    if expiry::ends_within(end, lifetime, now) {
        return None;
    }
    Some(expiry::too_lasting(entry.label(), &team.spec.name, lifetime))
}
