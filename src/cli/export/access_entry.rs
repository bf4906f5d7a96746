//! One mapping as an EKS access entry, and what is lost on the way.

use crate::cli::mappings::Mappings;
use crate::finding::quote;
use crate::format::Entry;
use crate::format::aws_auth::arn::{Arn, Principal};
use crate::format::aws_auth::{Grant, List, MASTERS, NODES, template};

const RESERVED_USERNAMES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];
const FARGATE: &str = "system:node-proxier";
const WINDOWS: &str = "eks:kube-proxy-windows";

pub struct AccessEntry {
    pub arn: String,
    pub kind: &'static str,
    pub username: Option<String>,
    pub groups: Vec<String>,
    pub policy: Option<String>,
}

impl AccessEntry {
    /// Adds to `limits` whatever an access entry cannot express.
    pub fn new(mappings: &Mappings, entry: &Entry, limits: &mut Vec<String>) -> Option<Self> {
        let grant = entry.grant.as_ref()?;
        let mut lose = |what: String| limits.push(format!("{}: {what}", quote(&grant.arn)));
        let parsed =
            Arn::parse(&grant.arn).ok().filter(|arn| matches!(arn.principal, Principal::Role | Principal::User));
        let Some(parsed) = parsed else {
            lose(
                if grant.list == List::Accounts {
                    "mapAccounts has no equivalent; add an entry for each principal"
                } else {
                    "only an IAM role or user can have an access entry"
                }
                .into(),
            );
            return None;
        };
        let full = mappings.full_arn(entry);
        if full.is_none() && parsed.name.starts_with("AWSReservedSSO_") {
            lose("the role's path, which begins aws-reserved/sso.amazonaws.com, is not known; add it".into());
        }
        let mut access = Self {
            arn: full.unwrap_or_else(|| grant.arn.clone()),
            kind: node_kind(grant).unwrap_or("STANDARD"),
            username: None,
            groups: Vec::new(),
            policy: None,
        };
        for group in grant.group_set() {
            match group {
                NODES | "system:bootstrappers" | FARGATE | WINDOWS if access.kind != "STANDARD" => {}
                _ if access.kind != "STANDARD" => {
                    lose(format!("a node role cannot have the extra group {}", quote(group)))
                }
                MASTERS => {
                    access.policy = Some(format!(
                        "arn:{}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
                        parsed.partition
                    ))
                }
                _ if group.starts_with("system:") || group.contains("{{") => {
                    lose(format!("the group {} is reserved or holds a template", quote(group)))
                }
                _ => access.groups.push(group.to_owned()),
            }
        }
        if access.kind == "STANDARD" && !grant.username.is_empty() {
            match username_problem(&grant.username) {
                Some(why) => lose(format!("the username {} {why}, so EKS will choose one", quote(&grant.username))),
                None => access.username = Some(grant.username.to_string()),
            }
        }
        Some(access)
    }
}

fn node_kind(grant: &Grant) -> Option<&'static str> {
    grant.has_group(NODES).then(|| {
        match (grant.has_group(FARGATE), grant.has_group(WINDOWS), grant.username.contains(template::SESSION_NAME)) {
            (true, ..) => "FARGATE_LINUX",
            (_, true, _) => "EC2_WINDOWS",
            (.., true) => "HYBRID_LINUX",
            _ => "EC2_LINUX",
        }
    })
}

fn username_problem(username: &str) -> Option<&'static str> {
    if RESERVED_USERNAMES.iter().any(|prefix| username.starts_with(prefix)) {
        Some("has a reserved prefix")
    } else if username.replace(template::SESSION_NAME, "").replace(template::SESSION_NAME_RAW, "").contains("{{") {
        Some("holds a template other than the session's name")
    } else {
        username
            .split_once("{{")
            .filter(|(before, _)| !before.contains(':'))
            .map(|_| "has no colon before its session template")
    }
}
