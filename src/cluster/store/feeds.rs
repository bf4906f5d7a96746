//! How watches, and the answers to our own calls, reach the store. An object may come from
//! several of them in any order, so the newest version wins and it stays while any watch has it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::watch;

use super::{Inner, Store};
use crate::cluster::version::{is_newer, is_older};
use crate::engine::record::Record;
use crate::engine::{Feed, Resource, Stored};
use crate::k8s::{Name, ObjectRef};

impl Store {
    pub fn on_relist(&self) -> watch::Receiver<()> {
        self.relist.subscribe()
    }

    /// Holds back every plan until all watches have listed again. A new leader does this, so
    /// that it acts on nothing older than what the last one saw.
    pub fn relist(&self) {
        self.change(|inner| {
            inner.snapshot().synced = Some(Default::default());
            inner.unchecked.all = true;
            inner.touch_all();
            self.relist.send_replace(());
            false
        });
    }

    pub fn put(&self, feed: &Feed, resource: Resource) {
        self.change(|inner| {
            let name = resource.meta().name();
            let Some(members) = inner.members.get_mut(feed) else { return false };
            members.insert(name.clone());
            let old = inner.world.snapshot.get(feed.endpoint(), &name);
            let is_ahead = |old: &Resource| is_older(&resource.meta().resource_version, &old.meta().resource_version);
            !old.as_ref().is_some_and(is_ahead) && inner.take(feed, old, resource)
        });
    }

    /// Takes the whole object in place of its stub, if it is still the same version.
    pub fn fill(&self, whole: Resource) {
        self.change(|inner| {
            let old = inner.world.snapshot.get(whole.endpoint(), &whole.meta().name());
            let is_same = old.as_ref().is_some_and(|old| old.meta().resource_version == whole.meta().resource_version);
            is_same && inner.take(&Feed::Labelled, old, whole)
        });
    }

    /// `version` is that of the deletion, or of the last version known to be gone.
    pub fn remove(&self, feed: &Feed, name: &Name, version: &str) {
        self.change(|inner| {
            let known = inner.world.snapshot.get(feed.endpoint(), name);
            let recreated = known.is_some_and(|known| is_newer(&known.meta().resource_version, version));
            let others = inner
                .members
                .iter()
                .any(|(other, members)| other != feed && other.endpoint() == feed.endpoint() && members.contains(name));
            (others || !recreated) && inner.leave(feed, name)
        });
    }

    /// Takes a full list, whatever its versions: after a restore of etcd they go backwards.
    pub fn listed(&self, feed: &Feed, resources: Vec<Resource>, relist: &watch::Receiver<()>) {
        self.change(|inner| {
            let names: HashSet<_> = resources.iter().map(|resource| resource.meta().name()).collect();
            let before = inner.members.insert(feed.clone(), names.clone()).unwrap_or_default();
            for name in before.difference(&names) {
                inner.leave(feed, name);
            }
            for resource in resources {
                let old = inner.world.snapshot.get(feed.endpoint(), &resource.meta().name());
                inner.take(feed, old, resource);
            }
            inner.mark_synced(feed, relist)
        });
    }

    pub fn failed(&self, feed: &Feed, why: String) {
        self.change(|inner| {
            if inner.snapshot().failures.insert(feed.clone(), why.clone()) != Some(why) {
                inner.touch_readers(feed);
                return true;
            }
            false
        });
    }

    pub fn recovered(&self, feed: &Feed) {
        self.change(|inner| {
            inner.snapshot().failures.remove(feed);
            inner.touch_readers(feed);
            true
        });
    }

    /// Forgets a watch that is no longer needed.
    pub fn close(&self, feed: &Feed) {
        self.change(|inner| {
            let snapshot = inner.snapshot();
            snapshot.synced.as_mut().map(|synced| synced.remove(feed));
            snapshot.failures.remove(feed);
            for name in inner.members.remove(feed).into_iter().flatten() {
                inner.leave(feed, &name);
            }
            inner.touch_readers(feed);
            false
        });
    }

    /// Takes what a call of ours returned for a target; `None` if it does not exist.
    pub fn observe(&self, id: &ObjectRef, resource: Option<Resource>, last_version: &str) {
        let feed = Feed::Named(id.clone());
        match resource {
            Some(resource) => self.put(&feed, resource),
            None => self.remove(&feed, &id.name, last_version),
        }
    }

    pub fn has_record(&self, uid: &str, version: &str) -> bool {
        self.world().snapshot.records.get(uid).is_some_and(|known| !is_newer(version, &known.resource_version))
    }

    pub fn put_record(&self, uid: &str, stored: Stored) {
        self.change(|inner| {
            let known = inner.world.snapshot.records.get(uid);
            known.is_none_or(|known| is_newer(&stored.resource_version, &known.resource_version))
                && inner.set_record(uid, Some(stored))
        });
    }

    /// Goes on from a record that could not be stored in place of `over`, unless a newer one has come.
    pub fn keep_record_in_memory(&self, uid: &str, record: Arc<Record>, over: Option<&Stored>) -> Stored {
        let resource_version = over.map(|over| over.resource_version.clone()).unwrap_or_default();
        let has_parts = over.is_some_and(|over| over.has_parts);
        let stored = Stored { record: Ok(record), resource_version, saved: false, has_parts };
        self.change(|inner| {
            let known = inner.world.snapshot.records.get(uid);
            known.is_none_or(|known| known.resource_version == stored.resource_version)
                && inner.set_record(uid, Some(stored.clone()))
        });
        stored
    }

    /// Forgets a record that we have deleted at `version`.
    pub fn remove_record(&self, uid: &str, version: &str) {
        self.change(|inner| inner.record_up_to(uid, version).is_some() && inner.set_record(uid, None));
    }

    /// Takes note that a record's Secret is gone. A record that is still in use stays in memory,
    /// from where the leader stores it again.
    pub fn record_vanished(&self, uid: &str, version: &str) {
        self.change(|inner| {
            let Some(known) = inner.record_up_to(uid, version) else { return false };
            let written = known.record.as_ref().ok().map(|record| &record.target);
            let is_in_use = inner.world.snapshot.targets.values().any(|target| {
                target.meta.uid == uid && !target.meta.deleting() && target.rules.object.as_ref() == written
            });
            let in_memory = Stored { resource_version: String::new(), saved: false, ..known.clone() };
            inner.set_record(uid, is_in_use.then_some(in_memory))
        });
    }

    pub fn records_listed(&self, records: HashMap<String, Stored>, relist: &watch::Receiver<()>) {
        self.change(|inner| {
            inner.snapshot().records = records.into_iter().collect();
            inner.mark_synced(&Feed::Records, relist)
        });
    }
}

impl Inner {
    /// Holds `resource` in place of `old`, unless it adds nothing to that.
    fn take(&mut self, feed: &Feed, old: Option<Resource>, resource: Resource) -> bool {
        let is_stub = |resource: &Resource| resource.as_object().is_some_and(|object| object.is_stub);
        let same = old.as_ref().filter(|old| old.meta().resource_version == resource.meta().resource_version);
        if same.is_some_and(|same| !is_stub(same)) {
            return false;
        }
        let resource = self.world.snapshot.to_hold(feed, resource);
        if same.is_some() && is_stub(&resource) {
            return false;
        }
        self.replace(old, Some(resource))
    }

    /// Wakes the planners that can rest on `feed`.
    pub(super) fn touch_readers(&self, feed: &Feed) {
        let snapshot = &self.world.snapshot;
        match feed.namespace().filter(|namespace| !snapshot.settings.is_admin(namespace)) {
            Some(namespace) => {
                snapshot.reaching(&snapshot.targets, namespace).for_each(|target| self.touch(&target.name))
            }
            None => self.touch_all(),
        }
    }

    /// The record that we hold, unless its Secret is newer than `version`.
    fn record_up_to(&self, uid: &str, version: &str) -> Option<&Stored> {
        let known = self.world.snapshot.records.get(uid)?;
        let is_newer = !known.resource_version.is_empty() && is_newer(&known.resource_version, version);
        (!is_newer).then_some(known)
    }

    fn leave(&mut self, feed: &Feed, name: &Name) -> bool {
        self.members.get_mut(feed).map(|members| members.remove(name));
        let kept =
            self.members.iter().any(|(other, members)| other.endpoint() == feed.endpoint() && members.contains(name));
        !kept && self.replace(self.world.snapshot.get(feed.endpoint(), name), None)
    }

    /// A list that began before the last call for a relist does not count.
    fn mark_synced(&mut self, feed: &Feed, relist: &watch::Receiver<()>) -> bool {
        let snapshot = self.snapshot();
        if let Some(synced) = snapshot.synced.as_mut().filter(|_| !relist.has_changed().unwrap_or(false)) {
            synced.insert(feed.clone());
        }
        self.unchecked.all = true;
        self.touch_readers(feed);
        true
    }

    /// A record that comes or goes can change which object is written, and by whom.
    fn set_record(&mut self, uid: &str, stored: Option<Stored>) -> bool {
        let records = &mut self.snapshot().records;
        let target = |stored: &Stored| stored.record.as_ref().ok().map(|record| record.target.clone());
        let (before, after) = (records.get(uid).map(target), stored.as_ref().map(target));
        let structural = before != after;
        match stored {
            Some(stored) => records.insert(uid.to_owned(), stored),
            None => records.remove(uid),
        };
        let owner = self.world.snapshot.targets.values().filter(|target| target.meta.uid == uid);
        owner.for_each(|target| self.touch(&target.name));
        if structural {
            for object in before.into_iter().chain(after).flatten() {
                self.touch_readers(&Feed::Named(object));
            }
        }
        structural
    }
}
