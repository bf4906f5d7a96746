//! The differences in a key of the format `Lines`, one row for each line.

use std::collections::BTreeSet;

use super::row::Row;
use crate::api::Format;
use crate::engine::ClusterState;
use crate::format::lines::meaningful_lines;
use crate::k8s::ObjectRef;

/// The keys of a target that hold lines in either state.
pub fn keys<'a>(id: &ObjectRef, states: [&'a ClusterState; 2]) -> BTreeSet<&'a str> {
    let keys = states.into_iter().filter_map(|state| state.merge_of(id)).flat_map(|merge| &merge.target.rules.keys);
    keys.filter(|(_, key)| key.format == Format::Lines).map(|(name, _)| &**name).collect()
}

pub fn changes(key: &str, before: Option<&str>, after: Option<&str>) -> Vec<Row> {
    let old: BTreeSet<_> = meaningful_lines(before.unwrap_or_default()).collect();
    let new: BTreeSet<_> = meaningful_lines(after.unwrap_or_default()).collect();
    let row = || Row { subject: key.to_owned(), ..Row::default() };
    let removed = old.difference(&new).map(|line| Row { before: Some(line.to_string()), ..row() });
    let added = new.difference(&old).map(|line| Row { after: Some(line.to_string()), ..row() });
    removed.chain(added).collect()
}
