//! The short rules. `mod.rs` gives their order.

use std::collections::HashSet;

use super::content::Decision;
use super::hold::{Context, Hold, Judgement, KeyState, Neighbours};
use super::input::{FragmentInput, FragmentState};
use crate::engine::fragment::growth;
use crate::engine::limits::memory;
use crate::format::{Fingerprint, Merger};

/// A fragment that is no longer selected gives nothing, unless something gives it a reason to stay.
pub fn selection(context: &Context<'_>, input: &FragmentInput) -> Judgement {
    let gives_nothing = match input.state {
        FragmentState::Revoked => true,
        FragmentState::Released => matches!(context.merger, Merger::Entries(_)),
        // Removing the key is how a person gets rid of orphaned text.
        FragmentState::Orphaned => context.key == KeyState::Absent,
        FragmentState::Selected | FragmentState::SourceInvalid => false,
    };
    if gives_nothing || context.key == KeyState::Frozen {
        return Judgement::hold(Hold::Everything);
    }
    Judgement::default()
}

/// Acts on what validating the text has found.
pub fn faults(context: &Context<'_>, input: &FragmentInput) -> Judgement {
    if input.is_over_budget {
        return Judgement::hold_text(memory::exceeded(input.origin.namespace()));
    }
    if input.validation.content.is_none() {
        return Judgement::hold(Hold::Text);
    }
    forbid(context, input, &input.validation.forbidden)
}

/// A forbidden entry holds the whole text back, unless it is live already. So after a policy is tightened, a team
/// can still add and remove its other entries.
pub fn forbid(context: &Context<'_>, input: &FragmentInput, forbidden: &[Fingerprint]) -> Judgement {
    if forbidden.is_empty() {
        return Judgement::default();
    }
    let Some(live) = input.live_at(context.now) else { return Judgement::hold(Hold::Text) };
    let live: HashSet<_> = live.entries.iter().map(|(entry, _)| entry.fingerprint).collect();
    if forbidden.iter().all(|fingerprint| live.contains(fingerprint)) {
        return Judgement::hold(Hold::Renewal);
    }
    Judgement::hold(Hold::Text)
}

/// In a key without entries, only a fragment that has not grown can count as taking something away.
pub fn growth_during_an_outage(context: &Context<'_>, input: &FragmentInput) -> Judgement {
    if !context.only_revokes || matches!(context.merger, Merger::Entries(_)) || input.origin.id.is_init() {
        return Judgement::default();
    }
    let live = input.live_at(context.now).map(|live| &**live);
    if growth(live, input.validation.content.as_deref()) > 0 {
        return Judgement::hold(Hold::Text);
    }
    Judgement::default()
}

/// What is live already has its room, whatever the limits are now. Only growth can be refused.
pub fn size(input: &FragmentInput, decision: &Decision, neighbours: &impl Neighbours) -> Judgement {
    let Some(content) = decision.content() else { return Judgement::default() };
    if decision.growth() == 0 {
        return Judgement::default();
    }
    match neighbours.check_size(input, content) {
        Some(finding) => Judgement::hold_text(finding),
        None => Judgement::default(),
    }
}
