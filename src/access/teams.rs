//! The teams of a policy: which ones a namespace is in, and which one has reserved a name.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::names::{GivenName, NameKind};
use super::pattern::{self, Principals};
use super::prefix_index::PrefixIndex;
use super::{permission_set, template};
use crate::api::TeamSpec;

/// How much text the patterns with `{namespace}` may come to, once each is written out for each of its team's namespaces.
const MOST_WRITTEN_OUT: usize = 1 << 20;

pub struct Team {
    /// Where it is in the policy. Names can be repeated in a policy that got past the webhook.
    pub position: usize,
    pub spec: TeamSpec,
    pub arns: Principals,
    pub max_lifetime: Option<Duration>,
}

impl Team {
    pub fn names(&self, kind: NameKind) -> &[String] {
        match kind {
            NameKind::User => &self.spec.usernames,
            NameKind::Group => &self.spec.groups,
        }
    }

    /// A team with a `maxLifetime` that lists principals gives its names to those alone.
    pub fn gives_names_to(&self, identity: &str, namespace: &str) -> bool {
        self.max_lifetime.is_none() || self.arns.is_empty() || self.arns.has(identity, namespace)
    }

    /// Its principals, as a message lists them.
    pub fn principals(&self) -> impl Iterator<Item = String> {
        let by_name = self.spec.permission_sets.iter().map(|name| format!("permissionSet: {name}"));
        self.spec.arns.iter().cloned().chain(by_name)
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        pattern::any_matches(&self.spec.namespaces, "", namespace)
    }
}

/// A pattern without `{namespace}`, and the position of the team that lists it.
struct Reservation {
    pattern: String,
    team: usize,
}

#[derive(Default)]
pub struct Teams {
    teams: Vec<Team>,
    namespaces: PrefixIndex<Reservation>,
    /// Most ARN patterns begin alike, so these go by the start of the role's or user's name.
    arns: PrefixIndex<Reservation>,
    /// The positions of the teams that list each name, which is in lower case.
    permission_sets: HashMap<String, Vec<usize>>,
    groups: PrefixIndex<Reservation>,
    usernames: PrefixIndex<Reservation>,
}

impl Teams {
    pub fn new(specs: &[TeamSpec]) -> Self {
        let is_too_large = is_too_large(specs);
        let mut teams = Self::default();
        for (team, spec) in specs.iter().enumerate() {
            // Reserving too much is the safe way to fail, and the policy's own check has said so.
            let any = ["*".to_owned()];
            let namespaces = if is_too_large { &any[..] } else { &spec.namespaces };
            let arns: Vec<_> = spec.arns.iter().map(|arn| pattern::as_identity(arn)).collect();
            for pattern in written_out(&arns, namespaces) {
                let start = pattern::fixed_start(resource_of(&pattern)).to_owned();
                teams.arns.insert(&start, Reservation { pattern, team });
            }
            for name in &spec.permission_sets {
                teams.permission_sets.entry(name.to_lowercase()).or_default().push(team);
            }
            let lists = [
                (&mut teams.namespaces, &spec.namespaces),
                (&mut teams.groups, &spec.groups),
                (&mut teams.usernames, &spec.usernames),
            ];
            for (index, patterns) in lists {
                for pattern in written_out(patterns, namespaces) {
                    let start = pattern::fixed_start(&pattern).to_owned();
                    index.insert(&start, Reservation { pattern, team });
                }
            }
            // A lifetime that cannot be read lets nothing live.
            let max_lifetime = spec.max_lifetime.as_deref().map(|text| parse_lifetime(text).unwrap_or_default());
            teams.teams.push(Team {
                position: team,
                spec: spec.clone(),
                arns: Principals::new(&spec.arns).with_permission_sets(&spec.permission_sets),
                max_lifetime,
            });
        }
        teams
    }

    pub fn all(&self) -> &[Team] {
        &self.teams
    }

    /// The teams that a namespace is in, those that let an entry live longest first.
    pub fn of_namespace(&self, namespace: &str) -> Vec<&Team> {
        let listed = self.namespaces.at_start_of(namespace).filter(|own| pattern::matches(&own.pattern, namespace));
        let mut teams = Vec::new();
        for own in listed {
            teams.push(&self.teams[own.team]);
        }
        teams.sort_by_key(|team| (Reverse(team.max_lifetime.unwrap_or(Duration::MAX)), team.position));
        teams.dedup_by_key(|team| team.position);
        teams
    }

    /// The teams that list this principal, or could if it is a stand-in.
    pub fn reserving_principal<'a>(&'a self, identity: &str) -> impl Iterator<Item = &'a Team> {
        let resource = resource_of(identity);
        let is_stand_in = permission_set::is_stand_in(identity);
        let longer = is_stand_in.then(|| self.arns.beyond(resource.trim_end_matches('?')));
        let matches = if is_stand_in { pattern::matches_some_suffix } else { pattern::matches };
        let candidates = self.arns.at_start_of(resource).chain(longer.into_iter().flatten());
        let by_arn = candidates.filter(move |own| matches(&own.pattern, identity)).map(|own| own.team);
        let name = if self.permission_sets.is_empty() { None } else { permission_set::of_role(identity) };
        let by_name = name.and_then(|name| self.permission_sets.get(name)).into_iter().flatten().copied();
        by_arn.chain(by_name).map(|team| &self.teams[team])
    }

    /// The teams that list a name which `name` is, or could expand to.
    pub fn reserving_name<'a>(&'a self, name: &GivenName<'_>) -> impl Iterator<Item = &'a Team> {
        let index = match name.kind {
            NameKind::User => &self.usernames,
            NameKind::Group => &self.groups,
        };
        let start = template::fixed_start(&name.outline);
        let longer = name.is_templated().then(|| index.beyond(start));
        let candidates = index.at_start_of(start).chain(longer.into_iter().flatten());
        candidates.filter(|own| template::could_match(&name.outline, &own.pattern)).map(|own| &self.teams[own.team])
    }
}

pub fn parse_lifetime(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|lifetime| !lifetime.is_zero())
}

pub fn is_too_large(specs: &[TeamSpec]) -> bool {
    let mut bytes: usize = 0;
    for spec in specs {
        let namespaces: usize = spec.namespaces.iter().map(String::len).sum();
        for pattern in spec.arns.iter().chain(&spec.groups).chain(&spec.usernames).chain(&spec.namespaces) {
            let uses = pattern.to_lowercase().matches(pattern::NAMESPACE).count();
            if uses > 0 {
                bytes = bytes.saturating_add(pattern.len() * spec.namespaces.len() + uses * namespaces);
            }
        }
    }
    bytes > MOST_WRITTEN_OUT
}

fn written_out(patterns: &[String], namespaces: &[String]) -> Vec<String> {
    let mut all = Vec::new();
    for pattern in patterns {
        if pattern.contains(pattern::NAMESPACE) {
            all.extend(namespaces.iter().map(|namespace| pattern.replace(pattern::NAMESPACE, namespace)));
        } else {
            all.push(pattern.clone());
        }
    }
    all
}

/// From `:role/` or `:user/` on, or nothing if it has neither.
fn resource_of(arn: &str) -> &str {
    for start in memchr::memchr_iter(b':', arn.as_bytes()) {
        let rest = &arn[start..];
        if rest.starts_with(":role/") || rest.starts_with(":user/") {
            return rest;
        }
    }
    ""
}
