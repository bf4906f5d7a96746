//! Everything that calls AWS, through the SDK's usual settings and credential chain.

mod answers;
mod calls;
mod eks;
mod iam;
mod kms;
mod survey;

pub use calls::CALLS;
pub use eks::{Eks, EksError};
pub use kms::Kms;
