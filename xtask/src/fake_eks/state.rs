//! What the fake holds, what it was asked, and the faults that it is to show.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant, SystemTime};

pub const CLUSTER: &str = "test";
pub const ACCOUNT: &str = "111122223333";
pub const ADMIN_POLICY: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub kind: String,
    /// Empty for the default.
    pub username: String,
    pub groups: Vec<String>,
    /// The type of each policy's scope, by the policy's ARN.
    pub policies: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub created: SystemTime,
    /// The idempotency token that it was created with.
    pub token: String,
}

impl Entry {
    pub fn new(username: &str, groups: &[&str]) -> Self {
        Self {
            kind: "STANDARD".into(),
            username: username.into(),
            groups: groups.iter().map(ToString::to_string).collect(),
            policies: BTreeMap::new(),
            tags: BTreeMap::new(),
            created: SystemTime::now(),
            token: String::new(),
        }
    }

    /// As EKS makes it for the cluster's creator.
    pub fn for_admin() -> Self {
        Self { policies: [(ADMIN_POLICY.into(), "cluster".into())].into(), ..Self::new("", &[]) }
    }

    /// As EKS makes it for a managed node group.
    pub fn for_nodes() -> Self {
        Self { kind: "EC2_LINUX".into(), ..Self::new("system:node:{{EC2PrivateDNSName}}", &["system:nodes"]) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Throttle,
    ServerError,
    Forbid,
    /// The call has its effect, and the connection is closed.
    LoseReply,
    /// No answer comes, and the connection stays open until the caller gives up.
    Hang,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    pub operation: &'static str,
    pub principal: String,
}

impl Received {
    pub fn is_write(&self) -> bool {
        !["Describe", "List", "Get"].iter().any(|verb| self.operation.starts_with(verb))
    }
}

pub struct State {
    /// The account of the cluster, and of its caller.
    pub account: &'static str,
    /// Absent once the cluster is deleted.
    pub mode: Option<&'static str>,
    /// While the cluster is `UPDATING`: the mode that is still reported.
    pub reported_mode: Option<&'static str>,
    /// What DescribeCluster gives as the cluster's endpoint, its CA as PEM, and its token issuer.
    pub endpoint: String,
    pub certificate: String,
    pub issuer: String,
    /// By principal.
    pub entries: BTreeMap<String, Entry>,
    /// By name, the ARN and the age of each role or user that differs from the rest, or `None` if it does not exist.
    /// Every other one of the account is old and has no path.
    pub roles: HashMap<String, Option<(String, SystemTime)>>,
    pub calls: Vec<Received>,
    /// Each for the operations whose names begin with the text, so many times.
    pub faults: Vec<(&'static str, Fault, usize)>,
    /// How long a write takes to show in reads.
    pub read_lag: Duration,
    /// What each write replaced.
    history: Vec<(Instant, String, Option<Entry>)>,
}

impl State {
    pub(super) fn new(certificate: String) -> Self {
        Self {
            account: ACCOUNT,
            mode: Some("API_AND_CONFIG_MAP"),
            reported_mode: None,
            endpoint: "https://test.eks.example".into(),
            certificate,
            issuer: "https://oidc.eks.example/id/TEST".into(),
            entries: BTreeMap::new(),
            roles: HashMap::new(),
            calls: Vec::new(),
            faults: Vec::new(),
            read_lag: Duration::ZERO,
            history: Vec::new(),
        }
    }

    /// One line for each entry, as "role/app: username groups", with "admin" for that policy.
    pub fn summary(&self) -> String {
        let mut lines = String::new();
        for (principal, entry) in &self.entries {
            let resource = principal.rsplit(':').next().unwrap_or_default();
            let admin = if entry.policies.contains_key(ADMIN_POLICY) { " admin" } else { "" };
            lines += &format!("{resource}: {} [{}]{admin}\n", entry.username, entry.groups.join(","));
        }
        lines
    }

    /// Makes a permission set's role, in the place of any that it had. Gives its ARN without the path.
    pub fn assign(&mut self, permission_set: &str, suffix: &str) -> String {
        let start = format!("AWSReservedSSO_{permission_set}_");
        for (name, role) in &mut self.roles {
            if name.strip_prefix(&start).is_some_and(|rest| !rest.contains('_')) {
                *role = None;
            }
        }
        let (name, account) = (start + suffix, self.account);
        let arn = format!("arn:aws:iam::{account}:role/aws-reserved/sso.amazonaws.com/eu-west-1/{name}");
        self.roles.insert(name.clone(), Some((arn, SystemTime::UNIX_EPOCH)));
        format!("arn:aws:iam::{account}:role/{name}")
    }

    pub fn writes(&self) -> Vec<&'static str> {
        self.calls.iter().filter(|call| call.is_write()).map(|call| call.operation).collect()
    }

    pub(super) fn take_fault(&mut self, operation: &str) -> Option<Fault> {
        let (_, fault, times) =
            self.faults.iter_mut().find(|(start, _, times)| operation.starts_with(start) && *times > 0)?;
        *times -= 1;
        Some(*fault)
    }

    /// `kind` is `role` or `user`.
    pub(super) fn in_iam(&self, kind: &str, name: &str) -> Option<(String, SystemTime)> {
        let usual = || Some((format!("arn:aws:iam::{}:{kind}/{name}", self.account), SystemTime::UNIX_EPOCH));
        self.roles.get(name).cloned().unwrap_or_else(usual)
    }

    pub(super) fn write(&mut self, principal: &str, entry: Option<Entry>) {
        let old = match entry {
            Some(entry) => self.entries.insert(principal.to_owned(), entry),
            None => self.entries.remove(principal),
        };
        self.history.retain(|(at, ..)| at.elapsed() < self.read_lag);
        self.history.push((Instant::now(), principal.to_owned(), old));
    }

    /// The entries as a read sees them.
    pub(super) fn visible(&self) -> BTreeMap<&str, &Entry> {
        let mut visible: BTreeMap<_, _> = self.entries.iter().map(|(arn, entry)| (arn.as_str(), entry)).collect();
        for (_, principal, old) in self.history.iter().rev().filter(|(at, ..)| at.elapsed() < self.read_lag) {
            match old {
                Some(old) => visible.insert(principal, old),
                None => visible.remove(principal.as_str()),
            };
        }
        visible
    }
}
