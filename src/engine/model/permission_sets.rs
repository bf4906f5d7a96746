//! Which role each permission set has in the cluster's own account.

use std::collections::HashMap;
use std::sync::Arc;

use crate::access::permission_set;
use crate::finding::{Code, Finding, quote};

/// What IAM has said.
#[derive(Clone, Default, PartialEq)]
pub struct RoleList {
    /// By the permission set's name in lower case. Absent until a list has been read to its end.
    pub(super) by_name: Option<Arc<HashMap<String, Vec<String>>>>,
    /// Why the last attempt failed.
    pub failure: Option<String>,
}

impl RoleList {
    pub fn new(roles: impl IntoIterator<Item = String>) -> Self {
        let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
        for role in roles {
            if let Some(name) = permission_set::of_role(&role) {
                by_name.entry(name.to_lowercase()).or_default().push(role);
            }
        }
        Self { by_name: Some(Arc::new(by_name)), failure: None }
    }

    pub fn failing(&self, why: String) -> Self {
        Self { failure: Some(why), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Found(String),
    NoRole,
    SeveralRoles,
    NotAskedYet,
    IamFails,
    /// There is no `--eks-cluster`.
    NeverAsked,
    NotAwsAuth,
}

impl Lookup {
    /// Why nothing is mapped for the permission set `name`, if that is so.
    pub fn finding(&self, name: &str) -> Option<Finding> {
        let why = match self {
            Self::Found(_) => return None,
            Self::NoRole => "the cluster's account has no role for it; correct the name, or assign it to that account",
            Self::SeveralRoles => "the cluster's account has several roles for it; give the right one as rolearn",
            Self::NotAskedYet => "its role has yet to be looked up, which takes a moment",
            Self::IamFails => "IAM cannot be asked for its role; the MergeTarget's status says why",
            Self::NeverAsked => "its role can be looked up only with a cluster and --eks-cluster",
            Self::NotAwsAuth => "permission sets are looked up only for kube-system/aws-auth",
        };
        Some(Finding::warning(
            Code::UnknownRole,
            format!("the permission set {} is left out, because {why}", quote(name)),
        ))
    }
}
