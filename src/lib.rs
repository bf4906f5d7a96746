//! mergegate checks fragments of EKS's `aws-auth`, and of other text inside Kubernetes objects,
//! at admission, and merges the good ones.
//!
//! The product is the `mergegate` command. The library exposes only its entry point.

// No I/O in these.
mod api;
mod ascii;
mod bytes;
mod code;
mod engine;
mod finding;
mod format;
mod go_regex;
mod json_size;
mod kind;
mod name;
mod object;
mod sops;
mod yaml;

mod allocator;
mod cli;
mod cluster;
#[cfg(test)]
mod generated;
mod lanes;
mod metrics;
mod reconcile;
mod webhook;

pub use cli::run;
