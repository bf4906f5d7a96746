//! One mapping as an EKS access entry, and what is lost on the way. `export` and the reconciler share it.

use super::arn::{Arn, Principal};
use super::grant::{Grant, List, MASTERS, NODES};
use super::names::GivenName;
use super::template;
use crate::finding::quote;

pub const STANDARD: &str = "STANDARD";
const EC2_LINUX: &str = "EC2_LINUX";
const EC2_WINDOWS: &str = "EC2_WINDOWS";
const FARGATE_LINUX: &str = "FARGATE_LINUX";
const HYBRID_LINUX: &str = "HYBRID_LINUX";
/// EKS refuses a username that begins with one of these. Its rule for groups is not documented, so we use the same.
const REFUSED_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];
/// EKS accepts `arn:`, but that is how it names the principals whose entries have no username.
const NOT_FOR_TENANTS: [&str; 4] = ["arn:", "aws:", "amazon:", "iam:"];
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

/// The error says why there can be no access entry. `full_arn` is a role's ARN with its path.
pub fn translate(grant: &Grant, full_arn: Option<&str>) -> Result<Translation, &'static str> {
    if grant.list == List::Accounts {
        return Err("mapAccounts has no equivalent; add an entry for each principal");
    }
    let parsed = Arn::parse(&grant.arn).ok().filter(|arn| matches!(arn.principal, Principal::Role | Principal::User));
    let parsed = parsed.ok_or("only an IAM role or user can have an access entry")?;
    let is_role = parsed.principal == Principal::Role;
    let arn = full_arn.unwrap_or(&grant.arn);
    if is_role && (parsed.name.starts_with("AWSServiceRoleFor") || arn.contains(":role/aws-service-role/")) {
        return Err("EKS refuses an access entry for a service-linked role");
    }

    let entry = AccessEntry { arn: arn.to_owned(), kind: STANDARD, username: None, groups: Vec::new(), policy: None };
    let mut translation = Translation { entry, changes: Vec::new() };
    if is_role && grant.has_group(NODES) {
        translation.for_nodes(grant);
    } else {
        translation.for_people(grant);
    }
    Ok(translation)
}

/// Why the reconciler makes no access entry for a mapping. One that differed at all would override aws-auth.
pub fn why_inexpressible(grant: &Grant, full_arn: Option<&str>) -> Option<String> {
    let translation = match translate(grant, full_arn) {
        Ok(translation) => translation,
        Err(why) => return Some(why.to_owned()),
    };
    if translation.entry.kind != STANDARD {
        return Some(format!(
            "a node role needs an entry of the type {}, made with its node group",
            translation.entry.kind
        ));
    }
    translation.changes.into_iter().next()
}

/// Whether the nodes that join through a mapping could join through an access entry of this type.
pub fn node_type_fits(kind: &str, grant: &Grant) -> bool {
    match node_type(grant) {
        EC2_LINUX => kind == EC2_LINUX || kind == EC2_WINDOWS,
        HYBRID_LINUX => kind == HYBRID_LINUX || kind == FARGATE_LINUX,
        needed => kind == needed,
    }
}

/// The type of access entry for a node mapping. The username comes first, since only EC2 nodes have a DNS name.
pub fn node_type(grant: &Grant) -> &'static str {
    if grant.has_group(WINDOWS) {
        EC2_WINDOWS
    } else if grant.is_for_ec2_nodes() {
        EC2_LINUX
    } else if grant.has_group(FARGATE) {
        FARGATE_LINUX
    } else if grant.username.contains(template::SESSION_NAME) {
        HYBRID_LINUX
    } else {
        EC2_LINUX
    }
}

/// The first name in a mapping that no tenant may put in an access entry.
pub fn name_not_for_tenants(grant: &Grant) -> Option<&str> {
    let is_reserved =
        |name: &GivenName<'_>| NOT_FOR_TENANTS.iter().any(|prefix| template::could_begin(&name.outline, prefix));
    grant.names().find(is_reserved).map(|name| name.text)
}

/// The access policy that stands for `system:masters`, in the partition of `principal`.
pub fn admin_policy(principal: &str) -> String {
    let partition = principal.split(':').nth(1).unwrap_or_default();
    format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy")
}

/// The username that EKS gives an entry that has none.
pub fn default_username(principal: &str) -> String {
    match Arn::parse(principal) {
        Ok(Arn { principal: Principal::Role, partition, account, name, .. }) => {
            format!("arn:{partition}:sts::{account}:assumed-role/{name}/{}", template::SESSION_NAME)
        }
        _ => principal.to_owned(),
    }
}

impl Translation {
    fn for_nodes(&mut self, grant: &Grant) {
        self.entry.kind = node_type(grant);
        if self.entry.kind == HYBRID_LINUX {
            self.changes.push(format!(
                "the type {HYBRID_LINUX} is a guess, since a Fargate role that lost {FARGATE} looks the same; that would need {FARGATE_LINUX}"
            ));
        }
        if !grant.username.starts_with("system:node:{{") {
            self.changes.push(format!("a node role cannot keep the username {}", quote(&grant.username)));
        }
        for group in grant.group_set() {
            let is_for_fargate = group == FARGATE && self.entry.kind == FARGATE_LINUX;
            if !is_for_fargate && ![NODES, "system:bootstrappers", WINDOWS].contains(&group) {
                self.changes.push(format!("a node role cannot have the extra group {}", quote(group)));
            }
        }
    }

    fn for_people(&mut self, grant: &Grant) {
        for group in grant.group_set() {
            if group == MASTERS {
                self.entry.policy = Some(admin_policy(&grant.arn));
            } else if has_refused_prefix(group) || group.contains("{{") {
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
    if has_refused_prefix(username) {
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

fn has_refused_prefix(name: &str) -> bool {
    REFUSED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
