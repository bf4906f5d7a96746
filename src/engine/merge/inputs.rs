//! What every stage of one merge reads, and none changes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::access::Policy;
use crate::engine::effective::EksFacts;
use crate::engine::model::{EksView, HeldEntry, KeyRules, KnownRoles, MergeTarget, Snapshot};
use crate::engine::record::{EksRecord, KeyRecord, Mark, Record};
use crate::finding::Finding;
use crate::format::Merger;
use crate::k8s::{Object, Place};

pub struct Inputs<'a> {
    pub snapshot: &'a Snapshot,
    pub target: &'a MergeTarget,
    /// The object that is merged into, if it exists.
    pub object: Option<&'a Object>,
    /// What was ours before this merge.
    pub record: &'a Record,
    pub record_origin: RecordOrigin,
    /// What `record` says about access entries.
    pub eks_record: &'a EksRecord,
    pub roles: KnownRoles<'a>,
    /// The mark that the object has now.
    pub mark: Option<&'a Mark>,
    pub action: Action,
    pub scope: Scope,
}

impl<'a> Inputs<'a> {
    pub fn policy(&self) -> &'a Policy {
        &self.target.rules.policy
    }

    pub fn is_secret(&self) -> bool {
        self.record.target.kind.is_secret()
    }

    /// The place of one key of the object.
    pub fn place(&self, key: &str) -> Place {
        self.record.target.place().key(key)
    }

    /// Absent if this MergeTarget has nothing to do with access entries, or EKS is not called.
    pub fn eks(&self) -> Option<&'a EksView> {
        self.policy().access_entries.and(self.snapshot.eks.as_ref())
    }

    pub fn eks_facts(&self) -> EksFacts<'a> {
        EksFacts::new(self.eks(), Some(self.eks_record))
    }

    /// Whether the cluster is known to have stopped reading aws-auth.
    pub fn is_api_only(&self) -> bool {
        self.eks_facts().is_api_only
    }

    /// Whether we may write to an access entry. Under `Observe` the tag is not enough: the record must say that we made it.
    pub fn may_change(&self, held: &HeldEntry) -> bool {
        held.is_ours && (self.policy().writes_access_entries() || self.eks_record.owned.contains_key(&held.identity))
    }

    /// Whether a principal's mapping lives on in its access entry, although aws-auth lacks it.
    pub fn is_only_in_eks(&self, identity: &str) -> bool {
        let is_gone = |view: &EksView| {
            let may_have_one = view.principals.get(identity).is_some_and(|own| own.has_entry() || own.is_unsettled);
            view.is_listed && !may_have_one
        };
        self.eks_record.is_only_in_eks(identity) && !self.eks().is_some_and(is_gone)
    }
}

/// What is to be done with the target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Merge,
    /// Take our content out, because the MergeTarget is deleted or names another object.
    Revoke,
    /// Let go of the target and change no data. What is ours in it waits for the next MergeTarget.
    Orphan,
}

/// How much of a merge is to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everything,
    Revocations,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordOrigin {
    /// A record, a mark or cmmc's status says what is ours.
    Known,
    /// Nothing has been merged into the target before.
    New,
    /// cmmc's status will say what is ours, once the target can be parsed.
    AwaitingTakeover,
    /// Something has been merged into the target before, and nothing says what.
    Lost,
}

/// One key of the target within a merge.
pub struct GatheredKey<'a> {
    pub name: Arc<str>,
    /// Absent if the key is being given up.
    pub rules: Option<&'a KeyRules>,
    pub merger: Merger,
    pub record: Cow<'a, KeyRecord>,
    /// Its text in the target now.
    pub present: Option<&'a Arc<str>>,
    /// Nothing may be written to it, for a reason that is among the merge's blockers.
    pub is_frozen: bool,
    /// Where its fragments are among those of the merge.
    pub range: Range<usize>,
}

impl GatheredKey<'_> {
    /// What a merged text breaks as a whole.
    pub fn whole_faults(&self, inputs: &Inputs<'_>, text: &str) -> Vec<Finding> {
        let findings = self.rules.map(|rules| rules.check_whole(text)).unwrap_or_default();
        findings.into_iter().map(|finding| finding.at(&inputs.place(&self.name))).collect()
    }
}
