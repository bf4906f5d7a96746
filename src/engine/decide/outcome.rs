//! How it went for a fragment. The reply to a request, the status, Events, metrics and the commands all begin here.

use k8s_openapi::jiff::Timestamp;

use super::fragment::Fragment;
use crate::engine::fragment::FragmentOrigin;
use crate::engine::model::MergeTarget;
use crate::finding::{Code, Finding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing is wrong with it. It may still have warnings, and the write may still be on its way.
    Merged,
    /// Nothing is wrong with it, but some of it waits for something else to change.
    Waiting,
    /// Its present text is merged, but for the entries that its errors name.
    EntriesLeftOut,
    /// Errors keep its present text out, so what is live stays.
    HeldBack,
    /// It gives nothing, because it ended at this time.
    Expired(Timestamp),
}

impl Outcome {
    pub fn is_rejected(self) -> bool {
        matches!(self, Self::EntriesLeftOut | Self::HeldBack)
    }

    pub fn is_expired(self) -> bool {
        matches!(self, Self::Expired(_))
    }
}

impl Fragment {
    pub fn outcome(&self) -> Outcome {
        if let Some(end) = self.decision.expired_at() {
            return Outcome::Expired(end);
        }
        if self.unplaced_findings().any(Finding::is_error) {
            return if self.decision.holds_the_text() { Outcome::HeldBack } else { Outcome::EntriesLeftOut };
        }
        if self.unplaced_findings().any(is_a_wait) {
            return Outcome::Waiting;
        }
        Outcome::Merged
    }

    /// Every finding, with its place, in the order of the lines.
    pub fn findings(&self, target: &MergeTarget) -> Vec<Finding> {
        self.findings_where(target, |_| true)
    }

    pub fn errors(&self, target: &MergeTarget) -> Vec<Finding> {
        self.findings_where(target, Finding::is_error)
    }

    /// The findings that keep it from being merged as it is written.
    pub fn obstacles(&self, target: &MergeTarget) -> Vec<Finding> {
        self.findings_where(target, |finding| finding.is_error() || is_a_wait(finding))
    }

    /// Whether it is merged although the lists, the teams or the bindings object, or without an access entry.
    pub fn has_objections(&self) -> bool {
        self.unplaced_findings().any(is_objection)
    }

    pub fn objections(&self, target: &MergeTarget) -> Vec<Finding> {
        self.findings_where(target, is_objection)
    }

    /// The findings that name access which it no longer gives, and which stays all the same.
    pub fn access_that_stays(&self, target: &MergeTarget) -> Vec<Finding> {
        self.findings_where(target, |finding| finding.code == Code::LeftForeign)
    }

    fn unplaced_findings(&self) -> impl Iterator<Item = &Finding> {
        self.validation.findings.iter().chain(self.decision.findings())
    }

    fn findings_where(&self, target: &MergeTarget, is_wanted: impl Fn(&Finding) -> bool) -> Vec<Finding> {
        let mut wanted: Vec<_> = self.unplaced_findings().filter(|finding| is_wanted(finding)).collect();
        if wanted.is_empty() {
            return Vec::new();
        }
        wanted.sort_by_key(|finding| finding.line);
        let FragmentOrigin { id, key, .. } = &*self.origin;
        let place = match target.rules.keys.get(key) {
            Some(key) if id.is_init() => key.place("init"),
            _ => id.object.place().key(&*id.key),
        };
        wanted.into_iter().map(|finding| self.validation.placed(finding.clone(), &place)).collect()
    }
}

fn is_a_wait(finding: &Finding) -> bool {
    matches!(finding.code, Code::Waiting | Code::NotMerged | Code::UnknownRole)
}

fn is_objection(finding: &Finding) -> bool {
    !finding.is_error() && (finding.code.is_staged() || finding.code.is_about_access_entry())
}
