//! Who is mapped to what.

pub mod arn;
pub mod pattern;
pub mod policy;
mod table;
pub mod template;

pub use policy::Policy;
pub use table::{Table, Vital};
