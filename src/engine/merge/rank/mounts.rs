//! Keeps two fragments from mounting one file. Ranking cannot, because an entry has one identity
//! and may mount many files.

use std::sync::Arc;

use crate::engine::fragment::{Content, FragmentOrigin};
use crate::engine::merge::fragment::Fragment;
use crate::engine::merge::ownership::Ownership;
use crate::finding::{Code, Finding};
use crate::format::{Entry, Merger, Mounts};

struct Owner {
    identity: Arc<str>,
    /// Absent for a foreign entry.
    origin: Option<Arc<FragmentOrigin>>,
}

/// Foreign entries come first, then live ones, then new ones from trusted and older fragments. A
/// fragment that clashes with those before it keeps what it has.
pub fn settle(fragments: &mut [Fragment], merger: &Merger, ownership: &Ownership) {
    let mut mounts = Mounts::new();
    for entry in ownership.foreign() {
        add(&mut mounts, entry, None);
    }
    let mut by_rank: Vec<_> = fragments.iter_mut().filter(|fragment| fragment.content.is_some()).collect();
    by_rank.sort_by(|a, b| a.origin.seniority().cmp(&b.origin.seniority()));
    for fragment in &by_rank {
        add_all(&mut mounts, fragment.last_good(merger).as_deref(), &fragment.origin);
    }
    for fragment in by_rank {
        let origin = fragment.origin.clone();
        let mut entries = fragment.content.iter().flat_map(|content| &content.entries);
        if let Some(finding) = entries.find_map(|(entry, line)| Some(clash(&mounts, entry, &origin)?.line(*line))) {
            fragment.clashes.push(finding);
            let fits = |entry: &Entry| clash(&mounts, entry, &origin).is_none();
            fragment.content = fragment.last_good(merger).map(|content| content.filtered(merger, fits));
        }
        add_all(&mut mounts, fragment.content.as_deref(), &origin);
    }
}

fn add_all(mounts: &mut Mounts<Owner>, content: Option<&Content>, origin: &Arc<FragmentOrigin>) {
    for (entry, _) in content.into_iter().flat_map(|content| &content.entries) {
        add(mounts, entry, Some(origin));
    }
}

fn add(mounts: &mut Mounts<Owner>, entry: &Entry, origin: Option<&Arc<FragmentOrigin>>) {
    for file in &entry.files {
        mounts.add(file, Owner { identity: entry.identity.clone(), origin: origin.cloned() });
    }
}

/// Entries of one identity are left to ranking, and a fragment may move a file between its own entries.
fn clash(mounts: &Mounts<Owner>, entry: &Entry, origin: &FragmentOrigin) -> Option<Finding> {
    let is_own =
        |owner: &Owner| owner.identity == entry.identity || owner.origin.as_ref().is_some_and(|own| own.is(origin));
    let clash = entry.files.iter().filter_map(|file| mounts.clash(file)).find(|clash| !is_own(clash.owner))?;
    let other = clash.owner.origin.as_ref().map_or_else(|| "the target itself".to_owned(), |origin| origin.label());
    Some(Finding::error(Code::Conflict, format!("{} (the other is in {other})", clash.message)))
}
