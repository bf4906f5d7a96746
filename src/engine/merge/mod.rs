//! Decides what one target should hold. Each stage takes what the one before it returned:
//!
//! 1. `gather` reads the target's keys, validates the selected fragments, and recalls what is live.
//! 2. `judge` has `decide` say what is merged from each fragment.
//! 3. `rank` settles what fragments claim against each other and against other writers. It gives [`Desired`].
//! 4. `report` says what stays although no fragment gives it, and `advice` what is unlikely to be meant.
//!
//! Before them, `find_record` works out which record to begin from. No stage writes anything, or says how.
//! That is left to `stores`.

mod advice;
mod find_record;
mod gather;
mod inputs;
mod judge;
mod orphans;
mod ownership;
mod parsed;
mod permission_sets;
mod rank;
mod report;
mod sizes;
mod takeover;

pub use advice::{advise, run_ons};
pub use find_record::FoundRecord;
pub use gather::{Cache, Gathered, gather};
pub use inputs::{Action, GatheredKey, Inputs, RecordOrigin, Scope};
pub use judge::judge;
pub use parsed::ParsedTexts;
pub use permission_sets::UsedRoles;
pub use rank::{
    Claim, Claims, ClaimsByIdentity, Desired, DesiredText, EntryKey, Resolution, may_be_orphan, rank,
    shared_without_owner, wrong_node_type,
};
pub use report::{Orphans, report};
