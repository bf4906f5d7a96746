//! Who is mapped to what, and who may grant what, whatever stores it.
//!
//! A [`Grant`] gives one IAM principal (`arn`) a username and groups, which may hold templates (`template`).
//! A store's own type carries a grant by implementing [`Mapping`]. A [`MappingTable`] holds the mappings that
//! count, and `vital` compares two tables for a lock-out. A [`Policy`] says what a tenant may grant.

pub mod arn;
mod grant;
mod lint;
pub mod pattern;
mod policy;
mod table;
pub mod template;
pub mod vital;

pub use grant::{Grant, List, MASTERS, Mapping, NODES};
pub use lint::check_spec;
pub use policy::Policy;
pub use table::MappingTable;
