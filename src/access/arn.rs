//! The ARNs that a caller can have, and why any other never matches.

use std::borrow::Cow;

use super::permission_set;
use crate::finding::{quote, suggest};
use crate::text::ascii::{all_bytes, is_graphic};

pub const PARTITIONS: [&str; 8] =
    ["aws", "aws-cn", "aws-us-gov", "aws-iso", "aws-iso-b", "aws-iso-e", "aws-iso-f", "aws-eusc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Principal {
    Role,
    User,
    Root,
    FederatedUser,
}

pub struct Arn<'a> {
    pub partition: &'a str,
    pub account: &'a str,
    pub principal: Principal,
    /// Between the type and the name, without the outer slashes.
    path: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Arn<'a> {
    /// The error is the cause and the fix.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        if !is_graphic(text) {
            return Err("it holds a space or a character that no ARN has; retype it".into());
        }
        if names_a_permission_set(text) {
            return Err(PERMISSION_SET_IS_NO_CALLER.into());
        }
        if text.contains('*') {
            return Err("a wildcard never matches; list each principal".into());
        }
        let Some([partition, service, region, account, resource]) = split(text) else {
            return Err("it is not an ARN; write arn:aws:iam::ACCOUNT:role/NAME, with two colons after iam".into());
        };
        if !PARTITIONS.iter().any(|known| known.eq_ignore_ascii_case(partition)) {
            return Err(format!("the partition {} is unknown{}", quote(partition), suggest(partition, PARTITIONS)));
        }
        if !is_account(account) {
            return Err(format!("the account ID {} must be 12 digits", quote(account)));
        }
        let (kind, rest) = resource.split_once('/').unwrap_or((resource, ""));
        let (path, name) = rest.rsplit_once('/').map_or((None, rest), |(path, name)| (Some(path), name));
        let principal = match (&*lower_case(service), &*lower_case(kind)) {
            ("iam", "role") => Principal::Role,
            ("iam", "user") => Principal::User,
            ("iam", "root") if resource.len() == kind.len() => Principal::Root,
            ("sts", "federated-user") if path.is_none() => Principal::FederatedUser,
            (_, "assumed-role") => {
                let role = rest.split('/').next().unwrap_or_default();
                return Err(format!(
                    "a session's ARN never matches; use the role's, arn:{partition}:iam::{account}:role/{role}"
                ));
            }
            ("iam", "instance-profile") => {
                return Err("an instance profile never matches; use the ARN of the role inside it".into());
            }
            ("iam", "group") => return Err("an IAM group never matches; map a role that its members assume".into()),
            _ => return Err("it names no IAM role or user; write arn:aws:iam::ACCOUNT:role/NAME or :user/NAME".into()),
        };
        if !region.is_empty() {
            return Err(format!("IAM has no regions; remove {}", quote(region)));
        }
        if principal != Principal::Root && !is_name(name, 64) {
            return Err(format!("the name {} must be 1 to 64 letters, digits or _+=,.@-", quote(name)));
        }
        Ok(Self { partition, account, principal, path, name })
    }

    /// Why it can match nobody, if it is an Identity Center role without the suffix that each of those has.
    pub fn missing_suffix(&self) -> Option<&'static str> {
        let role = format!(":role/{}", self.name);
        let lacks_it = permission_set::after_prefix(&role).is_some() && permission_set::of_role(&role).is_none();
        (self.principal == Principal::Role && lacks_it).then_some(
            "an Identity Center role's name ends in _ and a suffix of 16 characters, so this matches nobody; copy the whole name from IAM",
        )
    }

    /// For a role with a path, the form that the authenticator matches.
    pub fn without_path(&self) -> Option<String> {
        (self.principal == Principal::Role && self.path.is_some())
            .then(|| format!("arn:{}:iam::{}:role/{}", self.partition, self.account, self.name))
    }
}

pub const PERMISSION_SET_IS_NO_CALLER: &str = "it names a permission set, but only that set's role can log in; give the role's ARN, which ends in role/AWSReservedSSO_NAME_SUFFIX";

/// Whether it is the ARN that Identity Center shows for a permission set, which is easily taken for its role's.
pub fn names_a_permission_set(text: &str) -> bool {
    let Some([_, service, _, _, resource]) = split(text) else { return false };
    let kind = resource.get(.."permissionSet/".len()).unwrap_or_default();
    service.eq_ignore_ascii_case("sso") || kind.eq_ignore_ascii_case("permissionSet/")
}

pub fn lower_case(text: &str) -> Cow<'_, str> {
    if all_bytes(text, |b| b.is_ascii() && !b.is_ascii_uppercase()) { text.into() } else { text.to_lowercase().into() }
}

/// Partition, service, region, account and resource.
fn split(text: &str) -> Option<[&str; 5]> {
    let mut rest = text;
    let mut next = || {
        let part = &rest[..rest.bytes().position(|b| b == b':')?];
        rest = &rest[part.len() + 1..];
        Some(part)
    };
    next().filter(|prefix| prefix.eq_ignore_ascii_case("arn"))?;
    Some([next()?, next()?, next()?, next()?, rest])
}

/// The account of an ARN, or of a bare account ID.
pub fn account(text: &str) -> &str {
    split(text).map_or(text, |[_, _, _, account, _]| account)
}

/// The principal that `text` names: its ARN in lower case, without a role's path.
pub fn identity(text: &str) -> Cow<'_, str> {
    let mut identity = lower_case(text);
    if let Some(resource) = split(&identity).and_then(|[.., resource]| resource.strip_prefix("role/"))
        && let Some(slash) = resource.rfind('/')
    {
        let start = identity.len() - resource.len();
        identity.to_mut().replace_range(start..=start + slash, "");
    }
    identity
}

/// What the authenticator looks up for a caller: a session becomes its role.
pub fn canonical(caller: &str) -> String {
    let session = split(caller).and_then(|[partition, _, _, account, resource]| {
        let rest = resource.strip_prefix("assumed-role/")?;
        let role = rest.rsplit_once('/').map_or(rest, |(role, _)| role);
        Some(format!("arn:{partition}:iam::{account}:role/{role}"))
    });
    session.unwrap_or_else(|| caller.to_owned())
}

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|b| b.is_ascii_digit())
}

pub fn is_name(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_+=,.@-".contains(&b))
}

pub fn is_permission_set_name(text: &str) -> bool {
    is_name(text, 32)
}

/// Whether `name` stands in a text that may not even parse, and is not just the start of a longer name.
pub fn mentions(lower_case_text: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    let ends_there = |(at, _): (usize, &str)| {
        !lower_case_text[at + name.len()..].starts_with(|c: char| c.is_alphanumeric() || "_+=.@-/".contains(c))
    };
    !name.is_empty() && lower_case_text.match_indices(&name).any(ends_there)
}

#[cfg(test)]
mod tests {
    use super::identity;

    #[test]
    fn an_identity_is_in_lower_case_and_only_a_role_loses_its_path() {
        for (resource, expected) in [
            ("role/app", "role/app"),
            ("role/App", "role/app"),
            ("role/ci/eu/app", "role/app"),
            ("ROLE/CI/App", "role/app"),
            ("role//app", "role/app"),
            ("role/İ/É", "role/é"),
            ("user/ci/App", "user/ci/app"),
            ("root", "root"),
        ] {
            let arn = |resource| format!("arn:aws:iam::111122223333:{resource}");
            assert_eq!(identity(&arn(resource)), arn(expected));
        }
    }
}
