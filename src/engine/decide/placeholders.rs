//! Keeps a plain value from the path at which an encrypted file is to give the real one.
//!
//! A base file says `password: ""`, and a later, encrypted one overrides that. Whoever reads the target cannot tell
//! the two apart. So while the encrypted file is not merged, for whatever reason, no plain fragment changes a path that
//! it shows. After a loss of the record the same holds for each value that a fragment which is still away may have
//! given.

use std::collections::{HashMap, HashSet};

use super::fragment::Fragment;
use super::hold::{Hold, Judgement};
use crate::engine::fragment::FragmentOrigin;
use crate::finding::{Code, Finding, quote};
use crate::format::paths::{self, Path, Values};
use crate::yaml::{self, Node};

/// What is known of a `HelmValues` key of a Secret, besides its fragments.
pub struct SecretKey<'a> {
    pub present: &'a str,
    /// What no fragment has claimed since the record was lost.
    pub unclaimed: Option<&'a str>,
    /// A tenant may then not be allowed to set the paths that its file shows, and so holds up only its own fragments.
    pub has_tenant_schema: bool,
}

/// Whether it is an encrypted file that is to give values, and is held back.
pub fn is_awaited(fragment: &Fragment) -> bool {
    let has_ended = fragment.decision.expired_at().is_some();
    fragment.is_encrypted && fragment.object.is_some() && fragment.decision.holds_the_text() && !has_ended
}

/// Says that values stay although the fragment that gave them no longer does.
pub fn kept_values(fragment: &Fragment) -> Option<Finding> {
    let giver = fragment.keeps_values_of.as_ref().filter(|_| is_awaited(fragment))?;
    let message =
        format!("values that {giver} no longer gives stay in the target until this file is merged or deleted");
    Some(Finding::warning(Code::Waiting, message))
}

/// `fragments` are those of one key, in their order. Each judgement comes with its fragment's position.
pub fn judge_all(key: &SecretKey<'_>, fragments: &[&Fragment]) -> Vec<(usize, Judgement)> {
    if key.unclaimed.is_none() && !fragments.iter().any(|fragment| is_awaited(fragment)) {
        return Vec::new();
    }
    let [present, unclaimed] = [Some(key.present), key.unclaimed].map(|text| yaml::read_first(text?).ok()?.0);
    let mut later = LaterFragments {
        present: Values::of(present.as_ref()),
        unclaimed: Values::of(unclaimed.as_ref()),
        given: HashSet::new(),
        awaited: HashMap::new(),
    };
    let mut judgements = Vec::new();
    for (position, fragment) in fragments.iter().enumerate().rev() {
        if fragment.is_encrypted {
            later.add_encrypted(fragment, key.has_tenant_schema);
        } else {
            judgements.extend(later.judge_and_add(fragment).map(|judgement| (position, judgement)));
        }
    }
    judgements
}

/// What the fragments after the one that is being judged do with each path.
struct LaterFragments<'a> {
    present: Values<'a>,
    unclaimed: Values<'a>,
    /// An earlier fragment's value at one of these is never seen.
    given: HashSet<Path>,
    /// The file that is to give a value, by its path and the one namespace that has to wait for it, if not all do.
    awaited: HashMap<(Path, Option<&'a str>), &'a FragmentOrigin>,
}

impl<'a> LaterFragments<'a> {
    fn add_encrypted(&mut self, fragment: &'a Fragment, has_tenant_schema: bool) {
        for (path, _) in paths::each(fragment.content().and_then(|content| content.node())) {
            self.given.insert(path);
        }
        if !is_awaited(fragment) {
            return;
        }
        let only = fragment.origin.tenant().filter(|_| has_tenant_schema).map(|namespace| &**namespace);
        for (path, _) in paths::each(fragment.validation.shape().and_then(|shape| shape.node.as_ref())) {
            self.awaited.insert((path, only), &fragment.origin);
        }
    }

    fn judge_and_add(&mut self, fragment: &'a Fragment) -> Option<Judgement> {
        let root = fragment.content()?.node()?;
        let live = Values::of(fragment.decision.live().and_then(|live| live.node()));
        let mut held = HashMap::new();
        let mut first_finding = None;
        for (path, value) in paths::each(Some(root)) {
            let file = self.awaited_at(path, fragment.origin.namespace());
            let has_to_wait = file.is_some() || self.unclaimed.has(path);
            if !has_to_wait || self.given.contains(&path) || self.present.has_the_same(path, value) {
                self.given.insert(path);
                continue;
            }
            let keeps_live = live.get(path).is_some_and(|live| self.present.has_the_same(path, live));
            if keeps_live {
                self.given.insert(path);
            }
            held.insert(path, keeps_live);
            first_finding.get_or_insert_with(|| waiting(fragment, root, path, file).line(value.line));
        }
        Some(Judgement { holds: vec![Hold::Paths(held)], findings: vec![first_finding?] })
    }

    fn awaited_at(&self, path: Path, namespace: &'a str) -> Option<&'a FragmentOrigin> {
        self.awaited.get(&(path, None)).or(self.awaited.get(&(path, Some(namespace)))).copied()
    }
}

fn waiting(fragment: &Fragment, root: &Node, path: Path, file: Option<&FragmentOrigin>) -> Finding {
    let value = if fragment.validation.has_secret_keys {
        "a value".to_owned()
    } else {
        format!("the value at {}", quote(&paths::spell(root, path)))
    };
    let why = match file {
        Some(file) => format!("the encrypted {}, which is to replace it, is not merged", file.label()),
        None => "a fragment that may have replaced it has been away since the record was lost; bring that back, or remove the key from the target to have it merged afresh".to_owned(),
    };
    Finding::warning(Code::Waiting, format!("{value} is not written while {why}"))
}
