//! The cluster's side: API calls, the watches that keep the snapshot, records and access reviews.

mod access;
mod client;
mod follow;
mod kms;
mod leader;
mod off_thread;
mod planner;
mod proxy;
mod query;
pub mod records;
mod rest;
mod shared_connections;
mod store;
mod supervisor;
mod version;
mod watch;

pub use access::{UserInfo, review_access};
pub use client::{ApiError, Cluster, manifest};
pub use follow::{fill_stubs, follow_feeds, follow_object};
pub use kms::Kms;
pub use leader::Leadership;
pub use off_thread::off_thread;
pub use planner::plan_continuously;
pub use query::wanted;
pub use rest::rest_after;
pub use store::{Health, Store};
pub use supervisor::Tasks;
pub use watch::WatchErrors;
