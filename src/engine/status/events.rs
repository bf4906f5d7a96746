//! The warnings that a merge gives as Events.

use crate::engine::pipeline::MergeResult;
use crate::engine::record::FragmentId;
use crate::finding::{Code, LISTED, listed};

pub const EXPIRING: &str = "AccessExpiring";

/// Something that is reported once, for as long as it lasts.
pub struct Warning<'a> {
    pub fragment: Option<&'a FragmentId>,
    pub reason: &'static str,
    pub message: String,
}

pub fn warnings(merge: &MergeResult) -> Vec<Warning<'_>> {
    let mut all = Vec::new();
    let mut add = |fragment, reason, message| all.push(Warning { fragment, reason, message });
    for fragment in &merge.fragments {
        let id = Some(&fragment.origin.id);
        if fragment.outcome().is_rejected() {
            add(id, "FragmentRejected", listed(&fragment.errors(&merge.target)).join("; "));
        }
        let objections = fragment.objections(&merge.target);
        let (of_policy, of_eks): (Vec<_>, Vec<_>) = objections.iter().partition(|finding| finding.code.is_staged());
        for (reason, findings) in [("PolicyObjects", of_policy), ("NoAccessEntry", of_eks)] {
            if !findings.is_empty() {
                add(id, reason, listed(findings).join("; "));
            }
        }
    }
    for (fragment, end) in merge.expiring() {
        add(Some(&fragment.origin.id), EXPIRING, format!("what {} gives ends at {end}", fragment.origin.label()));
    }
    for problem in merge.problems.iter().filter(|problem| problem.is_error()) {
        add(None, "TargetProblem", problem.to_string());
    }
    for warning in merge.problems.iter().filter(|problem| !problem.is_error()).chain(&merge.orphans.named).take(LISTED)
    {
        let reason = if warning.code == Code::Unchecked { "NotChecked" } else { "AccessRemains" };
        add(None, reason, warning.to_string());
    }
    all
}
