//! What is known of a cluster's access entries. EKS has no watch, so the view is pieced together from lists,
//! reads and the answers to our own calls, and it says which of its parts are in doubt.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::principal_view::PrincipalView;
use crate::access::arn;
use crate::engine::record::EksRecord;

/// Where a cluster looks a caller up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authentication {
    ConfigMap,
    /// An access entry overrides aws-auth.
    Both,
    Api,
}

/// What EKS says of the cluster itself.
#[derive(Clone, Debug, PartialEq)]
pub struct EksCluster {
    pub arn: String,
    pub authentication: Authentication,
    /// During an update the mode may have changed already, although the old one is still reported.
    pub is_updating: bool,
}

impl EksCluster {
    pub fn name(&self) -> &str {
        self.arn.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Default)]
pub struct EksView {
    /// Absent until the cluster has been described.
    pub cluster: Option<EksCluster>,
    /// Every principal that has an entry is among `principals`.
    pub is_listed: bool,
    /// Why the last list failed.
    pub failure: Option<String>,
    /// Some work has waited for too long.
    pub is_behind: bool,
    /// The principals for which the last leader may have made an entry that no list shows yet.
    pub unseen: OrdSet<Arc<str>>,
    /// By identity.
    pub principals: OrdMap<Arc<str>, Arc<PrincipalView>>,
}

impl EksView {
    /// Whether the cluster is seen to take no access entries.
    pub fn is_config_map_only(&self) -> bool {
        self.authentication() == Some(Authentication::ConfigMap)
    }

    /// Whether the cluster is seen to have stopped reading aws-auth.
    pub fn is_api_only(&self) -> bool {
        self.authentication() == Some(Authentication::Api)
    }

    fn authentication(&self) -> Option<Authentication> {
        self.cluster.as_ref().map(|cluster| cluster.authentication)
    }

    pub fn is_updating(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.is_updating)
    }

    /// Takes a description of the cluster, and says whether it is news.
    pub fn take_cluster(&mut self, mut cluster: EksCluster) -> bool {
        // No cluster comes back from API mode, so an answer that says so is an old one.
        if self.is_api_only() {
            cluster.authentication = Authentication::Api;
        }
        self.cluster.replace(cluster) != self.cluster
    }

    pub fn has_entry(&self, identity: &str) -> bool {
        self.principals.get(identity).is_some_and(|principal| principal.has_entry())
    }

    /// Whether every entry has been read.
    pub fn is_complete(&self) -> bool {
        self.is_listed && self.principals.values().all(|principal| principal.unread.is_empty())
    }

    /// Whether it is known what entries a principal has.
    pub fn knows(&self, identity: &str) -> bool {
        self.is_listed && self.principals.get(identity).is_none_or(|principal| principal.unread.is_empty())
    }

    /// Changes what is known of the principal that `arn` names, and says whether that is news.
    pub fn change(&mut self, arn: &str, change: impl FnOnce(&mut PrincipalView)) -> bool {
        let identity: Arc<str> = arn::identity(arn).into();
        let old = self.principals.get(&identity).cloned().unwrap_or_default();
        let mut new = PrincipalView::clone(&old);
        change(&mut new);
        if new == *old {
            return false;
        }
        if !new.entries.is_empty() {
            self.unseen.remove(&identity);
        }
        if new == PrincipalView::default() {
            self.principals.remove(&identity);
        } else {
            self.principals.insert(identity, Arc::new(new));
        }
        true
    }

    /// Takes a full list, but for the ARNs that it may be too old for. Says whether it is news.
    pub fn take_list(
        &mut self,
        cluster: EksCluster,
        listed: &BTreeSet<String>,
        is_too_old: impl Fn(&str) -> bool,
    ) -> bool {
        let mut is_news = self.take_cluster(cluster) || !self.is_listed || self.failure.is_some();
        self.is_listed = true;
        self.failure = None;
        let known = self.arns();
        for arn in known.symmetric_difference(listed).filter(|arn| !is_too_old(arn)) {
            is_news |= self.change(arn, |principal| {
                if listed.contains(arn) {
                    principal.unread.insert(arn.clone());
                } else {
                    principal.set(arn, None);
                }
            });
        }
        is_news
    }

    /// Notes the entries that the record names and the list lacks. A new leader cannot tell whether they are gone.
    pub fn note_unseen(&mut self, record: &EksRecord) {
        self.unseen = record.owned.keys().filter(|identity| !self.has_entry(identity)).cloned().collect();
    }

    /// The ARN of each entry that exists or may.
    pub fn arns(&self) -> BTreeSet<String> {
        self.principals.values().flat_map(|principal| principal.arns()).cloned().collect()
    }

    /// The view with which a new leader begins. Another replica has written since this one read, so the
    /// entries are kept only for verdicts.
    pub fn in_doubt(&self) -> Self {
        let mut doubted = Self { cluster: self.cluster.clone(), ..Self::default() };
        for (identity, known) in &self.principals {
            let unread = known.entries.iter().map(|entry| entry.arn.clone()).collect();
            if !known.entries.is_empty() {
                let principal = PrincipalView {
                    entries: known.entries.clone(),
                    unread,
                    iam: known.iam.clone(),
                    ..PrincipalView::default()
                };
                doubted.principals.insert(identity.clone(), Arc::new(principal));
            }
        }
        doubted
    }
}
