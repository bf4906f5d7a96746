//! When a fragment ends.
//!
//! A fragment that is merged as it is written ends when its annotation says. Whatever else stays of it ends at
//! the earlier of that and the time in the record, so no fault and no edit past the webhook prolongs anything.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::access::Policy;
use crate::api;
use crate::engine::fragment::{Content, Validation};
use crate::finding::{Code, Finding, LISTED, quote};
use crate::format::Fingerprint;
use crate::k8s::Object;

/// How long before the end people are warned of it.
pub const NOTICE: SignedDuration = SignedDuration::from_hours(1);

/// What the annotation on a fragment means at one moment.
#[derive(Default)]
pub struct Deadline {
    /// Absent if there is no annotation, or it cannot be read.
    pub at: Option<Timestamp>,
    pub is_unreadable: bool,
    pub has_passed: bool,
    /// The entries that would outlast their team's `maxLifetime`.
    pub too_lasting: Vec<Fingerprint>,
    pub findings: Vec<Finding>,
}

impl Deadline {
    pub fn check(object: Option<&Object>, validation: &Validation, policy: &Policy, now: Timestamp) -> Self {
        let mut deadline = Self::default();
        if let Some(text) = object.and_then(|object| object.meta.annotations.get(api::EXPIRES)) {
            let Ok(at) = text.trim().parse::<Timestamp>() else {
                return Self { is_unreadable: true, findings: vec![unreadable(text)], ..deadline };
            };
            deadline.at = Some(at);
            if at <= now {
                let finding = Finding::warning(Code::Expired, format!("it expired at {at}, and gives nothing"));
                return Self { has_passed: true, findings: vec![finding], ..deadline };
            }
        }

        for timed in validation.timed.iter().filter(|timed| !ends_within(deadline.at, timed.max_lifetime, now)) {
            let finding =
                policy.staged(too_lasting(timed.entry.label(), &timed.team, timed.max_lifetime).line(timed.line));
            if finding.is_error() {
                deadline.too_lasting.push(timed.entry.fingerprint);
            }
            if deadline.findings.len() < LISTED {
                deadline.findings.push(finding);
            }
        }
        deadline
    }

    /// The content to merge in place of `previous`, if the fragment's present text can be merged.
    pub fn accepted(&self, validation: &Validation, previous: Option<&Arc<Content>>) -> Option<Arc<Content>> {
        if self.is_unreadable { None } else { validation.accepted(previous, &self.too_lasting) }
    }

    /// Whether this deadline replaces the recorded one, even if it is later or there is none.
    pub fn renews(&self, validation: &Validation) -> bool {
        let is_faultless = validation.content.is_some() && validation.forbidden.is_empty();
        is_faultless && !self.is_unreadable && self.too_lasting.is_empty()
    }
}

pub fn ends_within(end: Option<Timestamp>, lifetime: Duration, now: Timestamp) -> bool {
    end.is_some_and(|end| now.duration_until(end).as_secs_f64() <= lifetime.as_secs_f64())
}

pub fn too_lasting(principal: &str, team: &str, lifetime: Duration) -> Finding {
    let message = format!(
        "{} needs the team {}, so the fragment must expire within {}; set the annotation {} to such a time",
        quote(principal),
        quote(team),
        humantime::format_duration(lifetime),
        api::EXPIRES
    );
    Finding::error(Code::Lifetime, message)
}

fn unreadable(text: &str) -> Finding {
    let date = text.trim().get(..10).filter(|date| date.parse::<k8s_openapi::jiff::civil::Date>().is_ok());
    let example = format!("{}T17:00:00Z", date.unwrap_or("2027-01-08"));
    let message = format!(
        "the annotation {} is {}; give a date, a time and a zone, as in {example:?}",
        api::EXPIRES,
        quote(text)
    );
    Finding::error(Code::InvalidExpiry, message)
}

/// What a merge knows of the end of one fragment.
#[derive(Default)]
pub struct Ending {
    pub annotated: Option<Timestamp>,
    pub recorded: Option<Timestamp>,
    /// The content for which `annotated` alone counts.
    pub renewed: Option<Arc<Content>>,
    /// What was live until `recorded` passed, and is still in the target.
    pub lapsed: Option<Arc<Content>>,
    /// It gives nothing, because its time is up.
    pub is_over: bool,
}

impl Ending {
    pub fn of(&self, content: &Arc<Content>) -> Option<Timestamp> {
        if self.renewed.as_ref().is_some_and(|renewed| Arc::ptr_eq(renewed, content)) {
            return self.annotated;
        }
        self.annotated.into_iter().chain(self.recorded).min()
    }
}
