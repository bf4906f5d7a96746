//! The cluster's side: API calls, the watches that keep the snapshot, records and access reviews.

mod access;
mod client;
mod follow;
mod leader;
mod planner;
mod proxy;
mod query;
pub mod records;
mod shared_connections;
mod store;
mod version;
mod watch;

pub use access::{UserInfo, review_access};
pub use client::{ApiError, Cluster, manifest};
pub use follow::{fill_stubs, follow_object, follow_watches};
pub use leader::Leadership;
pub use planner::plan_continuously;
pub use query::decode;
pub use store::{Health, Store};
pub use watch::WatchErrors;
