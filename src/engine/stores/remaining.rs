//! Finds the access that was ended and is still in effect, in either store.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::MappingStore;
use super::eks::AccessEntryPlan;
use crate::access::{Grant, List, Mapping, arn, pattern};
use crate::api::Format;
use crate::engine::decide::Fragment;
use crate::engine::effective::AccessTable;
use crate::engine::merge::{Desired, GatheredKey, Inputs, may_be_orphan};
use crate::engine::model::HeldEntry;
use crate::engine::record::EksRecord;
use crate::finding::{Code, Finding, quote};
use crate::format::Entry;
use crate::format::lines::without_spacing;

pub struct Remaining {
    pub identity: Arc<str>,
    pub principal: String,
    pub store: MappingStore,
    pub why: WhyRemaining,
    /// `protectedArns` lists it, so it is meant to stay.
    pub is_accepted: bool,
    /// What remains, and the way to end it.
    pub finding: Finding,
}

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WhyRemaining {
    /// It is in `deniedArns`, and has access that is not ours to take away.
    Denied,
    /// A grant of ours lives on in a foreign entry.
    Foreign,
    Orphan,
    /// It is ours, and the write or the call that ends it has yet to be made. That is usual for a moment.
    Pending,
}

impl WhyRemaining {
    pub fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Foreign => "foreign",
            Self::Orphan => "orphan",
            Self::Pending => "pending",
        }
    }
}

pub fn find(inputs: &Inputs<'_>, keys: &[GatheredKey<'_>], desired: &Desired, eks: &AccessEntryPlan) -> Vec<Remaining> {
    let mut search = Search { inputs, desired, eks, found: Vec::new() };
    search.orphaned_fragments();
    keys.iter().for_each(|key| search.copied_lines(key));
    if !inputs.is_api_only() {
        search.foreign_text();
        search.mapped_accounts();
        search.our_text();
    }
    if let Some(eks_record) = &eks.eks_record {
        search.access_entries(eks_record);
        search.unread_access_entries(eks_record);
    }
    let mut found = search.found;
    found.sort_by(|a, b| (&a.identity, a.store.name(), a.why).cmp(&(&b.identity, b.store.name(), b.why)));
    found.dedup_by(|a, b| (&a.identity, a.store) == (&b.identity, b.store));
    found.sort_by_key(|remaining| remaining.why);
    found
}

struct Search<'a> {
    inputs: &'a Inputs<'a>,
    desired: &'a Desired,
    eks: &'a AccessEntryPlan,
    found: Vec<Remaining>,
}

impl Search<'_> {
    fn add(&mut self, mapping: &impl Mapping, principal: &str, store: MappingStore, why: WhyRemaining, says: &str) {
        let can_be_accepted = matches!(why, WhyRemaining::Foreign | WhyRemaining::Orphan);
        let code = if why == WhyRemaining::Orphan { Code::Orphan } else { Code::LeftForeign };
        let place = self.inputs.record.target.place();
        self.found.push(Remaining {
            identity: mapping.identity().clone(),
            principal: principal.to_owned(),
            store,
            why,
            is_accepted: can_be_accepted && self.inputs.policy().protects(mapping),
            finding: Finding::warning(code, format!("{} {says}", quote(principal))).at(&place),
        });
    }

    fn is_asked_for(&self, entry: &Entry) -> bool {
        entry.grant.as_ref().is_none_or(|grant| self.desired.resolution.is_asked_for(&entry.identity, grant))
    }

    fn orphaned_fragments(&mut self) {
        let Desired { fragments, resolution, .. } = self.desired;
        for (fragment, live) in fragments.iter().zip(&resolution.live).filter(|(fragment, _)| fragment.origin.orphan) {
            for entry in live.iter().filter(|entry| entry.grant.is_some()) {
                let is_in_text = resolution.after.get(&entry.identity).is_some() && !self.inputs.is_api_only();
                let says = format!(
                    "from {} has no selected fragment; bring the fragment back, or list it in deniedArns",
                    fragment.origin.label()
                );
                let store = if is_in_text { MappingStore::AwsAuth } else { MappingStore::AccessEntries };
                self.add(entry, entry.label(), store, WhyRemaining::Orphan, &says);
            }
        }
    }

    fn foreign_text(&mut self) {
        let policy = self.inputs.policy();
        // Our own entries for a denied principal are not in this table.
        if !policy.spec.denied_arns.is_empty() {
            for entry in self.desired.resolution.after.entries().filter(|entry| policy.denies(entry)) {
                let says = format!("is in deniedArns, but a foreign entry still grants access; {}", self.edit(entry));
                self.add(entry, entry.label(), MappingStore::AwsAuth, WhyRemaining::Denied, &says);
            }
        }
        for key in self.desired.entry_keys.values().filter(|key| !key.left_foreign.is_empty()) {
            for entry in key.ownership.foreign().filter(|entry| key.left_foreign.contains(&entry.fingerprint)) {
                if self.is_asked_for(entry) || !entry.grant.as_ref().is_some_and(Grant::is_reachable) {
                    continue;
                }
                let says = format!(
                    "was left as a foreign entry, because it was vital, was copied, or nothing shows that it is ours; {}",
                    self.edit(entry)
                );
                self.add(entry, entry.label(), MappingStore::AwsAuth, WhyRemaining::Foreign, &says);
            }
        }
    }

    fn copied_lines(&mut self, key: &GatheredKey<'_>) {
        let Some(own) = self.desired.entry_keys.get(&key.name) else { return };
        if own.left_foreign.is_empty() || key.record.format != Format::Lines {
            return;
        }
        let given = self.desired.fragments[key.range.clone()].iter().flat_map(Fragment::entries);
        let given: HashSet<_> = given.map(|(entry, _)| without_spacing(&entry.identity)).collect();
        for entry in own.ownership.foreign().filter(|entry| own.left_foreign.contains(&entry.fingerprint)) {
            if !given.contains(&without_spacing(&entry.identity)) {
                let says = format!(
                    "is a foreign copy of a line that no fragment gives any more; {}",
                    self.edit_key(&key.name)
                );
                self.add(entry, entry.label(), MappingStore::Lines, WhyRemaining::Foreign, &says);
            }
        }
    }

    /// `mapAccounts` lets every principal of an account log in under its ARN, a denied one too.
    fn mapped_accounts(&mut self) {
        let policy = self.inputs.policy();
        if policy.spec.denied_arns.is_empty() {
            return;
        }
        let accounts = self.desired.resolution.after.matching(|grant| grant.list == List::Accounts);
        for account in accounts.filter(|account| !policy.denies(account)) {
            for denied in policy.spec.denied_arns.iter().filter(|denied| arn::account(denied) != denied.as_str()) {
                if !pattern::matches(arn::account(denied), account.label()) {
                    continue;
                }
                let says = format!(
                    "is in deniedArns, but mapAccounts lets the whole account {} log in, without groups; remove the account there, or from the fragment that gives it",
                    account.label()
                );
                let principal = HeldEntry::new(&pattern::as_identity(denied), &Default::default());
                self.add(&principal, denied, MappingStore::AwsAuth, WhyRemaining::Denied, &says);
            }
        }
    }

    fn edit(&self, entry: &Entry) -> String {
        self.edit_key(entry.grant.as_ref().map_or("", |grant| grant.list.key()))
    }

    fn edit_key(&self, key: &str) -> String {
        let name = &self.inputs.record.target.name;
        format!("remove it from {key} with: kubectl edit -n {} configmap {}", name.namespace, name.name)
    }

    fn our_text(&mut self) {
        let Desired { resolution, entry_keys, handover, .. } = self.desired;
        let mut ended: Vec<_> = handover.leaving_admins.iter().collect();
        if entry_keys.values().any(|key| !key.ownership.matches(&key.desired)) {
            ended.extend(resolution.before.changes(&resolution.after).into_iter().filter_map(|(old, _)| old));
        }
        for entry in ended {
            if !self.is_asked_for(entry) {
                self.add_pending(entry, entry.label(), MappingStore::AwsAuth);
            }
        }
    }

    fn add_pending(&mut self, mapping: &impl Mapping, principal: &str, store: MappingStore) {
        let says = if self.eks.leaving_admins.contains(mapping.identity()) {
            "stays an admin until another is known to work; see to that one, or list this one in deniedArns"
        } else {
            "has yet to be revoked; mend what the condition Synced says"
        };
        self.add(mapping, principal, store, WhyRemaining::Pending, says);
    }

    fn access_entries(&mut self, eks_record: &EksRecord) {
        let Some(view) = self.inputs.eks() else { return };
        let cluster = view.cluster.as_ref().map_or("CLUSTER", |cluster| cluster.name());
        for held in view.principals.values().filter_map(|principal| principal.working()) {
            let is_denied = self.inputs.policy().denies(&**held);
            let is_kept = self.desired.outlook.kept.contains(&held.identity);
            let (why, what) = if is_denied && !self.inputs.may_change(held) {
                (WhyRemaining::Denied, "is in deniedArns, but has a foreign access entry and so still has access")
            } else if self.desired.resolution.asks_for_entry(held) {
                continue;
            } else if eks_record.left_foreign.contains(&held.identity) {
                (
                    WhyRemaining::Foreign,
                    "was left with a foreign access entry, which was vital, lost our tag or is a copy",
                )
            } else if !held.is_ours {
                continue;
            } else if is_kept && may_be_orphan(self.inputs, held) {
                (WhyRemaining::Orphan, "has an access entry with our tag that no selected fragment gives")
            } else {
                if !is_kept || self.desired.granted.get(&held.identity).is_some() {
                    self.add_pending(&**held, &held.arn, MappingStore::AccessEntries);
                }
                continue;
            };
            let says = format!("{what}; end it with: {}", held.deleting_command(cluster));
            self.add(&**held, &held.arn, MappingStore::AccessEntries, why, &says);
        }
    }

    /// What the record names is not gone just because EKS cannot be read.
    fn unread_access_entries(&mut self, eks_record: &EksRecord) {
        let view = self.inputs.eks();
        // A command that is not asked to read EKS cannot tell, and says so by itself.
        if view.is_none() && self.eks.remarks.blockers.is_empty() {
            return;
        }
        let left = eks_record.left_foreign.iter().map(|identity| (identity, WhyRemaining::Foreign));
        let orphans = eks_record.orphans.iter().map(|identity| (identity, WhyRemaining::Orphan));
        let owned = eks_record.owned.keys().map(|identity| (identity, WhyRemaining::Pending));
        for (identity, why) in left.chain(orphans).chain(owned) {
            if self.desired.resolution.is_claimed(identity) || view.is_some_and(|view| view.knows(identity)) {
                continue;
            }
            let says = "had an access entry that no fragment gives, and EKS has not been read since; mend what the condition Synced says";
            self.add(&HeldEntry::new(identity, &Default::default()), identity, MappingStore::AccessEntries, why, says);
        }
    }
}

/// Keeps each fragment from calling access gone that is not.
pub fn tell_fragments(inputs: &Inputs<'_>, desired: &mut Desired, remaining: &[Remaining]) {
    let lasting = remaining.iter().filter(|remaining| remaining.why != WhyRemaining::Pending);
    let lasting: HashMap<_, _> = lasting.map(|remaining| (&remaining.identity, remaining)).collect();
    let lines = remaining.iter().filter(|remaining| remaining.store == MappingStore::Lines);
    let copied_lines: HashSet<_> = lines.map(|remaining| without_spacing(&remaining.identity)).collect();
    let Desired { fragments, resolution, outlook, .. } = desired;
    let planned = AccessTable::planned(&resolution.after, inputs.eks_facts(), Some(outlook));
    for fragment in fragments {
        let removed: Vec<_> = fragment.decision.removed().filter_map(|identity| lasting.get(identity)).collect();
        for remaining in removed.into_iter().filter(|remaining| remaining.why == WhyRemaining::Foreign) {
            fragment.decision.note_left_foreign(&remaining.identity, &remaining.principal);
        }
        if fragment.decision.expired_at().is_none() {
            continue;
        }

        let validation = fragment.validation.clone();
        let mut stay = Vec::new();
        for (entry, _) in validation.content.iter().flat_map(|content| &content.entries) {
            // A fragment that only repeated a foreign entry has never been what let the principal in.
            let repeats = planned.get(&entry.identity).zip(entry.grant.as_ref()).is_some_and(|(access, grant)| {
                access.grant.gives_the_same(grant) && !resolution.is_asked_for(&entry.identity, grant)
            });
            let is_copied = !copied_lines.is_empty() && copied_lines.contains(&without_spacing(&entry.identity));
            // What remains of a mapping says nothing about the groups that were added to it.
            let has_lost_its_groups =
                planned.get(&entry.identity).zip(entry.grant.as_ref()).is_some_and(|(access, grant)| {
                    grant.username.is_empty() && grant.group_set().is_disjoint(&access.grant.group_set())
                });
            if repeats || is_copied || (lasting.contains_key(&entry.identity) && !has_lost_its_groups) {
                stay.push(entry.label());
            }
        }
        if validation.content.is_none() && !lasting.is_empty() {
            let mentioned = validation.mentions.iter().filter_map(|mentions| mentions.identities()).flatten();
            stay.extend(mentioned.filter_map(|identity| lasting.get(identity)).map(|own| &*own.principal));
        }
        stay.sort_unstable();
        for principal in stay {
            let message = format!("{} still has access, which the MergeTarget's admin has to end", quote(principal));
            fragment.decision.report(Finding::warning(Code::LeftForeign, message));
        }
    }
}
