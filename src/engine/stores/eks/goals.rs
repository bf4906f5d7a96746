//! What each principal is to have, and what aws-auth would give it without an access entry.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::access::{Grant, List};
use crate::engine::decide::{Fragment, FragmentState, position_of};
use crate::engine::merge::{Action, Desired, GatheredKey, Inputs};
use crate::engine::model::HeldEntry;
use crate::engine::record::{FragmentId, Reason};
use crate::engine::stores::audit;
use crate::format::Entry;

pub struct Goal<'a> {
    pub entry: &'a Arc<Entry>,
    pub grant: &'a Grant,
    /// With the role's path, if a fragment gives one.
    pub arn: &'a str,
    /// The best of the fragments that give it, and its position.
    pub fragment: &'a Fragment,
    pub position: usize,
    /// An access entry of ours is to hold it. Otherwise it is only for aws-auth.
    pub is_wanted: bool,
}

pub struct Goals<'a> {
    inputs: &'a Inputs<'a>,
    pub desired: &'a Desired,
    by_identity: BTreeMap<&'a str, Goal<'a>>,
    /// The fragments whose key cannot be parsed, so that nobody knows what they give.
    frozen: HashSet<&'a FragmentId>,
    pub has_frozen_key: bool,
    reasons: HashMap<&'a str, Reason>,
}

impl<'a> Goals<'a> {
    pub fn new(inputs: &'a Inputs<'a>, keys: &[GatheredKey<'_>], desired: &'a Desired) -> Self {
        let mut goals = Self {
            inputs,
            desired,
            by_identity: BTreeMap::new(),
            frozen: HashSet::new(),
            has_frozen_key: false,
            reasons: audit::reasons(desired),
        };
        for key in keys.iter().filter(|key| key.is_frozen && List::of_key(&key.name).is_some()) {
            goals.has_frozen_key = true;
            let stays =
                |fragment: &&Fragment| fragment.state != FragmentState::Revoked && !fragment.outcome().is_expired();
            goals
                .frozen
                .extend(desired.fragments[key.range.clone()].iter().filter(stays).map(|fragment| &fragment.origin.id));
        }

        // A fragment may list a role both with and without its path.
        let with_path = desired.granted.iter().filter(|entry| entry.label().len() > entry.identity.len());
        let paths: HashMap<_, _> = with_path.map(|entry| (&*entry.identity, entry.label())).collect();
        for entry in &desired.granted {
            if let Some(goal) = goals.goal_for(entry, paths.get(&*entry.identity).copied()) {
                goals.by_identity.entry(&entry.identity).or_insert(goal);
            }
        }
        goals
    }

    fn goal_for(&self, entry: &'a Arc<Entry>, with_path: Option<&'a str>) -> Option<Goal<'a>> {
        let grant = entry.grant.as_ref().filter(|grant| grant.is_reachable())?;
        let claims = self.desired.resolution.claims_by_identity.get(&entry.identity)?;
        let live = || claims.ranked.iter().filter(|claim| claim.is_live);
        let origin = &live().next()?.origin;
        let position = position_of(&self.desired.fragments, &origin.key, &origin.id)?;
        let stripped = live().find_map(|claim| claim.entry.grant.as_ref()?.full_arn.as_deref());

        // With no aws-auth to go back to, the entries that we have are kept up whatever the spec says.
        let cannot_go_back = self.inputs.is_api_only() && self.inputs.eks_record.owned.contains_key(&entry.identity);
        let is_wanted = (self.inputs.policy().writes_access_entries() || cannot_go_back) && claims.can_express(entry);
        let arn = stripped.or(with_path).unwrap_or(&grant.arn);
        Some(Goal { entry, grant, arn, fragment: &self.desired.fragments[position], position, is_wanted })
    }

    /// Whether or not an access entry is to hold it.
    pub fn granted(&self, identity: &str) -> Option<&Goal<'a>> {
        self.by_identity.get(identity)
    }

    pub fn get(&self, identity: &str) -> Option<&Goal<'a>> {
        self.granted(identity).filter(|goal| goal.is_wanted)
    }

    pub fn wanted(&self) -> impl Iterator<Item = &Goal<'a>> {
        self.by_identity.values().filter(|goal| goal.is_wanted)
    }

    /// The fragment that gives a principal its mapping, or last did.
    pub fn fragment_of(&self, identity: &str) -> Option<&'a FragmentId> {
        let recorded = || self.inputs.eks_record.owned.get(identity).map(|owned| &owned.fragment);
        self.granted(identity).map(|goal| &goal.fragment.origin.id).or_else(recorded)
    }

    /// Why a principal's entry has to change. Where several fragments give it, any of them may be the reason.
    pub fn reason_for(&self, identity: &str) -> Option<&Reason> {
        let recorded = || self.inputs.eks_record.owned.get(identity)?.reason.as_ref();
        self.reasons.get(identity).or_else(recorded)
    }

    /// Absent once a fragment has gone and the record has let go of it.
    pub fn fragment(&self, id: &FragmentId) -> Option<&'a Fragment> {
        let fragments = &self.desired.fragments;
        let position = List::ALL.iter().find_map(|list| position_of(fragments, list.key(), id))?;
        Some(&fragments[position])
    }

    /// The fragments with a mapping that neither store gives.
    pub fn stranded(&self) -> impl Iterator<Item = &FragmentId> {
        let lacks_entry = |identity: &str| match self.inputs.eks() {
            Some(view) => {
                view.knows(identity) && view.principals.get(identity).is_none_or(|own| own.working().is_none())
            }
            None => !self.inputs.eks_record.is_only_in_eks(identity),
        };
        let stranded = self
            .by_identity
            .iter()
            .filter(move |(identity, _)| self.text_after(identity).is_none() && lacks_entry(identity));
        stranded.map(|(_, goal)| &goal.fragment.origin.id)
    }

    /// Whether an entry of ours stays as it is, although no mapping is granted for it.
    pub fn is_left_as_it_is(&self, held: &HeldEntry) -> bool {
        if self.granted(&held.identity).is_some() || self.inputs.policy().denies(held) {
            return false;
        }
        let is_frozen = self.fragment_of(&held.identity).is_some_and(|id| self.frozen.contains(id));
        is_frozen || self.is_orphan(held)
    }

    pub fn is_orphan(&self, held: &HeldEntry) -> bool {
        let is_ungranted = self.granted(&held.identity).is_none() && !self.inputs.policy().denies(held);
        is_ungranted && self.inputs.action == Action::Merge && self.inputs.eks_record.would_be_orphan(&held.identity)
    }

    /// What a principal gets from aws-auth now, if it has no access entry.
    pub fn text_now(&self, identity: &str) -> Option<&'a Grant> {
        self.desired.resolution.before.grant(identity).filter(|_| !self.inputs.is_api_only())
    }

    /// The same, once aws-auth is written.
    pub fn text_after(&self, identity: &str) -> Option<&'a Grant> {
        self.desired.resolution.after.grant(identity).filter(|_| !self.inputs.is_api_only())
    }

    /// Whether aws-auth already gives a principal what it should. Until then, deleting its access entry would
    /// bring an old mapping back, or leave a gap.
    pub fn text_is_ready(&self, identity: &str) -> bool {
        let granted = self.granted(identity).map(|goal| goal.grant).filter(|_| !self.inputs.is_api_only());
        match (self.text_now(identity), granted.or(self.text_after(identity))) {
            (Some(now), Some(due)) => now.gives_the_same(due),
            (now, due) => now.is_none() && due.is_none(),
        }
    }
}
