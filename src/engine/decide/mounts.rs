//! Keeps two fragments from mounting one file. Ranking cannot, because an entry has one identity
//! and may mount many files.

use std::sync::Arc;

use super::fragment::Fragment;
use super::hold::{Hold, Judgement};
use crate::engine::fragment::{Content, FragmentOrigin};
use crate::finding::{Code, Finding};
use crate::format::{Entry, Mounts};

/// The files that are taken, and by whom.
pub struct TakenFiles(Mounts<Owner>);

struct Owner {
    identity: Arc<str>,
    /// Absent for a foreign entry.
    origin: Option<Arc<FragmentOrigin>>,
}

impl TakenFiles {
    pub fn new<'a>(foreign: impl Iterator<Item = &'a Arc<Entry>>) -> Self {
        let mut taken = Self(Mounts::new());
        for entry in foreign {
            taken.add_entry(entry, None);
        }
        taken
    }

    pub fn add(&mut self, origin: &Arc<FragmentOrigin>, content: &Content) {
        for (entry, _) in &content.entries {
            self.add_entry(entry, Some(origin));
        }
    }

    fn add_entry(&mut self, entry: &Entry, origin: Option<&Arc<FragmentOrigin>>) {
        for file in &entry.files {
            self.0.add(file, Owner { identity: entry.identity.clone(), origin: origin.cloned() });
        }
    }

    /// A fragment that clashes keeps those of its live entries that do not.
    pub fn judge(&self, fragment: &Fragment) -> Judgement {
        for (entry, line) in fragment.entries() {
            let Some(finding) = self.clash(entry, &fragment.origin) else { continue };
            let mut judgement = Judgement::hold_text(finding.line(*line));
            for live in fragment.live_entries().filter(|live| self.clash(live, &fragment.origin).is_some()) {
                judgement.holds.push(Hold::Entry(live.fingerprint));
            }
            return judgement;
        }
        Judgement::default()
    }

    /// Entries of one identity are left to ranking, and a fragment may move a file between its own entries.
    fn clash(&self, entry: &Entry, origin: &FragmentOrigin) -> Option<Finding> {
        let is_own =
            |owner: &Owner| owner.identity == entry.identity || owner.origin.as_ref().is_some_and(|own| own.is(origin));
        let clash = entry.files.iter().filter_map(|file| self.0.clash(file)).find(|clash| !is_own(clash.owner))?;
        let other = clash.owner.origin.as_ref().map_or_else(|| "the target itself".to_owned(), |origin| origin.label());
        Some(Finding::error(Code::Conflict, format!("{} (the other is in {other})", clash.message)))
    }
}
