//! What is known of a cluster's access entries. EKS has no watch, so the view is pieced together from lists,
//! reads and the answers to our own calls, and it says which of its parts are in doubt.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;

use super::held_entry::HeldEntry;
use crate::access::arn;
use crate::format::Fingerprint;

/// Where a cluster looks a caller up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authentication {
    ConfigMap,
    /// An access entry overrides aws-auth.
    Both,
    Api,
}

#[derive(Clone, Default)]
pub struct EksView {
    /// Absent until the cluster has been described.
    pub authentication: Option<Authentication>,
    /// Every principal that has an entry is among `principals`.
    pub is_listed: bool,
    /// Why the last list failed.
    pub failure: Option<String>,
    /// Some work has waited for too long.
    pub is_behind: bool,
    /// By identity.
    pub principals: OrdMap<Arc<str>, Arc<PrincipalView>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PrincipalView {
    /// There can be several if a role was made again under another path.
    pub entries: Vec<Arc<HeldEntry>>,
    /// The ARNs whose entries have to be read before anything is done to them.
    pub unread: BTreeSet<String>,
    /// We have just written to it. A read could still show the old state, and logins could still get it.
    pub is_unsettled: bool,
    /// Why the last call for it got no usable answer.
    pub failure: Option<String>,
    pub refusal: Option<CallRefusal>,
    pub role_fault: Option<RoleFault>,
}

/// EKS said no, and would again.
#[derive(Clone, Debug, PartialEq)]
pub struct CallRefusal {
    /// The mapping that the call was to bring about. A refusal does not hold for another.
    pub goal: Option<Fingerprint>,
    pub why: String,
    pub took_away: bool,
    /// Our own IAM role lacks a right, which is no fault of the fragment's.
    pub is_forbidden: bool,
    /// It is time to try again.
    pub is_due: bool,
}

/// EKS knows a role by a hidden ID, so an entry that has outlived its role lets nobody in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleFault {
    Missing,
    Recreated,
}

impl RoleFault {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Missing => "the role no longer exists",
            Self::Recreated => {
                "the role was made again after its access entry, which therefore lets nobody in; if the new role is to be trusted, have that entry deleted"
            }
        }
    }
}

impl PrincipalView {
    pub fn foreign(&self) -> Option<&Arc<HeldEntry>> {
        self.entries.iter().find(|entry| !entry.is_ours)
    }

    pub fn ours(&self) -> Option<&Arc<HeldEntry>> {
        self.entries.iter().filter(|entry| entry.is_ours).max_by_key(|entry| entry.created)
    }

    /// The entry that a caller meets.
    pub fn working(&self) -> Option<&Arc<HeldEntry>> {
        self.entries.iter().max_by_key(|entry| entry.created).filter(|_| self.role_fault.is_none())
    }

    /// Whether logins can be relied on to meet [`Self::working`].
    pub fn is_certain(&self) -> bool {
        self.unread.is_empty() && !self.is_unsettled
    }

    /// Takes what EKS holds for one ARN.
    pub fn set(&mut self, arn: &str, entry: Option<HeldEntry>) {
        self.unread.remove(arn);
        self.entries.retain(|own| own.arn != arn);
        self.entries.extend(entry.map(Arc::new));
        self.entries.sort_by(|a, b| a.arn.cmp(&b.arn));
        if self.entries.is_empty() {
            self.role_fault = None;
        }
    }
}

impl EksView {
    /// Whether the cluster is seen to take no access entries.
    pub fn is_config_map_only(&self) -> bool {
        self.authentication == Some(Authentication::ConfigMap)
    }

    /// Whether the cluster is seen to have stopped reading aws-auth.
    pub fn is_api_only(&self) -> bool {
        self.authentication == Some(Authentication::Api)
    }

    /// Whether every entry has been read.
    pub fn is_complete(&self) -> bool {
        self.is_listed && self.principals.values().all(|principal| principal.unread.is_empty())
    }

    /// Whether it is known what entries a principal has.
    pub fn knows(&self, identity: &str) -> bool {
        self.is_listed && self.principals.get(identity).is_none_or(|principal| principal.unread.is_empty())
    }

    /// Changes what is known of the principal that `arn` names, and says whether that is news.
    pub fn change(&mut self, arn: &str, change: impl FnOnce(&mut PrincipalView)) -> bool {
        let identity: Arc<str> = arn::identity(arn).into();
        let old = self.principals.get(&identity).cloned().unwrap_or_default();
        let mut new = PrincipalView::clone(&old);
        change(&mut new);
        if new == *old {
            return false;
        }
        if new == PrincipalView::default() {
            self.principals.remove(&identity);
        } else {
            self.principals.insert(identity, Arc::new(new));
        }
        true
    }

    /// Takes a full list, but for the ARNs that it may be too old for. Says whether it is news.
    pub fn take_list(
        &mut self,
        authentication: Authentication,
        listed: &BTreeSet<String>,
        is_too_old: impl Fn(&str) -> bool,
    ) -> bool {
        let mut is_news = !self.is_listed || self.failure.is_some() || self.authentication != Some(authentication);
        self.authentication = Some(authentication);
        self.is_listed = true;
        self.failure = None;
        let known = self.arns();
        for arn in known.symmetric_difference(listed).filter(|arn| !is_too_old(arn)) {
            is_news |= self.change(arn, |principal| {
                if listed.contains(arn) {
                    principal.unread.insert(arn.clone());
                } else {
                    principal.set(arn, None);
                }
            });
        }
        is_news
    }

    /// The ARN of each entry that exists or may.
    pub fn arns(&self) -> BTreeSet<String> {
        let mut arns = BTreeSet::new();
        for principal in self.principals.values() {
            arns.extend(principal.entries.iter().map(|entry| entry.arn.clone()));
            arns.extend(principal.unread.iter().cloned());
        }
        arns
    }

    /// The view with which a new leader begins. Another replica has written since this one read, so the
    /// entries are kept only for verdicts.
    pub fn in_doubt(&self) -> Self {
        let mut doubted = Self { authentication: self.authentication, ..Self::default() };
        for (identity, known) in &self.principals {
            let unread = known.entries.iter().map(|entry| entry.arn.clone()).collect();
            if !known.entries.is_empty() {
                let principal = PrincipalView {
                    entries: known.entries.clone(),
                    unread,
                    role_fault: known.role_fault,
                    ..PrincipalView::default()
                };
                doubted.principals.insert(identity.clone(), Arc::new(principal));
            }
        }
        doubted
    }
}
