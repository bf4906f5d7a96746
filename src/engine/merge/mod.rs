//! Decides what one target should hold. Each stage takes what the one before it returned:
//!
//! 1. `gather` reads the target's keys, and gives each fragment the content that it would have alone.
//! 2. `limit` holds back the fragments that would overflow a size limit.
//! 3. `bindings` holds back the new mappings whose names RBAC gives too much.
//! 4. `rank` settles what fragments claim against each other and against other writers. It gives [`Desired`].
//! 5. `report` says what stays although no fragment gives it, and `advice` what is unlikely to be meant.
//!
//! Before them, `find_record` works out which record to begin from. No stage writes anything, or says how.
//! That is left to `plan`.

mod advice;
mod bindings;
pub mod expiry;
mod find_record;
mod fragment;
mod gather;
mod inputs;
mod limit;
mod orphans;
mod ownership;
mod parsed;
mod rank;
mod report;
mod takeover;

pub use advice::{Piece, advise};
pub use bindings::{check_bindings, unread_bindings};
pub use expiry::Deadline;
pub use find_record::FoundRecord;
pub use fragment::{Fragment, FragmentState, position_of};
pub use gather::{Cache, Gathered, gather};
pub use inputs::{Action, GatheredKey, Inputs, RecordOrigin, Scope};
pub use limit::{limit, overlap};
pub use parsed::ParsedTexts;
pub use rank::{
    Claim, Claims, ClaimsByIdentity, Desired, DesiredText, EntryKey, Resolution, rank, shared_without_owner, whole,
};
pub use report::{Orphans, report};
