//! Plays EKS beside the API server, and takes the merge's tasks against it as the reconciler does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::*;
use crate::engine::model::{Authentication, Call, EksView, EntryNames, HeldEntry, PrincipalView};
use crate::engine::stores::audit::Change;
use crate::engine::stores::eks::Task;

pub struct Stores {
    pub sim: Sim,
    pub authentication: Authentication,
    /// By principal.
    pub entries: BTreeMap<String, HeldEntry>,
    pub calls: Vec<Call>,
    /// What the audit trail says of the tasks that were performed.
    pub changes: Vec<Change>,
    /// EKS refuses the calls for which this holds.
    pub refuses: fn(&Call) -> bool,
}

pub fn held(role: &str, username: &str, groups: &[&str]) -> HeldEntry {
    let others = groups.iter().filter(|group| **group != "system:masters").map(ToString::to_string).collect();
    let mut entry = HeldEntry::new(&arn(role), &EntryNames { username: username.into(), groups: others });
    entry.set_admin(groups.contains(&"system:masters"));
    entry
}

impl Stores {
    pub fn new(spec: Value) -> Self {
        let mut sim = Sim::new(spec);
        sim.put(aws_auth(""));
        sim.snapshot.eks = Some(EksView::default());
        Self {
            sim,
            authentication: Authentication::Both,
            entries: BTreeMap::new(),
            calls: Vec::new(),
            changes: Vec::new(),
            refuses: |_| false,
        }
    }

    pub fn view(&mut self) -> &mut EksView {
        self.sim.snapshot.eks.as_mut().unwrap()
    }

    pub fn add_foreign(&mut self, entry: HeldEntry) {
        self.entries.insert(entry.arn.clone(), entry);
    }

    pub fn set_spec(&mut self, spec: Value) {
        self.sim.patch("MergeTarget", "default/main", json!({"spec": spec}));
    }

    /// One line for each, as "app: username [groups]", with "foreign" after those that are.
    pub fn summary(&self) -> Vec<String> {
        let line = |entry: &HeldEntry| {
            let groups = Vec::from_iter(entry.grant.group_set()).join(",");
            let name = entry.arn.split_once("role/").unwrap().1;
            format!("{name}: {} [{groups}]{}", entry.grant.username, if entry.is_ours { "" } else { " foreign" })
        };
        self.entries.values().map(line).collect()
    }

    pub fn list(&mut self) {
        let (authentication, arns) = (self.authentication, self.entries.keys().cloned().collect::<BTreeSet<_>>());
        let before = self.view().clone();
        let is_unsettled = |arn: &str| before.principals.get(&*arn.to_lowercase()).is_some_and(|own| own.is_unsettled);
        self.view().take_list(authentication, &arns, is_unsettled);
    }

    /// A read that comes late enough to show every write.
    pub fn read(&mut self, arn: &str) {
        let entry = self.entries.get(arn).cloned();
        self.view().change(arn, |principal| {
            principal.set(arn, entry);
            principal.is_unsettled = false;
            principal.failure = None;
        });
    }

    pub fn read_all(&mut self) {
        self.list();
        let identities: Vec<_> = self.view().principals.keys().map(ToString::to_string).collect();
        for arn in self.view().arns().into_iter().chain(self.entries.clone().into_keys()).chain(identities) {
            self.read(&arn);
        }
    }

    /// False if EKS answers that the entry exists already, or does not.
    pub fn call(&mut self, arn: &str, call: &Call) -> bool {
        self.calls.push(call.clone());
        let after = match (self.entries.get(arn), call) {
            (None, Call::Create(names)) => Some(HeldEntry { is_ours: true, ..HeldEntry::new(arn, names) }),
            (None, _) | (Some(_), Call::Create(_)) => return false,
            (Some(entry), _) => entry.clone().after(call),
        };
        self.entries.remove(arn);
        self.entries.extend(after.map(|entry| (arn.to_owned(), entry)));
        true
    }

    /// The look before a write. False if that ends the task.
    pub fn begin(&mut self, task: &Task) -> bool {
        let present = self.entries.get(&task.arn).cloned();
        let fits = |held: &HeldEntry| present.as_ref().is_some_and(|present| held.fits_description(present));
        let goes_on = !task.calls.is_empty() && (task.basis.is_unsettled || task.held.as_deref().is_none_or(fits));
        self.view().change(&task.arn, |principal| {
            principal.is_unsettled = true;
            if !goes_on {
                principal.set(&task.arn, present);
            }
        });
        goes_on
    }

    /// Makes one call of a task, and takes its answer into the view. False if that ends the task.
    pub fn step(&mut self, task: &Task, call: &Call) -> bool {
        let known = self.view().principals[&task.identity].entries.first().map(|entry| HeldEntry::clone(entry));
        if (self.refuses)(call) {
            let refusal = task.refused(call, known.as_ref(), "not today".into(), false);
            self.view().change(&task.arn, |principal| principal.refusal = Some(refusal));
            return false;
        }
        let succeeded = self.call(&task.arn, call);
        let after = known.map_or_else(|| self.entries.get(&task.arn).cloned(), |known| known.after(call));
        self.view().change(&task.arn, |principal: &mut PrincipalView| {
            if succeeded {
                principal.set(&task.arn, after);
            } else {
                principal.unread.insert(task.arn.clone());
            }
        });
        succeeded
    }

    pub fn perform(&mut self, task: &Task) {
        if self.begin(task) && task.calls.iter().all(|call| self.step(task, call)) {
            self.view().change(&task.arn, |principal| task.succeeded(principal));
            self.changes.push(task.change(self.entries.get(&task.arn)));
        }
    }

    pub fn tasks(&mut self) -> Vec<Task> {
        self.sim.plan().iter().flat_map(|merge| merge.access_entries.tasks.clone()).collect()
    }

    /// Reads, writes and calls until nothing is left to do.
    pub fn converge(&mut self) {
        for _ in 0..12 {
            self.read_all();
            let writes = self.sim.writes;
            self.sim.settle();
            let tasks = self.tasks();
            if tasks.is_empty() && self.sim.writes == writes {
                return;
            }
            tasks.iter().for_each(|task| self.perform(task));
        }
        panic!("the calls never end: {:?}", self.calls);
    }

    #[track_caller]
    pub fn apply(&mut self, object: Value) -> Verdict {
        let verdict = self.sim.apply(object);
        self.converge();
        verdict
    }

    pub fn delete(&mut self, fragment: &str) {
        self.sim.remove("ConfigMap", fragment);
        self.converge();
    }
}
