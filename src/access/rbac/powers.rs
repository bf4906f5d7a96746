//! The rights that amount to cluster-admin, after Kubernetes' own page on good practice in RBAC.
//!
//! A role is reduced to the set of these that it gives. Where a way up takes two rights, such as `bind` and
//! writing bindings, the rarer one counts alone: the other could come through another group.

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::api;

pub struct Power {
    pub description: &'static str,
    /// Whether a RoleBinding can give it. If not, it takes a ClusterRoleBinding.
    is_namespaced: bool,
    /// Each as its API group and its name.
    resources: &'static [(&'static str, &'static str)],
    verbs: &'static [&'static str],
    /// A rule for named objects gives it only if it has one of these. If there are none, any name will do.
    names: &'static [&'static str],
}

const WRITE: &[&str] = &["create", "update", "patch"];
const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";
const AUTHENTICATION: &str = "authentication.k8s.io";
const WORKLOADS: &[(&str, &str)] = &[
    ("", "pods"),
    ("", "replicationcontrollers"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "daemonsets"),
    ("apps", "statefulsets"),
    ("batch", "jobs"),
    ("batch", "cronjobs"),
];

const fn namespaced(
    description: &'static str,
    resources: &'static [(&'static str, &'static str)],
    verbs: &'static [&'static str],
) -> Power {
    Power { description, is_namespaced: true, resources, verbs, names: &[] }
}

const fn cluster_wide(
    description: &'static str,
    resources: &'static [(&'static str, &'static str)],
    verbs: &'static [&'static str],
) -> Power {
    Power { is_namespaced: false, ..namespaced(description, resources, verbs) }
}

/// The plainest to a reader come first.
const POWERS: [Power; 18] = [
    namespaced("do anything", &[("*", "*")], &["*"]),
    namespaced("read or write Secrets", &[("", "secrets")], &["get", "list", "watch", "create", "update", "patch"]),
    namespaced("create or change pods", WORKLOADS, WRITE),
    namespaced(
        "run commands in pods",
        &[("", "pods/exec"), ("", "pods/ephemeralcontainers")],
        &["get", "create", "update", "patch"],
    ),
    namespaced("make ServiceAccount tokens", &[("", "serviceaccounts/token")], &["create"]),
    namespaced("impersonate ServiceAccounts", &[("", "serviceaccounts")], &["impersonate"]),
    cluster_wide("impersonate users or groups", &[("", "users"), ("", "groups")], &["impersonate"]),
    namespaced("escalate or bind roles", &[(RBAC, "roles"), (RBAC, "clusterroles")], &["escalate", "bind"]),
    Power { names: &["aws-auth"], ..namespaced("write ConfigMaps", &[("", "configmaps")], WRITE) },
    namespaced("write MergeTargets", &[(api::GROUP, "mergetargets")], WRITE),
    namespaced("change Namespaces", &[("", "namespaces")], &["update", "patch"]),
    cluster_wide("reach the kubelets", &[("", "nodes/proxy")], &["get", "create"]),
    cluster_wide("create PersistentVolumes", &[("", "persistentvolumes")], &["create"]),
    Power {
        names: &["kubernetes.io/kube-apiserver-client", "kubernetes.io/*"],
        ..cluster_wide("approve client certificates", &[("certificates.k8s.io", "signers")], &["approve"])
    },
    cluster_wide(
        "write webhook configurations",
        &[(ADMISSION, "mutatingwebhookconfigurations"), (ADMISSION, "validatingwebhookconfigurations")],
        &["create", "update", "patch", "delete"],
    ),
    cluster_wide(
        "write mutating admission policies",
        &[(ADMISSION, "mutatingadmissionpolicies"), (ADMISSION, "mutatingadmissionpolicybindings")],
        WRITE,
    ),
    cluster_wide(
        "impersonate users or groups for some requests",
        &[(AUTHENTICATION, "users"), (AUTHENTICATION, "groups")],
        &["impersonate:user-info"],
    ),
    namespaced(
        "impersonate ServiceAccounts for some requests",
        &[(AUTHENTICATION, "serviceaccounts")],
        &["impersonate:serviceaccount"],
    ),
];

impl Power {
    fn is_given_by(&self, rule: &PolicyRule) -> bool {
        let has = |held: &[String], wanted: &str| held.iter().any(|own| own == "*" || own == wanted);
        let groups = rule.api_groups.as_deref().unwrap_or_default();
        let resources = rule.resources.as_deref().unwrap_or_default();
        let names = rule.resource_names.as_deref().unwrap_or_default();
        let has_resource = |wanted: &str| {
            let subresource = wanted.split_once('/').map(|(_, subresource)| subresource);
            has(resources, wanted)
                || (subresource.is_some() && resources.iter().any(|own| own.strip_prefix("*/") == subresource))
        };
        let has_name =
            names.is_empty() || self.names.is_empty() || names.iter().any(|name| self.names.contains(&&**name));
        has_name
            && self.verbs.iter().any(|verb| has(&rule.verbs, verb))
            && self.resources.iter().any(|(group, resource)| has(groups, group) && has_resource(resource))
    }
}

/// One bit for each of `POWERS`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Powers(u32);

impl Powers {
    pub const ALL: Self = Self(u32::MAX);

    pub fn of(rules: &[PolicyRule]) -> Self {
        let mut bits = 0;
        for (position, power) in POWERS.iter().enumerate() {
            if rules.iter().any(|rule| power.is_given_by(rule)) {
                bits |= 1 << position;
            }
        }
        Self(bits)
    }

    /// What the built-in roles `edit` and `admin` give, for files that do not show them.
    pub fn of_edit() -> Self {
        let texts = |texts: &[&str]| texts.iter().map(ToString::to_string).collect::<Vec<_>>();
        let resources = ["secrets", "pods", "pods/exec", "serviceaccounts", "serviceaccounts/token", "configmaps"];
        let rule = PolicyRule {
            api_groups: Some(texts(&[""])),
            resources: Some(texts(&resources)),
            verbs: texts(&["*"]),
            ..PolicyRule::default()
        };
        Self::of(&[rule])
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Those that a binding really gives, which for a RoleBinding are fewer.
    pub fn in_effect(self, is_cluster_wide: bool) -> impl Iterator<Item = &'static Power> {
        let held = POWERS.iter().enumerate().filter(move |(position, _)| self.0 >> position & 1 == 1);
        held.map(|(_, power)| power).filter(move |power| is_cluster_wide || power.is_namespaced)
    }

    /// Whether it lets its holder act as the ServiceAccounts of the namespace in which it is bound.
    pub fn reaches_service_accounts(self) -> bool {
        let takes_over =
            |resource: &str| ["pods", "secrets", "serviceaccounts"].iter().any(|own| resource.starts_with(own));
        self.in_effect(false).any(|power| power.resources.iter().any(|(_, resource)| takes_over(resource)))
    }
}
