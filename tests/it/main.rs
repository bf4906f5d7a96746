//! The built binary, with real kubectl, helm and kube-apiserver. One test binary keeps linking short.

mod admission;
mod check;
mod connecting;
mod costly;
mod faults;
mod gitops;
mod go_reader;
mod guard;
mod harness;
mod install;
mod operator;
mod ownership;
mod provider_class;
mod proxy;
mod reconciling;
mod reports;
mod repositories;
mod revoking;
mod rights;
mod serving;
mod sops;
mod takeover;
mod tenants;
mod upgrade;
mod walkthrough;
mod watches;
