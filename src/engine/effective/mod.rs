//! Who has what access in effect, across aws-auth and access entries, and how sure that is.
//!
//! The guard, the merge, the planner of access entries and the commands all read an [`AccessTable`], so they
//! cannot disagree. `vital` compares two tables for a lock-out, and `admins` says who is left when an admin goes.
//! `rights` says what RBAC makes of a mapping.

mod access;
mod admins;
mod rights;
mod table;
pub mod vital;

pub use access::{Access, Doubt};
pub use admins::{Successor, only_unchecked_admins};
pub use rights::{AdminNames, NameRights, Rights};
pub use table::{AccessTable, EksFacts, Outlook};
