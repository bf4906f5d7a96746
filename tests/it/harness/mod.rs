//! A control plane with mergegate installed, and the ways in which tests talk to it.

mod api;
mod cluster;
mod commands;
mod etcd;
mod objects;
mod pool;
mod waiting;

pub use api::*;
pub use cluster::*;
pub use commands::*;
pub use objects::*;
pub use pool::*;
pub use waiting::*;
