//! Merges a key whose whole value is ours.

use std::sync::Arc;

use super::fragment::{Author, Fragment};
use super::judge::Content;
use crate::finding::Finding;
use crate::format::{Merging, WholeFormat};

/// The merged text. A fragment that conflicts with live or older content keeps its live content.
pub fn resolve(format: &dyn WholeFormat, fragments: &mut [Fragment]) -> String {
    let (merged, conflicts) =
        combine(format, fragments.iter().map(|fragment| (&*fragment.author, fragment.content.as_ref())));
    if conflicts.is_empty() {
        return merged.text();
    }
    let mut changes = Vec::new();
    for (index, fragment) in fragments.iter_mut().enumerate() {
        let text = |content: &Option<Arc<Content>>| content.as_ref().map(|content| content.text.clone());
        if !fragment.author.id.is_init()
            && fragment.content.is_some()
            && text(&fragment.content) != text(&fragment.previous)
        {
            changes.push((index, std::mem::replace(&mut fragment.content, fragment.previous.clone())));
        }
    }
    // Live content can clash with itself only after the format or the starting content changed.
    for (index, findings) in all_but(format, fragments, None).1 {
        fragments[index].clashes.extend(findings);
        fragments[index].content = None;
    }
    changes.sort_by_key(|(index, _)| (fragments[*index].content.is_none(), fragments[*index].author.age.clone()));
    let mut standing = None;
    for (index, content) in changes {
        // Edits come first, and each needs a merge without its old content. New fragments share one.
        let mut without = fragments[index].content.is_some().then(|| all_but(format, fragments, Some(index)).0);
        let merging =
            without.as_mut().unwrap_or_else(|| standing.get_or_insert_with(|| all_but(format, fragments, None).0));
        match add(&mut **merging, &fragments[index].author, content.as_ref()) {
            Ok(()) => fragments[index].content = content,
            Err(findings) => fragments[index].clashes.extend(findings),
        }
    }
    all_but(format, fragments, None).0.text()
}

/// A merge, and the findings of each part that could not join it, by position.
pub type Combined = (Box<dyn Merging>, Vec<(usize, Vec<Finding>)>);

pub fn combine<'a>(
    format: &dyn WholeFormat,
    parts: impl Iterator<Item = (&'a Author, Option<&'a Arc<Content>>)>,
) -> Combined {
    let mut merging = format.start();
    let conflicts = parts
        .enumerate()
        .filter_map(|(index, (author, content))| Some((index, add(&mut *merging, author, content).err()?)))
        .collect();
    (merging, conflicts)
}

fn all_but(format: &dyn WholeFormat, fragments: &[Fragment], skipped: Option<usize>) -> Combined {
    combine(
        format,
        fragments
            .iter()
            .enumerate()
            .map(|(index, fragment)| (&*fragment.author, fragment.content.as_ref().filter(|_| Some(index) != skipped))),
    )
}

pub fn add(merging: &mut dyn Merging, author: &Author, content: Option<&Arc<Content>>) -> Result<(), Vec<Finding>> {
    content.and_then(|content| content.part.as_ref()).map_or(Ok(()), |part| merging.add(&author.label().into(), part))
}
