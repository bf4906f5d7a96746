//! The rules about a fragment's end: its annotation, and the teams whose entries must have one.

use k8s_openapi::jiff::civil::Date;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::hold::{Context, Hold, Judgement};
use super::input::FragmentInput;
use super::rules::forbid;
use crate::access::TimeLimit;
use crate::api::{self, BindingsMode};
use crate::engine::fragment::TimedEntry;
use crate::finding::{Code, Finding, LISTED, quote};
use crate::k8s::Meta;

/// How long before the end people are warned of it.
pub const NOTICE: SignedDuration = SignedDuration::from_hours(1);

/// An end that was meant and cannot be read must not turn into access for good.
pub fn annotation(context: &Context<'_>, input: &FragmentInput) -> Judgement {
    let Some(object) = &input.object else { return Judgement::default() };
    if let Some(finding) = misplaced(&object.meta) {
        return Judgement::hold_text(finding);
    }
    let Some(text) = object.meta.annotations.get(api::EXPIRES) else { return Judgement::default() };
    match input.asked_end() {
        None => Judgement::hold_text(unreadable(text)),
        Some(end) if end <= context.now => {
            Judgement::remark(Finding::warning(Code::Expired, format!("it expired at {end}, and gives nothing")))
        }
        Some(_) => Judgement::default(),
    }
}

fn misplaced(meta: &Meta) -> Option<Finding> {
    let as_annotation = meta.annotations.unknown.iter().find(|name| api::is_meant_as_expires(name));
    let as_label = meta.labels.keys().find(|name| api::is_meant_as_expires(name));
    let message = match (as_annotation, as_label) {
        (Some(name), _) => format!("the annotation {} ends nothing; rename it to {}", quote(name), api::EXPIRES),
        (_, Some(name)) => format!(
            "the label {} ends nothing; remove it, and set the annotation {} to a time such as \"2027-01-08T17:00:00Z\"",
            quote(name),
            api::EXPIRES
        ),
        (None, None) => return None,
    };
    Some(Finding::error(Code::InvalidExpiry, message))
}

fn unreadable(text: &str) -> Finding {
    let date = text.trim().get(..10).filter(|date| date.parse::<Date>().is_ok());
    let example = format!("{}T17:00:00Z", date.unwrap_or("2027-01-08"));
    let message = format!(
        "the annotation {} is {}; give a date, a time and a zone, as in {example:?}",
        api::EXPIRES,
        quote(text)
    );
    Finding::error(Code::InvalidExpiry, message)
}

/// An entry that needs a team with a `maxLifetime` must end within that.
pub fn time_limits(context: &Context<'_>, input: &FragmentInput) -> Judgement {
    let mut judgement = Judgement::default();
    if input.validation.timed.is_empty() {
        return judgement;
    }
    let end = input.asked_end();
    let mut forbidden = Vec::new();
    for timed in &input.validation.timed {
        let mut finding = too_lasting(context, input, timed, end);
        if finding.as_ref().is_some_and(Finding::is_error) {
            forbidden.push(timed.entry.fingerprint);
        } else if may_need_consent(context, timed, end) {
            judgement.holds.push(Hold::Principal(timed.entry.identity.clone()));
            let message = format!("{} waits until roles and bindings can be read", quote(timed.entry.label()));
            finding = Some(Finding::warning(Code::Waiting, message));
        }
        if judgement.findings.len() < LISTED {
            judgement.findings.extend(finding.map(|finding| finding.line(timed.line)));
        }
    }
    judgement.add(forbid(context, input, &forbidden));
    judgement
}

fn too_lasting(
    context: &Context<'_>,
    input: &FragmentInput,
    timed: &TimedEntry,
    end: Option<Timestamp>,
) -> Option<Finding> {
    let shortest = context.broken_limits(&timed.limits, end).min_by_key(|limit| limit.lifetime)?;
    let why = shortest.describe(timed.entry.grant.as_ref()?);
    let mut message = format!("set the annotation {}, or bring it forward: {why}", api::EXPIRES);
    if context.is_said_once
        && let Ok(latest) = context.now.checked_add(shortest.lifetime)
    {
        message += &format!("; \"{latest:.0}\" would pass");
    }
    let finding = Finding::error(Code::Lifetime, message);

    // Even under `mode: Audit`, `bindings: Deny` lets nobody become an admin for longer than the team allows.
    let is_for_an_admin = context.broken_limits(&timed.limits, end).any(|limit| limit.consent.is_some());
    let is_live_for_good = input.recorded_end.is_none() && input.has_recorded(&timed.entry);
    if context.policy().spec.bindings == BindingsMode::Deny && is_for_an_admin && !is_live_for_good {
        return Some(finding);
    }
    Some(context.policy().staged(finding))
}

/// Whether the entry would be too lasting if one of its names turned out to be an admin's, which cannot be told yet.
fn may_need_consent(context: &Context<'_>, timed: &TimedEntry, end: Option<Timestamp>) -> bool {
    let is_in_doubt = |limit: &TimeLimit| limit.consent.is_some() && !limit.allows(context.now, end);
    context.strong_bindings.is_some()
        && timed.limits.iter().any(is_in_doubt)
        && (context.snapshot.awaits_rbac() || context.snapshot.rbac_outage().is_some())
}
