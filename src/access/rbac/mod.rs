//! The roles and bindings of a cluster, indexed by the names that they bind.

mod aggregation;
mod object;
mod powers;

use std::ops::Bound;
use std::sync::Arc;

use compact_str::CompactString;
use imbl::{OrdMap, OrdSet};

use super::grant::RESERVED_PREFIXES;
use super::names::{GivenName, NameKind};
use super::{pattern, template};
use crate::k8s::{Endpoint, Name};
use object::is_binding;
pub use object::{RbacBody, RbacObject};
use powers::Powers;

/// The memory that one tenant namespace's bindings may take. That is about 6,000 bindings of one subject each.
pub const BINDING_BYTES_PER_NAMESPACE: usize = 8 << 20;

/// One subject of one binding. A ClusterRoleBinding has no namespace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BoundName {
    kind: NameKind,
    pub subject: CompactString,
    pub binding: Name,
}

/// Clones share structure, so taking one is cheap.
#[derive(Clone, Default)]
pub struct Rbac {
    roles: OrdMap<Name, Arc<RbacObject>>,
    bindings: OrdMap<Name, Arc<RbacObject>>,
    /// Only the names that a tenant could have, which leaves out every ServiceAccount.
    bound: OrdSet<BoundName>,
    /// The same by namespace, so that the privileged ones can be searched without meeting any tenant's.
    bound_within: OrdMap<Arc<str>, OrdSet<BoundName>>,
    bytes: OrdMap<Arc<str>, usize>,
    unread: OrdSet<Name>,
}

impl Rbac {
    /// Whether one is a clone of the other, and neither has changed since.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.roles.ptr_eq(&other.roles) && self.bindings.ptr_eq(&other.bindings)
    }

    pub fn get(&self, endpoint: &Endpoint, name: &Name) -> Option<&Arc<RbacObject>> {
        if is_binding(endpoint) { self.bindings.get(name) } else { self.roles.get(name) }
    }

    pub fn put(&mut self, object: Arc<RbacObject>) {
        self.remove(&object);
        if !is_binding(object.endpoint) {
            self.roles.insert(object.name.clone(), object);
            return;
        }
        let namespace = &object.name.namespace;
        for bound in bound_names(&object) {
            self.bound_within.entry(namespace.clone()).or_default().insert(bound.clone());
            self.bound.insert(bound);
        }
        if object.body == RbacBody::Unread {
            self.unread.insert(object.name.clone());
        }
        *self.bytes.entry(namespace.clone()).or_default() += object.footprint();
        self.bindings.insert(object.name.clone(), object);
    }

    pub fn remove(&mut self, object: &RbacObject) {
        if !is_binding(object.endpoint) {
            self.roles.remove(&object.name);
            return;
        }
        let Some(old) = self.bindings.remove(&object.name) else { return };
        let namespace = &old.name.namespace;
        let mut within = self.bound_within.remove(namespace).unwrap_or_default();
        for bound in bound_names(&old) {
            within.remove(&bound);
            self.bound.remove(&bound);
        }
        if !within.is_empty() {
            self.bound_within.insert(namespace.clone(), within);
        }
        let bytes = self.bytes.remove(namespace).unwrap_or_default() - old.footprint();
        if bytes > 0 {
            self.bytes.insert(namespace.clone(), bytes);
        }
        self.unread.remove(&old.name);
    }

    /// Whether a tenant namespace has room for `object`, in place of any earlier version.
    pub fn has_room_for(&self, object: &RbacObject) -> bool {
        let used = self.bytes.get(&object.name.namespace).copied().unwrap_or_default();
        let replaced = self.get(object.endpoint, &object.name).map_or(0, |old| old.footprint());
        used - replaced + object.footprint() <= BINDING_BYTES_PER_NAMESPACE
    }

    pub fn bindings(&self) -> impl Iterator<Item = &Arc<RbacObject>> {
        self.bindings.values()
    }

    /// The bindings that were not kept.
    pub fn unread(&self) -> impl Iterator<Item = &Name> {
        self.unread.iter()
    }

    pub fn powers_of(&self, binding: &RbacObject) -> Powers {
        binding.role().map(|role| aggregation::powers_of(&self.roles, role)).unwrap_or_default()
    }

    /// For a binding that is cluster-wide or in a privileged namespace.
    pub fn makes_admin(&self, binding: &Name) -> bool {
        let powers = self.bindings.get(binding).map(|binding| self.powers_of(binding)).unwrap_or_default();
        powers.in_effect(binding.namespace.is_empty()).next().is_some()
    }

    /// The bindings of `name`, or for a templated one those of every name that begins as it does.
    pub fn bound_near<'a>(&'a self, name: &'a GivenName<'_>) -> impl Iterator<Item = &'a BoundName> {
        near(&self.bound, name)
    }

    /// The bindings that are cluster-wide, or in a namespace that one of `patterns` matches.
    pub fn within<'a>(&'a self, patterns: &'a [String]) -> BindingsWithin<'a> {
        let matching = patterns.iter().flat_map(|own| self.namespaces_matching(own));
        BindingsWithin { rbac: self, sets: self.bound_within.get("").into_iter().chain(matching).collect() }
    }

    fn namespaces_matching<'a>(&'a self, own: &'a str) -> impl Iterator<Item = &'a OrdSet<BoundName>> {
        let start = pattern::fixed_start(own);
        let from_start = self.bound_within.range::<_, str>((Bound::Included(start), Bound::Unbounded));
        // A plain name must not be compared with every namespace that begins with it.
        let most = if start == own { 1 } else { usize::MAX };
        let candidates = from_start.take(most).take_while(move |(namespace, _)| namespace.starts_with(start));
        candidates.filter(move |(namespace, _)| pattern::matches(own, namespace)).map(|(_, within)| within)
    }
}

/// The bindings in some namespaces. Finding those takes longer than looking a name up, so it is done once for many names.
pub struct BindingsWithin<'a> {
    pub rbac: &'a Rbac,
    sets: Vec<&'a OrdSet<BoundName>>,
}

impl BindingsWithin<'_> {
    /// Whether one of them makes this very name an admin in effect.
    pub fn makes_admin(&self, kind: NameKind, name: &str) -> bool {
        let name = GivenName::plain(kind, name);
        self.bound_near(&name).any(|bound| self.rbac.makes_admin(&bound.binding))
    }

    pub fn bound_near<'a>(&'a self, name: &'a GivenName<'_>) -> impl Iterator<Item = &'a BoundName> {
        self.sets.iter().flat_map(|within| near(within, name))
    }
}

/// The names in some bindings, such as those that have changed since the last merge.
#[derive(Default)]
pub struct BoundNames(OrdSet<BoundName>);

impl BoundNames {
    pub fn add(&mut self, binding: &RbacObject) {
        self.0.extend(bound_names(binding));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether the name is one of them, or is a template that begins as one of them does.
    pub fn could_include(&self, name: &GivenName<'_>) -> bool {
        near(&self.0, name).next().is_some()
    }
}

fn near<'a>(all: &'a OrdSet<BoundName>, name: &'a GivenName<'_>) -> impl Iterator<Item = &'a BoundName> {
    let start = template::fixed_start(&name.outline);
    let is_templated = name.is_templated();
    let first = BoundName { kind: name.kind, subject: start.into(), binding: Name::default() };
    all.range(first..).take_while(move |bound| {
        let is_near = if is_templated { bound.subject.starts_with(start) } else { bound.subject == start };
        bound.kind == name.kind && is_near
    })
}

fn bound_names(binding: &RbacObject) -> impl Iterator<Item = BoundName> {
    let is_open = |subject: &str| !RESERVED_PREFIXES.iter().any(|prefix| subject.starts_with(prefix));
    let open = binding.subjects().iter().filter(move |(_, subject)| is_open(subject));
    open.map(|(kind, subject)| BoundName { kind: *kind, subject: subject.clone(), binding: binding.name.clone() })
}

impl RbacObject {
    /// Whether its coming or going can change a verdict on a tenant.
    pub fn concerns_tenants(&self) -> bool {
        match &self.body {
            RbacBody::Role { powers, .. } => *powers != Powers::default() || self.name.namespace.is_empty(),
            RbacBody::Binding { .. } => bound_names(self).next().is_some(),
            RbacBody::Unread => true,
        }
    }
}
