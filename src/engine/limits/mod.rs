//! Every limit on what one namespace, or all tenants together, may cost. A *limit* is a number, and a *budget*
//! counts what has been spent of one.

mod access_entries;
pub mod cached_bytes;
pub mod memory;
pub mod resources;
mod size;
mod status;

pub use access_entries::AccessEntryBudget;
pub use size::{SizeBudget, SizeLimits, TARGET_BYTES, over_namespace_limit};
pub use status::StatusBudget;
