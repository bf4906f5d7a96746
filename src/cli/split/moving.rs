//! Moves a mapping from a trusted fragment to its team's namespace, for `split --by-team`.

use std::collections::BTreeMap;

use super::comments::{CommentedList, Item, as_lines};
use super::output::SplitOutput;
use super::teams::TeamPlaces;
use crate::api;
use crate::cli::mappings::Mappings;
use crate::cli::note;
use crate::engine::record::FragmentId;
use crate::engine::{Fragment, MergeResult, Outcome};
use crate::finding::quote;
use crate::format::Entry;
use crate::k8s::ObjectRef;

pub struct Moves<'a> {
    mappings: &'a Mappings,
    /// What is left of each fragment that a mapping has been taken from.
    shrunk: BTreeMap<FragmentId, CommentedList>,
}

impl<'a> Moves<'a> {
    pub fn new(mappings: &'a Mappings) -> Self {
        Self { mappings, shrunk: BTreeMap::new() }
    }

    pub fn move_to_team(
        &mut self,
        merge: &MergeResult,
        entry: &Entry,
        teams: &mut TeamPlaces<'_>,
        output: &mut SplitOutput<'_>,
    ) {
        let Some(grant) = &entry.grant else { return };
        let givers: Vec<_> = merge.givers(entry).map(|(fragment, _)| fragment).collect();
        if !givers.iter().any(|giver| giver.origin.trusted) || !teams.has_team(entry) {
            return;
        }
        let stays = |why: &str| note(&format!("{} stays where it is: {why}", quote(&grant.arn)));
        if let Some(why) = why_not_movable(merge, entry, &givers) {
            return stays(&why);
        }
        let Some(namespace) = teams.namespace_for(entry, output) else { return };
        let snapshot = &self.mappings.state.snapshot;
        // If kubectl could not create the new fragment, it would still go on to empty the old one.
        if self.mappings.live.is_some() && !snapshot.namespaces.contains_key(namespace) {
            return stays(&format!("the namespace {namespace} does not exist yet"));
        }
        if let Some(other) =
            givers.iter().find(|giver| !giver.origin.trusted && **giver.origin.namespace() != *namespace)
        {
            return stays(&format!("{} gives it too", other.origin.label()));
        }
        if merge.target.rules.policy.trusts(namespace) {
            return;
        }

        let mut moved = None;
        for giver in givers.iter().filter(|giver| giver.origin.trusted) {
            let id = &giver.origin.id;
            let read = || CommentedList::read(grant.list, giver.text().map_or("", |text| text));
            let items = self.shrunk.entry(id.clone()).or_insert_with(read).take(&entry.identity);
            let text: String = items.iter().map(Item::with_comments).collect();
            let reason = snapshot.objects.get(&id.object).and_then(|object| object.meta.annotations.get(api::REASON));
            moved.get_or_insert((text, reason));
        }
        let team_has_it = givers.iter().any(|giver| !giver.origin.trusted);
        if let Some((text, reason)) = moved.filter(|_| !team_has_it) {
            output.add(namespace, grant, &text, reason);
        }
    }

    pub fn rewrite_old_fragments(self, output: &mut SplitOutput<'_>) {
        let mut by_object: BTreeMap<&ObjectRef, Vec<(&str, String)>> = BTreeMap::new();
        for (id, rest) in &self.shrunk {
            let mut text: String = rest.items.iter().map(Item::with_comments).collect();
            if rest.items.is_empty() {
                text += "[]\n";
            }
            by_object.entry(&id.object).or_default().push((&id.key, text + &as_lines(&rest.at_end)));
        }
        for (id, texts) in by_object {
            note(&format!("{} is printed without the entries that move; if Git has it, replace it there", id.name));
            output.rewrite(id, texts);
        }
    }
}

fn why_not_movable(merge: &MergeResult, entry: &Entry, givers: &[&Fragment]) -> Option<String> {
    if merge.target.rules.policy.shares(entry) {
        return Some("it is in sharedArns".into());
    }
    for giver in givers {
        let label = giver.origin.label();
        if giver.expires().is_some() {
            return Some(format!("{label} expires"));
        }
        // Only a ConfigMap whose text is what is merged can be printed again.
        let id = &giver.origin.id;
        if giver.outcome() != Outcome::Merged || giver.origin.orphan || id.is_init() || id.object.kind.is_secret() {
            return Some(format!("{label} cannot be rewritten as it stands"));
        }
    }
    None
}
