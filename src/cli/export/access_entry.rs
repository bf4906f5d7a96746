//! One mapping as an EKS access entry, and what is lost on the way.

use crate::access::arn::{Arn, Principal};
use crate::access::{Grant, List, MASTERS, NODES, template};
use crate::cli::mappings::Mappings;
use crate::finding::quote;
use crate::format::Entry;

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

/// A mapping as an access entry, and how the two differ.
pub struct Translation {
    pub entry: AccessEntry,
    pub changes: Vec<String>,
}

/// The error says why there can be no access entry.
pub fn translate(mappings: &Mappings, entry: &Entry, grant: &Grant) -> Result<Translation, &'static str> {
    if grant.list == List::Accounts {
        return Err("mapAccounts has no equivalent; add an entry for each principal");
    }
    let parsed = Arn::parse(&grant.arn).ok().filter(|arn| matches!(arn.principal, Principal::Role | Principal::User));
    let parsed = parsed.ok_or("only an IAM role or user can have an access entry")?;
    let is_role = parsed.principal == Principal::Role;
    let full_arn = mappings.full_arn(entry);
    let arn = full_arn.as_ref().unwrap_or(&grant.arn);
    if is_role && (parsed.name.starts_with("AWSServiceRoleFor") || arn.contains(":role/aws-service-role/")) {
        return Err("EKS refuses an access entry for a service-linked role");
    }
    if is_role && full_arn.is_none() && parsed.name.starts_with("AWSReservedSSO_") {
        return Err(
            "the role's path, which begins aws-reserved/sso.amazonaws.com, is not known; add its entry by hand",
        );
    }
    let entry = AccessEntry { arn: arn.clone(), kind: "STANDARD", username: None, groups: Vec::new(), policy: None };
    let mut translation = Translation { entry, changes: Vec::new() };
    if is_role && grant.has_group(NODES) {
        translation.for_nodes(grant);
    } else {
        translation.for_people(grant, parsed.partition);
    }
    Ok(translation)
}

impl Translation {
    fn for_nodes(&mut self, grant: &Grant) {
        self.entry.kind = if grant.has_group(FARGATE) {
            "FARGATE_LINUX"
        } else if grant.has_group(WINDOWS) {
            "EC2_WINDOWS"
        } else if grant.username.contains(template::SESSION_NAME) {
            self.changes.push(format!(
                "the type HYBRID_LINUX is a guess, since a Fargate role that lost {FARGATE} looks the same; that would need FARGATE_LINUX"
            ));
            "HYBRID_LINUX"
        } else {
            "EC2_LINUX"
        };
        if !grant.username.starts_with("system:node:{{") {
            self.changes.push(format!("a node role cannot keep the username {}", quote(&grant.username)));
        }
        for group in grant.group_set() {
            if ![NODES, "system:bootstrappers", FARGATE, WINDOWS].contains(&group) {
                self.changes.push(format!("a node role cannot have the extra group {}", quote(group)));
            }
        }
    }

    fn for_people(&mut self, grant: &Grant, partition: &str) {
        for group in grant.group_set() {
            if group == MASTERS {
                let policy = format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy");
                self.entry.policy = Some(policy);
            } else if group.starts_with("system:") || group.contains("{{") {
                self.changes.push(format!("the group {} is reserved or holds a template", quote(group)));
            } else {
                self.entry.groups.push(group.to_owned());
            }
        }
        if grant.username.is_empty() {
            return;
        }
        match username_problem(&grant.username) {
            Some(why) => {
                self.changes.push(format!("the username {} {why}, so EKS will choose one", quote(&grant.username)))
            }
            None => self.entry.username = Some(grant.username.to_string()),
        }
    }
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
