//! Names every change to who is mapped, and who is responsible for it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::access::{Policy, Table, arn};
use crate::api;
use crate::engine::merge::{Fragment, FragmentState, Resolution};
use crate::engine::record::FragmentId;
use crate::format::Entry;
use crate::format::aws_auth::Grant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A fragment was selected or edited.
    Fragment,
    /// A fragment, its label or its source went away.
    Removed,
    Denied,
    /// Another writer removed an entry of ours.
    Restored,
    /// Another writer changed the target.
    Foreign,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fragment => "fragment",
            Self::Removed => "removed",
            Self::Denied => "denied",
            Self::Restored => "restored",
            Self::Foreign => "foreign",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub principal: String,
    pub before: Option<Grant>,
    pub after: Option<Grant>,
    pub cause: Cause,
    pub fragment: Option<FragmentId>,
    /// Who last changed the fragment's text, if that is the cause.
    pub user: Option<String>,
}

impl Change {
    /// The differences between two tables, laid at another writer's door.
    pub fn between(before: &Table, after: &Table) -> Vec<Self> {
        before.changes(after).into_iter().map(|(old, new)| Self::foreign(old, new)).collect()
    }

    /// Whether `table` maps the principal as this change leaves it.
    pub fn shows_in(&self, table: &Table) -> bool {
        match (&self.after, table.grant(&arn::identity(&self.principal))) {
            (Some(after), Some(found)) => after.username == found.username && after.group_set() == found.group_set(),
            (after, found) => after.is_none() && found.is_none(),
        }
    }

    fn foreign(old: Option<&Arc<Entry>>, new: Option<&Arc<Entry>>) -> Self {
        let grant = |entry: Option<&Arc<Entry>>| entry.and_then(|entry| entry.grant.clone());
        let principal = new.or(old).map(|entry| entry.label().to_owned()).unwrap_or_default();
        Self { principal, before: grant(old), after: grant(new), cause: Cause::Foreign, fragment: None, user: None }
    }
}

pub fn changes(resolution: &Resolution, fragments: &[Fragment], policy: &Policy) -> Vec<Change> {
    let changes = resolution.before.changes(&resolution.after);
    if changes.is_empty() {
        return Vec::new();
    }
    // Of the fragments that speak of a principal, the one whose own entry changed is to blame,
    // and one that gained an entry before one that lost it.
    let mut blamed: HashMap<&str, (u8, &Fragment)> = HashMap::new();
    for (fragment, live) in fragments.iter().zip(&resolution.live) {
        let mut previous: HashMap<_, _> = fragment
            .previous
            .iter()
            .flat_map(|content| &content.entries)
            .map(|(entry, _)| (entry.fingerprint, entry))
            .collect();
        let kept: Vec<_> = live
            .iter()
            .map(|entry| (entry, if previous.remove(&entry.fingerprint).is_some() { 0 } else { 2 }))
            .collect();
        for (entry, weight) in kept.into_iter().chain(previous.into_values().map(|entry| (entry, 1))) {
            let best = blamed.entry(&entry.identity).or_insert((weight, fragment));
            if weight > best.0 {
                *best = (weight, fragment);
            }
        }
    }
    let explain = |(old, new): (Option<&Arc<Entry>>, Option<&Arc<Entry>>)| {
        let entry = new.or(old)?;
        let blamed = blamed.get(&*entry.identity);
        let cause = match blamed {
            _ if policy.denies(entry) => Cause::Denied,
            Some((0, _)) if old.is_none() => Cause::Restored,
            Some((_, fragment)) if fragment.state != FragmentState::Revoked => Cause::Fragment,
            _ => Cause::Removed,
        };
        let object = blamed.and_then(|(_, fragment)| fragment.object.as_ref()).filter(|_| cause == Cause::Fragment);
        let user = object.and_then(|object| object.meta.annotations.get(api::CHANGED_BY)).map(str::to_owned);
        let fragment = blamed.map(|(_, fragment)| fragment.origin.id.clone()).filter(FragmentId::is_object);
        Some(Change { cause, fragment, user, ..Change::foreign(old, new) })
    };
    changes.into_iter().filter_map(explain).collect()
}
