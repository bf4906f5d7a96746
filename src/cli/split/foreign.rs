//! Gives a foreign entry a fragment, unless that could change somebody's access.

use std::collections::HashSet;

use super::comments::{CommentedList, as_lines};
use super::output::{SplitOutput, TRUSTED};
use super::teams::TeamPlaces;
use crate::access::{Grant, List, NODES, why_inexpressible};
use crate::cli::mappings::Mappings;
use crate::cli::note;
use crate::engine::MergeResult;
use crate::finding::quote;
use crate::format::{Entry, EntryFormat};
use crate::k8s::ObjectRef;

pub struct ForeignEntries<'a> {
    mappings: &'a Mappings,
    /// Absent until aws-auth has a MergeTarget.
    merge: Option<&'a MergeResult>,
    /// The keys of aws-auth, with the comments that no fragment has taken yet.
    keys: [CommentedList; 3],
    /// The identities whose access was taken away, and remains.
    remaining: HashSet<String>,
}

impl<'a> ForeignEntries<'a> {
    pub fn new(mappings: &'a Mappings, merge: Option<&'a MergeResult>) -> Self {
        let aws_auth = mappings.state.snapshot.objects.get(&ObjectRef::aws_auth());
        let read = |list: List| {
            let text = aws_auth.and_then(|object| object.text(list.key()));
            CommentedList::read(list, text.unwrap_or_default())
        };
        let remaining = mappings.remaining_access().into_iter().map(|(identity, _)| identity).collect();
        Self { mappings, merge, keys: List::ALL.map(read), remaining }
    }

    /// The error says why it stays foreign.
    pub fn adopt(
        &mut self,
        entry: &Entry,
        teams: Option<&mut TeamPlaces<'_>>,
        output: &mut SplitOutput<'_>,
    ) -> Result<(), String> {
        let counting = self.mappings.table.get(&entry.identity).ok_or("no caller can match it")?;
        let grant = counting.grant.as_ref().filter(|grant| !grant.sso).ok_or("it is an sso entry")?;
        let text = self.fragment_text(counting, grant)?;
        if let Some(merge) = self.merge {
            self.require_no_obstacle(merge, counting, grant)?;
            let claims = merge.claims_by_identity.get(&entry.identity);
            if claims.is_some_and(|claims| claims.ranked.iter().any(|claim| claim.origin.trusted)) {
                // A second fragment would keep the access alive after the first is deleted.
                output.adopt(grant);
                return Ok(());
            }
        }
        let namespace = teams.and_then(|teams| teams.namespace_for(counting, output)).unwrap_or(TRUSTED);
        if output.selector(namespace, grant.list).is_none() {
            return Err(format!("no MergeSource takes {} from {namespace}", grant.list.key()));
        }
        let mut comments = Vec::new();
        for item in self.keys.iter_mut().flat_map(|key| &mut key.items).filter(|item| item.is_for(&entry.identity)) {
            comments.append(&mut item.comments);
        }
        output.add(namespace, grant, &(as_lines(&comments) + &text), None);
        output.adopt(grant);
        Ok(())
    }

    fn fragment_text(&self, counting: &Entry, grant: &Grant) -> Result<String, String> {
        if grant.has_group(NODES) {
            return Err("node roles are left to EKS".into());
        }
        let mut forms = HashSet::new();
        let mut entries = Vec::new();
        for other in self.mappings.namesakes(counting) {
            if other.terms != counting.terms || other.grant.as_ref().is_some_and(|other| other.list != grant.list) {
                return Err("it has entries that differ; remove those that do not count, and split again".into());
            }
            if forms.insert(other.fingerprint) {
                entries.extend(other.grant.clone().map(Grant::into_entry));
            }
        }
        let text = grant.list.join(&mut entries.iter());
        let mut findings = Vec::new();
        grant.list.read_fragment(&text, &mut findings);
        match findings.into_iter().find(|finding| finding.is_error()) {
            Some(error) => Err(error.message),
            None => Ok(text),
        }
    }

    fn require_no_obstacle(&self, merge: &MergeResult, counting: &Entry, grant: &Grant) -> Result<(), String> {
        let policy = &merge.target.rules.policy;
        // A fragment for it would make it look meant, and end the alert.
        if policy.denies(counting) || self.remaining.contains(&*counting.identity) {
            return Err("its access was taken away, and remains; remove it from aws-auth".into());
        }
        let claims = merge.claims_by_identity.get(&counting.identity);
        let mut claims = claims.iter().flat_map(|claims| &claims.ranked);
        if let Some(other) = claims.find(|claim| claim.entry.terms != counting.terms) {
            return Err(format!("{} gives it something else; make the two the same", other.origin.label()));
        }
        if policy.access_entries.is_some() && self.mappings.access_entry(counting).is_some_and(|held| !held.is_ours) {
            return Err("it has an access entry that is not ours, and that overrides it".into());
        }
        if policy.leaves_aws_auth()
            && let Some(why) = why_inexpressible(grant, self.mappings.full_arn(counting).as_deref())
        {
            return Err(format!("no access entry can express it: {why}"));
        }
        Ok(())
    }

    /// The server writes a key afresh, without its comments.
    pub fn note_lost_comments(&self) {
        for (list, key) in List::ALL.iter().zip(&self.keys) {
            for comment in key.items.iter().flat_map(|item| &item.comments).chain(&key.at_end) {
                let mut fragments = self.merge.iter().flat_map(|merge| &merge.fragments);
                if fragments.any(|fragment| fragment.text().is_some_and(|text| text.contains(comment))) {
                    continue;
                }
                note(&format!("no fragment keeps this comment, and {} will lose it: {}", list.key(), quote(comment)));
            }
        }
    }
}
