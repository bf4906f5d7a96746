//! The roles that Identity Center makes for its permission sets, named `AWSReservedSSO_<name>_<suffix>`.
//!
//! Until a permission set's role is known, a *stand-in* takes its place: an ARN with `?` for the account and the
//! suffix. It is judged and ranked like any other, and never written.

/// Both forms of a role's path begin with this.
pub const PATH: &str = "/aws-reserved/sso.amazonaws.com/";
const PREFIX: &str = "AWSReservedSSO_";
const STAND_IN: &str = "arn:aws:iam::?:role/";
pub const SUFFIX_LENGTH: usize = 16;

/// What follows the prefix in the name of a role, which may be a pattern.
pub fn after_prefix(arn: &str) -> Option<&str> {
    let (_, name) = arn.rsplit_once('/')?;
    let (start, rest) = name.split_at_checked(PREFIX.len())?;
    (start.eq_ignore_ascii_case(PREFIX) && arn.to_ascii_lowercase().contains(":role/")).then_some(rest)
}

/// The permission set that a role is for.
pub fn of_role(arn: &str) -> Option<&str> {
    let (name, last) = after_prefix(arn)?.rsplit_once('_')?;
    // A permission set's own name may hold underscores, so a last part that is a word is no suffix.
    let is_hex = !last.is_empty() && last.bytes().all(|b| b.is_ascii_hexdigit());
    let has_full_length = last.len() == SUFFIX_LENGTH && last.bytes().all(|b| b.is_ascii_alphanumeric());
    (is_hex || has_full_length || is_stand_in(arn)).then_some(name)
}

pub fn stand_in(name: &str) -> String {
    format!("{STAND_IN}{PREFIX}{name}_?")
}

pub fn is_stand_in(arn: &str) -> bool {
    arn.starts_with(STAND_IN)
}

/// An ARN of the same shape as the role that a stand-in is for, to put before a schema.
pub fn sample(stand_in: &str) -> String {
    stand_in.replacen('?', &"0".repeat(12), 1).replace('?', &"0".repeat(SUFFIX_LENGTH))
}
