//! MergeSource: which objects hold fragments, and which key of which MergeTarget they feed.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, is_default};

/// The fragments to select, and where they go.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.cmmc.k8s.cash.app",
    version = "v1beta1",
    kind = "MergeSource",
    namespaced,
    status = "MergeSourceStatus"
)]
#[kube(doc = "A selection of fragments that feed one key of a MergeTarget.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].message"#
))]
#[serde(rename_all = "camelCase")]
pub struct MergeSourceSpec {
    /// Labels that an object must have. An empty selector selects every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: BTreeMap<String, String>,
    /// Labels that the object's namespace must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_selector: BTreeMap<String, String>,
    /// Where the fragment is in a selected object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: SourceKey,
    /// Where fragments go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: TargetKey,
    /// What deleting this object does: Revoke (the default) removes its entries, Orphan leaves them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// If present, fragments that are SOPS files are decrypted. The target must be a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decryption: Option<Decryption>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decryption {
    /// The Secret, in each fragment's own namespace, whose *.agekey entries are age identities. AWS KMS needs none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SourceKind {
    #[default]
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceKey {
    /// The key that holds the fragment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: String,
    /// The kind of object to select. The default is ConfigMap. A Secret can feed only a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: SourceKind,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetKey {
    /// The MergeTarget, as name or namespace/name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The key of the MergeTarget. The default is source.data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MergeSourceStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The selected fragments, concatenated. Left out if they are large or secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
}
