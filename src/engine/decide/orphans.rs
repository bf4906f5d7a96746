//! Ends the orphaned entries that selected fragments speak for.

use std::collections::HashMap;

use super::fragment::Fragment;
use super::hold::{Hold, Judgement};
use crate::access::Policy;
use crate::engine::fragment::FragmentOrigin;
use crate::format::Entry;

/// For the fragments of one key. Each judgement comes with its fragment's position.
pub fn judge_all(fragments: &[Fragment], policy: &Policy) -> Vec<(usize, Judgement)> {
    if !fragments.iter().any(|fragment| fragment.origin.orphan) {
        return Vec::new();
    }
    let mut given: HashMap<&str, Vec<(&FragmentOrigin, &Entry)>> = HashMap::new();
    for fragment in fragments.iter().filter(|fragment| !fragment.origin.orphan) {
        for (entry, _) in fragment.entries() {
            given.entry(&entry.identity).or_default().push((&fragment.origin, entry));
        }
    }
    let mut judgements = Vec::new();
    for (position, orphan) in fragments.iter().enumerate().filter(|(_, fragment)| fragment.origin.orphan) {
        let mut judgement = Judgement::default();
        for (entry, _) in orphan.entries() {
            if let Some(given) = given.get(&*entry.identity) {
                judgement.holds.extend(handed_over(&orphan.origin, entry, given, policy));
            }
        }
        judgements.push((position, judgement));
    }
    judgements
}

/// What the selected fragments' entries for its principal take over from an orphaned entry.
fn handed_over(
    orphan: &FragmentOrigin,
    entry: &Entry,
    given: &[(&FragmentOrigin, &Entry)],
    policy: &Policy,
) -> Option<Hold> {
    let Some(grant) = policy.shared_grant(entry) else {
        let is_taken = given
            .iter()
            .any(|(origin, other)| other.fingerprint == entry.fingerprint || origin.takes_over_from(orphan));
        return is_taken.then_some(Hold::Entry(entry.fingerprint));
    };
    // A shared principal's fragments come back one by one, and each takes only its own share.
    let others: Vec<_> = given.iter().filter_map(|(_, other)| other.grant.as_ref()).collect();
    let username = others.iter().any(|other| !other.username.is_empty());
    let mut groups = grant.groups.clone();
    groups.retain(|group| others.iter().any(|other| other.has_group(group)));
    Some(Hold::Names { entry: entry.fingerprint, username, groups })
}
