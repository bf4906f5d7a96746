//! Fills in what a line says about one mapping, and about who is responsible for its change.

use std::collections::BTreeSet;

use serde_json::json;

use super::line::{Action, Line};
use super::observation::{Observation, Place, Seen};
use super::position::{Explanation, Mapping, brief};
use crate::engine::decide::Fragment;
use crate::engine::record::{Cause, FragmentId};
use crate::engine::stores::MappingStore;
use crate::finding::{cut, printable};

const LONGEST_SPEC: usize = 10_000;
const LONGEST_LIST: usize = 2000;

pub fn mapping(place: &Place, identity: &str, before: Option<&Mapping>, after: Option<&Mapping>) -> Line {
    let spelt = after.or(before).map(|mapping| &*mapping.principal).filter(|principal| !principal.is_empty());
    let mut line = Line {
        store: Some(place.store.name().into()),
        key: place.key.as_deref().map(str::to_owned),
        principal: Some(printable(spelt.unwrap_or(identity))),
        ..Line::default()
    };
    if let Some(after) = after {
        line.expires = after.expires.as_deref().map(str::to_owned);
        line.from = (!after.from.is_empty()).then(|| after.from.to_string());
    }
    if place.store == MappingStore::Lines {
        return line;
    }
    let groups = |mapping: Option<&Mapping>| json!(mapping.map_or(&[][..], |mapping| &mapping.groups)).to_string();
    line.groups_before = Some(groups(before));
    line.groups_after = Some(groups(after));
    line.username_before = before.map(|before| printable(&before.username));
    line.admin_before = before.and_then(|before| before.admin);
    line.admin = Some(false);
    if let Some(after) = after {
        line.username_after = Some(printable(&after.username));
        line.admin = after.admin;
        line.groups_until = after.groups_until.as_deref().map(str::to_owned);
        line.access_policies = (!after.access_policies.is_empty()).then(|| json!(after.access_policies).to_string());
    }
    line
}

impl Line {
    /// For a change that we made.
    pub(super) fn explain(&mut self, why: &Explanation, observation: &Observation<'_>) {
        match why.cause {
            Cause::Restored => self.action = Action::Restored,
            Cause::Moved => self.action = Action::Moved,
            _ => {}
        }
        self.cause = Some(why.cause.name().into());
        self.user.clone_from(&why.user);
        self.reason.clone_from(&why.reason);
        if let Some(id) = &why.fragment {
            self.name_fragment(id, observation);
        }
    }

    /// Names the fragment behind a mapping, and the reasons of all that give it.
    pub(super) fn attribute(&mut self, seen: &Seen<'_>, observation: &Observation<'_>) {
        if let Some(first) = seen.fragments.iter().find(|fragment| fragment.origin.id.is_object()) {
            self.name_fragment(&first.origin.id, observation);
        }
        self.name_givers(seen);
        self.reason.clone_from(&self.from_reasons);
    }

    pub(super) fn name_givers(&mut self, seen: &Seen<'_>) {
        self.from_users = joined(seen.fragments.iter().filter_map(|fragment| fragment.changed_by()));
        self.from_reasons = joined(seen.fragments.iter().filter_map(|fragment| fragment.reason()));
    }

    /// The end that moved is that of the fragment which ends last, if any still does.
    pub(super) fn attribute_renewal(&mut self, seen: &Seen<'_>, observation: &Observation<'_>) {
        self.attribute(seen, observation);
        let ending = seen.fragments.iter().copied().filter(|fragment| fragment.expires().is_some());
        let renewed = ending.max_by_key(|fragment| fragment.expires()).or(seen.fragments.first().copied());
        if let Some(fragment) = renewed.filter(|fragment| fragment.origin.id.is_object()) {
            self.name_fragment(&fragment.origin.id, observation);
        }
        self.user = renewed.and_then(|fragment: &Fragment| fragment.changed_by()).map(brief);
        // A mapping that is left as a foreign one loses its end too.
        let cause = if renewed.is_some() { Cause::Fragment } else { Cause::Foreign };
        self.cause = Some(cause.name().into());
    }

    fn name_fragment(&mut self, id: &FragmentId, observation: &Observation<'_>) {
        self.fragment = Some(id.object.name.to_string());
        self.subject = Some(id.clone());
        self.team = observation.merge.target.rules.policy.team_name(&id.object.name.namespace).map(brief);
    }
}

pub fn policy(observation: &Observation<'_>) -> Line {
    let target = &observation.merge.target;
    Line {
        action: Action::Policy,
        spec: Some(cut(&json!(target.rules.spec).to_string(), LONGEST_SPEC)),
        field_manager: target.meta.last_writer.as_deref().map(printable),
        ..Line::default()
    }
}

fn joined<'a>(texts: impl Iterator<Item = &'a str>) -> Option<String> {
    let texts: BTreeSet<_> = texts.map(brief).collect();
    (!texts.is_empty()).then(|| cut(&Vec::from_iter(texts).join("; "), LONGEST_LIST))
}
