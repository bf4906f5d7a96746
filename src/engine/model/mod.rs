//! What is known.

mod by_namespace;
pub mod cached_bytes;
mod merge_source;
mod merge_target;
mod resource;
mod schemas;
mod select;
mod snapshot;

pub use cached_bytes::CachedBytes;
pub use merge_source::MergeSource;
pub use merge_target::{KeyRules, MergeTarget, Rules};
pub use resource::{HELM_RELEASES, MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, Resource};
pub use snapshot::{Settings, Snapshot, StoredRecord, WatchId};
