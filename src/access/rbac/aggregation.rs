//! Works out what a role gives. In a cluster a controller copies the rules of aggregated ClusterRoles, and the
//! built-in ones exist. For files both have to be supplied here.

use std::sync::Arc;

use imbl::OrdMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::object::{RbacBody, RbacObject};
use super::powers::Powers;
use crate::k8s::{Meta, Name};

type Roles = OrdMap<Name, Arc<RbacObject>>;

/// A role that does not exist gives nothing.
pub fn powers_of(roles: &Roles, name: &Name) -> Powers {
    let mut powers = Powers::default();
    let mut seen = Vec::new();
    let mut waiting = vec![name];
    while let Some(name) = waiting.pop() {
        if seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let (own, selectors) = match roles.get(name).map(|role| &role.body) {
            Some(RbacBody::Role { powers, aggregates }) => (*powers, aggregates.clone()),
            _ => built_in(name),
        };
        powers = powers.with(own);
        for selector in &selectors {
            let cluster_roles = roles.values().take_while(|role| role.name.namespace.is_empty());
            waiting.extend(cluster_roles.filter(|role| selects(selector, &role.meta)).map(|role| &role.name));
        }
    }
    powers
}

fn built_in(name: &Name) -> (Powers, Vec<LabelSelector>) {
    let selecting = |role: &str| {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
        LabelSelector { match_labels: Some([(label, "true".to_owned())].into()), match_expressions: None }
    };
    match (&*name.namespace, &*name.name) {
        ("", "cluster-admin") => (Powers::ALL, Vec::new()),
        ("", "admin") => (Powers::of_edit(), ["admin", "edit", "view"].map(selecting).into()),
        ("", "edit") => (Powers::of_edit(), ["edit", "view"].map(selecting).into()),
        ("", "view") => (Powers::default(), vec![selecting("view")]),
        _ => (Powers::default(), Vec::new()),
    }
}

fn selects(selector: &LabelSelector, meta: &Meta) -> bool {
    let holds = |requirement: &LabelSelectorRequirement| {
        let value = meta.labels.get(&requirement.key);
        let is_listed = value.is_some_and(|value| requirement.values.iter().flatten().any(|own| own == value));
        match requirement.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    selector.match_labels.iter().flatten().all(|(label, value)| meta.labels.get(label) == Some(value))
        && selector.match_expressions.iter().flatten().all(holds)
}
