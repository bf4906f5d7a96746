//! The one engine behind the webhook, the reconciler and the command line. It is pure and synchronous: it
//! knows no client, runtime or clock, so its three callers cannot disagree.
//!
//! | Folder | Job |
//! |---|---|
//! | `limits` | Every limit and budget |
//! | `record` | The stored format that says what is ours |
//! | `model` | What is known: the `Snapshot` |
//! | `effective` | Who has what across the stores, who is an admin, and what is vital |
//! | `fragment` | Validates one fragment by itself, so that the result can be cached |
//! | `decide` | Says what is merged from one fragment, and how it went |
//! | `merge` | Gathers the fragments and ranks their entries, which gives what is `Desired` |
//! | `stores` | Plans the writes to the target, and the calls to EKS |
//! | `pipeline` | Runs all of that for one MergeTarget, and keeps the `MergeResult` |
//! | `status` | What people are told about a merge |
//! | `trail` | The lines of the audit trail |
//! | `admit` | The verdict on one request |
//!
//! Each folder imports only from those above it.

pub mod admit;
mod decide;
pub mod effective;
mod fragment;
pub mod limits;
mod merge;
mod model;
mod pipeline;
pub mod record;
pub mod status;
mod stores;
#[cfg(test)]
pub mod tests;
pub mod trail;

pub use decide::{Fragment, Outcome};
pub use limits::cached_bytes::CachedBytes;
pub use merge::Scope;
pub use model::{
    Authentication, Call, EksCluster, EksView, EntryNames, HeldEntry, IamAnswer, IamStatus, KmsAccess, MergeSource,
    MergeTarget, Mode, PrincipalView, Resource, RoleFault, RoleList, Settings, Snapshot, StoredRecord, WatchId,
};
pub use pipeline::{ClusterState, MergeResult, Phase};
pub use record::Cause;
pub use stores::MappingStore;
pub use stores::audit::Notice;
pub use stores::eks::Task;
pub use stores::text::{RecordChange, Step, Write, WriteOutcome};
