//! One MergeTarget.

mod find_record;
mod fragment;
mod gather;
mod limit;
pub mod memory;
pub mod orphans;
mod ownership;
mod resolve;
mod takeover;

pub use find_record::{Books, Origin};
pub use fragment::{Author, Fragment, Standing};
pub use gather::{Context, Gathering, Work};
pub use limit::{Budget, TARGET_BYTES, bytes, overlap};
pub use memory::Allowance;
pub use ownership::Ownership;
pub use resolve::{
    Claim, Contest, Contests, Keyed, Keys, Resolution, Scope, entries, mounts, revocations, shared_without_owner, whole,
};
