//! The webhook entries that the installed ones do not cover: other targets and other selectors.
//! Each leaves out what an earlier one takes, so no object is sent twice.
//!
//! Names, keys and labels are validated before they get here, so none can break out of a CEL string.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{Kind, MERGE_LABEL};
use crate::engine::{Snapshot, Source};
use crate::name::{Labels, NAMESPACE_NAME_LABEL, Name};

/// The API server refuses an expression of 100,000 characters.
const LONGEST_EXPRESSION: usize = 32 << 10;

pub struct Entry {
    pub kind: Kind,
    /// A target's entry fails open, and has no part in mutation.
    pub guards_targets: bool,
    pub namespace_selector: Value,
    pub object_selector: Value,
    /// By name.
    pub conditions: Vec<(&'static str, String)>,
}

pub struct Entries<'a> {
    snapshot: &'a Snapshot,
    kind: Kind,
    /// Those of admin namespaces first.
    targets: Vec<&'a Name>,
}

impl<'a> Entries<'a> {
    pub fn new(snapshot: &'a Snapshot, kind: Kind) -> Self {
        let written = snapshot.targets.values().filter_map(|target| {
            Some((!snapshot.settings.is_admin(&target.name.namespace), snapshot.written_by(target)?))
        });
        let targets: BTreeSet<_> = written.filter(|(_, id)| id.kind == kind && !id.is_aws_auth()).collect();
        let mut seen = BTreeSet::new();
        Self {
            snapshot,
            kind,
            targets: targets.into_iter().map(|(_, id)| &id.name).filter(|name| seen.insert(*name)).collect(),
        }
    }

    /// The condition that keeps targets from an entry that fails closed.
    pub fn not_a_target(&self, in_reach: impl Fn(&str) -> bool) -> Option<(&'static str, String)> {
        let names =
            shards(self.targets.iter().filter(|name| in_reach(&name.namespace)).map(|name| ((), format!("'{name}'"))))
                .into_iter()
                .next()?;
        Some(("mergegate.io/not-a-target", format!("!({})", is_named(&names.1))))
    }

    pub fn all(&self) -> Vec<Entry> {
        let targets = shards(self.targets.iter().map(|name| (&name.namespace, format!("'{name}'"))));
        let mut entries: Vec<_> = targets
            .iter()
            .map(|(namespaces, names)| {
                self.entry(true, named(namespaces), json!({}), vec![("target", is_named(names))])
            })
            .collect();
        let mut admins: BTreeMap<(&Labels, &Labels), Vec<&Source>> = BTreeMap::new();
        let mut tenants: BTreeMap<&Arc<str>, BTreeSet<String>> = BTreeMap::new();
        let snapshot = self.snapshot;
        for source in snapshot.sources.values().filter(|source| {
            source.kind == self.kind
                && !source.is_conventional()
                && !source.meta.deleting()
                && snapshot.source_works(source)
        }) {
            if !snapshot.settings.is_admin(&source.name.namespace) {
                tenants.entry(&source.name.namespace).or_default().insert(self.selects(&[source]));
            } else {
                admins.entry((&source.spec.selector, &source.spec.namespace_selector)).or_default().push(source);
            }
        }
        let groups: Vec<_> = admins.into_values().collect();
        for (index, group) in groups.iter().enumerate() {
            let spec = &group[0].spec;
            let may_overlap = |earlier: &&Vec<&Source>| {
                earlier[0]
                    .spec
                    .selector
                    .iter()
                    .all(|(key, value)| spec.selector.get(key).is_none_or(|own| own == value))
            };
            let conditions = self.conditions(self.selects(group), groups[..index].iter().filter(may_overlap), |_| true);
            entries.push(self.entry(false, matching(&spec.namespace_selector), matching(&spec.selector), conditions));
        }
        // All tenants share a few entries, so that their number does not grow with the MergeSources.
        let clauses = tenants.iter().map(|(namespace, clauses)| {
            (
                *namespace,
                format!(
                    "request.namespace == '{namespace}' && ({})",
                    Vec::from_iter(clauses.iter().cloned()).join(" || ")
                ),
            )
        });
        for (namespaces, clauses) in shards(clauses) {
            let conditions = self.conditions(clauses.join(" || "), groups.iter(), |namespace| {
                namespaces.iter().any(|own| &***own == namespace)
            });
            entries.push(self.entry(false, named(&namespaces), json!({}), conditions));
        }
        entries
    }

    fn entry(
        &self,
        guards_targets: bool,
        namespace_selector: Value,
        object_selector: Value,
        conditions: Vec<(&'static str, String)>,
    ) -> Entry {
        Entry { kind: self.kind, guards_targets, namespace_selector, object_selector, conditions }
    }

    fn conditions<'s>(
        &self,
        selected: String,
        earlier: impl Iterator<Item = &'s Vec<&'s Source>>,
        in_reach: impl Fn(&str) -> bool,
    ) -> Vec<(&'static str, String)> {
        let mut conditions = vec![
            ("selected", selected),
            ("not-labelled", format!("!(has(object.metadata.labels) && '{MERGE_LABEL}' in object.metadata.labels)")),
        ];
        if self.kind == Kind::ConfigMap {
            conditions.push(("not-aws-auth", format!("!({})", is_named(&[format!("'{}'", Name::aws_auth())]))));
        }
        conditions.extend(self.not_a_target(in_reach));
        let taken =
            shards(earlier.map(|group| ((), format!("{}{}", self.in_namespaces(group[0]), self.selects(group)))))
                .into_iter()
                .next();
        conditions.extend(taken.map(|(_, clauses)| ("not-sent-already", format!("!({})", clauses.join(" || ")))));
        conditions
    }

    /// Whether the new object has the labels of these sources, which share a selector, and one of their keys.
    fn selects(&self, sources: &[&Source]) -> String {
        let keys: BTreeSet<_> = sources.iter().map(|source| self.kind.storage().holds_key(&source.key)).collect();
        let selector = &sources[0].spec.selector;
        let labels = format!(
            "has(object.metadata.labels) && {}.all(l, l[0] in object.metadata.labels && object.metadata.labels[l[0]] == l[1]) && ",
            json!(Vec::from_iter(selector))
        );
        format!("{}({})", if selector.is_empty() { "" } else { &labels }, Vec::from_iter(keys).join(" || "))
    }

    /// A match condition cannot see a namespace's labels, so the namespaces are named.
    fn in_namespaces(&self, source: &Source) -> String {
        if source.spec.namespace_selector.is_empty() {
            return String::new();
        }
        let namespaces: Vec<_> = self
            .snapshot
            .namespaces
            .keys()
            .filter(|namespace| self.snapshot.selects_namespace(source, namespace))
            .collect();
        format!("request.namespace in {} && ", json!(namespaces))
    }
}

fn is_named(names: &[String]) -> String {
    format!("has(request.name) && (request.namespace + '/' + request.name) in [{}]", names.join(", "))
}

fn matching(labels: &Labels) -> Value {
    if labels.is_empty() { json!({}) } else { json!({"matchLabels": labels}) }
}

fn named(namespaces: &BTreeSet<&Arc<str>>) -> Value {
    json!({"matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "In", "values": namespaces}]})
}

/// Splits clauses into groups that each fit one expression, with the keys of those in it.
fn shards<K: Ord>(clauses: impl Iterator<Item = (K, String)>) -> Vec<(BTreeSet<K>, Vec<String>)> {
    let (mut shards, mut bytes) = (Vec::new(), LONGEST_EXPRESSION);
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
