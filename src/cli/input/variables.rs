//! Fills in `${NAME}` as a Flux Kustomization with `spec.postBuild` does before it applies an object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::yaml::{self, Content, Node};

/// An object with this label or annotation set to `disabled` is left alone.
const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// A doubled dollar, or a variable with whatever follows its name.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$|\$\{([A-Za-z0-9_]*)([^}]*)\}").expect("the pattern is valid"));

#[derive(Clone, Default, PartialEq)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// `substituteFrom` gives more, which only the cluster knows.
    has_more: bool,
}

impl Variables {
    pub fn of(post_build: &Node) -> Self {
        let mut values = BTreeMap::new();
        for field in post_build.get("substitute").map(Node::fields).unwrap_or_default() {
            values.insert(field.key.key_name().into_owned(), field.value.spelling().unwrap_or_default().to_owned());
        }
        let sources = post_build.get("substituteFrom").and_then(Node::as_list).unwrap_or_default();
        Self { values, has_more: !sources.is_empty() }
    }

    /// Gives the variables whose values are not known. Those stay as they are written.
    pub fn fill_in(&self, object: &mut Node) -> BTreeSet<String> {
        let mut unknown = BTreeSet::new();
        if !opts_out(object) {
            self.fill_node(object, &mut unknown);
        }
        unknown
    }

    fn fill_node(&self, node: &mut Node, unknown: &mut BTreeSet<String>) {
        match &mut node.content {
            Content::List(items) => items.iter_mut().for_each(|item| self.fill_node(item, unknown)),
            Content::Map(pairs) => {
                for (key, value) in pairs {
                    self.fill_node(key, unknown);
                    self.fill_node(value, unknown);
                }
            }
            Content::Scalar(text, _) if text.contains('$') => {
                // Flux fills in the text that kustomize wrote, which has lost the quotes around such a value.
                // So an account's ID becomes a number, unless its variable brings quotes along.
                let is_bare = text.starts_with("${") && !text.contains('\n');
                let filled = VARIABLE.replace_all(text, |found: &Captures<'_>| self.value(found, unknown)).into_owned();
                *text = filled.as_str().into();
                if is_bare && let Ok(Some(value)) = yaml::read_one(&filled) {
                    let line = node.line;
                    *node = value;
                    node.move_lines(&|_| line);
                }
            }
            Content::Scalar(..) => {}
        }
    }

    fn value(&self, found: &Captures<'_>, unknown: &mut BTreeSet<String>) -> String {
        let (Some(name), Some(rest)) = (found.get(1), found.get(2)) else { return "$".to_owned() };
        let default = [":=", ":-"].into_iter().find_map(|sign| rest.as_str().strip_prefix(sign));
        match (self.values.get(name.as_str()), default) {
            (Some(value), None) if rest.is_empty() => value.clone(),
            (Some(value), Some(default)) if value.is_empty() => default.to_owned(),
            (Some(value), Some(_)) => value.clone(),
            (None, Some(default)) if !self.has_more => default.to_owned(),
            _ => {
                unknown.insert(found[0].to_owned());
                found[0].to_owned()
            }
        }
    }
}

fn opts_out(object: &Node) -> bool {
    let value = |map: &str| object.get("metadata")?.get(map)?.get(OPT_OUT)?.spelling();
    value("labels") == Some("disabled") || value("annotations") == Some("disabled")
}
