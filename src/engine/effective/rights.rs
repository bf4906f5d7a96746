//! What RBAC gives a mapping, in full. This is for auditors, who may read every binding.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::access::{Grant, List, MASTERS, NameKind, Policy, RESERVED_PREFIXES, Rbac, RbacObject, arn, template};
use crate::engine::model::Snapshot;
use crate::k8s::ObjectRef;

/// The API server adds this group to every login.
const EVERYONE: &str = "system:authenticated";
const SERVICE_ACCOUNTS: &str = "system:serviceaccount:";

pub struct Rights<'a> {
    rbac: &'a Rbac,
    /// The policy says which namespaces are privileged.
    policy: Policy,
    by_subject: BTreeMap<(NameKind, &'a str), Vec<&'a RbacObject>>,
    /// For each namespace that has one, a ServiceAccount that is an admin in effect.
    admin_accounts: BTreeMap<&'a str, &'a str>,
    /// Whether a name without a binding is known to have none.
    pub are_known: bool,
}

/// One name of a mapping, with the bindings behind it.
#[derive(Serialize)]
pub struct NameRights {
    /// `username` or `group`.
    pub kind: &'static str,
    pub name: String,
    pub bindings: Vec<BindingRights>,
}

#[derive(Serialize)]
pub struct BindingRights {
    pub kind: &'static str,
    /// As `namespace/name`, or only the name.
    pub binding: String,
    pub role: String,
    /// The name in the binding, which for a templated one is one of its expansions.
    pub subject: String,
    /// Why it makes its subjects admins in effect, if it does.
    pub admin: Option<String>,
}

impl fmt::Display for BindingRights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} to {}", self.kind, self.binding, self.role)?;
        self.admin.iter().try_for_each(|why| write!(f, ", which {why}"))
    }
}

impl<'a> Rights<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self::of_some_bindings(snapshot, |_, _| true)
    }

    /// From only the bindings in the namespaces that `is_read` accepts. A ClusterRoleBinding's is empty.
    fn of_some_bindings(snapshot: &'a Snapshot, is_read: impl Fn(&Policy, &str) -> bool) -> Self {
        let spec = snapshot.owner_of(&ObjectRef::aws_auth()).map(|owner| owner.rules.policy.spec.clone());
        let policy = Policy::new(&spec.unwrap_or_default(), "kube-system", &snapshot.settings.privileged_namespaces());
        let mut by_subject: BTreeMap<_, Vec<&RbacObject>> = BTreeMap::new();
        for binding in snapshot.rbac.bindings().filter(|binding| is_read(&policy, &binding.name.namespace)) {
            for (kind, subject) in binding.subjects() {
                by_subject.entry((*kind, subject.as_str())).or_default().push(binding);
            }
        }
        let mut rights = Self {
            rbac: &snapshot.rbac,
            policy,
            are_known: !by_subject.is_empty() && snapshot.rbac_failure().is_none(),
            by_subject,
            admin_accounts: BTreeMap::new(),
        };
        rights.admin_accounts = rights.find_admin_accounts();
        rights
    }

    fn find_admin_accounts(&self) -> BTreeMap<&'a str, &'a str> {
        let mut accounts = BTreeMap::new();
        for ((_, subject), bindings) in &self.by_subject {
            let Some((namespace, account)) = subject.strip_prefix(SERVICE_ACCOUNTS).and_then(|own| own.split_once(':'))
            else {
                continue;
            };
            if bindings.iter().any(|binding| self.why_admin_directly(binding).is_some()) {
                accounts.entry(namespace).or_insert(account);
            }
        }
        accounts
    }

    /// Each of its groups, and then its username.
    pub fn of(&self, grant: &Grant) -> Vec<NameRights> {
        if grant.list == List::Accounts {
            return vec![self.of_account(&grant.arn)];
        }
        let names = grant.names();
        names.map(|name| self.of_name(name.kind, name.text, &name.outline)).collect()
    }

    /// Each way in which a caller with this grant is an admin in effect.
    pub fn admin_paths(&self, grant: &Grant) -> Vec<String> {
        let mut paths = Vec::new();
        if grant.names().any(|name| name.kind == NameKind::Group && template::could_be(&name.outline, MASTERS)) {
            paths.push(format!("group {MASTERS}, which skips every check"));
        }
        for name in self.of(grant).into_iter().chain([self.of_name(NameKind::Group, EVERYONE, EVERYONE)]) {
            for binding in name.bindings.iter().filter(|binding| binding.admin.is_some()) {
                if binding.subject != MASTERS {
                    paths.push(format!("{} {}: {binding}", name.kind, binding.subject));
                }
            }
        }
        paths
    }

    fn admin_names(&self) -> AdminNames {
        let mut names = BTreeSet::from([(NameKind::Group, MASTERS.to_owned())]);
        for ((kind, subject), bindings) in &self.by_subject {
            if bindings.iter().any(|binding| self.why_admin(binding).is_some()) {
                names.insert((*kind, (*subject).to_owned()));
            }
        }
        AdminNames(names)
    }

    fn of_name(&self, kind: NameKind, text: &str, outline: &str) -> NameRights {
        let start = template::fixed_start(outline);
        let bindings = self.bound(kind, start, |subject| template::could_be(outline, subject));
        NameRights { kind: kind.noun(), name: text.to_owned(), bindings }
    }

    /// `mapAccounts` gives each principal of an account its own ARN as its username.
    fn of_account(&self, account: &str) -> NameRights {
        let bindings = self.bound(NameKind::User, "arn:", |subject| arn::account(subject) == account);
        NameRights { kind: NameKind::User.noun(), name: format!("any ARN in {account}"), bindings }
    }

    /// The bindings of the subjects that begin with `start` and pass `is_given`.
    fn bound(&self, kind: NameKind, start: &str, is_given: impl Fn(&str) -> bool) -> Vec<BindingRights> {
        let mut found = Vec::new();
        let by_subject: &BTreeMap<(NameKind, &str), _> = &self.by_subject;
        let near = by_subject
            .range((kind, start)..)
            .take_while(|((own, subject), _)| *own == kind && subject.starts_with(start));
        for ((_, subject), bindings) in near.filter(|((_, subject), _)| is_given(subject)) {
            found.extend(bindings.iter().map(|binding| self.describe(binding, subject)));
        }
        found
    }

    fn describe(&self, binding: &RbacObject, subject: &str) -> BindingRights {
        let role = binding.role().cloned().unwrap_or_default();
        BindingRights {
            kind: binding.endpoint.kind,
            binding: binding.name.to_string(),
            role: format!("{} {}", if role.namespace.is_empty() { "ClusterRole" } else { "Role" }, role.name),
            subject: subject.to_owned(),
            admin: self.why_admin(binding),
        }
    }

    fn why_admin(&self, binding: &RbacObject) -> Option<String> {
        self.why_admin_directly(binding).or_else(|| self.why_admin_through_an_account(binding))
    }

    fn why_admin_directly(&self, binding: &RbacObject) -> Option<String> {
        let namespace = &binding.name.namespace;
        let is_cluster_wide = namespace.is_empty();
        if !is_cluster_wide && !self.policy.is_privileged(namespace) {
            return None;
        }
        let power = self.rbac.powers_of(binding).in_effect(is_cluster_wide).next()?;
        let place = if is_cluster_wide { "cluster-wide".to_owned() } else { format!("in {namespace}") };
        Some(format!("may {} {place}", power.description))
    }

    fn why_admin_through_an_account(&self, binding: &RbacObject) -> Option<String> {
        let namespace = &*binding.name.namespace;
        let account = self.admin_accounts.get(namespace)?;
        if !self.rbac.powers_of(binding).reaches_service_accounts() {
            return None;
        }
        Some(format!("may act as the ServiceAccount {namespace}/{account}, an admin in effect"))
    }
}

impl NameRights {
    /// Kubernetes gives some groups their rights without any binding.
    pub fn is_idle_group(&self) -> bool {
        let is_built_in = RESERVED_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix));
        self.kind == NameKind::Group.noun() && self.bindings.is_empty() && !is_built_in
    }
}

/// The usernames and groups that are admins in effect. They are few, so looking a mapping up costs the same however
/// many bindings a tenant makes.
#[derive(PartialEq)]
pub struct AdminNames(BTreeSet<(NameKind, String)>);

impl AdminNames {
    /// Most bindings are in namespaces where they can make nobody an admin, and those are passed over.
    pub fn of(snapshot: &Snapshot) -> Self {
        let is_strong = |policy: &Policy, namespace: &str| namespace.is_empty() || policy.is_privileged(namespace);
        let admin_accounts = Rights::of_some_bindings(snapshot, is_strong).admin_accounts;
        let can_make_admins =
            |policy: &Policy, namespace: &str| is_strong(policy, namespace) || admin_accounts.contains_key(namespace);
        Rights::of_some_bindings(snapshot, can_make_admins).admin_names()
    }

    /// Whether the grant has any of [`Rights::admin_paths`].
    pub fn include(&self, grant: &Grant) -> bool {
        if self.any(NameKind::Group, EVERYONE, |subject| subject == EVERYONE) {
            return true;
        }
        if grant.list == List::Accounts {
            return self.any(NameKind::User, "arn:", |subject| arn::account(subject) == grant.arn);
        }
        grant.names().any(|name| {
            let start = template::fixed_start(&name.outline);
            self.any(name.kind, start, |subject| template::could_be(&name.outline, subject))
        })
    }

    fn any(&self, kind: NameKind, start: &str, is_given: impl Fn(&str) -> bool) -> bool {
        let from_start = self.0.range((kind, start.to_owned())..);
        let mut near = from_start.take_while(|(own, subject)| *own == kind && subject.starts_with(start));
        near.any(|(_, subject)| is_given(subject))
    }
}
