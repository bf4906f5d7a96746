//! Works out everything about one MergeTarget: its fragments' verdicts, the index that admission
//! looks things up in, and the plan.

mod cluster_state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::fragment::Validation;
use super::merge::{
    ClaimsByIdentity, Context, EntryKey, EntryKeys, FoundRecord, Fragment, FragmentOrigin, FragmentState, GatheredKey,
    Gathering, MemoryBudget, RecordOrigin, Resolution, Scope, SizeBudget, TARGET_BYTES, entries, memory, mounts,
    orphans, revocations, shared_without_owner,
};
use super::model::{MergeTarget, Rules, Snapshot, StoredRecord, WatchId};
use super::plan::{Action, Notice, Plan, Planner, Ranked, RecordChange, Withheld, audit};
use super::record::{FragmentId, Mark, Record, Unreadable};
use crate::access::Table;
use crate::api::DeletionPolicy;
use crate::finding::{Code, Finding, Place, quote};
use crate::format::{Entry, Listing, Merger};
use crate::k8s::{Name, Object, ObjectRef};
use crate::sops::KmsKey;
pub use cluster_state::ClusterState;

/// How many orphans are named. The rest are counted.
const MOST_ORPHANS_NAMED: usize = 200;

pub enum Phase {
    Active,
    /// A watch has not been listed yet, so there is no plan. Holds the reason, if it is failing.
    Waiting(Option<String>),
    /// Nothing is merged, for these reasons.
    Invalid(Vec<Finding>),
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

pub struct MergeResult {
    pub target: Arc<MergeTarget>,
    /// The object that the plan writes.
    pub id: Option<ObjectRef>,
    pub object: Option<Arc<Object>>,
    pub stored: Option<StoredRecord>,
    pub phase: Phase,
    pub scope: Scope,
    /// Why a watch that the merge rests on is not known to be alive. The scope is then `Revocations`.
    pub blind: Option<String>,
    /// The sources that were being deleted, and whether a CRD was, when the plan was made.
    pub leaving: Vec<Name>,
    pub uninstalling: bool,
    /// By key, then by namespace and name.
    pub fragments: Vec<Fragment>,
    /// Findings on the keys, not on any one fragment.
    pub problems: Vec<Finding>,
    /// Those of `problems` that keep the target from following its fragments.
    pub blockers: Vec<Finding>,
    pub orphans: Orphans,
    pub memory: MemoryBudget,
    pub plan: Plan,
    /// Who is mapped to what, now and once the plan is carried out.
    pub before: Table,
    pub after: Table,
    /// Each key's text once the plan is carried out.
    pub texts: BTreeMap<Arc<str>, Arc<str>>,
    pub claims_by_identity: ClaimsByIdentity,
    pub budget: SizeBudget,
    /// Texts already parsed, for the next merge.
    pub listings: Vec<(Arc<str>, Arc<str>, Arc<Listing>)>,
    /// The same for keys without entries, of which it only matters that they parse.
    pub parsed: Vec<(Arc<str>, Arc<str>)>,
}

impl MergeResult {
    /// A merge of nothing, for a MergeTarget that has only just been seen.
    pub fn empty(target: &Arc<MergeTarget>) -> Self {
        Self {
            target: target.clone(),
            id: None,
            object: None,
            stored: None,
            phase: Phase::Waiting(None),
            scope: Scope::Everything,
            blind: None,
            leaving: Vec::new(),
            uninstalling: false,
            fragments: Vec::new(),
            problems: Vec::new(),
            blockers: Vec::new(),
            orphans: Orphans::default(),
            memory: MemoryBudget::default(),
            plan: Plan::default(),
            before: Table::default(),
            after: Table::default(),
            texts: BTreeMap::new(),
            claims_by_identity: ClaimsByIdentity::new(),
            budget: SizeBudget::default(),
            listings: Vec::new(),
            parsed: Vec::new(),
        }
    }

    /// `earlier` only saves work; the result is the same without it.
    pub fn new(snapshot: &Snapshot, target: &Arc<MergeTarget>, earlier: Option<&Self>) -> Self {
        Self::within(Scope::Everything, snapshot, target, earlier)
    }

    /// A merge that writes no more than `scope` allows.
    pub fn within(scope: Scope, snapshot: &Snapshot, target: &Arc<MergeTarget>, earlier: Option<&Self>) -> Self {
        let mut merge = Self {
            scope,
            memory: MemoryBudget::new(snapshot, target),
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
            .filter(|id| snapshot.owner_of(id).is_some_and(|owner| owner.name == target.name))
            .cloned();
        merge.object = merge.id.as_ref().and_then(|id| snapshot.objects.get(id)).cloned();
        let watch_ids = merge.watch_ids(snapshot);
        merge.blind = watch_ids.iter().find_map(|watch_id| snapshot.failures.get(watch_id)).cloned();
        if merge.blind.is_some() {
            merge.scope = Scope::Revocations;
        }
        let mut obstacles = merge.obstacles(snapshot);
        if obstacles.is_empty() && !merge.pay_for_schemas() {
            obstacles.push(memory::refusal(&target.name.namespace).at(&target.place()));
        }
        match merge.id.clone() {
            // Only the release that wrote the record can tell what a deletion has to revoke.
            Some(id) if merge.unreadable_record().is_some() && merge.action(snapshot, &id) == Action::Revoke => {
                merge.phase = Phase::Invalid(obstacles);
            }
            Some(id) if obstacles.is_empty() || target.meta.deleting() => {
                merge.phase = Phase::Active;
                merge.work_out(snapshot, id, earlier);
            }
            _ => {
                merge.phase = Phase::Invalid(obstacles);
                merge.plan.finalizes = target.meta.deleting();
                if merge.plan.finalizes && merge.stored.is_some() {
                    merge.plan.record = RecordChange::Delete;
                }
            }
        }
        if let Some(watch_id) = watch_ids.iter().find(|watch_id| !snapshot.is_synced(watch_id)) {
            let failure = snapshot.failures.get(watch_id).cloned();
            // A target that we cannot read holds its MergeTarget only while there is something to revoke.
            let nothing_to_revoke = merge.stored.is_none()
                || merge.id.as_ref().is_none_or(|id| merge.action(snapshot, id) == Action::Orphan);
            let untouched = failure.is_some() && nothing_to_revoke && !WatchId::BASIC.contains(watch_id);
            merge.plan = Plan { finalizes: untouched && target.meta.deleting(), ..Plan::default() };
            merge.phase = Phase::Waiting(failure);
        }
        merge
    }

    /// The watches that it rests on.
    fn watch_ids(&self, snapshot: &Snapshot) -> Vec<WatchId> {
        let target = &self.target;
        let sources = snapshot
            .sources_of(&target.name)
            .filter(|source| !target.meta.deleting() && snapshot.source_works(source) && source.may_feed(target));
        let own = self.id.clone().map(WatchId::Named);
        WatchId::BASIC.into_iter().chain(own).chain(sources.flat_map(|source| source.watch_ids())).collect()
    }

    /// False if its namespace's other MergeTargets have left nothing, in which case nothing is even compiled.
    fn pay_for_schemas(&mut self) -> bool {
        let MergeTarget { name, rules, .. } = &*self.target;
        let has_room = self.memory.has_room(&name.namespace, 1);
        if has_room {
            rules.keys.values().for_each(|key| _ = key.schema());
        }
        self.memory.spend(&name.namespace, rules.schemas.bytes());
        self.memory.ran_out |= !has_room;
        has_room
    }

    /// A tenant's own MergeTarget also pays for what it holds of its target and its record.
    fn pay_for_target(&mut self) {
        let listed =
            self.listings.iter().flat_map(|(.., listing)| &listing.entries).map(|entry| memory::of_entry(entry));
        let outdated = self.fragments.iter().filter(|fragment| !fragment.is_merged_as_written());
        let remembered = outdated.filter_map(|fragment| fragment.previous.as_deref()).map(memory::of_content);
        let cost = listed.chain(remembered).chain(self.texts.values().map(|text| text.len())).sum();
        self.memory.spend(&self.target.name.namespace, cost);
    }

    pub fn block(&mut self, problem: Finding) {
        self.blockers.push(problem.clone());
        self.problems.push(problem);
    }

    pub fn fragment(&self, key: &str, id: &FragmentId) -> Option<&Fragment> {
        let found =
            self.fragments.binary_search_by(|fragment| (&*fragment.origin.key, &fragment.origin.id).cmp(&(key, id)));
        found.ok().map(|index| &self.fragments[index])
    }

    /// The entries in `text`, if this merge has read it for the key `name` as `rules` would.
    pub fn listing(&self, rules: &Rules, name: &str, text: &str) -> Option<Arc<Listing>> {
        let own = &self.target.rules;
        let reads_alike = own.keys.get(name)?.format == rules.keys.get(name)?.format
            && own.spec.secret_provider_class == rules.spec.secret_provider_class;
        let (.., listing) = self.listings.iter().find(|(key, read, _)| &**key == name && &**read == text)?;
        reads_alike.then(|| listing.clone())
    }

    pub fn has_parsed(&self, name: &str, text: &str) -> bool {
        self.parsed.iter().any(|(key, parsed)| &**key == name && &**parsed == text)
    }

    /// The verdict on the fragment in `object`, if this merge found no fault in the same text under the
    /// same rules. The old object of an update nearly always has one.
    pub fn clean_validation(
        &self,
        target: &MergeTarget,
        origin: &FragmentOrigin,
        object: &Object,
    ) -> Option<Arc<Validation>> {
        let known = self.fragment(&origin.key, &origin.id)?;
        let is_same = Arc::ptr_eq(&self.target.rules, &target.rules)
            && known.keys_version.is_none()
            && object.text(&origin.id.key) == Some(known.text()?);
        (is_same && known.validation.findings.is_empty()).then(|| known.validation.clone())
    }

    /// The fragments that an entry of the target comes from, each with its own version of it.
    pub fn authors<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = (String, &'a Entry)> {
        let claims = self.claims_by_identity.get(&entry.identity).into_iter().flat_map(|claims| &claims.claims);
        let giving = claims
            .filter(|claim| claim.live && (claim.entry.terms == entry.terms || self.target.rules.policy.shares(entry)));
        giving
            .filter(|claim| claim.entry.label().eq_ignore_ascii_case(entry.label()))
            .map(|claim| (claim.origin.label(), &*claim.entry))
    }

    /// The answers from KMS that could unlock fragments.
    pub fn kms_requests(&self) -> Vec<KmsKey> {
        self.fragments.iter().flat_map(|fragment| &fragment.validation.kms_requests).cloned().collect()
    }

    /// The objects whose live content the plan revokes.
    pub fn revoked(&self) -> impl Iterator<Item = &ObjectRef> {
        let gone = self
            .fragments
            .iter()
            .filter(|fragment| fragment.state == FragmentState::Revoked && fragment.origin.id.is_object());
        gone.map(|fragment| &fragment.origin.id.object)
    }

    /// Why the record cannot be used. The target's mark stands in for one that is merely damaged.
    fn unreadable_record(&self) -> Option<&Unreadable> {
        let why = self.stored.as_ref()?.record.as_ref().err()?;
        let has_mark = || self.object.as_deref().and_then(Mark::read).is_some();
        if matches!(why, Unreadable::Damaged(_)) && has_mark() {
            return None;
        }
        Some(why)
    }

    fn obstacles(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let (target, place) = (&self.target, self.target.place());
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

    fn action(&self, snapshot: &Snapshot, id: &ObjectRef) -> Action {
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

    fn work_out(&mut self, snapshot: &Snapshot, id: ObjectRef, earlier: Option<&Self>) {
        let target = self.target.clone();
        let cache = earlier.filter(|earlier| Arc::ptr_eq(&earlier.target.rules, &target.rules));
        let object = self.object.clone();
        let object = object.as_deref();
        let policy = &target.rules.policy;
        let action = self.action(snapshot, &id);
        let scope = if action == Action::Merge { self.scope } else { Scope::Everything };
        let found = FoundRecord::find(snapshot, &target, &id, object);
        let (old, mark) = (&*found.record, found.mark.as_ref());
        let gathering = Gathering { snapshot, target: &target, cache };
        let context = Context {
            gathering,
            earlier,
            object,
            old,
            mark,
            action,
            scope,
            ownership_is_lost: found.origin == RecordOrigin::Lost,
        };

        let mut works = context.open(self);
        let mut keys: EntryKeys = works
            .iter_mut()
            .filter_map(|work| {
                Some((work.name.clone(), EntryKey { ownership: work.ownership.take()?, desired: Vec::new() }))
            })
            .collect();
        let others = Others::measure(object, &works, &keys);
        self.budget = SizeBudget::fit(&target.rules, others.as_they_are, &mut self.fragments);
        for work in &works {
            if let Merger::Entries(format) = &work.merger {
                orphans::hand_over(&mut self.fragments[work.range.clone()], &**format, policy);
                if format.entries_interact()
                    && let Some(entry_key) = keys.get(&work.name)
                {
                    mounts::settle(&mut self.fragments[work.range.clone()], &work.merger, &entry_key.ownership);
                }
            }
        }
        let mut resolution = entries::resolve(&mut keys, &mut self.fragments, policy);
        if scope == Scope::Revocations {
            revocations::only(&mut keys, &self.fragments, &mut resolution, policy);
        }

        let is_cramped = self.budget.total() - others.as_they_are + others.laid_out > TARGET_BYTES;
        let ranked = Ranked { keys: &keys, resolution: &resolution, is_cramped };
        let frozen = works.iter().any(|work| work.frozen);
        let key_plans = works.into_iter().map(|work| context.close(work, self, &ranked)).collect();
        self.plan = Planner { snapshot, target: &target, object, old, mark, action, scope }.plan(key_plans);
        // Ownership must not be given up, or first recorded, over a key that cannot be read.
        if frozen && (action == Action::Revoke || found.origin == RecordOrigin::AwaitingTakeover) {
            self.plan = Plan::default();
        }
        self.report(snapshot, &id, &resolution);
        if !snapshot.settings.is_admin(&target.name.namespace) {
            self.pay_for_target();
        }
        if !self.plan.is_empty() && !target.rules.spec.suspend && self.plan.withheld.is_none() {
            self.plan.changes = audit::changes(&resolution, &self.fragments, policy);
            self.plan.notices = notices(&resolution, found.origin);
        }
        (self.claims_by_identity, self.before, self.after) =
            (resolution.claims_by_identity, resolution.before, resolution.after);
    }

    /// Adds what a person should know about the target as a whole.
    fn report(&mut self, snapshot: &Snapshot, id: &ObjectRef, resolution: &Resolution) {
        if self.plan.withheld == Some(Withheld::Immutable) {
            let message = "the target is immutable, so nothing can be granted or revoked; delete it, and create it again without that field";
            self.block(Finding::error(Code::ImmutableTarget, message).at(&id.place()));
        }
        if self.plan.mark_is_incomplete {
            let message = "its annotations have no room to mark all that is ours, so some of that would turn foreign if the record were lost; back the record up";
            self.problems.push(Finding::warning(Code::OwnershipLost, message).at(&id.place()));
        }
        let held = self.fragments.iter().filter(|fragment| fragment.state == FragmentState::SourceInvalid);
        let sources: BTreeSet<_> = held.flat_map(|fragment| &*fragment.sources).collect();
        let invalid: Vec<_> = sources
            .into_iter()
            .filter_map(|name| snapshot.sources.get(name))
            .filter(|source| !snapshot.source_works(source))
            .collect();
        for source in invalid {
            let message = "it is invalid, so what it gave stays as it is, even if its fragments are deleted; mend it";
            self.block(Finding::error(Code::InvalidSpec, message).at(&source.place()));
        }
        let rules = self.target.rules.clone();
        if !rules.spec.policy.shared_arns.is_empty() {
            for entry in resolution.after.entries().filter(|entry| rules.policy.shares(entry)) {
                let claims =
                    resolution.claims_by_identity.get(&entry.identity).into_iter().flat_map(|claims| &claims.claims);
                let authors = claims.filter(|claim| claim.live).map(|claim| &*claim.origin);
                self.problems.extend(shared_without_owner(entry, authors).map(|finding| finding.at(&id.place())));
            }
        }
    }
}

fn notices(resolution: &Resolution, origin: RecordOrigin) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (_, entry, vital) in &resolution.spared {
        let message = format!(
            "{} is {}, so it was not revoked and is now a foreign entry",
            quote(entry.label()),
            vital.describe()
        );
        notices.push(Notice { fragment: None, reason: "VitalEntryKept", message });
    }
    if origin == RecordOrigin::Lost {
        let message = "the target was merged into before, but neither a record nor a mark says what was ours, so its entries count as foreign; restore the record, or list them in adoptArns";
        notices.push(Notice { fragment: None, reason: "OwnershipLost", message: message.into() });
    }
    notices
}

impl Snapshot {
    pub fn second_merge_target(&self, target: &MergeTarget) -> Option<Finding> {
        let object = target.rules.object.as_ref()?;
        let owner = self.owner_of(object).filter(|owner| owner.name != target.name)?;
        let message = format!(
            "{object} already belongs to the MergeTarget {}; add the keys there, or point a MergeSource at it",
            owner.name
        );
        Some(Finding::error(Code::SecondMergeTarget, message).at(&target.place().key("spec.target")))
    }
}

/// The size of what is in the target and comes from no fragment.
struct Others {
    /// With foreign entries written in our layout.
    laid_out: usize,
    /// With each key in its present layout, where that is tighter.
    as_they_are: usize,
}

impl Others {
    fn measure(object: Option<&Object>, works: &[GatheredKey<'_>], keys: &EntryKeys) -> Self {
        let Some(object) = object else { return Self { laid_out: 0, as_they_are: 0 } };
        let is_merged = |name: &str| works.iter().any(|work| &*work.name == name && !work.frozen);
        let other_keys = object.data.iter().filter(|(name, _)| !is_merged(name));
        let fixed = object.binary_bytes + other_keys.map(|(_, text)| crate::bytes::len(text)).sum::<usize>();
        let mut others = Self { laid_out: fixed, as_they_are: fixed };
        for (name, EntryKey { ownership, .. }) in keys {
            let foreign =
                ownership.listing.rest.len() + ownership.foreign().map(|entry| entry.text.len()).sum::<usize>();
            others.laid_out += foreign;
            others.as_they_are += foreign.min(object.text(name).map_or(0, str::len));
        }
        others
    }
}
