//! What a rule is given, and what it returns.

use std::collections::HashMap;
use std::sync::Arc;

use compact_str::CompactString;
use k8s_openapi::jiff::Timestamp;

use super::input::FragmentInput;
use crate::access::{BindingsWithin, GivenName, Policy, TimeLimit};
use crate::engine::fragment::Content;
use crate::engine::model::{Rules, Snapshot};
use crate::finding::Finding;
use crate::format::paths::Path;
use crate::format::{Fingerprint, Merger};

/// What is the same for all the fragments of one key.
pub struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub rules: &'a Rules,
    pub merger: &'a Merger,
    pub now: Timestamp,
    pub key: KeyState,
    /// Whether nothing new may be written, because a watch is dead or the full write was refused.
    pub only_revokes: bool,
    /// Whether findings go to one reader, and so may name a time. In a status they would change at every merge.
    pub is_said_once: bool,
    /// The bindings that can make somebody an admin. Absent where names are not checked against RBAC.
    pub strong_bindings: Option<BindingsWithin<'a>>,
}

/// What the target has under the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyState {
    Present,
    Absent,
    /// It cannot be parsed, so nothing may be written to it.
    Frozen,
}

impl<'a> Context<'a> {
    pub fn new(snapshot: &'a Snapshot, rules: &'a Rules, merger: &'a Merger, now: Timestamp) -> Self {
        let strong_bindings = rules.checks_bindings().then(|| rules.policy.strong_bindings(&snapshot.rbac));
        let is_said_once = snapshot.settings.only_judges;
        Self {
            snapshot,
            rules,
            merger,
            now,
            key: KeyState::Present,
            only_revokes: false,
            is_said_once,
            strong_bindings,
        }
    }

    pub fn policy(&self) -> &'a Policy {
        &self.rules.policy
    }

    /// Those of `limits` that count, and that an entry with this end would outlast.
    pub fn broken_limits<'l>(
        &self,
        limits: &'l [TimeLimit],
        end: Option<Timestamp>,
    ) -> impl Iterator<Item = &'l TimeLimit> {
        limits.iter().filter(move |limit| !limit.allows(self.now, end) && limit.counts(self.strong_bindings.as_ref()))
    }
}

/// What the rules need to know about the other fragments. A merge answers from those that it is merging, and
/// admission from the last merge.
pub trait Neighbours {
    /// Why the target has no room for this content from this fragment.
    fn check_size(&self, input: &FragmentInput, content: &Content) -> Option<Finding>;

    /// The end of each fragment of this namespace that already gives the principal this name. `None` is for good.
    fn ends_of(&self, namespace: &str, identity: &str, name: &GivenName<'_>) -> Vec<Option<Timestamp>>;
}

/// A reason not to merge all that a fragment asks for.
#[derive(PartialEq)]
pub enum Hold {
    /// Nothing of it is merged, not even what is live.
    Everything,
    /// Its present text is not merged. What is live stays, but for what the text no longer mentions.
    Text,
    /// Its end can be brought forward, but not put off.
    Renewal,
    /// The principal with this identity keeps what it has from the fragment.
    Principal(Arc<str>),
    /// This entry is left out, even if it is live.
    Entry(Fingerprint),
    /// These names are left out of an entry, and so is the entry if it has no others.
    Names { entry: Fingerprint, username: bool, groups: Vec<CompactString> },
    /// The values at these paths are not merged. Each path says whether it keeps its live value or is left out.
    Paths(HashMap<Path, bool>),
}

#[derive(Default)]
pub struct Judgement {
    pub holds: Vec<Hold>,
    pub findings: Vec<Finding>,
}

impl Judgement {
    /// For a hold that needs no finding of its own.
    pub fn hold(hold: Hold) -> Self {
        Self { holds: vec![hold], findings: Vec::new() }
    }

    pub fn hold_text(why: Finding) -> Self {
        Self { holds: vec![Hold::Text], findings: vec![why] }
    }

    /// For a finding that holds nothing back.
    pub fn remark(finding: Finding) -> Self {
        Self { holds: Vec::new(), findings: vec![finding] }
    }

    pub fn add(&mut self, mut other: Self) {
        self.holds.append(&mut other.holds);
        self.findings.append(&mut other.findings);
    }
}
