//! Everything that calls AWS, through the SDK's usual settings and credential chain.

mod answers;
mod eks;
mod iam;
mod kms;
mod survey;

pub use eks::{Eks, EksError};
pub use kms::Kms;
