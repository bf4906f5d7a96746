//! Everything that the engine knows about a cluster or a set of files. Clones share structure,
//! so taking one is cheap.

use std::collections::HashMap;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use k8s_openapi::jiff::Timestamp;

use super::by_namespace::Resources;
use super::eks_view::EksView;
use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::permission_sets::RoleList;
use super::resource::Resource;
use super::settings::Settings;
use super::watch_id::WatchId;
use crate::access::Rbac;
use crate::api::Kind;
use crate::engine::limits::cached_bytes::CachedBytes;
use crate::engine::record::{Record, Unreadable};
use crate::finding::{Code, Finding, cut};
use crate::k8s::{Endpoint, MERGE_SOURCES, MERGE_TARGETS, Meta, NAMESPACES, Name, Object, ObjectRef};
use crate::sops::{Key, KmsKey};

/// A record as found in its Secret.
#[derive(Clone)]
pub struct StoredRecord {
    pub record: Result<Arc<Record>, Unreadable>,
    /// Empty if there is no Secret.
    pub resource_version: String,
    /// False for a record that is only in memory, because its Secret was deleted or cannot be written.
    pub saved: bool,
    /// Whether further Secrets hold what the first has no room for.
    pub has_parts: bool,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub settings: Arc<Settings>,
    /// The time at which it is merged. In a running server, whoever merges sets it first.
    pub now: Timestamp,
    pub namespaces: OrdMap<Arc<str>, Arc<Meta>>,
    pub targets: Resources<MergeTarget>,
    pub sources: Resources<MergeSource>,
    pub objects: OrdMap<ObjectRef, Arc<Object>>,
    pub rbac: Rbac,
    /// Absent where EKS is not called.
    pub eks: Option<EksView>,
    pub permission_sets: RoleList,
    /// By the UID of their MergeTarget.
    pub records: OrdMap<String, StoredRecord>,
    /// The watches that have been listed in full. `None` where there are no watches.
    pub synced: Option<OrdSet<WatchId>>,
    /// Why a watch cannot be listed, or is not known to be alive.
    pub failures: OrdMap<WatchId, String>,
    /// One of our CRDs is being deleted, which must change no data.
    pub uninstalling: bool,
    /// The fields that the installed CRDs lack, because they are older than the server.
    pub missing_from_crds: Arc<[String]>,
    /// Files need not hold the Namespaces of their objects. A `namespaceSelector` then selects those that
    /// are missing, so that their fragments are judged.
    pub may_lack_namespaces: bool,
    /// What KMS said, for the one verdict or merge that asked.
    pub kms_answers: Arc<HashMap<KmsKey, Result<Key, String>>>,
    /// What the last merge of each of a tenant's MergeTargets spent of its namespace's memory budget.
    pub spent: OrdMap<Name, usize>,
    /// The objects that are held without their text.
    pub stubs: OrdSet<ObjectRef>,
    pub(super) cached: OrdMap<Arc<str>, CachedBytes>,
    pub(super) over_quota: OrdSet<(&'static str, Name)>,
}

impl Snapshot {
    pub fn new(settings: Settings, now: Timestamp) -> Self {
        Self { settings: Arc::new(settings), now, ..Self::default() }
    }

    pub fn put(&mut self, resource: Resource) {
        match resource {
            Resource::Release(_) => {}
            Resource::Rbac(object) => self.rbac.put(object),
            Resource::Namespace(meta) => drop(self.namespaces.insert(meta.name.as_str().into(), meta)),
            Resource::Object(object) => self.set_object(&object.id.clone(), Some(object)),
            Resource::MergeSource(source) => {
                let namespace = source.name.namespace.clone();
                self.sources.set(&source.name.clone(), Some(source), &self.settings.admin_namespaces);
                self.apply_quota(&namespace);
            }
            Resource::MergeTarget(mut target) => {
                let same = |old: &&Arc<MergeTarget>| {
                    old.rules.readable && target.rules.readable && old.rules.spec == target.rules.spec
                };
                if let Some(old) = self.targets.get(&target.name).filter(same) {
                    Arc::make_mut(&mut target).rules = old.rules.clone();
                }
                let namespace = target.name.namespace.clone();
                self.targets.set(&target.name.clone(), Some(target), &self.settings.admin_namespaces);
                self.apply_quota(&namespace);
            }
        }
    }

    pub fn get(&self, endpoint: &Endpoint, name: &Name) -> Option<Resource> {
        match Kind::ALL.into_iter().find(|kind| kind.endpoint() == endpoint) {
            Some(kind) => self.objects.get(&ObjectRef { name: name.clone(), kind }).cloned().map(Resource::Object),
            None if endpoint.is_rbac() => self.rbac.get(endpoint, name).cloned().map(Resource::Rbac),
            None if *endpoint == MERGE_TARGETS => self.targets.get(name).cloned().map(Resource::MergeTarget),
            None if *endpoint == MERGE_SOURCES => self.sources.get(name).cloned().map(Resource::MergeSource),
            None if *endpoint == NAMESPACES => self.namespaces.get(&name.name).cloned().map(Resource::Namespace),
            None => None,
        }
    }

    pub fn remove(&mut self, resource: &Resource) {
        match resource {
            Resource::Release(_) => {}
            Resource::Rbac(object) => self.rbac.remove(object),
            Resource::Namespace(meta) => drop(self.namespaces.remove(meta.name.as_str())),
            Resource::Object(object) => self.set_object(&object.id, None),
            Resource::MergeSource(source) => {
                self.sources.set(&source.name, None, &self.settings.admin_namespaces);
                self.apply_quota(&source.name.namespace);
            }
            Resource::MergeTarget(target) => {
                self.targets.set(&target.name, None, &self.settings.admin_namespaces);
                self.spent.remove(&target.name);
                self.apply_quota(&target.name.namespace);
            }
        }
    }

    fn set_object(&mut self, id: &ObjectRef, object: Option<Arc<Object>>) {
        let namespace = &id.name.namespace;
        let mut cached = self.cached.get(namespace).copied().unwrap_or_default();
        if let Some(old) = self.objects.get(id) {
            cached.subtract(old);
            if old.is_stub {
                self.stubs.remove(id);
            }
        }
        match object {
            Some(object) => {
                cached.add(&object);
                if object.is_stub {
                    self.stubs.insert(id.clone());
                }
                self.objects.insert(id.clone(), object)
            }
            None => self.objects.remove(id),
        };
        if cached == CachedBytes::default() {
            self.cached.remove(namespace);
        } else {
            self.cached.insert(namespace.clone(), cached);
        }
    }

    /// The resources that may refer to something in `namespace`.
    pub fn reaching<'a, T>(
        &'a self,
        resources: &'a Resources<T>,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Arc<T>> {
        let own = if self.settings.is_admin(namespace) { &[] } else { resources.within(namespace) };
        resources.of_admins().chain(own)
    }

    pub fn record(&self, target: &MergeTarget) -> Option<&Arc<Record>> {
        self.records.get(&target.meta.uid)?.record.as_ref().ok()
    }

    /// What to tell a user if the installed CRDs are older than the server.
    pub fn outdated_crds(&self) -> Option<Finding> {
        if self.missing_from_crds.is_empty() {
            return None;
        }
        let message = format!(
            "the installed CRDs are older than the server, so these fields are dropped: {}; apply this release's crds folder, and then your MergeTargets and MergeSources again",
            cut(&self.missing_from_crds.join(", "), 500)
        );
        Some(Finding::warning(Code::OutdatedCrds, message))
    }

    /// Whether EKS is called, and says that the cluster has stopped reading aws-auth.
    pub fn is_api_only(&self) -> bool {
        self.eks.as_ref().is_some_and(EksView::is_api_only)
    }

    /// Whether the MergeTarget with this UID exists.
    pub fn has_uid(&self, uid: &str) -> bool {
        self.targets.values().any(|target| target.meta.uid == uid)
    }

    /// The records for `object` whose MergeTargets are gone, each with the UID that it is stored under.
    pub fn abandoned_records(&self, object: &ObjectRef) -> Vec<(&String, &Arc<Record>)> {
        let readable = self.records.iter().filter_map(|(uid, stored)| Some((uid, stored.record.as_ref().ok()?)));
        readable.filter(|(uid, record)| record.target == *object && !self.has_uid(uid)).collect()
    }

    /// The object that a MergeTarget writes now: the one in its record, until that is released.
    pub fn written_by<'a>(&'a self, target: &'a MergeTarget) -> Option<&'a ObjectRef> {
        let object = match self.record(target) {
            Some(record) => &record.target,
            None if self.target_works(target) => target.rules.object.as_ref()?,
            None => return None,
        };
        self.settings.may_reach(&target.name.namespace, &object.name.namespace).then_some(object)
    }

    /// The one MergeTarget that may write `object`: the one that already does, or else the oldest.
    pub fn owner_of<'a>(&'a self, object: &'a ObjectRef) -> Option<&'a Arc<MergeTarget>> {
        let writers = self
            .reaching(&self.targets, &object.name.namespace)
            .filter(|target| self.written_by(target) == Some(object));
        writers.min_by_key(|target| (!self.records.contains_key(&target.meta.uid), target.meta.age(), &target.name))
    }

    /// The error for a MergeTarget whose object another one owns.
    pub fn second_merge_target(&self, target: &MergeTarget) -> Option<Finding> {
        let object = target.rules.object.as_ref()?;
        let owner = self.owner_of(object).filter(|owner| owner.name != target.name)?;
        let message = format!(
            "{object} already belongs to the MergeTarget {}; add the keys there, or point a MergeSource at it",
            owner.name
        );
        Some(Finding::error(Code::SecondMergeTarget, message).at(&target.place().key("spec.target")))
    }
}
