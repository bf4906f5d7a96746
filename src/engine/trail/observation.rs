//! What each store holds at one moment, in the form in which the trail compares it with its last lines.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::position::Mapping;
use crate::access::Grant;
use crate::api::Format;
use crate::engine::decide::Fragment;
use crate::engine::effective::{AdminNames, EksFacts};
use crate::engine::model::Snapshot;
use crate::engine::pipeline::{MergeResult, eks_facts};
use crate::engine::stores::MappingStore;
use crate::format::lines::Lines;
use crate::format::{Entry, EntryFormat};
use crate::k8s::ObjectRef;

/// A shared role can have hundreds of fragments.
const MOST_FRAGMENTS_NAMED: usize = 5;

pub struct Observation<'a> {
    pub snapshot: &'a Snapshot,
    pub merge: &'a MergeResult,
    /// Absent while roles and bindings are not known.
    pub admins: Option<&'a AdminNames>,
    pub now: Timestamp,
}

/// Where mappings are held.
pub struct Place {
    pub store: MappingStore,
    pub key: Option<Arc<str>>,
}

impl Place {
    pub const ACCESS_ENTRIES: Self = Self { store: MappingStore::AccessEntries, key: None };

    pub fn name(&self) -> String {
        match &self.key {
            Some(key) => format!("{}/{key}", self.store.name()),
            None => self.store.name().to_owned(),
        }
    }
}

pub struct Seen<'a> {
    pub mapping: Mapping,
    /// None for a foreign entry.
    pub fragments: Vec<&'a Fragment>,
    /// It is about to be changed or taken away, so the merge no longer says where it came from or when it ends.
    pub is_outdated: bool,
}

/// Each entry of a place, and whether the plan leaves it as it is.
pub type TextEntries = BTreeMap<Arc<str>, (Arc<Entry>, bool)>;

impl<'a> Observation<'a> {
    pub fn is_aws_auth(&self) -> bool {
        self.merge.id.as_ref().is_some_and(ObjectRef::is_aws_auth)
    }

    pub fn eks(&self) -> EksFacts<'a> {
        if self.is_aws_auth() { eks_facts(self.snapshot, Some(self.merge)) } else { EksFacts::default() }
    }

    /// The target's entries, before the plan's write or after it.
    pub fn text(&self, is_written: bool) -> Vec<(Place, TextEntries)> {
        if self.is_aws_auth() {
            return vec![(Place { store: MappingStore::AwsAuth, key: None }, self.aws_auth(is_written))];
        }
        let mut places = Vec::new();
        for (name, _) in self.merge.target.rules.keys.iter().filter(|(_, key)| key.format == Format::Lines) {
            places.extend(self.lines(name, is_written));
        }
        places
    }

    fn aws_auth(&self, is_written: bool) -> TextEntries {
        let MergeResult { before, after, .. } = self.merge;
        let mut entries = TextEntries::new();
        if self.eks().is_api_only {
            return entries;
        }
        for entry in if is_written { after } else { before }.entries() {
            let stays = after.get(&entry.identity).is_some_and(|after| after.terms == entry.terms);
            entries.insert(entry.identity.clone(), (entry.clone(), stays));
        }
        entries
    }

    /// Nothing for a key that cannot be read.
    fn lines(&self, key: &Arc<str>, is_written: bool) -> Option<(Place, TextEntries)> {
        let before = self.merge.object.as_ref().and_then(|object| object.text(key)).unwrap_or_default();
        let planned = self.merge.plan.texts.iter().find(|(name, _)| name == key);
        let after = planned.map_or(before, |(_, text)| text.as_deref().unwrap_or_default());
        let staying = Lines.mentioned(after).unwrap_or_default();
        let mut entries = TextEntries::new();
        for entry in Lines.read_target(if is_written { after } else { before }).ok()?.entries {
            if !entry.identity.is_empty() {
                let stays = staying.contains(&entry.identity);
                entries.insert(entry.identity.clone(), (entry, stays));
            }
        }
        Some((Place { store: MappingStore::Lines, key: Some(key.clone()) }, entries))
    }

    pub fn entry(&self, entry: &'a Entry, stays: bool) -> Seen<'a> {
        let mapping = self.mapping(&entry.identity, entry.label(), entry.grant.as_ref());
        let mut seen = Seen { mapping, fragments: Vec::new(), is_outdated: !stays };
        if stays {
            self.add_origin(&mut seen, entry);
        }
        seen
    }

    pub fn access_entry(&self, identity: &str) -> Option<Seen<'a>> {
        let held = self.eks().principal(identity)?.working()?;
        let mut mapping = self.mapping(identity, &held.arn, Some(&held.grant));
        mapping.access_policies = held.other_policies.clone().into();
        if mapping.admin == Some(false) && !held.other_policies.is_empty() {
            mapping.admin = None;
        }
        let outlook = self.merge.access_entries.outlook.as_ref();
        let goal = outlook.and_then(|outlook| outlook.goals.get(identity)).filter(|_| held.is_ours);
        let goal = goal.filter(|goal| goal.grant.as_ref().is_some_and(|grant| held.gives(grant)));
        let mut seen = Seen { mapping, fragments: Vec::new(), is_outdated: held.is_ours && goal.is_none() };
        if let Some(goal) = goal {
            self.add_origin(&mut seen, goal);
        }
        Some(seen)
    }

    fn mapping(&self, identity: &str, principal: &str, grant: Option<&Grant>) -> Mapping {
        let Some(grant) = grant else { return Mapping::default() };
        Mapping {
            principal: if principal == identity { Box::default() } else { principal.into() },
            username: grant.username.clone(),
            groups: grant.groups.clone().into(),
            admin: if grant.is_for_admins() { Some(true) } else { self.admins.map(|admins| admins.include(grant)) },
            ..Mapping::default()
        }
    }

    fn add_origin(&self, seen: &mut Seen<'a>, entry: &'a Entry) {
        seen.fragments = self.merge.givers(entry).map(|(fragment, _)| fragment).collect();
        let mut names = Vec::new();
        for fragment in seen.fragments.iter().take(MOST_FRAGMENTS_NAMED) {
            let id = &fragment.origin.id;
            names.push(if id.is_object() { id.object.name.to_string() } else { fragment.origin.label() });
        }
        seen.mapping.from = names.join(", ").into();
        if seen.fragments.iter().all(|fragment| fragment.expires().is_none()) {
            return;
        }
        seen.mapping.expires = self.merge.expiry_of(entry).map(|end| end.to_string().into());
        let mut ends = BTreeMap::new();
        for (group, end) in self.merge.expiring_groups(entry) {
            ends.insert(group, end.to_string());
        }
        seen.mapping.groups_until = (!ends.is_empty()).then(|| json!(ends).to_string().into());
    }

    /// What a baseline taken now would lack.
    pub fn unseen(&self) -> Option<String> {
        let mut unseen = Vec::new();
        if self.is_aws_auth() && self.eks().view.is_none_or(|view| !view.is_complete()) {
            unseen.push("access entries");
        }
        if self.is_aws_auth() && self.admins.is_none() {
            unseen.push("roles and bindings");
        }
        (!unseen.is_empty()).then(|| unseen.join(", "))
    }
}
