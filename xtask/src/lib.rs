//! Runs a real Kubernetes control plane and mergegate on loopback, for the demo, the tests and
//! the benchmark.

pub mod aws_auth;
pub mod control_plane;
mod download;
pub mod fake_eks;
pub mod helm;
pub mod notices;
pub mod practice;
pub mod process;
pub mod server;
pub mod sops;
pub mod tools;
mod waiting;

use std::path::Path;

pub use waiting::{longest_wait, set_longest_wait, wait_for};

/// The root of the repository.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
