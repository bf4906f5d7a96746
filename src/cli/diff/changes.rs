//! The differences between two versions of a target, by path. `principals` has those of aws-auth.

use std::collections::{BTreeMap, BTreeSet};

use super::row::{LONGEST_SHOWN, Row};
use crate::access::List;
use crate::api::Format;
use crate::engine::ClusterState;
use crate::finding::cut;
use crate::format::lines::meaningful_lines;
use crate::k8s::{Data, ObjectRef};
use crate::yaml::{self, Content, Node};

pub fn of(id: &ObjectRef, before: &Data, after: &Data) -> Vec<Row> {
    let mut rows = Vec::new();
    let before = leaves(id, before);
    let after = leaves(id, after);
    let shown = |value: Option<&Node>| {
        value.map(|value| if id.kind.is_secret() { String::new() } else { cut(&on_one_line(value), LONGEST_SHOWN) })
    };
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let old = before.get(path);
        let new = after.get(path);
        if !old.zip(new).is_some_and(|(old, new)| old.means_the_same(new)) {
            rows.push(Row { subject: path.clone(), before: shown(old), after: shown(new), ..Row::default() });
        }
    }
    rows
}

/// The values in every key but aws-auth's own, by path.
fn leaves(id: &ObjectRef, data: &Data) -> BTreeMap<String, Node> {
    let mut leaves = BTreeMap::new();
    for (key, text) in data {
        if id.is_aws_auth() && List::of_key(key).is_some() {
            continue;
        }
        // Binary data or a dotenv file may parse as YAML by chance, with secret values for keys.
        let may_be_parsed =
            !id.kind.is_secret() || [".yaml", ".yml", ".json"].iter().any(|ending| key.ends_with(ending));
        let parsed = if may_be_parsed { yaml::read_one(text).ok().flatten() } else { None };
        match parsed.filter(|node| node.scalar().is_none() && node.check_json().is_ok()) {
            Some(node) => collect(key.clone(), ": ", &node.flattened().0, &mut leaves),
            None => drop(leaves.insert(key.clone(), Node::text(&**text))),
        }
    }
    leaves
}

/// A list is one leaf: an item added at its top would otherwise change every path.
fn collect(path: String, separator: &str, value: &Node, leaves: &mut BTreeMap<String, Node>) {
    let fields = value.fields();
    if fields.is_empty() || value.tag.is_some() {
        leaves.insert(path, value.clone());
        return;
    }
    for field in fields {
        collect(format!("{path}{separator}{}", field.key.key_name()), ".", field.value, leaves);
    }
}

/// As JSON, but with tags, and with numbers as they are spelt.
fn on_one_line(node: &Node) -> String {
    let value = match &node.content {
        Content::Scalar(..) if node.is_null() => "null".to_owned(),
        Content::Scalar(text, _) if node.as_text().is_some() => serde_json::json!(text).to_string(),
        Content::Scalar(spelling, _) => spelling.to_string(),
        Content::List(items) => format!("[{}]", items.iter().map(on_one_line).collect::<Vec<_>>().join(",")),
        Content::Map(pairs) => {
            let pair = |(key, value): &(Node, Node)| format!("{}:{}", on_one_line(key), on_one_line(value));
            format!("{{{}}}", pairs.iter().map(pair).collect::<Vec<_>>().join(","))
        }
    };
    node.tag.as_ref().map_or_else(|| value.clone(), |tag| format!("{tag} {value}"))
}

/// The keys of a target that hold lines in either state.
pub fn keys_of_lines<'a>(id: &ObjectRef, states: [&'a ClusterState; 2]) -> BTreeSet<&'a str> {
    let keys = states.into_iter().filter_map(|state| state.merge_of(id)).flat_map(|merge| &merge.target.rules.keys);
    keys.filter(|(_, key)| key.format == Format::Lines).map(|(name, _)| &**name).collect()
}

/// One row for each line that comes or goes.
pub fn of_lines(key: &str, before: Option<&str>, after: Option<&str>) -> Vec<Row> {
    let old: BTreeSet<_> = meaningful_lines(before.unwrap_or_default()).collect();
    let new: BTreeSet<_> = meaningful_lines(after.unwrap_or_default()).collect();
    let row = || Row { subject: key.to_owned(), ..Row::default() };
    let removed = old.difference(&new).map(|line| Row { before: Some(line.to_string()), ..row() });
    let added = new.difference(&old).map(|line| Row { after: Some(line.to_string()), ..row() });
    removed.chain(added).collect()
}
