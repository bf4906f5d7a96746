//! MergeTarget: the object to write, its keys, and who may put what in them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, Kind, is_default};

/// The object that fragments are merged into, and the rules that they must pass.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.cmmc.k8s.cash.app",
    version = "v1beta1",
    kind = "MergeTarget",
    namespaced,
    status = "MergeTargetStatus"
)]
#[kube(doc = "An object that mergegate writes by merging fragments.")]
#[kube(printcolumn(name = "Target", type_ = "string", json_path = ".spec.target"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.summary.status"))]
#[kube(printcolumn(name = "Validation", type_ = "string", json_path = ".status.summary.validation"))]
#[kube(printcolumn(
    name = "Synced",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Synced")].status"#
))]
#[serde(rename_all = "camelCase")]
pub struct MergeTargetSpec {
    /// The object to write, as namespace/name. A bare name means this object's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: String,
    /// The kind of the target. The default is ConfigMap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Kind,
    /// Labels to put on the target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Deny (the default) refuses a bad fragment. Warn admits it with warnings and still does not merge it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enforcement: Enforcement,
    /// Validate and report, but write nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// What deleting this object does: Revoke (the default) removes its entries, Orphan leaves them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// For aws-auth, with the server's --eks-cluster. Observe reads EKS access entries, Mirror writes them too, and Only moves mappings out of aws-auth into them. If it is absent, EKS is never called.
    #[serde(default, skip_serializing_if = "is_default")]
    // An optional enum would list null among its values, which kubectl refuses here.
    #[schemars(with = "AccessEntriesMode")]
    pub access_entries: Option<AccessEntriesMode>,
    /// The keys of the target to merge into.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: BTreeMap<String, KeySpec>,
    /// Who may grant what.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: PolicySpec,
    /// With kind SecretProviderClass: all of the class but its objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_provider_class: Option<ClassSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClassSpec {
    /// azure, aws, gcp or vault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: String,
    /// Parameters to set and keep. Any others in the class are left alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Enforcement {
    #[default]
    Deny,
    Warn,
}

// In the order of a cluster's move from aws-auth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum AccessEntriesMode {
    Observe,
    Mirror,
    Only,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeySpec {
    /// The starting content, used where the key did not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init: String,
    /// With Text, Yaml or HelmValues: init replaces, for good, what the key held before it was first merged into.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_init: bool,
    /// A JSON Schema for the merged value, as JSON or YAML text. It applies on top of the format.
    #[serde(default, skip_serializing_if = "is_default")]
    pub json_schema: String,
    /// A JSON Schema for each fragment outside the trusted namespaces. {namespace} in its strings is that fragment's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant_schema: String,
    /// How fragments are read and merged. The default depends on the target and the key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    AwsAuthRoles,
    AwsAuthUsers,
    AwsAuthAccounts,
    SecretObjects,
    Yaml,
    HelmValues,
    Lines,
    Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// Namespaces whose fragments are free of the tenant rules. The default is the target's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trusted_namespaces: Option<Vec<String>>,
    /// AWS accounts whose principals tenants may map. An absent list allows all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_accounts: Option<Vec<String>>,
    /// Groups that tenants may grant. * is any text and {namespace} is the fragment's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_groups: Option<Vec<String>>,
    /// Usernames that tenants may give, as patterns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_usernames: Option<Vec<String>>,
    /// Principals that tenants may map, as patterns that ignore case and role paths.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_arns: Option<Vec<String>>,
    /// How many bytes of the target one tenant namespace may fill. The default for aws-auth is 65536.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_bytes_per_namespace: Option<u32>,
    /// Principals that many fragments may map. Their groups are united and a trusted fragment gives the username.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_arns: Vec<String>,
    /// Principals whose entries are never revoked and cannot be removed by a direct write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected_arns: Vec<String>,
    /// Principals whose merged entries are removed at once, and that no fragment may add.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied_arns: Vec<String>,
    /// Principals whose foreign entries are taken over by a fragment that repeats them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt_arns: Vec<String>,
    /// Enforce (the default) refuses what is new, and keeps what is live. Revoke also takes away live entries that the lists or teams forbid. Audit merges what the lists, teams and bindings would refuse, and reports it; under bindings Deny it still refuses a new admin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: PolicyMode,
    /// What to do when RBAC makes a tenant's username or group an admin, or binds it outside its team: Warn (the default), Deny or Ignore.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bindings: BindingsMode,
    /// What each team may use besides the allowed lists, and no other tenant may.
    #[serde(default, skip_serializing_if = "is_default")]
    pub teams: Vec<TeamSpec>,
}

// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum PolicyMode {
    Audit,
    #[default]
    Enforce,
    Revoke,
}

// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum BindingsMode {
    Ignore,
    #[default]
    Warn,
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TeamSpec {
    /// What messages call the team.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The team's namespaces, as names or patterns. A namespace may be in several teams.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// Adds to allowedAccounts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accounts: Vec<String>,
    /// Adds to allowedArns, and reserves these principals for the team.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arns: Vec<String>,
    /// The exact names of Identity Center permission sets. Their roles are allowed and reserved as those in arns are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub permission_sets: Vec<String>,
    /// Adds to allowedGroups, and reserves these groups for the team.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// Adds to allowedUsernames, and reserves these usernames for the team.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usernames: Vec<String>,
    /// A fragment with an entry that needs this team must expire within this time, such as 8h or 30d. If the team lists principals, its groups and usernames are for those alone, and it may add groups to their mappings in any namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_lifetime: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MergeTargetStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// YES if the target was created for this object, NO if it was already there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newly_created: String,
    /// How each key was found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: BTreeMap<String, KeyStatus>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The conditions in a few words, for kubectl get.
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: Summary,
    /// The fragments that are not merged in full, and why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejected: Vec<Rejected>,
    /// The access that was ended and is still in effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remaining: Vec<RemainingAccess>,
    /// What else a person should know, such as an orphan, or a vital entry that was not revoked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// The Secret, in the server's namespace, that records what this object owns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub record: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyStatus {
    /// The key's content before the takeover, or the spec's init. Left out if it is large or secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init: String,
    /// YES if the key did not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newly_created: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The condition Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: String,
    /// The condition cmmc/Validation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validation: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejected {
    /// The fragment's object, as namespace/name.
    pub object: String,
    /// The fragment's key.
    pub key: String,
    /// The code of the first finding.
    pub code: String,
    /// The findings.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemainingAccess {
    /// The ARN that can still log in, or the line that still counts.
    pub principal: String,
    /// aws-auth, accessEntries or lines.
    pub store: String,
    /// denied, foreign, orphan or pending.
    pub reason: String,
    /// What remains, and the way to end it.
    pub message: String,
}
