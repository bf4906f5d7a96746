//! Keeps two fragments from mounting one file. Ranking cannot, because an entry has one identity
//! and may mount many files.

use std::sync::Arc;

use crate::engine::fragment::Content;
use crate::engine::merge::fragment::{Author, Fragment};
use crate::engine::merge::ownership::Ownership;
use crate::finding::{Code, Finding};
use crate::format::{Entry, Merger, Mounts};

struct Owner {
    identity: Arc<str>,
    /// Absent for a foreign entry.
    author: Option<Arc<Author>>,
}

/// Foreign entries come first, then live ones, then new ones from trusted and older fragments. A
/// fragment that clashes with those before it keeps what it has.
pub fn settle(fragments: &mut [Fragment], merger: &Merger, ownership: &Ownership) {
    let mut mounts = Mounts::new();
    for entry in ownership.foreign() {
        add(&mut mounts, entry, None);
    }
    let mut by_rank: Vec<_> = fragments.iter_mut().filter(|fragment| fragment.content.is_some()).collect();
    by_rank.sort_by(|a, b| (!a.author.trusted, &a.author.age).cmp(&(!b.author.trusted, &b.author.age)));
    for fragment in &by_rank {
        add_all(&mut mounts, fragment.last_good(merger).as_deref(), &fragment.author);
    }
    for fragment in by_rank {
        let author = fragment.author.clone();
        let mut entries = fragment.content.iter().flat_map(|content| &content.entries);
        if let Some(finding) = entries.find_map(|(entry, line)| Some(clash(&mounts, entry, &author)?.line(*line))) {
            fragment.clashes.push(finding);
            let fits = |entry: &Entry| clash(&mounts, entry, &author).is_none();
            fragment.content = fragment.last_good(merger).map(|content| content.filtered(merger, fits));
        }
        add_all(&mut mounts, fragment.content.as_deref(), &author);
    }
}

fn add_all(mounts: &mut Mounts<Owner>, content: Option<&Content>, author: &Arc<Author>) {
    for (entry, _) in content.into_iter().flat_map(|content| &content.entries) {
        add(mounts, entry, Some(author));
    }
}

fn add(mounts: &mut Mounts<Owner>, entry: &Entry, author: Option<&Arc<Author>>) {
    for file in &entry.files {
        mounts.add(file, Owner { identity: entry.identity.clone(), author: author.cloned() });
    }
}

/// Entries of one identity are left to ranking, and a fragment may move a file between its own entries.
fn clash(mounts: &Mounts<Owner>, entry: &Entry, author: &Author) -> Option<Finding> {
    let is_own =
        |owner: &Owner| owner.identity == entry.identity || owner.author.as_ref().is_some_and(|own| own.is(author));
    let clash = entry.files.iter().filter_map(|file| mounts.clash(file)).find(|clash| !is_own(clash.owner))?;
    let other = clash.owner.author.as_ref().map_or_else(|| "the target itself".to_owned(), |author| author.label());
    Some(Finding::error(Code::Conflict, format!("{} (the other is in {other})", clash.message)))
}
