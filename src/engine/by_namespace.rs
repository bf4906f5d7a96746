//! The custom resources of one kind, by name and by namespace.

use std::ops::Deref;
use std::sync::Arc;

use imbl::OrdMap;

use crate::name::Name;

pub struct Resources<T> {
    by_name: OrdMap<Name, Arc<T>>,
    /// Every request asks for a few namespaces' resources, so those are kept ready.
    by_namespace: OrdMap<Arc<str>, Arc<[Arc<T>]>>,
}

impl<T> Resources<T> {
    pub fn set(&mut self, name: &Name, resource: Option<Arc<T>>) {
        match resource {
            Some(resource) => self.by_name.insert(name.clone(), resource),
            None => self.by_name.remove(name),
        };
        let from_here = self.by_name.range(Name::new(&name.namespace, "")..);
        let neighbours: Arc<[_]> = from_here
            .take_while(|(other, _)| other.namespace == name.namespace)
            .map(|(_, resource)| resource.clone())
            .collect();
        if neighbours.is_empty() {
            self.by_namespace.remove(&name.namespace);
        } else {
            self.by_namespace.insert(name.namespace.clone(), neighbours);
        }
    }

    pub fn within(&self, namespace: &str) -> &[Arc<T>] {
        self.by_namespace.get(namespace).map_or(&[], |resources| resources)
    }
}

impl<T> Deref for Resources<T> {
    type Target = OrdMap<Name, Arc<T>>;

    fn deref(&self) -> &Self::Target {
        &self.by_name
    }
}

impl<T> Clone for Resources<T> {
    fn clone(&self) -> Self {
        Self { by_name: self.by_name.clone(), by_namespace: self.by_namespace.clone() }
    }
}

impl<T> Default for Resources<T> {
    fn default() -> Self {
        Self { by_name: OrdMap::new(), by_namespace: OrdMap::new() }
    }
}
