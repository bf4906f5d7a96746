//! What EKS refuses in an access entry.

use super::http::Reply;
use super::state::{Entry, State};

pub fn invalid(message: &str) -> Reply {
    Reply::error(400, "InvalidParameterException", message)
}

pub fn check_principal(state: &State, principal: &str) -> Result<(), Reply> {
    let exists = match principal.split(':').collect::<Vec<_>>()[..] {
        ["arn", "aws", "iam", "", account, resource]
            if account == state.account && (resource.starts_with("role/") || resource.starts_with("user/")) =>
        {
            let name = resource.rsplit('/').next().unwrap_or_default();
            state.in_iam(&resource[..4], name).is_some_and(|(arn, _)| arn == principal)
        }
        ["arn", "aws", "iam", "", _, resource] => resource.starts_with("role/") || resource.starts_with("user/"),
        _ => false,
    };
    if !exists || principal.contains('*') || principal.contains(":role/aws-service-role/") {
        return Err(invalid("The specified principalArn is invalid: invalid principal."));
    }
    Ok(())
}

pub fn check_names(entry: &Entry) -> Result<(), Reply> {
    if entry.kind != "STANDARD" {
        return Err(invalid(r#"This operation can only be performed on Access Entries with a type of "STANDARD""#));
    }
    for prefix in ["system:", "eks:", "aws:", "amazon:", "iam:"] {
        if entry.username.starts_with(prefix) {
            return Err(invalid(&format!("The username must not begin with {prefix}")));
        }
    }
    if entry.username.split_once("{{").is_some_and(|(before, _)| !before.contains(':')) {
        return Err(invalid("The username needs a colon before its session name"));
    }
    if let Some(group) = entry.groups.iter().find(|group| group.starts_with("system:")) {
        return Err(invalid(&format!("The kubernetes group name {group} is invalid, it cannot start with system:")));
    }
    Ok(())
}

pub fn default_username(principal: &str) -> String {
    let Some((start, resource)) = principal.split_once(":role/") else { return principal.to_owned() };
    let name = resource.rsplit('/').next().unwrap_or_default();
    format!("{}:assumed-role/{name}/{{{{SessionName}}}}", start.replace(":iam:", ":sts:"))
}
