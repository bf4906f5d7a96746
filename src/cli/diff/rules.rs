//! The differences between two versions of a MergeTarget or MergeSource that change what fragments may do.
//!
//! A change *loosens* if it may let somebody grant more, or keep access that would have gone. Each struct is taken
//! apart in full, so that a new field does not compile until it is judged here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::row::{LONGEST_SHOWN, LOOSENED, Row};
use super::teams::OldPolicy;
use crate::access::pattern::{Principals, as_identity};
use crate::access::{List, parse_lifetime};
use crate::api::{Enforcement, Format, KeySpec, MergeSourceSpec, MergeTargetSpec, PolicySpec, TeamSpec, is_default};
use crate::engine::{MergeSource, MergeTarget};
use crate::finding::cut;
use crate::k8s::ObjectRef;

pub fn changes(before: &MergeTarget, after: &MergeTarget) -> Vec<Row> {
    let old = &before.rules.spec;
    let MergeTargetSpec {
        enforcement,
        suspend,
        access_entries,
        data,
        policy,
        // These say where things are written, and not who may write what.
        target: _,
        kind: _,
        labels: _,
        deletion_policy: _,
        secret_provider_class: _,
    } = &after.rules.spec;

    let mut changes = Changes::default();
    changes.add("enforcement", &old.enforcement, enforcement, *enforcement == Enforcement::Warn);
    changes.add("suspend", &old.suspend, suspend, *suspend);
    changes.add("accessEntries", &old.access_entries, access_entries, access_entries.is_none());
    for key in old.data.keys().chain(data.keys()).collect::<BTreeSet<_>>() {
        changes.add_key(key, before, after);
    }
    changes.add_policy(&old.policy, policy, before, after);
    changes.rows.sort_by_key(|row| (row.alarm.is_none(), row.subject.clone()));
    changes.rows
}

/// Either is absent if the MergeSource is new, or deleted.
pub fn changes_to_source(before: Option<&MergeSource>, after: Option<&MergeSource>) -> Vec<Row> {
    let mut changes = Changes::default();
    let (Some(before), Some(after)) = (before, after) else {
        let [old, new] = [before, after].map(|source| source.map(|source| json!(source.spec.selector)));
        changes.add("selector", &old, &new, after.is_some());
        return changes.rows;
    };
    let old = &before.spec;
    let MergeSourceSpec { selector, namespace_selector, source, target, deletion_policy: _, decryption: _ } =
        &after.spec;
    for (field, old, new) in
        [("selector", &old.selector, selector), ("namespaceSelector", &old.namespace_selector, namespace_selector)]
    {
        let selects_more = old.iter().any(|(label, value)| new.get(label) != Some(value));
        changes.add(field, old, new, selects_more);
    }
    changes.add("source", &old.source, source, true);
    // The same target can be spelt in several ways.
    if (&before.merge_target, &before.target_key) != (&after.merge_target, &after.target_key) {
        changes.add("target", &old.target, target, true);
    }
    changes.rows
}

#[derive(Default)]
struct Changes {
    rows: Vec<Row>,
}

impl Changes {
    /// A value that is the default is shown as absent, as it is in a spec.
    fn add<T: Serialize + Default + PartialEq>(&mut self, field: &str, before: &T, after: &T, loosens: bool) {
        if before == after {
            return;
        }
        let shown = |value: &T| (!is_default(value)).then(|| cut(&json!(value).to_string(), LONGEST_SHOWN));
        self.rows.push(Row {
            subject: format!("spec.{field}"),
            before: shown(before),
            after: shown(after),
            alarm: loosens.then_some(LOOSENED),
            ..Row::default()
        });
    }

    fn add_key(&mut self, key: &str, before: &MergeTarget, after: &MergeTarget) {
        let absent = KeySpec::default();
        let old = before.rules.spec.data.get(key).unwrap_or(&absent);
        let KeySpec { json_schema, tenant_schema, format: _, init: _, force_init: _ } =
            after.rules.spec.data.get(key).unwrap_or(&absent);
        // Nobody can tell whether one schema allows more than another, so only dropping one counts.
        self.add(&format!("data.{key}.jsonSchema"), &old.json_schema, json_schema, json_schema.is_empty());
        self.add(&format!("data.{key}.tenantSchema"), &old.tenant_schema, tenant_schema, tenant_schema.is_empty());

        // A key of aws-auth that is not merged yet is still held to its format, by the guard.
        let is_aws_auth = after.rules.object.as_ref().is_some_and(ObjectRef::is_aws_auth);
        let guarded = List::of_key(key).filter(|_| is_aws_auth).map(List::format);
        let old_format = before.rules.keys.get(key).map(|key| key.format).or(guarded);
        if let (Some(old_format), Some(new)) = (old_format, after.rules.keys.get(key)) {
            let ends_the_policy = List::of(old_format).is_some() && List::of(new.format).is_none();
            let loosens = ends_the_policy || new.format == Format::Text;
            self.add(&format!("data.{key}.format"), &Some(old_format), &Some(new.format), loosens);
        }
    }

    fn add_policy(&mut self, old: &PolicySpec, new: &PolicySpec, before: &MergeTarget, after: &MergeTarget) {
        let PolicySpec {
            allowed_accounts,
            allowed_groups,
            allowed_usernames,
            allowed_arns,
            shared_arns,
            protected_arns,
            denied_arns,
            adopt_arns,
            mode,
            bindings,
            teams,
            // The defaults of these two depend on the target, so the values in effect are compared.
            trusted_namespaces: _,
            max_bytes_per_namespace: _,
        } = new;

        let [old_trusted, trusted] = [before, after].map(|target| target.rules.policy.trusted_namespaces().to_vec());
        self.add("policy.trustedNamespaces", &old_trusted, &trusted, has_more(&trusted, &old_trusted));
        let [old_bytes, bytes] = [before, after].map(|target| target.rules.size_limits().per_namespace);
        let has_more_room = bytes.unwrap_or(usize::MAX) > old_bytes.unwrap_or(usize::MAX);
        self.add("policy.maxBytesPerNamespace", &old_bytes, &bytes, has_more_room);

        for (field, old, new) in [
            ("policy.allowedAccounts", &old.allowed_accounts, allowed_accounts),
            ("policy.allowedGroups", &old.allowed_groups, allowed_groups),
            ("policy.allowedUsernames", &old.allowed_usernames, allowed_usernames),
            ("policy.allowedArns", &old.allowed_arns, allowed_arns),
        ] {
            self.add(field, old, new, allows_more(new.as_deref(), old.as_deref()));
        }
        self.add("policy.sharedArns", &old.shared_arns, shared_arns, has_more(shared_arns, &old.shared_arns));
        self.add("policy.adoptArns", &old.adopt_arns, adopt_arns, has_more(adopt_arns, &old.adopt_arns));
        self.add(
            "policy.deniedArns",
            &old.denied_arns,
            denied_arns,
            has_more_principals(&old.denied_arns, denied_arns),
        );
        let protects_fewer = has_more_principals(&old.protected_arns, protected_arns);
        // A protected principal's access outlives its fragment and its expiry.
        let keeps_more = has_more_principals(protected_arns, &old.protected_arns);
        self.add("policy.protectedArns", &old.protected_arns, protected_arns, protects_fewer || keeps_more);
        self.add("policy.mode", &old.mode, mode, *mode < old.mode);
        self.add("policy.bindings", &old.bindings, bindings, *bindings < old.bindings);

        let [old_teams, teams] = [&old.teams, teams].map(|teams| by_name(teams));
        let absent = TeamSpec::default();
        for name in old_teams.keys().chain(teams.keys()).collect::<BTreeSet<_>>() {
            let old_team = old_teams.get(name).copied().unwrap_or(&absent);
            self.add_team(name, old_team, teams.get(name).unwrap_or(&&absent), &OldPolicy(old));
        }
    }

    fn add_team(&mut self, name: &str, old: &TeamSpec, new: &TeamSpec, old_policy: &OldPolicy<'_>) {
        let TeamSpec { name: _, namespaces, accounts, arns, permission_sets, groups, usernames, max_lifetime } = new;
        let field = |field: &str| format!("policy.teams.{name}.{field}");
        // A new team gives only what its lists do, and those are marked themselves.
        let has_more_namespaces = !old.namespaces.is_empty() && has_more(namespaces, &old.namespaces);
        self.add(&field("namespaces"), &old.namespaces, namespaces, has_more_namespaces);
        let has_new_account = added(accounts, &old.accounts).any(|account| !old_policy.allowed_account(account));
        self.add(&field("accounts"), &old.accounts, accounts, has_new_account);

        let allowed_arn: fn(&OldPolicy<'_>, &TeamSpec, &str) -> bool = |old, team, arn| old.allowed_arn(team, arn);
        for (list, old_items, items, was_allowed) in [
            ("arns", &old.arns, arns, allowed_arn),
            ("permissionSets", &old.permission_sets, permission_sets, |old, team, name| old.allowed_set(team, name)),
            ("groups", &old.groups, groups, |old, team, group| old.allowed_group(team, group)),
            ("usernames", &old.usernames, usernames, |old, team, name| old.allowed_username(team, name)),
        ] {
            let allows_more = added(items, old_items).any(|item| !was_allowed(old_policy, new, item));
            // What a team no longer lists is no longer kept from other tenants.
            self.add(&field(list), old_items, items, allows_more || has_more(old_items, items));
        }
        // With a lifetime, a team may add groups to other namespaces' mappings of the principals that it lists.
        let may_now_add = old.max_lifetime.is_none() && !(arns.is_empty() && permission_sets.is_empty());
        let lasts_longer = lifetime(max_lifetime.as_deref()) > lifetime(old.max_lifetime.as_deref());
        self.add(&field("maxLifetime"), &old.max_lifetime, max_lifetime, lasts_longer || may_now_add);
    }
}

fn by_name(teams: &[TeamSpec]) -> BTreeMap<&str, &TeamSpec> {
    teams.iter().map(|team| (team.name.as_str(), team)).collect()
}

fn added<'a>(list: &'a [String], old: &'a [String]) -> impl Iterator<Item = &'a String> {
    list.iter().filter(|item| !old.contains(item))
}

fn has_more(list: &[String], than: &[String]) -> bool {
    added(list, than).next().is_some()
}

/// A pattern that matches another's text also matches all that the other does.
fn has_more_principals(list: &[String], than: &[String]) -> bool {
    let others = Principals::new(than);
    list.iter().any(|item| !than.contains(item) && !others.has(&as_identity(item), ""))
}

/// A list that is absent allows everything.
fn allows_more(list: Option<&[String]>, than: Option<&[String]>) -> bool {
    match (list, than) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(list), Some(than)) => has_more(list, than),
    }
}

fn lifetime(text: Option<&str>) -> Duration {
    match text {
        // As in the policy itself, one that cannot be read lets nothing live.
        Some(text) => parse_lifetime(text).unwrap_or_default(),
        None => Duration::MAX,
    }
}
