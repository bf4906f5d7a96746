//! The one engine behind the webhook, the reconciler and the command line. It is pure and synchronous: it
//! knows no client, runtime or clock, so its three callers cannot disagree.
//!
//! ```text
//! model        Snapshot: what is known
//!                 │
//! fragment        │  validate each fragment alone (cached)
//!                 ▼
//! merge        gather ─> limit ─> bindings ─> resolve ─> Desired
//!                 │
//! plan         text_store ─> planner ─> Plan ─> Steps
//!              access_entries ─> Tasks
//!                 │
//! pipeline     MergeResult: all of the above for one MergeTarget
//!                 │
//! admit        Verdict: one request, looked up in the MergeResults
//! ```
//!
//! Each folder imports only from those above it. `record` is the stored format that says what is ours.

pub mod admit;
mod fragment;
mod merge;
mod model;
mod pipeline;
mod plan;
pub mod record;
#[cfg(test)]
pub mod tests;

pub use merge::{Fragment, Scope, TARGET_BYTES, namespace_limit, over_namespace_limit, unread_bindings};
pub use model::{
    Authentication, CachedBytes, Call, Destination, EksView, EntryNames, HeldEntry, KmsAccess, MergeSource,
    MergeTarget, Mode, PrincipalView, Resource, RoleFault, Settings, Snapshot, StoredRecord, WatchId,
};
pub use pipeline::{ClusterState, MergeResult, Phase, effective};
pub use plan::{Change, RecordChange, Step, Task, Withheld, Write, WriteOutcome};
pub use record::Cause;
