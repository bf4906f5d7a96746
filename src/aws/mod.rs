//! Everything that calls AWS, through the SDK's usual settings and credential chain.

mod kms;

pub use kms::Kms;
