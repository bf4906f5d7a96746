//! The second stage: puts every fragment before the rules of `decide`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::inputs::{GatheredKey, Inputs, Scope};
use super::ownership::Ownership;
use super::sizes::{self, ForeignBytes, Overlaps};
use crate::access::{GivenName, Grant};
use crate::engine::decide::mounts::TakenFiles;
use crate::engine::decide::placeholders::{self, SecretKey};
use crate::engine::decide::{
    self, Context, Decision, Fragment, FragmentInput, Judgement, KeyState, Neighbours, conflicts, orphans,
};
use crate::engine::fragment::Content;
use crate::engine::limits::SizeBudget;
use crate::finding::Finding;
use crate::format::{Merger, WholeFormat};

pub struct Judged {
    pub fragments: Vec<Fragment>,
    /// What the fragments of each key without entries merge into.
    pub texts: BTreeMap<Arc<str>, String>,
    /// What the fragments take now, against which admission measures the next one.
    pub size: SizeBudget,
    /// The target would be too large if its foreign entries were written in our layout.
    pub needs_tight_layout: bool,
}

pub fn judge(
    inputs: &Inputs<'_>,
    keys: &[GatheredKey<'_>],
    ownerships: &BTreeMap<Arc<str>, Ownership>,
    gathered: Vec<FragmentInput>,
) -> Judged {
    let contexts: Vec<_> = keys.iter().map(|key| context_of(inputs, key)).collect();
    let mut context_by_position = Vec::with_capacity(gathered.len());
    let mut decisions = Vec::with_capacity(gathered.len());
    for (key, context) in keys.iter().zip(&contexts) {
        for input in &gathered[key.range.clone()] {
            context_by_position.push(context);
            decisions.push(decide::judge_by_itself(context, input));
        }
    }

    let rules = &inputs.target.rules;
    let foreign = ForeignBytes::measure(inputs.object, keys, ownerships);
    let mut others = Others::new(inputs, &gathered, &decisions, &foreign);
    for position in first_come_first(&gathered, &decisions) {
        let (input, decision) = (&gathered[position], &mut decisions[position]);
        others.take_out(input, decision);
        decide::judge_beside_others(context_by_position[position], input, decision, &others);
        others.put_back(input, decision);
    }
    let overlaps = others.overlaps;

    let mut fragments: Vec<_> =
        gathered.into_iter().zip(decisions).map(|(input, decision)| Fragment::new(input, decision)).collect();
    let mut texts = BTreeMap::new();
    for (key, context) in keys.iter().zip(&contexts).filter(|(key, _)| !key.is_frozen) {
        let own = &mut fragments[key.range.clone()];
        match &key.merger {
            Merger::Entries(format) => {
                add_all(context, own, orphans::judge_all(own, inputs.policy(), context.now));
                if format.entries_interact() {
                    keep_files_apart(context, own, &ownerships[&key.name]);
                }
            }
            Merger::Whole(format) => {
                if inputs.is_secret() && format.overrides() {
                    hold_placeholders(context, key, own);
                }
                texts.insert(key.name.clone(), merge_parts(context, *format, own));
                for fragment in own {
                    placeholders::kept_values(fragment)
                        .into_iter()
                        .for_each(|finding| fragment.decision.report(finding));
                }
            }
        }
    }

    sizes::report_lowered_limit(rules, &mut fragments, &overlaps);
    let mut size = SizeBudget::new(rules.size_limits(), foreign.as_they_are);
    for fragment in &fragments {
        size.spend(fragment.origin.tenant(), fragment.decision.bytes());
    }
    let needs_tight_layout = foreign.overflows_in_our_layout(&size);
    Judged { fragments, texts, size, needs_tight_layout }
}

fn context_of<'a>(inputs: &Inputs<'a>, key: &'a GatheredKey<'_>) -> Context<'a> {
    let mut context = Context::new(inputs.snapshot, &inputs.target.rules, &key.merger, inputs.snapshot.now);
    context.only_revokes = inputs.scope == Scope::Revocations;
    if key.is_frozen {
        context.key = KeyState::Frozen;
    } else if key.present.is_none() {
        context.key = KeyState::Absent;
    }
    context
}

/// Every position, with the fragments that need more room last. Of those, trusted and older ones come first.
fn first_come_first(gathered: &[FragmentInput], decisions: &[Decision]) -> Vec<usize> {
    let (mut growing, mut positions): (Vec<_>, Vec<_>) =
        (0..gathered.len()).partition(|position| decisions[*position].growth() > 0);
    growing.sort_by_key(|position| gathered[*position].origin.seniority());
    positions.append(&mut growing);
    positions
}

fn add_all(context: &Context<'_>, fragments: &mut [Fragment], judgements: Vec<(usize, Judgement)>) {
    for (position, judgement) in judgements {
        fragments[position].add(context, judgement);
    }
}

/// Foreign entries get their files first, then live ones, then new ones from trusted and older fragments.
fn keep_files_apart(context: &Context<'_>, fragments: &mut [Fragment], ownership: &Ownership) {
    let mut taken = TakenFiles::new(ownership.foreign());
    let mut by_seniority: Vec<_> = fragments.iter_mut().filter(|fragment| fragment.content().is_some()).collect();
    by_seniority.sort_by(|a, b| a.origin.seniority().cmp(&b.origin.seniority()));
    for fragment in &by_seniority {
        if let Some(live) = fragment.decision.live() {
            taken.add(&fragment.origin, &fragment.validation.last_good(context.merger, live));
        }
    }
    for fragment in by_seniority {
        fragment.add(context, taken.judge(fragment));
        if let Some(content) = fragment.content() {
            taken.add(&fragment.origin, content);
        }
    }
}

fn hold_placeholders(context: &Context<'_>, key: &GatheredKey<'_>, fragments: &mut [Fragment]) {
    let key = SecretKey {
        present: key.present.map_or("", |text| text),
        unclaimed: key.record.unclaimed.as_ref().map(|unclaimed| &*unclaimed.text),
        has_tenant_schema: key.rules.is_some_and(|rules| rules.tenant_schema().is_some()),
    };
    let judgements = placeholders::judge_all(&key, &Vec::from_iter(fragments.iter()));
    add_all(context, fragments, judgements);
}

fn merge_parts(context: &Context<'_>, format: &dyn WholeFormat, fragments: &mut [Fragment]) -> String {
    let combined = conflicts::combine(format, fragments.iter().map(conflicts::contribution));
    if combined.conflicts.is_empty() {
        return combined.merged.text();
    }
    drop(combined);
    add_all(context, fragments, conflicts::judge_all(format, fragments));
    conflicts::combine(format, fragments.iter().map(conflicts::contribution)).merged.text()
}

/// The neighbours of the fragment that is being judged.
struct Others<'a, 'r> {
    gathered: &'a [FragmentInput],
    inputs: &'a Inputs<'r>,
    /// All that is live and stays, and the growth of the fragments that have been judged.
    size: SizeBudget,
    /// How many of those bytes are the fragment's own.
    counted: usize,
    overlaps: Overlaps<'r>,
    /// Few merges need it.
    live_grants: OnceCell<LiveGrants<'a>>,
}

/// By namespace and identity, each with its end.
type LiveGrants<'a> = HashMap<(&'a str, &'a str), Vec<(&'a Grant, Option<Timestamp>)>>;

impl<'a, 'r> Others<'a, 'r> {
    fn new(
        inputs: &'a Inputs<'r>,
        gathered: &'a [FragmentInput],
        decisions: &[Decision],
        foreign: &ForeignBytes,
    ) -> Self {
        let rules = &inputs.target.rules;
        let mut size = SizeBudget::new(rules.size_limits(), foreign.as_they_are);
        for (input, decision) in gathered.iter().zip(decisions) {
            size.spend(input.origin.tenant(), decision.bytes() - decision.growth());
        }
        let overlaps = sizes::overlaps(rules, gathered, decisions);
        Self { gathered, inputs, size, counted: 0, overlaps, live_grants: OnceCell::new() }
    }

    /// A fragment is no neighbour of its own while it is judged.
    fn take_out(&mut self, input: &FragmentInput, decision: &Decision) {
        self.counted = decision.bytes() - decision.growth();
        if let Some(overlap) = self.overlaps.get_mut(input.origin.namespace())
            && let Some(content) = sizes::settled_content(decision)
        {
            overlap.remove(input, content);
        }
    }

    fn put_back(&mut self, input: &FragmentInput, decision: &Decision) {
        self.size.spend(input.origin.tenant(), decision.bytes().saturating_sub(self.counted));
        if let Some(overlap) = self.overlaps.get_mut(input.origin.namespace())
            && let Some(content) = decision.content()
        {
            overlap.add(input, content);
        }
    }

    /// It is the namespace that counts, so that a fragment can be renamed.
    fn find_live_grants(&self) -> LiveGrants<'a> {
        let mut grants = LiveGrants::new();
        for input in self.gathered {
            let Some(live) = input.live_at(self.inputs.snapshot.now) else { continue };
            for (entry, _) in &live.entries {
                let Some(grant) = &entry.grant else { continue };
                let own = grants.entry((&**input.origin.namespace(), &*entry.identity)).or_default();
                own.push((grant, input.recorded_end));
            }
        }
        grants
    }
}

impl Neighbours for Others<'_, '_> {
    fn check_size(&self, input: &FragmentInput, content: &Content) -> Option<Finding> {
        let overlap =
            || self.overlaps.get(input.origin.namespace()).map_or(0, |overlap| overlap.bytes_with(input, content));
        self.size.check(input.origin.tenant(), content.bytes().saturating_sub(self.counted), overlap)
    }

    fn ends_of(&self, namespace: &str, identity: &str, name: &GivenName<'_>) -> Vec<Option<Timestamp>> {
        let all: &LiveGrants<'_> = self.live_grants.get_or_init(|| self.find_live_grants());
        let Some(grants) = all.get(&(namespace, identity)) else { return Vec::new() };
        grants.iter().filter(|(grant, _)| grant.gives(name)).map(|(_, end)| *end).collect()
    }
}
