//! One principal, one mapping: who wins when several writers map the same identity.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::access_entries::{AccessEntryState, OtherEntry};
use super::claim::Claim;
use crate::access::{Grant, Policy, name_not_for_tenants, why_inexpressible};
use crate::engine::decide::additions;
use crate::engine::fragment::FragmentOrigin;
use crate::finding::{Code, Finding, cut, quote};
use crate::format::Entry;

/// By identity.
pub type ClaimsByIdentity = HashMap<Arc<str>, Claims>;

/// All that want to map one principal.
#[derive(Clone, Default)]
pub struct Claims {
    /// Other writers' entries, each with its key, in the target's order.
    pub foreign: Vec<(Arc<str>, Arc<Entry>)>,
    /// The fragments' claims, best first.
    pub ranked: Vec<Claim>,
    pub access_entry: AccessEntryState,
    /// The claim that expiring ones add to. It is looked for only if there are any.
    pub(super) mapping: Option<Box<Claim>>,
}

/// Whether a claim with this verdict stays out of the target.
pub fn leaves_out(verdict: &Finding) -> bool {
    verdict.is_error() || verdict.code == Code::Waiting
}

/// The warning for a shared principal that these claims map, if none of them is trusted.
pub fn shared_without_owner<'a>(entry: &Entry, authors: impl Iterator<Item = &'a FragmentOrigin>) -> Option<Finding> {
    let mut tenants = BTreeSet::new();
    for origin in authors {
        tenants.insert(&**origin.tenant()?);
    }
    if tenants.is_empty() {
        return None;
    }
    let message = format!(
        "{} is in sharedArns and no trusted fragment maps it, so it has no username and keeps the groups from {}; to end its access, list it in deniedArns",
        quote(entry.label()),
        cut(&Vec::from_iter(tenants).join(", "), 300)
    );
    Some(Finding::warning(Code::SharedUnowned, message))
}

impl Claims {
    pub fn sort(&mut self) {
        self.ranked.sort_by(|a, b| a.rank().cmp(&b.rank()));
    }

    /// Chooses the mapping, and puts the claims that add to it last. Call it once all else is filled in.
    pub(super) fn find_additions(&mut self, policy: &Policy) {
        if self.ranked.iter().all(|claim| claim.timed.is_none() && !claim.adds) {
            return;
        }
        self.ranked.iter_mut().for_each(|claim| claim.adds = false);
        self.sort();
        let can_map = |claim: &&Claim| !claim.only_adds() && !self.is_beaten_from_outside(claim, policy);
        let best = self.ranked.iter().find(can_map);
        let lasting = self.ranked.iter().filter(|claim| claim.timed.is_none()).find(can_map);
        let mapping = lasting.filter(|lasting| best.is_some_and(|best| best.may_add_to(lasting))).or(best);
        self.mapping = mapping.cloned().map(Box::new);

        let adding: Vec<_> = self.ranked.iter().map(|claim| self.is_addition(claim)).collect();
        self.ranked.iter_mut().zip(adding).for_each(|(claim, adds)| claim.adds = adds);
        self.sort();
    }

    /// The claims as they would be with a request's in the place of its fragment's present ones.
    pub fn with(&self, claim: &Claim, policy: &Policy) -> Cow<'_, Self> {
        if claim.timed.is_none() && self.ranked.iter().all(|other| other.timed.is_none()) {
            return Cow::Borrowed(self);
        }
        let mut claims = self.clone();
        claims.ranked.retain(|other| !other.origin.is(&claim.origin));
        claims.ranked.push(claim.clone());
        claims.sort();
        claims.find_additions(policy);
        Cow::Owned(claims)
    }

    /// Whether a claim either adds to the mapping or gives nothing. An expiring one never waits behind a permanent one.
    pub fn is_addition(&self, claim: &Claim) -> bool {
        if claim.timed.is_none() || claim.only_adds() {
            return claim.only_adds();
        }
        let Some(mapping) = &self.mapping else { return false };
        claim.may_add_to(mapping) || mapping.timed.is_none()
    }

    /// Whether `entry` is the mapping with all that is added to it.
    pub fn are_united_in(&self, entry: &Entry) -> bool {
        let (Some(mapping), Some(grant)) =
            (self.mapping.as_ref().and_then(|own| own.entry.grant.as_ref()), &entry.grant)
        else {
            return false;
        };
        let additions = self.ranked.iter().filter(|claim| claim.adds && claim.is_granted());
        mapping.united_with(additions.filter_map(|claim| claim.entry.grant.as_ref())).gives_the_same(grant)
    }

    /// Whether the principal goes to a tenant's fragment that had nothing to do with it until now.
    pub fn go_to_a_stranger(&self) -> bool {
        self.foreign.is_empty() && self.ranked.first().is_some_and(|best| !best.adds && best.is_a_strangers())
    }

    /// Whether an access entry can say what `entry`, which the live claims give, says.
    pub fn can_express(&self, entry: &Entry) -> bool {
        let tenants = self.ranked.iter().filter(|claim| claim.is_live && !claim.origin.trusted);
        let has_reserved_name =
            tenants.filter_map(|claim| claim.entry.grant.as_ref()).any(|grant| name_not_for_tenants(grant).is_some());
        let Some(grant) = &entry.grant else { return false };
        !has_reserved_name && why_inexpressible(grant, self.arn_with_path()).is_none()
    }

    /// The role's ARN with its path, if the best live fragment gives one. Any other's path could be wrong, and so
    /// cost the principal its access entry.
    pub fn arn_with_path(&self) -> Option<&str> {
        let best = &self.ranked.iter().find(|claim| claim.is_live)?.origin;
        for claim in self.ranked.iter().filter(|claim| claim.is_live && claim.origin.is(best)) {
            let grant = claim.entry.grant.as_ref()?;
            // A fragment may list a role both with and without its path.
            let has_path = grant.arn.len() > claim.entry.identity.len();
            if let Some(arn) = grant.full_arn.as_deref().or(has_path.then_some(&grant.arn)) {
                return Some(arn);
            }
        }
        None
    }

    /// Whether the selected fragments ask for all that `grant` gives, whether or not they get it.
    pub fn ask_for(&self, grant: &Grant) -> bool {
        let selected = self.ranked.iter().filter(|claim| !claim.origin.orphan);
        let asked: Vec<_> = selected.filter_map(|claim| claim.entry.grant.as_ref()).collect();
        let has_username = asked.iter().any(|own| grant.username.is_empty() || own.username == grant.username);
        has_username && grant.groups.iter().all(|group| asked.iter().any(|own| own.has_group(group)))
    }

    /// Why `claim` is left out, or a warning if it repeats another writer's entry or gets no access entry.
    pub fn verdict(&self, claim: &Claim, policy: &Policy) -> Option<Finding> {
        let in_text = self.verdict_in_text(claim, policy);
        if in_text.as_ref().is_some_and(leaves_out) {
            return in_text;
        }
        self.access_entry.verdict(claim, self.is_addition(claim), policy).or(in_text)
    }

    fn verdict_in_text(&self, claim: &Claim, policy: &Policy) -> Option<Finding> {
        let who = || quote(claim.entry.label());
        let shared = policy.shares(&claim.entry);
        if self.is_addition(claim) {
            return self.verdict_on_addition(claim);
        }
        if self.loses_to_foreign(claim, shared) {
            return Some(Finding::error(
                Code::Conflict,
                format!(
                    "{} already has a different, foreign entry in the target, which wins; remove one of the two",
                    who()
                ),
            ));
        }
        // On a shared principal only usernames clash, so a claim without one clashes with none.
        let can_clash = !shared || !claim.username().is_empty();
        let above = self.ranked.iter().take_while(|other| can_clash && other.rank() < claim.rank());
        let mut ahead = above.filter(|other| {
            let yields = other.origin.is(&claim.origin) || claim.origin.takes_over_from(&other.origin);
            let gives_no_username = shared && other.username().is_empty();
            !yields && !gives_no_username && !self.is_beaten_from_outside(other, policy)
        });
        let differs = |other: &Claim| {
            if shared { other.username() != claim.username() } else { other.entry.terms != claim.entry.terms }
        };
        if let Some(winner) = ahead.next() {
            if differs(winner) {
                // Waiting is in vain if another namespace keeps the present mapping too.
                let keeper = ahead.find(|other| other.is_live && differs(other) && !claim.may_wait_for(other));
                let blocker = if claim.may_wait_for(winner) { keeper } else { Some(winner) };
                return Some(blocker.map_or_else(|| waiting(claim, winner), |blocker| conflict(claim, blocker)));
            }
            if !shared {
                return Some(repeated(claim, winner));
            }
        }
        let repeats = !claim.is_live
            && self.has_foreign_copy(&claim.origin.key, &claim.entry)
            && !policy.adopts(&claim.entry, claim.origin.namespace());
        repeats.then(|| repeats_foreign(claim))
    }

    fn verdict_on_addition(&self, claim: &Claim) -> Option<Finding> {
        if !self.foreign.is_empty() {
            return Some(additions::foreign_mapping(&claim.entry));
        }
        let Some(mapping) = self.mapping.as_deref().filter(|mapping| !mapping.is_leaving) else {
            return Some(additions::nothing_to_add_to(&claim.entry));
        };
        if claim.entry.terms == mapping.entry.terms {
            return Some(repeated(claim, mapping));
        }
        if claim.may_add_to(mapping) {
            return additions::vital_group(&claim.entry, &mapping.entry);
        }
        Some(claim.timed?.refusal(claim.party(), mapping.party()))
    }

    /// Whether a foreign entry or EKS keeps it out, whatever the other fragments claim.
    fn is_beaten_from_outside(&self, claim: &Claim, policy: &Policy) -> bool {
        self.loses_to_foreign(claim, policy.shares(&claim.entry))
            || self.access_entry.verdict(claim, false, policy).is_some_and(|finding| finding.is_error())
    }

    /// The live entry of another fragment that `claim` would push out.
    pub fn displaced_by(&self, claim: &Claim, policy: &Policy) -> Option<&Claim> {
        let stays = |other: &Claim| other.origin.is(&claim.origin) || other.may_add_to(claim);
        let other = self.ranked.iter().find(|other| other.is_live && !stays(other))?;
        (!self.is_addition(claim) && !policy.shares(&claim.entry) && other.entry.terms != claim.entry.terms)
            .then_some(other)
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
            *key == claim.origin.key && foreign.label().eq_ignore_ascii_case(claim.entry.label())
        });
        !counting.is_some_and(|(_, foreign)| agrees(foreign))
            && self.foreign.iter().any(|(_, foreign)| !agrees(foreign))
    }

    /// Whether another writer maps the principal, in either store.
    pub fn has_foreign(&self) -> bool {
        !self.foreign.is_empty() || matches!(self.access_entry.other, Some(OtherEntry::Foreign(_)))
    }

    pub fn has_foreign_copy(&self, key: &str, entry: &Entry) -> bool {
        self.foreign.iter().any(|(own, foreign)| &**own == key && foreign.fingerprint == entry.fingerprint)
    }

    pub fn has_different_foreign(&self, entry: &Entry) -> bool {
        self.foreign.iter().any(|(_, foreign)| foreign.terms != entry.terms)
    }

    /// What is written for a claim that several may add to. A shared principal gets the best claim's username and the
    /// groups of all that are accepted. Any other gets the groups of its accepted additions.
    pub fn united(&self, entry: &Arc<Entry>, policy: &Policy) -> Arc<Entry> {
        let Some(grant) = &entry.grant else { return entry.clone() };
        let is_shared = policy.shares(entry);
        let is_accepted = |claim: &&Claim| !self.verdict(claim, policy).is_some_and(|verdict| leaves_out(&verdict));
        let others = self.ranked.iter().filter(|claim| is_shared || claim.adds).filter(is_accepted);
        let others: Vec<_> = others.filter_map(|claim| claim.entry.grant.as_ref()).collect();

        let mut united = grant.united_with(others.iter().copied());
        if is_shared {
            let mut usernames = others.iter().map(|other| &other.username);
            united.username = usernames.find(|username| !username.is_empty()).cloned().unwrap_or_default();
        } else if united.gives_the_same(grant) {
            return entry.clone();
        }
        Arc::new(united.into_entry())
    }
}

fn repeated(claim: &Claim, other: &Claim) -> Finding {
    let message =
        format!("{} has the same entry in {}, and is written once", quote(claim.entry.label()), other.origin.label());
    Finding::warning(Code::Repeated, message)
}

fn conflict(claim: &Claim, winner: &Claim) -> Finding {
    let message = format!(
        "{} already has a different entry in {}; remove one of the two, or make them the same",
        quote(claim.entry.label()),
        winner.origin.label()
    );
    Finding::error(Code::Conflict, message)
}

fn repeats_foreign(claim: &Claim) -> Finding {
    let fix = match claim.entry.grant {
        Some(_) => "list it in adoptArns",
        None => "have that one removed from the target",
    };
    let message = format!(
        "{} repeats a foreign entry, which will outlast this fragment; {fix} to take it over",
        quote(claim.entry.label())
    );
    Finding::warning(Code::Repeated, message)
}

fn waiting(claim: &Claim, winner: &Claim) -> Finding {
    let message = format!(
        "{} already has a different entry in {}; this one waits, and takes over when that one is removed",
        quote(claim.entry.label()),
        winner.origin.label()
    );
    Finding::warning(Code::Waiting, message)
}
