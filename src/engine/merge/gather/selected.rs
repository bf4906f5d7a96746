//! Gathers the fragments of one key: those selected now, and those that the record remembers.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use compact_str::CompactString;

use crate::api::DeletionPolicy;
use crate::engine::fragment::{Content, Keyring, Validation};
use crate::engine::merge::fragment::{Fragment, FragmentOrigin, FragmentState};
use crate::engine::merge::memory::{self, MemoryBudget};
use crate::engine::model::{KeyRules, MergeSource, MergeTarget, Snapshot};
use crate::engine::pipeline::MergeResult;
use crate::engine::record::{FragmentId, KeyRecord, LiveContent, Record, Tag};
use crate::finding::keep_first;
use crate::format::Merger;
use crate::k8s::{Name, Object};

/// How many findings a merge keeps for one fragment.
const MOST_KEPT: usize = 100;

pub struct Gathering<'a> {
    pub snapshot: &'a Snapshot,
    pub target: &'a MergeTarget,
    /// The last merge under the same rules, whose verdicts hold for unchanged objects.
    pub cache: Option<&'a MergeResult>,
}

impl Gathering<'_> {
    /// The fragments that sources select for a key, in order.
    pub fn selected(&self, name: &Arc<str>, key: &KeyRules, memory: &mut MemoryBudget) -> Vec<Fragment> {
        let mut found = self.selections(name);
        let mut earlier = Cursor::default();
        for selection in &mut found {
            let cached = self.cache.map_or(&[][..], |merge| &merge.fragments);
            let kms_requests = (name, &selection.id);
            let position =
                earlier.find(cached, |fragment| (&fragment.origin.key, &fragment.origin.id).cmp(&kms_requests));
            selection.known = position.map(|position| &cached[position]);
        }
        // Older fragments are paid for first, so that a new one never displaces them.
        let mut by_age: Vec<usize> = (0..found.len()).collect();
        for namespace in by_age.chunk_by_mut(|a, b| found[*a].namespace() == found[*b].namespace()) {
            namespace.sort_by_cached_key(|position| CompactString::from(found[*position].object.meta.age()));
        }
        let mut shared: Arc<[Name]> = Arc::default();
        let mut fragments: Vec<Option<Fragment>> = found.iter().map(|_| None).collect();
        for position in by_age {
            let selection = &found[position];
            // Neighbours nearly always have the same sources, and then share one list.
            if !shared.iter().eq(selection.sources.iter().copied()) {
                shared = selection.sources.iter().copied().cloned().collect();
            }
            fragments[position] = Some(self.validation(name, key, selection, shared.clone(), memory));
        }
        fragments.into_iter().flatten().collect()
    }

    /// Each fragment once, by namespace and name.
    fn selections(&self, name: &Arc<str>) -> Vec<Selection<'_>> {
        let mut found = Vec::new();
        for source in self.snapshot.feeding(self.target).filter(|source| source.target_key == *name) {
            for object in self.snapshot.selected(source) {
                let id = FragmentId { object: object.id.clone(), key: source.key.clone() };
                found.push(Selection { id, object, opener: source, sources: vec![&source.name], known: None });
            }
        }
        // Each source's objects are in order already, so this takes little more than one pass.
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|repeat, first| {
            if repeat.id != first.id {
                return false;
            }
            first.sources.append(&mut repeat.sources);
            first.opener = std::cmp::min_by_key(first.opener, repeat.opener, |source| source.precedence());
            true
        });
        found
    }

    fn validation(
        &self,
        name: &Arc<str>,
        key: &KeyRules,
        &Selection { ref id, object, opener, known, .. }: &Selection<'_>,
        sources: Arc<[Name]>,
        memory: &mut MemoryBudget,
    ) -> Fragment {
        let namespace = &object.id.name.namespace;
        let keyring = Keyring::new(self.snapshot, opener, object);
        let keys_version = keyring.version();
        let known = known.filter(|known| {
            known.object.as_ref().is_some_and(|old| Arc::ptr_eq(old, object))
                && known.keys_version == keys_version
                && known.validation.kms_requests.is_empty()
                && known.validation.is_over_budget != memory.has_room(namespace, known.validation.cost)
        });
        let (origin, validation) = match known {
            Some(known) => (known.origin.clone(), known.validation.clone()),
            None => {
                let origin = FragmentOrigin::new(self.target, name, id.clone(), Some(object));
                let validation =
                    within_budget(memory, namespace, || origin.validate(self.target, key, object, &keyring));
                (Arc::new(origin), Arc::new(validation))
            }
        };
        // What did not fit is paid for too, so that nothing after it is even read.
        memory.spend(namespace, validation.cost);
        memory.ran_out |= validation.is_over_budget;
        Fragment {
            object: Some(object.clone()),
            sources,
            keys_version,
            ..Fragment::new(origin, FragmentState::Selected, validation)
        }
    }

    /// The starting content of a key, as a fragment that comes before all others.
    pub fn starting(&self, name: &Arc<str>, validation: Validation) -> Fragment {
        self.without_object(name, FragmentId::default(), FragmentState::Selected, validation)
    }

    fn without_object(
        &self,
        name: &Arc<str>,
        id: FragmentId,
        state: FragmentState,
        validation: Validation,
    ) -> Fragment {
        let orphan = state == FragmentState::Orphaned;
        let origin = Arc::new(FragmentOrigin { orphan, ..FragmentOrigin::new(self.target, name, id, None) });
        Fragment::new(origin, state, Arc::new(validation))
    }

    /// Gives each fragment its live content, and adds those that are live but no longer selected.
    /// `gone` gives their standing where the key itself is not in the spec.
    pub fn recall(
        &self,
        fragments: &mut Vec<Fragment>,
        name: &Arc<str>,
        merger: &Merger,
        (record, key): (&Record, &KeyRecord),
        gone: Option<&dyn Fn(&LiveContent) -> FragmentState>,
    ) {
        let selected = fragments.len();
        let (nameless, named): (Vec<_>, Vec<_>) = key.fragments.iter().partition(|live| live.id.is_nameless());
        let by_tag = if nameless.is_empty() { HashMap::new() } else { by_tag(fragments) };
        let mut orphans = None;
        let mut cursor = Cursor::default();
        for live in named.into_iter().chain(nameless) {
            let found = if live.id.is_nameless() {
                let tagged = by_tag.get(&(live.id.object.name.namespace.clone(), live.id.tag()));
                tagged.copied().filter(|index| fragments[*index].previous.is_none())
            } else {
                cursor.find(&fragments[..selected], |fragment| fragment.origin.id.cmp(&live.id))
            };
            let index = found.unwrap_or_else(|| {
                let state = match gone {
                    Some(gone) => gone(live),
                    None => self.state(record, live, &mut orphans),
                };
                let fragment = self.without_object(name, live.id.clone(), state, Validation::default());
                fragments.push(Fragment { sources: live.sources.clone(), ..fragment });
                fragments.len() - 1
            });
            let fragment = &mut fragments[index];
            let same = fragment.validation.content.clone().filter(|content| content.text == live.text);
            fragment.previous = same.or_else(|| Content::restore(merger, live).map(Arc::new));
            fragment.was_orphan = live.is_orphan();
            fragment.expires = live.expires.clone();
        }
        if fragments.len() > selected {
            fragments.sort_by(|a, b| a.origin.id.cmp(&b.origin.id));
        }
    }

    fn state(&self, record: &Record, live: &LiveContent, orphans: &mut Option<HashSet<FragmentId>>) -> FragmentState {
        let snapshot = self.snapshot;
        let orphans = orphans.get_or_insert_with(|| {
            let leaving = |source: &&Arc<MergeSource>| {
                source.meta.deleting()
                    && source.spec.deletion_policy == DeletionPolicy::Orphan
                    && snapshot.source_works(source)
            };
            let offered = |source: &Arc<MergeSource>| -> Vec<_> {
                snapshot
                    .selected(source)
                    .map(|object| FragmentId { object: object.id.clone(), key: source.key.clone() })
                    .collect()
            };
            snapshot.sources_of(&self.target.name).filter(leaving).flat_map(offered).collect()
        });
        let by_source = |name: &Name| match snapshot.sources.get(name) {
            None if snapshot.uninstalling || record.orphaning.contains(name) => FragmentState::Orphaned,
            Some(source) if source.meta.deleting() => {
                let unverifiable = !snapshot.source_works(source) && record.orphaning.contains(name);
                if snapshot.uninstalling || unverifiable || orphans.contains(&live.id) {
                    FragmentState::Orphaned
                } else {
                    FragmentState::Revoked
                }
            }
            Some(source) if !snapshot.source_works(source) => FragmentState::SourceInvalid,
            _ => FragmentState::Revoked,
        };
        let standings: Vec<_> = live.sources.iter().map(by_source).collect();
        let kept =
            [FragmentState::SourceInvalid, FragmentState::Orphaned].into_iter().find(|state| standings.contains(state));
        kept.unwrap_or(if live.is_orphan() { FragmentState::Orphaned } else { FragmentState::Revoked })
    }
}

/// One object that sources select.
struct Selection<'a> {
    id: FragmentId,
    object: &'a Arc<Object>,
    /// The source whose keys decrypt it.
    opener: &'a MergeSource,
    sources: Vec<&'a Name>,
    /// The same fragment in the last merge.
    known: Option<&'a Fragment>,
}

impl Selection<'_> {
    fn namespace(&self) -> &str {
        &self.id.object.name.namespace
    }
}

/// Searches a sorted list for things that are mostly asked for in its own order.
#[derive(Default)]
struct Cursor {
    next: usize,
}

impl Cursor {
    fn find<T>(&mut self, sorted: &[T], compare: impl Fn(&T) -> Ordering) -> Option<usize> {
        let is_next = sorted.get(self.next).is_some_and(|item| compare(item).is_eq());
        let position = if is_next { self.next } else { sorted.binary_search_by(compare).ok()? };
        self.next = position + 1;
        Some(position)
    }
}

/// The verdict from `validate`, unless the namespace cannot pay for it.
fn within_budget(memory: &MemoryBudget, namespace: &str, validate: impl FnOnce() -> Validation) -> Validation {
    let over_budget =
        |cost| Validation { cost, is_over_budget: true, ..Validation::refused(memory::refusal(namespace)) };
    if !memory.has_room(namespace, 1) {
        return over_budget(1);
    }
    let mut validation = validate();
    if !memory.has_room(namespace, validation.cost) {
        return over_budget(validation.cost);
    }
    keep_first(&mut validation.findings, MOST_KEPT);
    validation
}

/// The position of each fragment, by what a mark calls it.
pub fn by_tag(fragments: &[Fragment]) -> HashMap<(Arc<str>, Tag), usize> {
    let name = |fragment: &Fragment| (fragment.origin.namespace().clone(), fragment.origin.id.tag());
    fragments.iter().map(name).zip(0..).collect()
}
