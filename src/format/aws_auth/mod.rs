//! The three keys of `kube-system/aws-auth`.

mod fields;
mod fragment;
mod live;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use compact_str::CompactString;

use super::entry::{Entry, Fingerprint};
use super::{EntryFormat, Listing, Written};
use crate::access::{arn, template};
use crate::api::Format;
use crate::finding::{Code, Finding, LISTED};
use crate::yaml::{self, Node};
pub use live::idle_entries;

pub const MASTERS: &str = "system:masters";
pub const NODES: &str = "system:nodes";
/// The names of Kubernetes and of EKS themselves.
pub const RESERVED_PREFIXES: [&str; 2] = ["system:", "eks:"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum List {
    Roles,
    Users,
    Accounts,
}

impl List {
    /// In the order that the authenticator tries them.
    pub const ALL: [Self; 3] = [Self::Roles, Self::Users, Self::Accounts];

    pub fn of_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.key() == key)
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Roles => "mapRoles",
            Self::Users => "mapUsers",
            Self::Accounts => "mapAccounts",
        }
    }

    pub fn format(self) -> Format {
        match self {
            Self::Roles => Format::AwsAuthRoles,
            Self::Users => Format::AwsAuthUsers,
            Self::Accounts => Format::AwsAuthAccounts,
        }
    }

    pub fn of(format: Format) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.format() == format)
    }

    pub fn arn_field(self) -> &'static str {
        if self == Self::Roles { "rolearn" } else { "userarn" }
    }
}

/// What the authenticator takes from an entry.
#[derive(Clone, Debug)]
pub struct Grant {
    pub list: List,
    /// An ARN as written, an account ID, or the ARN pattern that an `sso` entry stands for.
    pub arn: String,
    /// The ARN as a fragment gave it, if its path was stripped.
    pub full_arn: Option<String>,
    pub username: CompactString,
    pub groups: Vec<CompactString>,
    pub sso: bool,
}

impl Grant {
    pub fn has_group(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// Whether nodes join through it. An `sso` entry may never match.
    pub fn is_for_nodes(&self) -> bool {
        self.has_group(NODES) && !self.sso
    }

    /// Fargate's and hybrid nodes are named after their sessions, and let no EC2 instance in.
    pub fn is_for_ec2_nodes(&self) -> bool {
        self.is_for_nodes() && self.username.contains(template::PRIVATE_DNS_NAME)
    }

    pub fn is_for_admins(&self) -> bool {
        self.has_group(MASTERS) && !self.sso
    }

    pub fn group_set(&self) -> BTreeSet<&str> {
        self.groups.iter().map(CompactString::as_str).collect()
    }

    /// Whether only a trusted namespace could grant it.
    pub fn is_privileged(&self) -> bool {
        let reserved = |name: &CompactString| {
            RESERVED_PREFIXES.iter().any(|prefix| template::could_begin(&template::outline(name, ""), prefix))
        };
        self.list == List::Accounts
            || self.sso
            || self.arn.to_lowercase().ends_with(":root")
            || self.groups.iter().chain([&self.username]).any(reserved)
    }

    /// Whether any caller can match it.
    pub fn is_reachable(&self) -> bool {
        self.list == List::Accounts
            || self.sso
            || arn::Arn::parse(&self.arn).is_ok_and(|arn| arn.without_path().is_none())
    }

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

    fn account(id: &str) -> Self {
        Self {
            list: List::Accounts,
            arn: id.to_owned(),
            username: CompactString::default(),
            groups: Vec::new(),
            sso: false,
            full_arn: None,
        }
    }
}

impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.list == List::Accounts {
            return f.write_str("every principal in the account, with no groups");
        }
        let or_none = |text: String| if text.is_empty() { "(none)".into() } else { text };
        write!(
            f,
            "username {}; groups {}",
            or_none(self.username.to_string()),
            or_none(Vec::from_iter(self.group_set()).join(", "))
        )
    }
}

impl EntryFormat for List {
    fn read_fragment(&self, text: &str, findings: &mut Vec<Finding>) -> Vec<Written> {
        let entries = fragment::read(*self, text, findings);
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
