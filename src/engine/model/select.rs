//! Which objects a MergeSource selects.

use std::collections::HashSet;
use std::sync::Arc;

use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::snapshot::Snapshot;
use crate::k8s::{NAMESPACE_NAME_LABEL, Name, Object, ObjectRef};

impl Snapshot {
    /// The sources that name `target`, usable or not.
    pub fn sources_of<'a>(&'a self, target: &'a Name) -> impl Iterator<Item = &'a Arc<MergeSource>> {
        self.reaching(&self.sources, &target.namespace)
            .filter(move |source| source.merge_target.as_ref() == Some(target))
    }

    /// The sources whose fragments go into `target`.
    pub fn feeding<'a>(&'a self, target: &'a MergeTarget) -> impl Iterator<Item = &'a Arc<MergeSource>> {
        self.sources_of(&target.name).filter(|source| self.is_active(source) && source.key_in(target).is_ok())
    }

    /// Whether a source selects anything at all.
    pub fn is_active(&self, source: &MergeSource) -> bool {
        !source.meta.deleting() && self.source_works(source)
    }

    /// The working sources whose selectors match `object`, whether or not it holds their key.
    pub fn matching<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<MergeSource>> {
        self.reaching(&self.sources, &object.id.name.namespace)
            .filter(|source| self.matches(source, object) && self.is_active(source))
    }

    /// The sources for which `object` holds a fragment.
    pub fn selecting<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<MergeSource>> {
        self.matching(object).filter(|source| is_offered(source, object) && !self.loops(source, &object.id))
    }

    /// The objects that hold a fragment for `source`, by namespace and name.
    pub fn selected<'a>(&'a self, source: &'a MergeSource) -> impl Iterator<Item = &'a Arc<Object>> {
        let start =
            ObjectRef { name: Name::new(source.namespace.as_deref().unwrap_or_default(), ""), ..ObjectRef::default() };
        let in_reach =
            |object: &&Arc<Object>| source.namespace.as_ref().is_none_or(|only| *only == object.id.name.namespace);
        let downstream = self.downstream(source);
        let objects = self.objects.range(start..).map(|(_, object)| object).take_while(in_reach);
        objects.filter(move |object| {
            self.matches(source, object) && is_offered(source, object) && !downstream.contains(&object.id)
        })
    }

    /// The MergeTargets whose merge depends on `object`.
    pub fn concerned_with<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Name> {
        let namespace = &object.id.name.namespace;
        let is_keys =
            |source: &MergeSource| object.id.kind.is_secret() && source.key_secret() == Some(&object.id.name.name);
        let fed = self
            .reaching(&self.sources, namespace)
            .filter(move |source| self.matches(source, object) || is_keys(source))
            .filter_map(|source| source.merge_target.as_ref());
        fed.chain(
            self.reaching(&self.targets, namespace)
                .filter(|target| self.written_by(target) == Some(&object.id))
                .map(|target| &target.name),
        )
    }

    /// The value of the watched-by annotation that `object` should have.
    pub fn watched_by(&self, object: &Object) -> Option<String> {
        let mut names: Vec<String> = self.selecting(object).map(|source| source.name.to_string()).collect();
        names.sort();
        (!names.is_empty()).then(|| names.join(","))
    }

    pub fn selects_namespace(&self, source: &MergeSource, namespace: &str) -> bool {
        let has = |(key, value): (&String, &String)| {
            if key == NAMESPACE_NAME_LABEL {
                return value == namespace;
            }
            match self.namespaces.get(namespace) {
                Some(meta) => meta.labels.get(key) == Some(value),
                None => self.may_lack_namespaces,
            }
        };
        source.namespace.as_deref().is_none_or(|only| only == namespace)
            && source.spec.namespace_selector.iter().all(has)
    }

    fn matches(&self, source: &MergeSource, object: &Object) -> bool {
        source.kind == object.id.kind
            && source.spec.selector.iter().all(|(key, value)| object.meta.labels.get(key) == Some(value))
            && self.selects_namespace(source, &object.id.name.namespace)
    }

    /// Whether `source` feeds `object`, which therefore cannot be its fragment.
    pub fn loops(&self, source: &MergeSource, object: &ObjectRef) -> bool {
        self.owner_of(object).is_some() && self.downstream(source).contains(object)
    }

    /// The objects that `source` feeds, directly or through other targets. None of them can be
    /// its fragment, or each write would cause another.
    fn downstream<'a>(&'a self, source: &MergeSource) -> HashSet<&'a ObjectRef> {
        let target_of = |source: &MergeSource| self.targets.get(source.merge_target.as_ref()?);
        let mut found = HashSet::new();
        let mut next: Vec<&Arc<MergeTarget>> = target_of(source).into_iter().collect();
        while let Some(target) = next.pop() {
            if let Some(id) = self.written_by(target).filter(|id| found.insert(*id)) {
                next.extend(
                    self.objects
                        .get(id)
                        .into_iter()
                        .flat_map(|object| self.matching(object))
                        .filter_map(|source| target_of(source)),
                );
            }
        }
        found
    }
}

/// An object that is being deleted offers nothing, so that a finalizer cannot keep a grant alive.
fn is_offered(source: &MergeSource, object: &Object) -> bool {
    object.holds(&source.key) && !object.meta.deleting()
}
