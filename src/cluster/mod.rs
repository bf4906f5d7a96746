//! Everything that talks to the API server, and what the server remembers of its answers.
//!
//! `follow` runs one `watch` for each thing that the snapshot calls for, and puts what arrives into the `store`.
//! The store wakes `merging` for each MergeTarget that a change concerns, which merges again and publishes
//! the result in the store. `records`, `leader` and `access` are the other calls, all through `client`.

mod access;
mod client;
mod crd_fields;
mod crds;
mod decode;
mod error;
mod follow;
mod identity;
mod leader;
mod list;
mod merging;
mod proxy;
mod query;
pub mod records;
mod shared_connections;
mod store;
mod version;
mod watch;

pub use access::{UserInfo, review_access, review_attributes};
pub use client::{Cluster, WatchErrors};
pub use crd_fields::missing_from;
pub use crds::{follow_crds, installed_crds};
pub use decode::{decode, manifest};
pub use error::ApiError;
pub use follow::{Observed, fill_stubs, follow_object, follow_watches};
pub use leader::{LEASE, LEASES, Leadership};
pub use merging::merge_continuously;
pub use store::Store;
