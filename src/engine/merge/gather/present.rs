//! Parses the text that a key has in the target now, and works out what of it is ours.

use std::sync::Arc;

use super::recover_text::recover_first_content;
use crate::engine::decide::FragmentInput;
use crate::engine::fragment::{Circumstances, Content, Validation, validate};
use crate::engine::merge::inputs::{GatheredKey, Inputs};
use crate::engine::merge::ownership::Ownership;
use crate::engine::merge::parsed::ParsedTexts;
use crate::finding::{Code, Finding};
use crate::format::{Merger, WholeFormat};

#[derive(Default)]
pub struct Present {
    /// For a key that holds entries.
    pub ownership: Option<Ownership>,
    /// What is merged before all fragments: the key's first content, or else its `init`.
    pub starting: Option<Validation>,
}

/// Fails with the reason why the key must not be written. A record that was recovered from a mark is
/// completed here, since that takes the parsed text.
pub fn read(
    inputs: &Inputs<'_>,
    key: &mut GatheredKey<'_>,
    selected: &[FragmentInput],
    earlier: Option<&ParsedTexts>,
    parsed: &mut ParsedTexts,
) -> Result<Present, Finding> {
    if let Some(finding) = key.rules.and_then(|rules| rules.format_change(&key.record)) {
        return Err(finding);
    }
    if inputs.object.is_some_and(|object| object.holds(&key.name)) && key.present.is_none() {
        return Err(unreadable(inputs, key, "the key", Finding::error(Code::NotText, "it holds binary data")));
    }

    let text = key.present.cloned().unwrap_or_default();
    let rules = &inputs.target.rules;
    let mut present = Present::default();
    match key.merger.clone() {
        Merger::Entries(format) => {
            let listing = match earlier.and_then(|earlier| earlier.listing(rules, &key.name, &text)) {
                Some(listing) => listing,
                None => {
                    let listing = format.read_target(&text);
                    Arc::new(listing.map_err(|finding| unreadable(inputs, key, "the key's text", finding))?)
                }
            };
            parsed.add_listing(&key.name, text, listing.clone());
            if key.record.mark.is_some() {
                key.record.to_mut().match_entries(&key.name, &*format, &listing);
            }
            present.ownership = Some(Ownership::new(listing, &key.record));
        }
        Merger::Whole(format) => {
            if !earlier.is_some_and(|earlier| earlier.has_whole(rules, &key.name, &text)) {
                format.matches(&text, "").map_err(|finding| unreadable(inputs, key, "the key's text", finding))?;
            }
            parsed.add_whole(&key.name, text);
            recover_first_content(inputs, key, format, selected)?;
            force_init(key);
            present.starting = first_content(inputs, key, format)?;
        }
    }

    if let Some(rules) = key.rules
        && present.starting.is_none()
        && key.record.first.is_none()
        && !rules.init.is_empty()
    {
        let circumstances =
            Circumstances { policy: inputs.policy(), tenant: None, has_end: false, roles: inputs.roles };
        present.starting = Some(validate(rules, circumstances, &rules.init));
    }
    Ok(present)
}

/// The old first content leaves the record, so that deleting the MergeTarget does not bring it back.
fn force_init(key: &mut GatheredKey<'_>) {
    let Some(rules) = key.rules.filter(|rules| rules.forces_init) else { return };
    if key.record.first.as_ref().is_some_and(|first| *first != rules.init) {
        key.record.to_mut().first = Some(rules.init.clone());
    }
}

fn first_content(
    inputs: &Inputs<'_>,
    key: &GatheredKey<'_>,
    format: &dyn WholeFormat,
) -> Result<Option<Validation>, Finding> {
    if key.rules.is_none() {
        return Ok(None);
    }
    let unclaimed = key.record.unclaimed.as_ref().map(|unclaimed| &unclaimed.text);
    let Some(first) = unclaimed.or(key.record.first.as_ref()) else { return Ok(None) };
    match format.read(first) {
        Ok(part) => Ok(Some(Validation { content: Some(Arc::new(Content::of_part(part))), ..Validation::default() })),
        Err(mut findings) => Err(unreadable(inputs, key, "the key's first content", findings.swap_remove(0))),
    }
}

fn unreadable(inputs: &Inputs<'_>, key: &GatheredKey<'_>, what: &str, finding: Finding) -> Finding {
    let finding = if inputs.is_secret() { finding.without_keys() } else { finding };
    let message =
        format!("{what} cannot be parsed, so the key is not written until that is mended: {}", finding.message);
    Finding { code: Code::UnreadableTarget, message, ..finding }.at(&inputs.place(&key.name))
}
