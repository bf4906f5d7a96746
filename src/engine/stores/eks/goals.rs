//! What each principal is to have, and what aws-auth would give it without an access entry.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::access::{Grant, List};
use crate::engine::decide::{Fragment, position_of};
use crate::engine::effective::AccessTable;
use crate::engine::merge::{Desired, GatheredKey, Inputs, may_be_orphan};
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
    pub has_frozen_key: bool,
    reasons: HashMap<&'a str, Reason>,
    /// The principals to which the record says that a fragment gives something.
    recorded: HashSet<&'a str>,
}

impl<'a> Goals<'a> {
    pub fn new(inputs: &'a Inputs<'a>, keys: &[GatheredKey<'_>], desired: &'a Desired) -> Self {
        let contents = desired.fragments.iter().filter_map(|fragment| fragment.recorded.as_ref());
        let mut goals = Self {
            recorded: contents.flat_map(|content| &content.entries).map(|(entry, _)| &*entry.identity).collect(),
            inputs,
            desired,
            by_identity: BTreeMap::new(),
            has_frozen_key: keys.iter().any(|key| key.is_frozen && List::of_key(&key.name).is_some()),
            reasons: audit::reasons(desired),
        };
        for entry in desired.granted.entries() {
            if let Some(goal) = goals.goal_for(entry) {
                goals.by_identity.insert(&entry.identity, goal);
            }
        }
        goals
    }

    fn goal_for(&self, entry: &'a Arc<Entry>) -> Option<Goal<'a>> {
        let Desired { fragments, resolution, outlook, .. } = self.desired;
        let grant = entry.grant.as_ref()?;
        let claims = resolution.claims_by_identity.get(&entry.identity)?;
        let origin = &claims.ranked.iter().find(|claim| claim.is_live)?.origin;
        let position = position_of(fragments, &origin.key, &origin.id)?;
        let arn = claims.arn_with_path().unwrap_or(&grant.arn);
        let is_wanted = outlook.goals.get(&entry.identity).is_some();
        Some(Goal { entry, grant, arn, fragment: &fragments[position], position, is_wanted })
    }

    /// Who has what now.
    pub fn now(&self) -> AccessTable<'a> {
        AccessTable::new(&self.desired.resolution.before, self.inputs.eks_facts())
    }

    /// The same once aws-auth is written, and before any call is made.
    pub fn after_write(&self) -> AccessTable<'a> {
        AccessTable::new(&self.desired.resolution.after, self.inputs.eks_facts())
    }

    /// The same once everything is done.
    pub fn planned(&self) -> AccessTable<'a> {
        AccessTable::planned(&self.desired.complete_text, self.inputs.eks_facts(), Some(&self.desired.outlook))
    }

    pub fn all(&self) -> impl Iterator<Item = &Goal<'a>> {
        self.by_identity.values()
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

    /// Whether no fragment gave the principal anything until this merge.
    pub fn is_newly_granted(&self, identity: &str) -> bool {
        !self.recorded.contains(identity)
    }

    /// Why a principal's entry has to change. Where several fragments give it, any of them may be the reason.
    pub fn reason_for(&self, identity: &str) -> Option<&Reason> {
        let record = self.inputs.eks_record;
        let recorded = || record.owned.get(identity)?.reason.as_ref();
        self.reasons.get(identity).or_else(recorded).or(record.leaving_admins.get(identity))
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

    /// Whether an entry with our tag stays as it is, although it has no goal.
    pub fn is_left_as_it_is(&self, held: &HeldEntry) -> bool {
        self.desired.outlook.kept.contains(&held.identity)
    }

    pub fn is_orphan(&self, held: &HeldEntry) -> bool {
        self.is_left_as_it_is(held) && may_be_orphan(self.inputs, held)
    }

    /// What a principal gets from aws-auth now, if it has no access entry.
    pub fn text_now(&self, identity: &str) -> Option<&'a Grant> {
        self.desired.resolution.before.grant(identity).filter(|_| !self.inputs.is_api_only())
    }

    /// The same, once aws-auth is written.
    pub fn text_after(&self, identity: &str) -> Option<&'a Grant> {
        self.desired.resolution.after.grant(identity).filter(|_| !self.inputs.is_api_only())
    }

    /// Whether somebody would miss a principal's access, if its entry went and aws-auth were no longer read.
    pub fn depends_on_text(&self, held: &HeldEntry) -> bool {
        let Some(text) = self.text_after(&held.identity) else { return false };
        let is_claimed = self.desired.resolution.is_claimed(&held.identity);
        is_claimed || text.is_for_admins() || self.inputs.policy().protects(held)
    }

    /// Whether aws-auth already gives a principal what it should. Until then, deleting its access entry would
    /// bring an old mapping back, or leave a gap.
    pub fn text_is_ready(&self, identity: &str) -> bool {
        let due = self.desired.complete_text.grant(identity).filter(|_| !self.inputs.is_api_only());
        match (self.text_now(identity), due) {
            (Some(now), Some(due)) => now.gives_the_same(due),
            (now, due) => now.is_none() && due.is_none(),
        }
    }
}
