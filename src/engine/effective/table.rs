//! Looks a principal up as the cluster does: in its access entry first, and then in aws-auth if that is still read.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::access::{Access, Doubt, Source};
use crate::access::Policy;
use crate::engine::model::{EksView, HeldEntry, IamStatus, PrincipalView, RoleFault};
use crate::engine::record::EksRecord;
use crate::format::{Entry, Table};

/// What is known of EKS. The default is for a cluster in which EKS is not called.
#[derive(Clone, Copy, Default)]
pub struct EksFacts<'a> {
    pub view: Option<&'a EksView>,
    /// The cluster is known to have stopped reading aws-auth.
    pub is_api_only: bool,
}

impl<'a> EksFacts<'a> {
    /// The record counts only until EKS has answered, since it may have been written while another cluster was named.
    pub fn new(view: Option<&'a EksView>, record: Option<&EksRecord>) -> Self {
        let has_answered = view.is_some_and(|view| view.is_listed && !view.is_updating());
        let is_recorded = !has_answered && record.is_some_and(|record| record.api_only);
        Self { view, is_api_only: is_recorded || view.is_some_and(EksView::is_api_only) }
    }

    pub fn principal(&self, identity: &str) -> Option<&'a PrincipalView> {
        self.view?.principals.get(identity).map(|principal| &**principal)
    }

    /// Whether there may be access entries that the table lacks.
    pub fn is_incomplete(&self) -> bool {
        self.view.is_some_and(|view| !view.is_complete())
    }

    fn doubt(&self, identity: &str) -> Option<Doubt> {
        let view = self.view?;
        let unknown = PrincipalView::default();
        let principal = self.principal(identity).unwrap_or(&unknown);
        match principal.iam {
            IamStatus::Fault(RoleFault::Missing) => Some(Doubt::Gone),
            _ if principal.is_unsettled => Some(Doubt::JustWritten),
            _ if !view.knows(identity) || view.failure.is_some() => Some(Doubt::EksUnread),
            // A role that was made again exists, and so logs in through aws-auth.
            IamStatus::Sound | IamStatus::Fault(RoleFault::Recreated) => None,
            IamStatus::Unasked => Some(Doubt::IamUnasked),
            IamStatus::OtherAccount => Some(Doubt::OtherAccount),
            IamStatus::Failed(_) => Some(Doubt::IamFailed),
        }
    }
}

/// Where a merge is heading with the access entries that have our tag.
#[derive(Clone, Default)]
pub struct Outlook {
    /// The mappings that they are to hold.
    pub goals: Table,
    /// The principals whose entries stay as they are, such as orphans. Any other without a goal is to go.
    pub kept: HashSet<Arc<str>>,
}

#[derive(Clone, Copy)]
pub struct AccessTable<'a> {
    /// What aws-auth says.
    text: &'a Table,
    pub eks: EksFacts<'a>,
    outlook: Option<&'a Outlook>,
}

impl<'a> AccessTable<'a> {
    /// With the access entries as they are now.
    pub fn new(text: &'a Table, eks: EksFacts<'a>) -> Self {
        Self { text, eks, outlook: None }
    }

    /// With the access entries as they will be once every call is made.
    pub fn planned(text: &'a Table, eks: EksFacts<'a>, outlook: Option<&'a Outlook>) -> Self {
        Self { text, eks, outlook }
    }

    pub fn get(&self, identity: &str) -> Option<Access<'a>> {
        let principal = self.eks.principal(identity);
        let source = self.source(identity, principal)?;
        Some(Access { doubt: self.eks.doubt(identity), principal, ..unjudged(source)? })
    }

    fn source(&self, identity: &str, principal: Option<&'a PrincipalView>) -> Option<Source<'a>> {
        if let Some(held) = principal.and_then(PrincipalView::working).filter(|held| self.keeps(held)) {
            return Some(Source::AccessEntry(held));
        }
        // An entry that has outlived its role is not repaired unasked.
        let has_dead_entry = principal.is_some_and(|own| own.role_fault().is_some() && own.has_entry());
        if let Some(goal) = self.outlook.and_then(|outlook| outlook.goals.get(identity)).filter(|_| !has_dead_entry) {
            return Some(Source::Planned(goal));
        }
        if self.eks.is_api_only {
            return None;
        }
        self.text.get(identity).map(Source::AwsAuth)
    }

    fn keeps(&self, held: &HeldEntry) -> bool {
        !held.is_ours || self.outlook.is_none_or(|outlook| outlook.kept.contains(&held.identity))
    }

    pub fn is_admin(&self, identity: &str) -> bool {
        self.get(identity).is_some_and(|access| access.is_admin())
    }

    /// By identity. `test` should look only at the identity and the grant.
    pub fn matching(&self, test: impl Fn(&Access<'a>) -> bool) -> Vec<Access<'a>> {
        let in_text = self.text.entries().map(Source::AwsAuth);
        let principals = self.eks.view.into_iter().flat_map(|view| view.principals.values());
        let held = principals.filter_map(|principal| principal.working()).map(Source::AccessEntry);
        let goals = self.outlook.into_iter().flat_map(|outlook| outlook.goals.entries()).map(Source::Planned);

        // Few pass the test, so only those are looked up in both stores.
        let mut candidates = BTreeSet::new();
        for candidate in in_text.chain(held).chain(goals).filter_map(unjudged) {
            if test(&candidate) {
                candidates.insert(candidate.identity);
            }
        }
        candidates.into_iter().filter_map(|identity| self.get(identity)).filter(test).collect()
    }

    pub fn all(&self) -> Vec<Access<'a>> {
        self.matching(|_| true)
    }

    /// The admins who can be relied on against a lock-out. One who is denied is about to be removed, and one whose
    /// role was made again may be somebody else.
    pub fn admins(&self, policy: &Policy) -> Vec<Access<'a>> {
        let mut admins = self.matching(|access| access.grant.is_for_admins());
        admins.retain(|admin| admin.principal.is_none_or(|own| own.role_fault().is_none()) && !policy.denies(admin));
        admins
    }

    /// Each principal's access as if it were an entry of aws-auth.
    pub fn to_entries(self) -> Table {
        let entry = |access: Access<'_>| match access.source {
            Source::AwsAuth(entry) | Source::Planned(entry) => entry.clone(),
            Source::AccessEntry(held) => Arc::new(held.grant.clone().into_entry()),
        };
        let entries: Vec<Arc<Entry>> = self.all().into_iter().map(entry).collect();
        Table::new(&entries)
    }
}

/// Only what the source itself says.
fn unjudged(source: Source<'_>) -> Option<Access<'_>> {
    let (identity, grant) = match source {
        Source::AwsAuth(entry) | Source::Planned(entry) => (&entry.identity, entry.grant.as_ref()?),
        Source::AccessEntry(held) => (&held.identity, &held.grant),
    };
    Some(Access { identity, grant, source, doubt: None, principal: None })
}
