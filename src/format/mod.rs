//! How the text of a key is read, checked and merged.
//!
//! A format either merges *entries*, which can share a key with other writers' entries, or builds
//! the *whole* value of a key. The engine knows those two seams and no format by name.

pub mod aws_auth;
mod entry;
mod helm_values;
pub mod lines;
mod mounts;
pub mod paths;
pub mod schema;
pub mod secret_objects;
mod text;
mod tree;
mod yaml;

use std::collections::HashSet;
use std::sync::Arc;

use crate::access::List;
use crate::api::{ClassSpec, Format};
use crate::finding::{Code, Finding, quote};
use crate::yaml::Node;
pub use entry::{Entry, Fingerprint, SMALLEST_ENTRY, Table};
pub use mounts::Mounts;

/// More than the size limit lets fragments put into one target, since each entry counts for [`SMALLEST_ENTRY`].
const MOST_ENTRIES: usize = 80_000;

fn check_count(items: &[Node]) -> Result<(), Finding> {
    items.get(MOST_ENTRIES).map_or(Ok(()), |item| Err(too_many_entries(item.line)))
}

fn too_many_entries(line_of_first_extra: u32) -> Finding {
    Finding::error(Code::YamlLimit, format!("the list has more than {MOST_ENTRIES} items")).line(line_of_first_extra)
}

fn listed_twice(label: &str) -> Finding {
    Finding::warning(Code::Repeated, format!("{} is listed twice here and is written once; remove one", quote(label)))
}

#[derive(Clone)]
pub enum Merger {
    Entries(Arc<dyn EntryFormat>),
    Whole(&'static dyn WholeFormat),
}

impl Merger {
    pub fn of(format: Format, class: &ClassSpec) -> Self {
        match format {
            Format::AwsAuthRoles => Self::Entries(Arc::new(List::Roles)),
            Format::AwsAuthUsers => Self::Entries(Arc::new(List::Users)),
            Format::AwsAuthAccounts => Self::Entries(Arc::new(List::Accounts)),
            Format::SecretObjects => {
                Self::Entries(Arc::new(secret_objects::SecretObjects::new(&class.provider, class.parameters.clone())))
            }
            Format::Lines => Self::Entries(Arc::new(lines::Lines)),
            Format::Yaml => Self::Whole(&yaml::Yaml),
            Format::HelmValues => Self::Whole(&helm_values::HelmValues),
            Format::Text => Self::Whole(&text::Text),
        }
    }
}

pub trait EntryFormat: Send + Sync {
    /// Reads a fragment strictly. The entries are those that passed.
    fn read_fragment(&self, text: &str, findings: &mut Vec<Finding>) -> Vec<Written>;

    /// The same, with the ARN that `role_of` gives for each permission set that the fragment names.
    fn read_with_roles(&self, text: &str, _role_of: RoleOf<'_>, findings: &mut Vec<Finding>) -> Vec<Written> {
        self.read_fragment(text, findings)
    }

    /// Reads a target's key as its consumer does, and keeps everything that other writers put there.
    fn read_target(&self, text: &str) -> Result<Listing, Finding>;

    /// The fingerprints of the entries that `read_target` gives.
    fn fingerprints(&self, text: &str) -> Result<Vec<Fingerprint>, Finding> {
        Ok(self.read_target(text)?.entries.iter().map(|entry| entry.fingerprint).collect())
    }

    /// What the consumer would drop or misread in a direct write to the target.
    fn check_target(&self, text: &str) -> Vec<Finding>;

    /// The text of a key that holds these entries.
    fn join(&self, entries: &mut dyn Iterator<Item = &Entry>) -> String;

    /// The identities that a faulty fragment still speaks of. `None` if that cannot be told, in which
    /// case all its live entries stay.
    fn mentioned(&self, _text: &str) -> Option<HashSet<Arc<str>>> {
        None
    }

    /// `text` with only the entries that `keep` says and then `added`, in the layout that it has. For a
    /// target so full that our own layout would not fit.
    fn splice(&self, _text: &str, _keep: &[bool], _added: &[&Entry]) -> Option<String> {
        None
    }

    /// Whether entries of different identities can clash, by the files that they mount.
    fn entries_interact(&self) -> bool {
        false
    }

    /// Whether an edit to one of our entries is drift to be undone, and not a foreign entry that wins.
    fn undoes_edits(&self) -> bool {
        false
    }

    /// The list that a schema describes, if the key's text is not that list already.
    fn as_plain_list(&self, _text: &str) -> Option<String> {
        None
    }
}

/// Is given a permission set's name and its line.
pub type RoleOf<'a> = &'a mut dyn FnMut(&str, u32) -> String;

/// An entry of a fragment, with the node that says on which lines its fields stand.
pub struct Written {
    pub entry: Entry,
    pub node: Node,
}

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Arc<Entry>>,
    /// Text after the first document. The consumer ignores it, and we carry it along.
    pub rest: String,
}

pub trait WholeFormat: Sync {
    /// Reads one fragment, or a key's first content.
    fn read(&self, text: &Arc<str>) -> Result<Part, Vec<Finding>>;

    /// Whether a key's present text means the same as `merged`. Fails if it cannot be parsed.
    fn matches(&self, present: &str, merged: &str) -> Result<bool, Finding>;

    fn start<'a>(&self) -> Box<dyn Merging<'a> + 'a>;

    /// Whether one part can keep another out.
    fn has_conflicts(&self) -> bool {
        false
    }

    /// Whether the merged text is the parts' texts end to end, so that their lengths tell them apart.
    fn concatenates(&self) -> bool {
        false
    }

    /// Whether a later part's value replaces an earlier one's, so that the earlier can be a mere placeholder.
    fn overrides(&self) -> bool {
        false
    }

    /// A merged text without what `parts`, the last to be merged into it and in this order, gave.
    fn unmerge(&self, merged: &str, parts: &[&Part]) -> String;
}

/// What one fragment adds to a whole value.
pub struct Part {
    /// Its meaning and no more. The record keeps this, so comments cannot swell the record.
    pub text: Arc<str>,
    /// Absent in a format without structure, and for an empty fragment.
    pub node: Option<Node>,
    /// The size of `node`, as the limit on nodes counts it.
    pub nodes: usize,
    /// About how many bytes it adds to the target.
    pub bytes: usize,
}

impl Part {
    /// `None` gives a part that adds nothing.
    pub fn of_node(node: Option<Node>) -> Self {
        let Some(node) = node else { return Self { text: Arc::default(), node: None, nodes: 0, bytes: 0 } };
        let written = crate::yaml::write(&node);
        let nodes = node.nodes();
        // Very dense parts count as larger than they are, so that a target which fits in 1 MiB can be read again.
        let bytes = written.len().max(nodes * (1 << 20) / (crate::yaml::MOST_NODES * 9 / 10));
        Self { text: written.into(), node: Some(node), nodes, bytes }
    }
}

pub trait Merging<'a> {
    /// Adds a part, or says why it cannot join those before it and leaves them as they were.
    fn add(&mut self, owner: &Arc<str>, part: &'a Part) -> Result<(), Vec<Finding>>;

    fn text(&self) -> String;
}
