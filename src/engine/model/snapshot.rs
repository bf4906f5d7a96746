//! Everything that the engine knows about a cluster or a set of files. Clones share structure,
//! so taking one is cheap.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::by_namespace::Resources;
use super::cached_bytes::CachedBytes;
use super::merge_source::MergeSource;
use super::merge_target::MergeTarget;
use super::resource::{MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, Resource};
use crate::api::Kind;
use crate::engine::admit::inspect::Mode;
use crate::engine::fragment::KmsAccess;
use crate::engine::record::{Record, Unreadable};
use crate::finding::{Code, Finding, Place};
use crate::k8s::{Labels, Meta, Name, Object, ObjectRef};
use crate::kind::{Endpoint, SECRETS};
use crate::sops::{Key, KmsKey};

/// Each custom resource costs the API server a watch and a match condition, so a tenant
/// namespace gets only so many of each kind, and only so many bytes of selectors.
const MOST_PER_TENANT: usize = 32;
const MOST_SELECTOR_BYTES: usize = 8192;
/// The memory that the specs of its MergeTargets may take.
const MOST_SPEC_BYTES: usize = 8 << 20;

#[derive(Clone, Default)]
pub struct Settings {
    pub admin_namespaces: Vec<String>,
    pub ciphertext: Mode,
    pub secret_provider_class: Mode,
    pub azure_client_id: String,
    /// Absent where KMS is never called.
    pub kms: Option<KmsAccess>,
    /// The command line's age identities, which hold for every namespace.
    pub age_identities: Option<Arc<str>>,
    /// Whether a key is merged without the fragments that cannot be decrypted, even for the first time.
    /// That is only for comparing two sets of files, where nothing is written.
    pub merges_without_locked: bool,
}

impl Settings {
    pub fn is_admin(&self, namespace: &str) -> bool {
        self.admin_namespaces.iter().any(|admin| admin == namespace)
    }

    pub fn may_reach(&self, from: &str, namespace: &str) -> bool {
        from == namespace || self.is_admin(from)
    }
}

/// One watch. Together they cover what is selected or targeted, and no other object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WatchId {
    Namespaces,
    MergeTargets,
    MergeSources,
    Records,
    /// ConfigMaps with the conventional label.
    Labelled,
    Selected {
        kind: Kind,
        namespace: Option<Arc<str>>,
        selector: Labels,
        key: Arc<str>,
    },
    Named(ObjectRef),
    /// The Secrets of this name, which hold age identities.
    Keys {
        namespace: Option<Arc<str>>,
        name: String,
    },
}

impl WatchId {
    /// Those without which no verdict can be trusted.
    pub const BASIC: [Self; 5] =
        [Self::Namespaces, Self::MergeTargets, Self::MergeSources, Self::Records, Self::Labelled];

    /// The one namespace that it looks into, if there is just one.
    pub fn namespace(&self) -> Option<&Arc<str>> {
        match self {
            Self::Selected { namespace, .. } | Self::Keys { namespace, .. } => namespace.as_ref(),
            Self::Named(id) => Some(&id.name.namespace),
            _ => None,
        }
    }

    pub fn endpoint(&self) -> &'static Endpoint {
        match self {
            Self::Namespaces => &NAMESPACES,
            Self::MergeTargets => &MERGE_TARGETS,
            Self::MergeSources => &MERGE_SOURCES,
            Self::Records | Self::Keys { .. } => &SECRETS,
            Self::Labelled => Kind::ConfigMap.endpoint(),
            Self::Selected { kind, .. } | Self::Named(ObjectRef { kind, .. }) => kind.endpoint(),
        }
    }
}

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
    pub namespaces: OrdMap<Arc<str>, Arc<Meta>>,
    pub targets: Resources<MergeTarget>,
    pub sources: Resources<MergeSource>,
    pub objects: OrdMap<ObjectRef, Arc<Object>>,
    /// By the UID of their MergeTarget.
    pub records: OrdMap<String, StoredRecord>,
    /// The feeds that have been listed in full. `None` where there are no watches.
    pub synced: Option<OrdSet<WatchId>>,
    /// Why a feed cannot be listed, or why its watch is not known to be alive.
    pub failures: OrdMap<WatchId, String>,
    /// One of our CRDs is being deleted, which must change no data.
    pub uninstalling: bool,
    /// Files need not hold the Namespaces of their objects. A `namespaceSelector` then selects those that
    /// are missing, so that their fragments are judged.
    pub may_lack_namespaces: bool,
    /// What KMS said, for the one verdict or merge that asked.
    pub kms_answers: Arc<HashMap<KmsKey, Result<Key, String>>>,
    /// What the last merge of each of a tenant's MergeTargets spent of its namespace's allowance.
    pub spent: OrdMap<Name, usize>,
    /// The objects that are held without their text.
    pub stubs: OrdSet<ObjectRef>,
    pub cached: OrdMap<Arc<str>, CachedBytes>,
    over_quota: OrdSet<(&'static str, Name)>,
}

impl Snapshot {
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), ..Self::default() }
    }

    pub fn put(&mut self, resource: Resource) {
        match resource {
            Resource::Release(_) => {}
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
            None if *endpoint == MERGE_TARGETS => self.targets.get(name).cloned().map(Resource::MergeTarget),
            None if *endpoint == MERGE_SOURCES => self.sources.get(name).cloned().map(Resource::MergeSource),
            None => {
                self.namespaces.get(&name.name).filter(|_| *endpoint == NAMESPACES).cloned().map(Resource::Namespace)
            }
        }
    }

    pub fn remove(&mut self, resource: &Resource) {
        match resource {
            Resource::Release(_) => {}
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

    /// The older resources of a namespace come first, so a new one never displaces them.
    fn apply_quota(&mut self, namespace: &str) {
        if self.settings.is_admin(namespace) {
            return;
        }
        let targets: Vec<_> = self
            .targets
            .within(namespace)
            .iter()
            .map(|target| (target.meta.age(), &target.name, target.rules.spec_bytes))
            .collect();
        let sources: Vec<_> = self
            .sources
            .within(namespace)
            .iter()
            .map(|source| (source.meta.age(), &source.name, source.selector_bytes()))
            .collect();
        let mut over: OrdSet<_> =
            self.over_quota.iter().filter(|(_, name)| &*name.namespace != namespace).cloned().collect();
        let quotas =
            [(MERGE_TARGETS.kind, targets, MOST_SPEC_BYTES), (MERGE_SOURCES.kind, sources, MOST_SELECTOR_BYTES)];
        for (kind, mut resources, most_bytes) in quotas {
            resources.sort();
            let (mut count, mut bytes) = (0, 0);
            for (_, name, size) in resources {
                if count < MOST_PER_TENANT && bytes + size <= most_bytes {
                    (count, bytes) = (count + 1, bytes + size);
                } else {
                    over.insert((kind, name.clone()));
                }
            }
        }
        self.over_quota = over;
    }

    fn is_over_quota(&self, kind: &'static str, name: &Name) -> bool {
        !self.over_quota.is_empty() && self.over_quota.contains(&(kind, name.clone()))
    }

    /// How many resources of a place's kind its namespace has beyond its quota.
    pub fn excess(&self, place: &Place) -> usize {
        self.over_quota
            .iter()
            .filter(|(kind, name)| *kind == place.kind && name.namespace == place.object.namespace)
            .count()
    }

    pub fn quota_finding(place: &Place) -> Finding {
        let size = if place.kind == MERGE_TARGETS.kind {
            format!("{} MiB of specs", MOST_SPEC_BYTES >> 20)
        } else {
            format!("{MOST_SELECTOR_BYTES} bytes of selectors")
        };
        let message = format!(
            "a tenant namespace may have {MOST_PER_TENANT} {}s, and {size} in all; remove or combine some",
            place.kind
        );
        Finding::error(Code::TooManyResources, message).at(place)
    }

    pub fn source_works(&self, source: &MergeSource) -> bool {
        source.faults.is_empty() && !self.is_over_quota(MERGE_SOURCES.kind, &source.name)
    }

    pub fn target_works(&self, target: &MergeTarget) -> bool {
        target.rules.faults.is_empty() && !self.is_over_quota(MERGE_TARGETS.kind, &target.name)
    }

    /// `faults`, and the quota's finding if the resource at `place` is over it.
    pub fn faults(&self, place: &Place, faults: &[Finding]) -> Vec<Finding> {
        faults
            .iter()
            .cloned()
            .chain(self.is_over_quota(place.kind, &place.object).then(|| Self::quota_finding(place)))
            .collect()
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
        let recorded = self.record(target).map(|record| &record.target);
        recorded
            .or(target.rules.object.as_ref().filter(|_| self.target_works(target)))
            .filter(|object| self.settings.may_reach(&target.name.namespace, &object.name.namespace))
    }

    /// The one MergeTarget that may write `object`: the one that already does, or else the oldest.
    pub fn owner_of<'a>(&'a self, object: &'a ObjectRef) -> Option<&'a Arc<MergeTarget>> {
        let rivals = self
            .reaching(&self.targets, &object.name.namespace)
            .filter(|target| self.written_by(target) == Some(object));
        rivals.min_by_key(|target| (!self.records.contains_key(&target.meta.uid), target.meta.age(), &target.name))
    }

    pub fn is_synced(&self, watch_id: &WatchId) -> bool {
        self.synced.as_ref().is_none_or(|synced| synced.contains(watch_id))
    }

    /// Whether each of these watches is listed, or is known to fail and not needed by all.
    pub fn has_settled(&self, watch_ids: &BTreeSet<WatchId>) -> bool {
        watch_ids.iter().all(|watch_id| {
            self.is_synced(watch_id) || (self.failures.contains_key(watch_id) && !WatchId::BASIC.contains(watch_id))
        })
    }

    /// The watches that the present resources call for.
    pub fn watch_ids(&self) -> BTreeSet<WatchId> {
        self.watch_ids_of(self.targets.values(), self.sources.values())
    }

    /// Those that do not exist only for tenants.
    pub fn admin_watch_ids(&self) -> BTreeSet<WatchId> {
        self.watch_ids_of(self.targets.of_admins(), self.sources.of_admins())
    }

    fn watch_ids_of<'a>(
        &'a self,
        targets: impl Iterator<Item = &'a Arc<MergeTarget>>,
        sources: impl Iterator<Item = &'a Arc<MergeSource>>,
    ) -> BTreeSet<WatchId> {
        let targets = targets.filter_map(|target| self.written_by(target)).cloned();
        let sources = sources.filter(|source| self.source_works(source)).flat_map(|source| source.watch_ids());
        WatchId::BASIC
            .into_iter()
            .chain(targets.chain([ObjectRef::aws_auth()]).map(WatchId::Named))
            .chain(sources)
            .collect()
    }
}
