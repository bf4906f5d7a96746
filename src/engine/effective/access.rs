//! What one principal gets when it logs in, where that comes from, and what about it was not checked.

use std::sync::Arc;

use crate::access::{Grant, Mapping};
use crate::engine::model::{HeldEntry, IamStatus, PrincipalView};
use crate::format::Entry;

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub identity: &'a Arc<str>,
    pub grant: &'a Grant,
    pub source: Source<'a>,
    /// Absent if it was checked, and wherever EKS is not called.
    pub doubt: Option<Doubt>,
    /// What EKS and IAM have said of the principal, if anything.
    pub principal: Option<&'a PrincipalView>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    AwsAuth(&'a Arc<Entry>),
    AccessEntry(&'a Arc<HeldEntry>),
    /// The mapping that an access entry of ours is to hold. Only a table of what is planned has these.
    Planned(&'a Arc<Entry>),
}

/// Why it is not sure that the principal logs in as the table says. The slightest doubt comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    IamUnasked,
    EksUnread,
    IamFailed,
    OtherAccount,
    JustWritten,
    /// Its role or user is known not to exist.
    Gone,
}

impl<'a> Access<'a> {
    pub fn is_admin(&self) -> bool {
        self.grant.is_for_admins() && self.doubt != Some(Doubt::Gone)
    }

    /// With a role's path, if it has an access entry.
    pub fn arn(&self) -> &'a str {
        self.access_entry().map_or(&self.grant.arn, |held| &held.arn)
    }

    pub fn in_aws_auth(&self) -> Option<&'a Arc<Entry>> {
        match self.source {
            Source::AwsAuth(entry) => Some(entry),
            _ => None,
        }
    }

    pub fn access_entry(&self) -> Option<&'a Arc<HeldEntry>> {
        match self.source {
            Source::AccessEntry(held) => Some(held),
            _ => None,
        }
    }

    pub fn is_fresh(&self) -> bool {
        self.principal.is_some_and(|principal| principal.is_fresh)
    }

    /// Why it could not be checked. Nothing if it was, or if nobody has tried yet.
    pub fn why_unchecked(&self) -> Option<String> {
        match (self.doubt?, self.principal.map(|principal| &principal.iam)) {
            (Doubt::EksUnread, _) => Some("EKS could not be read".into()),
            (Doubt::OtherAccount, _) => Some("it is in another account, whose IAM cannot be asked".into()),
            (Doubt::IamFailed, Some(IamStatus::Failed(why))) => Some(why.clone()),
            _ => None,
        }
    }
}

impl Mapping for Access<'_> {
    fn identity(&self) -> &Arc<str> {
        self.identity
    }

    fn grant(&self) -> Option<&Grant> {
        Some(self.grant)
    }
}
