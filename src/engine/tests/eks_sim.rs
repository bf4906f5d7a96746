//! Plays EKS beside the API server, and takes the merge's tasks against it as the reconciler does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::*;
use crate::access::{List, arn::identity};
use crate::api::MergeTargetStatus;
use crate::engine::model::{
    Authentication, Call, EksCluster, EksView, EntryNames, HeldEntry, IamAnswer, PrincipalView,
};
use crate::engine::status::{Health, of_target};
use crate::engine::stores::audit::Change;
use crate::engine::stores::eks::Task;
use crate::format::EntryFormat;

pub type Groups = BTreeSet<String>;
/// By principal.
pub type Logins = BTreeMap<String, Groups>;

pub struct Stores {
    pub sim: Sim,
    pub authentication: Authentication,
    /// While the cluster is being updated: the mode that is still reported.
    pub reported: Option<Authentication>,
    /// When each role was made again, or `None` if it was deleted. Every other one is old.
    pub roles: BTreeMap<String, Option<i64>>,
    pub iam_fails: bool,
    /// Counts the entries and roles that are made, and serves as their time of birth.
    births: i64,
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
            reported: None,
            roles: BTreeMap::new(),
            iam_fails: false,
            births: 0,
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
        let entry = self.newborn(entry);
        self.entries.insert(entry.arn.clone(), entry);
    }

    fn newborn(&mut self, entry: HeldEntry) -> HeldEntry {
        self.births += 1;
        HeldEntry { entry_arn: format!("entry-{}", self.births), created: after(self.births), ..entry }
    }

    pub fn delete_role(&mut self, arn: &str) {
        self.roles.insert(arn.to_owned(), None);
    }

    pub fn make_role_again(&mut self, arn: &str) {
        self.births += 1;
        self.roles.insert(arn.to_owned(), Some(self.births));
    }

    pub fn remove_tag(&mut self, arn: &str) {
        self.entries.get_mut(arn).unwrap().is_ours = false;
    }

    /// `None` if the role does not exist.
    fn birth_of(&self, arn: &str) -> Option<k8s_openapi::jiff::Timestamp> {
        self.roles.get(&*identity(arn)).copied().map_or(Some(Default::default()), |birth| birth.map(after))
    }

    /// Each entry in aws-auth, in its order.
    pub fn text(&self) -> Vec<(String, Groups)> {
        let entries = List::Roles.read_target(self.sim.roles()).unwrap().entries;
        let grants = entries.iter().map(|entry| entry.grant.as_ref().unwrap());
        grants.map(|grant| (grant.arn.clone(), grant.groups.iter().map(ToString::to_string).collect())).collect()
    }

    /// The entry that a caller meets. One that is older than its role matches nobody.
    pub fn working_entry(&self, arn: &str) -> Option<&HeldEntry> {
        self.entries.get(arn).filter(|entry| self.birth_of(arn).is_some_and(|birth| birth <= entry.created))
    }

    /// What each caller gets, as EKS decides it.
    pub fn logins(&self) -> Logins {
        let mut logins = Logins::new();
        if self.authentication != Authentication::Api {
            logins.extend(self.text().into_iter().filter(|(arn, _)| self.birth_of(arn).is_some()));
        }
        for entry in self.entries.keys().filter_map(|arn| self.working_entry(arn)) {
            logins.insert(entry.arn.clone(), entry.grant.groups.iter().map(ToString::to_string).collect());
        }
        logins
    }

    /// The names of the roles that can log in as admins.
    pub fn admins(&self) -> Vec<String> {
        let admins = self.logins().into_iter().filter(|(_, groups)| groups.contains("system:masters"));
        admins.map(|(arn, _)| arn.rsplit('/').next().unwrap().to_owned()).collect()
    }

    pub fn status(&self) -> MergeTargetStatus {
        let merge = self.sim.merge();
        of_target(&self.sim.snapshot, &merge.target, &merge, &Health::default(), after(0)).unwrap()
    }

    /// One line for each item of `status.remaining`, as "app aws-auth denied".
    pub fn remaining(&self) -> Vec<String> {
        let name = |arn: &str| arn.rsplit('/').next().unwrap().to_owned();
        self.status()
            .remaining
            .iter()
            .map(|own| format!("{} {} {}", name(&own.principal), own.store, own.reason))
            .collect()
    }

    pub fn cluster(&self) -> EksCluster {
        EksCluster {
            arn: "arn:aws:eks:us-east-1:111122223333:cluster/test".into(),
            authentication: self.reported.unwrap_or(self.authentication),
            is_updating: self.reported.is_some(),
        }
    }

    pub fn ask_iam(&mut self, arn: &str) {
        let answer = match self.birth_of(arn) {
            _ if self.iam_fails => IamAnswer::Failed("IAM failed on iam:GetRole".into()),
            Some(created) => IamAnswer::Found { arn: arn.to_owned(), created },
            None => IamAnswer::Missing,
        };
        self.view().change(arn, |principal| {
            if !(principal.is_fresh && matches!(answer, IamAnswer::Failed(_))) {
                principal.take_iam_answer(&answer);
            }
        });
    }

    /// Asks EKS and IAM about each principal on whom a step depends. False if there is none.
    pub fn check_before_steps(&mut self) -> bool {
        let arns: Vec<_> = self.sim.plan().iter().flat_map(|merge| merge.access_entries.to_check.clone()).collect();
        for arn in &arns {
            if self.view().has_entry(&identity(arn)) {
                self.read(arn);
            }
            self.ask_iam(arn);
            self.view().change(arn, |principal| principal.is_fresh = true);
        }
        !arns.is_empty()
    }

    /// Some seconds pass, after which no check is fresh any more.
    pub fn end_freshness(&mut self) {
        for identity in self.view().principals.keys().cloned().collect::<Vec<_>>() {
            self.view().change(&identity, |principal| principal.is_fresh = false);
        }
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
        let (cluster, arns) = (self.cluster(), self.entries.keys().cloned().collect::<BTreeSet<_>>());
        let before = self.view().clone();
        let is_unsettled = |arn: &str| before.principals.get(&*arn.to_lowercase()).is_some_and(|own| own.is_unsettled);
        self.view().take_list(cluster, &arns, is_unsettled);
    }

    /// A read that comes late enough to show every write.
    pub fn read(&mut self, arn: &str) {
        let entry = self.entries.get(arn).cloned();
        self.view().change(arn, |principal| {
            principal.take_read_back(arn, entry, true);
            principal.is_unsettled = false;
        });
    }

    pub fn read_all(&mut self) {
        self.list();
        let identities: Vec<_> = self.view().principals.keys().map(ToString::to_string).collect();
        for arn in self.view().arns().into_iter().chain(self.entries.clone().into_keys()).chain(identities) {
            self.read(&arn);
        }
        self.view().unseen.clear();
        self.view().arns().iter().for_each(|arn| self.ask_iam(arn));
    }

    /// False if EKS answers that the entry exists already, or does not.
    pub fn call(&mut self, arn: &str, call: &Call) -> bool {
        self.calls.push(call.clone());
        let after = match (self.entries.get(arn), call) {
            (None, Call::Create(names)) => {
                Some(self.newborn(HeldEntry { is_ours: true, ..HeldEntry::new(arn, names) }))
            }
            (None, Call::Delete) => None,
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
        if goes_on && task.held.is_none() {
            self.ask_iam(&task.arn);
        }
        if !goes_on || !task.needs_aws_auth {
            return goes_on;
        }
        let cluster = self.cluster();
        self.view().take_cluster(cluster.clone());
        cluster.authentication == Authentication::Both && !cluster.is_updating
    }

    /// Makes one call of a task, and takes its answer into the view. False if that ends the task.
    pub fn step(&mut self, task: &Task, call: &Call) -> bool {
        let known = self.view().principals[&task.identity].entries.first().map(|entry| HeldEntry::clone(entry));
        let lacks_role = matches!(call, Call::Create(_)) && self.birth_of(&task.arn).is_none();
        if lacks_role || (self.refuses)(call) {
            let refusal = task.refused(call, known.as_ref(), "not today".into(), false);
            self.view().change(&task.arn, |principal| principal.refusal = Some(refusal));
            return false;
        }
        let succeeded = self.call(&task.arn, call);
        let after = known.map_or_else(|| self.entries.get(&task.arn).cloned(), |known| known.after(call));
        self.view().change(&task.arn, |principal: &mut PrincipalView| {
            if succeeded {
                task.answered(principal, &task.arn, call, after.as_ref());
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
        self.end_freshness();
        for _ in 0..24 {
            self.read_all();
            let writes = self.sim.writes;
            self.sim.settle();
            if self.check_before_steps() {
                continue;
            }
            let tasks = self.tasks();
            if tasks.is_empty() && self.sim.writes == writes {
                self.end_freshness();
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
