//! mergegate checks fragments of EKS's `aws-auth`, and of other text inside Kubernetes objects,
//! at admission, and merges the good ones.
//!
//! The product is the `mergegate` command. The library exposes only its entry point.

// No I/O in these.
mod access;
mod api;
mod engine;
mod finding;
mod format;
mod k8s;
mod kind;
mod sops;
mod text;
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
