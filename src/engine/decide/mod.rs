//! Decides what becomes of one fragment. The merge and admission both ask here, so they cannot disagree.
//!
//! A rule returns a [`Judgement`]: its findings, and its reasons to hold something back. It never writes content.
//! One function, in `content`, derives that from all the holds so far, and ends with expiry, `mode: Revoke` and
//! `deniedArns`. So no rule can bring back what those take away. [`Outcome`] says how it went.
//!
//! Four more rules need every other fragment of the key to be decided first, and so come after those below:
//! `orphans`, `mounts`, `placeholders` and `conflicts`. The last rule, `additions`, is asked while the claims are ranked.

pub mod additions;
mod bindings;
pub mod conflicts;
mod content;
pub mod expiry;
mod fragment;
mod hold;
mod input;
pub mod mounts;
pub mod orphans;
mod outcome;
mod overlap;
pub mod placeholders;
mod rules;

pub use bindings::unread_bindings;
pub use content::Decision;
pub use fragment::{Fragment, position_of};
pub use hold::{Context, Judgement, KeyState, Neighbours};
pub use input::{FragmentInput, FragmentState, by_tag};
pub use outcome::Outcome;
pub use overlap::Overlap;

/// The rules that look at one fragment alone.
pub fn judge_by_itself(context: &Context<'_>, input: &FragmentInput) -> Decision {
    let mut judgement = rules::selection(context, input);
    judgement.add(rules::faults(context, input));
    judgement.add(expiry::annotation(context, input));
    judgement.add(expiry::time_limits(context, input));
    judgement.add(rules::growth_during_an_outage(context, input));
    Decision::new(context, input, judgement)
}

/// The rules that also look at the other fragments. Each sees what those before it have left.
pub fn judge_beside_others(
    context: &Context<'_>,
    input: &FragmentInput,
    decision: &mut Decision,
    neighbours: &impl Neighbours,
) {
    // Size comes first, so that the names in a fragment that is far too large are never looked up.
    decision.add(context, input, rules::size(input, decision, neighbours));
    decision.add(context, input, bindings::judge(context, input, decision, neighbours));
    if decision.holds_a_principal() {
        // The live entry that such a principal keeps can be larger than the one that was measured.
        decision.add(context, input, rules::size(input, decision, neighbours));
    }
}
