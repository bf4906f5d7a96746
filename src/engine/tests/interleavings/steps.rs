//! What can happen to a cluster.

use super::*;
use crate::access::List;
use crate::engine::merge::Scope;
use crate::engine::model::WatchId;
use crate::engine::record::{KeyMark, Mark, Record};
use crate::engine::stores::text::Step;
use crate::format::{Entry, EntryFormat};
use crate::k8s::ObjectRef;

fn entry(mapping: Mapping) -> std::sync::Arc<Entry> {
    List::Roles.read_target(&value(&[mapping]).to_string()).unwrap().entries.remove(0)
}

fn pending_in(record: &Record) -> impl Iterator<Item = Mapping> {
    let all = (0..6).flat_map(|principal| [(principal, 0), (principal, 1)]);
    let pending = &record.keys["mapRoles"].pending;
    all.filter(move |mapping| !pending.is_empty() && pending.contains_key(&entry(*mapping).fingerprint))
}

impl Run {
    fn mapping(&mut self) -> Mapping {
        (self.random.u8(..6), self.random.u8(..2))
    }

    fn unpin(&mut self, principal: u8) {
        self.teams.values_mut().for_each(|team| team.pinned.retain(|pinned| pinned.0 != principal));
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.sim.snapshot.records.values().map(|stored| &**stored.record.as_ref().unwrap())
    }

    fn mark(&self) -> Option<KeyMark> {
        Mark::read(self.sim.snapshot.objects.get(&ObjectRef::aws_auth())?)?.keys.remove("mapRoles")
    }

    /// Whether the record would say what is ours if the mark were lost.
    fn record_is_current(&self) -> bool {
        let mark = self.sim.snapshot.objects.get(&ObjectRef::aws_auth()).and_then(|object| Mark::read(object));
        let is_current =
            |record: &Record| mark.as_ref().is_none_or(|mark| mark.record == record.id && mark.serial <= record.serial);
        self.records().any(is_current)
    }

    pub fn change_fragment(&mut self) {
        let namespace = NAMESPACES[self.random.usize(..4)];
        let name = format!("{namespace}/x");
        match self.random.u8(..7) {
            0 => {
                self.sim.remove("ConfigMap", &name);
                // Re-created while we were down, it would rightly count as the same fragment.
                self.sim.settle();
                let ever = self.teams.remove(namespace).map(|team| team.ever).filter(|_| self.intact.is_some());
                self.teams.insert(namespace, Team { ever: ever.unwrap_or_default(), ..Team::default() });
            }
            1 | 2 => self.break_fragment(namespace),
            _ => {
                let good =
                    Vec::from_iter((0..self.random.usize(..4)).map(|_| self.mapping()).collect::<BTreeMap<_, _>>());
                self.sim.put(fragment(&name, &value(&good).to_string()));
                if namespace == "kube-system" {
                    good.iter().for_each(|mapping| self.unpin(mapping.0));
                }
                let team = self.teams.entry(namespace).or_default();
                team.ever.extend(&good);
                *team = Team { good, ever: std::mem::take(&mut team.ever), ..Team::default() };
            }
        }
    }

    fn break_fragment(&mut self, namespace: &'static str) {
        let has_resources = self.sim.snapshot.sources.len() == 3 && !self.sim.snapshot.targets.is_empty();
        let settled =
            self.intact.is_none() && has_resources && self.frozen.is_empty() && self.sim.merge().plan.is_empty();
        let ours = if settled { self.ours() } else { Vec::new() };
        let mentioned: Option<Vec<u8>> = self.random.bool().then(|| (0..6).filter(|_| self.random.bool()).collect());
        let team = self.teams.entry(namespace).or_default();
        // An orphan goes back to its fragment even if that is bad.
        team.ever.extend(&self.may_be_orphans);
        if !std::mem::replace(&mut team.bad, true) {
            team.pinned = team.good.iter().filter(|mapping| ours.contains(mapping)).copied().collect();
        }
        let mut text = "- rolearn: [".to_owned();
        if let Some(mentioned) = &mentioned {
            team.pinned.retain(|mapping| mentioned.contains(&mapping.0));
            text = mentioned.iter().map(|principal| format!("- rolarn: {}\n", arn(&format!("p{principal}")))).collect();
            text += "- oops\n";
        }
        team.mentioned = mentioned;
        self.sim.put(fragment(&format!("{namespace}/x"), &text));
    }

    /// A copy of an entry that a crashed writer was adding or removing cannot be told from that
    /// writer's, so those are left alone. A running writer's are fair game.
    pub fn edit_directly(&mut self, doubtful: &[Mapping]) {
        if let Some(intact) = self.intact.take() {
            return self.sim.set_roles(&value(&intact).to_string());
        }
        let (mut present, mapping) = (self.present(), self.mapping());
        let ours = self.ours();
        // Whoever puts back an entry of ours that was removed has only restored it.
        let is_recorded =
            self.records().any(|record| record.keys["mapRoles"].owned.contains(&entry(mapping).fingerprint));
        let is_marked =
            self.mark().is_some_and(|mark| mark.items().any(|item| item.value == KeyMark::digest(&entry(mapping))));
        let restorable = !present.contains(&mapping) && (is_recorded || is_marked);
        match self.random.u8(..10) {
            0..4 if !doubtful.contains(&mapping) && !restorable => {
                present.push(mapping);
                self.foreign.push(mapping);
                self.unpin(mapping.0);
            }
            4..7 if !doubtful.contains(&mapping) && present.contains(&mapping) => {
                present.remove(present.iter().rposition(|own| *own == mapping).unwrap());
                if let Some(index) = self.foreign.iter().rposition(|own| *own == mapping) {
                    self.foreign.remove(index);
                }
                self.forget_if_orphaned(&[mapping]);
            }
            7 if ours.iter().all(|own| !self.foreign.contains(own))
                && self.foreign.iter().all(|own| !doubtful.contains(own))
                && self.record_is_current() =>
            {
                self.sim.remove("ConfigMap", AWS_AUTH);
                present = self.foreign.clone();
                self.forget_if_orphaned(&ours);
                // A backup from before is now stale in a way that no mark shows.
                self.backup = None;
            }
            8 => {
                self.intact = Some(present);
                return self.sim.set_roles(BROKEN);
            }
            _ => {}
        }
        let text = if self.random.bool() {
            value(&present).to_string()
        } else {
            serde_yaml::to_string(&value(&present)).unwrap()
        };
        self.sim.set_roles(&text);
        self.sim.patch("ConfigMap", AWS_AUTH, json!({"data": {"other": "untouched"}}));
    }

    /// An orphan that is removed is not restored, even if its broken fragment is selected afterwards.
    fn forget_if_orphaned(&mut self, removed: &[Mapping]) {
        for mapping in removed.iter().filter(|mapping| self.may_be_orphans.contains(mapping)).collect::<Vec<_>>() {
            self.unpin(mapping.0);
        }
    }

    pub fn doubtful(&self) -> Vec<Mapping> {
        self.records().flat_map(pending_in).collect()
    }

    /// One pass of the reconciler, which may meet another writer or die between any two steps.
    pub fn reconcile(&mut self) {
        let merge = self.merge();
        let doubtful = self.doubtful();
        let Some(intent) = &merge.plan.intent else { return self.sim.carry_out(&merge) };
        if self.random.u8(..4) == 0 {
            self.edit_directly(&pending_in(intent).chain(doubtful.iter().copied()).collect::<Vec<_>>());
        }

        let without_intent = self.sim.snapshot.records.clone();
        let mut steps = merge.steps();
        assert_eq!(self.sim.take_step(&merge, &mut steps), Some(Step::StoreRecord(intent.clone())));
        match self.random.u8(..5) {
            0 => return self.frozen.push(merge),
            1 => {
                // The write will be refused and the intent taken back, so the model judges the edit without it.
                let with_intent = std::mem::replace(&mut self.sim.snapshot.records, without_intent);
                self.edit_directly(&doubtful);
                self.sim.snapshot.records = with_intent;
            }
            _ => {}
        }

        let writes = self.sim.writes;
        assert_eq!(self.sim.take_step(&merge, &mut steps), Some(Step::WriteTarget));
        self.check_foreign();
        let dies = self.sim.writes > writes && self.random.u8(..3) == 0;
        if !dies {
            self.sim.take_steps(&merge, steps);
        }
    }

    pub fn thaw(&mut self) {
        if let Some(merge) = self.frozen.pop() {
            self.write(&merge);
        }
    }

    fn write(&mut self, merge: &MergeResult) -> bool {
        let landed = self.sim.write(merge);
        self.check_foreign();
        landed
    }

    pub fn toggle_source(&mut self) {
        if self.has_source && self.random.bool() {
            return;
        }
        self.has_source ^= true;
        if self.has_source {
            self.sim.put(source("mapRoles"))
        } else {
            self.sim.remove("MergeSource", "default/maproles")
        }
        self.teams.values_mut().for_each(|team| team.pinned.clear());
    }

    pub fn toggle_denial(&mut self) {
        self.denied = self.denied.xor(Some(self.random.u8(..6)));
        self.denied.into_iter().for_each(|principal| self.unpin(principal));
        self.sim.put(self.merge_target());
    }

    fn merge_target(&self) -> Value {
        target(
            json!({"policy": {"deniedArns": Vec::from_iter(self.denied.map(|principal| arn(&format!("p{principal}"))))}}),
        )
    }

    /// From now on, whatever is ours or about to be may turn out to be an orphan.
    fn note_loss_of_record(&mut self) {
        self.may_be_orphans.extend(self.ours());
        self.may_be_orphans.extend(self.doubtful());
        self.backup = None;
    }

    pub fn prune_and_revert(&mut self) {
        if !self.has_source {
            return;
        }
        self.converge();
        self.note_loss_of_record();
        let before = self.sim.roles().to_owned();
        let mut objects = vec![
            ("MergeSource", "default/maproles", source("mapRoles")),
            ("MergeTarget", "default/main", self.merge_target()),
        ];
        self.random.shuffle(&mut objects);
        objects.truncate(self.random.usize(1..3));
        for (kind, name, _) in &objects {
            self.sim.prune(kind, name);
            assert_eq!(self.sim.roles(), before, "Orphan changed the data");
        }
        if self.random.bool() {
            self.change_fragment();
        }
        self.random.shuffle(&mut objects);
        for (.., object) in objects {
            self.sim.slip(object);
        }
        self.check_foreign();
    }

    /// Everything comes back with new UIDs, in any order, while the server runs.
    pub fn restore_everything(&mut self) {
        self.converge();
        if self.mark().is_none() {
            return;
        }
        self.note_loss_of_record();
        self.frozen.clear();
        let before = self.present();
        let mut records = Some(std::mem::take(&mut self.sim.snapshot.records)).filter(|_| self.random.bool());
        let fragments = NAMESPACES.map(|namespace| ("ConfigMap", format!("{namespace}/x")));
        let found = [("MergeSource", "default/maproles".into()), ("MergeTarget", "default/main".into())];
        let mut objects = Vec::new();
        for (kind, name) in fragments.into_iter().chain(found) {
            objects.extend(self.sim.get(kind, &name).cloned());
            self.sim.remove(kind, &name);
        }
        self.random.shuffle(&mut objects);
        self.sim.restore(self.sim.get("ConfigMap", AWS_AUTH).unwrap().clone());
        for object in objects {
            if self.random.u8(..3) == 0 {
                self.sim.snapshot.records.extend(records.take().unwrap_or_default());
            }
            self.sim.slip(object);
            let present = self.present();
            assert!(
                before.iter().all(|mapping| present.contains(mapping)),
                "a restore took one of {before:?} from {present:?}"
            );
        }
        // The mark names only one of the fragments that give an entry.
        self.teams.values_mut().for_each(|team| team.pinned.clear());
    }

    pub fn lose_record(&mut self) {
        if self.mark().is_some() {
            self.note_loss_of_record();
            self.frozen.clear();
            self.teams.values_mut().for_each(|team| team.pinned.clear());
            self.sim.lose_records();
        }
    }

    pub fn put_back_stale_record(&mut self) {
        let Some(backup) = self.backup.take() else {
            let is_settled = self.records().all(|record| record.intent.is_none()) && self.record_is_current();
            self.backup = is_settled.then(|| self.sim.snapshot.records.clone());
            return;
        };
        if self.mark().is_some() {
            self.lose_record();
            self.sim.snapshot.records = backup;
        }
    }

    /// The record cannot be stored, so the reconciler only revokes, and then it dies.
    pub fn revoke_without_record(&mut self) {
        let before = self.ours();
        let merge = self.sim.merge_within(Scope::Revocations);
        if merge.plan.write.is_some() {
            assert!(self.write(&merge));
            self.note_loss_of_record();
            self.teams.values_mut().for_each(|team| team.pinned.clear());
        }
        self.check_revoked(&before, &merge);
    }

    pub fn go_blind(&mut self) {
        let before = self.ours();
        self.sim.snapshot.failures.insert(WatchId::Namespaces, "refused".into());
        self.sim.settle();
        self.check_foreign();
        self.check_revoked(&before, &self.sim.merge());
        self.check_synced();
        self.sim.snapshot.failures.clear();

        self.sim.snapshot.synced = Some(imbl::OrdSet::new());
        assert!(self.sim.merge().plan.is_empty(), "a write before the caches have synced");
        self.sim.snapshot.synced = None;
    }

    pub fn add_second_merge_target(&mut self) {
        self.sim.put(custom(
            "MergeTarget",
            "default/a-second",
            json!({"target": AWS_AUTH, "data": {"other": {"init": "x"}}}),
        ));
        let second = self.sim.plan().remove(0);
        assert!(second.plan.is_empty(), "a second MergeTarget writes");
        self.sim.remove("MergeTarget", "default/a-second");
    }

    pub fn delete_merge_target(&mut self) {
        if self.intact.is_some() {
            self.edit_directly(&[]);
        }
        self.converge();
        self.sim.begin_deleting("MergeTarget", "default/main");
        self.reconcile();
        if self.intact.is_some() {
            self.edit_directly(&[]);
        }
        self.sim.settle();
        assert_eq!(self.present(), self.foreign);
        assert!(self.sim.snapshot.records.is_empty() && self.mark().is_none());
    }
}
