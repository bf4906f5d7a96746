//! Compares each principal's goal with its access entry, and decides what may be done about a difference now.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::goals::{Goal, Goals};
use super::task::{Task, Urgency, calls_to_change, calls_to_create, calls_to_narrow};
use super::vital::{Admins, harms_protected};
use crate::access::{Grant, STANDARD, arn};
use crate::engine::limits::AccessEntryBudget;
use crate::engine::merge::{Inputs, Scope};
use crate::engine::model::{Call, CallRefusal, EksView, EntryNames, HeldEntry, PrincipalView};
use crate::engine::record::Cause;
use crate::finding::Finding;

#[derive(Default)]
pub struct Work {
    pub tasks: Vec<Task>,
    /// The principals that differ from their goals, and for which something else has to happen first.
    pub waiting: Vec<Arc<str>>,
    /// The vital entries that are being left as foreign.
    pub released: BTreeSet<Arc<str>>,
    pub budget: AccessEntryBudget,
    /// Each with the position of its fragment.
    pub over_budget: Vec<(usize, Finding)>,
}

pub struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    goals: &'a Goals<'a>,
    view: &'a EksView,
    admins: Admins,
    work: Work,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: &'a Inputs<'a>, goals: &'a Goals<'a>, view: &'a EksView) -> Self {
        Self { inputs, goals, view, admins: Admins::find(goals, view), work: Work::default() }
    }

    pub fn plan(mut self) -> Work {
        let (goals, view) = (self.goals, self.view);
        if view.is_config_map_only() {
            return self.work;
        }
        if !view.is_listed {
            let all = goals.wanted().map(|goal| &goal.entry.identity).chain(self.inputs.eks_record.owned.keys());
            self.work.waiting = all.filter(|identity| self.differs_from_books(identity)).cloned().collect();
            return self.work;
        }

        let has_entry = |principal: &PrincipalView| !principal.entries.is_empty() || !principal.unread.is_empty();
        for (identity, principal) in view.principals.iter().filter(|(_, principal)| has_entry(principal)) {
            self.work.budget.spend(goals.get(identity).and_then(|goal| goal.fragment.origin.tenant()));
            match principal.unread.first() {
                Some(arn) => self.plan_read(identity, arn, principal),
                None => principal.entries.iter().for_each(|held| self.plan_entry(principal, held)),
            }
        }

        let lacks_entry =
            |goal: &&Goal<'_>| !view.principals.get(&goal.entry.identity).is_some_and(|own| has_entry(own));
        let mut missing: Vec<_> = goals.wanted().filter(lacks_entry).collect();
        missing.sort_by(|a, b| a.fragment.origin.seniority().cmp(&b.fragment.origin.seniority()));
        missing.into_iter().for_each(|goal| self.plan_creation(goal));
        self.work
    }

    /// Whether the entry, as it was last seen, is not what it should be.
    fn differs_from_books(&self, identity: &str) -> bool {
        let goal = self.goals.get(identity).map(|goal| goal.entry.fingerprint);
        match self.inputs.eks_record.owned.get(identity) {
            Some(owned) => goal.is_none() || owned.held != goal,
            None => goal.is_some(),
        }
    }

    /// An entry that is likely to need a change is read ahead of the rest.
    fn plan_read(&mut self, identity: &Arc<str>, arn: &str, principal: &Arc<PrincipalView>) {
        let is_denied = self.inputs.policy().denies(&HeldEntry::new(arn, &EntryNames::default()));
        let urgency = if is_denied {
            Urgency::Denial
        } else if !self.differs_from_books(identity) {
            return;
        } else if self.inputs.eks_record.owned.contains_key(identity) {
            Urgency::Revocation
        } else {
            Urgency::Grant
        };
        let task = self.task(arn, principal.clone(), None, Vec::new(), urgency);
        self.work.tasks.push(task);
    }

    fn plan_creation(&mut self, goal: &Goal<'_>) {
        let identity = &goal.entry.identity;
        let tenant = goal.fragment.origin.tenant();
        if let Some(refusal) = tenant.and_then(|namespace| self.work.budget.check(namespace, 1)) {
            self.work.over_budget.push((goal.position, refusal));
            return;
        }
        self.work.budget.spend(tenant);
        if !self.may_grant(identity) {
            self.work.waiting.push(identity.clone());
            return;
        }
        let principal = self.view.principals.get(identity).cloned().unwrap_or_default();
        self.add(self.task(goal.arn, principal, None, calls_to_create(goal.grant), Urgency::Grant));
    }

    fn plan_entry(&mut self, principal: &Arc<PrincipalView>, held: &Arc<HeldEntry>) {
        if !held.is_ours {
            return self.plan_adoption(principal, held);
        }
        if self.goals.is_left_as_it_is(held) {
            return;
        }
        let is_spare = principal.foreign().is_some() || principal.ours() != Some(held);
        let goal = self.goals.get(&held.identity).filter(|_| !is_spare);
        if goal.is_some_and(|goal| held.gives(goal.grant)) {
            return;
        }

        let is_denied = self.inputs.policy().denies(&**held);
        if !is_denied && !is_spare && self.spares(principal, held) {
            return;
        }
        let taking = if is_denied { Urgency::Denial } else { Urgency::Revocation };
        let (calls, urgency) = match goal {
            Some(goal) => self.calls_to_change(principal, held, goal),
            None if is_spare || self.goals.text_is_ready(&held.identity) => (vec![Call::Delete], taking),
            // The entry overrides aws-auth, so emptying it revokes even while aws-auth cannot be written.
            None => {
                let granted = self.goals.granted(&held.identity).map(|goal| goal.grant);
                (calls_to_narrow(held, granted.or(self.goals.text_after(&held.identity))), taking)
            }
        };
        if calls.is_empty() {
            self.work.waiting.push(held.identity.clone());
            return;
        }
        self.add(self.task(&held.arn, principal.clone(), Some(held), calls, urgency));
    }

    fn calls_to_change(&self, principal: &PrincipalView, held: &HeldEntry, goal: &Goal<'_>) -> (Vec<Call>, Urgency) {
        let narrowing = calls_to_narrow(held, Some(goal.grant));
        let is_half_made = goal.grant.is_for_admins() && !held.is_admin();
        let is_refused = self.last_refusal(principal, &held.identity).is_some_and(|refusal| !refusal.took_away);
        let text_has_goal = self.goals.text_now(&held.identity).is_some_and(|text| text.gives_the_same(goal.grant));
        if is_half_made && is_refused && text_has_goal {
            // Without the entry, aws-auth lets the admin in again.
            return (vec![Call::Delete], Urgency::Revocation);
        }
        if (is_refused && !narrowing.is_empty()) || !self.may_grant(&held.identity) {
            return (narrowing, Urgency::Revocation);
        }

        let is_renamed = !held.has_username(&goal.grant.username);
        let urgency = if !narrowing.is_empty() || (is_renamed && !is_refused) {
            Urgency::Revocation
        } else if is_half_made {
            Urgency::HalfMade
        } else {
            Urgency::Grant
        };
        (calls_to_change(held, goal.grant), urgency)
    }

    fn plan_adoption(&mut self, principal: &Arc<PrincipalView>, held: &Arc<HeldEntry>) {
        let Some(goal) = self.goals.get(&held.identity) else { return };
        let is_listed = self.inputs.policy().adopts(&**held, goal.fragment.origin.namespace());
        if !is_listed || held.kind != STANDARD || !held.gives(goal.grant) {
            return;
        }
        if self.may_grant(&held.identity) {
            self.add(self.task(&held.arn, principal.clone(), Some(held), vec![Call::Tag], Urgency::Grant));
        } else {
            self.work.waiting.push(held.identity.clone());
        }
    }

    /// Whether a vital entry is kept from its goal: for now, or for good as a foreign one.
    fn spares(&mut self, principal: &Arc<PrincipalView>, held: &Arc<HeldEntry>) -> bool {
        let after = self.goals.get(&held.identity).map(|goal| goal.grant).or(self.goals.text_after(&held.identity));
        let ends_an_admin =
            held.is_admin() && principal.role_fault.is_none() && !after.is_some_and(Grant::is_for_admins);
        let is_last_admin = ends_an_admin && self.admins == Admins::NoneLeft;
        if is_last_admin || harms_protected(self.inputs, self.goals, held) {
            if is_last_admin {
                self.admins = Admins::OneMayCome;
            }
            self.work.released.insert(held.identity.clone());
            self.add(self.task(&held.arn, principal.clone(), Some(held), vec![Call::Untag], Urgency::Revocation));
            return true;
        }
        let waits = ends_an_admin && self.admins == Admins::OneMayCome;
        if waits {
            self.work.waiting.push(held.identity.clone());
        }
        waits
    }

    /// Nothing is granted before the stored record names the principal, so that its revocation cannot be missed.
    fn may_grant(&self, identity: &str) -> bool {
        let Inputs { scope, eks_record, .. } = self.inputs;
        *scope == Scope::Everything && !self.goals.has_frozen_key && eks_record.owned.contains_key(identity)
    }

    fn last_refusal<'p>(&self, principal: &'p PrincipalView, identity: &str) -> Option<&'p CallRefusal> {
        let goal = self.goals.get(identity).map(|goal| goal.entry.fingerprint);
        principal.refusal.as_ref().filter(|refusal| refusal.goal == goal)
    }

    /// Adds a task unless EKS has just refused it. A refused grant never holds up a revocation.
    fn add(&mut self, task: Task) {
        let refusal = self.last_refusal(&task.basis, &task.identity);
        let is_refused = refusal.is_some_and(|refusal| !refusal.is_due && (refusal.took_away || !task.takes_away()));
        if !is_refused {
            self.work.tasks.push(task);
        }
    }

    fn task(
        &self,
        arn: &str,
        basis: Arc<PrincipalView>,
        held: Option<&Arc<HeldEntry>>,
        calls: Vec<Call>,
        urgency: Urgency,
    ) -> Task {
        let identity: Arc<str> = arn::identity(arn).into();
        let task = Task {
            goal: self.goals.get(&identity).map(|goal| goal.entry.fingerprint),
            identity,
            arn: arn.to_owned(),
            basis,
            held: held.cloned(),
            calls,
            urgency,
            cause: Cause::Fragment,
            fragment: None,
            user: None,
            expires: None,
        };
        task.explained(self.inputs, self.goals)
    }
}
