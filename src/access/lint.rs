//! Finds the items of a policy that match nothing, or more than was meant.
//!
//! Admission denies a new one that has an error. One that is stored keeps its effect, and is reported.

use std::collections::HashSet;

use super::arn::{self, Arn};
use super::arn_pattern::{can_match_a_principal, matches_only_by_chance};
use super::grant::RESERVED_PREFIXES;
use super::names::{GivenName, NameKind};
use super::policy::Policy;
use super::teams::{self, parse_lifetime};
use super::{pattern, permission_set, template};
use crate::api::{BindingsMode, PolicyMode, PolicySpec};
use crate::finding::{Code, Finding, is_full, quote};
use crate::k8s::{Place, name};

/// `has_mappings` says whether any key of the MergeTarget has an aws-auth format.
pub fn check_spec(spec: &PolicySpec, compiled: &Policy, has_mappings: bool, place: &Place) -> Vec<Finding> {
    let mut lint = Lint { place, findings: Vec::new() };
    lint.each("trustedNamespaces", spec.trusted_namespaces.iter().flatten(), namespace);
    lint.each("allowedAccounts", spec.allowed_accounts.iter().flatten(), account);
    lint.each("allowedGroups", spec.allowed_groups.iter().flatten(), name_pattern);
    lint.each("allowedUsernames", spec.allowed_usernames.iter().flatten(), name_pattern);
    lint.each("allowedArns", spec.allowed_arns.iter().flatten(), allowed_principal);
    // In another format it names entries that are no principals.
    lint.each("adoptArns", &spec.adopt_arns, if has_mappings { principal } else { name_pattern });
    lint.each("sharedArns", &spec.shared_arns, principal_for_all);
    lint.each("protectedArns", &spec.protected_arns, principal_for_all);
    lint.each("deniedArns", &spec.denied_arns, denied_principal);
    if has_mappings && spec.mode == PolicyMode::Audit {
        let message = "under Audit any tenant may map what the lists and teams forbid, and Enforce does not take that away; use Enforce, unless tenants could already write anything";
        lint.add("mode", Finding::warning(Code::OpenPolicy, message));
    }
    if has_mappings && spec.bindings == BindingsMode::Ignore {
        lint.unlimited_names(compiled);
    }

    let mut names = HashSet::new();
    for (position, team) in spec.teams.iter().enumerate() {
        let field = |name: &str| format!("teams[{position}].{name}");
        if team.name.is_empty() || !names.insert(&team.name) {
            lint.add(&field("name"), Finding::error(Code::InvalidSpec, "each team needs a name of its own"));
        }
        if team.namespaces.is_empty() {
            let message = "the team has no namespace, so no tenant may use what it lists";
            lint.add(&field("namespaces"), Finding::warning(Code::NoEffect, message));
        }
        lint.each(&field("namespaces"), &team.namespaces, namespace);
        lint.each(&field("accounts"), &team.accounts, account);
        lint.each(&field("arns"), &team.arns, allowed_principal);
        lint.each(&field("permissionSets"), &team.permission_sets, permission_set_name);
        lint.each(&field("groups"), &team.groups, team_name_pattern);
        lint.each(&field("usernames"), &team.usernames, team_name_pattern);
        lint.each(&field("maxLifetime"), &team.max_lifetime, lifetime);
    }
    if teams::is_too_large(&spec.teams) {
        let message = "written out for each namespace, the patterns with {namespace} take over 1 MiB; move them to the allowed lists";
        lint.add("teams", Finding::error(Code::InvalidSpec, message));
    }
    lint.findings
}

struct Lint<'a> {
    place: &'a Place,
    findings: Vec<Finding>,
}

impl Lint<'_> {
    fn add(&mut self, field: &str, finding: Finding) {
        if !is_full(&mut self.findings) {
            self.findings.push(finding.at(&self.place.key(format!("spec.policy.{field}"))));
        }
    }

    /// Where bindings are ignored no name needs consent, so another team's pattern lifts a `maxLifetime`.
    fn unlimited_names(&mut self, policy: &Policy) {
        for timed in policy.teams.all().iter().filter(|team| team.max_lifetime.is_some()) {
            for kind in [NameKind::Group, NameKind::User] {
                for listed in timed.names(kind).iter().filter(|listed| pattern::is_plain(listed)) {
                    let name = GivenName::plain(kind, listed);
                    let mut others = policy.teams.reserving_name(&name);
                    let Some(other) = others.find(|other| other.max_lifetime.is_none()) else { continue };
                    let message = format!(
                        "with bindings: Ignore, the team {} can give {} for good; narrow its list, or check bindings",
                        quote(&other.spec.name),
                        quote(listed)
                    );
                    let field = format!("teams[{}].maxLifetime", timed.position);
                    self.add(&field, Finding::warning(Code::NoEffect, message));
                }
            }
        }
    }

    fn each<'a>(
        &mut self,
        field: &str,
        items: impl IntoIterator<Item = &'a String>,
        check: fn(&str) -> Option<Finding>,
    ) {
        for finding in items.into_iter().filter_map(|item| check(item)) {
            self.add(field, finding);
        }
    }
}

fn invalid(item: &str, why: &str) -> Option<Finding> {
    Some(Finding::error(Code::InvalidSpec, format!("{}: {why}", quote(item))))
}

fn namespace(item: &str) -> Option<Finding> {
    if name::is_namespace(&item.replace('*', "a")) { None } else { invalid(item, "not a namespace's name") }
}

fn account(item: &str) -> Option<Finding> {
    if arn::is_account(item) || item.contains('*') { None } else { invalid(item, "an account ID is 12 digits") }
}

fn lifetime(item: &str) -> Option<Finding> {
    if parse_lifetime(item).is_some() { None } else { invalid(item, "not a length of time; write 90m, 8h or 30d") }
}

fn name_pattern(item: &str) -> Option<Finding> {
    if item.replace(pattern::NAMESPACE, "").contains(['{', '}', template::HOLE]) {
        return invalid(item, "a pattern knows only * and {namespace}; write * where a template stands");
    }
    if reaches_other_namespaces(item) {
        let message = format!(
            "{} lets the namespace team-a use the names of team-a-b or of b-team-a; between {{namespace}} and *, put a character that no namespace holds, such as . or :",
            quote(item)
        );
        return Some(Finding::warning(Code::OpenPolicy, message));
    }
    None
}

/// Whether only characters that a namespace can hold stand between `{namespace}` and a `*`.
fn reaches_other_namespaces(item: &str) -> bool {
    let is_in_a_namespace = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let pieces: Vec<_> = item.split(pattern::NAMESPACE).collect();
    pieces.array_windows().any(|[before, after]| {
        before.trim_end_matches(is_in_a_namespace).ends_with('*')
            || after.trim_start_matches(is_in_a_namespace).starts_with('*')
    })
}

fn team_name_pattern(item: &str) -> Option<Finding> {
    if RESERVED_PREFIXES.iter().any(|prefix| item.starts_with(prefix)) {
        let message = format!("no team may use {}; bind a group of the team's own to the role instead", quote(item));
        return Some(Finding::warning(Code::NoEffect, message));
    }
    name_pattern(item)
}

fn principal(item: &str) -> Option<Finding> {
    if arn::is_account(item) {
        return None;
    }
    if arn::names_a_permission_set(item) {
        return invalid(item, &format!("{}, with * for the suffix if you like", arn::PERMISSION_SET_IS_NO_CALLER));
    }
    let role = arn::canonical(item);
    if pattern::is_plain(item) {
        return match Arn::parse(&role) {
            Ok(arn) => invalid(item, arn.missing_suffix()?),
            Err(why) => invalid(item, &why),
        };
    }
    if role != item && !pattern::is_plain(role.rsplit(":role/").next().unwrap_or_default()) {
        let why =
            format!("a session is known only by its role, so this stands for {role}; name the roles that you mean");
        return invalid(item, &why);
    }
    if pattern::has_wild_path(item) {
        return invalid(
            item,
            "it matches nothing, because a role's path is no part of its identity; match on the name",
        );
    }
    let finding = name_pattern(item);
    if finding.as_ref().is_some_and(Finding::is_error) {
        return finding;
    }
    let identity = pattern::as_identity(item);
    if !can_match_a_principal(&identity) {
        let why = "it can match no principal; write the whole ARN, as in arn:aws:iam::*:role/NAME*, with two colons after iam";
        return invalid(item, why);
    }
    if matches_only_by_chance(&identity) {
        let why = "it can match no role; write the whole ARN with no path, as in arn:aws:iam::*:role/NAME*, and no wildcard but *";
        return invalid(item, why);
    }
    // A wildcard for the account hides no slip in a role's name.
    if let Some((_, name)) = identity.split_once(":role/")
        && let Ok(arn) = Arn::parse(&format!("arn:aws:iam::000000000000:role/{name}"))
        && let Some(why) = arn.missing_suffix().filter(|_| pattern::is_plain(name))
    {
        return invalid(item, &format!("{why}, or end it in _*"));
    }
    finding
}

fn allowed_principal(item: &str) -> Option<Finding> {
    if arn::names_a_permission_set(item) {
        return invalid(item, "it names a permission set; list that set's name in a team's permissionSets instead");
    }
    if let Some(finding) = principal(item) {
        return Some(finding);
    }
    let name = permission_set::after_prefix(item)?.strip_suffix("_*").filter(|name| !name.contains('*'))?;
    let message = format!(
        "{} also matches the roles of other permission sets, such as {name}_Admin; list the name in a team's permissionSets instead",
        quote(item)
    );
    Some(Finding::warning(Code::OpenPolicy, message))
}

fn permission_set_name(item: &str) -> Option<Finding> {
    if arn::is_permission_set_name(item) && !item.to_lowercase().starts_with("awsreservedsso_") {
        return None;
    }
    invalid(item, "give the permission set's exact name, such as Payments, and no pattern, ARN or role's name")
}

fn principal_for_all(item: &str) -> Option<Finding> {
    if item.contains(pattern::NAMESPACE) {
        return invalid(item, "this list holds for all namespaces alike; write * for {namespace}");
    }
    principal(item)
}

fn denied_principal(item: &str) -> Option<Finding> {
    if arn::is_account(item) {
        let message = format!(
            "a bare account ID covers only mapAccounts; to deny its roles and users too, write \"arn:aws:iam::{item}:*\""
        );
        return Some(Finding::warning(Code::NoEffect, message));
    }
    principal_for_all(item)
}
