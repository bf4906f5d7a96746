//! What is known.

mod by_namespace;
pub mod cached_bytes;
mod merge_source;
mod merge_target;
mod resource;
mod schemas;
mod select;
mod snapshot;

pub use cached_bytes::Held;
pub use merge_source::Source;
pub use merge_target::{Key, Rules, Target};
pub use resource::{HELM_RELEASES, MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, Resource};
pub use snapshot::{Feed, Settings, Snapshot, Stored};
