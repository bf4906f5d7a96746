//! One key of the target within a merge.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::inputs::Inputs;
use crate::engine::model::KeyRules;
use crate::engine::record::KeyRecord;
use crate::finding::Finding;
use crate::format::Merger;

pub struct GatheredKey<'a> {
    pub name: Arc<str>,
    /// Absent if the key is being given up.
    pub rules: Option<&'a KeyRules>,
    pub merger: Merger,
    pub record: Cow<'a, KeyRecord>,
    /// Its text in the target now.
    pub present: Option<&'a Arc<str>>,
    /// Nothing may be written to it, for a reason that is among the merge's blockers.
    pub is_frozen: bool,
    /// Where its fragments are among those of the merge.
    pub range: Range<usize>,
}

impl GatheredKey<'_> {
    /// What a merged text breaks as a whole.
    pub fn whole_faults(&self, inputs: &Inputs<'_>, text: &str) -> Vec<Finding> {
        let findings = self.rules.map(|rules| rules.check_whole(text)).unwrap_or_default();
        findings.into_iter().map(|finding| finding.at(&inputs.place(&self.name))).collect()
    }
}
