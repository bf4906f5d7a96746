//! Everything that one merge found out. The reconciler takes the plan from it, and admission looks things up in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::access::{BoundNames, Grant};
use crate::engine::decide::{Fragment, FragmentState, expiry, position_of};
use crate::engine::fragment::{Validation, has_end};
use crate::engine::limits::SizeBudget;
use crate::engine::limits::memory::MemoryBudget;
use crate::engine::merge::{Claim, ClaimsByIdentity, Orphans, ParsedTexts, Scope, UsedRoles};
use crate::engine::model::{KnownRoles, MergeTarget, Snapshot, StoredRecord};
use crate::engine::record::FragmentId;
use crate::engine::stores::eks::AccessEntryPlan;
use crate::engine::stores::remaining::Remaining;
use crate::engine::stores::text::{Plan, Steps};
use crate::finding::Finding;
use crate::format::{Entry, Table};
use crate::k8s::{Name, Object, ObjectRef};
use crate::sops::KmsKey;

const MOST_KMS_REQUESTS_PER_NAMESPACE: usize = 256;

pub enum Phase {
    Active,
    /// A watch has not been listed yet, so there is no plan. Holds the reason, if it is failing.
    Waiting(Option<String>),
    /// Nothing is merged, for these reasons.
    Invalid(Vec<Finding>),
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
    pub watch_failure: Option<String>,
    /// Roles and bindings are still being listed, and the scope is `Revocations` until they are.
    pub awaits_rbac: bool,
    /// The time for which it was made.
    pub now: Timestamp,
    /// The sources that were being deleted, and whether a CRD was, when the plan was made.
    pub leaving: Vec<Name>,
    pub uninstalling: bool,
    /// By key, then by namespace and name.
    pub fragments: Vec<Fragment>,
    /// Findings on the keys, not on any one fragment.
    pub problems: Vec<Finding>,
    /// Those of `problems` that keep the target from following its fragments.
    pub blockers: Vec<Finding>,
    /// Warnings of what is merged as asked, but is unlikely to be meant.
    pub advice: Vec<Finding>,
    pub orphans: Orphans,
    /// The access that was ended and is still in effect, the gravest first.
    pub remaining: Vec<Remaining>,
    pub memory: MemoryBudget,
    pub plan: Plan,
    pub access_entries: AccessEntryPlan,
    /// What the target says, now and once the plan is carried out.
    pub before: Table,
    pub after: Table,
    /// Each key's text once the plan is carried out.
    pub texts: BTreeMap<Arc<str>, Arc<str>>,
    /// What would be mapped for the permission sets whose roles are not known, each under its stand-in.
    pub unresolved: Vec<Arc<Entry>>,
    pub permission_sets: UsedRoles,
    /// The index in which admission looks a principal up.
    pub claims_by_identity: ClaimsByIdentity,
    pub size: SizeBudget,
    pub parsed: ParsedTexts,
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
            watch_failure: None,
            awaits_rbac: false,
            now: Timestamp::default(),
            leaving: Vec::new(),
            uninstalling: false,
            fragments: Vec::new(),
            problems: Vec::new(),
            blockers: Vec::new(),
            advice: Vec::new(),
            orphans: Orphans::default(),
            remaining: Vec::new(),
            memory: MemoryBudget::default(),
            plan: Plan::default(),
            access_entries: AccessEntryPlan::default(),
            before: Table::default(),
            after: Table::default(),
            texts: BTreeMap::new(),
            unresolved: Vec::new(),
            permission_sets: UsedRoles::default(),
            claims_by_identity: ClaimsByIdentity::new(),
            size: SizeBudget::default(),
            parsed: ParsedTexts::new(&target.rules),
        }
    }

    pub fn fragment(&self, key: &str, id: &FragmentId) -> Option<&Fragment> {
        position_of(&self.fragments, key, id).map(|position| &self.fragments[position])
    }

    /// The validation of one of its fragments, if that found no fault and `object` has the same text, under the
    /// same rules. The old object of an update nearly always has one.
    pub fn clean_validation(&self, target: &MergeTarget, known: &Fragment, object: &Object) -> Option<Arc<Validation>> {
        let is_same = Arc::ptr_eq(&self.target.rules, &target.rules)
            && known.keys_version.is_none()
            && !known.is_over_budget
            && known.validation.permission_sets.is_empty()
            && known.object.as_deref().is_some_and(has_end) == has_end(object)
            && object.text(&known.origin.id.key) == Some(known.text()?);
        (is_same && known.validation.findings.is_empty()).then(|| known.validation.clone())
    }

    /// The identities, in their order, to which one of its fragments only adds or would add.
    pub fn additions_of(&self, fragment: &Fragment) -> Box<[Arc<str>]> {
        if fragment.expires().is_none() {
            return Box::default();
        }
        let adds = |identity: &&Arc<str>| {
            let mut claims = self.claims_by_identity.get(*identity).into_iter().flat_map(|claims| &claims.ranked);
            claims.any(|claim| claim.origin.is(&fragment.origin) && (claim.adds || !claim.is_live))
        };
        let identities: BTreeSet<_> =
            fragment.entries().iter().map(|(entry, _)| &entry.identity).filter(adds).collect();
        identities.into_iter().cloned().collect()
    }

    /// What a review knows of permission sets.
    pub fn known_roles<'a>(&'a self, snapshot: &'a Snapshot) -> KnownRoles<'a> {
        let is_aws_auth = self.target.rules.object.as_ref().is_some_and(ObjectRef::is_aws_auth);
        KnownRoles::new(snapshot, is_aws_auth.then_some(&self.permission_sets.roles))
    }

    /// The fragments that an entry of the target comes from, each with its claim.
    pub fn givers<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = (&'a Fragment, &'a Claim)> {
        let claims = self.claims_by_identity.get(&entry.identity);
        let is_shared = self.target.rules.policy.shares(entry);
        let is_united = is_shared || claims.is_some_and(|claims| claims.are_united_in(entry));
        let claims = claims.into_iter().flat_map(|claims| &claims.ranked);
        claims
            .filter(move |claim| claim.is_granted() && (is_united || claim.entry.terms == entry.terms))
            .filter(|claim| claim.entry.label().eq_ignore_ascii_case(entry.label()))
            .filter_map(|claim| Some((self.fragment(&claim.origin.key, &claim.origin.id)?, claim)))
    }

    /// The fragments that gave an entry which has yet to be changed or taken away, as while the target is suspended.
    pub fn earlier_givers<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Fragment> {
        let stays = self.after.get(&entry.identity).is_some_and(|after| after.fingerprint == entry.fingerprint);
        let candidates = if stays { &[] } else { &self.fragments[..] };
        candidates.iter().filter(|fragment| {
            let mut recorded = fragment.recorded.iter().flat_map(|content| &content.entries);
            recorded.any(|(own, _)| own.identity == entry.identity)
        })
    }

    /// When the last fragment that keeps an entry alive ends, if all of them do.
    pub fn expiry_of(&self, entry: &Entry) -> Option<Timestamp> {
        let keeping = self.givers(entry).filter(|(_, claim)| !claim.only_adds());
        let ends: Option<Vec<_>> = keeping.map(|(fragment, _)| fragment.expires()).collect();
        ends?.into_iter().max()
    }

    /// The groups of an entry that end before it does, each with its end.
    pub fn expiring_groups(&self, entry: &Entry) -> BTreeMap<String, Timestamp> {
        let mut ends: BTreeMap<String, Timestamp> = BTreeMap::new();
        for (fragment, claim) in self.givers(entry) {
            for group in claim.entry.grant.iter().flat_map(|grant| &grant.groups) {
                let end = ends.entry(group.to_string()).or_insert(Timestamp::MIN);
                *end = fragment.expires().unwrap_or(Timestamp::MAX).max(*end);
            }
        }
        let own_end = self.expiry_of(entry).unwrap_or(Timestamp::MAX);
        ends.retain(|_, end| *end < own_end);
        ends
    }

    /// When it has to be made again, even if nothing in the cluster changes.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.fragments.iter().filter_map(|fragment| fragment.next_change(self.now)).min()
    }

    /// Whether a change to the bindings of these names could change it. That is so if a tenant has one, or asks for it.
    pub fn depends_on(&self, bound: &BoundNames) -> bool {
        for fragment in self.fragments.iter().filter(|fragment| !fragment.origin.trusted) {
            let contents = fragment.validation.content.iter().chain(&fragment.recorded);
            for (entry, _) in contents.flat_map(|content| &content.entries) {
                if entry.grant.iter().flat_map(Grant::names).any(|name| bound.could_include(&name)) {
                    return true;
                }
            }
        }
        false
    }

    /// The fragments that end soon, each with its end.
    pub fn expiring(&self) -> impl Iterator<Item = (&Fragment, Timestamp)> {
        let ends = self.fragments.iter().filter_map(|fragment| Some((fragment, fragment.expires()?)));
        ends.filter(|(_, end)| self.now.duration_until(*end) <= expiry::NOTICE)
    }

    /// The answers from KMS that could unlock fragments. They share one deadline, so namespaces take turns, and
    /// each asks for only so many. Its other fragments are unlocked by later merges.
    pub fn kms_requests(&self) -> Vec<KmsKey> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        let mut requests = Vec::new();
        for fragment in &self.fragments {
            for request in &fragment.validation.kms_requests {
                let turn = counts.entry(fragment.origin.namespace()).or_default();
                *turn += 1;
                if *turn <= MOST_KMS_REQUESTS_PER_NAMESPACE {
                    requests.push((*turn, request));
                }
            }
        }
        requests.sort_by_key(|(turn, _)| *turn);
        requests.into_iter().map(|(_, request)| request.clone()).collect()
    }

    /// The objects whose live content the plan revokes.
    pub fn revoked(&self) -> impl Iterator<Item = &ObjectRef> {
        let gone = self
            .fragments
            .iter()
            .filter(|fragment| fragment.state == FragmentState::Revoked && fragment.origin.id.is_object());
        gone.map(|fragment| &fragment.origin.id.object)
    }

    /// The steps that carry out its plan.
    pub fn steps(&self) -> Steps {
        Steps::new(&self.plan, self.stored.as_ref().and_then(|stored| stored.record.as_ref().ok()))
    }
}
