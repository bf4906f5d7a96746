//! The one engine behind the webhook, the reconciler and the command line. It is pure and
//! synchronous: a [`Snapshot`] goes in, and findings and a plan come out.

pub mod admit;
mod allowance;
mod audit;
mod budget;
mod by_namespace;
mod entries;
mod fragment;
mod gathering;
mod holding;
pub mod inspect;
mod judge;
mod merge;
mod mounts;
mod orphans;
mod ownership;
mod pattern;
mod plan;
mod policy;
mod rank;
pub mod record;
mod resource;
mod revocations;
mod schemas;
mod select;
mod snapshot;
mod source;
mod takeover;
mod target;
#[cfg(test)]
pub mod tests;
mod unlock;
mod whole;
mod world;

pub use audit::{Cause, Change};
pub use budget::TARGET_BYTES;
pub use fragment::Fragment;
pub use holding::Held;
pub use merge::{Merge, State};
pub use plan::{RecordChange, Withheld, Write};
pub use resource::{HELM_RELEASES, MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, Resource};
pub use revocations::Scope;
pub use snapshot::{Feed, Settings, Snapshot, Stored};
pub use source::Source;
pub use target::Target;
pub use unlock::KmsAccess;
pub use world::World;
