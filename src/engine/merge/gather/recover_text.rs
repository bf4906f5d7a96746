//! After a loss of the record, tells the first content of a key without entries from its fragments' text.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::decide::FragmentInput;
use crate::engine::merge::inputs::{GatheredKey, Inputs, RecordOrigin};
use crate::engine::record::KeyRecord;
use crate::finding::{Code, Finding};
use crate::format::paths::{self, Path, Values};
use crate::format::{Part, WholeFormat};
use crate::yaml::{self, Node};

/// Fails with the reason why the key must not be written.
pub fn recover_first_content(
    inputs: &Inputs<'_>,
    key: &mut GatheredKey<'_>,
    format: &dyn WholeFormat,
    selected: &[FragmentInput],
) -> Result<(), Finding> {
    if key.record.mark.is_some() && !key.record.to_mut().match_text(&key.name, format, key.present) {
        let message = "the record is lost and the text does not fit its mark, so the first content cannot be told from the fragments'; restore the record, or remove the key from the target to have it merged afresh";
        return Err(Finding::error(Code::OwnershipLost, message).at(&inputs.place(&key.name)));
    }
    let recovery = Recovery { format, has_placeholders: inputs.is_secret() && format.overrides() };
    if let Some(present) = key.present
        && inputs.record_origin == RecordOrigin::Lost
    {
        if let Some(unknown) = selected.iter().find(|own| own.is_encrypted && recovery.shape(own).is_none()) {
            let message = format!(
                "the record is lost, so the key is not written until {} can be decrypted and shows what it gave",
                unknown.origin.label()
            );
            return Err(Finding::error(Code::KeyUnreachable, message).at(&inputs.place(&key.name)));
        }
        let record = key.record.to_mut();
        let all: Vec<_> = selected.iter().collect();
        recovery.give_to_unreadable(record, present, &all);
        record.first = Some(recovery.without(present, &all));
    }
    if key.record.unclaimed.is_some() {
        recovery.claim(key.record.to_mut(), selected, key.present.is_some());
    }
    Ok(())
}

struct Recovery<'a> {
    format: &'a dyn WholeFormat,
    /// A fragment's value may be a placeholder for the one in the text, which another fragment gave.
    has_placeholders: bool,
}

impl Recovery<'_> {
    /// What shows which part of the text a fragment gave. An outline does only where paths have one value each.
    fn shape<'f>(&self, fragment: &'f FragmentInput) -> Option<&'f Part> {
        fragment.validation.shape().filter(|_| self.has_placeholders || fragment.validation.content.is_some())
    }

    fn without(&self, text: &str, fragments: &[&FragmentInput]) -> Arc<str> {
        let parts: Vec<_> = fragments.iter().filter_map(|fragment| self.shape(fragment)).collect();
        self.format.unmerge(text, &parts).into()
    }

    /// Takes each fragment that has come back out of the unclaimed text, so that nothing is doubled.
    fn claim(&self, record: &mut KeyRecord, selected: &[FragmentInput], key_is_present: bool) {
        let Some(mut unclaimed) = record.unclaimed.take() else { return };
        if !key_is_present {
            return;
        }
        let mut back = Vec::new();
        for fragment in selected.iter().filter(|fragment| self.shape(fragment).is_some()) {
            if unclaimed.awaited.remove(&(fragment.origin.namespace().clone(), fragment.origin.id.tag())) {
                back.push(fragment);
            }
        }
        self.give_to_unreadable(record, &unclaimed.text, &back);

        unclaimed.text = if !self.has_placeholders {
            self.without(&unclaimed.text, &back)
        } else if unclaimed.awaited.is_empty() {
            self.without(&unclaimed.text, &Vec::from_iter(selected))
        } else {
            back.retain(|fragment| fragment.is_encrypted);
            unexplained(&self.without(&unclaimed.text, &back), selected)
        };
        if !unclaimed.awaited.is_empty() && !unclaimed.text.is_empty() {
            record.unclaimed = Some(unclaimed);
        } else if unclaimed.holds_first {
            record.first = Some(unclaimed.text);
        }
    }

    /// Makes the values at the paths that an unreadable file shows its last good content.
    fn give_to_unreadable(&self, record: &mut KeyRecord, text: &str, fragments: &[&FragmentInput]) {
        if !self.has_placeholders || fragments.iter().all(|fragment| fragment.validation.outline.is_none()) {
            return;
        }
        let root = parsed(text);
        let mut values = Values::of(root.as_ref());
        let mut recorded = record.fragments.to_vec();
        // Where two show one path, the value is the later one's.
        for fragment in fragments.iter().rev() {
            let outline = fragment.validation.outline.as_ref().and_then(|outline| outline.node.as_ref());
            if let Some(given) = outline.and_then(|outline| values.take(outline)) {
                recorded.push(fragment.to_record(yaml::write(&given).into(), &[], None));
            }
        }
        record.fragments = recorded.into();
    }
}

/// The values in `text` that a fragment which is still away may have given. A plain fragment accounts only for the
/// very value that it has, since any other may be the real one for its placeholder.
fn unexplained(text: &Arc<str>, selected: &[FragmentInput]) -> Arc<str> {
    let Some(root) = parsed(text) else { return text.clone() };
    let mut given: HashMap<Path, Vec<(&Node, bool)>> = HashMap::new();
    for fragment in selected {
        for (path, value) in paths::each(fragment.validation.content.as_ref().and_then(|content| content.node())) {
            given.entry(path).or_default().push((value, fragment.is_encrypted));
        }
    }
    let rest = paths::rebuild(&root, |path, value| {
        let mut givers = given.get(&path).into_iter().flatten();
        let is_explained = givers.any(|(own, is_encrypted)| *is_encrypted || own.means_the_same(value));
        (!is_explained).then(|| value.clone())
    });
    Part::of_node(rest).text
}

fn parsed(text: &str) -> Option<Node> {
    yaml::read_first(text).ok()?.0
}
