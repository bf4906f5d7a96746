//! Calls to AWS.

mod kms;

pub use kms::Kms;
