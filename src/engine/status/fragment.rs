//! Puts a fragment's [`Outcome`] into words: for its annotation `mergegate.io/status`, and for the reply to an edit.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::synced::{SyncCause, Synced, is_busy};
use crate::engine::decide::{Fragment, Outcome};
use crate::engine::model::{Destination, MergeTarget};
use crate::engine::pipeline::{ClusterState, MergeResult, Phase};
use crate::engine::record::FragmentId;
use crate::engine::stores::remaining::WhyRemaining;
use crate::finding::{Code, Finding, cut, listed};
use crate::k8s::{Name, Object};

const LONGEST: usize = 1000;
// The keys that no source reads stand between these two, and the status of the other keys follows.
const BEFORE_UNREAD_KEYS: &str = "Partial: no MergeSource reads ";
const AFTER_UNREAD_KEYS: &str = "; the rest is ";

/// What the annotation says. It is all that a tenant can see of a merge.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FragmentStatus {
    state: State,
    reason: String,
    /// The keys that look like fragments, and that no source reads.
    unread_keys: Vec<String>,
}

/// An object with several fragments shows the last of these that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Merged,
    Partial,
    Rejected,
    Expired,
}

impl FragmentStatus {
    fn new(state: State, reason: String) -> Self {
        Self { state, reason, unread_keys: Vec::new() }
    }

    /// Reads the annotation back, for a command that may see nothing else.
    pub fn parse(annotation: &str) -> Option<Self> {
        if let Some(rest) = annotation.strip_prefix(BEFORE_UNREAD_KEYS)
            && let Some((keys, rest)) = rest.split_once(AFTER_UNREAD_KEYS)
        {
            let unread_keys = keys.split(", ").map(str::to_owned).collect();
            return Some(Self { unread_keys, ..Self::parse_state(rest)? });
        }
        Self::parse_state(annotation)
    }

    fn parse_state(text: &str) -> Option<Self> {
        let (word, reason) = text.split_once(": ").unwrap_or((text, ""));
        let states = [State::Merged, State::Partial, State::Rejected, State::Expired];
        let state = states.into_iter().find(|state| format!("{state:?}") == word)?;
        Some(Self::new(state, reason.to_owned()))
    }

    pub fn is_read(&self, key: &str) -> bool {
        !self.unread_keys.iter().any(|unread| unread == key)
    }

    /// Whether all is merged of the keys that are read.
    pub fn is_merged(&self) -> bool {
        self.state == State::Merged
    }

    /// Whether what is in effect can be other than its text says.
    pub fn may_differ_from_text(&self) -> bool {
        matches!(self.state, State::Partial | State::Rejected)
    }

    /// Whether there is nothing to say but `Merged`.
    pub fn is_plain(&self) -> bool {
        *self == Self::new(State::Merged, String::new())
    }
}

impl fmt::Display for FragmentStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.unread_keys.is_empty() {
            write!(f, "{BEFORE_UNREAD_KEYS}{}{AFTER_UNREAD_KEYS}", self.unread_keys.join(", "))?;
        }
        write!(f, "{:?}", self.state)?;
        if !self.reason.is_empty() {
            write!(f, ": {}", self.reason)?;
        }
        Ok(())
    }
}

/// `None` for an object that is no fragment, and while a change is on its way.
pub fn annotation_for(state: &ClusterState, synced: &HashMap<Name, Synced>, object: &Object) -> Option<String> {
    let mut worst = None;
    for source in state.snapshot.selecting(object) {
        let own = match state.snapshot.destination(source) {
            Ok(Destination { target, .. }) => {
                let id = FragmentId { object: object.id.clone(), key: source.key.clone() };
                let merge = state.merges.get(&target.name)?;
                let synced = synced.get(&target.name)?;
                match merge.fragment(&source.target_key, &id) {
                    Some(fragment) if fragment.object.as_ref()?.is_the_same_fragment(object) => {
                        status_of(merge, synced, fragment)?
                    }
                    Some(_) => return None,
                    None if is_merging(merge, synced) => return None,
                    None => FragmentStatus::new(State::Rejected, until_synced(synced)?),
                }
            }
            Err(why) => FragmentStatus::new(State::Rejected, why),
        };
        worst = worst.max(Some(own));
    }
    let mut status = worst?;
    if status.is_merged() {
        status.unread_keys = state.snapshot.unread_keys(object).into_iter().map(str::to_owned).collect();
    }
    Some(cut(&status.to_string(), LONGEST))
}

fn status_of(merge: &MergeResult, synced: &Synced, fragment: &Fragment) -> Option<FragmentStatus> {
    let outcome = fragment.outcome();
    let is_written =
        is_in_the_record(fragment, outcome) && !merge.access_entries.unfinished.contains(&fragment.origin.id);
    let is_held_up = is_held_up(merge, synced, fragment);
    if !is_written && !is_held_up && (*synced == Synced::Soon || is_busy(merge)) {
        return None;
    }
    let delay = if is_written || !is_held_up { None } else { until_synced(synced) };
    let obstacles = || listed(&fragment.obstacles(&merge.target)).join("; ");

    if let Synced::No(cause, _) = synced
        && has_pending_removal(merge, fragment)
    {
        if !is_held_up {
            return None;
        }
        let stays =
            format!("what the policy takes away stays until the MergeTarget is synced again ({})", cause.name());
        return Some(FragmentStatus::new(State::Partial, format!("{stays}; {}", obstacles())));
    }
    let (state, reason) = match (outcome, delay) {
        (Outcome::Expired(end), Some(delay)) => (State::Partial, format!("it expired at {end}, but that is {delay}")),
        (Outcome::Expired(end), None) => match &listed(&fragment.access_that_stays(&merge.target))[..] {
            [] => (State::Expired, format!("at {end}")),
            stays => (State::Partial, format!("it expired at {end}, but: {}", stays.join("; "))),
        },
        (Outcome::HeldBack | Outcome::EntriesLeftOut, _) if !gives_something(fragment) => {
            (State::Rejected, obstacles())
        }
        (Outcome::HeldBack | Outcome::EntriesLeftOut | Outcome::Waiting, _) => (State::Partial, obstacles()),
        (Outcome::Merged, Some(delay)) => (State::Partial, delay),
        (Outcome::Merged, None) => {
            let mut remarks = Vec::from_iter(fragment.expires().map(|end| format!("until {end}")));
            remarks.extend(listed(&fragment.objections(&merge.target)));
            (State::Merged, remarks.join("; "))
        }
    };
    Some(FragmentStatus::new(state, reason))
}

/// Whether changes are being merged, although something may be wrong elsewhere.
fn is_merging(merge: &MergeResult, synced: &Synced) -> bool {
    let is_stopped = matches!(synced, Synced::No(cause, _) if cause.holds_up_everything());
    matches!(merge.phase, Phase::Active) && !is_stopped
}

/// Whether a change to this fragment has to wait for whatever keeps the MergeTarget from being synced.
fn is_held_up(merge: &MergeResult, synced: &Synced, fragment: &Fragment) -> bool {
    let Synced::No(cause, _) = synced else { return false };
    if *cause == SyncCause::AccessRemains {
        return false;
    }
    let is_blocked = merge.blockers.iter().any(|blocker| blocks(blocker, &merge.target, &fragment.origin.key));
    let is_stuck = merge.plan.withheld.is_some() || merge.access_entries.stuck.contains(&fragment.origin.id);
    // If nothing is on its way, neither is this change.
    cause.holds_up_everything() || is_blocked || is_stuck || !is_busy(merge)
}

/// Whether something that the policy takes out of the fragment is still in effect.
fn has_pending_removal(merge: &MergeResult, fragment: &Fragment) -> bool {
    if !fragment.decision.has_removals() {
        return false;
    }
    let removed: HashSet<_> = fragment.decision.removed().collect();
    merge.remaining.iter().any(|own| own.why == WhyRemaining::Pending && removed.contains(&own.identity))
}

/// Whether the record has what the fragment asks for, which is nothing once it has expired.
fn is_in_the_record(fragment: &Fragment, outcome: Outcome) -> bool {
    let asked = fragment.validation.content.as_ref().filter(|_| !outcome.is_expired());
    match (asked, &fragment.recorded) {
        (Some(asked), Some(recorded)) => asked.text == recorded.text,
        (Some(asked), None) => asked.bytes() == 0 || asked.text.is_empty(),
        (None, Some(recorded)) => recorded.text.is_empty(),
        (None, None) => true,
    }
}

/// The cause's own message may quote the target, which a tenant may not read.
fn until_synced(synced: &Synced) -> Option<String> {
    let Synced::No(cause, _) = synced else { return None };
    Some(format!("not merged until the MergeTarget is synced again ({})", cause.name()))
}

/// Whether an entry of its present text is in the target.
fn gives_something(fragment: &Fragment) -> bool {
    let Some(asked) = &fragment.validation.content else { return false };
    let live: HashSet<_> = fragment.live_entries().map(|entry| entry.fingerprint).collect();
    asked.entries.iter().any(|(entry, _)| live.contains(&entry.fingerprint))
}

/// Why an edit that is admitted is not merged as it is written. `None` if it is, or if its findings say it all.
pub fn fate_of_edit(target: &MergeTarget, merge: &MergeResult, fragment: &Fragment) -> Option<String> {
    let Some(delay) = delay_of_edit(target, merge, &fragment.origin.key) else { return fate_of_faulty_edit(fragment) };
    // While nothing is written, nothing may be called revoked.
    if fragment.outcome() == Outcome::HeldBack {
        return Some(format!("{delay}, nor after that until its faults are mended"));
    }
    Some(delay)
}

fn fate_of_faulty_edit(fragment: &Fragment) -> Option<String> {
    let fate = match fragment.outcome() {
        Outcome::Merged | Outcome::Waiting | Outcome::Expired(_) => return None,
        Outcome::EntriesLeftOut => None,
        Outcome::HeldBack => Some(what_stays(fragment)),
    };
    // The edit may ask for a later end, or for none, and its errors keep that from counting.
    let Some(end) = fragment.expires().filter(|end| fragment.asked_end() != Some(*end)) else { return fate };
    let fate = fate.unwrap_or_else(|| "not merged in full until its faults are mended".into());
    Some(format!("{fate}; it still ends at {end}"))
}

fn what_stays(fragment: &Fragment) -> String {
    if fragment.decision.live().is_none() {
        return "not merged until its faults are mended".into();
    }
    let fate = "not merged until its faults are mended, and what is live stays as it is";
    let kept: HashSet<_> = fragment.entries().iter().map(|(entry, _)| &entry.identity).collect();
    let dropped = fragment.live_entries().filter(|entry| !kept.contains(&entry.identity));
    let dropped: Vec<_> = dropped.map(|entry| entry.label()).collect();
    if dropped.is_empty() {
        return fate.into();
    }
    format!("{fate}, but for what it no longer mentions, which is revoked: {}", cut(&dropped.join(", "), 400))
}

/// Why even a good edit would not reach this key of the target for now.
fn delay_of_edit(target: &MergeTarget, merge: &MergeResult, key: &str) -> Option<String> {
    let name = &target.name;
    if target.rules.spec.suspend {
        return Some(format!("not merged while the MergeTarget {name} is suspended"));
    }
    // The blocker's own message may quote the target, which a tenant may not read.
    if let Some(blocker) = merge.blockers.iter().find(|blocker| blocks(blocker, target, key)) {
        if blocker.code == Code::KeyUnreachable {
            return Some(format!(
                "not merged until every encrypted fragment for this key of {name} can be decrypted and merged"
            ));
        }
        return Some(format!("not merged until the target of {name} is mended ({})", blocker.code.name()));
    }
    let cause = SyncCause::reported_for(target)?;
    let holds_up_edits = match cause {
        SyncCause::WriteFailed | SyncCause::WatchFailing | SyncCause::Behind => true,
        SyncCause::EksFailing => target.rules.policy.writes_access_entries(),
        // These were looked at above, or stop no write.
        SyncCause::Suspended | SyncCause::Blocked | SyncCause::InvalidSpec | SyncCause::AccessRemains => false,
    };
    holds_up_edits.then(|| format!("not merged until the MergeTarget {name} is synced again ({})", cause.name()))
}

fn blocks(blocker: &Finding, target: &MergeTarget, key: &str) -> bool {
    match blocker.code {
        Code::AwsAuthUnread | Code::ImmutableTarget => true,
        Code::AccessEntriesUnusable => target.rules.policy.leaves_aws_auth(),
        Code::SchemaWhole => false,
        _ => blocker.place.as_ref().is_some_and(|place| place.key.as_deref() == Some(key)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::status::Health;
    use crate::engine::status::assess;
    use crate::engine::tests::*;

    fn status(sim: &Sim, health: &Health) -> Option<String> {
        let state = ClusterState::new(sim.snapshot.clone());
        let synced =
            state.merges.iter().map(|(name, merge)| (name.clone(), assess(&merge.target, merge, health))).collect();
        let object = state.snapshot.objects.values().find(|object| object.id.name == Name::new("a", "x")).unwrap();
        annotation_for(&state, &synced, object)
    }

    #[test]
    fn each_fate_of_a_fragment_has_its_word() {
        let app = role("app", "a");
        for (edit, begins) in [
            (fragment("a/x", &app), "Merged"),
            (fragment("a/x", "[]"), "Merged"),
            (expiring(fragment("a/x", &app), 60), "Merged: until 2030-01-01T00:01:00Z"),
            (expiring(fragment("a/x", &app), -60), "Expired: at 2029-12-31T23:59:00Z"),
            (fragment("a/x", &(app.clone() + &role("node", "a"))), "Partial: a/x mapRoles line 5"),
            (fragment("a/x", "- oops: ["), "Rejected: a/x mapRoles"),
            (fragment("a/x", &role("app", "system:masters")), "Rejected: a/x mapRoles line 4"),
        ] {
            let mut sim = with_node_and_app();
            sim.slip(edit);
            let status = status(&sim, &Health::default()).unwrap();
            assert!(status == begins || (begins != "Merged" && status.starts_with(begins)), "{status}");
        }
    }

    #[test]
    fn an_edit_is_not_called_merged_before_it_is_written() {
        let mut sim = with_node_and_app();
        sim.put(fragment("a/x", "[]"));
        assert_eq!(status(&sim, &Health::default()), None);
        let failing = Health { write_failure: Some("refused".into()), ..Health::default() };
        assert_eq!(
            status(&sim, &failing).unwrap(),
            "Partial: not merged until the MergeTarget is synced again (writeFailed)"
        );
    }

    #[test]
    fn a_fragment_is_not_called_expired_while_its_access_remains() {
        let mut sim = with_node_and_app();
        sim.slip(target(json!({"suspend": true})));
        sim.slip(expiring(fragment("a/x", &role("app", "a")), -60));
        assert!(status(&sim, &Health::default()).unwrap().starts_with("Partial: it expired at"));
    }

    #[test]
    fn an_entry_that_cannot_be_revoked_yet_is_said_to_stay() {
        let mut sim = with_node_and_app();
        sim.put(target(json!({"policy": {"mode": "Revoke", "allowedGroups": []}})));
        let failing = Health { write_failure: Some("refused".into()), ..Health::default() };
        assert!(status(&sim, &failing).unwrap().starts_with("Partial: what the policy takes away stays until"));
    }

    fn with_unread_users(text: &str) -> String {
        let mut sim = with_node_and_app();
        sim.slip(with(fragment("a/x", &role("app", "a")), json!({"data": {"mapUsers": text}})));
        status(&sim, &Health::default()).unwrap()
    }

    #[test]
    fn an_object_with_a_key_that_nothing_reads_is_not_called_merged() {
        let annotation = with_unread_users("- userarn: arn:aws:iam::111122223333:user/kim");
        assert_eq!(annotation, "Partial: no MergeSource reads mapUsers; the rest is Merged");
        let read_back = FragmentStatus::parse(&annotation).unwrap();
        assert!(read_back.is_merged() && read_back.is_read("mapRoles") && !read_back.is_read("mapUsers"));
    }

    #[test]
    fn an_empty_key_that_nothing_reads_is_not_worth_a_word() {
        assert_eq!(with_unread_users("[]\n"), "Merged");
    }

    #[test]
    fn a_new_fragment_is_not_called_merged_while_the_schema_does_not_compile() {
        let mut sim = Sim::new(json!({"data": {"mapRoles": {"jsonSchema": "{"}}}));
        sim.slip(fragment("a/x", &role("app", "a")));
        assert!(status(&sim, &Health::default()).unwrap().starts_with("Partial: a/x mapRoles: not merged until"));
    }
}
