//! Says what a person should know about a merged target, beyond the findings on its fragments.

use std::collections::BTreeSet;

use super::inputs::{Action, GatheredKey, Inputs};
use super::orphans;
use super::rank::{Desired, EntryKey, Resolution, shared_without_owner};
use crate::engine::decide::{Fragment, FragmentState, placeholders};
use crate::engine::model::Snapshot;
use crate::finding::{Code, Finding, quote};
use crate::k8s::Place;

/// How many orphans are named. The rest are counted.
const MOST_ORPHANS_NAMED: usize = 200;

#[derive(Default)]
pub struct TargetReport {
    /// What keeps the target from following its fragments.
    pub blockers: Vec<Finding>,
    /// Access that stays although somebody may expect it to be gone.
    pub warnings: Vec<Finding>,
    pub orphans: Orphans,
}

#[derive(Default)]
pub struct Orphans {
    pub count: usize,
    pub named: Vec<Finding>,
}

impl Orphans {
    pub fn add(&mut self, message: impl FnOnce() -> String, place: &Place) {
        self.count += 1;
        if self.named.len() < MOST_ORPHANS_NAMED {
            self.named.push(Finding::warning(Code::Orphan, message()).at(place));
        }
    }
}

pub fn report(inputs: &Inputs<'_>, keys: &[GatheredKey<'_>], desired: &Desired) -> TargetReport {
    let mut report = TargetReport::default();
    for key in keys.iter().filter(|key| !key.is_frozen) {
        let place = inputs.place(&key.name);
        if let Some(entry_key) = desired.entry_keys.get(&key.name) {
            report.note_orphaned_entries(key, desired, &place);
            report.note_foreign_entries(entry_key, &desired.resolution, &place);
        } else if inputs.action == Action::Merge {
            report.note_orphaned_text(key, desired, &place);
        }
    }
    report.note_invalid_sources(inputs.snapshot, &desired.fragments);
    if !inputs.target.rules.spec.policy.shared_arns.is_empty() {
        report.note_shared_principals(inputs, &desired.resolution);
    }
    report
}

impl TargetReport {
    fn note_orphaned_entries(&mut self, key: &GatheredKey<'_>, desired: &Desired, place: &Place) {
        for position in key.range.clone().filter(|position| desired.fragments[*position].origin.orphan) {
            let origin = &desired.fragments[position].origin;
            for entry in &desired.resolution.live[position] {
                let message = || {
                    format!(
                        "{} from {} stays although no selected fragment gives it; bring the fragment back, or remove the entry from the target",
                        quote(entry.label()),
                        origin.label()
                    )
                };
                self.orphans.add(message, place);
            }
        }
    }

    fn note_orphaned_text(&mut self, key: &GatheredKey<'_>, desired: &Desired, place: &Place) {
        for label in orphans::in_text(&key.record, &desired.fragments[key.range.clone()]) {
            let message = || {
                format!(
                    "text from {label} stays although no selected fragment gives it; bring the fragment back, or remove the key from the target to have it merged afresh"
                )
            };
            self.orphans.add(message, place);
        }
        for fragment in &desired.fragments[key.range.clone()] {
            let id = &fragment.origin.id;
            self.warnings
                .extend(placeholders::kept_values(fragment).map(|kept| kept.at(&id.object.place().key(&*id.key))));
        }
    }

    /// A mapping that no fragment asks for any more is left out here, since it is remaining access.
    fn note_foreign_entries(&mut self, key: &EntryKey, resolution: &Resolution, place: &Place) {
        let mut unreported = key.left_foreign.clone();
        for entry in key.ownership.foreign() {
            let is_ended =
                || entry.grant.as_ref().is_some_and(|grant| !resolution.is_asked_for(&entry.identity, grant));
            if !unreported.remove(&entry.fingerprint) || is_ended() {
                continue;
            }
            let message = format!(
                "{} has a foreign entry that outlasts its fragment, because it was vital, was copied, or nothing shows that it is ours; remove it by hand if it should go",
                quote(entry.label())
            );
            self.warnings.push(Finding::warning(Code::LeftForeign, message).at(place));
        }
    }

    fn note_invalid_sources(&mut self, snapshot: &Snapshot, fragments: &[Fragment]) {
        let stuck = fragments.iter().filter(|fragment| fragment.state == FragmentState::SourceInvalid);
        let names: BTreeSet<_> = stuck.flat_map(|fragment| &*fragment.sources).collect();
        for source in names.into_iter().filter_map(|name| snapshot.sources.get(name)) {
            if !snapshot.source_works(source) {
                let message =
                    "it is invalid, so what it gave stays as it is, even if its fragments are deleted; mend it";
                self.blockers.push(Finding::error(Code::InvalidSpec, message).at(&source.place()));
            }
        }
    }

    fn note_shared_principals(&mut self, inputs: &Inputs<'_>, resolution: &Resolution) {
        for entry in resolution.after.entries().filter(|entry| inputs.policy().shares(entry)) {
            let origins = resolution.claims_to(entry).filter(|claim| claim.is_live).map(|claim| &*claim.origin);
            if let Some(warning) = shared_without_owner(entry, origins) {
                self.warnings.push(warning.at(&inputs.record.target.place()));
            }
        }
    }
}
