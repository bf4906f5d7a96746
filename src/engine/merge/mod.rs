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

pub use find_record::{FoundRecord, RecordOrigin};
pub use fragment::{Fragment, FragmentOrigin, FragmentState};
pub use gather::{Context, GatheredKey, Gathering};
pub use limit::{SizeBudget, TARGET_BYTES, bytes, overlap};
pub use memory::MemoryBudget;
pub use ownership::Ownership;
pub use resolve::{
    Claim, Claims, ClaimsByIdentity, EntryKey, EntryKeys, Resolution, Scope, entries, mounts, revocations,
    shared_without_owner, whole,
};
