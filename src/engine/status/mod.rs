//! What people are told about a merge, as values: whether it is `synced`, the status of the custom `resources`, and
//! that of each `fragment`.

mod fragment;
mod resources;
mod synced;

pub use fragment::annotation_for;
pub use resources::{of_source, of_target};
#[cfg(test)]
pub use synced::SyncCause;
pub use synced::{Health, LONGEST_LAG, Synced, assess};
