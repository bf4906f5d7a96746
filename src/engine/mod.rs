//! The one engine behind the webhook, the reconciler and the command line. It is pure and
//! synchronous: a [`Snapshot`] goes in, and findings and a plan come out.

pub mod admit;
mod fragment;
mod merge;
mod model;
mod pipeline;
mod plan;
pub mod record;
#[cfg(test)]
pub mod tests;

pub use fragment::KmsAccess;
pub use merge::{Fragment, Scope, TARGET_BYTES};
pub use model::{
    CachedBytes, HELM_RELEASES, MERGE_SOURCES, MERGE_TARGETS, MergeSource, MergeTarget, NAMESPACES, Resource, Settings,
    Snapshot, StoredRecord, WatchId,
};
pub use pipeline::{ClusterState, MergeResult, Phase};
pub use plan::{Cause, Change, RecordChange, Withheld, Write};
