//! What people are told about a merge, as values: whether it is `synced`, the status of the custom `resources`, what
//! becomes of each `fragment`, and `events`.

mod events;
mod fragment;
mod resources;
mod synced;

pub use events::{EXPIRING, Warning, warnings};
pub use fragment::{FragmentStatus, annotation_for, fate_of_edit};
pub use resources::{of_source, of_target};
#[cfg(test)]
pub use synced::SyncCause;
pub use synced::{Health, LONGEST_LAG, Synced, assess, remaining_access};
