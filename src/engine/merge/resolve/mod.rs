//! What a target should hold.

pub mod entries;
pub mod mounts;
mod rank;
pub mod revocations;
pub mod whole;

pub use entries::{EntryKey, EntryKeys, Resolution};
pub use rank::{Claim, Claims, ClaimsByIdentity, shared_without_owner};
pub use revocations::Scope;
