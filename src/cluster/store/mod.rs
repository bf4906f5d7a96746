//! The server's view of the cluster. Watches and our own writes change its snapshot, merges are published
//! into it, and the webhook reads it.
//!
//! Changes are made under one lock, which a long list can hold for a while. Readers never take that lock: each
//! change ends by putting the new state behind a second one, which is held only to copy a pointer.

mod bindings;
#[cfg(test)]
mod tests;
mod updates;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::access::BoundNames;
use crate::api;
use crate::engine::status::Health;
use crate::engine::{ClusterState, EksView, MergeResult, Resource, RoleList, Settings, Snapshot, WatchId};
use crate::k8s::{Name, ObjectRef};

pub struct Store {
    inner: Mutex<Inner>,
    /// The state after the last complete change.
    published: Mutex<Arc<ClusterState>>,
    /// Fires when the set of watches, merging tasks or webhook entries may have to change.
    structure: watch::Sender<()>,
    /// Fires on every change.
    any: watch::Sender<()>,
    /// Fires when every watch has to list afresh.
    relist: watch::Sender<()>,
}

#[derive(Default)]
struct Inner {
    state: Arc<ClusterState>,
    /// What each running watch has brought.
    members: HashMap<WatchId, HashSet<Name>>,
    progress: HashMap<Name, watch::Sender<Progress>>,
    /// Why the last attempt to write each MergeTarget failed.
    write_failures: HashMap<Name, String>,
    unchecked: Unchecked,
    /// The names in the bindings that have changed, until they are compared with the merge of aws-auth.
    changed_bindings: BoundNames,
    /// The MergeTargets that the change being made concerns.
    touched: RefCell<HashSet<Name>>,
}

/// How far a MergeTarget's merge lags its inputs.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub inputs: u64,
    pub merged: u64,
    /// Bindings have changed. That counts among `inputs` only if it turns out to concern a fragment.
    pub has_changed_bindings: bool,
    /// The leader is taking a plan's steps, each of which changes an input.
    pub is_being_written: bool,
    behind_since: Option<Instant>,
    /// How many merges there have been, and how long they took together.
    pub merges: u64,
    pub merge_time: Duration,
}

/// The changes to a MergeTarget's inputs up to one moment.
#[derive(Clone, Copy)]
pub struct Seen {
    pub inputs: u64,
    at: Instant,
}

impl Progress {
    pub fn seen(&self) -> Seen {
        Seen { inputs: self.inputs, at: Instant::now() }
    }
}

/// The objects whose watched-by annotation may be wrong.
#[derive(Default)]
pub struct Unchecked {
    pub all: bool,
    pub objects: BTreeSet<ObjectRef>,
}

impl Store {
    pub fn new(settings: Settings) -> Arc<Self> {
        let mut snapshot = Snapshot::new(settings, Timestamp::now());
        snapshot.synced = Some(Default::default());
        snapshot.eks = (!snapshot.settings.lacks_eks_cluster).then(EksView::default);
        let inner = Inner { state: Arc::new(ClusterState { snapshot, ..ClusterState::default() }), ..Inner::default() };
        Arc::new(Self {
            published: Mutex::new(inner.state.clone()),
            inner: Mutex::new(inner),
            structure: watch::Sender::new(()),
            any: watch::Sender::new(()),
            relist: watch::Sender::new(()),
        })
    }

    pub fn state(&self) -> Arc<ClusterState> {
        self.published.lock().clone()
    }

    /// The snapshot with the present time, as a merge needs it.
    pub fn snapshot_now(&self) -> Snapshot {
        let mut snapshot = self.state().snapshot.clone();
        snapshot.now = Timestamp::now();
        snapshot
    }

    pub fn on_structure(&self) -> watch::Receiver<()> {
        self.structure.subscribe()
    }

    pub fn on_any(&self) -> watch::Receiver<()> {
        self.any.subscribe()
    }

    pub fn wake(&self) {
        self.any.send_replace(());
    }

    pub fn progress(&self, target: &Name) -> watch::Receiver<Progress> {
        let mut inner = self.inner.lock();
        let exists = inner.state.snapshot.targets.contains_key(target);
        let fresh =
            || watch::Sender::new(Progress { inputs: 1, behind_since: Some(Instant::now()), ..Progress::default() });
        if exists {
            inner.progress.entry(target.clone()).or_insert_with(fresh).subscribe()
        } else {
            fresh().subscribe()
        }
    }

    pub fn publish(&self, inputs: u64, merge: Arc<MergeResult>, took: Duration) {
        let name = merge.target.name.clone();
        let mut inner = self.inner.lock();
        if inner.state.snapshot.targets.contains_key(&name) {
            let spent = |inner: &Inner| inner.state.snapshot.spent.get(&name).copied();
            let spent_before = spent(&inner);
            let replaced = Arc::make_mut(&mut inner.state).publish(merge);
            let old_state = self.show(&inner);
            if spent(&inner) < spent_before {
                inner.touch_starved_neighbours(&name);
                inner.wake_touched();
            }
            if let Some(progress) = inner.progress.get(&name) {
                progress.send_modify(|progress| {
                    progress.merged = inputs;
                    progress.merges += 1;
                    progress.merge_time += took;
                });
            }
            // Freeing a large merge must not hold up the watches.
            drop(inner);
            drop((replaced, old_state));
        }
        self.wake();
    }

    /// Takes note that all that could be done about the changes in `seen` has been done.
    pub fn caught_up(&self, target: &Name, seen: Seen) {
        let inner = self.inner.lock();
        let Some(progress) = inner.progress.get(target) else { return };
        progress.send_if_modified(|progress| {
            let has_newer = progress.inputs > seen.inputs;
            progress.behind_since =
                if has_newer { progress.behind_since.map(|since| since.max(seen.at)) } else { None };
            // Nobody waits for this.
            false
        });
    }

    pub fn set_being_written(&self, target: &Name, is_being_written: bool) {
        if let Some(progress) = self.inner.lock().progress.get(target) {
            progress.send_modify(|progress| progress.is_being_written = is_being_written);
        }
    }

    /// Says whether that is news.
    pub fn set_write_failure(&self, target: &Name, failure: Option<&str>) -> bool {
        let earlier = match failure {
            Some(failure) => self.inner.lock().write_failures.insert(target.clone(), failure.to_owned()),
            None => self.inner.lock().write_failures.remove(target),
        };
        let is_news = earlier.as_deref() != failure;
        if is_news {
            self.wake();
        }
        is_news
    }

    pub fn health(&self, target: &Name) -> Health {
        let inner = self.inner.lock();
        let behind_since = inner.progress.get(target).and_then(|progress| progress.borrow().behind_since);
        Health {
            write_failure: inner.write_failures.get(target).cloned(),
            lag: behind_since.map(|since| since.elapsed()),
            ..Health::default()
        }
    }

    /// A merge that has seen every change made before this call. `None` once the target is gone.
    pub async fn fresh_merge(&self, target: &Name) -> Option<Arc<MergeResult>> {
        let mut progress = self.progress(target);
        let inputs = progress.borrow().inputs;
        progress.wait_for(|progress| progress.merged >= inputs).await.ok()?;
        self.state().merges.get(target).cloned()
    }

    /// Whether the verdicts on aws-auth and its fragments can be trusted. No other target is waited for, or a costly
    /// one could keep the server from starting.
    pub fn is_ready(&self) -> bool {
        let state = self.state();
        let snapshot = &state.snapshot;
        let aws_auth = ObjectRef::aws_auth();
        snapshot.has_settled(&snapshot.aws_auth_watch_ids())
            && snapshot.owner_of(&aws_auth).is_none_or(|owner| state.is_merged(&owner.name))
    }

    /// Has a MergeTarget merged again, though nothing in the cluster changed.
    pub fn retry(&self, target: &Name) {
        let inner = self.inner.lock();
        inner.touch(target);
        inner.wake_touched();
    }

    pub fn set_uninstalling(&self, uninstalling: bool) {
        self.change(|inner| {
            inner.snapshot().uninstalling = uninstalling;
            inner.touch_all();
            false
        });
    }

    pub fn set_missing_from_crds(&self, missing: Vec<String>) {
        self.change(|inner| {
            inner.snapshot().missing_from_crds = missing.into();
            false
        });
    }

    pub fn set_permission_sets(&self, roles: RoleList) {
        if self.state().snapshot.permission_sets == roles {
            return;
        }
        self.change(|inner| {
            inner.snapshot().permission_sets = roles;
            if let Some(owner) = inner.state.snapshot.owner_of(&ObjectRef::aws_auth()) {
                inner.touch(&owner.name);
            }
            false
        });
    }

    /// Changes what is known of EKS. `change` says whether it changed anything.
    pub fn change_eks(&self, change: impl FnOnce(&mut EksView) -> bool) {
        let mut inner = self.inner.lock();
        let Some(mut view) = inner.state.snapshot.eks.clone() else { return };
        if !change(&mut view) {
            return;
        }
        inner.snapshot().eks = Some(view);
        if let Some(owner) = inner.state.snapshot.owner_of(&ObjectRef::aws_auth()) {
            inner.touch(&owner.name);
        }
        self.finish_change(inner, false);
    }

    pub fn take_unchecked(&self) -> Unchecked {
        std::mem::take(&mut self.inner.lock().unchecked)
    }

    pub fn recheck(&self, objects: impl IntoIterator<Item = ObjectRef>) {
        self.inner.lock().unchecked.objects.extend(objects);
    }

    /// `change` says whether it changed the structure.
    fn change(&self, change: impl FnOnce(&mut Inner) -> bool) {
        let mut inner = self.inner.lock();
        let is_structural = change(&mut inner);
        self.finish_change(inner, is_structural);
    }

    fn finish_change(&self, inner: parking_lot::MutexGuard<'_, Inner>, is_structural: bool) {
        let old_state = self.show(&inner);
        inner.wake_touched();
        drop(inner);
        drop(old_state);
        if is_structural {
            self.structure.send_replace(());
        }
        self.wake();
    }

    /// Shows readers the present state, and gives back the one that they saw before.
    fn show(&self, inner: &Inner) -> Arc<ClusterState> {
        std::mem::replace(&mut self.published.lock(), inner.state.clone())
    }
}

impl Inner {
    fn snapshot(&mut self) -> &mut Snapshot {
        &mut Arc::make_mut(&mut self.state).snapshot
    }

    /// Notes that a MergeTarget has to be merged again.
    fn touch(&self, target: &Name) {
        self.touched.borrow_mut().insert(target.clone());
    }

    /// Only for after the new state is shown, or a task could merge the old one and take it for the new.
    fn wake_touched(&self) {
        for target in self.touched.take() {
            let Some(progress) = self.progress.get(&target) else { continue };
            progress.send_modify(|progress| {
                progress.inputs += 1;
                progress.behind_since.get_or_insert_with(Instant::now);
            });
        }
    }

    /// Wakes the other MergeTargets in a namespace that had run out of its memory budget.
    fn touch_starved_neighbours(&self, target: &Name) {
        for other in self.state.snapshot.targets.within(&target.namespace).iter().filter(|other| other.name != *target)
        {
            if self.state.merges.get(&other.name).is_some_and(|merge| merge.memory.ran_out) {
                self.touch(&other.name);
            }
        }
    }

    fn touch_all(&self) {
        self.progress.keys().for_each(|target| self.touch(target));
    }

    /// Puts `new` in place of `old`, and notes which MergeTargets that concerns. Says whether the
    /// structure changed.
    fn replace(&mut self, old: Option<Resource>, new: Option<Resource>) -> bool {
        match (&old, &new) {
            (_, Some(new)) => self.snapshot().put(new.clone()),
            (Some(old), None) => self.snapshot().remove(old),
            (None, None) => {}
        }
        let Some(resource) = new.as_ref().or(old.as_ref()) else { return false };
        let both = old.as_ref().zip(new.as_ref()).map(|(old, new)| (old.meta(), new.meta()));
        let relabelled = both.is_none_or(|(old, new)| old.labels != new.labels);
        let snapshot = &self.state.snapshot;
        match resource {
            Resource::Object(object) => {
                let versions: Vec<_> = old.iter().chain(&new).filter_map(Resource::as_object).collect();
                // Every fragment gets a status annotation, and merging again for each would take long.
                let is_unchanged = matches!(versions[..], [old, new] if old.is_the_same_fragment(new));
                if !is_unchanged || snapshot.owner_of(&object.id).is_some() {
                    versions
                        .iter()
                        .flat_map(|object| snapshot.concerned_with(object))
                        .for_each(|target| self.touch(target));
                }
                // The labels of a target decide whether it feeds another in a loop.
                if relabelled && snapshot.owner_of(&object.id).is_some() {
                    self.touch_readers(&WatchId::Named(object.id.clone()));
                }
                let annotation = object.meta.annotations.get(api::WATCHED_BY);
                let watchers = if new.is_some() { snapshot.watched_by(object) } else { None };
                let has_stale_status = watchers.is_none() && object.meta.annotations.get(api::STATUS).is_some();
                if annotation != watchers.as_deref() || has_stale_status {
                    self.unchecked.objects.insert(object.id.clone());
                }
                return false;
            }
            Resource::Namespace(_)
                if !relabelled || snapshot.sources.values().all(|source| source.spec.namespace_selector.is_empty()) =>
            {
                return false;
            }
            Resource::Namespace(_) => self.touch_all(),
            Resource::Rbac(_) => {
                self.note_rbac_change(old.as_ref(), new.as_ref());
                return false;
            }
            _ => {
                let same_spec = both.is_some_and(|(old, new)| {
                    (&old.uid, old.generation, old.deleting()) == (&new.uid, new.generation, new.deleting())
                });
                // Only a takeover reads statuses.
                if same_spec && !snapshot.targets.values().any(|target| target.has_cmmc_status()) {
                    return false;
                }
                let namespace = resource.meta().namespace.as_str();
                let near = |target: &&Arc<crate::engine::MergeTarget>| {
                    snapshot.settings.is_admin(namespace)
                        || &*target.name.namespace == namespace
                        || snapshot.written_by(target).is_some_and(|id| &*id.name.namespace == namespace)
                };
                snapshot.targets.values().filter(near).for_each(|target| self.touch(&target.name));
            }
        }
        if let (Resource::MergeTarget(target), None) = (resource, &new) {
            self.progress.remove(&target.name);
            self.write_failures.remove(&target.name);
            Arc::make_mut(&mut self.state).merges.remove(&target.name);
        }
        self.unchecked.all = true;
        true
    }
}
