//! Decides the text of one key whose whole value is ours.

use std::sync::Arc;

use crate::engine::decide::{Fragment, FragmentState, placeholders};
use crate::engine::merge::inputs::{Action, GatheredKey, Inputs, RecordOrigin, Scope};
use crate::engine::merge::orphans;
use crate::engine::record::KeyRecord;
use crate::finding::{Code, Finding};

pub enum DesiredText {
    /// What the fragments merge into.
    Merged(String),
    /// What the spec sets outright.
    Fixed(Arc<str>),
    /// The key is no longer ours, and gets its first content back. `None` if it had none.
    GivenBack(Option<Arc<str>>),
}

/// `None` if the key is to stay as it is. Fails with what keeps it from being written.
pub fn decide(
    inputs: &Inputs<'_>,
    key: &GatheredKey<'_>,
    merged: String,
    fragments: &[Fragment],
) -> Result<Option<DesiredText>, Vec<Finding>> {
    let Some(rules) = key.rules else {
        let is_inherited = inputs.action == Action::Merge && key.record.inherited;
        if is_inherited && !orphans::in_text(&key.record, fragments).is_empty() {
            return Ok(None);
        }
        return Ok(Some(DesiredText::GivenBack(text_to_give_back(&key.record, fragments))));
    };
    if let Some(fixed) = &rules.fixed {
        return Ok(Some(DesiredText::Fixed(fixed.clone())));
    }
    if inputs.scope == Scope::Revocations && !fragments.iter().any(has_lost_text) {
        return Ok(None);
    }
    if let Some(message) = awaited_fragment(inputs, key, fragments) {
        return Err(vec![Finding::error(Code::KeyUnreachable, message).at(&inputs.place(&key.name))]);
    }

    let faults = key.whole_faults(inputs, &merged);
    if !faults.is_empty() {
        return Err(faults);
    }
    Ok(Some(DesiredText::Merged(merged)))
}

/// Names an encrypted file that is not merged, if nothing has been merged into the key so far. Whoever reads the key
/// would go ahead without its values.
fn awaited_fragment(inputs: &Inputs<'_>, key: &GatheredKey<'_>, fragments: &[Fragment]) -> Option<String> {
    let is_recorded = !key.record.fragments.is_empty() || key.record.unclaimed.is_some();
    if is_recorded || inputs.record_origin == RecordOrigin::Lost || inputs.snapshot.settings.merges_without_locked {
        return None;
    }
    let awaited = fragments.iter().find(|fragment| placeholders::is_awaited(fragment))?;
    let label = awaited.origin.label();
    let (until, why) = match awaited.obstacles(inputs.target).into_iter().next() {
        Some(Finding { code: Code::KeyUnreachable, message, .. }) => {
            ("can be decrypted", message.split_once(": ").map_or(&*message, |(_, why)| why).to_owned())
        }
        other => ("can be merged", other.map(|finding| finding.message).unwrap_or_default()),
    };
    Some(format!("the key is not written for the first time until {label} {until}: {why}"))
}

/// What a key without entries holds once it is no longer ours; `None` if it is removed.
fn text_to_give_back(record: &KeyRecord, fragments: &[Fragment]) -> Option<Arc<str>> {
    let unclaimed = record.unclaimed.as_ref().filter(|unclaimed| unclaimed.holds_first);
    let init = fragments.iter().find(|fragment| fragment.state == FragmentState::Released);
    let init = init.and_then(|fragment| fragment.content()).map(|content| &content.text);
    unclaimed.map(|unclaimed| &unclaimed.text).or(record.first.as_ref()).or(init).cloned()
}

fn has_lost_text(fragment: &Fragment) -> bool {
    let Some(recorded) = &fragment.recorded else { return false };
    fragment.content().is_none_or(|content| content.text != recorded.text)
}
