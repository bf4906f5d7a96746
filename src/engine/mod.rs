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
    Feed, HELM_RELEASES, Held, MERGE_SOURCES, MERGE_TARGETS, NAMESPACES, Resource, Settings, Snapshot, Source, Stored,
    Target,
};
pub use pipeline::{Merge, State, World};
pub use plan::{Cause, Change, RecordChange, Withheld, Write};
