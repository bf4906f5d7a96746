//! How long an entry may live, because it needs a team with a `maxLifetime`.
//!
//! An entry can need a team in two ways. Its principal or one of its names may be allowed by no other list. Or a
//! pattern may allow a name that RBAC makes an admin, and only that team lists it in full, which is the consent.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::grant::{Grant, Mapping};
use super::names::{GivenName, MappingPart, NameKind};
use super::rbac::BindingsWithin;
use super::teams::Team;
use super::tenant::{Tenant, name_in_message};
use super::{pattern, template};
use crate::finding::quote;

pub struct TimeLimit {
    pub team: String,
    pub lifetime: Duration,
    /// What needs the team.
    part: MappingPart,
    /// The name for which it needs the team's consent, if that is why. Only an admin's name needs any.
    pub consent: Option<(NameKind, String)>,
}

impl TimeLimit {
    fn of(team: &Team, part: MappingPart, consent: Option<(NameKind, String)>) -> Option<Self> {
        Some(Self { team: team.spec.name.clone(), lifetime: team.max_lifetime?, part, consent })
    }

    /// `strong` is absent where names are not checked against RBAC, and no consent is needed then.
    pub fn counts(&self, strong: Option<&BindingsWithin<'_>>) -> bool {
        let Some((kind, name)) = &self.consent else { return true };
        strong.is_some_and(|strong| strong.makes_admin(*kind, name))
    }

    pub fn allows(&self, now: Timestamp, end: Option<Timestamp>) -> bool {
        end.is_some_and(|end| now.duration_until(end).as_secs_f64() <= self.lifetime.as_secs_f64())
    }

    pub fn describe(&self, grant: &Grant) -> String {
        let what = match grant.names().find(|name| name.part == self.part) {
            Some(name) => name_in_message(&name, grant),
            None => quote(&grant.arn),
        };
        let lifetime = humantime::format_duration(self.lifetime);
        format!("{what} needs the team {}, so the fragment must expire within {lifetime}", quote(&self.team))
    }
}

impl Tenant<'_> {
    /// The mapping must keep to each of these that counts. A part that no team of this namespace would allow has none.
    pub fn time_limits(&self, mapping: &impl Mapping) -> Vec<TimeLimit> {
        let mut limits = Vec::new();
        let Some(grant) = mapping.grant() else { return limits };
        if self.teams.iter().all(|team| team.max_lifetime.is_none()) {
            return limits;
        }
        let identity = mapping.identity();
        if let Some(team) = self.team_needed_for(|tenant| tenant.check_arn(mapping, grant).is_empty()) {
            limits.extend(TimeLimit::of(team, MappingPart::Arn, None));
        }
        for name in grant.names() {
            if let Some(team) = self.team_needed_for(|tenant| tenant.check_name(&name, identity, grant).is_none()) {
                limits.extend(TimeLimit::of(team, name.part, None));
            }
            limits.extend(self.timed_consents(&name, identity));
        }
        limits
    }

    /// The longest lifetime among its teams that have one and list the principal. For so long it may add to any
    /// namespace's mapping of that principal.
    pub fn lifetime_for(&self, identity: &str) -> Option<Duration> {
        let listing = self.teams.iter().filter(|team| team.arns.has(identity, self.namespace));
        listing.filter_map(|team| team.max_lifetime).max()
    }

    /// The most lenient team with a `maxLifetime` that makes a check pass, if it does not pass without any.
    fn team_needed_for(&self, passes: impl Fn(&Self) -> bool) -> Option<&Team> {
        let lasting = self.teams.iter().take_while(|team| team.max_lifetime.is_none()).count();
        for count in lasting..=self.teams.len() {
            let with_fewer_teams = Self { teams: self.teams[..count].to_vec(), ..*self };
            if passes(&with_fewer_teams) {
                return (count > lasting).then(|| self.teams[count - 1]);
            }
        }
        None
    }

    /// For each name that `name` can be, and that only teams with a `maxLifetime` list in full.
    fn timed_consents(&self, name: &GivenName<'_>, identity: &str) -> Vec<TimeLimit> {
        let mut limits = Vec::new();
        let mut consented: Vec<&String> = self.allowed(name.kind).unwrap_or_default().iter().collect();
        // The most lenient teams come first, so the first to list a name is the one that counts.
        for team in self.teams.iter().filter(|team| team.gives_names_to(identity, self.namespace)) {
            for listed in team.names(name.kind) {
                let is_meant = pattern::is_plain(listed) && template::could_be(&name.outline, listed);
                if is_meant && !consented.contains(&listed) {
                    consented.push(listed);
                    limits.extend(TimeLimit::of(team, name.part, Some((name.kind, listed.clone()))));
                }
            }
        }
        limits
    }
}
