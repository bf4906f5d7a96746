//! What the policy allows, written from the docs. It uses nothing of the engine, so the two cannot share a mistake.

use serde_json::{Value, json};

pub const TRUSTED: &str = "kube-system";
pub const ACCOUNTS: [&str; 2] = ["111122223333", "444455556666"];

/// The role of the permission set Pay, but for its suffix. Fragments give it by name, and a team lists it by name.
pub const PAY: &str = "arn:aws:iam::111122223333:role/AWSReservedSSO_Pay_";
pub const ANY_PAY: &str = "arn:aws:iam::*:role/AWSReservedSSO_Pay_*";

/// One principal with one group. Its names say which fragment gave it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub arn: String,
    pub username: String,
    pub group: String,
}

impl Item {
    /// As mergegate writes it.
    pub fn text(&self) -> String {
        let username =
            if self.username.is_empty() { String::new() } else { format!("  username: {}\n", self.username) };
        format!("- rolearn: {}\n{username}  groups:\n  - {}\n", self.arn, self.group)
    }

    fn account(&self) -> &str {
        self.arn.split(':').nth(4).unwrap()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Team {
    pub namespace: &'static str,
    pub arns: Vec<&'static str>,
    pub groups: Vec<&'static str>,
    pub max_lifetime: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub mode: &'static str,
    pub bindings: &'static str,
    pub accounts: Option<Vec<&'static str>>,
    pub arns: Option<Vec<&'static str>>,
    pub groups: Option<Vec<&'static str>>,
    pub usernames: Option<Vec<&'static str>>,
    pub shared: Vec<&'static str>,
    pub denied: Vec<String>,
    pub teams: Vec<Team>,
    pub max_bytes: Option<usize>,
    pub is_suspended: bool,
    /// The groups that a ClusterRoleBinding gives cluster-admin.
    pub admin_groups: Vec<&'static str>,
    /// The groups that a RoleBinding in the namespace b names.
    pub groups_bound_in_b: Vec<&'static str>,
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| (0..=text.len()).any(|skipped| matches(rest, &text[skipped..])))
}

fn lists(patterns: &[&str], namespace: &str, text: &str) -> bool {
    patterns.iter().any(|pattern| matches(&pattern.replace("{namespace}", namespace), text))
}

fn allows(list: &Option<Vec<&str>>, namespace: &str, text: &str) -> bool {
    list.as_ref().is_none_or(|patterns| lists(patterns, namespace, text))
}

/// The longest that any of these teams lets an entry live. `None` is for ever.
fn longest(teams: &[&Team]) -> Option<i64> {
    teams.iter().map(|team| team.max_lifetime).collect::<Option<Vec<_>>>()?.into_iter().max()
}

impl Policy {
    pub fn spec(&self) -> Value {
        let mut teams = Vec::new();
        for (number, team) in self.teams.iter().enumerate() {
            let lifetime = team.max_lifetime.map(|seconds| format!("{seconds}s"));
            let arns = Vec::from_iter(team.arns.iter().filter(|arn| **arn != ANY_PAY));
            let by_name = Vec::from_iter(team.arns.contains(&ANY_PAY).then_some("Pay"));
            teams.push(json!({
                "name": format!("t{number}"), "namespaces": [team.namespace], "arns": arns, "groups": team.groups,
                "permissionSets": by_name, "maxLifetime": lifetime,
            }));
        }
        let policy = json!({
            "mode": self.mode, "bindings": self.bindings, "allowedAccounts": self.accounts, "allowedArns": self.arns,
            "allowedGroups": self.groups, "allowedUsernames": self.usernames, "sharedArns": self.shared,
            "deniedArns": self.denied, "teams": teams, "maxBytesPerNamespace": self.max_bytes,
        });
        json!({"suspend": self.is_suspended, "policy": policy})
    }

    pub fn shares(&self, item: &Item) -> bool {
        lists(&self.shared, "", &item.arn)
    }

    pub fn denies(&self, item: &Item) -> bool {
        self.denied.contains(&item.arn)
    }

    fn own_teams_for_arn(&self, namespace: &str, item: &Item) -> Vec<&Team> {
        self.teams.iter().filter(|team| team.namespace == namespace && lists(&team.arns, "", &item.arn)).collect()
    }

    /// A team with a time limit that lists principals has its names for those alone.
    fn own_teams_for_group(&self, namespace: &str, item: &Item) -> Vec<&Team> {
        let is_for_it =
            |team: &Team| team.max_lifetime.is_none() || team.arns.is_empty() || lists(&team.arns, "", &item.arn);
        let teams = self.teams.iter().filter(|team| team.namespace == namespace && is_for_it(team));
        teams.filter(|team| lists(&team.groups, "", &item.group)).collect()
    }

    /// Whether the namespace may add to another's mapping of the item's principal.
    pub fn may_add_elsewhere(&self, namespace: &str, item: &Item) -> bool {
        namespace == TRUSTED || self.own_teams_for_arn(namespace, item).iter().any(|team| team.max_lifetime.is_some())
    }

    /// No team and no mode lifts these.
    pub fn breaks_the_rules_for_all_tenants(&self, namespace: &str, item: &Item) -> bool {
        namespace != TRUSTED && (item.group.starts_with("system:") || (self.shares(item) && !item.username.is_empty()))
    }

    pub fn breaks_the_lists(&self, namespace: &str, item: &Item, has_end: bool) -> bool {
        if namespace == TRUSTED {
            return false;
        }
        let is_shared = self.shares(item);
        let is_shared_by_account =
            self.shared.iter().any(|own| own.contains(item.account()) && matches(own, &item.arn));
        let account_passes = is_shared_by_account || allows(&self.accounts, namespace, item.account());

        let arn_is_reserved = self.teams.iter().any(|team| lists(&team.arns, "", &item.arn));
        let arn_passes = is_shared
            || !self.own_teams_for_arn(namespace, item).is_empty()
            || (!arn_is_reserved && allows(&self.arns, namespace, &item.arn));

        let group_is_reserved = self.teams.iter().any(|team| lists(&team.groups, "", &item.group));
        let is_listed_in_full = |team: &Team| team.namespace == namespace && team.groups.contains(&&*item.group);
        let is_for_other_principals = self.teams.iter().any(is_listed_in_full)
            && self.consenting_teams(namespace, item).is_some_and(|teams| teams.is_empty());
        let group_passes = (!self.own_teams_for_group(namespace, item).is_empty() && !is_for_other_principals)
            || (!group_is_reserved && allows(&self.groups, namespace, &item.group));

        let only_adds = has_end && item.username.is_empty();
        let username_passes = is_shared || only_adds || allows(&self.usernames, namespace, &item.username);
        !(account_passes && arn_passes && group_passes && username_passes)
    }

    /// The teams that list the item's group in full. `None` if the list for all tenants does.
    fn consenting_teams(&self, namespace: &str, item: &Item) -> Option<Vec<&Team>> {
        if self.groups.as_ref().is_some_and(|groups| groups.contains(&&*item.group)) {
            return None;
        }
        let mut teams = self.own_teams_for_group(namespace, item);
        teams.retain(|team| team.groups.contains(&&*item.group));
        Some(teams)
    }

    fn is_admin(&self, namespace: &str, item: &Item) -> bool {
        namespace != TRUSTED && self.bindings != "Ignore" && self.admin_groups.contains(&&*item.group)
    }

    /// How long the consent to an admin's group lasts.
    pub fn time_limit_as_admin(&self, namespace: &str, item: &Item) -> Option<i64> {
        longest(&self.consenting_teams(namespace, item)?).filter(|_| self.is_admin(namespace, item))
    }

    pub fn time_limit(&self, namespace: &str, item: &Item) -> Option<i64> {
        let for_arn = longest(&self.own_teams_for_arn(namespace, item)).filter(|_| !self.shares(item));
        let for_group = longest(&self.own_teams_for_group(namespace, item));
        [for_arn, for_group, self.time_limit_as_admin(namespace, item)].into_iter().flatten().min()
    }

    /// Whether `bindings: Deny` refuses the group as a new name.
    pub fn refuses_for_bindings(&self, namespace: &str, item: &Item) -> bool {
        let has_consent = self.consenting_teams(namespace, item).is_none_or(|teams| !teams.is_empty());
        if namespace == TRUSTED || self.bindings != "Deny" || has_consent {
            return false;
        }
        let by_namespace = self.groups.iter().flatten().filter(|pattern| pattern.contains("{namespace}"));
        let by_team = self.teams.iter().filter(|team| team.namespace == namespace).flat_map(|team| &team.groups);
        let is_own = lists(&Vec::from_iter(by_namespace.chain(by_team).copied()), namespace, &item.group);
        let is_bound_elsewhere = namespace != "b" && self.groups_bound_in_b.contains(&&*item.group);
        self.is_admin(namespace, item) || (self.mode != "Audit" && !is_own && is_bound_elsewhere)
    }
}
