//! Runs a real Kubernetes control plane and mergegate on loopback, for the demo, the tests and
//! the benchmark.

pub mod aws_auth;
pub mod control_plane;
mod download;
pub mod fake_eks;
pub mod helm;
pub mod process;
pub mod server;
pub mod sops;
pub mod tools;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// The root of the repository.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Tries until `attempt` succeeds. The limit only ends a hang; nothing is timed by it.
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > Duration::from_secs(240) => {
                bail!("gave up waiting for {what}: {error:#}")
            }
            Err(_) => {
                std::thread::sleep((started.elapsed() / 5).clamp(Duration::from_millis(25), Duration::from_millis(500)))
            }
        }
    }
}
