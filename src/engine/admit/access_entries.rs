//! Checks a change to a MergeTarget's `accessEntries`.

use crate::engine::model::{Resource, Snapshot};
use crate::engine::plan::{entries_remain, missing_flag};
use crate::engine::record::Books;
use crate::finding::{Code, Finding};

pub fn check_mode(snapshot: &Snapshot, old: Option<&Resource>, new: &Resource) -> Vec<Finding> {
    let Resource::MergeTarget(target) = new else { return Vec::new() };
    let mode = target.rules.spec.access_entries;
    let mut findings = Vec::new();
    if mode.is_some() && snapshot.settings.lacks_eks_cluster {
        findings.push(missing_flag(target).softened());
    }

    let Some(Resource::MergeTarget(old)) = old else { return findings };
    if mode >= old.rules.spec.access_entries {
        return findings;
    }
    let books = snapshot.record(old).map_or_else(Books::new, |record| Books::of(record));
    let has_written = old.rules.policy.writes_access_entries();
    if has_written && (books.api_only || snapshot.is_api_only()) {
        let message = "the cluster no longer reads aws-auth, so there is no going back to it; keep the value as it is";
        findings.push(Finding::error(Code::AwsAuthUnread, message).at(&target.place().key("spec.accessEntries")));
    } else if mode.is_none() && books.count() > 0 {
        findings.push(entries_remain(target, &books));
    }
    findings
}
