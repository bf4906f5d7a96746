//! Follows the trail of one target, line by line: what is in effect, and where lines are missing.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::notes::Notes;
use super::row::Row;
use crate::access::arn;
use crate::engine::MappingStore;
use crate::engine::trail::{Action, Line, UNKNOWN};

/// A leader logs a baseline once a day.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_hours(25);

/// By the identity, the store and the key.
type Mappings = BTreeMap<(String, String, String), Row>;

pub struct Replay {
    /// The cluster and the target, for messages.
    name: String,
    trail: String,
    seq: u64,
    /// The highest number so far. A leader goes back to the last one that was stored.
    highest_seq: u64,
    first_time: Timestamp,
    last_time: Timestamp,
    /// When the last look at the cluster before this one was.
    earlier_time: Timestamp,
    mappings: Mappings,
    /// A baseline that is being read, and how many of its lines are yet to come.
    baseline: Option<(Mappings, u64)>,
    /// Why `mappings` may be wrong.
    doubt: Option<&'static str>,
    unseen: Option<String>,
    /// The last line said that the MergeTarget was deleted.
    has_ended: bool,
}

impl Replay {
    pub fn new(time: Timestamp, first: &Line) -> Self {
        let object = if first.object.is_empty() { &first.merge_target } else { &first.object };
        let cluster =
            if first.cluster.is_empty() { "a cluster that an earlier release did not name" } else { &first.cluster };
        Self {
            name: format!("{object} in {cluster}"),
            trail: first.trail.clone(),
            seq: first.seq.saturating_sub(1),
            highest_seq: 0,
            first_time: time,
            last_time: time,
            earlier_time: time,
            mappings: Mappings::new(),
            baseline: None,
            doubt: Some("no baseline comes before that, so mappings that did not change are missing"),
            unseen: None,
            has_ended: false,
        }
    }

    /// Whether lines are missing before this one, and how it is known.
    pub fn gap_before(&self, time: Timestamp, line: &Line) -> Option<String> {
        let what = if self.has_ended && time != self.last_time {
            "the target had no MergeTarget".to_owned()
        } else if line.trail != self.trail {
            "the record was lost or made anew, so the numbers begin again".to_owned()
        } else if line.seq > self.seq.saturating_add(1) {
            format!("the lines {} to {} are missing", self.seq + 1, line.seq - 1)
        } else if line.seq > 0 && self.last_time.duration_until(time) > LONGEST_SILENCE {
            "there is no line for over a day, so no replica led".to_owned()
        } else {
            return None;
        };
        Some(format!("gap in {} between {:.0} and {time:.0}: {what}", self.name, self.last_time))
    }

    /// Gives the line as a row, if it tells of a change that was not known.
    pub fn take(&mut self, time: Timestamp, line: Line, notes: &mut Notes) -> Option<Row> {
        if line.seq > 0 && (time, line.seq, &line.trail) == (self.last_time, self.seq, &self.trail) {
            return None;
        }
        if let Some(gap) = self.gap_before(time, &line) {
            notes.add(gap);
            self.doubt = Some("a gap comes before that, and no whole baseline after the gap");
            self.baseline = None;
        }
        if line.trail != self.trail {
            self.trail.clone_from(&line.trail);
            self.highest_seq = 0;
        }
        if time != self.last_time {
            self.earlier_time = std::mem::replace(&mut self.last_time, time);
            self.baseline = None;
        }
        let may_be_repeated = line.seq <= self.highest_seq && line.seq > 0;
        self.seq = line.seq;
        self.highest_seq = self.highest_seq.max(line.seq);

        let row = Row::new(time, &line);
        self.has_ended = line.action == Action::Policy && line.spec.is_none();
        if line.action == Action::Policy {
            if self.has_ended {
                self.doubt = Some("its MergeTarget had been deleted, so nothing was logged");
            }
            return Some(row);
        }
        if line.action == Action::Baseline {
            self.take_baseline(line, row);
            return None;
        }
        let key = key_of(&line);
        let is_line = line.store.as_deref() == Some(MappingStore::Lines.name());
        let is_mapped = if is_line { line.action != Action::Revoked } else { line.username_after.is_some() };
        let before = self.mappings.remove(&key);
        if is_mapped {
            self.mappings.insert(key, row.as_mapping(before.as_ref()));
        }
        let is_known = before.map_or(!is_mapped, |before| is_mapped && before.says_the_same(&row));
        (!(may_be_repeated && is_known)).then_some(row)
    }

    /// Only a whole baseline shows which mappings are gone.
    fn take_baseline(&mut self, line: Line, row: Row) {
        if let Some(count) = line.count {
            self.baseline = Some((Mappings::new(), count));
            self.unseen = line.unseen;
        } else {
            let key = key_of(&line);
            let row = row.as_mapping(self.mappings.get(&key));
            if let Some((mappings, missing)) = &mut self.baseline {
                mappings.insert(key.clone(), row.clone());
                *missing = missing.saturating_sub(1);
            }
            self.mappings.insert(key, row);
        }
        if let Some((mappings, _)) = self.baseline.take_if(|(_, missing)| *missing == 0) {
            self.mappings = mappings;
            self.doubt = None;
        }
    }

    /// An access entry overrides the principal's mapping in aws-auth.
    pub fn in_effect(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for ((identity, store, _), row) in &self.mappings {
            let access_entry = (identity.clone(), MappingStore::AccessEntries.name().to_owned(), String::new());
            if store != MappingStore::AwsAuth.name() || !self.mappings.contains_key(&access_entry) {
                rows.push(row.clone());
            }
        }
        rows
    }

    /// What is to be said of `in_effect` as the answer for the time `at`. `next` is the first line after that.
    pub fn caveats(&self, at: Timestamp, next: Option<(Timestamp, &Line)>) -> Vec<String> {
        let name = &self.name;
        let mut caveats = Vec::new();
        let is_in_a_gap = next.is_some_and(|(time, line)| self.gap_before(time, line).is_some());
        let doubt = if is_in_a_gap { Some("that time is in a gap") } else { self.doubt };
        caveats.extend(doubt.map(|why| format!("the answer for {name} at {at} is not certain: {why}")));
        if next.is_none() {
            caveats.push(format!(
                "the last line for {name} is from {:.0}; what changed later is not seen",
                self.last_time
            ));
        }
        caveats.extend(self.unseen.iter().map(|what| format!("for {name} the server did not read {what}")));
        caveats
    }

    /// A change that was found afterwards may have been made before the time `at`. Ask once its line has been taken.
    pub fn late_change(&self, at: Timestamp, row: &Row) -> Option<String> {
        let may_be_earlier = row.cause.as_deref() == Some(UNKNOWN) && self.earlier_time <= at && at < self.last_time;
        may_be_earlier.then(|| {
            let Self { name, earlier_time, last_time, .. } = self;
            format!(
                "in {name}, {} was {} at some time between {earlier_time:.0} and {last_time:.0}",
                row.principal, row.action
            )
        })
    }

    pub fn span(&self) -> String {
        format!("the lines for {} run from {:.0} to {:.0}", self.name, self.first_time, self.last_time)
    }
}

fn key_of(line: &Line) -> (String, String, String) {
    let principal = line.principal.as_deref().unwrap_or_default();
    let identity = if line.key.is_some() { principal.into() } else { arn::identity(principal) };
    let store = line.store.as_deref().unwrap_or(MappingStore::AwsAuth.name());
    (identity.into_owned(), store.to_owned(), line.key.clone().unwrap_or_default())
}
