//! Finds the settings of a MergeTarget that do nothing where they stand. Whoever wrote one believes in a rule
//! that does not exist.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::key_rules::KeyRules;
use crate::access::List;
use crate::api::{MergeTargetSpec, is_default};
use crate::finding::{Code, Finding};
use crate::format::Merger;
use crate::format::schema::TenantSchema;
use crate::k8s::{ObjectRef, Place};

const FOR_STRINGS: [&str; 3] = ["pattern", "minLength", "maxLength"];
const FOR_LISTS: [&str; 5] = ["items", "prefixItems", "contains", "minItems", "maxItems"];
const FOR_MAPS: [&str; 5] = ["properties", "patternProperties", "additionalProperties", "propertyNames", "required"];

/// The fields of the policy that are about mappings, on a MergeTarget that merges none.
pub fn aws_auth_policy(
    spec: &MergeTargetSpec,
    keys: &BTreeMap<Arc<str>, KeyRules>,
    target: &ObjectRef,
    place: &Place,
) -> Option<Finding> {
    // In aws-auth the policy still counts while a key that has left the spec is given up.
    if target.is_aws_auth() || keys.values().any(|key| List::of(key.format).is_some()) {
        return None;
    }
    let policy = &spec.policy;
    let fields = [
        ("allowedAccounts", policy.allowed_accounts.is_some()),
        ("allowedGroups", policy.allowed_groups.is_some()),
        ("allowedUsernames", policy.allowed_usernames.is_some()),
        ("allowedArns", policy.allowed_arns.is_some()),
        ("sharedArns", !policy.shared_arns.is_empty()),
        ("protectedArns", !policy.protected_arns.is_empty()),
        ("deniedArns", !policy.denied_arns.is_empty()),
        // A pattern such as * can match an entry of any format.
        ("adoptArns", policy.adopt_arns.iter().any(|item| item.starts_with("arn:"))),
        ("mode", !is_default(&policy.mode)),
        ("bindings", !is_default(&policy.bindings)),
        ("teams", !policy.teams.is_empty()),
    ];
    let set: Vec<_> = fields.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect();
    if set.is_empty() {
        return None;
    }
    let message = format!(
        "no effect from {}, because no key has an aws-auth format; to limit what tenants write here, give the key a tenantSchema",
        set.join(", ")
    );
    Some(Finding::warning(Code::NoEffect, message).at(&place.key("spec.policy")))
}

/// `has_tenants` says whether any fragment could come from outside the trusted namespaces.
pub fn in_key(key: &KeyRules, has_tenants: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |field, message: &str| findings.push(Finding::warning(Code::NoEffect, message).at(&key.place(field)));
    if key.forces_init && matches!(key.merger, Merger::Entries(_)) {
        add("forceInit", "it has no effect where entries are merged; change foreign entries in the target itself");
    }
    let Some(schema) = key.tenant_schema() else { return findings };
    if !has_tenants {
        let message = "it has no effect, because outside an admin namespace only this namespace's fragments are merged, and those are trusted; move the MergeTarget to kube-system";
        add("tenantSchema", message);
    }
    if let Some(message) = misplaced_keyword(schema, &key.merger) {
        add("tenantSchema", &message);
    }
    findings
}

/// A keyword passes every value of another type than its own, so one at the wrong level lets everything through.
fn misplaced_keyword(schema: &TenantSchema, merger: &Merger) -> Option<String> {
    let (keywords, shape, fix) = match merger {
        Merger::Entries(_) => ([&FOR_STRINGS[..], &FOR_MAPS].concat(), "a list", "put it under items"),
        Merger::Whole(format) if format.concatenates() && !schema.reads_text_as_yaml() => {
            ([FOR_LISTS, FOR_MAPS].concat(), "one string", "set the key's format to Lines or Yaml")
        }
        Merger::Whole(_) => (FOR_STRINGS.to_vec(), "a list or a map", "put it under items or properties"),
    };
    let keyword = keywords.into_iter().find(|keyword| schema.has_keyword(keyword))?;
    Some(format!("{keyword} has no effect at the top level, because a fragment is {shape}; {fix}"))
}
