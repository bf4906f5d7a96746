//! What one mapping gives to whom, apart from how it is written down.

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::CompactString;

use super::{arn, template};
use crate::api::Format;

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
#[derive(Clone, Debug, PartialEq)]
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

    /// Whether a caller would be the same user, in the same groups, with either.
    pub fn gives_the_same(&self, other: &Self) -> bool {
        self.username == other.username && (self.groups == other.groups || self.group_set() == other.group_set())
    }

    /// Whether a caller would be the same user with `other`, in the same groups or more.
    pub fn gives_no_more_than(&self, other: &Self) -> bool {
        self.username == other.username && self.group_set().is_subset(&other.group_set())
    }

    /// The same principal and username, with its own groups and those of `others`, in their alphabetical order.
    pub fn united_with<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut groups: BTreeSet<_> = self.groups.iter().cloned().collect();
        for other in others {
            groups.extend(other.groups.iter().cloned());
        }
        Self { groups: groups.into_iter().collect(), ..self.clone() }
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

    pub fn account(id: &str) -> Self {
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

/// A grant as some store holds it, such as an entry in a key of aws-auth.
pub trait Mapping {
    /// The principal that it is for, as `arn::identity` gives it.
    fn identity(&self) -> &Arc<str>;

    /// Absent for something in a store that maps nobody.
    fn grant(&self) -> Option<&Grant>;
}

impl<M: Mapping> Mapping for Arc<M> {
    fn identity(&self) -> &Arc<str> {
        M::identity(self)
    }

    fn grant(&self) -> Option<&Grant> {
        M::grant(self)
    }
}

impl<M: Mapping> Mapping for &M {
    fn identity(&self) -> &Arc<str> {
        M::identity(self)
    }

    fn grant(&self) -> Option<&Grant> {
        M::grant(self)
    }
}
