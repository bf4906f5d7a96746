//! What the annotation `mergegate.io/status` should say. It is all that a tenant can see of a merge.

use std::collections::{HashMap, HashSet};

use super::synced::Synced;
use crate::engine::record::FragmentId;
use crate::engine::{ClusterState, Destination, Fragment, MergeResult};
use crate::finding::{Code, cut, listed};
use crate::k8s::{Name, Object};

const LONGEST: usize = 1000;

/// An object with several fragments shows the last of these that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Merged,
    Partial,
    Rejected,
    Expired,
}

/// `None` for an object that is no fragment, and while a change is on its way.
pub fn annotation_for(state: &ClusterState, synced: &HashMap<Name, Synced>, object: &Object) -> Option<String> {
    let mut worst: Option<(Outcome, String)> = None;
    for source in state.snapshot.selecting(object) {
        let own = match state.snapshot.destination(source) {
            Ok(Destination { target, .. }) => {
                let id = FragmentId { object: object.id.clone(), key: source.key.clone() };
                let merge = state.merges.get(&target.name)?;
                let synced = synced.get(&target.name)?;
                match merge.fragment(&source.target_key, &id) {
                    Some(fragment) if fragment.object.as_ref()?.is_the_same_fragment(object) => {
                        outcome(merge, synced, fragment)?
                    }
                    Some(_) => return None,
                    None => (Outcome::Rejected, stuck(synced)?),
                }
            }
            Err(why) => (Outcome::Rejected, why),
        };
        worst = worst.max(Some(own));
    }
    let (outcome, reason) = worst?;
    let text = if reason.is_empty() { format!("{outcome:?}") } else { format!("{outcome:?}: {reason}") };
    Some(cut(&text, LONGEST))
}

fn outcome(merge: &MergeResult, synced: &Synced, fragment: &Fragment) -> Option<(Outcome, String)> {
    let asked = if fragment.has_expired() { None } else { fragment.validation.content.as_ref() };
    let is_in_record = asked.map_or("", |content| &content.text)
        == fragment.in_target().map_or("", |content| &content.text)
        || asked.is_some_and(|content| content.bytes() == 0 && fragment.in_target().is_none());
    let is_in_target = is_in_record && !merge.access_entries.unfinished.contains(&fragment.origin.id);
    if !is_in_target && *synced == Synced::Soon {
        return None;
    }
    let delay = if is_in_target { None } else { stuck(synced) };

    if fragment.has_expired() {
        let end =
            fragment.ending.as_ref().and_then(|ending| ending.annotated.into_iter().chain(ending.recorded).min())?;
        return Some(match delay {
            Some(delay) => (Outcome::Partial, format!("it expired at {end}, but that is {delay}")),
            None => (Outcome::Expired, format!("at {end}")),
        });
    }
    if fragment.is_rejected() || fragment.is_waiting() {
        let mut findings = fragment.findings(&merge.target);
        findings.retain(|finding| finding.is_error() || finding.code == Code::Waiting);
        let is_partial = gives_something(fragment) || !fragment.is_rejected();
        return Some((if is_partial { Outcome::Partial } else { Outcome::Rejected }, listed(&findings).join("; ")));
    }
    if let Some(delay) = delay {
        return Some((Outcome::Partial, delay));
    }
    let until = fragment.expires().map(|end| format!("until {end}"));
    let objections = listed(&fragment.objections(&merge.target));
    Some((Outcome::Merged, until.into_iter().chain(objections).collect::<Vec<_>>().join("; ")))
}

/// The cause's own message may quote the target, which a tenant may not read.
fn stuck(synced: &Synced) -> Option<String> {
    let Synced::No(cause, _) = synced else { return None };
    Some(format!("not merged until the MergeTarget is synced again ({})", cause.name()))
}

/// Whether an entry of its present text is in the target.
fn gives_something(fragment: &Fragment) -> bool {
    let live: HashSet<_> =
        fragment.previous.iter().flat_map(|live| &live.entries).map(|(entry, _)| entry.fingerprint).collect();
    fragment
        .validation
        .content
        .iter()
        .flat_map(|asked| &asked.entries)
        .any(|(entry, _)| live.contains(&entry.fingerprint))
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
        let failing = Health { write_failure: Some("refused".into()), lag: None };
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
}
