//! One access entry as EKS holds it, and the calls that change one.

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::CompactString;
use k8s_openapi::jiff::Timestamp;

use crate::access::arn::{self, Arn};
use crate::access::{Grant, List, MASTERS, Mapping, STANDARD, admin_policy, default_username, node_type_fits};
use crate::format::Fingerprint;

#[derive(Clone, Debug, PartialEq)]
pub struct HeldEntry {
    /// The principal as EKS has it, with a role's path.
    pub arn: String,
    pub identity: Arc<str>,
    /// The ARN of the entry itself, which tags are put on.
    pub entry_arn: String,
    pub kind: String,
    /// The username is empty where it is EKS's default. The cluster-wide admin policy stands as `system:masters`.
    pub grant: Grant,
    /// The ARNs of its other access policies.
    pub other_policies: Vec<String>,
    /// It has our tag.
    pub is_ours: bool,
    pub created: Timestamp,
}

/// The two fields that a create or an update sets. An update resets one that is left out, so both are always sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EntryNames {
    /// Empty for EKS's default.
    pub username: String,
    pub groups: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// With our tag.
    Create(EntryNames),
    Update(EntryNames),
    /// Gives the admin policy, cluster-wide.
    Associate,
    /// Takes the policy with this ARN away.
    Disassociate(String),
    Delete,
    Tag,
    Untag,
}

impl EntryNames {
    pub fn of(grant: &Grant) -> Self {
        let groups = grant.groups.iter().filter(|group| *group != MASTERS).map(ToString::to_string).collect();
        Self { username: grant.username.to_string(), groups }
    }
}

impl HeldEntry {
    /// A foreign, standard entry without policies.
    pub fn new(principal: &str, names: &EntryNames) -> Self {
        let without_path = Arn::parse(principal).ok().and_then(|parsed| parsed.without_path());
        let grant = Grant {
            list: if principal.contains(":role/") { List::Roles } else { List::Users },
            full_arn: without_path.is_some().then(|| principal.to_owned()),
            arn: without_path.unwrap_or_else(|| principal.to_owned()),
            username: CompactString::default(),
            groups: Vec::new(),
            sso: false,
        };
        let mut entry = Self {
            arn: principal.to_owned(),
            identity: arn::identity(principal).into(),
            entry_arn: String::new(),
            kind: STANDARD.into(),
            grant,
            other_policies: Vec::new(),
            is_ours: false,
            created: Timestamp::default(),
        };
        entry.set_names(names);
        entry
    }

    pub fn is_admin(&self) -> bool {
        self.grant.is_for_admins()
    }

    /// EKS answers with its default where no username was given, and that is no drift.
    pub fn has_username(&self, username: &str) -> bool {
        self.grant.username == username || (self.grant.username.is_empty() && username == default_username(&self.arn))
    }

    /// Whether a caller gets from it exactly what `grant` says.
    pub fn gives(&self, grant: &Grant) -> bool {
        self.other_policies.is_empty()
            && self.has_username(&grant.username)
            && self.grant.group_set() == grant.group_set()
    }

    /// Whether it can stand in for a mapping. EKS chooses the names of an entry for nodes, so only its type counts.
    pub fn stands_in_for(&self, grant: &Grant) -> bool {
        if grant.is_for_nodes() { node_type_fits(&self.kind, grant) } else { self.gives(grant) }
    }

    /// Tells it from another entry that is made in its place.
    pub fn id(&self) -> Fingerprint {
        Fingerprint::of([self.entry_arn.as_str()])
    }

    /// The command that deletes it. `cluster` is the cluster's name.
    pub fn deleting_command(&self, cluster: &str) -> String {
        format!("aws eks delete-access-entry --cluster-name {cluster} --principal-arn {}", self.arn)
    }

    /// The same as a description, which has no policies, says.
    pub fn fits_description(&self, described: &Self) -> bool {
        self.entry_arn == described.entry_arn
            && self.is_ours == described.is_ours
            && EntryNames::of(&self.grant) == EntryNames::of(&described.grant)
    }

    /// What is left once a call has succeeded.
    pub fn after(mut self, call: &Call) -> Option<Self> {
        match call {
            Call::Create(names) | Call::Update(names) => self.set_names(names),
            Call::Associate => self.set_admin(true),
            Call::Disassociate(policy) if *policy == admin_policy(&self.arn) && self.is_admin() => {
                self.set_admin(false)
            }
            Call::Disassociate(policy) => self.other_policies.retain(|own| own != policy),
            Call::Delete => return None,
            Call::Tag => self.is_ours = true,
            Call::Untag => self.is_ours = false,
        }
        Some(self)
    }

    pub fn set_admin(&mut self, is_admin: bool) {
        self.grant.groups.retain(|group| group != MASTERS);
        if is_admin {
            self.grant.groups.push(MASTERS.into());
        }
    }

    fn set_names(&mut self, names: &EntryNames) {
        let is_admin = self.is_admin();
        let is_default = names.username == default_username(&self.arn);
        self.grant.username = if is_default { "" } else { names.username.as_str() }.into();
        self.grant.groups = names.groups.iter().map(CompactString::from).collect();
        self.set_admin(is_admin);
    }
}

impl Mapping for HeldEntry {
    fn identity(&self) -> &Arc<str> {
        &self.identity
    }

    fn grant(&self) -> Option<&Grant> {
        Some(&self.grant)
    }
}
