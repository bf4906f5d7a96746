//! Compares each principal's goal with its access entry, and decides what may be done about a difference now.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::goals::{Goal, Goals};
use super::task::{Task, Urgency, calls_to_change, calls_to_create, calls_to_narrow};
use super::vital::{self, ends_an_admin, harms_protected};
use crate::access::{STANDARD, arn};
use crate::engine::effective::{Successor, only_unchecked_admins};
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
    /// The admins among `waiting` who stay until another is known to work.
    pub leaving_admins: Vec<Arc<str>>,
    /// The ARN about which EKS and IAM have to be asked first.
    pub to_check: Option<String>,
    pub budget: AccessEntryBudget,
    /// Each with the position of its fragment.
    pub over_budget: Vec<(usize, Finding)>,
}

pub struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    goals: &'a Goals<'a>,
    view: &'a EksView,
    successor: Successor<'a>,
    /// An admin in aws-auth is getting its access entry. One at a time does.
    interrupts_an_admin: bool,
    work: Work,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: &'a Inputs<'a>, goals: &'a Goals<'a>, view: &'a EksView) -> Self {
        let successor = vital::successor(inputs, goals, view);
        Self { inputs, goals, view, successor, interrupts_an_admin: false, work: Work::default() }
    }

    pub fn plan(mut self) -> Work {
        let (goals, view) = (self.goals, self.view);
        if view.is_config_map_only() {
            return self.work;
        }
        if !view.is_listed {
            let all = goals.wanted().map(|goal| &goal.entry.identity).chain(self.inputs.eks_record.owned.keys());
            self.work.waiting = all.filter(|identity| self.differs_from_record(identity)).cloned().collect();
            return self.work;
        }

        for (identity, principal) in &view.principals {
            if principal.contradicts_our_write() && principal.refusal.is_none() {
                self.work.waiting.push(identity.clone());
            }
            if !principal.has_entry() {
                continue;
            }
            self.work.budget.spend(goals.get(identity).and_then(|goal| goal.fragment.origin.tenant()));
            match principal.unread.first() {
                Some(arn) => self.plan_read(identity, arn, principal),
                None => principal.entries.iter().for_each(|held| self.plan_entry(principal, held)),
            }
        }

        let mut missing: Vec<_> = goals.wanted().filter(|goal| !view.has_entry(&goal.entry.identity)).collect();
        missing.sort_by(|a, b| a.fragment.origin.seniority().cmp(&b.fragment.origin.seniority()));
        missing.into_iter().for_each(|goal| self.plan_creation(goal));
        self.work
    }

    /// Whether the entry, as it was last seen, is not what it should be.
    fn differs_from_record(&self, identity: &str) -> bool {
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
        } else if !self.differs_from_record(identity) {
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
        let mut task = self.task(goal.arn, principal, None, calls_to_create(goal.grant), Urgency::Grant);
        if self.is_refused(&task) {
            return;
        }

        // The entry overrides aws-auth, so it can take an admin's rights away.
        if ends_an_admin(self.goals, identity) {
            if self.waits_for_another_admin(identity) {
                return;
            }
            self.lean_on_successor(&mut task);
        } else if self.goals.now().is_admin(identity) {
            if self.interrupts_an_admin || !vital::may_interrupt(self.inputs, self.goals, identity) {
                self.work.waiting.push(identity.clone());
                return;
            }
            self.interrupts_an_admin = true;
        }
        let policy = self.inputs.policy();
        task.confirms_entry = policy.leaves_aws_auth() && (goal.grant.is_for_admins() || policy.protects(goal.entry));
        self.add(task);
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
        let falls_back = goal.is_none() && !is_spare && !is_denied && self.goals.depends_on_text(held);
        let may_delete = self.goals.text_is_ready(&held.identity) && !(falls_back && self.view.is_updating());
        let (calls, urgency) = match goal {
            Some(goal) => self.calls_to_change(principal, held, goal),
            None if is_spare || may_delete => (vec![Call::Delete], taking),
            None if !self.inputs.policy().writes_access_entries() => (Vec::new(), taking),
            // The entry overrides aws-auth, so emptying it revokes even while aws-auth cannot be written.
            None => (calls_to_narrow(held, self.goals.desired.complete_text.grant(&held.identity)), taking),
        };
        if calls.is_empty() {
            self.work.waiting.push(held.identity.clone());
            return;
        }
        let mut task = self.task(&held.arn, principal.clone(), Some(held), calls, urgency);
        task.needs_aws_auth = falls_back && may_delete;
        if !is_denied && !is_spare && ends_an_admin(self.goals, &held.identity) {
            self.lean_on_successor(&mut task);
        }
        self.add(task);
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
        let ends_an_admin = ends_an_admin(self.goals, &held.identity);
        let is_last_admin = ends_an_admin && matches!(self.successor, Successor::Nobody);
        if !is_last_admin && !harms_protected(self.inputs, self.goals, held) {
            return ends_an_admin && self.waits_for_another_admin(&held.identity);
        }
        if is_last_admin {
            self.successor = Successor::Awaited;
        }
        self.work.released.insert(held.identity.clone());
        // Under Observe it keeps its tag, and only leaves the record.
        if !self.inputs.policy().writes_access_entries() {
            return true;
        }
        // Once the tag is gone only the record shows that the entry was ours, so that has to be stored first.
        if self.inputs.eks_record.left_foreign.contains(&held.identity) {
            self.add(self.task(&held.arn, principal.clone(), Some(held), vec![Call::Untag], Urgency::Revocation));
        } else {
            self.work.waiting.push(held.identity.clone());
        }
        true
    }

    /// Whether an admin who is to go has to stay for now. If so, notes what for.
    fn waits_for_another_admin(&mut self, identity: &Arc<str>) -> bool {
        match self.successor {
            Successor::Stays(_) => return false,
            Successor::NeedsCheck(admin) => self.work.to_check = Some(admin.arn().to_owned()),
            Successor::Awaited | Successor::Nobody => {}
        }
        self.work.waiting.push(identity.clone());
        self.work.leaving_admins.push(identity.clone());
        true
    }

    /// Notes on a task that ends an admin what the one who stays depends on.
    fn lean_on_successor(&self, task: &mut Task) {
        if let Successor::Stays(admin) = self.successor {
            task.needs_aws_auth |= admin.in_aws_auth().is_some();
            task.caution = only_unchecked_admins(&[admin]);
        }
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

    fn add(&mut self, task: Task) {
        if !self.is_refused(&task) {
            self.work.tasks.push(task);
        }
    }

    /// Whether EKS has just refused the task. A refused grant never holds up a revocation.
    fn is_refused(&self, task: &Task) -> bool {
        let refusal = self.last_refusal(&task.basis, &task.identity);
        refusal.is_some_and(|refusal| !refusal.is_due && (refusal.took_away || !task.takes_away()))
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
            needs_aws_auth: false,
            confirms_entry: false,
            caution: None,
            cause: Cause::Fragment,
            fragment: None,
            user: None,
            reason: None,
        };
        task.explained(self.inputs, self.goals)
    }
}
