//! Plays the API server, with its versions, preconditions and finalizers, and takes the reconciler's steps against it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{source, target};
use crate::engine::admit::{Request, Verdict, admit};
use crate::engine::merge::Scope;
use crate::engine::model::{Resource, Settings, Snapshot, StoredRecord};
use crate::engine::pipeline::{ClusterState, MergeResult};
use crate::engine::record::Record;
use crate::engine::stores::text::{Step, Steps, Write, WriteOutcome};
use crate::finding::Code;
use crate::k8s::Name;

#[derive(Clone)]
pub struct Sim {
    pub snapshot: Snapshot,
    objects: BTreeMap<(String, String), Value>,
    version: u64,
    /// The last merge of each MergeTarget, which the next one starts from, as in the server.
    cache: BTreeMap<Name, Arc<MergeResult>>,
    /// Writes to targets.
    pub writes: usize,
}

fn key(object: &Value) -> (String, String) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    (text(&object["kind"]), format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"])))
}

impl Sim {
    pub fn empty() -> Self {
        let settings =
            Settings { admin_namespaces: vec!["default".into(), "kube-system".into()], ..Settings::default() };
        Self {
            snapshot: Snapshot::new(settings, super::after(0)),
            objects: BTreeMap::new(),
            version: 0,
            cache: BTreeMap::new(),
            writes: 0,
        }
    }

    /// With the aws-auth MergeTarget and a source for each of its keys.
    pub fn new(more: Value) -> Self {
        let mut sim = Self::empty();
        [target(more), source("mapRoles"), source("mapUsers"), source("mapAccounts")]
            .into_iter()
            .for_each(|object| sim.put(object));
        sim
    }

    pub fn resource(&self, object: &Value) -> Resource {
        Resource::new(serde_json::from_value(object.clone()).unwrap(), &self.snapshot.settings).unwrap()
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.into(), name.into()))
    }

    pub fn text(&self, name: &str, key: &str) -> Option<&str> {
        self.get("ConfigMap", name)?["data"][key].as_str()
    }

    pub fn roles(&self) -> &str {
        self.text("kube-system/aws-auth", "mapRoles").unwrap_or_default()
    }

    fn stamped(&self, mut object: Value) -> Value {
        let next = self.version + 1;
        let born = json!({"uid": format!("uid-{next}"), "creationTimestamp": format!("{next:08}")});
        let old = self.objects.get(&key(&object)).map_or(&born, |old| &old["metadata"]);
        for field in ["uid", "creationTimestamp"] {
            object["metadata"][field] = old[field].clone();
        }
        object["metadata"]["resourceVersion"] = next.to_string().into();
        object
    }

    /// Stores an object without asking the webhook.
    pub fn put(&mut self, object: Value) {
        let object = self.stamped(object);
        self.version += 1;
        self.snapshot.put(self.resource(&object));
        self.objects.insert(key(&object), object);
    }

    pub fn patch(&mut self, kind: &str, name: &str, patch: Value) {
        self.put(super::with(self.get(kind, name).unwrap().clone(), patch));
    }

    pub fn set_roles(&mut self, text: &str) {
        let present = self.get("ConfigMap", "kube-system/aws-auth").cloned().unwrap_or_else(|| super::aws_auth(""));
        self.put(super::with(present, json!({"data": {"mapRoles": text}})));
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        if let Some(object) = self.objects.remove(&(kind.into(), name.into())) {
            self.snapshot.remove(&self.resource(&object));
        }
    }

    /// Deletes an object that a finalizer holds.
    pub fn begin_deleting(&mut self, kind: &str, name: &str) {
        self.patch(kind, name, json!({"metadata": {"deletionTimestamp": "now"}}));
    }

    pub fn admit_as(&self, user: &str, object: Value) -> Verdict {
        let old = self.objects.get(&key(&object)).map(|old| self.resource(old));
        admit(
            &ClusterState::new(self.snapshot.clone()),
            &Request {
                old: old.as_ref(),
                new: Some(&self.resource(&self.stamped(object))),
                user,
                now: self.snapshot.now,
            },
        )
    }

    pub fn admit(&self, object: Value) -> Verdict {
        self.admit_as("someone", object)
    }

    pub fn admit_deletion(&self, user: &str, kind: &str, name: &str) -> Verdict {
        admit(
            &ClusterState::new(self.snapshot.clone()),
            &Request {
                old: Some(&self.resource(self.get(kind, name).unwrap())),
                new: None,
                user,
                now: self.snapshot.now,
            },
        )
    }

    /// Stores an object that must be admitted, and reconciles.
    #[track_caller]
    pub fn apply(&mut self, object: Value) -> Verdict {
        let verdict = self.admit(object.clone());
        assert!(verdict.allowed(), "{:#?}", verdict.findings);
        self.slip(object);
        verdict
    }

    /// Stores an object that got past the webhook, and reconciles.
    pub fn slip(&mut self, object: Value) {
        self.put(object);
        self.settle();
    }

    pub fn merge(&self) -> MergeResult {
        self.merge_within(Scope::Everything)
    }

    pub fn merge_within(&self, scope: Scope) -> MergeResult {
        let name = Name::new("default", "main");
        MergeResult::within(
            scope,
            &self.snapshot,
            &self.snapshot.targets[&name],
            self.cache.get(&name).map(|merge| &**merge),
        )
    }

    /// What the status says of each orphan.
    pub fn orphans(&self) -> Vec<String> {
        self.merge().orphans.named.into_iter().map(|orphan| orphan.message).collect()
    }

    /// Deletes a custom resource with `deletionPolicy: Orphan`, and lets the reconciler act on that.
    pub fn prune(&mut self, kind: &str, name: &str) {
        self.patch(kind, name, json!({"spec": {"deletionPolicy": "Orphan"}}));
        self.begin_deleting(kind, name);
        self.settle();
        self.remove(kind, name);
    }

    /// Gives an object a new UID, as a restore from a backup does.
    pub fn restore(&mut self, object: Value) {
        let (kind, name) = key(&object);
        self.remove(&kind, &name);
        self.put(object);
    }

    pub fn lose_records(&mut self) {
        self.snapshot.records.clear();
    }

    /// Moves the clock to so many seconds after the start, and reconciles.
    pub fn wait_until(&mut self, seconds: i64) {
        self.snapshot.now = super::after(seconds);
        self.settle();
    }

    /// Each rejected fragment with the code of its first error.
    pub fn rejected(&self) -> Vec<(String, Code)> {
        let merge = self.merge();
        let mut rejected = Vec::new();
        for fragment in merge.fragments.iter().filter(|fragment| fragment.outcome().is_rejected()) {
            let first = fragment.errors(&merge.target).remove(0);
            rejected.push((first.place.unwrap().object.to_string(), first.code));
        }
        rejected
    }

    pub fn set_record(&mut self, merge: &MergeResult, record: Option<&Record>) {
        self.version += 1;
        let uid = merge.target.meta.uid.clone();
        match record {
            Some(record) => {
                let record = Record::unpack(&record.pack().unwrap(), &uid).map(Arc::new);
                let resource_version = self.version.to_string();
                self.snapshot
                    .records
                    .insert(uid, StoredRecord { record, resource_version, saved: true, has_parts: false })
            }
            None => self.snapshot.records.remove(&uid),
        };
    }

    /// Makes the plan's write, unless its precondition fails.
    pub fn write(&mut self, merge: &MergeResult) -> bool {
        let id = merge.id.as_ref().unwrap();
        let (kind, name) = (id.kind.name(), id.name.to_string());
        if self.get(kind, &name).map(|object| object["metadata"]["resourceVersion"].as_str().unwrap())
            != merge.plan.base.as_deref()
        {
            return false;
        }
        match merge.plan.write.as_ref().unwrap() {
            Write::Create(object) => self.put(object.clone()),
            Write::Patch(patch) => self.patch(kind, &name, patch.clone()),
            Write::Delete => self.remove(kind, &name),
        }
        self.writes += 1;
        true
    }

    /// Takes the reconciler's next step, and gives it. `None` once there is none left.
    pub fn take_step(&mut self, merge: &MergeResult, steps: &mut Steps) -> Option<Step> {
        let step = steps.take_next()?;
        match &step {
            Step::StoreRecord(record) => self.set_record(merge, Some(record)),
            Step::WriteTarget if self.write(merge) => {
                let object = self.snapshot.objects.get(merge.id.as_ref().unwrap());
                steps.after_write(WriteOutcome::Landed(object.map(|object| object.meta.uid.clone())));
            }
            Step::WriteTarget => steps.after_write(WriteOutcome::Refused),
            Step::Announce => {}
            Step::DeleteSuperseded(uid) => drop(self.snapshot.records.remove(uid)),
            Step::DeleteRecord => self.set_record(merge, None),
            Step::RemoveFinalizer => self.remove("MergeTarget", &merge.target.name.to_string()),
        }
        Some(step)
    }

    pub fn take_steps(&mut self, merge: &MergeResult, mut steps: Steps) {
        while self.take_step(merge, &mut steps).is_some() {}
    }

    /// Takes every step of a plan whose write must land.
    pub fn carry_out(&mut self, merge: &MergeResult) {
        let writes = self.writes;
        self.take_steps(merge, merge.steps());
        assert_eq!(self.writes > writes, merge.plan.write.is_some());
    }

    /// Merges every MergeTarget afresh, starting from its last merge.
    pub fn plan(&mut self) -> Vec<Arc<MergeResult>> {
        let mut state = ClusterState { snapshot: self.snapshot.clone(), ..ClusterState::default() };
        for (name, target) in self.snapshot.targets.iter() {
            let earlier = self.cache.get(name).map(|merge| &**merge);
            state.publish(Arc::new(MergeResult::new(&state.snapshot, target, earlier)));
        }
        self.snapshot = state.snapshot;
        self.cache = state.merges.into_iter().collect();
        self.cache.values().cloned().collect()
    }

    pub fn settle(&mut self) {
        for _ in 0..10 {
            let busy: Vec<_> = self.plan().into_iter().filter(|merge| !merge.plan.is_empty()).collect();
            if busy.is_empty() {
                return;
            }
            busy.iter().for_each(|merge| self.carry_out(merge));
        }
        panic!("the plans never end");
    }
}
