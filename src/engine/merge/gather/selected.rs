//! Validates the fragments that sources select for one key, within each namespace's memory budget.

use std::sync::Arc;

use compact_str::CompactString;

use super::{Cache, Cursor};
use crate::engine::decide::{Fragment, FragmentInput, FragmentState};
use crate::engine::fragment::{FragmentOrigin, Keyring, Validation, validate_fragment};
use crate::engine::limits::memory::MemoryBudget;
use crate::engine::model::{KeyRules, KnownRoles, MergeTarget, Selection, Snapshot};
use crate::finding::keep_first;
use crate::k8s::{Name, Object};

/// How many findings a merge keeps for one fragment.
const MOST_KEPT: usize = 100;

/// The fragments in their order.
pub fn selected_fragments(
    roles: KnownRoles<'_>,
    target: &MergeTarget,
    name: &Arc<str>,
    cache: Cache<'_>,
    memory: &mut MemoryBudget,
) -> Vec<FragmentInput> {
    let snapshot = roles.snapshot;
    let Some(key) = target.rules.keys.get(name) else { return Vec::new() };
    let selections = snapshot.selections(target, name);
    let earlier = find_earlier(&selections, name, cache.fragments);
    let validator = Validator { snapshot, target, name, key, roles, has_same_rules: cache.has_same_rules };

    let mut sources: Arc<[Name]> = Arc::default();
    let mut fragments: Vec<Option<FragmentInput>> = selections.iter().map(|_| None).collect();
    // Older fragments are paid for first, so that a new one never displaces them.
    for position in oldest_first(&selections) {
        let selection = &selections[position];
        // Neighbours nearly always have the same sources, and then share one list.
        if !sources.iter().eq(selection.sources.iter().copied()) {
            sources = selection.sources.iter().copied().cloned().collect();
        }
        let fragment = validator.fragment(selection, earlier[position], memory);
        fragments[position] = Some(FragmentInput { sources: sources.clone(), ..fragment });
    }
    fragments.into_iter().flatten().collect()
}

/// For each selection, the same fragment in the last merge.
fn find_earlier<'a>(
    selections: &[Selection<'_>],
    name: &Arc<str>,
    cached: &'a [Fragment],
) -> Vec<Option<&'a FragmentInput>> {
    let mut cursor = Cursor::default();
    let find = |selection: &Selection<'_>| {
        let sought = (name, &selection.id);
        let position = cursor.find(cached, |fragment| (&fragment.origin.key, &fragment.origin.id).cmp(&sought))?;
        Some(&*cached[position])
    };
    selections.iter().map(find).collect()
}

/// The positions in `selections`, with those of each namespace sorted by age.
fn oldest_first(selections: &[Selection<'_>]) -> Vec<usize> {
    let namespace = |position: usize| &selections[position].id.object.name.namespace;
    let mut positions: Vec<usize> = (0..selections.len()).collect();
    for neighbours in positions.chunk_by_mut(|a, b| namespace(*a) == namespace(*b)) {
        neighbours.sort_by_cached_key(|position| CompactString::from(selections[*position].object.meta.age()));
    }
    positions
}

struct Validator<'a> {
    snapshot: &'a Snapshot,
    target: &'a MergeTarget,
    name: &'a Arc<str>,
    key: &'a KeyRules,
    roles: KnownRoles<'a>,
    has_same_rules: bool,
}

impl Validator<'_> {
    fn fragment(
        &self,
        selection: &Selection<'_>,
        earlier: Option<&FragmentInput>,
        memory: &mut MemoryBudget,
    ) -> FragmentInput {
        let object = selection.object;
        let namespace = &object.id.name.namespace;
        let keyring = Keyring::new(self.snapshot, selection.reader, object);
        let keys_version = keyring.version().map(Box::from);
        let unchanged = earlier.filter(|earlier| {
            let is_same = |old: &Arc<Object>| Arc::ptr_eq(old, object) || old.is_the_same_fragment(object);
            let is_same_object = earlier.object.as_ref().is_some_and(is_same);
            self.has_same_rules
                && is_same_object
                && earlier.keys_version == keys_version
                && earlier.validation.kms_requests.is_empty()
                && earlier.validation.has_the_same_roles(self.roles)
        });
        let origin = match unchanged {
            Some(earlier) => earlier.origin.clone(),
            None => Arc::new(FragmentOrigin::new(self.target, self.name, selection.id.clone(), Some(object))),
        };

        // A fragment is not even read if it is known not to fit.
        let mut memory_cost = unchanged.map_or(1, |earlier| earlier.memory_cost);
        let mut validation = None;
        if memory.has_room(namespace, memory_cost) {
            let read = match unchanged {
                Some(earlier) if !earlier.is_over_budget => earlier.validation.clone(),
                _ => self.validate(&origin, object, &keyring, earlier),
            };
            memory_cost = read.cost;
            validation = Some(read);
        }

        let is_over_budget = !memory.has_room(namespace, memory_cost);
        // What did not fit is paid for too, so that nothing after it is read.
        memory.spend(namespace, memory_cost);
        if is_over_budget {
            memory.ran_out = true;
            validation = None;
        }
        let fragment = FragmentInput::new(origin, FragmentState::Selected, validation.unwrap_or_default());
        let is_encrypted = self.target.rules.spec.kind.is_secret() && keyring.is_encrypted(object);
        FragmentInput {
            object: Some(object.clone()),
            keys_version,
            memory_cost,
            is_over_budget,
            is_encrypted,
            ..fragment
        }
    }

    fn validate(
        &self,
        origin: &FragmentOrigin,
        object: &Object,
        keyring: &Keyring<'_>,
        earlier: Option<&FragmentInput>,
    ) -> Arc<Validation> {
        let mut validation = validate_fragment(origin, object, &self.target.rules, self.key, keyring, self.roles);
        keep_first(&mut validation.findings, MOST_KEPT);
        // After a change to the spec most fragments read as before. Keeping the earlier copy saves megabytes.
        if let Some(known) = earlier.and_then(|earlier| earlier.validation.content.as_ref())
            && validation.content.as_ref().is_some_and(|content| content.has_the_same_mappings(known))
        {
            validation.content = Some(known.clone());
        }
        Arc::new(validation)
    }
}
