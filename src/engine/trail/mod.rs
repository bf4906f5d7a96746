//! The audit trail, as values: numbered lines that add up to who has what.
//!
//! A line is not made from a write, but from a difference between what the stores hold and what the lines so far say.
//! The leader logs the lines first, and stores the new `position` in the record afterwards. So after a crash at any
//! point the next leader finds each change that may have had no line, and logs it again. What a write is about to
//! change is stored with its intent, so that such a line still says who was responsible.

mod describe;
mod line;
mod observation;
mod position;
mod quiet_moment;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::model::Snapshot;
use super::pipeline::{MergeResult, Phase};
use super::record::{Cause, StoredTrail};
use super::stores::MappingStore;
use super::stores::eks::Task;
use super::stores::text::RecordChange;
use crate::access::arn;
use crate::api::{Format, Kind};
use crate::finding::printable;
use crate::format::Fingerprint;
use crate::k8s::ObjectRef;
pub use line::{Action, Line, TARGET, UNKNOWN};
pub use observation::Observation;
use observation::{Place, Seen};
use position::{Expected, Explanation, Mapping, Position, VERSION, names};
use quiet_moment::QuietMoment;

const BETWEEN_BASELINES: SignedDuration = SignedDuration::from_hours(24);

pub struct Trail {
    pub object: ObjectRef,
    position: Position,
    /// The same as it is stored, unless it has changed since that was asked for.
    stored: Option<StoredTrail>,
    /// Absent until this leader's first.
    last_baseline: Option<Timestamp>,
    /// This leader has seen all access entries, so a change to one happens when it is seen.
    has_read_eks: bool,
    /// Why an access entry is being changed, by identity, and whether the calls are still being made.
    calls: HashMap<Arc<str>, (Explanation, bool)>,
    /// What the write that is being sent adds to the expected changes.
    attempted: Vec<String>,
    last_quiet: QuietMoment,
    lines: Vec<Line>,
}

/// Whether a MergeTarget has a trail. A tenant's own has none, so that it cannot write what passes for the cluster's.
pub fn has_trail(snapshot: &Snapshot, merge: &MergeResult) -> bool {
    let Some(id) = merge.id.as_ref().filter(|_| matches!(merge.phase, Phase::Active)) else { return false };
    let has_lines =
        id.kind == Kind::ConfigMap && merge.target.rules.keys.values().any(|key| key.format == Format::Lines);
    id.is_aws_auth() || (has_lines && snapshot.settings.is_admin(&merge.target.name.namespace))
}

impl Trail {
    /// Goes on from the record, or begins a new trail.
    pub fn resume(merge: &MergeResult, now: Timestamp) -> Self {
        let record = match &merge.plan.record {
            RecordChange::Set(record) => Some(record),
            _ => merge.stored.as_ref().and_then(|stored| stored.record.as_ref().ok()),
        };
        let position = record.and_then(|record| record.trail.as_ref()?.read::<Position>());
        let position = position.filter(|position| position.version == VERSION).unwrap_or_else(|| {
            let id = Fingerprint::of([&*merge.target.meta.uid, &now.to_string()]).abbreviated(12).into();
            Position { version: VERSION, id, ..Position::default() }
        });
        Self {
            object: merge.id.clone().unwrap_or_default(),
            position,
            stored: None,
            last_baseline: None,
            has_read_eks: false,
            calls: HashMap::new(),
            attempted: Vec::new(),
            last_quiet: QuietMoment::default(),
            lines: Vec::new(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.last_baseline.is_some()
    }

    pub fn needs_baseline(&self, now: Timestamp) -> bool {
        self.last_baseline.is_none_or(|last| last.duration_until(now) >= BETWEEN_BASELINES)
    }

    /// For the record. Ask only once the lines so far have been logged.
    pub fn stored(&mut self) -> Option<StoredTrail> {
        if self.stored.is_none() && self.has_begun() {
            self.stored = StoredTrail::new(&self.position);
        }
        self.stored.clone()
    }

    /// Looks at everything, as it is before the merge's plan is carried out.
    pub fn observe(&mut self, observation: &Observation<'_>) -> Vec<Line> {
        self.compare_text(observation, false);
        if self.position.base != observation.merge.plan.base && !self.position.expected.is_empty() {
            self.position.expected.clear();
            self.stored = None;
        }
        let had_read_eks = self.has_read_eks;
        self.compare_access_entries(observation);
        if self.position.seq == 0 {
            // Nothing has changed yet: this is how a new trail finds things.
            self.lines.clear();
        }

        let meta = &observation.merge.target.meta;
        // A deletion raises the generation too.
        if self.position.spec != (meta.uid.clone(), meta.generation) && !meta.deleting() {
            self.position.spec = (meta.uid.clone(), meta.generation);
            self.lines.insert(0, describe::policy(observation));
        }
        if self.needs_baseline(observation.now) || had_read_eks != self.has_read_eks {
            self.add_baseline(observation);
        }
        self.last_quiet.update(observation.merge);
        self.take_lines(observation)
    }

    /// Notes what the plan's write is about to change.
    pub fn expect_write(&mut self, observation: &Observation<'_>) -> Vec<Line> {
        let merge = observation.merge;
        // A plan that follows an unanswered write may be the first to see what came of that.
        let has_doubts = !self.position.expected.is_empty() && self.position.base != merge.plan.base;
        let lines = if has_doubts { self.observe(observation) } else { Vec::new() };
        self.stored = None;
        self.position.base.clone_from(&merge.plan.base);
        self.attempted.clear();
        let mappings = merge.plan.changes.iter().map(|change| (arn::identity(&change.principal), change));
        let texts = merge.plan.line_changes.iter().map(|change| (change.principal.as_str().into(), change));
        for (identity, change) in mappings.chain(texts) {
            let names = change.after.as_ref().map(|grant| names(&grant.username, &grant.groups));
            let attempts = self.position.expected.entry(identity.to_string()).or_default();
            // The same write is tried again and again while the API server is away.
            if attempts.iter().all(|earlier| earlier.names != names) {
                attempts.push(Expected { names, why: self.last_quiet.explain(merge, change) });
                self.attempted.push(identity.into_owned());
            }
        }
        lines
    }

    /// The write surely did not land, so the same change would be another writer's.
    pub fn write_did_not_land(&mut self) -> Vec<Line> {
        self.stored = None;
        for identity in self.attempted.drain(..) {
            self.position.expected.entry(identity).or_default().pop();
        }
        self.position.expected.retain(|_, attempts| !attempts.is_empty());
        Vec::new()
    }

    pub fn write_landed(&mut self, observation: &Observation<'_>) -> Vec<Line> {
        self.compare_text(observation, true);
        self.position.expected.clear();
        self.position.base = None;
        self.stored = None;
        self.take_lines(observation)
    }

    /// The MergeTarget is gone, so nothing more will be seen.
    pub fn end(&mut self, observation: &Observation<'_>) -> Vec<Line> {
        self.lines.push(Line { action: Action::Policy, cause: Some(Cause::Removed.name().into()), ..Line::default() });
        self.take_lines(observation)
    }

    pub fn calls_begin(&mut self, merge: &MergeResult, task: &Task) -> Vec<Line> {
        self.calls.insert(task.identity.clone(), (self.last_quiet.explain(merge, &task.change(None)), true));
        Vec::new()
    }

    /// A call that got no answer may still turn out to have had its effect.
    pub fn calls_ended(&mut self, observation: &Observation<'_>, identity: &Arc<str>, is_sure: bool) -> Vec<Line> {
        self.calls.entry(identity.clone()).and_modify(|(_, is_running)| *is_running = false);
        self.compare(observation, &Place::ACCESS_ENTRIES, identity, observation.access_entry(identity));
        if is_sure {
            self.calls.remove(identity);
        }
        self.take_lines(observation)
    }

    fn known(&self, place: &Place) -> BTreeSet<Arc<str>> {
        self.position.mappings.get(&place.name()).map(|known| known.keys().cloned().collect()).unwrap_or_default()
    }

    fn compare_text(&mut self, observation: &Observation<'_>, is_written: bool) {
        for (place, entries) in observation.text(is_written) {
            let known = self.position.mappings.get(&place.name()).into_iter().flat_map(BTreeMap::keys);
            let gone: Vec<_> = known.filter(|identity| !entries.contains_key(*identity)).cloned().collect();
            for identity in &gone {
                self.compare(observation, &place, identity, None);
            }
            for (identity, (entry, stays)) in &entries {
                self.compare(observation, &place, identity, Some(observation.entry(entry, *stays)));
            }
        }
    }

    fn compare_access_entries(&mut self, observation: &Observation<'_>) {
        let place = Place::ACCESS_ENTRIES;
        let Some(view) = observation.eks().view else {
            // Nobody looks at them any more, which the next baseline says.
            if self.position.mappings.remove(&place.name()).is_some() {
                self.stored = None;
            }
            self.has_read_eks = false;
            return;
        };
        let mut identities = self.known(&place);
        identities.extend(view.principals.keys().cloned());
        for identity in &identities {
            let is_being_changed = self.calls.get(identity).is_some_and(|(_, is_running)| *is_running);
            if view.knows(identity) && !is_being_changed {
                self.compare(observation, &place, identity, observation.access_entry(identity));
            }
        }
        self.has_read_eks |= view.is_complete();
    }

    /// Takes in what one principal has in one place, with a line if that is news.
    fn compare(
        &mut self,
        observation: &Observation<'_>,
        place: &Place,
        identity: &Arc<str>,
        mut seen: Option<Seen<'_>>,
    ) {
        let known = self.position.mappings.entry(place.name()).or_default();
        let before = known.get(identity);
        if let Some((before, seen)) = before.zip(seen.as_mut()) {
            keep_what_is_not_known(before, seen);
        }
        let after = seen.as_ref().map(|seen| &seen.mapping);
        if before == after {
            return;
        }

        self.stored = None;
        let before = match after {
            Some(after) => known.insert(identity.clone(), after.clone()),
            None => known.remove(identity),
        };
        let mut line = describe::mapping(place, identity, before.as_ref(), after);
        match (&before, &seen) {
            (Some(before), Some(seen)) if before.gives_the_same(&seen.mapping) => {
                if (&before.expires, &before.groups_until) != (&seen.mapping.expires, &seen.mapping.groups_until) {
                    line.action = Action::Renewed;
                    line.attribute_renewal(seen, observation);
                } else if before.admin != seen.mapping.admin {
                    line.action = Action::Changed;
                    line.attribute(seen, observation);
                    let was_watched = self.has_begun() && before.admin.is_some();
                    line.cause = Some(if was_watched { "rbac" } else { UNKNOWN }.into());
                } else if before.from != seen.mapping.from {
                    line.action = Action::Changed;
                    line.attribute(seen, observation);
                    let cause = if seen.fragments.is_empty() { Cause::Foreign } else { Cause::Fragment };
                    line.cause = Some(cause.name().into());
                } else {
                    return;
                }
            }
            _ => {
                line.action = match (&before, after) {
                    (None, _) => Action::Granted,
                    (_, None) => Action::Revoked,
                    _ => Action::Changed,
                };
                self.add_cause(&mut line, observation, place, identity, after);
                seen.iter().for_each(|seen| line.name_givers(seen));
            }
        }
        self.lines.push(line);
    }

    fn add_cause(
        &mut self,
        line: &mut Line,
        observation: &Observation<'_>,
        place: &Place,
        identity: &str,
        after: Option<&Mapping>,
    ) {
        let why = match place.store {
            MappingStore::AccessEntries => self.calls.remove(identity).map(|(why, _)| why),
            store => {
                let names = after.filter(|_| store == MappingStore::AwsAuth).map(Mapping::names);
                let mut attempts = self.position.expected.get(identity).into_iter().flatten();
                attempts.find(|attempt| attempt.names == names).map(|attempt| attempt.why.clone())
            }
        };
        if let Some(why) = why {
            return line.explain(&why, observation);
        }

        let is_in_eks = place.store == MappingStore::AccessEntries;
        if !self.has_begun() || (is_in_eks && !self.has_read_eks) {
            line.cause = Some(UNKNOWN.into());
        } else if place.store == MappingStore::AwsAuth && observation.eks().is_api_only {
            line.cause = Some("apiMode".into());
        } else {
            line.cause = Some(Cause::Foreign.name().into());
            let object = observation.merge.object.as_ref().filter(|_| !is_in_eks);
            line.field_manager = object.and_then(|object| object.meta.last_writer.as_deref()).map(printable);
        }
    }

    fn add_baseline(&mut self, observation: &Observation<'_>) {
        self.last_baseline = Some(observation.now);
        let mut places = observation.text(false);
        places.push((Place::ACCESS_ENTRIES, Default::default()));
        self.position.mappings.retain(|name, _| places.iter().any(|(place, _)| place.name() == *name));

        let mut lines = Vec::new();
        for (place, entries) in &places {
            for (identity, mapping) in self.position.mappings.get(&place.name()).into_iter().flatten() {
                let mut line = describe::mapping(place, identity, None, Some(mapping));
                line.groups_before = None;
                let seen = match entries.get(identity) {
                    Some((entry, stays)) => Some(observation.entry(entry, *stays)),
                    None => observation.access_entry(identity),
                };
                if let Some(seen) = seen {
                    line.attribute(&seen, observation);
                }
                lines.push(line);
            }
        }
        self.lines.push(Line { count: Some(lines.len() as u64), unseen: observation.unseen(), ..Line::default() });
        self.lines.append(&mut lines);
    }

    /// Numbers the lines that have come up, and says whose they are.
    fn take_lines(&mut self, observation: &Observation<'_>) -> Vec<Line> {
        let mut lines = std::mem::take(&mut self.lines);
        if lines.is_empty() {
            return lines;
        }
        self.stored = None;
        let position = &mut self.position;
        position.time = observation.now.as_microsecond().max(position.time.saturating_add(1));
        let time = format!("{:.6}", Timestamp::from_microsecond(position.time).unwrap_or(observation.now));
        let snapshot = observation.snapshot;
        let cluster_id = snapshot.namespaces.get("kube-system").map(|meta| meta.uid.clone()).unwrap_or_default();
        for line in &mut lines {
            position.seq = position.seq.saturating_add(1);
            line.seq = position.seq;
            line.time.clone_from(&time);
            line.trail.clone_from(&position.id);
            line.cluster.clone_from(snapshot.settings.eks_cluster.as_ref().unwrap_or(&cluster_id));
            line.cluster_id.clone_from(&cluster_id);
            line.merge_target = observation.merge.target.name.to_string();
            line.object = self.object.name.to_string();
        }
        lines
    }
}

/// While a mapping stays the same, what cannot be told of it now is taken to be as it was.
fn keep_what_is_not_known(before: &Mapping, seen: &mut Seen<'_>) {
    let mapping = &mut seen.mapping;
    if !before.gives_the_same(mapping) {
        return;
    }
    mapping.admin = mapping.admin.or(before.admin.filter(|_| mapping.access_policies.is_empty()));
    if seen.is_outdated {
        mapping.from.clone_from(&before.from);
        mapping.expires.clone_from(&before.expires);
        mapping.groups_until.clone_from(&before.groups_until);
    }
}
