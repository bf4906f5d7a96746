//! The names that a grant gives its caller, which are all that RBAC ever sees of it.

use std::borrow::Cow;

use super::grant::Grant;
use super::template;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    User,
    Group,
}

impl NameKind {
    /// What a message calls it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "username",
            Self::Group => "group",
        }
    }
}

/// One part of a mapping, so that a finding can point at its line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MappingPart {
    Whole,
    Arn,
    Username,
    Group(usize),
}

pub struct GivenName<'a> {
    pub kind: NameKind,
    pub part: MappingPart,
    /// As it is written.
    pub text: &'a str,
    /// With a hole for whatever the caller chooses.
    pub outline: Cow<'a, str>,
}

impl<'a> GivenName<'a> {
    /// A name as RBAC or the policy has it, and so with no template.
    pub fn plain(kind: NameKind, name: &'a str) -> Self {
        Self { kind, part: MappingPart::Whole, text: name, outline: name.into() }
    }

    pub fn is_templated(&self) -> bool {
        self.outline.contains(template::HOLE)
    }
}

impl Grant {
    /// Its groups, and then its username if it has one.
    pub fn names(&self) -> impl Iterator<Item = GivenName<'_>> {
        let given = move |kind, part, text| GivenName { kind, part, text, outline: template::outline(text, &self.arn) };
        let groups = self.groups.iter().enumerate();
        let groups = groups.map(move |(index, group)| given(NameKind::Group, MappingPart::Group(index), group));
        let username =
            (!self.username.is_empty()).then(|| given(NameKind::User, MappingPart::Username, &self.username));
        groups.chain(username)
    }

    /// Whether it has this name, spelt the same way.
    pub fn gives(&self, name: &GivenName<'_>) -> bool {
        match name.kind {
            NameKind::User => self.username == name.text,
            NameKind::Group => self.has_group(name.text),
        }
    }
}
