//! The built binary, with real kubectl, helm and kube-apiserver. One test binary keeps linking short.

mod admission;
mod check;
mod faults;
mod go_reader;
mod guard;
mod harness;
mod install;
mod operator;
mod provider_class;
mod reconciling;
mod rights;
mod serving;
mod sops;
mod takeover;
mod walkthrough;
