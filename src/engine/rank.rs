//! One principal, one mapping: who wins when several writers map the same identity.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::fragment::Author;
use super::policy::Policy;
use crate::finding::{Code, Finding, quote};
use crate::format::Entry;
use crate::format::aws_auth::Grant;

/// By identity.
pub type Contests = HashMap<Arc<str>, Contest>;

#[derive(Default)]
pub struct Contest {
    /// Other writers' entries, each with its key, in the target's order.
    pub foreign: Vec<(Arc<str>, Arc<Entry>)>,
    /// Best first.
    pub claims: Vec<Claim>,
}

#[derive(Clone)]
pub struct Claim {
    pub author: Arc<Author>,
    pub entry: Arc<Entry>,
    /// This very entry of this author is in the target.
    pub live: bool,
    /// Some entry of this author for this identity is in the target.
    pub held: bool,
}

impl Claim {
    pub fn rank(&self) -> impl Ord {
        (!self.author.trusted, !self.live, !self.held, &self.author.age, &self.author.id, &self.author.key)
    }

    fn username(&self) -> &str {
        self.entry.grant.as_ref().map_or("", |grant| &grant.username)
    }
}

impl Contest {
    pub fn sort(&mut self) {
        self.claims.sort_by(|a, b| a.rank().cmp(&b.rank()));
    }

    /// An error if `claim` is left out, or a warning if it repeats another writer's entry.
    pub fn verdict(&self, claim: &Claim, policy: &Policy) -> Option<Finding> {
        let who = || quote(claim.entry.label());
        if policy.denies(&claim.entry) {
            return Some(Finding::error(
                Code::DeniedArn,
                format!("{} is in the MergeTarget's deniedArns; remove the entry", who()),
            ));
        }
        let shared = policy.shares(&claim.entry);
        if self.loses_to_foreign(claim, shared) {
            return Some(Finding::error(
                Code::Conflict,
                format!(
                    "{} already has a different, foreign entry in the target, which wins; remove one of the two",
                    who()
                ),
            ));
        }
        let above = self.claims.iter().take_while(|other| other.rank() < claim.rank());
        let mut rivals = above.filter(|other| !other.author.is(&claim.author) && !self.loses_to_foreign(other, shared));
        let winner = match (shared, claim.username()) {
            (false, _) => rivals.next(),
            (true, "") => None,
            (true, username) => {
                rivals.find(|other| !other.username().is_empty()).filter(|other| other.username() != username)
            }
        };
        if let Some(winner) = winner {
            let owner = winner.author.label();
            return Some(if winner.entry.terms == claim.entry.terms {
                Finding::warning(
                    Code::Repeated,
                    format!("{} has the same entry in {owner}, and is written once", who()),
                )
            } else {
                Finding::error(
                    Code::Conflict,
                    format!(
                        "{} already has a different entry in {owner}; remove one of the two, or make them the same",
                        who()
                    ),
                )
            });
        }
        let repeats = !claim.live
            && self.has_foreign_copy(&claim.author.key, &claim.entry)
            && !policy.adopts(&claim.entry, claim.author.namespace());
        repeats.then(|| Finding::warning(Code::Repeated, format!("{} repeats a foreign entry, which will outlast this fragment; list it in adoptArns to take it over", who())))
    }

    /// The live entry of another fragment that `claim` would push out.
    pub fn displaced_by(&self, claim: &Claim, policy: &Policy) -> Option<&Claim> {
        let other = self.claims.iter().find(|other| other.live && !other.author.is(&claim.author))?;
        (!policy.shares(&claim.entry) && other.entry.terms != claim.entry.terms).then_some(other)
    }

    fn loses_to_foreign(&self, claim: &Claim, shared: bool) -> bool {
        let agrees = |foreign: &Entry| match (shared, &foreign.grant, &claim.entry.grant) {
            (true, Some(theirs), Some(ours)) => {
                ours.groups.iter().all(|group| theirs.has_group(group))
                    && (ours.username.is_empty() || ours.username == theirs.username)
            }
            _ => foreign.terms == claim.entry.terms,
        };
        // Repeating the foreign entry that counts is no conflict, whatever that one shadows.
        let counting = self.foreign.iter().rfind(|(key, foreign)| {
            *key == claim.author.key && foreign.label().eq_ignore_ascii_case(claim.entry.label())
        });
        !counting.is_some_and(|(_, foreign)| agrees(foreign))
            && self.foreign.iter().any(|(_, foreign)| !agrees(foreign))
    }

    pub fn has_foreign_copy(&self, key: &str, entry: &Entry) -> bool {
        self.foreign.iter().any(|(own, foreign)| &**own == key && foreign.fingerprint == entry.fingerprint)
    }

    pub fn has_different_foreign(&self, entry: &Entry) -> bool {
        self.foreign.iter().any(|(_, foreign)| foreign.terms != entry.terms)
    }

    /// For a shared principal: the best claim's username, and the groups of all that stand.
    pub fn united(&self, grant: &Grant, policy: &Policy) -> Entry {
        let standing: Vec<_> = self
            .claims
            .iter()
            .filter(|claim| !self.verdict(claim, policy).is_some_and(|finding| finding.is_error()))
            .collect();
        let username =
            standing.iter().map(|claim| claim.username()).find(|username| !username.is_empty()).unwrap_or_default();
        let groups: BTreeSet<_> =
            standing.iter().filter_map(|claim| claim.entry.grant.as_ref()).flat_map(|grant| &grant.groups).collect();
        Grant { username: username.into(), groups: groups.into_iter().cloned().collect(), ..grant.clone() }.into_entry()
    }
}
