//! Reads and writes the text in the three keys of `kube-system/aws-auth`. What the text means is in `access`.
//!
//! `fragment` reads strictly, as a team's file should be. `live` reads as the authenticator does, and keeps
//! whatever other writers put there. `fields` has the checks that the two share.

mod fields;
mod fragment;
mod live;

use std::collections::HashSet;
use std::sync::Arc;

use compact_str::CompactString;

use super::entry::{Entry, Fingerprint, Table};
use super::{EntryFormat, Listing, RoleOf, Written};
use crate::access::{Grant, List, arn, permission_set};
use crate::finding::{Code, Finding, LISTED};
use crate::k8s::Data;
use crate::yaml::{self, Node};
pub use fragment::is_mentioned;
pub use live::idle_entries;

impl Grant {
    /// The entry that says this and no more, in the fields' usual order.
    pub fn into_entry(self) -> Entry {
        if self.list == List::Accounts {
            let id = Node::text(&self.arn);
            return self.written_as(&id);
        }
        let mut fields = vec![(self.list.arn_field(), Node::text(&self.arn))];
        fields.extend((!self.username.is_empty()).then(|| ("username", Node::text(self.username.clone()))));
        fields.extend(
            (!self.groups.is_empty()).then(|| ("groups", Node::list(self.groups.iter().cloned().map(Node::text)))),
        );
        self.written_as(&Node::map(fields))
    }

    fn written_as(self, node: &Node) -> Entry {
        let mut groups: Vec<&str> = self.groups.iter().map(CompactString::as_str).collect();
        groups.sort_unstable();
        groups.dedup();
        let terms = || std::iter::once(self.username.as_str()).chain(groups.iter().copied());
        let address = arn::lower_case(&self.arn);
        Entry {
            text: yaml::write_item(node).as_str().into(),
            identity: arn::identity(&self.arn).into(),
            fingerprint: Fingerprint::of([self.list.key(), &address].into_iter().chain(terms())),
            terms: Fingerprint::of(terms()),
            grant: Some(self),
            files: Box::default(),
        }
    }
}

/// Who aws-auth maps to what. A key that cannot be parsed maps nobody.
pub fn table_of(data: &Data) -> Table {
    let listings: Vec<_> = List::ALL.iter().filter_map(|list| list.read_target(data.get(list.key())?).ok()).collect();
    Table::new(listings.iter().flat_map(|listing| &listing.entries))
}

impl EntryFormat for List {
    fn read_fragment(&self, text: &str, findings: &mut Vec<Finding>) -> Vec<Written> {
        self.read_with_roles(text, &mut |name, _| permission_set::stand_in(name), findings)
    }

    fn read_with_roles(&self, text: &str, role_of: RoleOf<'_>, findings: &mut Vec<Finding>) -> Vec<Written> {
        let entries = fragment::read(*self, text, role_of, findings);
        name_odd_spaces(text, findings);
        entries
    }

    fn read_target(&self, text: &str) -> Result<Listing, Finding> {
        live::read(*self, text)
    }

    fn fingerprints(&self, text: &str) -> Result<Vec<Fingerprint>, Finding> {
        live::fingerprints(*self, text)
    }

    fn check_target(&self, text: &str) -> Vec<Finding> {
        live::check(*self, text)
    }

    fn join(&self, entries: &mut dyn Iterator<Item = &Entry>) -> String {
        let text = entries.map(|entry| &*entry.text).collect::<Vec<_>>().concat();
        if text.is_empty() { "[]\n".to_owned() } else { text }
    }

    fn mentioned(&self, text: &str) -> Option<HashSet<Arc<str>>> {
        fragment::mentioned(*self, text)
    }

    fn splice(&self, text: &str, keep: &[bool], added: &[&Entry]) -> Option<String> {
        let as_json =
            |entry: &&Entry| Some(yaml::read_one(&entry.text).ok()??.as_list()?.first()?.to_json().ok()?.to_string());
        let added: Vec<String> = added.iter().map(as_json).collect::<Option<_>>()?;
        yaml::splice(text, keep, &added)
    }
}

/// The authenticator takes two backticks, which are not YAML, for an empty key.
fn without_backticks(text: &str) -> &str {
    if text.trim() == "``" { "" } else { text }
}

/// An odd space can also give valid YAML of the wrong shape, and then the error alone would be baffling.
fn name_odd_spaces(text: &str, findings: &mut [Finding]) {
    if text.is_ascii() {
        return;
    }
    let lines: Vec<&str> = text.lines().collect();
    for finding in findings.iter_mut().filter(|finding| finding.is_error() && finding.code != Code::Syntax).take(LISTED)
    {
        let line = finding.line.and_then(|line| lines.get(line as usize - 1));
        if let Some(cause) = line.and_then(|line| yaml::odd_space(line)) {
            finding.message += &format!(" ({cause})");
        }
    }
}

fn items(list: List, root: Option<&Node>) -> Result<&[Node], Finding> {
    let Some(root) = root.filter(|root| root.as_text() != Some("")) else { return Ok(&[]) };
    let items = root.as_list().ok_or_else(|| {
        let message =
            format!("{} must be a list, but this is {}; begin each entry with \"- \"", list.key(), root.shape());
        Finding::error(Code::NotAList, message).line(root.line)
    })?;
    super::check_count(items)?;
    Ok(items)
}
