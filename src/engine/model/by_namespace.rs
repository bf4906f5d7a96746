//! The custom resources of one kind, by name and by namespace.

use std::ops::Deref;
use std::sync::Arc;

use imbl::OrdMap;

use crate::k8s::Name;

pub struct Resources<T> {
    by_name: OrdMap<Name, Arc<T>>,
    /// Every request asks for a few namespaces' resources, so those are kept ready.
    by_namespace: OrdMap<Arc<str>, Arc<[Arc<T>]>>,
    of_admins: Arc<[Arc<T>]>,
}

impl<T> Resources<T> {
    pub fn set(&mut self, name: &Name, resource: Option<Arc<T>>, admin_namespaces: &[String]) {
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
        if admin_namespaces.iter().any(|admin| **admin == *name.namespace) {
            self.of_admins = admin_namespaces.iter().flat_map(|admin| self.within(admin)).cloned().collect();
        }
    }

    /// Those in all admin namespaces.
    pub fn of_admins(&self) -> std::slice::Iter<'_, Arc<T>> {
        self.of_admins.iter()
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
        Self {
            by_name: self.by_name.clone(),
            by_namespace: self.by_namespace.clone(),
            of_admins: self.of_admins.clone(),
        }
    }
}

impl<T> Default for Resources<T> {
    fn default() -> Self {
        Self { by_name: OrdMap::new(), by_namespace: OrdMap::new(), of_admins: Arc::default() }
    }
}
