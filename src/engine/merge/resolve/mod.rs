//! What a target should hold.

pub mod entries;
pub mod mounts;
mod rank;
pub mod revocations;
pub mod whole;

pub use entries::{Keyed, Keys, Resolution};
pub use rank::{Claim, Contest, Contests, shared_without_owner};
pub use revocations::Scope;
