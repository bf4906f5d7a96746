//! What is known of one principal's access entries, and of its role or user in IAM.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::held_entry::HeldEntry;
use crate::format::Fingerprint;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PrincipalView {
    /// There can be several if a role was made again under another path.
    pub entries: Vec<Arc<HeldEntry>>,
    /// The ARNs whose entries have to be read before anything is done to them.
    pub unread: BTreeSet<String>,
    /// We have just written to it. A read could still show the old state, and logins could still get it.
    pub is_unsettled: bool,
    /// What our last write should have left for each ARN, until it is read back.
    pub written: BTreeMap<String, Option<HeldEntry>>,
    /// EKS and IAM were asked about it within the last few seconds, for a step that depends on it.
    pub is_fresh: bool,
    /// Why the last call for it got no usable answer.
    pub failure: Option<String>,
    pub refusal: Option<CallRefusal>,
    pub iam: IamStatus,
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

/// What IAM says when it is asked about a role or a user.
#[derive(Clone, Debug)]
pub enum IamAnswer {
    Found {
        /// With a role's path.
        arn: String,
        created: Timestamp,
    },
    Missing,
    /// Only the cluster's own account can be asked.
    OtherAccount,
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum IamStatus {
    #[default]
    Unasked,
    /// It exists and is no newer than its access entry. IAM has said so, or EKS has just made the entry.
    Sound,
    Fault(RoleFault),
    OtherAccount,
    Failed(String),
}

/// EKS knows a role or a user by a hidden ID, so an entry that has outlived it lets nobody in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleFault {
    Missing,
    Recreated,
}

impl RoleFault {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Missing => "the role or user no longer exists",
            Self::Recreated => {
                "the role or user was made again after its access entry, which therefore lets nobody in; if the new one is to be trusted, have that entry deleted"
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

    fn newest(&self) -> Option<&Arc<HeldEntry>> {
        self.entries.iter().max_by_key(|entry| entry.created)
    }

    /// The entry that a caller meets.
    pub fn working(&self) -> Option<&Arc<HeldEntry>> {
        self.newest().filter(|_| self.role_fault().is_none())
    }

    pub fn role_fault(&self) -> Option<RoleFault> {
        match self.iam {
            IamStatus::Fault(fault) => Some(fault),
            _ => None,
        }
    }

    pub fn is_gone(&self) -> bool {
        self.role_fault() == Some(RoleFault::Missing)
    }

    /// Whether it has an entry, read or not.
    pub fn has_entry(&self) -> bool {
        !self.entries.is_empty() || !self.unread.is_empty()
    }

    /// The ARN of each entry that exists or may.
    pub fn arns(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().map(|entry| &entry.arn).chain(&self.unread)
    }

    /// Whether logins can be relied on to meet [`Self::working`].
    pub fn is_certain(&self) -> bool {
        self.unread.is_empty() && !self.is_unsettled
    }

    /// Takes what EKS holds for one ARN.
    pub fn set(&mut self, arn: &str, entry: Option<HeldEntry>) {
        let earlier = self.newest().map(|newest| newest.entry_arn.clone());
        self.unread.remove(arn);
        self.entries.retain(|own| own.arn != arn);
        self.entries.extend(entry.map(Arc::new));
        self.entries.sort_by(|a, b| a.arn.cmp(&b.arn));
        // What IAM said was compared with another entry.
        if self.newest().map(|newest| &newest.entry_arn) != earlier.as_ref() {
            self.iam = IamStatus::Unasked;
            self.is_fresh = false;
        }
    }

    pub fn take_iam_answer(&mut self, answer: &IamAnswer) {
        self.iam = match answer {
            IamAnswer::Found { created, .. } if self.newest().is_some_and(|entry| entry.created < *created) => {
                IamStatus::Fault(RoleFault::Recreated)
            }
            IamAnswer::Found { .. } => IamStatus::Sound,
            IamAnswer::Missing => IamStatus::Fault(RoleFault::Missing),
            IamAnswer::OtherAccount => IamStatus::OtherAccount,
            // A fault does not mend itself while IAM is away.
            IamAnswer::Failed(_) if self.role_fault().is_some() => return,
            IamAnswer::Failed(why) => IamStatus::Failed(why.clone()),
        };
    }

    /// Whether what was last read differs from what we last wrote. The read may then simply have been too early.
    pub fn contradicts_our_write(&self) -> bool {
        self.written.keys().any(|arn| self.contradicts_our_write_to(arn))
    }

    fn contradicts_our_write_to(&self, arn: &str) -> bool {
        let Some(written) = self.written.get(arn) else { return false };
        match (written, self.entries.iter().find(|entry| entry.arn == arn)) {
            // Somebody else has been there.
            (_, Some(read)) if !read.is_ours => false,
            (Some(written), Some(read)) => !written.is_ours || !read.gives(&written.grant),
            (written, read) => written.is_some() != read.is_some(),
        }
    }

    /// A read that succeeds does not show that a write which failed has got through.
    pub fn take_read(&mut self, arn: &str, entry: Option<HeldEntry>) {
        self.set(arn, entry);
        if !self.contradicts_our_write() {
            self.failure = None;
        }
    }

    /// Takes the read that follows a write, and says whether it can be believed. One that contradicts the write
    /// is believed only once the write `has_had_time` to show.
    pub fn take_read_back(&mut self, arn: &str, entry: Option<HeldEntry>, has_had_time: bool) -> bool {
        self.take_read(arn, entry);
        if self.contradicts_our_write_to(arn) && !has_had_time {
            return false;
        }
        self.written.remove(arn);
        self.failure = None;
        true
    }
}
