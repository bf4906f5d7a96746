//! All that is to be done for one principal, and what the audit trail says once it is.

use std::sync::Arc;

use super::goals::Goals;
use crate::access::{Grant, admin_policy};
use crate::engine::merge::Inputs;
use crate::engine::model::{Call, CallRefusal, EntryNames, HeldEntry, IamStatus, PrincipalView};
use crate::engine::record::{Cause, FragmentId};
use crate::engine::stores::audit::Change;
use crate::finding::Finding;
use crate::format::Fingerprint;

/// In the order in which tasks are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Denial,
    Revocation,
    /// An entry without its admin policy overrides aws-auth with less, so it is finished before another is begun.
    HalfMade,
    Grant,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub identity: Arc<str>,
    pub arn: String,
    /// What the view said when the task was planned. The task is void once it says anything else.
    pub basis: Arc<PrincipalView>,
    /// The entry that the calls are for, unless it is to be created.
    pub held: Option<Arc<HeldEntry>>,
    /// In order. Without any, the entry is only to be read.
    pub calls: Vec<Call>,
    pub urgency: Urgency,
    /// Somebody is cut off by the calls unless the cluster still reads aws-auth, so that is asked just before.
    pub needs_aws_auth: bool,
    /// The mapping is vital and aws-auth is being left. An entry that EKS has only just made is known to work.
    pub confirms_entry: bool,
    /// To be said when the calls are made, because they leave only admins who could not be checked.
    pub caution: Option<Finding>,
    pub goal: Option<Fingerprint>,
    pub cause: Cause,
    pub fragment: Option<FragmentId>,
    pub user: Option<String>,
    /// What the fragment gives as its reason.
    pub reason: Option<String>,
}

impl Task {
    pub fn takes_away(&self) -> bool {
        self.urgency <= Urgency::Revocation
    }

    /// Takes into the view a call that EKS has answered, and that has left the entry for `arn` as `after`.
    pub fn answered(&self, principal: &mut PrincipalView, arn: &str, call: &Call, after: Option<&HeldEntry>) {
        principal.is_unsettled = true;
        principal.failure = None;
        principal.set(arn, after.cloned());
        principal.written.insert(arn.to_owned(), after.cloned());
        // EKS makes an entry only for a role or user that exists.
        if matches!(call, Call::Create(_)) {
            principal.iam = IamStatus::Sound;
            principal.is_fresh = self.confirms_entry;
        }
    }

    /// Takes into the view a call that got no answer. It may have had its effect, and show in reads only later.
    pub fn unanswered(principal: &mut PrincipalView, arn: &str, call: &Call, before: Option<HeldEntry>) {
        let after = match call {
            Call::Create(names) => Some(HeldEntry { is_ours: true, ..HeldEntry::new(arn, names) }),
            _ => before.and_then(|before| before.after(call)),
        };
        principal.is_unsettled = true;
        principal.written.insert(arn.to_owned(), after);
        principal.unread.insert(arn.to_owned());
    }

    /// Forgets a refusal that this task has got past. Taking away in place of a refused grant does not.
    pub fn succeeded(&self, principal: &mut PrincipalView) {
        principal.refusal.take_if(|refusal| refusal.took_away || !self.takes_away());
    }

    /// What to remember when EKS says no to `call`, which was made on the entry as `held`.
    pub fn refused(&self, call: &Call, held: Option<&HeldEntry>, why: String, is_forbidden: bool) -> CallRefusal {
        let took_away = match call {
            Call::Disassociate(_) | Call::Delete | Call::Untag => true,
            // After an update that also gives, the part that takes away is tried alone.
            Call::Update(names) => held.is_some_and(|held| {
                let keeps_username = names.username.is_empty() || held.has_username(&names.username);
                keeps_username && names.groups.is_subset(&EntryNames::of(&held.grant).groups)
            }),
            Call::Create(_) | Call::Associate | Call::Tag => false,
        };
        CallRefusal { goal: self.goal, why, took_away, is_forbidden, is_due: false }
    }

    /// Empty for the key's starting content, and for an entry whose fragment is not known.
    pub fn namespace(&self) -> &str {
        self.fragment.as_ref().map_or("", |id| &id.object.name.namespace)
    }

    /// What has changed if the calls have left the entry as `after`.
    pub fn change(&self, after: Option<&HeldEntry>) -> Change {
        Change {
            principal: after.map_or(&self.arn, |held| &held.arn).clone(),
            after: after.map(|held| held.grant.clone()),
            cause: self.cause,
            fragment: self.fragment.clone().filter(FragmentId::is_object),
            user: self.user.clone(),
            reason: self.reason.clone(),
        }
    }

    /// Fills in who is responsible.
    pub(super) fn explained(mut self, inputs: &Inputs<'_>, goals: &Goals<'_>) -> Self {
        self.fragment = goals.fragment_of(&self.identity).cloned();
        let Some(goal) = goals.granted(&self.identity) else {
            if self.urgency == Urgency::Denial {
                self.cause = Cause::Denied;
                return self;
            }
            self.cause = Cause::Removed;
            return self.with_reason(goals);
        };

        let recorded = inputs.eks_record.owned.get(&self.identity).and_then(|owned| owned.held);
        let is_in_text = goals.text_now(&self.identity).is_some_and(|text| text.gives_the_same(goal.grant));
        let changes_store = self.held.is_none() || !goal.is_wanted;
        if goal.is_wanted && recorded == Some(goal.entry.fingerprint) {
            self.cause = Cause::Restored;
            return self;
        }
        if is_in_text && changes_store {
            self.cause = Cause::Moved;
            return self;
        }
        self.cause = Cause::Fragment;
        self.with_reason(goals)
    }

    /// Names the change that the entry is to follow, if it is known, and the user behind it.
    fn with_reason(mut self, goals: &Goals<'_>) -> Self {
        if let Some(reason) = goals.reason_for(&self.identity) {
            self.fragment = Some(reason.fragment.clone());
            self.cause = reason.cause;
        }

        let is_edited = self.cause == Cause::Fragment;
        let fragment = self.fragment.as_ref().and_then(|id| goals.fragment(id));
        let edited = fragment.filter(|_| is_edited);
        self.reason = fragment.and_then(|fragment| fragment.reason()).map(str::to_owned);
        self.user = edited.and_then(|fragment| fragment.changed_by()).map(str::to_owned);
        self
    }
}

pub fn calls_to_create(grant: &Grant) -> Vec<Call> {
    let mut calls = vec![Call::Create(EntryNames::of(grant))];
    if grant.is_for_admins() {
        calls.push(Call::Associate);
    }
    calls
}

/// An entry is never deleted in order to change it.
pub fn calls_to_change(held: &HeldEntry, grant: &Grant) -> Vec<Call> {
    let mut calls = surplus_policies(held, grant.is_for_admins());
    let names = EntryNames::of(grant);
    if names.groups != EntryNames::of(&held.grant).groups || !held.has_username(&names.username) {
        calls.push(Call::Update(names));
    }
    if grant.is_for_admins() && !held.is_admin() {
        calls.push(Call::Associate);
    }
    calls
}

/// Takes away what `grant` does not give, and adds nothing. Without a grant, the entry is left giving nothing.
pub fn calls_to_narrow(held: &HeldEntry, grant: Option<&Grant>) -> Vec<Call> {
    let mut calls = surplus_policies(held, grant.is_some_and(Grant::is_for_admins));
    let present = EntryNames::of(&held.grant);
    let mut names = EntryNames::default();
    if let Some(grant) = grant {
        names = present.clone();
        names.groups.retain(|group| grant.has_group(group));
    }
    if names != present {
        calls.push(Call::Update(names));
    }
    calls
}

fn surplus_policies(held: &HeldEntry, stays_admin: bool) -> Vec<Call> {
    let mut policies = held.other_policies.clone();
    if held.is_admin() && !stays_admin {
        policies.insert(0, admin_policy(&held.arn));
    }
    policies.into_iter().map(Call::Disassociate).collect()
}
