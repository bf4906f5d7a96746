//! Limits the custom resources of a tenant namespace. One that is over a limit does nothing, like an invalid one.

use crate::finding::{Code, Finding};
use crate::k8s::{MERGE_TARGETS, Place};

/// Each custom resource costs the API server a watch and a match condition, so a tenant
/// namespace gets only so many of each kind, and only so many bytes of selectors.
pub const MOST_PER_TENANT: usize = 32;
pub const MOST_SELECTOR_BYTES: usize = 8192;
/// The memory that the specs of its MergeTargets may take.
pub const MOST_SPEC_BYTES: usize = 8 << 20;
pub const MOST_KEYS_PER_TENANT_TARGET: usize = 1000;

pub fn exceeded(place: &Place) -> Finding {
    let size = if place.kind == MERGE_TARGETS.kind {
        format!("{} MiB of specs", MOST_SPEC_BYTES >> 20)
    } else {
        format!("{MOST_SELECTOR_BYTES} bytes of selectors")
    };
    let message = format!(
        "a tenant namespace may have {MOST_PER_TENANT} {}s, and {size} in all; remove or combine some",
        place.kind
    );
    Finding::error(Code::TooManyResources, message).at(place)
}
