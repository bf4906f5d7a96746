//! The MergeTarget and MergeSource types, from which `crds/` is generated, and the names that
//! appear on users' objects. Doc comments on fields become `kubectl explain` text.

// Each printer column repeats `type_ = "string"`, which clippy takes for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod merge_source;
mod merge_target;

pub use merge_source::*;
pub use merge_target::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const GROUP: &str = "config.cmmc.k8s.cash.app";
pub const API_VERSION: &str = "config.cmmc.k8s.cash.app/v1beta1";

/// The conventional label, which the shipped webhook configurations cover from the start.
pub const MERGE_LABEL: &str = "cmmc.k8s.cash.app/merge";
/// The conventional name of aws-auth's MergeTarget, which the examples use too.
pub const AWS_AUTH_TARGET: &str = "kube-system-aws-auth";
pub const MANAGED_BY: &str = "config.cmmc.k8s.cash.app/managed-by-merge-target";
pub const WATCHED_BY: &str = "config.cmmc.k8s.cash.app/watched-by-merge-source";
pub const CHANGED_BY: &str = "mergegate.io/changed-by";
pub const EXPIRES: &str = "mergegate.io/expires";
pub const REASON: &str = "mergegate.io/reason";
pub const STATUS: &str = "mergegate.io/status";
pub const MARK: &str = "mergegate.io/owned";
pub const BREAK_GLASS: &str = "mergegate.io/break-glass";
pub const PREFIX: &str = "mergegate.io/";
/// Every annotation under our own prefix that means something. The last two are on the Secrets that hold records.
pub const ANNOTATIONS: [&str; 8] =
    [EXPIRES, CHANGED_BY, STATUS, MARK, BREAK_GLASS, REASON, "mergegate.io/written-for", "mergegate.io/merge-target"];
pub const TARGET_FINALIZER: &str = "config.cmmc.k8s.cash.app/merge-target-finalizer";
pub const SOURCE_FINALIZER: &str = "config.cmmc.k8s.cash.app/merge-source-finalizer";

/// Whether a label's or an annotation's name has our prefix, or is a slip for [`EXPIRES`].
pub fn is_meant_for_us(name: &str) -> bool {
    name.starts_with(PREFIX) || is_meant_as_expires(name)
}

/// Whether a name is [`EXPIRES`] or a slip for it.
pub fn is_meant_as_expires(name: &str) -> bool {
    // This is asked of every label and annotation, and nearly all can be told by their first letters.
    if name.len() > 64 || !name.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("me")) {
        return false;
    }
    let name = name.to_ascii_lowercase();
    (name.starts_with("mergegate") && name.contains("expir")) || strsim::damerau_levenshtein(&name, EXPIRES) <= 2
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Revoke,
    Orphan,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    #[default]
    ConfigMap,
    Secret,
    SecretProviderClass,
}

// No default is written into the CRDs: it would stick to stored objects and show as drift.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
