//! How watches, and the answers to our own calls, reach the store. An object may come from
//! several of them in any order, so the newest version wins and it stays while any watch has it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::{Inner, Store};
use crate::cluster::version::{is_newer, is_older};
use crate::engine::record::Record;
use crate::engine::{Resource, StoredRecord, WatchId};
use crate::k8s::{Name, ObjectRef};

const LONGEST_WAIT_FOR_ANSWER: Duration = Duration::from_millis(100);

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

    pub fn put(&self, watch_id: &WatchId, resource: Resource) {
        self.change(|inner| {
            let name = resource.meta().name();
            let Some(members) = inner.members.get_mut(watch_id) else { return false };
            members.insert(name.clone());
            let old = inner.state.snapshot.get(watch_id.endpoint(), &name);
            let is_ahead = |old: &Resource| is_older(&resource.meta().resource_version, &old.meta().resource_version);
            !old.as_ref().is_some_and(is_ahead) && inner.take(watch_id, old, resource)
        });
    }

    /// Takes the whole object in place of its stub, if it is still the same version.
    pub fn fill(&self, whole: Resource) {
        self.change(|inner| {
            let old = inner.state.snapshot.get(whole.endpoint(), &whole.meta().name());
            let is_same = old.as_ref().is_some_and(|old| old.meta().resource_version == whole.meta().resource_version);
            is_same && inner.take(&WatchId::Labelled, old, whole)
        });
    }

    /// `version` is that of the deletion, or of the last version known to be gone.
    pub fn remove(&self, watch_id: &WatchId, name: &Name, version: &str) {
        self.change(|inner| {
            let known = inner.state.snapshot.get(watch_id.endpoint(), name);
            let recreated = known.is_some_and(|known| is_newer(&known.meta().resource_version, version));
            let others = inner.members.iter().any(|(other, members)| {
                other != watch_id && other.endpoint() == watch_id.endpoint() && members.contains(name)
            });
            (others || !recreated) && inner.leave(watch_id, name)
        });
    }

    /// Takes a full list, whatever its versions: after a restore of etcd they go backwards.
    pub fn listed(&self, watch_id: &WatchId, resources: Vec<Resource>, relist: &watch::Receiver<()>) {
        self.change(|inner| {
            let names: HashSet<_> = resources.iter().map(|resource| resource.meta().name()).collect();
            let before = inner.members.insert(watch_id.clone(), names.clone()).unwrap_or_default();
            for name in before.difference(&names) {
                inner.leave(watch_id, name);
            }
            for resource in resources {
                let old = inner.state.snapshot.get(watch_id.endpoint(), &resource.meta().name());
                inner.take(watch_id, old, resource);
            }
            inner.mark_synced(watch_id, relist)
        });
    }

    pub fn failed(&self, watch_id: &WatchId, why: String) {
        self.change(|inner| {
            if inner.snapshot().failures.insert(watch_id.clone(), why.clone()) != Some(why) {
                inner.touch_readers(watch_id);
                return true;
            }
            false
        });
    }

    pub fn recovered(&self, watch_id: &WatchId) {
        self.change(|inner| {
            inner.snapshot().failures.remove(watch_id);
            inner.touch_readers(watch_id);
            true
        });
    }

    /// Forgets a watch that is no longer needed.
    pub fn close(&self, watch_id: &WatchId) {
        self.change(|inner| {
            let snapshot = inner.snapshot();
            snapshot.synced.as_mut().map(|synced| synced.remove(watch_id));
            snapshot.failures.remove(watch_id);
            for name in inner.members.remove(watch_id).into_iter().flatten() {
                inner.leave(watch_id, &name);
            }
            inner.touch_readers(watch_id);
            false
        });
    }

    /// Takes what a call of ours returned for a target; `None` if it does not exist.
    pub fn observe(&self, id: &ObjectRef, resource: Option<Resource>, last_version: &str) {
        let watch_id = WatchId::Named(id.clone());
        match resource {
            Some(resource) => self.put(&watch_id, resource),
            None => self.remove(&watch_id, &id.name, last_version),
        }
    }

    pub fn has_record(&self, uid: &str, version: &str) -> bool {
        self.state().snapshot.records.get(uid).is_some_and(|known| !is_newer(version, &known.resource_version))
    }

    /// A watch often brings our own record just before the answer to its write does. Waiting for that saves
    /// unpacking it, and holding all of its texts twice.
    pub async fn wait_for_own_record(&self, uid: &str, version: &str) {
        let state = self.state();
        let Some(target) = state.snapshot.targets.values().find(|target| target.meta.uid == uid) else { return };
        let mut progress = self.progress(&target.name);
        drop(state);
        let answered = progress.wait_for(|progress| !progress.is_being_written || self.has_record(uid, version));
        let _ = tokio::time::timeout(LONGEST_WAIT_FOR_ANSWER, answered).await;
    }

    pub fn put_record(&self, uid: &str, stored: StoredRecord) {
        self.change(|inner| {
            let known = inner.state.snapshot.records.get(uid);
            known.is_none_or(|known| is_newer(&stored.resource_version, &known.resource_version))
                && inner.set_record(uid, Some(stored))
        });
    }

    /// Goes on from a record that could not be stored in place of `over`, unless a newer one has come.
    pub fn keep_record_in_memory(&self, uid: &str, record: Arc<Record>, over: Option<&StoredRecord>) -> StoredRecord {
        let resource_version = over.map(|over| over.resource_version.clone()).unwrap_or_default();
        let has_parts = over.is_some_and(|over| over.has_parts);
        let stored = StoredRecord { record: Ok(record), resource_version, saved: false, has_parts };
        self.change(|inner| {
            let known = inner.state.snapshot.records.get(uid);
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
            let is_in_use = inner.state.snapshot.targets.values().any(|target| {
                target.meta.uid == uid && !target.meta.deleting() && target.rules.object.as_ref() == written
            });
            let in_memory = StoredRecord { resource_version: String::new(), saved: false, ..known.clone() };
            inner.set_record(uid, is_in_use.then_some(in_memory))
        });
    }

    pub fn records_listed(&self, records: HashMap<String, StoredRecord>, relist: &watch::Receiver<()>) {
        self.change(|inner| {
            inner.snapshot().records = records.into_iter().collect();
            inner.mark_synced(&WatchId::Records, relist)
        });
    }
}

impl Inner {
    /// Holds `resource` in place of `old`, unless it adds nothing to that.
    fn take(&mut self, watch_id: &WatchId, old: Option<Resource>, resource: Resource) -> bool {
        let same = old.as_ref().filter(|old| old.meta().resource_version == resource.meta().resource_version);
        if same.is_some_and(|same| !same.is_stub()) {
            return false;
        }
        let resource = self.state.snapshot.to_cache(watch_id, resource);
        if same.is_some() && resource.is_stub() {
            return false;
        }
        self.replace(old, Some(resource))
    }

    /// Wakes the planners that can rest on `watch_id`.
    pub(super) fn touch_readers(&self, watch_id: &WatchId) {
        let snapshot = &self.state.snapshot;
        match watch_id.namespace().filter(|namespace| !snapshot.settings.is_admin(namespace)) {
            Some(namespace) => {
                snapshot.reaching(&snapshot.targets, namespace).for_each(|target| self.touch(&target.name))
            }
            None => self.touch_all(),
        }
    }

    /// The record that we hold, unless its Secret is newer than `version`.
    fn record_up_to(&self, uid: &str, version: &str) -> Option<&StoredRecord> {
        let known = self.state.snapshot.records.get(uid)?;
        let is_newer = !known.resource_version.is_empty() && is_newer(&known.resource_version, version);
        (!is_newer).then_some(known)
    }

    fn leave(&mut self, watch_id: &WatchId, name: &Name) -> bool {
        self.members.get_mut(watch_id).map(|members| members.remove(name));
        let kept = self
            .members
            .iter()
            .any(|(other, members)| other.endpoint() == watch_id.endpoint() && members.contains(name));
        !kept && self.replace(self.state.snapshot.get(watch_id.endpoint(), name), None)
    }

    /// A list that began before the last call for a relist does not count.
    fn mark_synced(&mut self, watch_id: &WatchId, relist: &watch::Receiver<()>) -> bool {
        let snapshot = self.snapshot();
        let is_outdated = relist.has_changed().unwrap_or(false);
        if !is_outdated && let Some(synced) = &mut snapshot.synced {
            synced.insert(watch_id.clone());
        }
        self.unchecked.all = true;
        self.touch_readers(watch_id);
        true
    }

    /// A record that comes or goes can change which object is written, and by whom.
    fn set_record(&mut self, uid: &str, stored: Option<StoredRecord>) -> bool {
        let records = &mut self.snapshot().records;
        let target = |stored: &StoredRecord| stored.record.as_ref().ok().map(|record| record.target.clone());
        let before = records.get(uid).map(target);
        let after = stored.as_ref().map(target);
        let structural = before != after;
        match stored {
            Some(stored) => records.insert(uid.to_owned(), stored),
            None => records.remove(uid),
        };
        let owner = self.state.snapshot.targets.values().filter(|target| target.meta.uid == uid);
        owner.for_each(|target| self.touch(&target.name));
        if structural {
            for object in before.into_iter().chain(after).flatten() {
                self.touch_readers(&WatchId::Named(object));
            }
        }
        structural
    }
}
