//! The webhook entries that the installed ones do not cover: other targets, other selectors,
//! and the checks on single objects.
//! Each leaves out what an earlier one takes, so no object is sent twice.
//!
//! Names, keys and labels are validated before they get here, so none can break out of a CEL string.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::json;

use crate::api::{Kind, MERGE_LABEL};
use crate::engine::admit::inspect::INSPECTIONS;
use crate::engine::{MergeSource, Mode, Snapshot, WatchId};
use crate::k8s::{Endpoint, Labels, NAMESPACE_NAME_LABEL, Name};

/// The API server refuses an expression of 100,000 characters.
const LONGEST_EXPRESSION: usize = 32 << 10;
pub const NOT_A_TARGET: &str = "mergegate.io/not-a-target";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Targets,
    /// Only these fail closed, and only these are mutated.
    Fragments,
    Inspection,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Targets => "targets",
            Self::Fragments => "fragments",
            Self::Inspection => "objects",
        }
    }
}

pub struct Entry {
    pub endpoint: &'static Endpoint,
    pub role: Role,
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    /// By name.
    pub conditions: Vec<(&'static str, String)>,
}

pub fn all(snapshot: &Snapshot) -> Vec<Entry> {
    let kinds = Kind::ALL.map(|kind| Entries::new(snapshot, kind));
    let mut entries: Vec<_> = kinds.iter().flat_map(Entries::for_merging).collect();
    for inspection in INSPECTIONS {
        let is_off_by_default = inspection.default_mode(&snapshot.settings) == Mode::Off;
        let is_on = if is_off_by_default {
            requirement(inspection.label(), "In", [Mode::Deny.name(), Mode::Warn.name()])
        } else {
            requirement(inspection.label(), "NotIn", [Mode::Off.name()])
        };
        for (endpoint, prefilter) in inspection.prefilters() {
            let namespace_selector = requiring(is_on.clone());
            let mut object_selector = LabelSelector::default();
            // The conditions leave these out too, but a selector costs the API server far less.
            if endpoint == Kind::ConfigMap.endpoint() {
                object_selector = requiring(requirement(MERGE_LABEL, "DoesNotExist", []));
            }
            let conditions = match kinds.iter().find(|entries| entries.kind.endpoint() == endpoint) {
                Some(entries) => entries.conditions(prefilter, entries.all_clauses(), |_| true),
                None => vec![("selected", prefilter)],
            };
            entries.push(Entry { endpoint, role: Role::Inspection, namespace_selector, object_selector, conditions });
        }
    }
    entries
}

/// The entries of one kind.
pub struct Entries<'a> {
    snapshot: &'a Snapshot,
    kind: Kind,
    /// Those of admin namespaces first.
    targets: Vec<&'a Name>,
    /// The sources of admin namespaces, grouped by their selectors.
    admins: Vec<Vec<&'a MergeSource>>,
    /// What each tenant namespace selects, in CEL.
    tenants: Vec<(&'a Arc<str>, String)>,
}

impl<'a> Entries<'a> {
    pub fn new(snapshot: &'a Snapshot, kind: Kind) -> Self {
        let written = snapshot.targets.values().filter_map(|target| {
            Some((!snapshot.settings.is_admin(&target.name.namespace), snapshot.written_by(target)?))
        });
        // What we have no right to read must not be sent to us either.
        let targets: BTreeSet<_> = written
            .filter(|(_, id)| {
                id.kind == kind && !id.is_aws_auth() && snapshot.is_synced(&WatchId::Named((*id).clone()))
            })
            .collect();
        let mut seen = BTreeSet::new();
        let targets = targets.into_iter().map(|(_, id)| &id.name).filter(|name| seen.insert(*name)).collect();
        let mut admins: BTreeMap<(&Labels, &Labels), Vec<&MergeSource>> = BTreeMap::new();
        let mut tenants: BTreeMap<&Arc<str>, BTreeSet<String>> = BTreeMap::new();
        let working = snapshot
            .sources
            .values()
            .filter(|source| snapshot.is_active(source) && snapshot.is_synced(&source.watch_id()));
        for source in working.filter(|source| source.kind == kind && !source.is_conventional()) {
            if snapshot.settings.is_admin(&source.name.namespace) {
                admins.entry((&source.spec.selector, &source.spec.namespace_selector)).or_default().push(source);
            } else {
                tenants.entry(&source.name.namespace).or_default().insert(selects(&[source]));
            }
        }
        let clause = |(namespace, clauses): (&'a Arc<str>, BTreeSet<String>)| {
            (namespace, format!("request.namespace == '{namespace}' && ({})", Vec::from_iter(clauses).join(" || ")))
        };
        Self {
            snapshot,
            kind,
            targets,
            admins: admins.into_values().collect(),
            tenants: tenants.into_iter().map(clause).collect(),
        }
    }

    /// The condition that keeps targets from an entry that fails closed.
    pub fn not_a_target(&self, in_reach: impl Fn(&str) -> bool) -> Option<(&'static str, String)> {
        let names =
            shards(self.targets.iter().filter(|name| in_reach(&name.namespace)).map(|name| ((), format!("'{name}'"))))
                .into_iter()
                .next()?;
        Some((NOT_A_TARGET, format!("!({})", is_named(&names.1))))
    }

    fn for_merging(&self) -> Vec<Entry> {
        let entry = |role, namespace_selector, object_selector, conditions| Entry {
            endpoint: self.kind.endpoint(),
            role,
            namespace_selector,
            object_selector,
            conditions,
        };
        let targets = shards(self.targets.iter().map(|name| (&name.namespace, format!("'{name}'"))));
        let mut entries: Vec<_> = targets
            .iter()
            .map(|(namespaces, names)| {
                entry(Role::Targets, named(namespaces), LabelSelector::default(), vec![("target", is_named(names))])
            })
            .collect();
        for (index, group) in self.admins.iter().enumerate() {
            let spec = &group[0].spec;
            let agrees = |(key, value): (&String, &String)| spec.selector.get(key).is_none_or(|own| own == value);
            let overlapping = self.admins[..index].iter().filter(|earlier| earlier[0].spec.selector.iter().all(agrees));
            let conditions =
                self.conditions(selects(group), overlapping.map(|group| self.admin_clause(group)), |_| true);
            entries.push(entry(
                Role::Fragments,
                matching(&spec.namespace_selector),
                matching(&spec.selector),
                conditions,
            ));
        }
        // All tenants share a few entries, so that their number does not grow with the MergeSources.
        for (namespaces, clauses) in shards(self.tenants.iter().cloned()) {
            let earlier = self.admins.iter().map(|group| self.admin_clause(group));
            let conditions = self.conditions(clauses.join(" || "), earlier, |namespace| {
                namespaces.iter().any(|own| &***own == namespace)
            });
            entries.push(entry(Role::Fragments, named(&namespaces), LabelSelector::default(), conditions));
        }
        entries
    }

    fn all_clauses(&self) -> impl Iterator<Item = String> {
        self.admins
            .iter()
            .map(|group| self.admin_clause(group))
            .chain(self.tenants.iter().map(|(_, clause)| clause.clone()))
    }

    /// `earlier` says what the entries before this one take.
    fn conditions(
        &self,
        selected: String,
        earlier: impl Iterator<Item = String>,
        in_reach: impl Fn(&str) -> bool,
    ) -> Vec<(&'static str, String)> {
        let mut conditions = vec![("selected", selected)];
        if self.kind == Kind::ConfigMap {
            conditions.push((
                "not-labelled",
                format!("!(has(object.metadata.labels) && '{MERGE_LABEL}' in object.metadata.labels)"),
            ));
            conditions.push(("not-aws-auth", format!("!({})", is_named(&[format!("'{}'", Name::aws_auth())]))));
        }
        conditions.extend(self.not_a_target(in_reach));
        // What does not fit is left out, which at worst sends an object twice.
        let earlier = earlier.filter(|clause| clause.len() <= LONGEST_EXPRESSION);
        let taken = shards(earlier.map(|clause| ((), clause))).into_iter().next();
        conditions.extend(taken.map(|(_, clauses)| ("not-sent-already", format!("!({})", clauses.join(" || ")))));
        conditions
    }

    /// A match condition cannot see a namespace's labels, so the namespaces are named.
    fn admin_clause(&self, group: &[&MergeSource]) -> String {
        if group[0].spec.namespace_selector.is_empty() {
            return selects(group);
        }
        let namespaces: Vec<_> = self
            .snapshot
            .namespaces
            .keys()
            .filter(|namespace| self.snapshot.selects_namespace(group[0], namespace))
            .collect();
        format!("request.namespace in {} && {}", json!(namespaces), selects(group))
    }
}

/// Whether the new object has the labels of these sources, which share a selector, and one of their keys.
fn selects(sources: &[&MergeSource]) -> String {
    let keys: BTreeSet<_> = sources.iter().map(|source| source.kind.storage().holds_key(&source.key)).collect();
    let selector = &sources[0].spec.selector;
    let has_all = "all(l, l[0] in object.metadata.labels && object.metadata.labels[l[0]] == l[1])";
    let labels = format!("has(object.metadata.labels) && {}.{has_all} && ", json!(Vec::from_iter(selector)));
    format!("{}({})", if selector.is_empty() { "" } else { &labels }, Vec::from_iter(keys).join(" || "))
}

fn is_named(names: &[String]) -> String {
    format!("has(request.name) && (request.namespace + '/' + request.name) in [{}]", names.join(", "))
}

fn matching(labels: &Labels) -> LabelSelector {
    LabelSelector { match_labels: (!labels.is_empty()).then(|| labels.clone()), match_expressions: None }
}

fn named(namespaces: &BTreeSet<&Arc<str>>) -> LabelSelector {
    requiring(requirement(NAMESPACE_NAME_LABEL, "In", namespaces.iter().map(|namespace| &***namespace)))
}

fn requiring(requirement: LabelSelectorRequirement) -> LabelSelector {
    LabelSelector { match_labels: None, match_expressions: Some(vec![requirement]) }
}

/// As the API server gives it back, which leaves an empty list of values out.
pub fn requirement<'a>(
    key: &str,
    operator: &str,
    values: impl IntoIterator<Item = &'a str>,
) -> LabelSelectorRequirement {
    let values: Vec<_> = values.into_iter().map(str::to_owned).collect();
    LabelSelectorRequirement {
        key: key.into(),
        operator: operator.into(),
        values: (!values.is_empty()).then_some(values),
    }
}

/// Splits clauses into groups that each fit one expression, with the keys of those in it.
fn shards<K: Ord>(clauses: impl Iterator<Item = (K, String)>) -> Vec<(BTreeSet<K>, Vec<String>)> {
    let mut shards = Vec::new();
    let mut bytes = LONGEST_EXPRESSION;
    for (key, clause) in clauses {
        bytes += clause.len();
        if bytes > LONGEST_EXPRESSION {
            shards.push((BTreeSet::new(), Vec::new()));
            bytes = clause.len();
        }
        if let Some((keys, clauses)) = shards.last_mut() {
            keys.insert(key);
            clauses.push(clause);
        }
    }
    shards
}
