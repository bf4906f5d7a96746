//! Looks at a YAML map as values at paths, which is how `HelmValues` merges. A list is one value.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::finding::cut;
use crate::yaml::{Content, Node};

/// A digest of the keys that lead to a value. Spelt out, long keys above many values would take too much memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Path(u64);

impl Path {
    fn join(self, key: &Node) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.0, key.key_name()).hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Default)]
pub struct Values<'a>(HashMap<Path, &'a Node>);

impl<'a> Values<'a> {
    pub fn of(root: Option<&'a Node>) -> Self {
        Self(each(root).into_iter().collect())
    }

    pub fn get(&self, path: Path) -> Option<&'a Node> {
        self.0.get(&path).copied()
    }

    pub fn has(&self, path: Path) -> bool {
        self.0.contains_key(&path)
    }

    pub fn has_the_same(&self, path: Path, value: &Node) -> bool {
        self.get(path).is_some_and(|own| own.means_the_same(value))
    }

    /// Takes out the values at the paths that `shape` has, and gives them as a map.
    pub fn take(&mut self, shape: &Node) -> Option<Node> {
        rebuild(shape, |path, _| self.0.remove(&path).cloned())
    }
}

/// The fields of a map that has any. Everything else is a value.
fn fields(node: &Node) -> Option<&[(Node, Node)]> {
    match &node.content {
        Content::Map(pairs) if !pairs.is_empty() => Some(pairs),
        _ => None,
    }
}

/// Every value with its path, in the order of the text.
pub fn each(root: Option<&Node>) -> Vec<(Path, &Node)> {
    fn collect<'a>(node: &'a Node, path: Path, found: &mut Vec<(Path, &'a Node)>) {
        let Some(pairs) = fields(node) else { return found.push((path, node)) };
        for (key, value) in pairs {
            collect(value, path.join(key), found);
        }
    }
    let mut found = Vec::new();
    if let Some(root) = root {
        collect(root, Path::default(), &mut found);
    }
    found
}

/// `root` with what `change` gives in place of each value. A map that is left with nothing goes too.
pub fn rebuild(root: &Node, mut change: impl FnMut(Path, &Node) -> Option<Node>) -> Option<Node> {
    fn visit(node: &Node, path: Path, change: &mut impl FnMut(Path, &Node) -> Option<Node>) -> Option<Node> {
        let Some(pairs) = fields(node) else { return change(path, node) };
        let mut kept = Vec::new();
        for (key, value) in pairs {
            if let Some(value) = visit(value, path.join(key), change) {
                kept.push((key.clone(), value));
            }
        }
        (!kept.is_empty()).then(|| Node { content: Content::Map(kept), tag: node.tag.clone(), ..*node })
    }
    visit(root, Path::default(), &mut change)
}

/// A path in `root`, spelt as `database.password`.
pub fn spell(root: &Node, wanted: Path) -> String {
    fn find(node: &Node, path: Path, wanted: Path) -> Option<Vec<String>> {
        let Some(pairs) = fields(node) else { return (path == wanted).then(Vec::new) };
        for (key, value) in pairs {
            if let Some(mut keys) = find(value, path.join(key), wanted) {
                keys.insert(0, cut(&key.key_name(), 100));
                return Some(keys);
            }
        }
        None
    }
    find(root, Path::default(), wanted).unwrap_or_default().join(".")
}
