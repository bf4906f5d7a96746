//! Everything that calls AWS, through the SDK's usual settings and credential chain.

mod eks;
mod kms;
mod survey;

pub use eks::{Eks, EksError, IamRole};
pub use kms::Kms;
