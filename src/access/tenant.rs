//! What the policy lets one tenant namespace grant: the rules for all tenants, the lists and the teams.

use super::arn::{self, Arn, Principal};
use super::grant::{Grant, List, Mapping, RESERVED_PREFIXES};
use super::names::{GivenName, MappingPart, NameKind};
use super::policy::Policy;
use super::teams::Team;
use super::{pattern, permission_set, template};
use crate::api::PolicyMode;
use crate::finding::{Code, Finding, MOST_FOUND, cut, quote};

const ASK: &str = "ask a cluster admin to add it from a trusted namespace";
const FIX_TEMPLATE: &str = "put a prefix of your own before the template";

pub struct Tenant<'a> {
    pub(super) policy: &'a Policy,
    pub(super) namespace: &'a str,
    /// Those that let an entry live longest come first.
    pub(super) teams: Vec<&'a Team>,
}

/// Why a tenant may not have a mapping.
pub struct Objection {
    pub part: MappingPart,
    pub finding: Finding,
}

impl Objection {
    fn new(part: MappingPart, code: Code, message: String) -> Self {
        Self { part, finding: Finding::error(code, message) }
    }
}

impl<'a> Tenant<'a> {
    pub fn new(policy: &'a Policy, namespace: &'a str) -> Self {
        Self { policy, namespace, teams: policy.teams.of_namespace(namespace) }
    }

    /// Every objection as an error, whatever the policy's `mode`. A mapping that `has_end` needs no username, since
    /// without one it only adds to another.
    pub fn objections(&self, mapping: &impl Mapping, has_end: bool) -> Vec<Objection> {
        let Some(grant) = mapping.grant() else { return Vec::new() };
        let who = || quote(&grant.arn);
        if let Some(what) = trusted_only(grant) {
            let message = format!("{}: only a trusted namespace may {what}; map single roles instead, or {ASK}", who());
            return vec![Objection::new(MappingPart::Whole, Code::TrustedOnly, message)];
        }

        let is_shared = self.policy.shares(mapping);
        let mut objections = self.check_arn(mapping, grant);
        for name in grant.names() {
            if objections.len() > MOST_FOUND {
                break;
            }
            if is_shared && name.kind == NameKind::User {
                let message =
                    format!("{} is in sharedArns, so a trusted fragment gives its username; leave it out", who());
                objections.push(Objection::new(name.part, Code::SharedUsername, message));
            } else {
                objections.extend(self.check_name(&name, mapping.identity(), grant));
            }
        }
        if !is_shared && !has_end && grant.username.is_empty() && self.allowed(NameKind::User).is_some() {
            let choices = self.name_choices(NameKind::User);
            let message = format!("{} has no username, and allowedUsernames requires one; {choices}", who());
            objections.push(Objection::new(MappingPart::Whole, Code::UsernameNotAllowed, message));
        }
        objections
    }

    /// Whether it may map this principal at all, to whatever names.
    pub fn may_map(&self, mapping: &impl Mapping) -> bool {
        let Some(grant) = mapping.grant() else { return true };
        self.policy.spec.mode == PolicyMode::Audit || self.check_arn(mapping, grant).is_empty()
    }

    pub(super) fn check_arn(&self, mapping: &impl Mapping, grant: &Grant) -> Vec<Objection> {
        let mut objections = Vec::new();
        let is_shared = self.policy.shares(mapping);
        if !is_shared || !self.policy.shares_in_its_account(mapping) {
            objections.extend(self.check_account(grant));
        }
        if !is_shared {
            objections.extend(self.check_principal(mapping.identity(), grant));
        }
        objections
    }

    fn check_account(&self, grant: &Grant) -> Option<Objection> {
        let allowed = self.policy.spec.allowed_accounts.as_ref()?;
        if permission_set::is_stand_in(&grant.arn) {
            return None;
        }
        let account = arn::account(&grant.arn);
        let has_it = |list: &[String]| pattern::any_matches(list, self.namespace, account);
        if has_it(allowed) || self.teams.iter().any(|team| has_it(&team.spec.accounts)) {
            return None;
        }
        let choices = self.choices(allowed, |team| team.spec.accounts.clone());
        let message = format!("the account of {} is not in allowedAccounts; {choices}", quote(&grant.arn));
        Some(Objection::new(MappingPart::Arn, Code::AccountNotAllowed, message))
    }

    fn check_principal(&self, identity: &str, grant: &Grant) -> Option<Objection> {
        if self.teams.iter().any(|team| team.arns.has(identity, self.namespace)) {
            return None;
        }
        if let Some(other) = self.policy.teams.reserving_principal(identity).find(|team| !self.is_in(team)) {
            let message = format!(
                "{} is reserved for the team {}; map a role of your own",
                quote(&grant.arn),
                quote(&other.spec.name)
            );
            return Some(Objection::new(MappingPart::Arn, Code::TeamName, message));
        }
        if self.policy.allowed_arns.as_ref()?.has(identity, self.namespace) {
            return None;
        }
        let choices = self
            .choices(self.policy.spec.allowed_arns.as_deref().unwrap_or_default(), |team| team.principals().collect());
        let message = format!("{} is not in allowedArns; {choices}", quote(&grant.arn));
        Some(Objection::new(MappingPart::Arn, Code::ArnNotAllowed, message))
    }

    /// `identity` is that of the principal that is given the name.
    pub(super) fn check_name(&self, name: &GivenName<'_>, identity: &str, grant: &Grant) -> Option<Objection> {
        if let Some(prefix) = RESERVED_PREFIXES.iter().find(|prefix| template::could_begin(&name.outline, prefix)) {
            let verb =
                if name.text.starts_with(prefix) { "begins" } else { "could begin, once its templates are filled in," };
            let message = format!(
                "{} {verb} with {prefix:?}, which tenants may not use; choose another, or {ASK}",
                name_in_message(name, grant)
            );
            return Some(Objection::new(name.part, Code::ReservedName, message));
        }

        let covers = |list: &[String]| pattern::any_matches(list, self.namespace, &name.outline);
        let is_ours = |team: &Team| self.is_in(team) && team.gives_names_to(identity, self.namespace);
        if self.teams.iter().any(|team| covers(team.names(name.kind)) && is_ours(team)) {
            return self.keeping_for_others(name, identity).map(|team| self.reserved(name, grant, team));
        }
        let is_allowed = self.allowed(name.kind).is_none_or(covers);
        // A loose template could expand to some team's name by chance. Naming that team would not help its writer.
        if !is_allowed && name.is_templated() && !self.teams.iter().any(|team| covers(team.names(name.kind))) {
            return Some(self.not_allowed(name, grant));
        }
        if let Some(team) = self.policy.teams.reserving_name(name).find(|team| !is_ours(team)) {
            return Some(self.reserved(name, grant, team));
        }
        (!is_allowed).then(|| self.not_allowed(name, grant))
    }

    /// A team of this namespace that lists the name in full, and only for other principals. Another team's pattern
    /// does not lift that, or those principals would be the only ones with a time limit.
    fn keeping_for_others(&self, name: &GivenName<'_>, identity: &str) -> Option<&'a Team> {
        for team in self.teams.iter().filter(|team| !team.gives_names_to(identity, self.namespace)) {
            for listed in team.names(name.kind).iter().filter(|listed| pattern::is_plain(listed)) {
                if template::could_be(&name.outline, listed) && !self.has_consent(name.kind, listed, identity) {
                    return Some(team);
                }
            }
        }
        None
    }

    fn not_allowed(&self, name: &GivenName<'_>, grant: &Grant) -> Objection {
        let (code, list) = match name.kind {
            NameKind::User => (Code::UsernameNotAllowed, "allowedUsernames"),
            NameKind::Group => (Code::GroupNotAllowed, "allowedGroups"),
        };
        let what = name_in_message(name, grant);
        let choices = self.name_choices(name.kind);
        let message = if name.is_templated() {
            format!("{FIX_TEMPLATE}: {what} can expand to a name that is not in {list}; {choices}")
        } else {
            format!("{what} is not in {list}; {choices}")
        };
        Objection::new(name.part, code, message)
    }

    fn reserved(&self, name: &GivenName<'_>, grant: &Grant, team: &Team) -> Objection {
        let what = name_in_message(name, grant);
        let team_name = quote(&team.spec.name);
        let message = if self.is_in(team) {
            let principals =
                cut(&Vec::from_iter(team.principals()).join(", ").replace(pattern::NAMESPACE, self.namespace), 300);
            format!("{what} is only for the principals of the team {team_name}; give it to one of {principals}")
        } else if name.is_templated() {
            format!("{FIX_TEMPLATE}: {what} can expand to a name that is reserved for the team {team_name}")
        } else {
            format!("{what} is reserved for the team {team_name}; choose another")
        };
        Objection::new(name.part, Code::TeamName, message)
    }

    /// Whether the policy lists this very name for this tenant, and for the principal with this identity.
    pub(super) fn has_consent(&self, kind: NameKind, name: &str, identity: &str) -> bool {
        let teams = self.teams.iter().filter(|team| team.gives_names_to(identity, self.namespace));
        let mut listed = self.allowed(kind).unwrap_or_default().iter().chain(teams.flat_map(|team| team.names(kind)));
        pattern::is_plain(name) && listed.any(|pattern| pattern == name)
    }

    fn is_in(&self, team: &Team) -> bool {
        self.teams.iter().any(|own| own.position == team.position)
    }

    /// The list for all tenants. `None` allows every name.
    pub(super) fn allowed(&self, kind: NameKind) -> Option<&'a [String]> {
        match kind {
            NameKind::User => self.policy.spec.allowed_usernames.as_deref(),
            NameKind::Group => self.policy.spec.allowed_groups.as_deref(),
        }
    }

    fn name_choices(&self, kind: NameKind) -> String {
        self.choices(self.allowed(kind).unwrap_or_default(), |team| team.names(kind).to_vec())
    }

    /// What this namespace may use, from the list for all tenants and the same list of each of its teams.
    fn choices(&self, for_all: &[String], of_team: impl Fn(&Team) -> Vec<String>) -> String {
        let patterns = for_all.iter().cloned().chain(self.teams.iter().flat_map(|team| of_team(team)));
        let mut choices = Vec::new();
        for pattern in patterns.take(100) {
            let choice = pattern.replace(pattern::NAMESPACE, self.namespace);
            if !choices.contains(&choice) {
                choices.push(choice);
            }
        }
        if choices.is_empty() {
            return "this namespace may use none, so ask a cluster admin to list this one for its team".to_owned();
        }
        format!("this namespace may use {}", cut(&choices.join(", "), 300))
    }
}

/// How a message about a name begins.
pub(super) fn name_in_message(name: &GivenName<'_>, grant: &Grant) -> String {
    format!("the {} {} for {}", name.kind.noun(), quote(name.text), quote(&grant.arn))
}

fn trusted_only(grant: &Grant) -> Option<&'static str> {
    if grant.list == List::Accounts {
        Some("use mapAccounts")
    } else if grant.sso {
        Some("use sso")
    } else {
        (grant.list == List::Users && Arn::parse(&grant.arn).is_ok_and(|arn| arn.principal == Principal::Root))
            .then_some("map an account root")
    }
}
