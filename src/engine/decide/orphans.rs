//! Ends the orphaned entries that selected fragments speak for.

use std::collections::HashMap;

use compact_str::CompactString;
use k8s_openapi::jiff::Timestamp;

use super::additions::{Party, Timed};
use super::fragment::Fragment;
use super::hold::{Hold, Judgement};
use crate::access::{Grant, Policy};
use crate::engine::record::KeyMark;
use crate::format::Entry;

/// A selected fragment's entry.
struct Given<'a> {
    party: Party<'a>,
    timed: Option<Timed>,
    has_expired: bool,
}

/// For the fragments of one key. Each judgement comes with its fragment's position.
pub fn judge_all(fragments: &[Fragment], policy: &Policy, now: Timestamp) -> Vec<(usize, Judgement)> {
    if !fragments.iter().any(|fragment| fragment.origin.orphan) {
        return Vec::new();
    }
    let mut given: HashMap<&str, Vec<Given<'_>>> = HashMap::new();
    for fragment in fragments.iter().filter(|fragment| !fragment.origin.orphan) {
        let has_expired = fragment.decision.expired_at().is_some();
        let content = if has_expired { fragment.validation.content.as_ref() } else { fragment.content() };
        let end = fragment.expires().or(fragment.decision.expired_at());
        for (entry, _) in content.iter().flat_map(|content| &content.entries) {
            let party = Party { origin: &fragment.origin, entry, was_live: false };
            let timed = end.and_then(|end| Timed::of(policy, fragment, party, now, end));
            given.entry(&entry.identity).or_default().push(Given { party, timed, has_expired });
        }
    }
    let mut judgements = Vec::new();
    for (position, orphan) in fragments.iter().enumerate().filter(|(_, fragment)| fragment.origin.orphan) {
        let mut judgement = Judgement::default();
        for (entry, _) in orphan.entries() {
            if let Some(given) = given.get(&*entry.identity) {
                let orphan = Party { origin: &orphan.origin, entry, was_live: true };
                judgement.holds.extend(handed_over(orphan, given, policy));
            }
        }
        judgements.push((position, judgement));
    }
    judgements
}

/// What the selected fragments' entries for its principal take over from an orphaned entry.
fn handed_over(orphan: Party<'_>, given: &[Given<'_>], policy: &Policy) -> Option<Hold> {
    let entry = orphan.entry;
    let unexpired = || given.iter().filter(|given| !given.has_expired);
    if policy.shares(entry) {
        // A shared principal's fragments come back one by one, and each takes only its own share.
        let others: Vec<_> = unexpired().filter_map(|given| given.party.entry.grant.as_ref()).collect();
        let username = others.iter().any(|other| !other.username.is_empty());
        return Some(Hold::Names { entry: entry.fingerprint, username, groups: groups_among(entry, &others) });
    }

    let adds = |given: &Given<'_>| given.timed.is_some_and(|timed| timed.may_add(given.party, orphan));
    let takes_over = |given: &Given<'_>| {
        let could_stand_alone = !given.timed.is_some_and(|timed| timed.only_adds);
        let is_the_same = given.party.entry.fingerprint == entry.fingerprint;
        is_the_same || (could_stand_alone && !adds(given) && given.party.origin.takes_over_from(orphan.origin))
    };
    if unexpired().any(takes_over) {
        return Some(Hold::Entry(entry.fingerprint));
    }
    if orphan.origin.id.tag() != KeyMark::SHARED {
        return None;
    }
    // A mark does not say which groups were added for a time. Those that an addition names are its own again.
    let additions: Vec<_> =
        given.iter().filter(|given| adds(given)).filter_map(|given| given.party.entry.grant.as_ref()).collect();
    let groups = groups_among(entry, &additions);
    let has_no_others = entry.grant.as_ref().is_some_and(|grant| grant.groups.len() == groups.len());
    let username = has_no_others && additions.iter().any(|addition| !addition.username.is_empty());
    (!additions.is_empty()).then_some(Hold::Names { entry: entry.fingerprint, username, groups })
}

/// The groups of `entry` that one of `others` gives too.
fn groups_among(entry: &Entry, others: &[&Grant]) -> Vec<CompactString> {
    let groups = entry.grant.iter().flat_map(|grant| &grant.groups);
    groups.filter(|group| others.iter().any(|other| other.has_group(group))).cloned().collect()
}
