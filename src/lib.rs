//! mergegate checks fragments of EKS's `aws-auth`, and of other text inside Kubernetes objects,
//! at admission, and merges the good ones.
//!
//! The product is the `mergegate` command. The library exposes only its entry point.

// No I/O in these.
mod access;
mod api;
mod ascii;
mod bytes;
mod engine;
mod finding;
mod format;
mod go_regex;
mod json_size;
mod k8s;
mod kind;
mod sops;
mod yaml;

mod aws;
mod cli;
mod cluster;
#[cfg(test)]
mod generated;
mod metrics;
mod reconcile;
mod runtime;
mod server;
mod webhook;

pub use cli::run;
