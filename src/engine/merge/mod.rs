//! Works out everything about one MergeTarget: its fragments' verdicts, the index that admission
//! looks things up in, and the plan.

mod key;

use std::collections::BTreeMap;
use std::sync::Arc;

use key::{Context, Work};

use super::budget::Budget;
use super::entries::{self, Keyed, Keys};
use super::fragment::{Fragment, Gathering, Standing};
use super::plan::{Aim, Notice, Plan, Planner, RecordChange};
use super::rank::Contests;
use super::record::{FragmentId, Record};
use super::{Feed, Snapshot, Stored, Target, audit, takeover};
use crate::api::DeletionPolicy;
use crate::finding::{Code, Finding, quote};
use crate::format::aws_auth::Table;
use crate::format::{Entry, Listing};
use crate::name::Name;
use crate::object::{Object, ObjectRef};
use crate::sops::KmsKey;

pub enum State {
    Active,
    /// A watch has not been listed yet, so there is no plan. Holds the reason, if it is failing.
    Waiting(Option<String>),
    /// Nothing is merged, for these reasons.
    Invalid(Vec<Finding>),
}

pub struct Merge {
    pub target: Arc<Target>,
    /// The object that the plan writes.
    pub id: Option<ObjectRef>,
    pub object: Option<Arc<Object>>,
    pub stored: Option<Stored>,
    pub state: State,
    /// The sources that were being deleted, and whether a CRD was, when the plan was made.
    pub leaving: Vec<Name>,
    pub uninstalling: bool,
    /// By key, then by namespace and name.
    pub fragments: Vec<Fragment>,
    /// Findings on the keys, not on any one fragment.
    pub problems: Vec<Finding>,
    pub plan: Plan,
    /// Who is mapped to what, now and once the plan is carried out.
    pub before: Table,
    pub after: Table,
    /// Each key's text once the plan is carried out.
    pub(super) texts: BTreeMap<Arc<str>, Arc<str>>,
    pub(super) contests: Contests,
    pub(super) budget: Budget,
    /// Texts already parsed, for the next merge.
    listings: Vec<(Arc<str>, Arc<str>, Arc<Listing>)>,
}

impl Merge {
    /// A merge of nothing, for a MergeTarget that has only just been seen.
    pub fn empty(target: &Arc<Target>) -> Self {
        Self {
            target: target.clone(),
            id: None,
            object: None,
            stored: None,
            state: State::Waiting(None),
            leaving: Vec::new(),
            uninstalling: false,
            fragments: Vec::new(),
            problems: Vec::new(),
            plan: Plan::default(),
            before: Table::default(),
            after: Table::default(),
            texts: BTreeMap::new(),
            contests: Contests::new(),
            budget: Budget::default(),
            listings: Vec::new(),
        }
    }

    /// `earlier` only saves work; the result is the same without it.
    pub fn new(snapshot: &Snapshot, target: &Arc<Target>, earlier: Option<&Self>) -> Self {
        let mut merge = Self {
            stored: snapshot.records.get(&target.meta.uid).cloned(),
            uninstalling: snapshot.uninstalling,
            ..Self::empty(target)
        };
        merge.leaving = snapshot
            .sources_of(&target.name)
            .filter(|source| source.meta.deleting())
            .map(|source| source.name.clone())
            .collect();
        merge.id = snapshot
            .written_by(target)
            .filter(|id| snapshot.holder(id).is_some_and(|holder| holder.name == target.name))
            .cloned();
        merge.object = merge.id.as_ref().and_then(|id| snapshot.objects.get(id)).cloned();
        let obstacles = merge.obstacles(snapshot);
        match merge.id.clone() {
            Some(id) if obstacles.is_empty() || target.meta.deleting() => {
                merge.state = State::Active;
                merge.work_out(
                    snapshot,
                    id,
                    earlier.filter(|earlier| Arc::ptr_eq(&earlier.target.rules, &target.rules)),
                );
            }
            _ => {
                merge.state = State::Invalid(obstacles);
                merge.plan.finalizes = target.meta.deleting();
                if merge.plan.finalizes && merge.stored.is_some() {
                    merge.plan.record = RecordChange::Delete;
                }
            }
        }
        let sources = snapshot
            .sources_of(&target.name)
            .filter(|source| !target.meta.deleting() && snapshot.source_works(source) && source.may_feed(target))
            .flat_map(|source| source.feeds());
        if let Some(feed) = Feed::BASIC
            .into_iter()
            .chain(merge.id.clone().map(Feed::Named))
            .chain(sources)
            .find(|feed| !snapshot.is_synced(feed))
        {
            let failure = snapshot.failures.get(&feed).cloned();
            // A target that we cannot read holds its MergeTarget only while there is something to revoke.
            let nothing_to_revoke =
                merge.stored.is_none() || merge.id.as_ref().is_none_or(|id| merge.aim(snapshot, id) == Aim::Orphan);
            let untouched = failure.is_some() && nothing_to_revoke && !Feed::BASIC.contains(&feed);
            merge.plan = Plan { finalizes: untouched && target.meta.deleting(), ..Plan::default() };
            merge.state = State::Waiting(failure);
        }
        merge
    }

    pub fn fragment(&self, key: &str, id: &FragmentId) -> Option<&Fragment> {
        let found =
            self.fragments.binary_search_by(|fragment| (&*fragment.author.key, &fragment.author.id).cmp(&(key, id)));
        found.ok().map(|index| &self.fragments[index])
    }

    /// The fragments that an entry of the target comes from, each with its own version of it.
    pub fn authors<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = (String, &'a Entry)> {
        let claims = self.contests.get(&entry.identity).into_iter().flat_map(|contest| &contest.claims);
        let giving = claims
            .filter(|claim| claim.live && (claim.entry.terms == entry.terms || self.target.rules.policy.shares(entry)));
        giving
            .filter(|claim| claim.entry.label().eq_ignore_ascii_case(entry.label()))
            .map(|claim| (claim.author.label(), &*claim.entry))
    }

    /// The answers from KMS that could unlock fragments.
    pub fn wanted_keys(&self) -> Vec<KmsKey> {
        self.fragments.iter().flat_map(|fragment| &fragment.judged.wanted).cloned().collect()
    }

    /// The objects whose live content the plan revokes.
    pub fn revoked(&self) -> impl Iterator<Item = &ObjectRef> {
        let gone = self
            .fragments
            .iter()
            .filter(|fragment| fragment.standing == Standing::Revoked && !fragment.author.id.is_init());
        gone.map(|fragment| &fragment.author.id.object)
    }

    fn obstacles(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let (target, place) = (&self.target, self.target.place());
        let mut obstacles = snapshot.faults(&place, &target.rules.faults);
        if let Some(Stored { record: Err(why), .. }) = &self.stored {
            let message = format!(
                "the record {} cannot be read, because {why}; restore it, or delete it to treat every entry as foreign",
                Record::secret_name(&target.meta.uid)
            );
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

    fn aim(&self, snapshot: &Snapshot, id: &ObjectRef) -> Aim {
        let rules = &self.target.rules;
        if !self.target.meta.deleting() && (rules.object.as_ref() == Some(id) || rules.spec.suspend) {
            return Aim::Merge;
        }
        let unsure = !rules.readable || matches!(&self.stored, Some(Stored { record: Err(_), .. }));
        if unsure || rules.spec.suspend || snapshot.uninstalling || rules.spec.deletion_policy == DeletionPolicy::Orphan
        {
            Aim::Orphan
        } else {
            Aim::Revoke
        }
    }

    fn work_out(&mut self, snapshot: &Snapshot, id: ObjectRef, cache: Option<&Self>) {
        let (target, object, aim) = (self.target.clone(), self.object.clone(), self.aim(snapshot, &id));
        let (object, policy) = (object.as_deref(), &target.rules.policy);
        let old =
            snapshot.record(&target).cloned().or_else(|| takeover::seed(snapshot, &target, object?).map(Arc::new));
        let awaits_takeover = old.is_none() && target.has_cmmc_status();
        let old = old.unwrap_or_else(|| Arc::new(Record::new(id)));
        let context = Context { gathering: Gathering { snapshot, target: &target, cache }, object, old: &old, aim };
        let mut works = context.open(self);
        let mut keys: Keys = works
            .iter_mut()
            .filter_map(|work| {
                Some((work.name.clone(), Keyed { ownership: work.ownership.take()?, wanted: Vec::new() }))
            })
            .collect();
        self.budget = Budget::fit(&target.rules, others_bytes(object, &works, &keys), &mut self.fragments);
        let resolution = entries::resolve(&mut keys, &mut self.fragments, policy);
        let frozen = works.iter().any(|work| work.frozen);
        let key_plans = works.into_iter().map(|work| context.close(work, self, &keys, &resolution)).collect();
        self.plan = Planner { snapshot, target: &target, object, old: &old, aim }.plan(key_plans);
        // Ownership must not be given up, or first recorded, over a key that cannot be read.
        if frozen && (aim == Aim::Revoke || awaits_takeover) {
            self.plan = Plan::default();
        }
        if !self.plan.is_empty() && !target.rules.spec.suspend {
            self.plan.changes = audit::changes(&resolution, &self.fragments, policy);
            let spared = resolution.spared.iter().map(|(_, entry, vital)| {
                format!(
                    "{} is {}, so it was not revoked and is now a foreign entry",
                    quote(entry.label()),
                    vital.describe()
                )
            });
            self.plan.notices =
                spared.map(|message| Notice { fragment: None, reason: "VitalEntryKept", message }).collect();
        }
        (self.contests, self.before, self.after) = (resolution.contests, resolution.before, resolution.after);
    }
}

impl Snapshot {
    pub(super) fn second_merge_target(&self, target: &Target) -> Option<Finding> {
        let object = target.rules.object.as_ref()?;
        let holder = self.holder(object).filter(|holder| holder.name != target.name)?;
        let message = format!(
            "{object} already belongs to the MergeTarget {}; add the keys there, or point a MergeSource at it",
            holder.name
        );
        Some(Finding::error(Code::SecondMergeTarget, message).at(&target.place().key("spec.target")))
    }
}

/// The size of what is in the target and comes from no fragment.
fn others_bytes(object: Option<&Object>, works: &[Work<'_>], keys: &Keys) -> usize {
    let merged = |name: &str| works.iter().any(|work| &*work.name == name && !work.frozen);
    let other_keys: usize = object
        .iter()
        .flat_map(|object| &object.data)
        .filter(|(name, _)| !merged(name))
        .map(|(_, text)| crate::bytes::len(text))
        .sum();
    let foreign = |Keyed { ownership, .. }: &Keyed| {
        ownership.listing.rest.len() + ownership.foreign().map(|entry| entry.text.len()).sum::<usize>()
    };
    other_keys + keys.values().map(foreign).sum::<usize>()
}
