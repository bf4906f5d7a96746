//! What has to be settled before a MergeTarget is merged: whether it can be, and to what end.

use super::result::MergeResult;
use crate::api::DeletionPolicy;
use crate::engine::merge::Action;
use crate::engine::model::{Snapshot, WatchId};
use crate::engine::record::{Mark, Record, Unreadable};
use crate::finding::{Code, Finding};
use crate::k8s::ObjectRef;

impl MergeResult {
    /// The watches that it rests on.
    pub(super) fn watch_ids(&self, snapshot: &Snapshot) -> Vec<WatchId> {
        let target = &self.target;
        let sources = snapshot
            .sources_of(&target.name)
            .filter(|source| !target.meta.deleting() && snapshot.source_works(source) && source.may_feed(target));
        let own = self.id.clone().map(WatchId::Named);
        WatchId::BASIC.into_iter().chain(own).chain(sources.flat_map(|source| source.watch_ids())).collect()
    }

    /// Why the record cannot be used. The target's mark stands in for one that is merely damaged.
    pub(super) fn unreadable_record(&self) -> Option<&Unreadable> {
        let why = self.stored.as_ref()?.record.as_ref().err()?;
        let has_mark = || self.object.as_deref().and_then(Mark::read).is_some();
        if matches!(why, Unreadable::Damaged(_)) && has_mark() {
            return None;
        }
        Some(why)
    }

    pub(super) fn obstacles(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let target = &self.target;
        let place = self.target.place();
        let mut obstacles = snapshot.faults(&place, &target.rules.faults);
        if let Some(why) = self.unreadable_record() {
            let fix = match why {
                Unreadable::Damaged(_) => "restore it, or delete it to treat every entry as foreign",
                Unreadable::Version(_) => "run the release that wrote it",
            };
            let name = Record::secret_name(&target.meta.uid);
            let message = format!("the record {name} cannot be read, because {why}; {fix}");
            obstacles.push(Finding::error(Code::UnreadableRecord, message).at(&place));
        }
        if obstacles.is_empty() && self.id.is_none() {
            let outside = || {
                Finding::error(
                    Code::OutsideNamespace,
                    "its record names an object in another namespace, and this is no admin namespace",
                )
                .at(&place)
            };
            obstacles.push(snapshot.second_merge_target(target).unwrap_or_else(outside));
        }
        obstacles
    }

    pub(super) fn action(&self, snapshot: &Snapshot, id: &ObjectRef) -> Action {
        let rules = &self.target.rules;
        if !self.target.meta.deleting() && (rules.object.as_ref() == Some(id) || rules.spec.suspend) {
            return Action::Merge;
        }
        if !rules.readable
            || rules.spec.suspend
            || snapshot.uninstalling
            || rules.spec.deletion_policy == DeletionPolicy::Orphan
        {
            Action::Orphan
        } else {
            Action::Revoke
        }
    }
}
