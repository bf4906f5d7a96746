//! dotenv files, whose metadata is flattened into names such as `sops_age__list_0__map_enc`.

use serde_json::Value;

use crate::yaml::{Content, Field, Node};

/// The tag on the key of a pair that stands for a comment line.
pub const COMMENT: &str = "!comment";
const DEEPEST: usize = 8;
const LONGEST_LIST: usize = 256;

const MAC: &str = "sops_mac=";

pub fn count_macs(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with(MAC)).count()
}

/// The variables and the metadata, if `text` is an encrypted dotenv file.
pub fn read(text: &str) -> Option<(Node, Value)> {
    // sops keeps the carriage returns of a CRLF file in its values, and ends its own lines without one.
    // So if the MAC's line has one, the file was converted after it was encrypted.
    let is_converted = text.split('\n').find(|line| line.starts_with(MAC))?.ends_with('\r');
    let text = text.trim_start_matches('\u{feff}');
    let lines: Vec<&str> = if is_converted { text.lines().collect() } else { text.split('\n').collect() };
    let mut pairs = Vec::new();
    let mut metadata = Value::Null;
    for line in lines.into_iter().filter(|line| !line.is_empty()) {
        if let Some(comment) = line.strip_prefix('#') {
            pairs.push((Node { tag: Some(COMMENT.into()), ..Node::text("") }, Node::text(comment)));
            continue;
        }
        let (name, value) = line.split_once('=')?;
        let value = value.replace("\\n", "\n");
        match name.strip_prefix("sops_") {
            Some(path) => *slot(&mut metadata, &format!("map_{path}"))? = value.into(),
            None => pairs.push((Node::text(name), Node::text(value))),
        }
    }
    Some((Node::new(Content::Map(pairs)), metadata))
}

fn slot<'a>(root: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let steps: Vec<_> = path.split("__").collect();
    if steps.len() > DEEPEST {
        return None;
    }
    steps.into_iter().try_fold(root, |value, step| {
        if let Some(field) = step.strip_prefix("map_") {
            return (value.is_null() || value.is_object()).then(|| &mut value[field]);
        }
        let index: usize = step.strip_prefix("list_")?.parse().ok().filter(|index| *index < LONGEST_LIST)?;
        if value.is_null() {
            *value = Value::Array(Vec::new());
        }
        let items = value.as_array_mut()?;
        items.resize(items.len().max(index + 1), Value::Null);
        items.get_mut(index)
    })
}

pub fn write(document: &Node) -> String {
    let line = |field: Field<'_>| {
        let value = field.value.spelling().unwrap_or_default().replace('\n', "\\n");
        if field.key.tag.is_some() {
            format!("#{value}\n")
        } else {
            format!("{}={value}\n", field.key.spelling().unwrap_or_default())
        }
    };
    document.fields().into_iter().map(line).collect()
}
